"""Finds the Python lines behind a call: the model's, and the user's own."""

from __future__ import annotations

import functools
import gc
import os
import re
import sys
import threading
import traceback
from types import FrameType

import torch

from firstfault import native

Line = tuple[str, int, str]  # A file, a line number and a function.

_PLUMBING, _LIBRARY, _OWN = range(3)
_STANDARD = os.path.join(os.path.dirname(threading.__file__), "")
_PLUMBING_PREFIXES = (
    os.path.join(os.path.dirname(torch.__file__), ""),
    os.path.join(native.FOLDER, ""),
    "<frozen ",
    "<eval_with_key>",
)
_TRACE_LINE = re.compile(r'^ *File "(.*)", line (\d+), in (.*)$', re.MULTILINE)
_backward_task = torch._C._current_graph_task_id
_kinds: dict[str, int] = {}


def _classify(file: str, module: str = "") -> int:
    # Inductor's generated modules are known only by their names.
    if file.startswith(_PLUMBING_PREFIXES) or module.startswith("torch._inductor."):
        kind = _PLUMBING
    elif "/site-packages/" in file or "/dist-packages/" in file:
        kind = _LIBRARY
    else:
        kind = _PLUMBING if file.startswith(_STANDARD) else _OWN
    _kinds[file] = kind
    return kind


def raised_by_the_job(error: Exception) -> bool:
    """Python runs a signal's handler wherever the main thread is, a check included."""
    frames = traceback.walk_tb(error.__traceback__)
    return any(_classify(frame.f_code.co_filename) != _PLUMBING for frame, _ in frames)


def lines_in_trace(trace: str) -> tuple[Line | None, Line | None]:
    """The two lines, as far as a graph node's stack trace has them."""
    model = None
    for file, number, function in reversed(_TRACE_LINE.findall(trace)):
        kind = _classify(file)
        if model is None and kind != _PLUMBING:
            model = (file, int(number), function)
        elif model is not None and kind == _OWN and file != model[0]:
            return model, (file, int(number), function)
    return model, None


def lines_in_stack(
    frame: FrameType | None, model: Line | None = None
) -> tuple[Line | None, Line | None]:
    """The model's line is the innermost outside PyTorch, unless it is already known. The user's is
    the next that is in another file, and in no installed package."""
    model, own = _walk(frame, model)
    if own is None and (task := _backward_task()) != -1:
        return _lines_of_backward(task, model)
    return model, own


def _walk(frame: FrameType | None, model: Line | None) -> tuple[Line | None, Line | None]:
    while frame is not None:
        file = frame.f_code.co_filename
        kind = _kinds.get(file)
        if kind is None:
            kind = _classify(file, str(frame.f_globals.get("__name__")))
        if model is None:
            if kind != _PLUMBING:
                model = (file, frame.f_lineno, frame.f_code.co_name)
        elif kind == _OWN and file != model[0]:
            return model, (file, frame.f_lineno, frame.f_code.co_name)
        frame = frame.f_back
    return model, None


@functools.lru_cache(maxsize=64)
def _lines_of_backward(task: int, model: Line | None) -> tuple[Line | None, Line | None]:
    """Autograd runs on a thread of its own, while the main thread waits for the whole task."""
    # In Python 3.11, a collection inside _current_frames() can deadlock.
    collecting = gc.isenabled()
    gc.disable()
    try:
        frame = sys._current_frames().get(threading.main_thread().ident or 0)
    finally:
        if collecting:
            gc.enable()
    waits = frame and frame.f_code.co_name == "_engine_run_backward"
    return _walk(frame if waits else None, model)
