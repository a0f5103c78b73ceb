"""Lets ranks keep quiet while they wait for one that is at work, as in a lone evaluation.

Such a rank leaves word in the job's store now and then. Hosts share no clock, so the word counts
only if it has changed since the last look.
"""

from __future__ import annotations

import functools
import json
import math
import time
from typing import Any

from firstfault import settings
from firstfault.parts import STALLS
from firstfault.steps import store

_KEY = "at-work"


class RanksAtWork:
    """A rank looks once in `period` seconds, and leaves word twice as often."""

    def __init__(self) -> None:
        self._told_at = self._asked_at = self._heard_until = -math.inf
        self._word: bytes | None = None
        self._surely = False

    def tell(self, period: float, taken: int, started: dict[str, int], surely: bool) -> None:
        if (now := time.monotonic()) >= self._told_at + period / 2:
            self._told_at = now
            word = json.dumps([taken, started, surely, settings.rank(), now])
            store.start_errand(lambda keys: keys.set(_KEY, word), STALLS)

    def ask(self, period: float, started: dict[str, int]) -> None:
        now = time.monotonic()
        if now >= self._asked_at + 2 * period:
            self._word = None
        if now >= self._asked_at + period:
            self._asked_at = now
            store.start_errand(functools.partial(self._look, period, started), STALLS)

    def _look(self, period: float, started: dict[str, int], keys: Any) -> None:
        before, self._word = self._word, store.read(keys, _KEY)
        if before in (None, self._word):
            return
        taken, theirs, self._surely, *_ = json.loads(self._word)
        # One that is ahead of a still rank only spins while it waits for it. Then all must speak.
        behind = any(count < theirs.get(name, 0) for name, count in started.items())
        held_up = keys.add(f"{_KEY}/{taken}/held-up", int(behind)) > 0
        self._heard_until = -math.inf if held_up else time.monotonic() + 1.5 * period

    @property
    def heard(self) -> bool:
        return time.monotonic() < self._heard_until

    @property
    def surely(self) -> bool:
        """Whether there is more to it than a stack that changes, as an endless loop's does too."""
        return self.heard and self._surely
