"""The one line in which the probe says what it found. docs/probe.md gives its fields."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from typing import Any

from firstfault import settings

VERSION = 1
# Leaves a launcher's prefix room within the 1,024 bytes at which `srun --label` splits.
_MOST_BYTES = 950
_CONTEXT = ("layer", "operator", "mib")


def world_size() -> int:
    distributed = sys.modules.get("torch.distributed")
    # Another thread may be destroying the group.
    with contextlib.suppress(AttributeError, RuntimeError, ValueError):
        if distributed and distributed.is_initialized():
            return int(distributed.get_world_size())
    return 1


def _line(record: dict[str, Any]) -> bytes:
    return f"FIRSTFAULT_RECORD {json.dumps(record, separators=(',', ':'))}\n".encode()


def say(kind: str, **fields: Any) -> None:
    record: dict[str, Any] = {"v": VERSION, "kind": kind}
    if (rank := settings.rank()) >= 0:
        record["rank"] = rank
    if (world := world_size()) > 1:
        record["world"] = world
    hidden = _CONTEXT if settings.hides_context() else ()
    record.update({k: v for k, v in fields.items() if v is not None and k not in hidden})
    frames = record.get("frames", [])
    while len(frames) > 1 and (hidden or len(_line(record)) > _MOST_BYTES):
        frames.pop()
    # One write, so that ranks which share a console never tear it.
    with contextlib.suppress(OSError):
        os.write(2, _line(record))
