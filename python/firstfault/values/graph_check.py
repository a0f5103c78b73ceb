"""The operator that compiled graphs call to check an input. A loaded graph needs no compiler."""

from __future__ import annotations

import functools
import json
import sys
from typing import Any

import torch

from firstfault.parts import VALUES
from firstfault.values import checks
from firstfault.values.callers import Line, lines_in_stack, raised_by_the_job
from firstfault.values.checker import Checker
from firstfault.values.checks import Check

# How generated code names the check. A graph may be saved, and run where there is no probe. It
# then makes the copy by itself, in the layout that _copy gives.
CHECK_OR_COPY = (
    "vars(torch.ops.firstfault).get('checked', lambda t, *_: "
    "t[tuple(slice(None if s else 1) for s in t.stride())].clone().expand(t.shape))"
)

_library = torch.library.Library("firstfault", "FRAGMENT")


def define(checker: Checker) -> None:
    """The operator reads a copy that the check returns: nothing else keeps the two in order."""

    def checked(tensor: torch.Tensor, bound: int, ignored: int, call: str) -> torch.Tensor:
        if VALUES.on:
            try:
                check, wraps, model, own = _parse_call(call)
                lines = (model, own) if own else lines_in_stack(sys._getframe().f_back, model)
                checker.check(check, tensor, bound, ignored, lines, wraps)
            except Exception as error:
                if raised_by_the_job(error):
                    raise
                VALUES.turn_off(error)
        return _copy(tensor)

    _library.define("checked(Tensor tensor, SymInt bound, int ignored, str call) -> Tensor")
    _library.impl("checked", checked, checker.device_type.upper())
    _library.impl("checked", lambda tensor, *_: _copy(tensor), "Meta")
    # Looking it up is what puts it in vars(torch.ops.firstfault).
    torch.ops.firstfault.checked  # noqa: B018


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    """A clone that leaves expanded dimensions expanded."""
    expanded = [isinstance(stride, int) and stride == 0 for stride in tensor.stride()]
    if not any(expanded):
        return tensor.clone()
    once = tensor[tuple(slice(1) if each else slice(None) for each in expanded)]
    return once.clone().expand(tensor.shape)


@functools.lru_cache(maxsize=4096)
def _parse_call(call: str) -> tuple[Check, bool, Line | None, Line | None]:
    condition, wraps, model, own = json.loads(call)
    return checks.CHECKS[condition], wraps, _as_line(model), _as_line(own)


def _as_line(fields: list[Any] | None) -> Line | None:
    return (fields[0], fields[1], fields[2]) if fields else None
