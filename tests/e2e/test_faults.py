"""Random faults against a model of the right answer. FAULTS and SEED choose the run."""

import os
import random
import resource
import shutil
import signal
import socket
import subprocess
import time
from collections import Counter
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest
from file_server import HAS_FILE_SERVER, FileServer
from harness import ROOT, append, assert_line, wait_for
from services import Proxy

BANNER = "".join(f"setting {n} is on\n" for n in range(30))
LOGROTATE = shutil.which("logrotate", path=os.environ["PATH"] + ":/usr/sbin")


class ModelLog:
    """One rank's log. Each run asserts at a line of its own, which tells the runs apart."""

    def __init__(self, path, rank):
        self.path, self.rank = path, rank
        self.run = 0
        self.lines = Counter()
        self.unfinished = ""
        append(path, BANNER)

    def next_assert(self):
        site = 1000 * self.rank + self.run + 1
        self.lines[site] += 1
        return assert_line(thread=self.lines[site], line=site)

    def write(self, text):
        append(self.path, self.unfinished + text)
        self.unfinished = ""


class Faults:
    def __init__(self, cluster, seed, steady_clock):
        self.cluster = cluster
        self.steady_clock = steady_clock
        self.chance = random.Random(seed)
        self.rotations = 0
        self.logs = [ModelLog(cluster.logs / f"job/rank{rank}.log", rank) for rank in range(3)]
        self.aggregator = cluster.aggregator()
        self.network = Proxy(self.aggregator.port)
        folders, wrapper = [cluster.logs], []
        self.server = cluster.own(FileServer(cluster.folder)) if HAS_FILE_SERVER else None
        if self.server:
            # It is only ever appended to: FUSE cannot follow a rename behind its back.
            self.logs.append(ModelLog(self.server.export / "job/rank3.log", 3))
            folders, wrapper = [*folders, self.server.mount], self.server.wrapper
        self.clock_is_back, clock = cluster.folder / "set-back", cluster.folder / "clock.so"
        source = ROOT / "tests/support/clock_set_back.cc"
        subprocess.run(["c++", "-shared", "-fPIC", "-o", clock, source], check=True)
        # A step of five minutes forward would be taken for a new attempt.
        wrapper = [*wrapper, "env", f"LD_PRELOAD={clock}", f"SET_BACK_IF={self.clock_is_back}"]
        wrapper += ["SET_BACK_BY=100", "ASAN_OPTIONS=verify_asan_link_order=0"]
        self.agent = cluster.agent(
            SimpleNamespace(address=f"127.0.0.1:{self.network.port}"),
            *(f"{folder}/{{job}}/rank{{rank}}.log" for folder in folders),
            wrapper=wrapper,
        )

    def expected(self):
        return sorted((log.rank, site, n) for log in self.logs for site, n in log.lines.items())

    def stored(self):
        asserts = self.aggregator.job("job").get("asserts", [])
        return sorted((found.get("rank"), found["line"], found["lines"]) for found in asserts)

    def heal(self):
        self.cluster.webhook.status = 200
        if self.server:
            self.server.answer()
        while self.network.forgotten and self.network.near_ends:
            with suppress(OSError):
                self.network.near_ends.pop().shutdown(socket.SHUT_RDWR)
        self.network.forgotten.clear()
        for daemon in (self.aggregator, self.agent):
            if daemon.process.poll() is None:
                resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (-1, -1))
            else:
                assert daemon.process.returncode in (0, -signal.SIGKILL, -signal.SIGTERM)
                daemon.start()

    def settle(self):
        self.heal()
        for log in self.logs:
            log.write("")
        try:
            wait_for(lambda: self.stored() == self.expected())
        except AssertionError:
            assert self.stored() == self.expected()

    def work(self, log):
        for _ in range(self.chance.randrange(4)):
            failing = self.chance.random() < 0.5
            log.write(log.next_assert() if failing else f"step {self.chance.random()}\n")
        time.sleep(self.chance.choice([0, 0, 0.002, 0.02]))

    def pause_in_mid_line(self, log):
        line = log.next_assert()
        cut = self.chance.randrange(1, len(line))
        log.write(line[:cut])
        log.unfinished = line[cut:]

    def nuls_that_become_data(self, log):
        log.write("")
        late, start = log.next_assert(), log.path.stat().st_size
        log.write("\0" * len(late) + log.next_assert())
        time.sleep(0.01)
        with log.path.open("r+") as file:
            file.seek(start)
            file.write(late)

    def logrotate(self, log):
        how = self.chance.choice(["create", "copytruncate"])
        compress = self.chance.choice(["nocompress", "compress", "compress\ndelaycompress"])
        config = self.cluster.folder / "logrotate.conf"
        # Mixed settings would let logrotate overwrite an older rotation of the same number.
        self.rotations += 1
        suffix = f"dateext\ndateformat -20250304-{self.rotations:06}"
        config.write_text(f"{log.path} {{\nrotate 999\n{how}\n{compress}\n{suffix}\n}}\n")
        state = self.cluster.folder / "logrotate.state"
        subprocess.run([LOGROTATE, "-f", "-s", state, config], check=True)

    def new_run(self, log):
        # What a rerun destroys before it is read cannot be asked of anyone.
        log.write(log.next_assert())
        self.settle()
        if self.chance.random() < 0.3:
            self.agent.stop(self.chance.choice([signal.SIGKILL, signal.SIGTERM]))
        if self.chance.random() < 0.5:
            log.path.unlink()
        log.run += 1
        log.path.write_text(BANNER + log.next_assert())
        self.settle()

    def hang_mount(self, log):
        if not self.server:
            return
        self.settle()
        self.server.hang()
        log.write(log.next_assert())
        wait_for(lambda: self.stored() == self.expected())
        self.work(self.logs[3])
        time.sleep(self.chance.choice([0, 1.5]))

    def black_hole(self, _):
        self.network.forget()

    def step_clock(self, _):
        self.clock_is_back.unlink() if self.clock_is_back.exists() else self.clock_is_back.touch()

    def kill_agent(self, _):
        # A process cannot end while it has files open on a hung mount.
        if self.server:
            self.server.answer()
        self.agent.stop(self.chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]))

    def kill_aggregator(self, _):
        self.aggregator.kill()

    def webhook_down(self, _):
        self.cluster.webhook.status = 503

    def full_disk(self, _):
        daemon = self.chance.choice([self.agent, self.aggregator])
        if daemon.process.poll() is None and self.is_up(daemon):
            resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (0, -1))

    @staticmethod
    def is_up(daemon):
        """It has set its signals up, so neither SIGTERM nor a write past the limit kills it."""
        return len(os.listdir(f"/proc/{daemon.process.pid}/task")) > 1

    def damage_state(self, _):
        self.heal()
        # A clean stop leaves both copies whole, so that this fault damages only one.
        wait_for(lambda: self.is_up(self.agent))
        assert self.agent.stop() == 0
        for path in self.chance.sample(sorted(self.agent.state.glob("state*")), 1):
            data = path.read_bytes()
            path.write_bytes(data[: self.chance.randrange(len(data) + 1)] + b"\xff" * 8)

    def step(self):
        faults = [self.pause_in_mid_line, self.nuls_that_become_data, self.new_run]
        faults += [self.logrotate] * 4 + [self.kill_agent] * 2
        faults += [self.kill_aggregator, self.webhook_down, self.full_disk, self.damage_state]
        faults += [self.hang_mount, self.black_hole]
        faults += [] if self.steady_clock else [self.step_clock]
        fault, log = self.chance.choice(faults), self.chance.choice(self.logs[:3])
        print(fault.__name__, log.rank)
        fault(log)
        self.work(self.chance.choice([log, *self.logs]))
        if self.chance.random() < 0.4:
            self.heal()


@pytest.mark.parametrize("steady_clock", [False, True])
def test_nothing_is_lost_and_nothing_is_doubled(cluster, steady_clock):
    faults = Faults(cluster, int(os.environ.get("SEED", "1")), steady_clock)
    wait_for(lambda: (faults.agent.state / "state").exists() or faults.work(faults.logs[0]))
    with closing(faults.network):
        for _ in range(int(os.environ.get("FAULTS", "80"))):
            faults.step()
        faults.settle()
        assert faults.agent.stop() == 0
    assert faults.stored() == faults.expected()
    alerts = cluster.wait_for_alerts(len(faults.expected()))
    assert Counter(alert["rank"] for alert in alerts) == Counter(r for r, _, _ in faults.expected())
    # Each run is an attempt of its own. A step of the clock may put them out of order.
    by_run = sorted(faults.aggregator.job("job")["asserts"], key=lambda found: found["line"])
    attempts = [(found["rank"], found["attempt"]) for found in by_run]
    assert (attempts if steady_clock else sorted(attempts)) == sorted(set(attempts))
