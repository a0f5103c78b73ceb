import json
import sqlite3
from contextlib import closing

import grpc
import pytest
from harness import wait_for
from protocol import Sender, error, failure, observation, retired, send
from services import api, metric


def test_a_replay_changes_nothing_and_growth_raises_no_second_alert(cluster):
    aggregator = cluster.aggregator()
    early, late = failure("j", 3, threads=1), failure("j", 3, threads=512, lines=1024)
    late.progress = 200
    with Sender(aggregator, compression=grpc.Compression.Gzip) as sender:
        assert [sender.send(part) for part in (early, late, early, late)] == [1, 2, 3, 4]
        sender.send(failure("last", 0))

    (found,) = aggregator.job("j")["asserts"]
    assert (found["threads"], found["lines"]) == (512, 1024)
    cluster.wait_for_alerts(2)
    posted = [alert["job_id"] for post in cluster.webhook.posts for alert in post["alerts"]]
    assert posted == ["j", "last"]
    wait_for(lambda: "job j: rank 3" in aggregator.log())


def test_victims_old_failures_and_warnings_alert_no_one(cluster):
    aggregator = cluster.aggregator()
    send(
        aggregator,
        observation("j", 0, evidence=[error("PEER_LOST", "closed")]),
        failure("j", 1, seen={"stale": True}),
        observation("j", 2, warnings=[{"file": "w.cu", "line": 1}]),
        observation("j", 3, evidence=[error("GPU_FAULT", "illegal address")]),
    )
    (alert,) = cluster.wait_for_alerts(1)
    assert (alert["rank"], alert["error"]["kind"]) == (3, "GPU_FAULT")
    assert aggregator.job("j")["failed_ranks"] == [1, 3]


def test_heartbeats_are_acknowledged_without_a_commit_each(cluster):
    aggregator = cluster.aggregator()
    with Sender(aggregator) as sender:
        assert [sender.send() for _ in range(500)] == list(range(1, 501))
    assert metric(aggregator, "commit_duration_seconds_count") < 100


def work(job, step):
    stretch = {"first": {"number": 1}, "last": {"number": step, "done": step}, "lines": step}
    made = observation(job, 0, work={"tally": {"steps": step}, "stretches": [stretch]})
    made.source, made.progress = "work", step
    return made


def test_work_that_may_wait_is_acknowledged_only_once_it_is_stored(cluster):
    aggregator = cluster.aggregator()
    with Sender(aggregator) as sender, closing(sqlite3.connect(aggregator.db)) as db:
        assert sender.send() == 1
        db.execute("BEGIN IMMEDIATE")
        assert [sender.send(work("j", step), may_wait=True) for step in (10, 20)] == [1, 1]
        db.rollback()
        assert sender.send() == 4
        aggregator.kill()
    aggregator.start()
    assert aggregator.job("j")["progress"]["step"] == 20


def test_work_that_could_not_be_stored_is_never_acknowledged(cluster):
    aggregator = cluster.aggregator()
    with Sender(aggregator) as sender, closing(sqlite3.connect(aggregator.db)) as db:
        assert sender.send() == 1
        db.execute("ALTER TABLE observations RENAME TO hidden")
        assert sender.send(work("j", 10), may_wait=True) == 1
        with pytest.raises(grpc.RpcError):
            sender.send()


@pytest.mark.parametrize("by", ["version", "fields"])
def test_an_agent_of_the_first_release_is_told_to_upgrade_and_none_of_it_is_taken(cluster, by):
    aggregator = cluster.aggregator()
    old = failure("j", 0)
    with Sender(aggregator) as sender, pytest.raises(grpc.RpcError) as refusal:
        if by == "version":
            sender.agent["version"] = "0.1.0"
        else:
            fields = retired.RetiredObservation(errors=[{"kind": "PEER_LOST", "text": "closed"}])
            old.MergeFromString(fields.SerializeToString())
        sender.send(old)
    assert refusal.value.code() == grpc.StatusCode.FAILED_PRECONDITION
    assert "upgrade firstfault-agent" in refusal.value.details()
    assert "agent-host is of release 0.1" in aggregator.log()
    assert api(aggregator, "jobs")["jobs"] == api(aggregator, "hosts")["hosts"] == []


