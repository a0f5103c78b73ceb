#!/usr/bin/python3
"""Measures what the steps of many healthy jobs cost one aggregator, which has `--alert-on all`.

Each job has an agent of its own, on its own connection. Exits with 1 if a target is missed.
"""

import argparse
import asyncio
import os
import sqlite3
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import grpc

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import Aggregator, Cluster, append, wait_for  # noqa: E402
from protocol import ingest, model  # noqa: E402
from services import Postgres, api  # noqa: E402

# As an agent does, with a step a second.
SEND_EVERY = 5
STEPS_SO_FAR = 60_000
MOST_CORE = 0.1
MOST_SECONDS_BEHIND = 10


def real_work(folder: Path) -> Any:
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
        return model.Observation.FromString(data)
    finally:
        agent.kill()
        aggregator.kill()
        cluster.webhook.close()


def advance(observation: Any) -> None:
    observation.progress += SEND_EVERY
    work = observation.work
    work.tally.steps += SEND_EVERY
    stretch = work.stretches[-1]
    stretch.last.number += SEND_EVERY
    stretch.last.done += SEND_EVERY
    stretch.last.seconds += SEND_EVERY
    for seen in (stretch.last_seen, *work.beats):
        seen.line += SEND_EVERY
        seen.read_at.GetCurrentTime()


async def play(address: str, observation: Any, delay: float) -> None:
    await asyncio.sleep(delay)
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    async with grpc.aio.insecure_channel(address, options) as channel:
        method = channel.stream_stream("/firstfault.v1.IngestService/Ingest")
        call = method(compression=grpc.Compression.Gzip)
        job = observation.stream.job_id
        request = ingest.IngestRequest(
            agent={"id": job, "host": job}, sequence=1, coverage=[{"job_id": job, "logs": [1]}]
        )
        while True:
            await call.write(request.SerializeToString())
            await call.read()
            await asyncio.sleep(SEND_EVERY - (time.monotonic() - delay) % SEND_EVERY)
            advance(observation)
            request = ingest.IngestRequest(
                sequence=request.sequence + 1, observations=[observation], may_wait=True
            )


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


async def measure(aggregator: Aggregator, template: Any, jobs: int, seconds: float) -> bool:
    observations = [model.Observation() for _ in range(jobs)]
    agents = []
    for number, observation in enumerate(observations):
        observation.CopyFrom(template)
        observation.stream.job_id = f"job{number}"
        delay = SEND_EVERY * number / jobs
        agents.append(asyncio.create_task(play(aggregator.address, observation, delay)))
    await asyncio.sleep(4 * SEND_EVERY)
    before = cpu_seconds(aggregator.process.pid)
    await asyncio.sleep(seconds)
    busy = (cpu_seconds(aggregator.process.pid) - before) / seconds
    assert not any(agent.done() for agent in agents), "an agent's stream broke"

    sent = {each.stream.job_id: each.work.stretches[-1].last.number for each in observations}
    listed = api(aggregator, f"jobs?limit={jobs}")["jobs"]
    reports = [api(aggregator, f"jobs/{job}") for job in list(sent)[:: max(jobs // 50, 1)]]
    # An agent holds a step for up to SEND_EVERY.
    in_reports, in_list = (
        SEND_EVERY + max(sent[job["job_id"]] - job["progress"]["step"] for job in each)
        for each in (reports, listed)
    )
    print(f"{jobs:,} jobs, with {template.ByteSize():,} bytes of work each")
    print(f"  the aggregator's CPU: {busy:.1%} of a core (at most {MOST_CORE:.0%})")
    print(f"  a report's step is up to {in_reports} s old (at most {MOST_SECONDS_BEHIND})")
    print(f"  the list's step is up to {in_list} s old")
    return bool(busy <= MOST_CORE and in_reports <= MOST_SECONDS_BEHIND)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=45, help="how long to measure")
    parser.add_argument("--postgres", action="store_true", help="whose own CPU is not counted")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        template = real_work(folder)
        db = (
            stack.enter_context(closing(Postgres())).url if options.postgres else folder / "jobs.db"
        )
        aggregator = Aggregator(folder, ["--alert-on", "all"], db)
        stack.callback(aggregator.kill)
        return int(not asyncio.run(measure(aggregator, template, options.jobs, options.seconds)))


if __name__ == "__main__":
    sys.exit(main())
