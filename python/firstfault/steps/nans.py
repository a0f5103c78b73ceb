"""Finds the step, the rank and the layer of the first NaN, before a collective spreads it.

Each backward pass leaves a few numbers, which are read once the GPU has got there. A NaN among
them is reported only if it then reaches the weights, so one that the job skips is none.
"""

from __future__ import annotations

import collections
import contextlib
import math
import os
import sys
import time
import weakref
from collections.abc import Iterator
from typing import Any

import torch

from firstfault.parts import NANS
from firstfault.steps import autograd_graph, device, layer_names, record
from firstfault.steps.clock import Clock, local, parameters_of
from firstfault.steps.nan_origin import Search, is_readable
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


class Pass:
    """What one backward pass left. One that is `captured` leaves it anew at each replay."""

    # What the search of the forward pass found.
    origin: dict[str, Any] | None = None
    # The sum of this rank's own gradient for the first layer, which any NaN flows back to.
    first_gradient: torch.Tensor | None = None
    small_gradients: torch.Tensor | None = None
    done: Any = None
    # Where to look for the loss again, if it has not come yet.
    later_nodes: Iterator[Any] = iter(())

    def __init__(self, steps_before: int, loss: torch.Tensor, captured: bool = False) -> None:
        self.steps_before, self.gpu, self.captured = steps_before, loss.get_device(), captured
        self.loss = loss.detach().clone() if captured else device.to_host(loss)
        self.began: Any = None if captured else device.mark(self.gpu)
        # The host's own time in it.
        self.seconds = -time.perf_counter()
        self.hooks: list[Any] = []
        self.small: list[Any] = []

    def note_first_gradient(self, gradient: Any) -> None:
        with NANS:
            if gradient is not None and not gradient.is_sparse and gradient.is_floating_point():
                total = local(gradient).detach().sum(dtype=torch.float32)
                if total.get_device() == self.gpu:
                    self.first_gradient = total if self.captured else device.to_host(total)

    def settle(self) -> bool:
        """Returns whether it had a NaN. Call it when the GPU is done with the pass."""
        gradient = self.first_gradient
        if not math.isfinite(self.loss.item()):
            self.origin = self.origin or {"phase": "forward"}
        elif gradient is not None and not math.isfinite(gradient.item()):
            self.origin = {"phase": "backward"}
        return self.origin is not None

    def layer_in_backward(self) -> str | None:
        if self.small_gradients is None:
            return None
        finite = self.small_gradients.isfinite().cpu().split([local(p).numel() for p in self.small])
        return layer_names.last_of([p for p, part in zip(self.small, finite) if not part.all()])