def test_secrets_that_an_agent_sends_are_masked_on_arrival(cluster):
    aggregator = cluster.aggregator()
    url = "https://ada:made-up-word@data.example.org/a"
    labels = {"user": "ada", "wandb_api_key": "made-up-word"}
    send(
        aggregator,
        failure("j", 0, labels=labels, message=url, context=["+ export DB_PASSWORD=made-up-word"]),
        observation("j", 1, evidence=[error("GPU_FAULT", url, frame={"source": f"get('{url}')"})]),
        coverage=[{"job_id": "j", "labels": labels, "gaps": [{"reason": f"no answer from {url}"}]}],
    )
    alerts = cluster.wait_for_alerts(2)
    assert alerts[0]["finding"]["message"] == "https://ada:***@data.example.org/a"
    assert alerts[0]["labels"] == {"user": "ada", "wandb_api_key": "***"}
    shown = json.dumps([alerts, aggregator.job("j"), api(aggregator, "jobs"), aggregator.log()])
    assert "made-up-word" not in shown
    for file in cluster.folder.glob("firstfault.db*"):
        assert b"made-up-word" not in file.read_bytes()


def test_what_is_past_the_limits_is_repaired_and_still_alerts(cluster):
    aggregator = cluster.aggregator()
    labels = {f"label{i}": "v" * 1000 for i in range(200)} | {"user": "u1042"}
    send(
        aggregator,
        failure("", 0),
        failure("a\0b", 1),
        failure("long" * 1000, 2),
        failure("j", 3, seen={"printed_at": {"seconds": 2**62}, "read_at": {"nanos": -1}}),
        failure("j", 4, message="é" * 3_000_000, context=["line"] * 100_000),
        failure("j", 5, labels=labels),
    )

    alerts = {alert["rank"]: alert for alert in cluster.wait_for_alerts(6)}
    assert alerts[0]["job_id"] == "unnamed"
    assert aggregator.job("long" * 1000)["failed_ranks"] == [2]
    assert api(aggregator, "jobs/a%00b")["failed_ranks"] == [1]
    assert 0 < len(alerts[4]["finding"]["message"]) < 65536
    assert len(alerts[5]["labels"]) == 64 and alerts[5]["labels"]["user"] == "u1042"
    report = aggregator.job("j")
    assert report["failed_ranks"] == [3, 4, 5]
    assert [gap["count"] for gap in report["coverage"]["gaps"]] == [3]
    assert metric(aggregator, "repaired_entries_total") == 6


def test_a_malformed_observation_does_not_block_the_others(cluster):
    aggregator = cluster.aggregator()
    with Sender(aggregator) as sender:
        request = sender.encode(failure("j", 0, message="MARK"), failure("j", 1))
        assert sender.send_bytes(request.replace(b"MARK", b"\xff\xfe\xfd\xfc")) == 1
        assert sender.send(failure("j", 2)) == 2
    assert aggregator.job("j")["failed_ranks"] == [1, 2]
    assert metric(aggregator, "malformed_entries_total") == 1
    assert "1 malformed" in aggregator.log() and "libprotobuf" not in aggregator.log()


@pytest.mark.parametrize(
    ("request_of", "code"),
    [
        (lambda sender: b"\xff" * 20, grpc.StatusCode.INVALID_ARGUMENT),
        (lambda sender: sender.encode(agent={}), grpc.StatusCode.INVALID_ARGUMENT),
        (
            lambda sender: sender.encode(failure("j", 0, message="x" * (17 << 20))),
            grpc.StatusCode.RESOURCE_EXHAUSTED,
        ),
    ],
    ids=["garbage", "no agent", "over 16 MiB"],
)
@pytest.mark.parametrize("compression", [None, grpc.Compression.Gzip], ids=["plain", "gzip"])
def test_a_request_that_breaks_the_protocol_is_refused(cluster, request_of, code, compression):
    aggregator = cluster.aggregator()
    with Sender(aggregator, compression=compression) as sender, pytest.raises(grpc.RpcError) as e:
        sender.send_bytes(request_of(sender))
    assert e.value.code() == code
    send(aggregator, failure("next", 0))
    assert [job["job_id"] for job in api(aggregator, "jobs")["jobs"]] == ["next"]
