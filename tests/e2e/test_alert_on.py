"""From a job's log, through a real agent, to the real Alertmanager, a webhook and Slack."""

import json
import os
import sqlite3
import time
from contextlib import closing

import pytest
from deaths import jobs
from harness import BIN, ROOT, Daemon, append, assert_line, run, syslog, wait_for
from services import Alertmanager, Postgres, Receiver, Slack, api

STEPS = "".join(f"step {step} loss 1.9\n" for step in range(40))
XID = syslog("node02", "NVRM: Xid (PCI:0000:2a:00): 79, GPU has fallen off the bus.\n")
NO_GPU = (
    "/venv/torch/cuda/__init__.py:129: UserWarning: CUDA initialization: CUDA unknown error - this "
    "may be due to an incorrectly set up environment\n"
)


def traceback(error="KeyError: 'labels'", rank=2):
    lines = ["Traceback (most recent call last):", '  File "/job/train.py", line 64, in step']
    return "".join(f"[rank{rank}]: {line}\n" for line in [*lines, "    run(batch)", error])


def ended(status=1):
    return f"[firstfault] the job exited with status {status}\n"


def worker_died(code=1):
    return f"failed (exitcode: {code}) local_rank: 2 (pid: 875) of binary: python3\n"


class Pager:
    """An aggregator with every destination, and an agent on a folder of logs."""

    def __init__(self, cluster, *flags, **options):
        self.cluster = cluster
        self.slack, self.pages = Slack(), Receiver()
        self.manager = cluster.own(Alertmanager(cluster.folder, self.pages.url))
        destinations = ["--alertmanager", self.manager.url, "--slack", self.slack.url]
        self.aggregator = cluster.aggregator(*destinations, *flags, **options)
        cluster.agent(self.aggregator, "--host", "node02", "--label", "user=ada", cluster.logs)

    def prints(self, job, text):
        append(self.cluster.logs / f"{job}.log", text)

    def firing(self):
        labels = [alert["labels"] for alert in self.manager.firing()]
        return sorted((each["job_id"], each.get("kind"), each.get("action")) for each in labels)

    def posted(self):
        """The jobs that have alerted, once a job that dies after all the others has too."""
        self.prints("last", traceback() + ended())
        wait_for(lambda: any(alert["job_id"] == "last" for alert in self.cluster.webhook.alerts()))
        return sorted(a["job_id"] for a in self.cluster.webhook.alerts() if a["job_id"] != "last")


@pytest.fixture
def pager(cluster):
    started = []

    def start(*flags, **options):
        started.append(Pager(cluster, *flags, **options))
        return started[-1]

    yield start
    for each in started:
        each.slack.close()
        each.pages.close()


def test_each_death_is_one_alert_that_can_be_routed(cluster, pager):
    on_call = pager("--alert-on", "all")
    on_call.prints("assert", assert_line(prefix="[1,3]<stderr>:") + ended())
    on_call.prints(
        "ecc", traceback("RuntimeError: CUDA error: uncorrectable ECC error encountered")
    )
    on_call.prints("exception", traceback() + worker_died() + ended())
    on_call.prints("handled", traceback() + STEPS)
    on_call.prints("hang", STEPS + "[firstfault] no output for 60 s\n")
    on_call.prints("kill", STEPS + worker_died(-9) + ended())
    on_call.prints("memory", traceback("torch.OutOfMemoryError: CUDA out of memory.") + ended())
    on_call.prints("undecided", traceback())
    on_call.prints("well", STEPS + ended(0))

    expected = [
        ("assert", "DEVICE_ASSERT", "FIX"),
        ("ecc", "GPU_HARDWARE", "RETRY_ELSEWHERE"),
        ("exception", "EXCEPTION", "FIX"),
        ("hang", "HANG", "RETRY"),
        ("kill", "SIGNAL", "RETRY"),
        ("memory", "GPU_OUT_OF_MEMORY", "FIX"),
    ]
    wait_for(lambda: on_call.firing() == expected)
    assert on_call.posted() == [job for job, _, _ in expected]

    sentence = on_call.aggregator.job("exception")["cause"]["summary"]
    link = f"http://{on_call.aggregator.http}/jobs/exception?attempt=0"
    (posted,) = (alert for alert in cluster.webhook.alerts() if alert["job_id"] == "exception")
    assert (posted["cause"]["summary"], posted["rank"], posted["url"]) == (sentence, 2, link)
    assert "KeyError" in sentence and "finding" not in posted
    (fired,) = (a for a in on_call.manager.firing() if a["labels"]["job_id"] == "exception")
    assert fired["labels"]["alertname"] == "FirstfaultJobFailed" and fired["generatorURL"] == link
    assert sentence in fired["annotations"]["summary"] and fired["annotations"]["owner"] == "ada"
    (text,) = wait_for(lambda: [text for text in on_call.slack.texts() if "`exception`" in text])
    assert all(part in text for part in ("KeyError", "attempt 0", "Owner: `ada`", link))


