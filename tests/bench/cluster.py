#!/usr/bin/python3
"""Measures one aggregator under a cluster's load, on loopback, and checks its answers.

Needs the `test` preset's build. Exits with 1 if an answer is wrong or a target is missed.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from datetime import datetime
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from harness import BIN, Aggregator, wait_for  # noqa: E402
from services import Postgres, Receiver, api, metric  # noqa: E402

RANKS_PER_AGENT = 8
PATIENCE = 120


class Load:
    """The agents: cluster_load.cc."""

    def __init__(self, agents, aggregators):
        self.agents = agents
        addresses = ",".join(aggregator.address for aggregator in aggregators)
        command = [BIN / "../tests/bin/cluster_load", f"--agents={agents}"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self.process = subprocess.Popen([*command, "--aggregator", addresses], **pipes)

    def fail(self, job, ranks):
        print("fail", job, ranks, file=self.process.stdin)

    def work(self, path):
        print("work", path, file=self.process.stdin)

    def status(self):
        print("status", file=self.process.stdin)
        return tuple(map(int, self.process.stdout.readline().split()))

    def settle(self):
        """Waits until every agent is connected, and all that it sent is acknowledged."""
        wait_for(lambda: self.status() == (self.agents, 0) or time.sleep(0.05), PATIENCE)

    def close(self):
        self.process.kill()
        self.process.wait()


class Pager(Receiver):
    """A webhook that keeps only each rank's ids, and when a job's first alert came."""

    def __init__(self):
        self.ids = defaultdict(lambda: defaultdict(set))
        self.first = {}
        super().__init__(self.note)

    def note(self, _, body):
        now = time.time()
        for alert in body.pop("alerts"):
            self.first.setdefault(alert["job_id"], (now, alert))
            self.ids[alert["job_id"]][alert["rank"]].add(alert["id"])
        return 200

    def wait_for(self, job, ranks):
        wait_for(lambda: len(self.ids[job]) >= ranks, PATIENCE)

    def wrong_ranks(self, job, ranks):
        """How many ranks do not have exactly one id of their own."""
        self.wait_for(job, ranks)
        ids = self.ids.pop(job)
        alone = {next(iter(ids[rank])) for rank in range(ranks) if len(ids[rank]) == 1}
        return len(ids) - len(alone)


class Benchmark:
    def __init__(self, options, stack):
        self.options, self.stack = options, stack
        self.ranks = options.agents * RANKS_PER_AGENT
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.postgres = None if options.sqlite else stack.enter_context(closing(Postgres()))
        self.pager = stack.enter_context(closing(Pager()))
        self.aggregator = self.start_aggregator()
        self.missed = False

    def start_aggregator(self):
        db = self.postgres and self.postgres.url
        aggregator = Aggregator(self.folder, ["--webhook", self.pager.url], db=db)
        self.stack.callback(aggregator.kill)
        return aggregator

    def show(self, measure, value, unit="", at_most=None):
        missed = at_most is not None and value > at_most
        self.missed |= missed
        target = "" if at_most is None else f"{at_most:,} {unit}{' MISSED' * missed}"
        digits = 2 if isinstance(value, float) and value < 100 else 0
        print(f"| {measure} | {value:,.{digits}f} {unit} | {target} |", flush=True)

    def mebibytes(self, field):
        status = Path(f"/proc/{self.aggregator.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s+(\d+)", status)[1]) // 1024

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.aggregator.process.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    def missing_ranks(self, job, ranks):
        return len(
            set(range(ranks)) ^ set(self.aggregator.job(job, "--summary-only")["failed_ranks"])
        )

    def latency(self):
        delays = []
        with closing(Load(1, [self.aggregator])) as load:
            load.settle()
            for trial in range(self.options.trials):
                load.fail(job := f"single-{trial}", 1)
                self.pager.wait_for(job, 1)
                arrived, alert = self.pager.first[job]
                sent = datetime.fromisoformat(alert["finding"]["seen"]["read_at"]).timestamp()
                delays.append((arrived - sent) * 1000)
        self.show("idle: request to webhook, median", statistics.median(delays), "ms")
        self.show("the same, 99th percentile", statistics.quantiles(delays, n=100)[98], "ms")

    def connections(self, load):
        load.settle()
        descriptors = len(os.listdir(f"/proc/{self.aggregator.process.pid}/fd"))
        assert descriptors > load.agents == metric(self.aggregator, "agent_streams")
        before = self.cpu_seconds()
        time.sleep(self.options.hold)
        busy = (self.cpu_seconds() - before) / self.options.hold
        self.show(f"memory with {load.agents:,} agents", self.mebibytes("VmRSS"), "MiB", 2048)
        self.show("CPU for their heartbeats", busy * 100, "% of a core")

        start = time.time()
        assert self.aggregator.stop() == 0
        self.show("SIGTERM to exit", time.time() - start, "s", 2)
        start = time.time()
        self.aggregator.start()
        wait_for(
            lambda: metric(self.aggregator, "agent_streams") >= load.agents or time.sleep(0.2),
            PATIENCE,
        )
        load.settle()
        self.show("restart: all agents back", time.time() - start, "s", 60)

    def burst(self, load):
        start = time.time()
        load.fail("burst", self.ranks)
        load.settle()
        self.show(f"burst of {self.ranks:,} ranks: acknowledged", time.time() - start, "s")
        verdict = self.aggregator.cli("job", "burst").stdout.partition("\n")[0]
        self.show("burst: `job` gives the verdict", time.time() - start, "s", 12)
        assert f"ranks 0-{self.ranks - 1} asserted" in verdict, verdict
        self.show("burst: first alert", self.pager.first["burst"][0] - start, "s", 1)
        wrong = self.pager.wrong_ranks("burst", self.ranks)
        self.show("burst: last alert, at most", time.time() - start, "s")
        missing = self.missing_ranks("burst", self.ranks)
        self.show("burst: ranks missing or without exactly one id", missing + wrong, "", 0)
        self.show("burst: peak memory", self.mebibytes("VmHWM"), "MiB", 2048)

    def report(self, load):
        ranks = min(16_384, self.ranks)
        jobs = [f"history-{i}" for i in range(-(-self.options.findings // ranks))]
        for job in jobs:
            load.fail(job, ranks)
            load.settle()
        assert not any(self.pager.wrong_ranks(job, ranks) for job in jobs)
        times = []
        for job in jobs[:: max(len(jobs) // 20, 1)]:
            start = time.time()
            text = self.aggregator.cli("job", job).stdout
            times.append((time.time() - start) * 1000)
            assert f"0-{ranks - 1}" in text, text
        stored = len(jobs) * ranks + self.ranks
        measure = f"text report of {ranks:,} ranks among {stored:,} findings, median"
        self.show(measure, statistics.median(times), "ms", 300)
        self.show(f"the same, slowest of {len(times)}", max(times), "ms")
        start = time.time()
        api(self.aggregator, "hosts")
        self.show("list of hosts", (time.time() - start) * 1000, "ms")
        size = (
            self.folder.joinpath("firstfault.db").stat().st_size
            if self.options.sqlite
            else int(self.postgres.sql("SELECT pg_database_size(current_database())"))
        )
        self.show("disk for each failed rank", size / stored, "bytes")
        self.show("peak memory by now", self.mebibytes("VmHWM"), "MiB")

    def failover(self):
        survivor, doomed = self.start_aggregator(), self.aggregator
        self.aggregator = survivor

        def stored():
            jobs = api(survivor, "jobs?search=outage")["jobs"]
            return jobs[0]["alerts"] if jobs else 0

        with closing(Load(self.options.agents, [doomed, survivor])) as load:
            load.settle()
            start = time.time()
            load.fail("outage", self.ranks)
            wait_for(stored, PATIENCE)
            doomed.kill()
            first = stored()
            wait_for(lambda: stored() > first, PATIENCE)
            self.postgres.kill()
            assert load.status()[1] > 0, "the burst was over before the faults"
            time.sleep(1)
            self.postgres.start()
            load.settle()
        self.show(
            "one of two aggregators, then PostgreSQL, killed: stored", time.time() - start, "s"
        )
        wrong = self.missing_ranks("outage", self.ranks) + self.pager.wrong_ranks(
            "outage", self.ranks
        )
        self.show("the same: ranks missing or without exactly one id", wrong, "", 0)

    def run(self):
        print("| measure | result | target |\n|---|--:|--:|")
        self.latency()
        with closing(Load(self.options.agents, [self.aggregator])) as load:
            self.connections(load)
            self.burst(load)
            if self.options.findings:
                self.report(load)
        if self.postgres:
            self.failover()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=12_500, help="each has eight ranks")
    parser.add_argument("--findings", type=int, default=1_000_000, help="stored before reporting")
    parser.add_argument("--trials", type=int, default=200, help="of the idle latency")
    parser.add_argument("--hold", type=float, default=20, help="seconds of heartbeats alone")
    parser.add_argument("--sqlite", action="store_true", help="instead of PostgreSQL")
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f} at the start\n")
    with ExitStack() as stack:
        benchmark = Benchmark(options, stack)
        benchmark.run()
    return int(benchmark.missed)


if __name__ == "__main__":
    sys.exit(main())
