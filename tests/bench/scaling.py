"""How time and memory grow with the input, and what hostile input costs."""

import os
import random
import resource
import statistics
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path

import noisy
from live import BIN, live, wait_until
from logs import Log, make
from sidecar import ASSERT_LINE

MEMORY_CAP = 256 << 20


def decode(path: Path, expected: str) -> tuple[float, float, float]:
    """Seconds of CPU and of wall clock, and peak MiB. Fails if the heap passes the cap."""
    started = time.perf_counter()
    # GNU time measures the program alone. Our own children inherit our peak.
    command = ["prlimit", f"--data={MEMORY_CAP}", "/usr/bin/time", "-f", "%M"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = subprocess.run(
        [*command, str(BIN / "firstfault"), "decode", str(path)], capture_output=True, check=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if expected.encode() not in result.stdout:
        raise AssertionError(f"{path}: no '{expected}' in {result.stdout[:300]!r}")
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    # Warnings of the program come before the line of GNU time.
    return cpu, time.perf_counter() - started, int(result.stderr.splitlines()[-1]) / 1024


def write(path: Path, pieces: Iterable[bytes]) -> Path:
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.writelines(pieces)
    return path


def with_ranks(folder: Path, ranks: int) -> tuple[Path, str]:
    lines = (f"[1,{rank}]<stderr>:{ASSERT_LINE}".encode() * 8 for rank in range(ranks))
    return write(folder / f"{ranks}-ranks.log", lines), f"ranks 0-{ranks - 1} asserted"


def with_files(folder: Path, files: int) -> tuple[Path, str]:
    text = b"step 1 loss 2.3\n" * 2000 + ASSERT_LINE.encode()
    for number in range(files):
        write(folder / f"{files}-files/{number}.log", [text])
    return folder / f"{files}-files", f"and {files - 1} more"


def with_attempts(folder: Path, attempts: int) -> tuple[Path, str]:
    path = write(folder / f"{attempts}-attempts.log", noisy.pieces(noisy.attempts, attempts))
    return path, f"layer{attempts - 1}"


def with_hang(folder: Path, ranks: int, size: int) -> tuple[Path, str]:
    return write(folder / f"{ranks}-hang.log", noisy.hang(ranks, size)), "rank 2 never entered"


def agent_peak(path: Path) -> float:
    with live(path.parent) as system:
        os.link(path, system.logs / "job.log")
        wait_until(lambda: any(a["line"] == 7 for a in system.job("job").get("asserts", [])))
        return system.mebibytes("VmHWM")


def print_tables(flood: Log) -> None:
    folder = flood.path.parent
    tenth = make("flood", flood.size // 10_000_000, folder)
    print("| `decode` on ten times the | CPU time | wall clock | peak memory |\n|---|--:|--:|--:|")
    for name, inputs in {
        "log (the flood)": [(log.path, "8 processes asserted") for log in (tenth, flood)],
        "files (1,000 to 10,000)": [with_files(folder, n) for n in (1000, 10000)],
        "ranks (1,600 to 16,000)": [with_ranks(folder, n) for n in (1600, 16000)],
        "attempts (500 to 5,000)": [with_attempts(folder, n) for n in (500, 5000)],
        "hung ranks (1,638 in 100 MB to 16,384 in 1 GB)": [
            with_hang(folder, 16384 // part, 10**9 // part) for part in (10, 1)
        ],
    }.items():
        small, large = (
            [statistics.median(runs) for runs in zip(*(decode(*it) for _ in range(3)), strict=True)]
            for it in inputs
        )
        print(
            f"| {name} | {small[0]:.2f} to {large[0]:.2f} s ({large[0] / small[0]:.1f}×) "
            f"| {small[1]:.2f} to {large[1]:.2f} s | {small[2]:.0f} to {large[2]:.0f} MiB |"
        )

    chance = random.Random(1)
    sites = (ASSERT_LINE.replace(":7:", f":{n + 8}:").encode() for n in range(10**6))
    steps = (f"step {n}/2000000 loss {2 + 1 / (n + 1):.4f}\n".encode() for n in range(10**6))
    print("\n| hostile input | `decode` | the agent |\n|---|--:|--:|")
    hostile: dict[str, Iterable[bytes]] = {
        "a line of 1 GB": (b"x" * 10**6 for _ in range(1000)),
        "1 GB of random bytes": (chance.randbytes(10**6) for _ in range(1000)),
        "a million distinct sites": sites,
        "a million steps": steps,
    }
    for name, pieces in hostile.items():
        path = write(folder / "hostile.log", pieces)
        with path.open("a") as file:
            file.write(f"\n[1,5]<stderr>:{ASSERT_LINE}")
        cpu, _, peak = decode(path, "rank 5")
        print(f"| {name} | {cpu:.1f} s, {peak:.0f} MiB | {agent_peak(path):.0f} MiB |", flush=True)
        path.unlink()
