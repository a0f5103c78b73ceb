"""Says where this rank stands once it has stood still for far longer than ever before.

All of it runs on the probe's own thread, a few times a second.
"""

from __future__ import annotations

import contextlib
import math
import os
import sys
import threading
import time
from typing import Any, NamedTuple

import torch

from firstfault import settings, stacks
from firstfault.parts import STALLS
from firstfault.steps import record
from firstfault.steps.at_work import RanksAtWork
from firstfault.steps.clock import Clock

# In seconds. agent/jobs/rhythm.cc judges a job's output by the same numbers.
SHORTEST_STALL = 60.0
_SHORTEST_STALL_IN_LONG_WORK = 600.0
_STALL_PAUSES = 5
_STEPS_TO_LEARN = 3
# A longer gap between visits means that the process was suspended.
_LONGEST_VISIT = 2.0
# A stack that changes takes this much off the stillness, so that one odd sample does not end it.
_MOVE_IS_WORTH = 2.0
_MOST_GROUPS = 8
# At these shares of the limit, a rank that is at work tells the others, a still rank starts to ask
# for such word, and rank 0 tells the log, before a reader finds the job silent.
_TELL_AT, _ASK_AT, _BUSY_AT = 0.33, 0.4, 0.75
_ASKS_IN_A_STALL = 4

_TORCH = os.path.join(os.path.dirname(torch.__file__), "")
_STANDARD = os.path.join(os.path.dirname(threading.__file__), "")
_PROBE = os.path.join(os.path.dirname(stacks.__file__), "")
# What a rank is doing, by a file of PyTorch's that it is in. The first that fits counts.
_DOING = (
    ("compile", ("_dynamo/convert_frame.py", "_inductor/compile_fx.py")),
    ("checkpoint", ("serialization.py", "distributed/checkpoint/")),
    ("loader", ("utils/data/dataloader.py",)),
    ("backward", ("autograd/graph.py",)),
)
_LONG_WORK = ("compile", "checkpoint")


class Frame(NamedTuple):
    file: str
    line: int
    function: str


def _stack_of(thread: int) -> list[Frame]:
    """Innermost first."""
    frame: Any = sys._current_frames().get(thread)
    frames = []
    while frame is not None:
        frames.append(Frame(frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name))
        frame = frame.f_back
    return frames


def _is_plumbing(file: str) -> bool:
    standard = file.startswith(_STANDARD) and "-packages/" not in file
    return standard or file.startswith((_TORCH, _PROBE, "<frozen "))


def _doing(frames: list[Frame]) -> str | None:
    files = [frame.file[len(_TORCH) :] for frame in frames if frame.file.startswith(_TORCH)]
    fitting = (word for word, starts in _DOING if any(file.startswith(starts) for file in files))
    return next(fitting, None)


def _place(frames: list[Frame]) -> dict[str, Any]:
    own = next((i for i, frame in enumerate(frames) if not _is_plumbing(frame.file)), 0)
    calls = [it for it in frames[:own] if it.file == _TORCH + "distributed/distributed_c10d.py"]
    shown = [
        {
            "file": frame.file.rpartition("-packages/")[2][-150:],
            "line": frame.line,
            "function": frame.function[:80],
        }
        for frame in frames[own : own + 1] + frames[: min(own, 3)] + frames[own + 1 : own + 4]
    ]
    # The outermost call, since all_gather_object calls all_gather.
    return {"doing": _doing(frames), "call": calls[-1].function if calls else None, "frames": shown}


def _allocations() -> int:
    """It rises while the GPU is given work, as in an evaluation that waits on one line."""
    if not torch.cuda.is_initialized():
        return 0
    total = 0
    for device in range(torch.cuda.device_count()):
        with contextlib.suppress(RuntimeError):
            total += torch._C._cuda_memoryStats(device)["allocation"]["all"]["allocated"]
    return total


