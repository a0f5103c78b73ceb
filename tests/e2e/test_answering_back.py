"""`hosts --clear` and `forget`, and what agents send afterwards."""

import json
import os
import shutil
import subprocess
import time
from contextlib import closing

import grpc
import pytest
from deaths import death, jobs, judge, seen, suspects
from harness import BIN, CAPTURES, Daemon, append, assert_line, free_port, run, syslog, wait_for
from protocol import admin, connect, failure, send
from services import Alertmanager, Receiver, Slack, api, metric

XID = "NVRM: Xid (PCI:0000:{}:00): 79, GPU has fallen off the bus.\n"
DIED = 'Traceback (most recent call last):\n  File "t.py", line 5, in f\nKeyError: 1\n'
DIED += "[firstfault] the job exited with status 1\n"
PEER_LOST = "[rank1]: RuntimeError: [../third_party/gloo/pair.cc:534] Connection closed by peer\n"


def steps(first, last, loss=1.9):
    return "".join(f"step {step} loss {loss}\n" for step in range(first, last + 1))


def restart_with_no_state(agent):
    assert agent.stop() == 0
    shutil.rmtree(agent.state)
    started = agent.log().count("watching")
    agent.start()
    wait_for(lambda: agent.log().count("watching") > started)


def catch_up(cluster, aggregator, name):
    """Returns the other jobs' alerts, once a job that dies after them has alerted."""
    append(cluster.logs / f"{name}.log", DIED)
    wait_for(lambda: any(alert["job_id"] == name for alert in cluster.webhook.alerts()))
    assert aggregator.cli("forget", name).returncode == 0
    posted = [alert for post in cluster.webhook.posts for alert in post["alerts"]]
    return [alert for alert in posted if not alert["job_id"].startswith("last")]


def test_a_forgotten_job_stays_away_and_a_later_one_with_its_id_is_seen(cluster, empty_database):
    aggregator = cluster.aggregator("--alert-on", "all", db=empty_database)
    capture = (CAPTURES / "torchrun-tee.log").read_text()
    agent = cluster.agent(aggregator, cluster.logs)
    append(cluster.logs / "asserted.log", capture)
    append(cluster.logs / "raised.log", steps(1, 20) + DIED)
    append(cluster.logs / "kept.log", steps(1, 20))
    cluster.wait_for_alerts(3)

    assert (
        aggregator.cli("forget", "asserted").stdout == "forgot job asserted, which had 2 alerts\n"
    )
    answer = json.loads(aggregator.cli("forget", "raised", "--json").stdout)
    assert answer == {"job_id": "raised", "alerts": 1}
    assert "job raised was forgotten by ipv4:127.0.0.1" in aggregator.log()
    assert api(aggregator, "sites")["sites"] == []
    assert api(aggregator, "review?since=3650d")["total"]["jobs"] == 0

    aggregator.kill()
    aggregator.start()
    # The files have changed since, so only the lines' places show that they are old.
    append(cluster.logs / "asserted.log", "cleaning up\n")
    append(cluster.logs / "raised.log", PEER_LOST)
    restart_with_no_state(agent)
    assert len(catch_up(cluster, aggregator, "last")) == 3
    assert list(jobs(aggregator)) == ["kept"]

    (cluster.logs / "asserted.log").write_text(assert_line(line=8))
    append(cluster.logs / "raised.log", steps(1, 5) + DIED.replace("KeyError", "OSError"))
    later = {alert["job_id"]: alert for alert in cluster.wait_for_alerts(6)[4:]}
    assert [later[job]["attempt"] for job in ("asserted", "raised")] == [0, 0]
    assert [each["line"] for each in aggregator.job("asserted")["asserts"]] == [8]
    report = aggregator.job("raised")
    assert "OSError" in report["cause"]["summary"] and "KeyError" not in json.dumps(
        report["attempts"]
    )
    assert report["coverage"]["logs"] == 1


def test_a_forgotten_jobs_log_alerts_for_each_new_failure(cluster, empty_database):
    aggregator = cluster.aggregator(db=empty_database)
    cluster.agent(aggregator, cluster.logs)
    for count, line in enumerate((10, 20, 30), start=1):
        append(cluster.logs / "j.log", assert_line(line=line))
        assert cluster.wait_for_alerts(count)[-1]["finding"]["line"] == line
        assert aggregator.cli("forget", "j").returncode == 0


