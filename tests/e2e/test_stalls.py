"""Output that stops is a hang, under `firstfault run` and under the agent."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest
from harness import BIN, append, run, wait_for

# Answers as the probe does, on a thread of that name, and prints a line for each that it reads.
JOB = """
import os, pathlib, signal, sys
pathlib.Path("/proc/self/comm").write_text("firstfault-py")
stack = f"FIRSTFAULT_STACK rank 2 pid {os.getpid()} (node7) is in `load` at `/job/data.py:61`"
signal.signal(signal.SIGURG, lambda *_: print(stack, file=sys.stderr, flush=True))
print("step 1", flush=True)
for line in sys.stdin:
    print("step", line, end="", flush=True)
"""


@pytest.fixture
def wrap(tmp_path):
    """Starts JOB under the wrapper, with its output in tmp_path/out."""
    jobs = []

    def start(*flags):
        command = [BIN / "firstfault", "run", "--report", tmp_path / "report", *flags, "--"]
        with (tmp_path / "out").open("w") as out:
            streams = {"stdin": subprocess.PIPE, "stdout": out, "stderr": out, "bufsize": 0}
            jobs.append(subprocess.Popen([*command, sys.executable, "-c", JOB], **streams))
        return jobs[-1]

    yield start
    for job in jobs:
        job.stdin.close()
        job.wait(30)


def printed(tmp_path, text):
    return wait_for(lambda: text in (tmp_path / "out").read_text())


def report(tmp_path):
    return json.loads((tmp_path / "report").read_text())


def test_a_stall_is_a_hang_with_its_stacks_and_kill_after_ends_it(tmp_path, wrap):
    job = wrap("--stall-after", "3", "--kill-after", "0", "--exit-code")

    assert job.wait(60) == 11
    assert report(tmp_path)["cause"]["kind"] == "HANG"
    assert "data.py" in json.dumps(report(tmp_path)["stacks"])
    assert "output resumed" not in (tmp_path / "out").read_text().split("step 1")[1]
    saved = json.loads(run("firstfault", "decode", "--json", tmp_path / "out").stdout)
    assert saved["cause"]["kind"] == "HANG"


def test_output_that_resumes_withdraws_it(tmp_path, wrap):
    job = wrap("--stall-after", "1", "--kill-after", "600")
    printed(tmp_path, "FIRSTFAULT_STACK")

    job.stdin.write(b"2\n")
    job.stdin.close()

    assert job.wait(30) == 0
    assert "step 2\n[firstfault] output resumed" in (tmp_path / "out").read_text()
    assert (report(tmp_path)["outcome"], "cause" in report(tmp_path)) == ("SUCCEEDED", False)


def test_a_stalled_job_that_is_stopped_still_hung(tmp_path, wrap):
    job = wrap("--stall-after", "1")
    printed(tmp_path, "FIRSTFAULT_STACK")

    job.terminate()

    assert job.wait(30) == -signal.SIGTERM
    assert report(tmp_path)["cause"]["kind"] == "HANG"


def test_a_job_that_writes_only_to_a_followed_file_is_at_work(tmp_path):
    log = tmp_path / "train.log"
    script = f"for step in $(seq 40); do echo $step >>{log}; sleep 0.1; done"
    flags = ["--stall-after", "3", "--follow", log]
    result = run("firstfault", "run", *flags, "--", "sh", "-c", script)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_job_whose_reader_pauses_has_not_stalled():
    command = [BIN / "firstfault", "run", "--stall-after", "2", "--", "head", "-c9M", "/dev/zero"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        time.sleep(3)
        out, err = job.communicate()
    assert (len(out), b"no output" in err) == (9 << 20, False)


@pytest.mark.parametrize("command", [["firstfault", "run", "true"], ["firstfault-agent", "logs"]])
def test_a_limit_of_zero_is_wrong_usage(command, tmp_path):
    result = run(*command, env=os.environ | {"FIRSTFAULT_STALL_AFTER": "0"}, cwd=tmp_path)
    assert (result.returncode, "--stall-after" in result.stderr) == (2, True)


def test_the_agent_calls_only_a_running_job_stalled_and_remembers_it(cluster):
    aggregator = cluster.aggregator()
    append(cluster.logs / "finished.log", "step 1\n")
    with (cluster.logs / "running.log").open("w") as log:
        streams = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log, "bufsize": 0}
        job = subprocess.Popen([sys.executable, "-c", JOB], **streams)
    with job:
        wait_for(lambda: (cluster.logs / "running.log").stat().st_size)
        agent = cluster.agent(aggregator, "--stall-after", "1", cluster.logs)

        wait_for(lambda: aggregator.job("running").get("stacks"))
        assert aggregator.job("running")["cause"]["kind"] == "HANG"
        assert aggregator.job("finished")["outcome"] == "NO_FAILURE_SEEN"

        agent.kill()
        agent.start()
        wait_for(lambda: agent.log().count("watching") == 2)

        def works_again():
            job.stdin.write(b"2\n")
            return aggregator.job("running")["outcome"] == "NO_FAILURE_SEEN"

        wait_for(works_again)


def test_a_job_file_says_that_a_job_runs_and_how_it_ended(cluster):
    aggregator = cluster.aggregator()
    jobs = cluster.folder / "jobs"
    endings = {"hung": "", "failed": 3, "killed": -9, "done": 0, "cancelled": "unknown"}
    for name, status in endings.items():
        append(cluster.logs / name, "step 1\n")
        append(jobs / f"{name}.job", f"job={name}\nrestart=0\npath={cluster.logs / name}\n")
        if status != "":
            append(jobs / f"{name}.node.job", f"job={name}\nexit-status={status}\n")

    cluster.agent(aggregator, "--stall-after", "2", "--job-files", jobs)

    def verdict(name):
        report = aggregator.job(name)
        return report.get("cause", {}).get("kind") or report.get("outcome")

    expected = ["HANG", "EXCEPTION", "SIGNAL", "SUCCEEDED", "NO_FAILURE_SEEN"]
    wait_for(lambda: list(map(verdict, endings)) == expected)


def test_run_says_a_concern_as_it_arises(tmp_path, wrap):
    job = wrap()

    job.stdin.write(b"2 loss 2.5\n3 loss nan\n4 loss nan\n5 loss nan\n")
    printed(tmp_path, "[firstfault] concern: the loss has been NaN since step 3\n")

    assert job.poll() is None