class StallWatch:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._visited_at = time.monotonic()
        self._taken = 0
        self._started: dict[str, int] = {}
        self._last_used: dict[str, float] = {}
        self._stack: list[Frame] = []
        self._allocations = 0
        # Since the last step or collective, and how much of that without any sign of work.
        self._pause = self._stillness = 0.0
        self._longest_pause = 0.0
        # How long after the last step it said that it was busy, and the longest wait for that line.
        self._said_busy_at = self._longest_quiet = 0.0
        # Since the last step, the time that one took, and since the GPU was last given work.
        self._since_step = self._last_step = 0.0
        self._since_allocation = math.inf
        self._at_work = RanksAtWork()
        self._said = False

    def visit(self, started: dict[str, int]) -> float:
        """Takes the count of collectives by group. Returns how long a stillness is a stall."""
        # Between two cells or prompts, nothing is meant to happen.
        interactive = hasattr(sys, "ps1") or "ipykernel" in sys.modules
        if STALLS.on and self._clock.pid == os.getpid() and not interactive:
            with STALLS:
                return self._look(started)
        return math.inf

    def _look(self, started: dict[str, int]) -> float:
        now = time.monotonic()
        passed, self._visited_at = min(now - self._visited_at, _LONGEST_VISIT), now
        clock = self._clock
        if clock.taken != self._taken:
            self._last_step, self._since_step, self._said_busy_at = self._since_step, 0.0, 0.0
        self._since_step += passed
        self._since_allocation += passed
        if self._went_on(now, started) or not clock.optimizers():
            self._resume()
        else:
            self._pause += passed
            self._stillness += passed
        if clock.taken < _STEPS_TO_LEARN or not clock.trusted or not clock.optimizers():
            return math.inf
        limit = max(SHORTEST_STALL, _STALL_PAUSES * self._longest_pause)
        if self._since_step > 1 and not self._said:
            self._notice_work()
            self._judge(limit)
        return limit

    def _judge(self, limit: float) -> None:
        period = SHORTEST_STALL / _ASKS_IN_A_STALL
        long_work = _doing(self._stack) in _LONG_WORK
        patience = max(limit, _SHORTEST_STALL_IN_LONG_WORK * long_work)
        surely = self._stillness < patience and (long_work or self._since_allocation < period)
        # A few ranks may go on with collectives among themselves while the rest wait.
        overdue = max(self._pause, self._since_step - self._last_step)
        if surely or self._stillness < period / 2:
            if overdue >= _TELL_AT * limit:
                self._at_work.tell(period, self._taken, self._started, surely)
        elif self._stillness >= _ASK_AT * limit:
            self._at_work.ask(period, self._started)
        if surely or self._at_work.surely:
            self._say_busy()
        if self._stillness >= patience and not self._at_work.heard:
            self._say(limit)

    def _went_on(self, now: float, started: dict[str, int]) -> bool:
        taken = self._clock.taken
        moved = [name for name, count in started.items() if self._started.get(name) != count]
        self._last_used.update(dict.fromkeys(moved, now))
        went_on = bool(moved) or taken != self._taken
        self._started, self._taken = started, taken
        return went_on

    def _resume(self) -> None:
        if self._said:
            record.say("stall", over=True)
            self._said_busy_at = self._since_step
        # The first steps are slow for reasons that do not come again.
        if self._taken > _STEPS_TO_LEARN:
            self._longest_pause = max(self._longest_pause, self._pause)
        self._pause = self._stillness = 0.0
        self._said = False

    def _notice_work(self) -> None:
        stack, allocations = _stack_of(self._clock.thread), _allocations()
        if allocations != self._allocations:
            self._stillness = self._since_allocation = 0.0
        elif stack != self._stack:
            self._stillness = max(0.0, self._stillness - _MOVE_IS_WORTH)
        self._stack, self._allocations = stack, allocations

    def _say_busy(self) -> None:
        """A reader learns from the line that the job pauses this long, and then waits longer."""
        quiet = self._since_step - self._said_busy_at
        due = _BUSY_AT * max(SHORTEST_STALL, _STALL_PAUSES * self._longest_quiet)
        if quiet >= due and settings.rank() <= 0:
            self._said_busy_at, self._longest_quiet = self._since_step, quiet
            record.say("busy", step=self._clock.step, seconds=int(self._since_step))

    def _say(self, limit: float) -> None:
        self._said = True
        latest = sorted(self._started, key=lambda name: -self._last_used[name])[:_MOST_GROUPS]
        groups = {name: self._started[name] for name in latest}
        place = _place(self._stack)
        step = self._clock.step + bool(self._clock.compiled.uncounted())
        record.say("stall", step=step, seconds=int(limit), groups=groups, **place)