def test_a_forgotten_failure_that_comes_again_is_listed(cluster, aggregator):
    cluster.agent(aggregator, cluster.logs)
    raised = 'Traceback (most recent call last):\n  File "t.py", line 5, in <module>\nKeyError: 1\n'
    for _ in range(2):
        append(cluster.logs / "j.log", raised)
        wait_for(lambda: "j" in jobs(aggregator, "outcome=failed"))
        assert aggregator.cli("forget", "j").returncode == 0


def test_a_forgotten_job_that_still_runs_comes_back_without_its_past(cluster):
    aggregator = cluster.aggregator("--alert-on", "all")
    cluster.agent(aggregator, cluster.logs)
    append(cluster.logs / "j.log", steps(1, 10) + steps(11, 30, "nan"))
    (alert,) = cluster.wait_for_alerts(1)

    aggregator.cli("forget", "j")
    append(cluster.logs / "j.log", steps(31, 40, "nan"))

    wait_for(lambda: jobs(aggregator).get("j", {}).get("concerns"))
    posted = [(it["id"], "resolved_at" in it) for it in catch_up(cluster, aggregator, "last")]
    assert posted == [(alert["id"], False), (alert["id"], True)]


def test_a_forgotten_failures_exit_status_does_not_bring_it_back(cluster):
    aggregator = cluster.aggregator("--alert-on", "all")
    log, job_files = cluster.folder / "slurm-7.out", cluster.folder / "jobs"
    append(log, assert_line())
    append(job_files / "7.job", f"job=7\npath={log}\n")
    cluster.agent(aggregator, "--job-files", job_files, cluster.logs)
    wait_for(lambda: jobs(aggregator, "outcome=failed"))

    aggregator.cli("forget", "7")
    append(job_files / "7.node.job", "job=7\nexit-status=1\n")

    assert len(catch_up(cluster, aggregator, "last")) == 1
    assert jobs(aggregator) == {}


def test_only_one_users_job_of_a_name_is_forgotten(aggregator):
    def sent_by(user):
        observation = failure("train", 0, {"launch": user}, labels={"user": user})
        coverage = {"job_id": "train", "logs": [len(user)], "labels": {"user": user}}
        send(aggregator, observation, coverage=[coverage])

    for user in ("ada", "bo"):
        sent_by(user)
    for forgotten, left in [("train@bo", ["train"]), ("train", [])]:
        assert aggregator.cli("forget", forgotten).returncode == 0
        for user in ("bo", "ada"):
            sent_by(user)
        assert list(jobs(aggregator)) == left


def test_forgetting_on_one_aggregator_resolves_what_another_delivered(cluster, postgres_database):
    with closing(Receiver()) as pages, closing(Slack()) as slack:
        manager = cluster.own(Alertmanager(cluster.folder, pages.url))
        flags = ["--alertmanager", manager.url, "--slack", slack.url, "--alert-on", "all"]
        delivering = cluster.aggregator(*flags, db=postgres_database)
        old = [failure("j", rank, {"launcher_restart": 0}, message="s3cret") for rank in range(3)]
        send(delivering, *old, failure("other", 0))
        wait_for(lambda: len(manager.firing()) == 4 and len(slack.texts()) == 2)
        asked = cluster.aggregator(*flags, db=postgres_database)

        assert asked.cli("forget", "j").returncode == 0

        wait_for(lambda: [it["labels"]["job_id"] for it in manager.firing()] == ["other"])
        send(delivering, *old)
        assert list(jobs(delivering)) == ["other"]
        assert asked.cli("job", "j", "--wait", "--timeout", "0.3s").returncode == 1
        send(delivering, failure("j", 5, {"launch": "later"}, line=9))
        wait_for(lambda: len(manager.firing()) == 2 and len(slack.texts()) == 3)
        assert "attempt 0" in slack.texts()[2] and "k.cu:9" in slack.texts()[2]


