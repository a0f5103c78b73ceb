"""Marks a place in the GPU's queue, and fetches a number from it, without waiting for either."""

from __future__ import annotations

import ctypes
import itertools
import time
from typing import Any

import torch

# Far more numbers than are ever on their way to the host, or waiting there to be read.
_SLOTS = 2048

_streams: dict[tuple[int, int], Any] = {}
_pinned: dict[tuple[Any, Any], torch.Tensor] = {}
_copies = itertools.count()


def never_free(holder: Any) -> None:
    """After a GPU's fault, to free pinned memory aborts the process, and to free an event warns."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(holder))


class _HostMark:
    """What an event is to the GPU."""

    device = None

    def __init__(self) -> None:
        self._at = time.perf_counter()

    def query(self) -> bool:
        return True

    def elapsed_time(self, end: _HostMark) -> float:
        return 1000 * (end._at - self._at)


def mark(gpu: int) -> Any:
    """An event behind all that is queued for that GPU, or for the CPU if it is -1."""
    if gpu < 0:
        return _HostMark()
    # To make a stream's object takes longer than to record an event.
    key = gpu, torch._C._cuda_getCurrentRawStream(gpu)
    if key not in _streams:
        _streams[key] = torch.cuda.current_stream(gpu)
    event = torch._C._CudaEventBase(enable_timing=True)
    event.record(_streams[key])
    return event


def to_host(number: torch.Tensor) -> torch.Tensor:
    """A copy that can be read once a later mark is reached."""
    number = number.detach()
    if number.is_cpu:
        return number.clone()
    key = number.dtype, number.shape
    if key not in _pinned:
        shape = _SLOTS, *number.shape
        _pinned[key] = torch.empty(shape, dtype=number.dtype, device="cpu", pin_memory=True)
        never_free(_pinned[key])
    return _pinned[key][next(_copies) % _SLOTS].copy_(number, non_blocking=True)


def is_capturing() -> bool:
    return bool(torch.cuda._initialized and torch._C._cuda_isCurrentStreamCapturing())
