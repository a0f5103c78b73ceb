"""Bytes per CPU-second, beside the peers, with everyone's answer checked."""

import json
import os
import resource
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from live import BIN, live, wait_until
from logs import Log

PEERS = Path(__file__).parent / "peers"
SMALL_LOGS = Path(__file__).parents[1] / "logs/causes"
CORE = max(os.sched_getaffinity(0))
AGENT = "`firstfault-agent`"


@dataclass(frozen=True)
class Tool:
    name: str
    # A shell command, in which $1 is the log and $2 a scratch folder.
    command: str
    is_right: Callable[[bytes, Log], bool]
    runs: int


def has_all(report: dict[str, list[dict[str, int]]], log: Log) -> bool:
    lines = [finding["lines"] for finding in report.get("asserts", [])]
    return (len(lines), sum(lines)) == (log.findings, log.assert_lines)


def grep_is_right(output: bytes, log: Log) -> bool:
    counts = [int(line.split()[0]) for line in output.splitlines()]
    return (len(counts), sum(counts)) == (log.findings, log.assert_lines)


def mtail_is_right(output: bytes, log: Log) -> bool:
    counts = [int(x.split()[-1]) for x in output.splitlines() if x.startswith(b"asserts{")]
    return (len(counts), sum(counts)) == (log.findings, log.assert_lines)


DECODE = Tool(
    "`firstfault decode`",
    f'exec {BIN}/firstfault decode --json "$1"',
    lambda output, log: has_all(json.loads(output), log),
    runs=9,
)
# It also counts the quiet log's innocent uses of the word.
RIPGREP = Tool(
    "`rg -c`",
    'exec rg -a -c --no-mmap -F Assertion "$1"',
    lambda output, log: int(output) == log.path.read_bytes().count(b"Assertion"),
    runs=9,
)
CAT = Tool("`cat`", 'cat "$1" >/dev/null; echo $?', lambda output, _: output == b"0\n", runs=9)
SLOW_PEERS = [
    Tool(
        "grep, sed, sort, uniq",
        r"""grep -aF '], thread: [' "$1" | sed 's/^[^[]*//; s/: block: .*//' | sort | uniq -c""",
        grep_is_right,
        runs=1,
    ),
    Tool(
        "syslog-ng",
        f'cat "$1" | syslog-ng -F --no-caps -f {PEERS}/syslog-ng.conf'
        ' -R "$2/p" -p "$2/i" -c "$2/c" | cat',
        lambda output, log: len(set(output.splitlines())) == log.findings,
        runs=1,
    ),
    Tool(
        "mtail",
        f'exec mtail --progs {PEERS}/asserts.mtail --logs "$1" --one_shot'
        ' --one_shot_format prometheus --log_dir "$2" --address 127.0.0.1 --port 0',
        mtail_is_right,
        runs=1,
    ),
]


def run_once(tool: Tool, path: Path) -> tuple[float, bytes]:
    """CPU seconds on one core, and the output."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [
        "taskset",
        "-c",
        str(CORE),
        "sh",
        "-c",
        tool.command,
        "sh",
        str(path),
        str(path.parent),
    ]
    env = os.environ | {"LC_ALL": "C"}
    output = subprocess.run(command, capture_output=True, check=False, env=env).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, output


def start_up(tool: Tool, folder: Path) -> float:
    empty = folder / "empty.log"
    empty.touch()
    return statistics.median(run_once(tool, empty)[0] for _ in range(tool.runs))


def agent_seconds(log: Log) -> float:
    """What the log costs an idle agent, up to its last save and send."""
    with live(log.path.parent) as system:
        system.pin_agent(CORE)
        before = system.cpu_seconds()
        os.link(log.path, system.logs / "job.log")
        # Growth is sent within a second, and saved half a second later.
        time.sleep(2)
        wait_until(lambda: has_all(system.job("job"), log))
        return system.cpu_seconds() - before


def print_table(logs: list[Log], tools: list[Tool]) -> None:
    starts = {tool.name: start_up(tool, logs[0].path.parent) for tool in tools}
    speeds: dict[str, list[float]] = {name: [] for name in [*starts, AGENT]}
    for log in logs:
        seconds: dict[str, list[float]] = {name: [] for name in speeds}
        # Taking turns spreads any disturbance over all the tools.
        for turn in range(max(tool.runs for tool in tools)):
            for tool in (tool for tool in tools if turn < tool.runs):
                spent, output = run_once(tool, log.path)
                if turn == 0 and not tool.is_right(output, log):
                    raise AssertionError(f"{tool.name} is wrong on {log.name}: {output[:300]!r}")
                seconds[tool.name].append(spent - starts[tool.name])
            seconds[AGENT].append(agent_seconds(log))
        for name, runs in seconds.items():
            speeds[name].append(log.size / statistics.median(runs) / 1e6)

    print("| MB per CPU-second |", " | ".join(log.name for log in logs), "| start-up |")
    print("|---|" + "--:|" * (len(logs) + 1))
    for name, row in speeds.items():
        cells = [f"{speed:.0f}" for speed in row]
        if "firstfault" in name:
            ratios = [ours / theirs for ours, theirs in zip(row, speeds[RIPGREP.name], strict=True)]
            cells = [
                f"{speed:.0f} ({ratio:.2f}×)" for speed, ratio in zip(row, ratios, strict=True)
            ]
        start = f"{starts[name] * 1000:.0f} ms" if name in starts else ""
        print(f"| {name} | {' | '.join(cells)} | {start} |", flush=True)


def print_small_logs() -> None:
    def milliseconds(*command: str) -> float:
        start = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        return (time.perf_counter() - start) * 1000

    print("| ms from start to end | `rg -c` | `firstfault decode` |\n|---|--:|--:|")
    for log in (SMALL_LOGS / name for name in ("healthy.log", "hang.log", "assert.log")):
        commands = [["rg", "-c", "", str(log)], [str(BIN / "firstfault"), "decode", str(log)]]
        turns = [[milliseconds(*command) for command in commands] for _ in range(101)]
        cells = " | ".join(f"{statistics.median(times):.1f}" for times in zip(*turns, strict=True))
        print(f"| `{log.name}`, {log.stat().st_size / 1000:.0f} KB | {cells} |", flush=True)
