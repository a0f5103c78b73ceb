"""Says when this rank keeps its peers waiting.

Every rank's steps take as long as the slowest one's. But from the end of one step or backward pass
to the start of the next backward pass, a rank is on its own, except while FSDP gathers a layer's
weights. So ranks compare that time.
"""

from __future__ import annotations

import os
import statistics
import sys
import time
from typing import Any

import torch
from torch.utils.data.dataloader import _BaseDataLoaderIter

from firstfault import settings, stacks
from firstfault.parts import PACE
from firstfault.steps import device, record
from firstfault.steps.clock import Clock, parameters_of
from firstfault.steps.peers import Neighbours, OtherHosts, Times
from firstfault.steps.uncompiled import call_uncompiled, skipped

_WINDOW = 25
# By so many steps into the next window, the GPU and the neighbours are done with the last.
_SEND_AT, _JUDGE_AT = 4, 8
_WINDOWS_IN_A_ROW = 2
_MOST_RECORDS = 5
_MOST_SPANS_IN_A_STEP = 1024
# A rank is slow if its own time exceeds its peers' by all three.
_SHARE_OF_OWN_TIME, _SHARE_OF_STEP, _MILLISECONDS = 0.15, 0.05, 2.0
# What gathers a layer's weights in a forward pass: the module, the class if any, and the function.
_GATHERERS = (
    ("torch.distributed.fsdp._fully_shard._fsdp_param_group", "FSDPParamGroup", "pre_forward"),
    ("torch.distributed.fsdp.fully_sharded_data_parallel", None, "_pre_forward_unshard"),
)

# Two marks.
Span = tuple[Any, Any]


def _length(spans: list[Span]) -> float | None:
    if all(start.device == end.device and start.query() and end.query() for start, end in spans):
        return float(sum(start.elapsed_time(end) for start, end in spans))
    return None


def _is_behind(step: float, low: float, own: float, usual: float, usual_high: float) -> bool:
    """Uneven batches make the ranks' times overlap, and a slow rank's stand apart."""
    least = max(_SHARE_OF_OWN_TIME * usual, _SHARE_OF_STEP * step, _MILLISECONDS)
    return low > usual_high and own - usual > least


def slowness(own: Times, peers: list[Times]) -> dict[str, Any] | None:
    usual = Times(*(statistics.median(column) for column in zip(*peers)))
    late = _is_behind(own.step, own.own_low, own.own, usual.own, usual.own_high)
    loads = _is_behind(own.step, own.loading_low, own.loading, usual.loading, usual.loading_high)
    if loads and own.loading - usual.loading > (own.own - usual.own) / 2:
        return {"phase": "loading", "ms": round(own.loading), "peers_ms": round(usual.loading)}
    if late:
        return {"phase": "computing", "ms": round(own.own), "peers_ms": round(usual.own)}
    return None


def _may_share_its_model() -> bool:
    """Under tensor, expert or pipeline parallelism, a slow rank holds up its partners' passes."""
    return any(1 < group.size() < record.world_size() for group in stacks.process_groups())


class Opinion:
    """Whether the rank is slow beside one set of peers. One window does not change it."""

    def __init__(self) -> None:
        self.slow: dict[str, Any] | None = None
        self._against = 0

    def weigh(self, slow: dict[str, Any] | None) -> None:
        self._against = self._against + 1 if bool(slow) != bool(self.slow) else 0
        if self._against == _WINDOWS_IN_A_ROW:
            self.slow, self._against = slow, 0