def test_a_changed_verdict_resolves_its_alert_and_fires_another(cluster, pager):
    on_call = pager("--alert-on", "all")
    on_call.prints("j", traceback("RuntimeError: CUDA error: unspecified launch failure"))
    wait_for(lambda: on_call.firing() == [("j", "GPU_FAULT", "FIX")])
    on_call.prints("j", XID)
    wait_for(lambda: on_call.firing() == [("j", "GPU_HARDWARE", "RETRY_ELSEWHERE")])

    first, second = cluster.wait_for_alerts(2)
    assert second["replaces"] == first["id"] and second["host"] == "node02"
    wait_for(lambda: len(on_call.slack.texts()) == 2)
    assert "the verdict now" in on_call.slack.texts()[1] and "node02" in on_call.slack.texts()[1]


def test_a_fault_that_follows_its_xid_alerts_as_hardware(cluster, pager):
    # No alert by cause can come first, however slow the test is.
    on_call = pager("--alert-on", "hang")
    on_call.prints("j", XID)
    wait_for(lambda: api(on_call.aggregator, "jobs?cause=GPU_HARDWARE")["jobs"])
    on_call.prints("j", traceback("RuntimeError: CUDA error: unspecified launch failure"))

    (alert,) = cluster.wait_for_alerts(1)
    assert (alert["rank"], alert["kind"], alert["action"]) == (2, "GPU_HARDWARE", "RETRY_ELSEWHERE")


def test_slack_hears_of_the_rank_that_the_first_alert_lacked(cluster, pager):
    on_call = pager("--alert-on", "all")
    on_call.prints("j", assert_line(prefix="[default2]:"))
    assert "local rank 2" in wait_for(on_call.slack.texts)[0]
    error = traceback("RuntimeError: CUDA error: device-side assert triggered", rank=10)
    on_call.prints("j", "".join(f"[default2]:{line}\n" for line in error.splitlines()))

    wait_for(lambda: len(on_call.slack.texts()) == 2)
    assert "rank 10" in on_call.slack.texts()[1]
    assert on_call.posted() == ["j"]


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_a_job_that_recovers_ends_with_no_alert_firing(request, cluster, pager, store):
    db = None
    if store == "postgres":
        postgres = Postgres()
        request.addfinalizer(postgres.close)
        db = postgres.url
    on_call = pager("--alert-on", "all", db=db)
    on_call.prints("by-cause", traceback() + worker_died())
    on_call.prints("by-rank", assert_line(prefix="[rank2]:") + worker_died())
    on_call.prints("stalled", STEPS + "[firstfault] no output for 60 s\n")
    wait_for(lambda: len(on_call.firing()) == 3 and len(on_call.pages.accepted()) == 3)

    on_call.aggregator.kill()
    for job in ("by-cause", "by-rank"):
        on_call.prints(job, STEPS + ended(0))
    on_call.prints("stalled", "[firstfault] output resumed\n" + STEPS)
    on_call.aggregator.start()
    wait_for(lambda: on_call.firing() == [])
    wait_for(lambda: [page["status"] for page in on_call.pages.accepted()].count("resolved") == 3)
    wait_for(lambda: sum("has since recovered" in text for text in on_call.slack.texts()) >= 2)
    wait_for(lambda: any("not failed after all" in text for text in on_call.slack.texts()))
    assert on_call.posted() == ["by-cause", "by-rank", "stalled"]


def test_a_crash_loop_is_a_digest_in_slack_and_whole_in_the_webhook(cluster, pager):
    on_call = pager("--alert-on", "exception", "--slack-digest-after", "2s")
    on_call.prints("loop", (traceback() + worker_died()) * 30)
    assert sorted(alert["attempt"] for alert in cluster.wait_for_alerts(30)) == list(range(30))
    wait_for(lambda: any("30 attempts failed" in text for text in on_call.slack.texts()))
    assert len(on_call.slack.texts()) <= 4


