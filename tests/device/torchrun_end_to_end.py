#!/usr/bin/env python3
"""Fail the example extension under torchrun, and ask a real agent and aggregator what happened.

usage: torchrun_end_to_end.py BIN_DIR

Needs a GPU and PyTorch, and exits with 77 without them.
"""

import contextlib
import json
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

DEVICE = Path(__file__).resolve().parents[2] / "device"
SKIPPED = 77
JOB = "checked-lookup"
EXPECTED = {
    "rank": 1,
    "message": "token id 1234 is outside a table of 1000 rows",
    "values": [{"type": "int64", "text": "1234"}, {"type": "int64", "text": "1000"}],
}


def has_gpu() -> bool:
    probe = "import sys, torch; sys.exit(not torch.cuda.is_available())"
    return subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode == 0


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def build_extension(work: Path) -> Path:
    """Builds in a copy of the library, and returns the extension's folder."""
    shutil.copytree(DEVICE, work / "device")
    folder = work / "device/examples/pytorch_extension"
    subprocess.run(
        [sys.executable, "setup.py", "-q", "build_ext", "--inplace"], cwd=folder, check=True
    )
    return folder


def run_failing_job(extension: Path, logs: Path) -> None:
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "3"]
    command += ["--master-addr", "127.0.0.1", "--master-port", str(free_port())]
    command += ["--redirects", "3", "--log-dir", str(logs), "train.py"]
    if subprocess.run(command, cwd=extension, timeout=300).returncode == 0:
        sys.exit("the job should have failed")


@contextlib.contextmanager
def running(*command: str | Path) -> Iterator[None]:
    with subprocess.Popen(command) as process:
        try:
            yield
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()


def is_expected(report: dict[str, Any]) -> bool:
    asserts = report.get("asserts", [])
    return len(asserts) == 1 and all(asserts[0].get(key) == EXPECTED[key] for key in EXPECTED)


def await_report(cli: Path, aggregator: str) -> bool:
    deadline = time.monotonic() + 30
    while True:
        answer = subprocess.run(
            [cli, "job", JOB, "--json", "--aggregator", aggregator], capture_output=True, text=True
        )
        found = answer.returncode == 0 and is_expected(json.loads(answer.stdout))
        if found or time.monotonic() > deadline:
            print(answer.stdout + answer.stderr)
            return found
        time.sleep(0.2)


def main() -> int:
    if len(sys.argv) != 2:
        print(__doc__, file=sys.stderr)
        return 2
    if not has_gpu():
        print("skipped: needs PyTorch and a GPU")
        return SKIPPED
    programs = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        extension = build_extension(work)
        logs = work / "logs"
        logs.mkdir()
        address = f"127.0.0.1:{free_port()}"
        aggregator = ["--listen", address, "--http", f"127.0.0.1:{free_port()}"]
        agent = ["--aggregator", address, "--state-dir", str(work / "state"), "--job", JOB]
        with (
            running(programs / "firstfault-aggregator", *aggregator, "--db", work / "jobs.db"),
            running(programs / "firstfault-agent", *agent, logs),
        ):
            run_failing_job(extension, logs)
            found = await_report(programs / "firstfault", address)
    print("passed" if found else f"FAILED: wanted one assert with {EXPECTED}")
    return 0 if found else 1


if __name__ == "__main__":
    sys.exit(main())
