"""Says when this rank keeps its peers waiting.

Every rank's steps take as long as the slowest one's. But from the end of one step to the start of
the next backward pass, a rank is on its own. Neighbours on one host compare that time, in datagrams
that nobody waits for.
"""

from __future__ import annotations

import _socket
import atexit
import contextlib
import os
import statistics
import struct
import time
from typing import Any, NamedTuple

import torch
from torch.utils.data.dataloader import _BaseDataLoaderIter

from firstfault import settings
from firstfault.steps import record
from firstfault.steps.clock import Clock, parameters_of
from firstfault.steps.uncompiled import uncompiled

_WINDOW = 25
# By so many steps into the next window, the GPU and the peers are done with the last.
_SEND_AT, _JUDGE_AT = 4, 8
_NEIGHBOURS = 3
_WINDOWS_IN_A_ROW = 2
_MOST_RECORDS = 5
# A rank is slow if its own time exceeds its peers' by all three.
_SHARE_OF_OWN_TIME, _SHARE_OF_STEP, _MILLISECONDS = 0.2, 0.05, 2.0


class Times(NamedTuple):
    """One window's, in milliseconds a step."""

    window: float
    # Only ranks with as many weights do the same work. A pipeline's stages do not.
    weights: float
    step: float
    own_low: float
    own: float
    own_high: float
    loading_low: float
    loading: float
    loading_high: float


_DATAGRAM = struct.Struct(f"{len(Times._fields)}d")


def _address(rank: int) -> str:
    job = os.environ.get("MASTER_PORT") or f"parent {os.getppid()}"
    return f"\0firstfault pace {os.getuid()} {os.environ.get('MASTER_ADDR', '')[-40:]} {job} {rank}"


def _between(start: Any, end: Any) -> float | None:
    if isinstance(start, float):
        return 1000 * (end - start)  # type: ignore[no-any-return]
    return start.elapsed_time(end) if start.query() and end.query() else None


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


class PaceWatch:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._socket: Any = None
        self._rank = -1
        self._weights, self._on_gpu = 0, False
        self._began: Any = None
        self._backward_began: Any = None
        self._loading = 0.0
        # For each step: its start, its backward pass's start, its end, and its wait for data.
        self._steps: list[tuple[Any, Any, Any, float]] = []
        self._own: Times | None = None
        # Windows in a row that disagree with what was last said.
        self._against = self._records = 0
        self._said = False

    def _start(self) -> None:
        self._rank = settings.rank()
        parameters = list(parameters_of(self._clock.optimizers()[0]))
        self._weights = sum(parameter.numel() for parameter in parameters)
        self._on_gpu = any(parameter.is_cuda for parameter in parameters)
        self._socket = _socket.socket(_socket.AF_UNIX, _socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        atexit.register(self._socket.close)
        self._socket.bind(_address(self._rank))
        next_batch = _BaseDataLoaderIter.__next__

        def timed_next_batch(batches: Any) -> Any:
            start = time.perf_counter()
            batch = next_batch(batches)
            self._loading += 1000 * (time.perf_counter() - start)
            return batch

        _BaseDataLoaderIter.__next__ = uncompiled(timed_next_batch, callees_too=False)

    def _now(self) -> Any:
        if not self._on_gpu:
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    def before_backward(self) -> None:
        if self._began is not None and self._backward_began is None:
            self._backward_began = self._now()

    def after_step(self) -> None:
        if self._socket is None:
            if record.world_size() == 1:
                return
            self._start()
        now = self._now()
        if self._backward_began is not None:
            self._steps.append((self._began, self._backward_began, now, self._loading))
        self._began, self._backward_began, self._loading = now, None, 0.0
        window, step = divmod(self._clock.taken, _WINDOW)
        if window > 0 and step == _SEND_AT:
            self._send(window)
        elif step == _JUDGE_AT:
            self._judge()

    def _send(self, window: int) -> None:
        steps, self._steps, self._own = self._steps, [], None
        rows = [(_between(a, c), _between(a, b), loading) for a, b, c, loading in steps]
        known: list[Any] = [row for row in rows if None not in row]
        if len(known) < _WINDOW // 2:
            return
        whole, own, loading = (statistics.quantiles(column) for column in zip(*known))
        self._own = Times(window, self._weights, whole[1], *own, *loading)
        for peer in range(max(0, self._rank - _NEIGHBOURS), self._rank + _NEIGHBOURS + 1):
            # Nobody listens for a rank that is on another host.
            with contextlib.suppress(OSError):
                if peer != self._rank:
                    self._socket.sendto(_DATAGRAM.pack(*self._own), _address(peer))

    def _judge(self) -> None:
        heard = []
        with contextlib.suppress(OSError, struct.error):
            for _ in range(8 * _NEIGHBOURS):
                heard.append(Times(*_DATAGRAM.unpack(self._socket.recv(_DATAGRAM.size))))
        own = self._own
        peers = [it for it in heard if own and it[:2] == own[:2]]
        if own is None or not peers:
            return
        slow = slowness(own, peers)
        self._against = self._against + 1 if bool(slow) != self._said else 0
        if self._against < _WINDOWS_IN_A_ROW or (slow and self._records == _MOST_RECORDS):
            return
        self._said, self._against = bool(slow), 0
        self._records += bool(slow)
        record.say("slow", step=self._clock.step, **(slow or {"over": True}))