def test_a_sites_rule_on_an_agent_brings_its_runbook_to_every_destination(cluster, pager, tmp_path):
    on_call = pager("--alert-on", "network")
    url = "https://wiki.example.org/a?b&c"
    rule = "[[rule]]\nname='lease'\npattern='no lease'\nexample='no lease'\nkind='NETWORK'\n"
    (tmp_path / "site.toml").write_text(f"{rule}url='{url}'")
    append(tmp_path / "own.log", "no lease\n" + ended())
    flags = ["--rules", tmp_path / "site.toml", tmp_path / "own.log"]
    cluster.agent(on_call.aggregator, *flags, name="with-rules")
    assert cluster.wait_for_alerts(1)[0]["cause"]["url"] == url
    assert wait_for(on_call.manager.firing)[0]["annotations"]["runbook_url"] == url
    assert (
        "<https://wiki.example.org/a?b&amp;c|Open the runbook>" in wait_for(on_call.slack.texts)[0]
    )


def test_only_the_chosen_kinds_alert_and_redaction_holds(cluster, pager):
    on_call = pager("--alert-on", "signal, Exception", "--redact-alerts")
    on_call.prints("hang", STEPS + "[firstfault] no output for 60 s\n")
    on_call.prints("secret", traceback("KeyError: 'PRIVATE'") + ended())
    cluster.wait_for_alerts(1)
    assert on_call.posted() == ["secret"]

    wait_for(lambda: len(on_call.slack.texts()) == len(on_call.firing()) == 2)
    sent = [cluster.webhook.posts, on_call.slack.texts(), on_call.manager.firing()]
    for text in (*map(json.dumps, sent), on_call.aggregator.log()):
        assert "EXCEPTION" in text and "PRIVATE" not in text


def test_a_crash_while_an_alert_is_held_loses_nothing(cluster, pager):
    on_call = pager("--alert-on", "all")
    on_call.prints("j", traceback() + ended())
    wait_for(lambda: on_call.aggregator.job("j").get("outcome") == "FAILED")
    on_call.aggregator.kill()
    on_call.aggregator.start()
    cluster.wait_for_alerts(1)
    assert on_call.posted() == ["j"]


def test_without_the_flag_nothing_changes_and_giving_it_pages_nobody_for_the_past(cluster, pager):
    on_call = pager()
    on_call.prints("exception", traceback() + ended())
    on_call.prints("recovered", assert_line() + worker_died() + STEPS + ended(0))
    wait_for(
        lambda: {job.get("outcome") for job in api(on_call.aggregator, "jobs")["jobs"]} > {"FAILED"}
    )
    (alert,) = cluster.wait_for_alerts(1)
    assert not {"kind", "action", "cause"} & set(alert) and "?" not in alert["url"]
    wait_for(lambda: on_call.firing() == [("recovered", None, None)])

    assert on_call.aggregator.stop() == 0
    on_call.aggregator.command += ["--alert-on", "all"]
    on_call.aggregator.start()
    assert on_call.posted() == ["recovered"]


@pytest.mark.parametrize("sample", ["sqlite-1.sql", "sqlite-2.sql"])
def test_a_released_database_alerts_nobody_again(pager, tmp_path, sample):
    with closing(sqlite3.connect(tmp_path / "stored.db")) as db:
        db.executescript((ROOT / "tests/stored" / sample).read_text())
    on_call = pager("--alert-on", "all", "--retention", "0", db=tmp_path / "stored.db")
    wait_for(lambda: api(on_call.aggregator, "review?since=3650d")["unjudged_jobs"] == 0)
    assert on_call.posted() == []


def losses(first, count, loss):
    return "".join(f"step {step} loss {loss}\n" for step in range(first, first + count))