class PaceWatch:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._neighbours: Neighbours | None = None
        self._hosts = OtherHosts()
        self._weights, self._gpu = 0, -1
        # Of this step: since when the rank is alone, when it was before, and its wait for data.
        self._alone_since: Any = None
        self._alone: list[Span] = []
        self._loading = 0.0
        # For each step: all of it, and the last two of those.
        self._steps: list[tuple[Span, list[Span], float]] = []
        self._own: Times | None = None
        self._near: list[Times] = []
        self._on_host, self._among_hosts = Opinion(), Opinion()
        self._records, self._said = 0, False

    def _start(self) -> None:
        self._weights = sum(it.numel() for it in parameters_of(self._clock.optimizers()[0]))
        self._neighbours = Neighbours(settings.rank())
        self._time_loading()
        for name, owner, function in _GATHERERS:
            if module := sys.modules.get(name):
                self._leave_out_gathering(getattr(module, owner) if owner else module, function)

    def _time_loading(self) -> None:
        next_batch = _BaseDataLoaderIter.__next__

        def timed_next_batch(batches: Any) -> Any:
            start = time.perf_counter()
            batch = next_batch(batches)
            self._loading += 1000 * (time.perf_counter() - start)
            return batch

        _BaseDataLoaderIter.__next__ = skipped(timed_next_batch)

    def _leave_out_gathering(self, owner: Any, function: str) -> None:
        gather = getattr(owner, function)

        def untimed_gather(*args: Any, **kwargs: Any) -> Any:
            paused = not torch.compiler.is_compiling() and call_uncompiled(self._pause)
            result = gather(*args, **kwargs)
            if paused:
                call_uncompiled(self._go_on)
            return result

        setattr(owner, function, skipped(untimed_gather))

    def _pause(self) -> bool:
        with PACE:
            # A backward pass may run a layer again, and an evaluation would run thousands.
            trains = self._alone_since is not None and torch.is_grad_enabled()
            if PACE.on and trains and not device.is_capturing():
                self.join_others(self._gpu, None)
                return True
        return False

    def _go_on(self) -> None:
        with PACE:
            self.leave_others(None)

    def join_others(self, gpu: int, now: Any) -> None:
        """`now` is a mark, if one was just made."""
        self._gpu = gpu
        if self._alone_since is not None and len(self._alone) < _MOST_SPANS_IN_A_STEP:
            self._alone.append((self._alone_since, now or device.mark(gpu)))
        self._alone_since = None

    def leave_others(self, now: Any) -> None:
        if self._neighbours is not None:
            self._alone_since = now or device.mark(self._gpu)

    def after_step(self, late: bool) -> None:
        """If it is `late`, the next forward pass has run already."""
        if self._neighbours is None:
            if record.world_size() == 1:
                return
            self._start()
        if not late:
            self._alone_since = device.mark(self._gpu)
        if self._alone and self._alone_since is not None:
            self._steps.append(((self._alone[0][0], self._alone_since), self._alone, self._loading))
        self._alone, self._loading = [], 0.0
        self._compare(*divmod(self._clock.taken, _WINDOW))

    def visit(self) -> None:
        if self._clock.pid == os.getpid():
            self._hosts.visit()

    def _compare(self, window: int, step: int) -> None:
        assert self._neighbours is not None
        if window > 0 and step == _SEND_AT:
            self._own = self._times(window)
            one_host = os.environ.get("LOCAL_WORLD_SIZE") == str(record.world_size())
            if self._own and self._neighbours.tell(self._own) and not one_host:
                self._hosts.tell(self._own)
        elif step == _JUDGE_AT and self._own:
            self._near = self._neighbours.hear(self._own)
            if self._near:
                self._on_host.weigh(slowness(self._own, self._near))
                self._say()
        elif step > _JUDGE_AT and self._hosts.heard:
            (own, far), self._hosts.heard = self._hosts.heard, None
            slow = slowness(own, far)
            if slow and self._near and all(slowness(it, far) for it in self._near):
                slow["whole_host"] = True
            self._among_hosts.weigh(slow)
            self._say()

    def _times(self, window: int) -> Times | None:
        steps, self._steps = self._steps, []
        rows = [(_length([whole]), _length(alone), loading) for whole, alone, loading in steps]
        known: list[Any] = [row for row in rows if None not in row]
        if len(known) < _WINDOW // 2:
            return None
        whole, own, loading = (statistics.quantiles(column) for column in zip(*known))
        return Times(window, self._weights, settings.rank(), whole[1], *own, *loading)

    def _say(self) -> None:
        slow = self._on_host.slow or self._among_hosts.slow
        if bool(slow) == self._said or (slow and self._records == _MOST_RECORDS):
            return
        self._said = bool(slow)
        self._records += self._said
        if slow and slow["phase"] == "computing" and _may_share_its_model():
            slow = {**slow, "phase": "computing-or-waiting"}
        record.say("slow", step=self._clock.step, **(slow or {"over": True}))
