"""What the stored verdicts answer: the lists' filters, suspect hosts and the review."""

import json
import os
import sqlite3
import time
from contextlib import closing
from datetime import datetime
from urllib.parse import urlencode

import pytest
from deaths import death, jobs, judge, seen, suspects
from harness import append, assert_line, run, syslog, wait_for
from protocol import error, failure, observation, send
from services import api, get

INDUCTOR = "/tmp/torchinductor_{0}/l2/c{1}.py"
TRACEBACK = 'Traceback (most recent call last):\n  File "t.py", line 5, in <module>\nKeyError: 1\n'
HOUR, DAY = 3600, 86400
ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered\n"


def a_week(aggregator):
    alice, bob = {"user": "alice", "team": "a"}, {"user": "bob", "team": "A"}
    send(aggregator, coverage=[{"job_id": "quiet", "logs": [1], "labels": alice}])
    judge(
        aggregator,
        death("oom", "GPU_OUT_OF_MEMORY", "n1", labels=alice),
        failure("twice", 0, {"scheduler_restart": 0}, "n2", alice),
        death("twice", "GPU_OUT_OF_MEMORY", "n3", attempt=1, labels=alice),
        death("bug", "EXCEPTION", "n1", labels=bob),
    )
    wait_for(lambda: jobs(aggregator)["quiet"]["outcome"] == "NO_FAILURE_SEEN")


def test_jobs_are_filtered_by_their_verdicts(aggregator):
    a_week(aggregator)

    twice = jobs(aggregator)["twice"]
    assert (twice["outcome"], twice["cause"]["kind"]) == ("FAILED", "GPU_OUT_OF_MEMORY")
    assert (twice["failed"], twice["failure"], twice["owner"]) == (True, "k.cu:7", "alice")
    assert not jobs(aggregator)["oom"]["failed"]
    for flags, expected in {
        "--failed": "bug oom twice",
        "--outcome no_failure_seen,recovered": "quiet",
        "--cause gpu_out_of_memory": "oom twice",
        "--cause DEVICE_ASSERT": "",
        "--label team=a": "oom quiet twice",
        "--label team=A --label user=bob": "bug",
        "--label team=a --label user=bob": "",
        "--label user=ali": "",
        "--reason exception,gpu-memory": "bug oom twice",
        "--reason device-assert": "",
        "--after 2020-01-01 --before 2020-01-02T00:00:00Z": "",
        "--after 2020-01-01 --failed": "bug oom twice",
        "--no-owner": "",
        "--host n1 --owner bob": "bug",
        "--host n2": "twice",
        "--since 1h --failed --search O": "bug oom",
    }.items():
        answer = json.loads(aggregator.cli("jobs", "--json", *flags.split()).stdout)
        assert sorted(job["job_id"] for job in answer["jobs"]) == expected.split(), flags
    assert list(jobs(aggregator, "attempt_cause=device_assert")) == ["twice"]
    site = {"FIRSTFAULT_HOST": "n2", "FIRSTFAULT_LABEL": "team=A"}
    text = run("firstfault", "jobs", "--aggregator", aggregator.address, env=site).stdout
    assert text.splitlines()[5:] == ["4 jobs"] and "GPU out of memory: rank 0 on n1" in text


