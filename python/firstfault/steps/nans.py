"""Finds the step, the rank and the layer of the first NaN, before a collective spreads it.

Each backward pass leaves a few numbers, which are read once the GPU has got there. A NaN among
them is reported only if it then reaches the weights, so one that the job skips is none.
"""

from __future__ import annotations

import collections
import contextlib
import math
import os
import time
import weakref
from typing import Any

import torch

from firstfault.parts import NANS
from firstfault.steps import nan_origin, record
from firstfault.steps.clock import Clock, local, parameters_of
from firstfault.steps.uncompiled import uncompiled

# Biases and norms are at most this long, and there is one in nearly every layer.
_SMALL = 16384
_MOST_SMALL = 1024
_MOST_PENDING = 256
# Past these, a job that keeps meeting NaNs is no longer slowed by the search, or told.
_MOST_SEARCHES = 30
_MOST_RECORDS = 5
_PASSES_BETWEEN_WALKS = 100
# The host sets the pace if it takes this share of the GPU's time to queue a backward pass.
_HOST_BOUND = 0.8


def _mark(device: torch.device) -> Any:
    """An event behind all that is queued for the device, or None for the CPU."""
    if device.type != "cuda":
        return None
    return torch.cuda.current_stream(device).record_event(torch.cuda.Event(enable_timing=True))


def _to_host(number: torch.Tensor) -> torch.Tensor:
    return number.detach().to("cpu", non_blocking=True, copy=True)


class Pass:
    """What one backward pass left."""

    def __init__(self, step: int, loss: torch.Tensor) -> None:
        self.step, self.device = step, loss.device
        self.loss = _to_host(loss)
        self.loss_ready = self.done = _mark(self.device)
        # The host's own time in it.
        self.seconds = -time.perf_counter()
        self.hooks: list[Any] = []
        # What the search of the forward pass found.
        self.origin: dict[str, Any] | None = None
        # The sum of this rank's own gradient for the first layer, which any NaN flows back to.
        self.first_gradient: torch.Tensor | None = None
        self.small: list[Any] = []
        self.small_gradients: torch.Tensor | None = None

    def note_first_gradient(self, gradient: Any) -> None:
        with NANS.off_on_error():
            if gradient is not None and not gradient.is_sparse and gradient.is_floating_point():
                total = local(gradient).detach().sum(dtype=torch.float32)
                self.first_gradient = _to_host(total)

    def nan(self) -> dict[str, Any] | None:
        """Requires that the GPU is done with it."""
        if not math.isfinite(self.loss.item()):
            return self.origin or {"phase": "forward"}
        if self.first_gradient is None or math.isfinite(self.first_gradient.item()):
            return None
        return {"phase": "backward"}

    def layer_in_backward(self) -> str | None:
        if self.small_gradients is None:
            return None
        finite = self.small_gradients.isfinite().cpu().split([local(p).numel() for p in self.small])
        return nan_origin.last_of([p for p, part in zip(self.small, finite) if not part.all()])


