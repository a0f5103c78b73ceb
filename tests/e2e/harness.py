"""Starts the real programs, and servers for them to talk to, on loopback."""

import itertools
import json
import os
import random
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("BIN_DIR", ROOT / "build/release/bin")).resolve()
CAPTURES = ROOT / "tests/logs/captures"
DEVICE_ERROR = "RuntimeError: CUDA error: device-side assert triggered\n"
# A program that has crashed also says none of what a test expects it not to say.
CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)


def assert_line(thread=0, file="/src/k.cu", line=7, condition="i < n", prefix=""):
    return (
        f"{prefix}{file}:{line}: kernel: block: [0,0,0], thread: [{thread},0,0] "
        f"Assertion `{condition}` failed.\n"
    )


def syslog(host, text, days_ago=0):
    date = time.strftime("%b %e %T", time.localtime(time.time() - days_ago * 86400))
    return f"{date} {host} kernel: {text}"


def append(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(text if isinstance(text, bytes) else text.encode())


def own_ports():
    """This worker's share of the ports below those that the kernel gives to any new socket."""
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    ports = list(range(11000 + worker, 32768, workers))
    # Another run of the tests may be using the same share.
    random.SystemRandom().shuffle(ports)
    return itertools.cycle(ports)


PORTS = own_ports()


def free_port():
    for port in PORTS:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, timeout=30):
    """Returns the condition's first true value. The timeout is a backstop, not a measure."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def run(program, *args, **options):
    options = {"capture_output": True, "text": True, "timeout": 60} | options
    result = subprocess.run([BIN / program, *map(str, args)], check=False, **options)
    assert -result.returncode not in CRASHES, result.stderr
    return result


def decode(*args, **options):
    result = run("firstfault", "decode", "--json", *args, **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


class Daemon:
    """A program that can be stopped, killed and started again with the same arguments."""

    def __init__(self, command, log_path, env=None):
        self.command = list(map(str, command))
        self.log_path = log_path
        self.env = os.environ | (env or {})
        self.start()

    def start(self):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, env=self.env)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(timeout=30)

    def kill(self):
        self.stop(signal.SIGKILL)

    def log(self):
        return self.log_path.read_text(errors="replace")


class Aggregator(Daemon):
    def __init__(self, folder, flags, db=None, wrapper=()):
        self.port, self.http_port = free_port(), free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.http = f"127.0.0.1:{self.http_port}"
        self.db = db or folder / "firstfault.db"
        program = [*wrapper, BIN / "firstfault-aggregator"]
        super().__init__(
            [*program, "--listen", self.address, "--http", self.http, "--db", self.db, *flags],
            folder / f"aggregator-{self.port}.log",
        )

    def start(self):
        super().start()
        wait_for(lambda: listening(self.port) or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()

    def cli(self, *args):
        return run("firstfault", *args, "--aggregator", self.address)

    def job(self, job_id, *flags):
        """The job's report, or {} while the job is unknown."""
        result = self.cli("job", job_id, "--json", *flags)
        return json.loads(result.stdout) if result.returncode == 0 else {}


class Webhook:
    """Records the alerts posted to it, or answers with `status` if that is not 200."""

    def __init__(self):
        self.status = 200
        self.posts = []
        self.arrived = threading.Condition()
        webhook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                status = webhook.status
                if status == 200:
                    with webhook.arrived:
                        webhook.posts.append(json.loads(body))
                        webhook.arrived.notify_all()
                self.send_response(status)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}/hook"
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()

    def alerts(self):
        """One for each id, since delivery is at least once."""
        posts = list(self.posts)
        return list({a["id"]: a for post in posts for a in post["alerts"]}.values())

    def close(self):
        self.server.shutdown()
        self.server.server_close()


class Cluster:
    """Owns everything that a test starts."""

    def __init__(self, folder):
        self.folder = folder
        self.logs = folder / "logs"
        self.logs.mkdir()
        self.webhook = Webhook()
        self.daemons = []

    def own(self, daemon):
        self.daemons.append(daemon)
        return daemon

    def aggregator(self, *flags, **options):
        return self.own(Aggregator(self.folder, ["--webhook", self.webhook.url, *flags], **options))

    def agent(self, aggregator, *args, name="agent", env=None, wrapper=()):
        state = self.folder / f"{name}-state"
        program = [*wrapper, BIN / "firstfault-agent"]
        command = [*program, "--aggregator", aggregator.address, "--state-dir", state, *args]
        agent = self.own(Daemon(command, self.folder / f"{name}.log", env))
        agent.state = state
        wait_for(lambda: "watching" in agent.log() or agent.process.poll() is not None)
        return agent

    def wait_for_alerts(self, count):
        wait_for(lambda: len(self.webhook.alerts()) >= count)
        return self.webhook.alerts()

    def close(self):
        for daemon in self.daemons:
            daemon.kill()
        self.webhook.close()
        for daemon in self.daemons:
            log = daemon.log()
            print(f"--- {daemon.log_path.name}\n{log[-4000:]}")
            assert "Sanitizer" not in log and "runtime error:" not in log
            assert -daemon.process.returncode not in CRASHES
