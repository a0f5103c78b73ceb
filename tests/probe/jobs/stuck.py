"""Says its pid, and then gets stuck as told. usage: stuck.py HOW"""

import ctypes
import itertools
import multiprocessing
import os
import queue
import subprocess
import sys
import threading

import torch  # noqa: F401

LIBC_WITH_GIL = ctypes.PyDLL(None)


def ready():
    print("ready", os.getpid(), flush=True)


def in_c():
    ctypes.CDLL(None).read(ready() or 0, ctypes.create_string_buffer(1), 1)


def holding_the_gil():
    LIBC_WITH_GIL.read(ready() or 0, ctypes.create_string_buffer(1), 1)


def in_a_loop():
    ready() or [None for _ in itertools.count() if False]


def in_the_standard_library():
    queue.Queue().get(ready() or True)


def behind_another_thread():
    threading.Timer(0.1, holding_the_gil).start() or threading.Event().wait()


def deep(depth=90):
    deep(depth - 1) if depth else in_c()


def in_a_child():
    subprocess.run([sys.executable, __file__, "in_c"])


def forked():
    os.wait() if os.fork() else holding_the_gil()


def in_a_forked_process():
    rank = multiprocessing.get_context("fork").Process(target=holding_the_gil)
    rank.start()
    rank.join()


globals()[sys.argv[1]]()
print("done")
