"""Keeps Dynamo from compiling the probe's functions when a compiled function reaches them."""

from typing import Any, Callable, TypeVar, cast

import torch

_Function = TypeVar("_Function", bound=Callable[..., Any])


def uncompiled(function: _Function, callees_too: bool = True) -> _Function:
    """Its first call imports Dynamo, which a job that has an optimizer has done already."""
    return cast(_Function, torch._disable_dynamo(function, recursive=callees_too))
