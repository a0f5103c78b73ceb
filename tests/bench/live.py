"""A real agent and aggregator on loopback, with what it takes to measure them."""

import json
import os
import queue
import re
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

BIN = Path(os.environ.get("BIN_DIR", Path(__file__).parents[2] / "build/release/bin"))


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the programs never gave the right answer")
        time.sleep(0.05)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@dataclass
class Live:
    logs: Path
    port: int
    agent: int
    # When each alert reached the webhook, and its job.
    alerts: queue.Queue[tuple[float, str]]

    def query(self, *words: str) -> subprocess.CompletedProcess[bytes]:
        command = [str(BIN / "firstfault"), *words, "--aggregator", f"127.0.0.1:{self.port}"]
        return subprocess.run(command, capture_output=True, check=False)

    def job(self, job: str) -> Any:
        return json.loads(self.query("job", job, "--json").stdout or "{}")

    def pin_agent(self, core: int) -> None:
        for thread in Path(f"/proc/{self.agent}/task").iterdir():
            os.sched_setaffinity(int(thread.name), {core})

    def cpu_seconds(self) -> float:
        # The clock of another process, as clock_getcpuclockid(3) makes it.
        return time.clock_gettime((~self.agent << 3) | 2)

    def mebibytes(self, field: str) -> float:
        status = Path(f"/proc/{self.agent}/status").read_text()
        return int(re.findall(rf"{field}:\s+(\d+)", status)[0]) / 1024

    def bytes_sent(self) -> int:
        command = ["ss", "-Htinp", "dport", "=", f":{self.port}"]
        sockets = subprocess.check_output(command, text=True)
        return int(re.findall(rf"pid={self.agent},[^$]*?bytes_sent:(\d+)", sockets)[0])


@contextmanager
def live(folder: Path, *agent_flags: str) -> Iterator[Live]:
    alerts: queue.Queue[tuple[float, str]] = queue.Queue()

    class Webhook(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            arrived = time.perf_counter()
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
            for alert in json.loads(body)["alerts"]:
                alerts.put((arrived, alert["job_id"]))

    with ExitStack() as stack:

        def start(program: str, *flags: object) -> int:
            command = [str(BIN / program), "--log-level", "error", *map(str, flags)]
            process = stack.enter_context(subprocess.Popen(command))
            stack.callback(process.terminate)
            return process.pid

        scratch = Path(stack.enter_context(TemporaryDirectory(dir=folder)))
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Webhook))
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        stack.callback(server.shutdown)
        system = Live(scratch / "logs", free_port(), 0, alerts)
        system.logs.mkdir()
        (system.logs / "ready.log").touch()
        address = f"127.0.0.1:{system.port}"
        start(
            "firstfault-aggregator",
            *("--listen", address, "--http", f"127.0.0.1:{free_port()}", "--db", scratch / "db"),
            *("--webhook", f"http://127.0.0.1:{server.server_port}/"),
        )
        wait_until(lambda: system.query("jobs").returncode == 0)
        system.agent = start(
            "firstfault-agent",
            *("--aggregator", address, "--state-dir", scratch / "state", system.logs, *agent_flags),
        )
        wait_until(lambda: system.job("ready"))
        yield system