def test_a_concern_warns_every_destination_once_and_is_resolved_when_it_ends(cluster, pager):
    on_call = pager("--alert-on", "all")
    command = [BIN / "firstfault", "watch", "--replay", "--aggregator", on_call.aggregator.address]
    watch = cluster.own(Daemon(command, cluster.folder / "watch.log"))
    on_call.prints("j", STEPS + losses(40, 10, "nan"))
    on_call.prints("skipped", STEPS + losses(40, 1, "nan") + losses(41, 9, 1.8))

    wait_for(lambda: on_call.firing() == [("j", "NAN", "NONE")])
    (fired,) = on_call.manager.firing()
    assert fired["labels"]["severity"] == "warning" and fired["annotations"]["owner"] == "ada"
    (alert,) = cluster.wait_for_alerts(1)
    assert (alert["concern"]["kind"], alert["concern"]["step"]) == ("NAN", 40)
    assert alert["warning"] and not {"cause", "resolved_at"} & set(alert)
    assert "NaN since step 40" in wait_for(on_call.slack.texts)[0]
    wait_for(lambda: "job j: the loss has been NaN since step 40" in watch.log())

    on_call.prints("j", losses(50, 10, 1.7))
    wait_for(lambda: on_call.firing() == [])
    wait_for(lambda: "resolved_at" in cluster.webhook.alerts()[0])
    assert cluster.webhook.alerts()[0]["created_at"] == alert["created_at"]
    wait_for(lambda: "no longer so" in on_call.slack.texts()[-1] and "no longer so" in watch.log())

    on_call.prints("j", losses(60, 10, "nan"))
    wait_for(lambda: api(on_call.aggregator, "jobs?concern=nan")["jobs"])
    assert on_call.posted() == ["j"]


def test_only_a_chosen_concern_of_a_fresh_log_alerts(cluster):
    def prints(job, text):
        append(cluster.logs / f"{job}.log", text)

    for job in ("ended", "goes-on"):
        prints(job, STEPS + losses(40, 10, "nan"))
        os.utime(cluster.logs / f"{job}.log", (time.time() - 30 * 86400,) * 2)
    prints("on-cpu", NO_GPU + STEPS)
    aggregator = cluster.aggregator("--alert-on", "nan", "--redact-alerts")
    cluster.agent(aggregator, cluster.logs)
    wait_for(lambda: len(api(aggregator, "jobs?concern=nan,no-gpu")["jobs"]) == 3)

    prints("goes-on", losses(50, 10, "nan"))
    (alert,) = cluster.wait_for_alerts(1)
    assert (alert["job_id"], alert["concern"]["summary"]) == ("goes-on", "NAN since step 40")
    assert not alert["concern"].get("evidence")


def test_steps_that_slow_down_alert_with_no_other_news(cluster):
    def steps(first, count, start, pace):
        times = (time.gmtime(start + pace * each) for each in range(count))
        return "".join(
            f"{time.strftime('%Y-%m-%d %H:%M:%S', when)} step {first + each} loss 1.9\n"
            for each, when in enumerate(times)
        )

    aggregator = cluster.aggregator("--alert-on", "slowed")
    cluster.agent(aggregator, cluster.logs)
    start = time.time() - 4000
    append(cluster.logs / "j.log", steps(0, 1000, start, 2))
    wait_for(lambda: jobs(aggregator).get("j", {}).get("progress", {}).get("step") == 999)

    append(cluster.logs / "j.log", steps(1000, 100, start + 2000, 10))
    (alert,) = wait_for(cluster.webhook.alerts, timeout=60)
    assert alert["concern"]["kind"] == "SLOWED"


def test_a_job_that_is_run_again_in_a_truncated_log_has_recovered(cluster, pager):
    on_call = pager("--alert-on", "all")
    on_call.prints("j", STEPS + traceback() + worker_died())
    wait_for(lambda: len(on_call.firing()) == 1)
    (cluster.logs / "j.log").write_text("Starting training\n" + losses(0, 500, 2.5))
    wait_for(lambda: on_call.firing() == [])
    assert jobs(on_call.aggregator)["j"]["outcome"] == "RECOVERED"
    assert on_call.posted() == ["j"]


@pytest.mark.parametrize("kinds", ["hangs", "HANG,,SIGNAL", "KIND_UNSPECIFIED", "7", "\x1b[31m"])
def test_an_unknown_kind_is_wrong_usage(tmp_path, kinds):
    result = run("firstfault-aggregator", "--alert-on", kinds, cwd=tmp_path)
    assert result.returncode == 2 and result.stderr.count("\n") == 1
    assert "GPU_HARDWARE" in result.stderr and "\x1b" not in result.stderr
    assert list(tmp_path.iterdir()) == []