class NanWatch:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._pending: collections.deque[Pass] = collections.deque(maxlen=_MOST_PENDING)
        self._latest_mark: Any = None
        self._suspect: Pass | None = None
        self._search: Search | None = None
        self._first_parameter: Any = lambda: None
        self._small: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()
        self._passes = self._next_walk = self._searches = self._records = 0
        self._said = self._host_bound = False

    def before_backward(self, loss: torch.Tensor, captured: bool) -> Pass | None:
        if not self._clock.started and len(self._pending) == _MOST_PENDING:
            return None  # It trains nothing.
        watched = Pass(self._clock.taken, loss, captured)
        # If the GPU fails in this pass, the event must outlive it.
        self._latest_mark = watched.began
        # Compiled autograd would trace the hooks.
        compiler = sys.modules.get("torch._dynamo.compiled_autograd")
        if getattr(compiler, "compiled_autograd_enabled", False):
            return watched
        root = loss.grad_fn
        self._passes += 1
        if self._first_parameter() is None and (captured or self._passes >= self._next_walk):
            self._next_walk = self._passes + _PASSES_BETWEEN_WALKS
            if (found := autograd_graph.first_parameter(root)) is not None:
                self._first_parameter = weakref.ref(found)
        if (first := self._first_parameter()) is not None and first.requires_grad:
            watched.hooks.append(first.register_hook(uncompiled(watched.note_first_gradient)))
        if captured or self._said or self._searches >= _MOST_SEARCHES:
            return watched
        if watched.began.query() and math.isfinite(watched.loss.item()):
            return watched
        # The wait for the loss comes once the last layer's backward is queued, so that the GPU
        # stays busy. The earlier layers' saved tensors are all still there.
        if (last_layer := autograd_graph.last_layer(root)) is not None:
            watched.later_nodes = autograd_graph.further_back(last_layer)
            self._look_after(last_layer, watched, root, False)
        return watched

    def _look_after(self, node: Any, watched: Pass, root: Any, late: bool) -> None:
        look = uncompiled(lambda *_: self._look(watched, root, late))
        watched.hooks.append(node.register_hook(look))

    def _look(self, watched: Pass, root: Any, late: bool) -> None:
        with NANS:
            if not watched.began.query():
                # A host that sets the pace cannot spare the wait, so it looks again further on.
                if self._host_bound and (later := next(watched.later_nodes, None)) is not None:
                    self._look_after(later, watched, root, True)
                    return
                watched.seconds += time.perf_counter()
                watched.began.synchronize()
                watched.seconds -= time.perf_counter()
            if math.isfinite(watched.loss.item()):
                return
            self._searches += 1
            if spoilt := self._spoilt_weights():
                watched.origin = {"phase": "weights", "layer": layer_names.first_of(spoilt)}
            else:
                self._search = Search(root, late)

    def before_inner_backward(self, outputs: Any) -> None:
        if self._search is not None:
            self._search.read_inner_graph(outputs)

    def after_backward(self, watched: Pass, completed: bool) -> None:
        while watched.hooks:
            watched.hooks.pop().remove()
        watched.later_nodes = iter(())
        watched.seconds += time.perf_counter()
        search, self._search = self._search, None
        if search is not None:
            watched.origin = search.finish()
        if not completed:
            return
        if watched.first_gradient is None and self._passes >= self._next_walk:
            self._first_parameter = lambda: None
        if not watched.captured:
            self._copy_small_gradients(watched)
            watched.done = device.mark(watched.gpu)
            self._pending.append(watched)

    def after_replay(self, captured: Pass) -> None:
        replayed = Pass(self._clock.taken, captured.loss)
        replayed.seconds = 0.0
        if captured.first_gradient is not None:
            replayed.first_gradient = device.to_host(captured.first_gradient)
        replayed.done = device.mark(replayed.gpu)
        self._pending.append(replayed)

    def _copy_small_gradients(self, watched: Pass) -> None:
        """Clipping by the norm would spread a NaN to every gradient."""
        gradients = []
        for parameter in self._small_parameters():
            gradient = parameter.grad
            if type(gradient) is not torch.Tensor:
                gradient = local(gradient)
            if type(gradient) is torch.Tensor and gradient.get_device() == watched.gpu:
                watched.small.append(parameter)
                gradients.append(gradient.detach() if gradient.requires_grad else gradient)
        if gradients:
            with contextlib.suppress(RuntimeError):
                watched.small_gradients = torch.cat(gradients)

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
            if not plain or part.element_size() == 1 or not is_readable(part):
                return False
            return not math.isfinite(part.detach().sum(dtype=torch.float32).item())

        optimizers = self._clock.optimizers()
        return [p for it in optimizers for p in parameters_of(it) if is_spoilt(local(p))]

    def after_step(self) -> None:
        while self._pending:
            watched = self._pending[0]
            # A NaN that is known already is worth the wait, since the job may be about to end.
            if not watched.done.query():
                if not any(it.origin for it in self._pending):
                    break
                watched.done.synchronize()
            self._pending.popleft()
            on_gpu = watched.began.elapsed_time(watched.done) / 1000
            self._host_bound = watched.seconds > _HOST_BOUND * on_gpu
            if watched.settle():
                if not self._said and self._suspect is None:
                    self._suspect = watched
            elif self._said:
                self._said = False
                record.say("nan", over=True)
        if self._suspect is not None and self._records < _MOST_RECORDS:
            self._judge(self._suspect)

    def _judge(self, suspect: Pass) -> None:
        steps_since = self._clock.taken - suspect.steps_before
        if self._spoilt_weights():
            origin = suspect.origin or {}
            if origin["phase"] == "backward":
                origin["layer"] = suspect.layer_in_backward()
            record.say("nan", step=self._clock.step - steps_since + 1, **origin)
            self._said, self._suspect = True, None
            self._records += 1
        # With several optimizers, the one that this pass was for may be yet to step.
        elif len(self._clock.optimizers()) == 1 or steps_since > 1:
            self._suspect = None

    def may_finish(self) -> bool:
        """Whether passes are left to read, and to read them cannot hang or fail."""
        if not self._pending or os.getpid() != self._clock.pid:
            return False
        with contextlib.suppress(RuntimeError):
            gpu = self._pending[0].gpu
            return gpu < 0 or bool(torch.cuda.current_stream(gpu).query())
        return False