def test_the_list_has_each_jobs_step_and_concerns(cluster, aggregator):
    def steps(first, last, loss):
        return "".join(f"step {step}/5000 loss {loss}\n" for step in range(first, last + 1))

    append(cluster.logs / "well.log", steps(1, 1203, 1.93))
    append(cluster.logs / "nan.log", steps(1, 20, 1.93) + steps(21, 30, "nan"))
    cluster.agent(aggregator, cluster.logs)
    wait_for(lambda: sum("progress" in job for job in jobs(aggregator).values()) == 2)

    well, nan = jobs(aggregator)["well"], jobs(aggregator)["nan"]
    assert (well["progress"]["step"], well["progress"]["loss"]) == (1203, 1.93)
    assert not well["concerns"] and not well["progress"]["series"]
    assert [(each["kind"], each["step"]) for each in nan["concerns"]] == [("NAN", 21)]
    assert list(jobs(aggregator, "concern=slowed,Nan")) == ["nan"]
    assert jobs(aggregator, "concern=no_gpu") == {}
    row = aggregator.cli("jobs", "--concern", "nan").stdout.splitlines()[1]
    assert row.split()[-3:] == ["30/5,000", "NAN", "-"]
    refused = aggregator.cli("jobs", "--concern", "nan%")
    assert refused.returncode == 2 and "NO_GPU" in refused.stderr


def test_a_running_jobs_steps_are_news_and_take_no_more_room(cluster):
    aggregator = cluster.aggregator()
    cluster.agent(aggregator, cluster.logs)
    stored, updates = [], []
    for first, last in ((0, 10_000), (10_000, 100_000)):
        append(cluster.logs / "j.log", "".join(f"step {n} loss 1.9\n" for n in range(first, last)))
        wait_for(lambda last=last: aggregator.job("j").get("progress", {}).get("step") == last - 1)
        with closing(sqlite3.connect(aggregator.db)) as db:
            stored += db.execute("SELECT count(*), sum(length(data)) FROM observations")
        updates.append(datetime.fromisoformat(jobs(aggregator)["j"]["updated_at"]))
    assert all(rows == 1 and size < 8192 for rows, size in stored)
    assert updates[0] < updates[1]


def hours_since(timestamp):
    return round((time.time() - datetime.fromisoformat(timestamp).timestamp()) / HOUR)


def test_a_period_goes_by_the_failure_and_not_by_when_it_was_stored(aggregator):
    judge(aggregator, death("old", "GPU_HARDWARE", "n1", seen=seen("/old.log", ago=12 * DAY)))
    send(aggregator, coverage=[{"job_id": name, "logs": [1]} for name in ("old", "new")])
    wait_for(lambda: jobs(aggregator)["new"]["outcome"] == "NO_FAILURE_SEEN")

    assert list(jobs(aggregator, "since=1h")) == ["new"]
    assert api(aggregator, "review")["causes"] == []
    assert api(aggregator, "review?since=13d")["total"]["jobs"] == 1
    assert suspects(aggregator, "since=11d") == {}
    assert suspects(aggregator, "since=13d") == {"n1": ["old"]}


def test_a_failure_is_dated_by_the_best_time_that_it_has(aggregator):
    def ago(hours):
        return {"seconds": int(time.time()) - hours * HOUR}

    no_zone = {"zone_unknown": True}
    slow_clock = {"reader_clock": {"ahead_seconds": -5 * HOUR}}
    cases = {
        "printed": ({"printed_at": ago(9), "written_by": ago(2)}, 9),
        "read": ({"read_at": ago(3)}, 3),
        "written": ({"written_by": ago(50)}, 50),
        "west": ({"printed_at": ago(10), "read_at": ago(2)} | no_zone, 2),
        "east": ({"printed_at": ago(-7), "read_at": ago(2)} | no_zone, 2),
        "copied": ({"printed_at": ago(100), "read_at": ago(0)} | no_zone, 100),
        "slow-clock": ({"read_at": ago(6)} | slow_clock, 1),
        "future": ({"written_by": ago(-50)}, 0),
        "undated": ({}, 0),
    }

    judge(aggregator, *(failure(job, 0, seen=times) for job, (times, _) in cases.items()))

    dates = {name: hours_since(job["failed_at"]) for name, job in jobs(aggregator).items()}
    assert dates == {job: hours for job, (_, hours) in cases.items()}
    (site,) = api(aggregator, "sites")["sites"]
    assert (hours_since(site["first_seen"]), hours_since(site["last_seen"])) == (100, 0)