class NanWatch:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._pending: collections.deque[Pass] = collections.deque(maxlen=_MOST_PENDING)
        self._suspect: Pass | None = None
        self._first_parameter: Any = lambda: None
        self._small: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()
        self._passes = self._next_walk = self._searches = self._records = 0
        self._said = self._host_bound = False

    def before_backward(self, loss: torch.Tensor) -> Pass:
        watched = Pass(self._clock.step + 1, loss)
        root = loss.grad_fn
        self._passes += 1
        if self._first_parameter() is None and self._passes >= self._next_walk:
            self._next_walk = self._passes + _PASSES_BETWEEN_WALKS
            if (found := nan_origin.first_parameter(root)) is not None:
                self._first_parameter = weakref.ref(found)
        if (first := self._first_parameter()) is not None and first.requires_grad:
            watched.hooks.append(first.register_hook(watched.note_first_gradient))
        # The wait for the loss comes once the last layer's backward is queued, so that the GPU
        # stays busy. The earlier layers' saved tensors are all still there.
        last_layer = None if self._said else nan_origin.last_layer(root)
        if last_layer is not None and self._searches < _MOST_SEARCHES:
            self._search_after(last_layer, watched, root, False)
        return watched

    def _search_after(self, node: Any, watched: Pass, root: Any, late: bool) -> None:
        watched.hooks.append(node.register_hook(lambda *_: self._search(node, watched, root, late)))

    @uncompiled
    def _search(self, node: Any, watched: Pass, root: Any, late: bool) -> None:
        with NANS.off_on_error():
            if watched.loss_ready is not None and not watched.loss_ready.query():
                # A host that sets the pace cannot spare the wait, so it looks again further on.
                if self._host_bound and (later := nan_origin.further_back(node)) is not None:
                    self._search_after(later, watched, root, True)
                    return
                watched.seconds += time.perf_counter()
                watched.loss_ready.synchronize()
                watched.seconds -= time.perf_counter()
            if not math.isfinite(watched.loss.item()):
                self._searches += 1
                spoilt = self._spoilt_weights()
                watched.origin = (
                    {"phase": "weights", "layer": nan_origin.first_of(spoilt)}
                    if spoilt
                    else nan_origin.in_forward(root, late)
                )

    def after_backward(self, watched: Pass, completed: bool) -> None:
        while watched.hooks:
            watched.hooks.pop().remove()
        watched.seconds += time.perf_counter()
        if not completed:
            return
        if watched.first_gradient is None and self._passes >= self._next_walk:
            self._first_parameter = lambda: None
        gradients = []
        for parameter in self._small_parameters():
            gradient = local(parameter.grad)
            if type(gradient) is torch.Tensor and gradient.device == watched.device:
                watched.small.append(parameter)
                gradients.append(gradient)
        # A copy, since clipping by the norm spreads a NaN to every gradient.
        with torch.no_grad(), contextlib.suppress(RuntimeError):
            watched.small_gradients = torch.cat(gradients) if gradients else None
        watched.done = _mark(watched.device)
        self._pending.append(watched)

    def _small_parameters(self) -> list[Any]:
        found = []
        for optimizer in self._clock.optimizers():
            if optimizer not in self._small:
                every = parameters_of(optimizer)
                self._small[optimizer] = [p for p in every if p.dim() == 1 and p.numel() <= _SMALL]
            found += self._small[optimizer]
        return found[:: len(found) // _MOST_SMALL + 1]

    def _spoilt_weights(self) -> list[Any]:
        def is_spoilt(part: Any) -> bool:
            plain = type(part) in (torch.Tensor, torch.nn.Parameter) and part.is_floating_point()
            if not plain or part.element_size() == 1 or not nan_origin.is_readable(part):
                return False
            return not math.isfinite(part.detach().sum(dtype=torch.float32).item())

        optimizers = self._clock.optimizers()
        return [p for it in optimizers for p in parameters_of(it) if is_spoilt(local(p))]

    def after_step(self) -> None:
        while self._pending:
            watched = self._pending[0]
            # A NaN that is known already is worth the wait, since the job may be about to end.
            if watched.done is not None and not watched.done.query():
                if not any(it.origin for it in self._pending):
                    break
                watched.done.synchronize()
            self._pending.popleft()
            if watched.done is not None:
                on_gpu = watched.loss_ready.elapsed_time(watched.done) / 1000
                self._host_bound = watched.seconds > _HOST_BOUND * on_gpu
            if watched.nan() is None and self._said:
                self._said = False
                record.say("nan", over=True)
            elif watched.nan() is not None and not self._said and self._suspect is None:
                self._suspect = watched
        if self._suspect is not None and self._records < _MOST_RECORDS:
            self._judge(self._suspect)

    def _judge(self, suspect: Pass) -> None:
        if self._spoilt_weights():
            origin = suspect.nan() or {}
            if origin["phase"] == "backward":
                origin["layer"] = suspect.layer_in_backward()
            record.say("nan", step=suspect.step, **origin)
            self._said, self._suspect = True, None
            self._records += 1
        # With several optimizers, the one that this pass was for may be yet to step.
        elif len(self._clock.optimizers()) == 1 or self._clock.step > suspect.step:
            self._suspect = None

    def at_exit(self) -> None:
        """Many a job ends at the first NaN loss that it sees."""
        if not NANS.on or not self._pending or os.getpid() != self._clock.pid:
            return
        with contextlib.suppress(Exception):
            device = self._pending[0].device
            if device.type == "cpu" or torch.cuda.current_stream(device).query():
                self.after_step()
