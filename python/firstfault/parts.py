"""The probe's parts. Each can turn itself off, with one line, and leave the job running."""

from __future__ import annotations

import contextlib
import os
import re
from types import TracebackType

# What CUDA says once a kernel or the GPU has failed. The job's own next call raises the same.
_GPU_FAULT = re.compile(
    r"CUDA error: .*(?:device-side assert|illegal|misaligned|launch failure|launch timed out"
    r"|uncorrectable|hardware stack|program counter)"
)


class Unavailable(Exception):
    """A reason that the probe foresaw, in words for the user."""


def _left_a_signal_handler(traceback: TracebackType | None) -> bool:
    """Python runs a handler wherever the main thread is, and gives it the frame that it left."""
    while traceback is not None and traceback.tb_next is not None:
        left, traceback = traceback.tb_frame, traceback.tb_next
        for value in traceback.tb_frame.f_locals.values():
            if any(it is left for it in (value if type(value) is tuple else [value])):
                return True
    return False


class Part:
    """An error inside `with part:` turns it off, and goes no further."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.on = True

    def turn_off(self, error: Exception) -> None:
        if not self.on:
            return
        self.on = False
        if _GPU_FAULT.match(str(error)):
            return
        reason = error if isinstance(error, Unavailable) else f"{type(error).__name__}: {error}"
        line = f"firstfault probe: {self.name} are off: {reason}".splitlines()[0][:500]
        with contextlib.suppress(OSError):
            os.write(2, line.encode(errors="replace") + b"\n")

    def __enter__(self) -> None:
        pass

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> bool:
        if not isinstance(error, Exception) or _left_a_signal_handler(error.__traceback__):
            return False
        self.turn_off(error)
        return True


VALUES = Part("value checks")
COMPILED_VALUES = Part("value checks under torch.compile")
STACKS = Part("stacks")
TIMEOUT_STACKS = Part("stacks before a collective timeout")
STEPS = Part("checks of steps")
STALLS = Part("stall reports")
NANS = Part("NaN checks")
PACE = Part("comparisons of ranks")
MEMORY = Part("memory reports")