@pytest.mark.parametrize("before", [assert_line(), TRACEBACK], ids=["assert", "exception"])
@pytest.mark.parametrize("text", [ECC, TRACEBACK], ids=["ecc", "exception"])
@pytest.mark.parametrize("new_log", ["train/old.log", "train/new.log"])
def test_a_new_failure_under_an_old_name_is_dated_today(cluster, new_log, text, before):
    aggregator = cluster.aggregator()
    old = cluster.logs / "train/old.log"
    append(old, "starting\n" + before)
    os.utime(old, (time.time() - 12 * DAY,) * 2)
    cluster.agent(aggregator, cluster.logs / "{job}/*.log")
    wait_for(lambda: jobs(aggregator, "outcome=failed"))
    assert hours_since(jobs(aggregator)["train"]["failed_at"]) == 12 * 24

    (cluster.logs / new_log).write_text("starting again\n" + text)

    wait_for(lambda: jobs(aggregator, "outcome=failed&since=1h"))
    assert api(aggregator, "review?since=1h")["total"]["attempts"] == 1


def test_the_review_counts_jobs_attempts_and_owners(aggregator):
    a_week(aggregator)

    review = json.loads(aggregator.cli("review", "--json").stdout)

    def rows(name, key):
        return [(row[key], row["jobs"], row["attempts"]) for row in review[name]]

    assert (review["jobs"], review["total"]["jobs"], review["total"]["attempts"]) == (4, 3, 4)
    assert rows("causes", "kind") == [
        ("GPU_OUT_OF_MEMORY", 2, 2),
        ("EXCEPTION", 1, 1),
        ("DEVICE_ASSERT", 0, 1),
    ]
    assert rows("owners", "owner") == [("alice", 2, 3), ("bob", 1, 1)]
    assert sum(step["attempts"] for step in review["steps"]) == 4
    assert [row["jobs"] for row in review["recurring"]] == [2, 1, 1]
    for row in review["recurring"]:
        assert len(jobs(aggregator, urlencode({"signature": row["signature"]}))) == row["jobs"]
    assert api(aggregator, "review?label=team%3DA")["total"]["jobs"] == 1
    assert api(aggregator, "review?label=team=A")["total"]["jobs"] == 1
    assert api(aggregator, "review?limit=1")["truncated"]
    text = aggregator.cli("review", "--label", "user=alice").stdout
    assert "2 of 3 jobs had a failure; the most common cause was GPU out of memory" in text


def test_the_reviews_table_has_words_that_find_their_jobs(cluster):
    aggregator = cluster.aggregator()
    judge(
        aggregator,
        death("bus", "GPU_HARDWARE", row="xid-bus"),
        death("own", "SIGNAL", row="objstore-lease", signature=""),
        death("three", "EXCEPTION", row="job-exit", exit_code=3, signature="3"),
    )

    text = aggregator.cli("review").stdout

    assert "xid-bus" not in text and "(no owner)" in text
    for flag, words, job in (
        ("reason", "a GPU fell off the bus", "bus"),
        ("signature", "a GPU fell off the bus", "bus"),
        ("reason", "objstore lease", "own"),
        ("signature", "exit status 3", "three"),
    ):
        assert f"  {words}" in text
        rows = aggregator.cli("jobs", f"--{flag}", words).stdout.splitlines()[1:]
        assert [rows[0].split()[0], *rows[1:]] == [job, "1 job"]
    assert "1 of 3 jobs; for more" in aggregator.cli("jobs", "--limit", 1).stdout


def test_an_asserts_place_finds_each_of_its_conditions(cluster, empty_database):
    aggregator = cluster.aggregator(db=empty_database)
    cluster.agent(aggregator, cluster.logs)
    for job, line, condition in (("a", 7, "i < n"), ("b", 7, "j < m"), ("c", 70, "i < n")):
        (cluster.logs / f"{job}.log").write_text(
            f"/k.cu:{line}: f: block: [0,0,0], thread: [0,0,0] Assertion `{condition}` failed.\n"
        )
    wait_for(lambda: len(jobs(aggregator, "outcome=failed")) == 3)

    assert sorted(jobs(aggregator, "signature=k.cu:7")) == ["a", "b"]


