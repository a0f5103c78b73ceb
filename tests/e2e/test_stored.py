"""What each released format stored must open in every later release. Only add to tests/stored."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest
from deaths import jobs
from harness import ROOT, append, assert_line, wait_for
from protocol import failure, send
from services import Postgres, api

STORED = ROOT / "tests/stored"
# The samples in secrets/ have it, as release 0.2 stored it.
SECRET = "made-up-word"


@pytest.mark.parametrize("state", sorted(STORED.glob("agent-state-*")), ids=lambda path: path.name)
def test_an_agents_state_opens(cluster, state):
    (cluster.folder / "agent-state").mkdir()
    shutil.copy(state, cluster.folder / "agent-state/state")
    agent = cluster.agent(cluster.aggregator(), cluster.logs)
    alerts = cluster.wait_for_alerts(2)
    found = {(alert["job_id"], alert["local_rank"], alert["finding"]["line"]) for alert in alerts}
    assert found == {("saved", 1, 7), ("amended", 2, 9)}
    assert "damaged" not in agent.log()


@pytest.fixture(params=sorted(STORED.glob("*.sql")), ids=lambda path: path.stem)
def database(request, tmp_path):
    """It holds captures/torchrun-tee.log as the job `stored`, with its alerts delivered."""
    dump = request.param.read_text()
    if request.param.name.startswith("sqlite"):
        with closing(sqlite3.connect(tmp_path / "stored.db")) as db:
            db.executescript(dump)
        yield tmp_path / "stored.db"
    else:
        with closing(Postgres()) as postgres:
            postgres.sql(dump)
            yield postgres.url


def is_time_of(timestamp, seen):
    line_time = seen.get("read_at") or seen["written_by"]
    return datetime.fromisoformat(timestamp) == datetime.fromisoformat(line_time)


def test_a_database_opens(database, cluster):
    aggregator = cluster.aggregator("--retention", "0", db=database)
    report = aggregator.job("stored")
    found = {(each["rank"], each["line"], each["threads"]) for each in report["asserts"]}
    assert found == {(3, 20, 512), (1, 1515, 16)}
    assert (report["failed_ranks"], report["victim_ranks"]) == ([1, 3], [0, 2])
    assert report["coverage"]["logs"] == 1
    assert jobs(aggregator)["stored"]["failed"]
    sites = json.loads(aggregator.cli("sites", "--json").stdout)["sites"]
    assert {site["line"] for site in sites} == {20, 1515}
    for site in sites:
        assert [job["job_id"] for job in api(aggregator, f"jobs?site={site['id']}")["jobs"]] == [
            "stored"
        ]
    wait_for(lambda: api(aggregator, "review?since=3650d")["unjudged_jobs"] == 0)
    # The failure and its sites are dated by their lines, and not by when they were stored.
    assert is_time_of(jobs(aggregator)["stored"]["failed_at"], report["cause"]["seen"])
    seen = {each["line"]: each["seen"] for each in report["asserts"]}
    for site in api(aggregator, "sites")["sites"]:
        assert all(is_time_of(site[end], seen[site["line"]]) for end in ("first_seen", "last_seen"))

    send(aggregator, failure("new", 0))
    assert [alert["job_id"] for alert in cluster.wait_for_alerts(1)] == ["new"]


def files_with_secret(folder, pattern):
    return [file.name for file in folder.glob(pattern) if SECRET.encode() in file.read_bytes()]


def test_the_secrets_in_a_released_database_are_masked(cluster):
    with closing(sqlite3.connect(cluster.folder / "stored.db")) as db:
        db.executescript((STORED / "secrets/sqlite-2.sql").read_text())
    assert files_with_secret(cluster.folder, "stored.db*")

    flags = ["--retention", "0", "--alert-on", "all"]
    aggregator = cluster.aggregator(*flags, db=cluster.folder / "stored.db")
    assert files_with_secret(cluster.folder, "stored.db*") == []
    assert "https://ada:***@data" in aggregator.job("fetch")["cause"]["summary"]
    wait_for(lambda: api(aggregator, "review?since=3650d")["unjudged_jobs"] == 0)
    send(aggregator, failure("new", 0))
    assert [alert["job_id"] for alert in cluster.wait_for_alerts(1)] == ["new"]


def test_the_secrets_in_a_released_agents_state_are_masked(cluster):
    (cluster.folder / "agent-state").mkdir()
    for name in ("state", "state.synced"):
        shutil.copy(STORED / "secrets/agent-state-1", cluster.folder / "agent-state" / name)
    aggregator = cluster.aggregator()
    aggregator.stop()
    agent = cluster.agent(aggregator, cluster.logs)
    assert agent.stop() == 0
    assert files_with_secret(agent.state, "*") == []

    aggregator.start()
    agent.start()
    (alert,) = cluster.wait_for_alerts(1)
    assert "+ export DB_PASSWORD=***" in alert["finding"]["context"]


@pytest.mark.parametrize("padding", [0, 220, 2000])
def test_an_agent_saves_no_secret_and_still_knows_its_files(cluster, padding):
    """The padding makes a mark, and then a long unfinished line, end inside a secret."""
    line = f"{'.' * padding} db_password='{SECRET} again {SECRET}' {'.' * (padding % 1000)}"
    for job in ("kept", "replaced"):
        append(cluster.logs / f"{job}.log", f"run 1 {line}\n{assert_line()}{line}\n")
    append(cluster.logs / "unfinished.log", f"{'.' * (padding // 9)}{line[padding:]}{line}")
    aggregator = cluster.aggregator()
    agent = cluster.agent(aggregator, cluster.logs)
    cluster.wait_for_alerts(2)
    assert agent.stop() == 0
    assert files_with_secret(agent.state, "*") == []

    append(cluster.logs / "kept.log", assert_line(1))
    append(cluster.logs / "unfinished.log", "\n" + assert_line())
    with (cluster.logs / "replaced.log").open("r+") as log:
        log.write(f"run 2 {line}\n{assert_line()}{line}\n{assert_line(1)}")
    agent.start()
    alerted = sorted(alert["job_id"] for alert in cluster.wait_for_alerts(4))
    assert alerted == ["kept", "replaced", "replaced", "unfinished"]
    wait_for(lambda: [each["lines"] for each in aggregator.job("kept")["asserts"]] == [2])
