"""Watches a job that is alive: for a stall, its first NaN, a slow rank and what fills its memory.

It puts no hook on the model, so nothing of it is compiled, copied or saved with the model.
"""

from __future__ import annotations

import atexit
import sys
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from firstfault import stacks
from firstfault.parts import MEMORY, NANS, PACE, STEPS
from firstfault.steps.clock import Clock
from firstfault.steps.memory import MemoryWatch
from firstfault.steps.nans import NanWatch
from firstfault.steps.pace import PaceWatch
from firstfault.steps.stalls import StallWatch
from firstfault.steps.uncompiled import uncompiled

clock = Clock()
stalls, nans, pace, memory = StallWatch(clock), NanWatch(clock), PaceWatch(clock), MemoryWatch()
_AFTER_STEP = ((NANS, nans.after_step), (PACE, pace.after_step), (MEMORY, memory.after_step))


def start() -> None:
    register_optimizer_step_post_hook(_after_step)
    stacks.watch_for_stall = stalls.visit
    if torch.version.cuda:
        torch.cuda._lazy_call(memory.start)


def _after_step(optimizer: Any, _args: Any, _kwargs: Any) -> None:
    # While Dynamo traces an optimizer, this must add nothing to its graph.
    if not torch.compiler.is_compiling():
        _count_step(optimizer)


@uncompiled
def _count_step(optimizer: Any) -> None:
    if not STEPS.on:
        return
    with STEPS.off_on_error():
        if not _runs_for_real():
            # A CUDA graph's replays would look like a stall.
            clock.trusted = False
            return
        first = not clock.started
        advanced = clock.tick(optimizer)
        if first:
            _wrap_backward()
            atexit.register(nans.at_exit)
        for part, after_step in _AFTER_STEP:
            if part.on and (advanced or part is NANS):
                with part.off_on_error():
                    after_step()


def _runs_for_real() -> bool:
    capturing = torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
    return not capturing and torch._C._len_torch_dispatch_stack() == 0


@uncompiled
def _before_backward(outputs: Any, options: dict[str, Any]) -> Any:
    """Returns what _after_backward takes, or None if this is no step's own backward pass."""
    with STEPS.off_on_error():
        loss = outputs[0] if len(outputs) == 1 else None
        if type(loss) is not torch.Tensor or not options.get("accumulate_grad") or not STEPS.on:
            return None
        nested = torch._C._current_graph_task_id() != -1
        usual = loss.numel() == 1 and loss.grad_fn is not None and (loss.is_cuda or loss.is_cpu)
        if nested or not usual or not loss.is_floating_point() or not _runs_for_real():
            return None
        if PACE.on:
            with PACE.off_on_error():
                pace.before_backward()
        # Compiled autograd would trace the hooks.
        compiler = sys.modules.get("torch._dynamo.compiled_autograd")
        if NANS.on and not getattr(compiler, "compiled_autograd_enabled", False):
            with NANS.off_on_error():
                return nans.before_backward(loss)
    return None


@uncompiled
def _after_backward(watched: Any, completed: bool) -> None:
    with NANS.off_on_error():
        nans.after_backward(watched, completed)


def _wrap_backward() -> None:
    autograd: Any = sys.modules["torch.autograd"]
    run_backward = autograd._engine_run_backward

    def watched_backward(outputs: Any, *args: Any, **options: Any) -> Any:
        watched, completed = _before_backward(outputs, options), False
        try:
            result = run_backward(outputs, *args, **options)
            completed = True
            return result
        finally:
            if watched is not None:
                _after_backward(watched, completed)

    autograd._engine_run_backward = uncompiled(watched_backward, callees_too=False)