def test_rank_hours_are_counted_only_where_they_are_known(cluster):
    aggregator = cluster.aggregator()
    start = seen("/logs/rank0.log", ago=3600)
    end = start | {
        "path": "/logs/rank1.log",
        "read_at": {"seconds": start["read_at"]["seconds"] + 200},
    }
    timeout = error("COLLECTIVE_TIMEOUT", "timed out", seen=end)
    sized = [failure("sized", 0, seen=start), observation("sized", 1, evidence=[timeout])]
    sized[0].writer.world_size = 36
    judge(aggregator, *sized, failure("unsized", 0, seen=start))

    total = wait_for(lambda: api(aggregator, "review")["total"])

    assert (total["rank_hours"], total["timed_attempts"], total["attempts"]) == (2, 1, 2)


def test_one_assert_is_one_site_wherever_it_was_built(aggregator):
    torch = {"line": 1515, "condition": "srcIndex < srcSelectDimSize"}
    bound = "index out of bounds: 0 <= tmp{} < 10"
    send(
        aggregator,
        failure("a", 0, file="/pytorch/aten/src/ATen/native/cuda/Indexing.cu", **torch),
        failure("a", 1, file="../aten/src/ATen/native/cuda/Indexing.cu", **torch),
        failure("b", 0, file=r"C:\w\aten\src\ATen\native\cuda\Indexing.cu", **torch),
        failure("c", 0, file=INDUCTOR.format("u", "a" * 51), line=29, condition=bound.format(4)),
        failure("d", 0, file=f"/cache/c{'b' * 51}.py", line=41, condition=bound.format(12)),
        failure("e", 0, file="Indexing.cu", line=1515, condition="another"),
    )

    sites = api(aggregator, "sites")["sites"]

    found = [(s["name"], s["jobs"], sorted(jobs(aggregator, f"site={s['id']}"))) for s in sites]
    assert sorted(found) == [
        ("Indexing.cu:1515", 1, ["e"]),
        ("Indexing.cu:1515", 2, ["a", "b"]),
        ("an Inductor kernel", 2, ["c", "d"]),
    ]


def test_hosts_are_marked_from_causes(aggregator):
    def three(host, kind, **fields):
        return [
            death(f"{host}-{n}", kind, host, labels={"user": f"u{n}"}, **fields) for n in range(3)
        ]

    xid = "NVRM: Xid (PCI:0000:3b:00): 31, pid=12, name=python, Ch 00000008, MMU Fault"
    judge(
        aggregator,
        death("ecc", "GPU_HARDWARE", "burnt"),
        death("host:idle", "GPU_HARDWARE", "idle"),
        death("odd", "GPU_HARDWARE", "a b;c"),
        *three("flaky", "GPU_FAULT")[:2],
        death("flaky-2", "SIGNAL", "flaky"),
        *three("twice", "GPU_FAULT")[:2],
        *(death(f"rerun-{n}", "GPU_FAULT", "one-bug") for n in range(3)),
        *three("contained", "GPU_HARDWARE", action="RETRY"),
        *three("misused", "GPU_HARDWARE", action="FIX"),
        *three("localhost", "GPU_HARDWARE"),
        *three("bugs", "EXCEPTION"),
        *three("xid", "GPU_FAULT", text=xid),
        *three("interrupted", "SIGNAL", action="NONE"),
        *(failure(f"assert-{n}", 0, host="asserts", line=n + 1) for n in range(3)),
        *(death("loop", "SIGNAL", "looping", attempt=n) for n in range(3)),
        *three("first", "SIGNAL"),
        *(death(f"first-{n}", "SIGNAL", f"second{n}", attempt=1) for n in range(3)),
    )

    assert suspects(aggregator) == {
        "a b;c": ["odd"],
        "burnt": ["ecc"],
        "idle": ["host:idle"],
        "flaky": ["flaky-0", "flaky-1", "flaky-2"],
    }
    assert aggregator.cli("hosts", "--exclude", "--limit", 1).stdout == "burnt,flaky,idle\n"
    text = aggregator.cli("hosts").stdout
    assert "flaky-1" in text and "--exclude=burnt,flaky,idle\n" in text
    assert "localhost" not in text
    assert "host:idle" not in jobs(aggregator)
    review = api(aggregator, "review")
    assert len(review["hosts"]) == 4 and review["jobs"] == len(jobs(aggregator))


