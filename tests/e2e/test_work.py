"""What a job's steps change for the wrapper, and for a log that is read as it is written."""

import json
import sys

from harness import DEVICE_ERROR, append, assert_line, run, wait_for

STEPS = "".join(f"step {step} loss 2.5\n" for step in range(40))
TRACEBACK = 'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n    go()\n'


def wrapped(tmp_path, job, *flags):
    report = tmp_path / "report"
    result = run("firstfault", "run", "--report", report, *flags, "--", sys.executable, "-c", job)
    return result, json.loads(report.read_text())


def test_a_job_whose_steps_go_on_is_never_ended(tmp_path):
    job = f"""
import time
for step in range(60):
    print(f"step {{step}} loss 2.5")
    if step == 5:
        print({DEVICE_ERROR!r})
    time.sleep(0.05)
"""
    result, _ = wrapped(tmp_path, job, "--kill-after", "1.5")
    assert (result.returncode, result.stdout.count(" loss ")) == (0, 60)


def test_a_hung_job_that_answers_its_end_with_0_has_failed(tmp_path):
    job = """
import signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
print("step 1 loss 2.5")
time.sleep(60)
"""
    result, report = wrapped(tmp_path, job, "--stall-after", "1", "--kill-after", "0")
    assert result.returncode == 143
    assert (report["outcome"], report["cause"]["kind"]) == ("FAILED", "HANG")


def watched(cluster, *flags):
    aggregator = cluster.aggregator()
    cluster.agent(aggregator, "--job", "j", *flags, cluster.logs)
    return lambda: aggregator.job("j") or {}


def test_a_bar_that_is_still_being_drawn_gives_the_step(cluster):
    report = watched(cluster)
    bar = "\rtrain:  {0}%|#   | {0}/100 [00:{0:02}<01:00,  1.00it/s, loss=2.5]"
    append(cluster.logs / "train.log", "".join(bar.format(step) for step in range(13)))
    wait_for(lambda: report().get("progress", {}).get("step") == 12)
    assert report()["verdict"] == "no failure seen; the log ends at step 12 of 100"


def test_a_log_that_ends_inside_a_traceback_says_so_until_it_goes_on(cluster):
    report = watched(cluster)
    append(cluster.logs / "train.log", TRACEBACK)
    wait_for(lambda: "inside a traceback" in report().get("verdict", ""))
    append(cluster.logs / "train.log", "KeyError: 'weight'\n")
    wait_for(lambda: "KeyError" in report()["verdict"])


def test_what_half_a_line_seemed_to_show_is_taken_back(cluster):
    report = watched(cluster)
    append(cluster.logs / "train.log", TRACEBACK + "SystemEx")
    wait_for(lambda: report().get("outcome") == "FAILED")
    append(cluster.logs / "train.log", "it: 0\n")
    wait_for(lambda: report()["outcome"] == "NO_FAILURE_SEEN")


def test_steps_in_the_next_attempts_folder_are_a_recovery(cluster):
    report = watched(cluster)
    first, second = (cluster.logs / f"none_abcd1234/attempt_{n}/0/stderr.log" for n in range(2))
    append(first, STEPS + assert_line())
    wait_for(lambda: report().get("outcome") == "FAILED")
    append(second, STEPS)
    wait_for(lambda: report()["outcome"] == "RECOVERED")
    assert [attempt["progress"]["step"] for attempt in report()["attempts"]] == [39, 39]


def test_the_launchers_host_goes_before_the_readers(cluster):
    report = watched(cluster, "--host", "head1")
    summary = (
        "Root Cause (first observed failure):\n[0]:\n  host      : node07\n"
        "  rank      : 10 (local_rank: 2)\n  exitcode  : 1 (pid: 875)\n"
    )
    error = "[rank10]: RuntimeError: CUDA error: uncorrectable ECC error encountered\n"
    append(cluster.logs / "out.log", error + summary)
    assert wait_for(lambda: report().get("cause"))["hosts"] == ["node07"]