def test_a_cleared_host_is_suspect_again_at_its_next_fault(cluster, empty_database):
    aggregator = cluster.aggregator(db=empty_database)
    kernel_log = cluster.folder / "kern.log"
    kernel_log.touch()
    agent = cluster.agent(aggregator, "--host", "n1", "--kernel-log", kernel_log, cluster.logs)
    append(kernel_log, XID.format("3b"))
    append(
        cluster.logs / "j.log", "RuntimeError: CUDA error: uncorrectable ECC error encountered\n"
    )
    wait_for(lambda: suspects(aggregator) == {"n1": ["j"]})
    wait_for(lambda: "NVRM: Xid" in json.dumps(aggregator.job("j")["cause"]))

    assert "cleared n1, which was suspect" in aggregator.cli("hosts", "--clear", "n1").stdout
    assert "host n1 was cleared by ipv4:127.0.0.1" in aggregator.log()
    aggregator.kill()
    aggregator.start()
    append(cluster.logs / "j.log", "[firstfault] the job exited with status 1\n")
    restart_with_no_state(agent)
    append(cluster.logs / "last.log", assert_line())
    wait_for(lambda: jobs(aggregator).get("last", {}).get("cause"))
    assert aggregator.cli("hosts", "--exclude").stdout == "\n"
    assert api(aggregator, "review")["hosts"] == []
    assert jobs(aggregator)["j"]["cause"]["action"] == "RETRY_ELSEWHERE"

    append(kernel_log, XID.format("5c"))
    wait_for(lambda: suspects(aggregator) == {"n1": ["host:n1"]})


def test_a_fault_after_a_repair_is_not_laid_to_a_job_that_had_just_failed(cluster):
    aggregator = cluster.aggregator("--alert-on", "all")
    kernel_log = cluster.folder / "kern.log"
    kernel_log.touch()
    cluster.agent(aggregator, "--host", "n1", "--kernel-log", kernel_log, cluster.logs)
    append(kernel_log, XID.format("3b"))
    append(cluster.logs / "j.log", "RuntimeError: CUDA error: unspecified launch failure\n")
    wait_for(lambda: suspects(aggregator) == {"n1": ["j"]})

    for bus in ("5c", "7d"):
        aggregator.cli("hosts", "--clear", "n1")
        assert suspects(aggregator) == {}
        append(kernel_log, XID.format(bus))

        wait_for(lambda: suspects(aggregator) == {"n1": ["host:n1"]})
        assert f"at 0000:{bus}:00" in aggregator.cli("hosts").stdout
    wait_for(lambda: any(alert["job_id"] == "host:n1" for alert in cluster.webhook.alerts()))


def test_a_job_that_prints_its_xid_after_the_repair_marks_nothing(cluster, aggregator):
    cluster.agent(aggregator, "--host", "n1", cluster.logs)
    append(cluster.logs / "j.log", "n1: CUDA error: uncorrectable ECC error encountered\n")
    wait_for(lambda: suspects(aggregator) == {"n1": ["j"]})
    aggregator.cli("hosts", "--clear", "n1")

    append(cluster.logs / "j.log", syslog("n1", XID.format("3b")))

    wait_for(lambda: "NVRM: Xid" in json.dumps(jobs(aggregator)["j"]["cause"]))
    assert suspects(aggregator) == {} and aggregator.cli("job", "host:n1").returncode == 1


def test_a_fault_just_after_a_repair_counts_though_it_joins_the_last_ones_attempt(cluster):
    aggregator = cluster.aggregator()
    kernel_log = cluster.folder / "kern.log"
    kernel_log.touch()
    cluster.agent(aggregator, "--host", "n1", "--kernel-log", kernel_log, cluster.logs)
    for bus in ("3b", "5c"):
        append(kernel_log, XID.format(bus))
        wait_for(lambda: suspects(aggregator) == {"n1": ["host:n1"]})
        aggregator.cli("hosts", "--clear", "n1")
        assert suspects(aggregator) == {}
    assert len(aggregator.job("host:n1")["attempts"]) == 1


def test_faults_from_before_a_repair_do_not_add_to_later_ones(aggregator):
    def crash(job, ago):
        when = (
            seen("log", ago)
            if ago
            else {"path": "log", "read_at": {"seconds": int(time.time()) + 1}}
        )
        return death(job, "SIGNAL", "n1", labels={"user": job}, seen=when)

    judge(aggregator, crash("a", 60), crash("b", 50))
    answer = json.loads(aggregator.cli("hosts", "--clear", "n1", "--json").stdout)
    assert answer == {"host": "n1", "was_suspect": False}

    judge(aggregator, crash("late", 40), crash("c", 0), crash("d", 0))
    assert suspects(aggregator) == {}
    assert jobs(aggregator)["d"]["cause"]["action"] == "RETRY"
    judge(aggregator, crash("e", 0))
    assert suspects(aggregator) == {"n1": ["c", "d", "e"]}