def test_a_host_that_a_log_names_is_marked_and_not_the_reader(cluster):
    aggregator = cluster.aggregator()
    line = syslog("{}", "NVRM: Xid (PCI:0000:3b:00): {}, pid=12, name=python, x\n")
    append(cluster.logs / "fell.log", line.format("node7", 79))
    for xid in (13, 31, 43):
        append(cluster.logs / f"bug{xid}.log", line.format("node8", xid))

    cluster.agent(aggregator, "--host", "login", cluster.logs / "{job}.log")

    wait_for(lambda: len(jobs(aggregator, "outcome=failed")) == 4)
    assert suspects(aggregator) == {"node7": ["fell"]}


def test_a_host_that_a_job_only_printed_is_not_marked(cluster):
    aggregator = cluster.aggregator()
    xid = syslog("node{}", "NVRM: Xid (PCI:0000:3b:00): {}\n")
    exited = "node5: [INFO] failed (exitcode: 1) local_rank: 0 (pid: 812) of binary: python\n"
    logs = {
        "many": "".join(f"node{number}: {ECC}" for number in range(10, 30)),
        "one": f"node30: {ECC}",
        "syslog": xid.format(31, "79, fallen off the bus") + xid.format(32, "48, ECC error"),
        # Any node may write to these two.
        "slurm-33": xid.format(33, "79, gone") + "[firstfault] the job exited with status 1\n",
        "slurm-34": xid.format(34, "79, fallen off the bus")
        + "CUDA error: unspecified launch failure\n",
        "launched": f"node5: {ECC}{exited}",
        "here": f"node1: {ECC}",
    }
    for job, text in logs.items():
        append(cluster.logs / f"{job}.log", text)

    cluster.agent(aggregator, "--host", "node1.example.org", cluster.logs / "{job}.log")

    wait_for(lambda: len(jobs(aggregator, "outcome=failed")) == len(logs))
    marked = {"node1": ["here"], "node5": ["launched"], "node34": ["slurm-34"]}
    wait_for(lambda: suspects(aggregator) == marked)


def test_faults_that_are_weeks_apart_mark_no_host(cluster):
    aggregator = cluster.aggregator()

    def crash(host, days):
        when = seen("/train.log", ago=days * DAY)
        return death(f"{host}-{days}", "SIGNAL", host, labels={"user": f"u{days}"}, seen=when)

    judge(aggregator, *(crash("near", days) for days in (2, 4, 8)))
    judge(aggregator, *(crash("far", days) for days in (0, 4, 8)))

    assert suspects(aggregator) == {"near": ["near-2", "near-4", "near-8"]}


def test_the_third_fault_to_follow_a_host_is_retried_elsewhere(aggregator):
    for job in ("a", "b", "c"):
        judge(aggregator, death(job, "GPU_FAULT", "flaky", labels={"user": job}))
        judge(aggregator, death(f"no-owner-{job}", "GPU_FAULT", "desk"))
        judge(aggregator, death(f"my-{job}", "GPU_FAULT", "mine", labels={"user": "author"}))

    statuses = {
        job: aggregator.cli("job", job, "--exit-code").returncode for job in jobs(aggregator)
    }

    assert statuses == dict.fromkeys(statuses, 10) | {"c": 12} and len(statuses) == 9
    assert "retry without flaky" in aggregator.cli("job", "c").stdout


