apiVersion: v2
name: firstfault
description: Finds the rank, line and values of a GPU job's first failure
version: 0.3.0
appVersion: 0.3.0
