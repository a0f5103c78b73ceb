"""Watches a job that is alive: for a stall, its first NaN, a slow rank and what fills its memory.

It puts no hook on the model, so nothing of it is compiled, copied or saved with the model.
"""

from __future__ import annotations

import atexit
import functools
import math
import sys
import weakref
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from firstfault import stacks
from firstfault.imports import after_import
from firstfault.parts import MEMORY, NANS, PACE, STEPS, Unavailable
from firstfault.steps import device
from firstfault.steps.clock import Clock
from firstfault.steps.cuda_graphs import Replays
from firstfault.steps.memory import MemoryWatch
from firstfault.steps.nans import NanWatch, Pass
from firstfault.steps.pace import PaceWatch
from firstfault.steps.stalls import StallWatch
from firstfault.steps.uncompiled import call_uncompiled, skipped

clock = Clock()
stalls, nans, pace, memory = StallWatch(clock), NanWatch(clock), PaceWatch(clock), MemoryWatch()


def start() -> None:
    device.never_free((nans, pace))
    register_optimizer_step_post_hook(_after_step)
    # To make an optimizer imports it.
    after_import("torch._dynamo.eval_frame", _wrap_backward)
    stacks.watch_steps = _visit
    if torch.version.cuda:
        torch.cuda._lazy_call(memory.start)


def _visit(started: dict[str, int]) -> float:
    if clock.compiled.are_missed():
        STEPS.turn_off(Unavailable("the optimizer is compiled, and Python runs no backward()"))
    if not STEPS.on:
        return math.inf
    if PACE.on:
        with PACE:
            pace.visit()
    return stalls.visit(started)


def _after_step(optimizer: Any, _args: Any, _kwargs: Any) -> None:
    if torch.compiler.is_dynamo_compiling():
        clock.compiled.note(optimizer)
    else:
        call_uncompiled(_on_step, optimizer)


def _is_traced() -> bool:
    return bool(torch._C._len_torch_dispatch_stack() or torch.compiler.is_compiling())


def _on_step(optimizer: Any) -> None:
    if not STEPS.on:
        return
    with STEPS:
        if _is_traced():
            clock.trusted = False
        elif device.is_capturing():
            clock.trusted = False
            reference = weakref.ref(optimizer)
            _replays.after_each(lambda: _count_step(reference()))
        else:
            _count_step(optimizer)


def _count_step(optimizer: Any, late: bool = False) -> None:
    advanced = optimizer is not None and clock.tick(optimizer)
    if NANS.on:
        with NANS:
            nans.after_step()
    if advanced and PACE.on:
        with PACE:
            pace.after_step(late)
    if advanced and MEMORY.on:
        with MEMORY:
            memory.after_step()


def _count_compiled_steps() -> None:
    if clock.compiled.uncounted():
        for optimizer in clock.compiled.take():
            _count_step(optimizer, late=True)


def _before_replay() -> None:
    _count_compiled_steps()
    with PACE:
        pace.join_others(torch.cuda.current_device(), None)


_replays = Replays(_before_replay)


def _is_a_loss(outputs: Any) -> bool:
    loss = outputs[0] if len(outputs) == 1 else None
    if type(loss) is not torch.Tensor or loss.numel() != 1 or loss.grad_fn is None:
        return False
    return bool((loss.is_cuda or loss.is_cpu) and loss.is_floating_point())


def _before_backward(outputs: Any) -> tuple[Pass | None] | None:
    """Returns the arguments of _after_backward, or None if this is no step's own backward pass."""
    with STEPS:
        if torch._C._current_graph_task_id() != -1:
            with NANS:
                nans.before_inner_backward(outputs)
            return None
        clock.compiled.sees_backward = True
        if _is_traced():
            return None
        captured = device.is_capturing()
        if not captured:
            _count_compiled_steps()
        if not _is_a_loss(outputs):
            return None
        watched = None
        if NANS.on:
            with NANS:
                watched = nans.before_backward(outputs[0], captured)
        if PACE.on and not captured:
            with PACE:
                pace.join_others(outputs[0].get_device(), watched and watched.began)
        return (watched,)
    return None


def _after_backward(watched: Pass | None, completed: bool) -> None:
    if watched is not None:
        with NANS:
            nans.after_backward(watched, completed)
            if completed and watched.captured:
                _replays.after_each(functools.partial(_after_replayed_backward, watched))
    # After a GPU's fault, any call to it raises, and would hide the job's own error.
    if PACE.on and completed:
        with PACE:
            if not device.is_capturing():
                pace.leave_others(watched and watched.done)


def _after_replayed_backward(captured: Pass) -> None:
    if NANS.on:
        with NANS:
            nans.after_replay(captured)
    with PACE:
        pace.leave_others(None)


def _at_exit() -> None:
    """Many a job ends at the first NaN loss that it sees."""
    if STEPS.on and NANS.on and nans.may_finish():
        with NANS:
            _count_compiled_steps()
            nans.after_step()


def _wrap_backward() -> None:
    with STEPS:
        autograd: Any = sys.modules["torch.autograd"]
        run_backward = autograd._engine_run_backward

        def watched_backward(outputs: Any, *args: Any, **options: Any) -> Any:
            watches = STEPS.on and options.get("accumulate_grad")
            after = call_uncompiled(_before_backward, outputs) if watches else None
            completed = False
            try:
                result = run_backward(outputs, *args, **options)
                completed = True
                return result
            except Exception as error:
                # From Python 3.11, this keeps the probe out of the job's traceback.
                error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
                raise
            finally:
                if after is not None:
                    call_uncompiled(_after_backward, *after, completed)

        autograd._engine_run_backward = skipped(watched_backward)
        atexit.register(_at_exit)