def test_metrics_count_attempts_concerns_and_suspects(cluster, aggregator):
    judge(aggregator, death("j", "GPU_FAULT", "n1"), death("gone", "SIGNAL"))
    judge(
        aggregator,
        *(death("j", "GPU_HARDWARE", "n1", it, rank=1, seen=seen("log", 9)) for it in (0, 1)),
    )
    aggregator.cli("forget", "gone")
    append(cluster.logs / "nan.log", steps(1, 10) + steps(11, 30, "nan"))
    cluster.agent(aggregator, cluster.logs)

    expected = {
        'failed_attempts{action="RETRY_ELSEWHERE",kind="GPU_HARDWARE"}': 2,
        'failed_attempts{action="FIX",kind="GPU_FAULT"}': 0,
        'failed_attempts{action="RETRY",kind="SIGNAL"}': 0,
        'concerns{kind="NAN"}': 1,
        'concerns{kind="STALLED"}': 0,
        "suspect_hosts": 1,
    }
    wait_for(lambda: {name: metric(aggregator, name) for name in expected} == expected)


def test_an_unknown_name_is_one_line(cluster):
    aggregator = cluster.aggregator()
    for command, noun in [(["forget"], "job"), (["hosts", "--clear"], "host")]:
        for name in ("nope", "", "' OR 1=1 --"):
            result = aggregator.cli(*command, name)
            assert (result.returncode, result.stdout) == (1, "")
            assert (
                result.stderr.endswith(f"unknown {noun} '{name}'\n")
                and result.stderr.count("\n") == 1
            )


@pytest.fixture
def token_files(tmp_path):
    for right in ("send", "read", "admin"):
        (tmp_path / right).write_text(f"{right}-s3cret\n")
    return lambda *rights: [f"--{it}-token-file={tmp_path / it}" for it in rights]


def test_only_an_admin_token_clears_and_forgets(cluster, token_files):
    aggregator = cluster.aggregator(*token_files("send", "read", "admin"))
    send(aggregator, failure("j", 0), token="send-s3cret")

    def as_holder(right, *command):
        return aggregator.cli(*command, *([f"--token-file={cluster.folder / right}"] * bool(right)))

    for command in (["hosts", "--clear", "node0"], ["forget", "j"]):
        for right in ("", "send", "read"):
            result = as_holder(right, *command)
            assert result.returncode == 1 and "clearing or forgetting" in result.stderr
        assert as_holder("admin", *command).returncode == 0
    assert as_holder("admin", "jobs").returncode == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="a network namespace needs root")
def test_beyond_loopback_nobody_may_without_an_admin_token(cluster):
    alone = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    flags = ["--listen=0.0.0.0:7717", "--allow-unauthenticated", f"--db={cluster.folder}/db"]
    command = [*alone, BIN / "firstfault-aggregator", *flags]
    aggregator = cluster.own(Daemon(command, cluster.folder / "aggregator.log"))
    wait_for(lambda: "listening" in aggregator.log())

    inside = ["nsenter", f"--net=/proc/{aggregator.process.pid}/ns/net", BIN / "firstfault"]
    result = subprocess.run([*inside, "forget", "j"], capture_output=True, text=True, check=False)

    assert result.returncode == 1 and "has no --admin-token-file" in result.stderr


def test_on_loopback_other_tokens_close_the_calls_too(cluster, token_files):
    aggregator = cluster.aggregator(*token_files("send", "read"))
    with connect(aggregator) as channel, pytest.raises(grpc.RpcError) as error:
        forget = channel.unary_unary("/firstfault.v1.AdminService/ForgetJob")
        forget(admin.ForgetJobRequest(job_id="j").SerializeToString())
    assert error.value.code() == grpc.StatusCode.PERMISSION_DENIED
    assert "--admin-token-file" in error.value.details()


def test_an_admin_token_that_also_reads_is_refused(tmp_path, token_files):
    flags = [*token_files("read"), f"--admin-token-file={tmp_path / 'read'}"]
    result = run(
        "firstfault-aggregator", "--listen", f"127.0.0.1:{free_port()}", *flags, cwd=tmp_path
    )
    assert result.returncode == 2 and "tokens of its own" in result.stderr
