"""Prints where this rank is: when asked, and shortly before a collective would time out.

native/stacks.cc does the printing, since it must work while the GIL is held.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import errno
import faulthandler
import math
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Container
from typing import Any, Callable

import torch

from firstfault import native, settings
from firstfault.parts import STACKS, TIMEOUT_STACKS, Unavailable

# Once the timeout strikes, the ranks that waited are somewhere else, or dead.
_SHARE_OF_TIMEOUT = 0.8
# What these modules fork is a helper. It stays free of threads, as a sandbox needs it to be.
_FORK_HELPERS = (
    "concurrent.futures.process",
    "multiprocessing.managers",
    "multiprocessing.pool",
    "subprocess",
    "torch.utils.data.dataloader",
)
_C10D = "torch.distributed.distributed_c10d"

_seen: tuple[dict[str, int], float] | None = None
# When the stack is due because of a collective's timeout, and whether native code knows that.
_timeout_at = math.inf
_timeout_set = True


def _watch_nothing(_started: dict[str, int]) -> float:
    return math.inf


# Called at each visit, with the counts of collectives. It returns for how long the next visit may
# fail to come, because a stuck thread holds the GIL, before the stack is printed in its place.
watch_steps: Callable[[dict[str, int]], float] = _watch_nothing


def start() -> None:
    dump_signal = signal.SIGRTMAX - 5
    dump_file = native.with_gil.firstfault_open_stacks(dump_signal)
    if dump_file == -errno.EBUSY:
        raise Unavailable("the job has its own handler for SIGRTMAX-5")
    if dump_file < 0:
        raise Unavailable(os.strerror(-dump_file))
    faulthandler.register(dump_signal, file=dump_file, all_threads=True)
    native.with_gil.firstfault_set_rank(settings.rank())
    atexit.register(native.without_gil.firstfault_end_visits)
    error = native.with_gil.firstfault_start_stacks(
        _visit,
        ctypes.c_ulong(threading.main_thread().ident or 0),
        _folder_as_dumped(torch.__file__),
        _folder_as_dumped(__file__),
        _folder_as_dumped(threading.__file__),
        settings.hides_context(),
    )
    if error:
        raise Unavailable(os.strerror(error))
    # The parent's hooks run no Python, in which a signal's exception would be lost.
    os.register_at_fork(
        before=native.without_gil.firstfault_pause_stacks,
        after_in_parent=native.with_gil.firstfault_resume_stacks,
        after_in_child=_after_fork_in_child,
    )


def _after_fork_in_child() -> None:
    with STACKS:
        if _may_become_a_rank():
            _start_in_child(threading.get_ident())
        elif c10d := sys.modules.get(_C10D):
            _start_if_it_joins_a_group(c10d, threading.get_ident())


def _start_in_child(main_thread: int) -> None:
    global _seen, _timeout_at
    _seen, _timeout_at = None, math.inf
    # The one likely error is that the job has closed the probe's file, as a daemon does.
    native.with_gil.firstfault_start_stacks_in_child(ctypes.c_ulong(main_thread))


def _may_become_a_rank() -> bool:
    """Not a rank's own child, nor one that cannot use the GPU because its parent has."""
    cuda = sys.modules.get("torch.cuda")
    if settings.rank() >= 0 or process_groups() or (cuda and cuda._is_in_bad_fork()):
        return False
    frames = traceback.walk_stack(sys._getframe())
    return not any(frame.f_globals.get("__name__") in _FORK_HELPERS for frame, _ in frames)


def _start_if_it_joins_a_group(c10d: Any, main_thread: int) -> None:
    """What looked like a helper may be a rank after all, as when a pool runs the ranks."""
    set_group, pid = c10d._update_default_pg, os.getpid()

    def set_group_and_start(group: Any) -> None:
        set_group(group)
        if group is not None and os.getpid() == pid:
            c10d._update_default_pg = set_group
            _start_in_child(main_thread)

    c10d._update_default_pg = set_group_and_start


def _folder_as_dumped(file: str) -> bytes:
    return os.path.join(os.path.dirname(file), "").encode("ascii", "backslashreplace")


def process_groups() -> list[Any]:
    c10d = sys.modules.get(_C10D)
    return list(c10d._world.pg_map) if c10d else []


def _collectives() -> dict[str, int]:
    """How many this rank has started in each of its process groups."""
    started = {}
    for group in process_groups():
        # Only some backends, NCCL and gloo among them, count their collectives.
        with contextlib.suppress(RuntimeError):
            started[group.group_name] = group._get_sequence_number_for_group()
    return started


def _shortest_timeout(names: Container[str]) -> float:
    timeouts = []
    for group in process_groups():
        with contextlib.suppress(RuntimeError):
            for device in group._device_types if group.group_name in names else ():
                if options := getattr(group._get_backend(device), "options", None):
                    timeouts.append(options._timeout.total_seconds())
    return min(timeouts, default=0) or math.inf


def _print_stack_after(seconds: float) -> None:
    milliseconds = 0 if seconds == math.inf else max(1, min(int(seconds * 1000), 2**31 - 1000))
    native.with_gil.firstfault_print_stack_after(milliseconds)


def _put_off_the_deadline(started: dict[str, int], patience: float) -> None:
    global _seen, _timeout_at, _timeout_set
    now = time.monotonic()
    timeout = _shortest_timeout(started)
    if (started, timeout) != _seen:
        _seen, _timeout_set = (started, timeout), False
        _timeout_at = now + timeout * _SHARE_OF_TIMEOUT
    if now + patience < _timeout_at:
        _print_stack_after(patience)
        _timeout_set = False
    elif not _timeout_set:
        _print_stack_after(_timeout_at - now)
        _timeout_set = True


def unlist_this_thread() -> None:
    """The collector may have run a finalizer of the job's on it, and logging lists its thread."""
    getattr(threading, "_active", {}).pop(threading.get_ident(), None)


def _visit_python() -> None:
    """Runs on the probe's own thread, which `threading` must never hear of."""
    with STACKS:
        native.with_gil.firstfault_set_rank(settings.rank())
        native.with_gil.firstfault_dump_due_stack()
    with TIMEOUT_STACKS:
        started = _collectives()
        patience = watch_steps(started)
        if TIMEOUT_STACKS.on:
            _put_off_the_deadline(started, patience)
    unlist_this_thread()


_visit = ctypes.CFUNCTYPE(None)(_visit_python)
