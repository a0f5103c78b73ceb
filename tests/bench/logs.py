"""The logs that the benchmarks read, with what is known to be in them."""

import random
from dataclasses import dataclass
from pathlib import Path

from workload import KINDS, MEGABYTE, generate


@dataclass(frozen=True)
class Log:
    name: str
    path: Path
    assert_lines: int
    findings: int

    @property
    def size(self) -> int:
        return self.path.stat().st_size


def make(kind: str, megabytes: int, folder: Path) -> Log:
    path = folder / f"{kind}-{megabytes}.log"
    truth = generate(kind, megabytes * MEGABYTE, path, seed=1)
    return Log(kind, path, truth["assert_lines"], truth["events"])


def in_cri_records(log: Log) -> Log:
    """The same lines as a container runtime stores them, 10,000 a second."""
    path = log.path.with_name(f"cri-{log.path.name}")
    with log.path.open("rb") as lines, path.open("wb") as out:
        for number, line in enumerate(lines):
            minutes, nanoseconds = divmod(number * 100_003, 60 * 10**9)
            time = b"10:%02d:%02d.%09d" % (minutes, *divmod(nanoseconds, 10**9))
            out.write(b"2025-03-04T%sZ stderr F %s" % (time, line))
    return Log(f"CRI {log.name}", path, log.assert_lines, log.findings)


def interleaved(log: Log) -> Log:
    """The fast path's worst flood: a line is seldom like the one before it."""
    path = log.path.with_name(f"interleaved-{log.path.name}")
    chance = random.Random(1)
    with log.path.open("rb") as lines, path.open("wb") as out:
        while batch := lines.readlines(1 << 16):
            chance.shuffle(batch)
            out.writelines(batch)
    return Log(f"interleaved {log.name}", path, log.assert_lines, log.findings)


def make_all(megabytes: int, folder: Path) -> list[Log]:
    plain = [make(kind, megabytes, folder) for kind in KINDS]
    flood = next(log for log in plain if log.name == "flood")
    return [*plain, *map(in_cri_records, plain), interleaved(flood)]
