#!/usr/bin/python3
"""Measures what the steps of many healthy jobs cost one aggregator, which has `--alert-on all`.

Each job has an agent of its own. Needs the `test` preset's build, and takes about 70 s.
Exits with 1 if a target is missed.
"""

import argparse
import os
import sqlite3
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from datetime import datetime
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from cluster import Load  # noqa: E402
from harness import Aggregator, Cluster, append, wait_for  # noqa: E402
from services import Postgres, api  # noqa: E402

# As cluster_load.cc and a real agent do.
SEND_EVERY = 5
STEPS_SO_FAR = 60_000
MOST_CORE = 0.1
MOST_SECONDS_BEHIND = 10


def real_work(folder: Path) -> bytes:
    """What a real agent sends of a job that has run for most of a day."""
    start = time.time() - STEPS_SO_FAR
    with (folder / "text").open("w") as text:
        for step in range(STEPS_SO_FAR):
            when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(start + step))
            text.write(f"{when} step {step}/500000 loss {2 + 1 / (step + 1):.4f} grad_norm 0.41\n")
            if step % 2000 == 0:
                text.write(f"Saved checkpoint to /checkpoints/llama-8b/step-{step}\n")
    cluster = Cluster(folder)
    aggregator = cluster.aggregator()
    agent = cluster.agent(aggregator, "--label", "user=trainer", cluster.logs)
    try:
        append(cluster.logs / "j.log", (folder / "text").read_text())
        wait_for(lambda: aggregator.job("j").get("progress", {}).get("step") == STEPS_SO_FAR - 1)
        with closing(sqlite3.connect(aggregator.db)) as db:
            [(data,)] = db.execute("SELECT data FROM observations")
        return bytes(data)
    finally:
        agent.kill()
        aggregator.kill()
        cluster.webhook.close()


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def age_of_step(aggregator: Aggregator, path: str) -> float:
    """Of a report, or the oldest in a list."""
    asked = time.time()
    answer = api(aggregator, path)
    read = (job["progress"]["seen"]["read_at"] for job in answer.get("jobs", [answer]))
    return asked - min(datetime.fromisoformat(each).timestamp() for each in read)


def measure(aggregator: Aggregator, jobs: int, seconds: float) -> bool:
    def judged() -> bool:
        time.sleep(2 * SEND_EVERY)
        return all("progress" in job for job in api(aggregator, f"jobs?limit={jobs}")["jobs"])

    wait_for(judged)
    before = cpu_seconds(aggregator.process.pid)
    time.sleep(seconds)
    busy = (cpu_seconds(aggregator.process.pid) - before) / seconds
    in_list = age_of_step(aggregator, f"jobs?limit={jobs}")
    some = range(0, jobs, max(jobs // 100, 1))
    in_report = max(age_of_step(aggregator, f"jobs/node{number:05}") for number in some)
    print(f"the aggregator's CPU: {busy:.1%} of a core (at most {MOST_CORE:.0%})")
    print(f"a report's step is up to {in_report:.1f} s old (at most {MOST_SECONDS_BEHIND})")
    print(f"the list's step is up to {in_list:.1f} s old")
    return busy <= MOST_CORE and in_report <= MOST_SECONDS_BEHIND


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=45, help="how long to measure")
    parser.add_argument("--postgres", action="store_true", help="whose own CPU is not counted")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        size = (folder / "work").write_bytes(real_work(folder))
        print(f"{options.jobs:,} jobs, each with {size:,} bytes of work")
        db = (
            stack.enter_context(closing(Postgres())).url if options.postgres else folder / "jobs.db"
        )
        aggregator = Aggregator(folder, ["--alert-on", "all"], db)
        stack.callback(aggregator.kill)
        load = stack.enter_context(closing(Load(options.jobs, [aggregator])))
        load.settle()
        load.work(folder / "work")
        return int(not measure(aggregator, options.jobs, options.seconds))


if __name__ == "__main__":
    sys.exit(main())