def test_a_failure_that_repeats_at_one_step_needs_a_fix(cluster):
    aggregator = cluster.aggregator()
    for job, steps, status in (("same", (7, 7), 10), ("further", (7, 8), 11)):
        judge(aggregator, *(death(job, "SIGNAL", job, n, step=at) for n, at in enumerate(steps)))
        assert aggregator.cli("job", job, "--exit-code").returncode == status, job

    assert jobs(aggregator)["same"]["cause"]["action"] == "FIX"
    assert aggregator.cli("job", "same", "--exit-code", "--attempt", 5).returncode == 1
    send(aggregator, coverage=[{"job_id": "quiet", "logs": [1]}])
    assert aggregator.cli("job", "quiet", "--exit-code").returncode == 0
    assert aggregator.cli("job", "unknown", "--exit-code").returncode == 1
    assert aggregator.cli("job", "same").returncode == 0


def test_evidence_that_names_no_row_is_judged_all_the_same(cluster):
    aggregator = cluster.aggregator()

    judge(aggregator, death("j", "SIGNAL", row=""))

    assert jobs(aggregator)["j"]["cause"]["kind"] == "SIGNAL"


def test_retention_deletes_verdicts(cluster):
    aggregator = cluster.aggregator()
    judge(aggregator, death("ecc", "GPU_HARDWARE", "burnt"))
    aggregator.stop()

    later = cluster.aggregator("--retention", "0.001", db=aggregator.db)

    wait_for(lambda: jobs(later) == {})
    assert suspects(later) == {}


def test_a_bad_filter_gets_one_line_or_a_400(cluster):
    aggregator = cluster.aggregator()
    periods = ("yesterday", "-1h", "0", "nand", "inf", "1e99d", "7d\n\x1b[2J")
    cases = [
        *((name, "since", each, "a period") for name in ("jobs", "review") for each in periods),
        ("hosts", "since", "week", "a period"),
        ("jobs", "after", "yesterday", "a time"),
        ("jobs", "before", "2026-02-30", "a time"),
        ("jobs", "reason", "a," * 200, "at most 100 reasons"),
        ("review", "label", "user", "a label"),
        ("jobs", "label", "=x", "a label"),
        ("jobs", "cause", "hang,gremlins", "'gremlins' is not a kind of cause; use one of DEVICE"),
        ("jobs", "cause", "KIND_UNSPECIFIED", "a kind"),
        ("jobs", "outcome", "1) OR (1", "an outcome"),
    ]
    for name, flag, value, complaint in cases:
        result = aggregator.cli(name, f"--{flag}={value}")
        assert (result.returncode, result.stdout) == (2, ""), (name, value)
        assert complaint in result.stderr and result.stderr.count("\n") == 1
        reply = get(f"http://{aggregator.http}/api/v1/{name}?{urlencode({flag: value})}")
        assert reply.status == 400 and complaint in json.loads(reply.text)["error"]
    assert jobs(aggregator, "host=%00%ff&label=%ff%3D%00&signature=%00&owner=%ff&site=%00") == {}


def test_every_help_has_an_example():
    listing = run("firstfault", "--help").stdout.split("Subcommands:\n")[1].split("\n\n")[0]
    names = [line.split()[0] for line in listing.splitlines() if not line.startswith("    ")]
    assert "review" in names
    programs = [["firstfault"], ["firstfault-agent"], ["firstfault-aggregator"]]
    for command in programs + [["firstfault", name] for name in names]:
        examples = run(*command, "--help").stdout.partition("Examples:")[2]
        assert " ".join(command) in examples, command
