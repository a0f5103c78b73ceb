"""What the agent costs its host, and how soon it alerts."""

import os
import statistics
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

from live import live, wait_until
from logs import Log
from throughput import has_all

TRIALS = 200
ROUNDS = 5
ASSERT_LINE = "/src/k.cu:7: f: block: [0,0,0], thread: [0,0,0] Assertion `i < n` failed.\n"
# Appends the flood over and over, 100 MB a second, and starts again at 1 GB.
FLOODER = """
import sys, time
text = open(sys.argv[1], "rb").read(10_000_000)
text = text[: text.rindex(b"\\n") + 1]
while True:
    with open(sys.argv[2], "wb", buffering=0) as out:
        for _ in range(100):
            due = time.monotonic() + 0.1
            for at in range(0, len(text), 65536):
                out.write(text[at : at + 65536])
            time.sleep(max(0, due - time.monotonic()))
"""


def stolen_seconds() -> float:
    """For which a virtual machine's cores were ready to run and its host ran something else."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def latency_round(folder: Path, flood: Log | None) -> tuple[float, float, float]:
    """The median and 99th percentile in ms, and the percentage of a core that was stolen."""
    # The first commits would otherwise wait for the workloads to reach the disk.
    os.sync()
    with live(folder) as system, ExitStack() as stack:
        paths = [system.logs / f"trial{trial}.log" for trial in range(TRIALS)]
        for path in paths:
            path.write_text("step 1\n")
        wait_until(lambda: system.job(paths[-1].stem))
        if flood:
            command = ["python3", "-c", FLOODER, str(flood.path), str(system.logs / "flood.log")]
            stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)
        delays = []
        start, stolen_before = time.monotonic(), stolen_seconds()
        for path in paths:
            time.sleep(0.023)
            with path.open("ab", buffering=0) as file:
                written = time.perf_counter()
                file.write(ASSERT_LINE.encode())
            while (alert := system.alerts.get(timeout=30))[1] != path.stem:
                pass
            delays.append((alert[0] - written) * 1000)
        stolen = (stolen_seconds() - stolen_before) / (time.monotonic() - start)
    return statistics.median(delays), statistics.quantiles(delays, n=100)[-1], 100 * stolen


def latency(folder: Path, flood: Log | None) -> str:
    rounds = [latency_round(folder, flood) for _ in range(ROUNDS)]
    median, p99, stolen = (
        f"{statistics.median(values):.1f} ({min(values):.1f} to {max(values):.1f})"
        for values in zip(*rounds, strict=True)
    )
    return f"median {median} ms, p99 {p99} ms; {stolen}% of a core stolen"


def flood_costs(flood: Log) -> tuple[str, float]:
    """The memory when idle and at the peak, and KB sent."""
    with live(flood.path.parent) as system:
        idle, own = system.mebibytes("VmRSS"), system.mebibytes("RssAnon")
        before = system.bytes_sent()
        os.link(flood.path, system.logs / "job.log")
        wait_until(lambda: has_all(system.job("job"), flood))
        time.sleep(2)
        memory = f"{idle:.1f} MiB ({own:.1f} of it private); {system.mebibytes('VmHWM'):.1f} MiB"
        return memory, (system.bytes_sent() - before) / 1000


def idle_cost(folder: Path, *flags: str) -> str:
    with live(folder, "--job", "ready", *flags) as system:
        for number in range(1000):
            (system.logs / f"rank{number}.log").write_text("step 1 loss 2.3\n" * 1000)
        wait_until(lambda: system.job("ready")["coverage"]["logs"] == 1001)
        # Polling takes this long to back off all the way.
        time.sleep(55 if flags else 12)
        before = system.cpu_seconds()
        time.sleep(30)
        share = (system.cpu_seconds() - before) / 30
        return f"{share:.3%} of a core, {system.mebibytes('VmRSS'):.1f} MiB"


def print_table(flood: Log) -> None:
    folder = flood.path.parent
    print("| the agent | measured |\n|---|---|")
    print(f"| from the write to the webhook, {TRIALS} trials | {latency(folder, None)} |")
    print(f"| the same while another file floods | {latency(folder, flood)} |")
    memory, sent = flood_costs(flood)
    print(f"| resident memory: idle; peak in the flood | {memory} |")
    print(f"| bytes sent for the flood | {sent:.1f} KB |")
    print(f"| idle on 1,000 files | {idle_cost(folder)} |", flush=True)
    print(f"| the same with no inotify | {idle_cost(folder, '--poll-only')} |", flush=True)
