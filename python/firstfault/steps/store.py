"""Runs errands at the store in which the job's ranks met, without waiting for them.

The job's client is shared, so a call waits for as long as the job itself waits on the store. Each
errand therefore has a thread of its own, and there is one at a time.
"""

from __future__ import annotations

import _thread
import atexit
import contextlib
import os
import sys
from typing import Any, Callable

from firstfault import native, stacks
from firstfault.parts import Part
from firstfault.steps import record

_under_way = _thread.allocate_lock()
# A thread that is inside PyTorch when Python exits would abort the process.
atexit.register(_under_way.acquire, timeout=1)


def start_errand(errand: Callable[[Any], object], part: Part) -> None:
    """Does nothing while another is under way. For the probe's thread, which takes no signals."""
    # Another thread may be destroying the group, and Python starts no thread once it is exiting.
    with contextlib.suppress(RuntimeError, ValueError):
        keys = _own_keys() if record.world_size() > 1 else None
        if keys is not None and _under_way.acquire(blocking=False):
            _thread.start_new_thread(_run, (errand, keys, part))


def _run(errand: Callable[[Any], object], keys: Any, part: Part) -> None:
    # The store ends with the job, and an error then is the job's to report.
    with part, contextlib.suppress(RuntimeError, ValueError):
        errand(keys)
    stacks.unlist_this_thread()
    _under_way.release()


def _own_keys() -> Any:
    distributed = sys.modules["torch.distributed"]
    store = client = distributed.distributed_c10d._get_default_store()
    while isinstance(client, distributed.PrefixStore):
        client = client.underlying_store
    # A store in a file would grow with each call, and a client whose server has gone prints a
    # backtrace at each.
    if not isinstance(client, distributed.TCPStore):
        return None
    if not native.without_gil.firstfault_is_connected_to(client.port):
        return None
    # A restart may find the same store, with what the last attempt left.
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "")
    return distributed.PrefixStore(f"firstfault/{attempt}", store)


def read(store: Any, key: str) -> bytes:
    """It is "-" if nobody has set it. A plain `get` would wait for it."""
    return bytes(store.compare_set(key, "", "-"))
