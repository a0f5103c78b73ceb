"""Stacks on request. Needs neither PyTorch nor a GPU."""

import socket
import subprocess
import sys
import time

import pytest
from harness import JOBS, environment, line_of, stacks
from jobs import asking


@pytest.fixture
def ask(empty_torch):
    """Starts stuck.py, and returns it with its answer to a request."""
    jobs = []

    def start(how, script=JOBS / "stuck.py", **variables):
        job = subprocess.Popen(
            [sys.executable, script, how],
            env=environment(path=[empty_torch], **variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        jobs.append(job)
        pid = next(int(line.split()[1]) for line in job.stdout if line.startswith("ready"))
        time.sleep(0.3)
        asking.ask(pid)
        line = job.stdout.readline()
        (stack,) = stacks(line)
        assert len(line) <= 1000 and line.isascii() and int(stack.pid) == pid
        return job, stack

    yield start
    for job in jobs:
        job.kill()
        job.communicate()


@pytest.mark.parametrize(
    "how, text",
    [
        ("in_c", "CDLL(None).read"),
        ("holding_the_gil", "LIBC_WITH_GIL.read"),
        ("in_a_loop", "itertools.count"),
        ("in_the_standard_library", "Queue().get"),
        ("behind_another_thread", "Event().wait"),
    ],
)
def test_a_stuck_rank_says_where_it_is(ask, how, text):
    _, stack = ask(how, RANK=9413, LOCAL_RANK=5)
    assert (stack.rank, stack.host, stack.verb) == ("9413", socket.gethostname(), "is")
    assert (stack.file, int(stack.line)) == (str(JOBS / "stuck.py"), line_of("stuck.py", text))
    assert f"stuck.py:{stack.line} {how} < " in stack.frames and stack.frames.endswith("<module>")


@pytest.mark.parametrize("how", ["in_c", "holding_the_gil"])
def test_the_job_goes_on_afterwards(ask, how):
    job, _ = ask(how)
    assert job.poll() is None
    assert (job.communicate("x")[0], job.returncode) == ("done\n", 0)


@pytest.mark.parametrize("how", ["forked", "in_a_forked_process"])
def test_a_forked_rank_says_where_it_is(ask, how):
    job, stack = ask(how)
    assert int(stack.pid) != job.pid and stack.function == "holding_the_gil"
    assert job.communicate("x")[0].endswith("done\n") and job.returncode == 0


def test_a_deep_stack_keeps_its_innermost_frames(ask):
    _, stack = ask("deep")
    assert stack.function == "in_c" and stack.frames.endswith(" deep < ...")


def test_an_odd_path_stays_within_its_field(ask, tmp_path):
    script = tmp_path / "a`b\né.py"
    script.write_text((JOBS / "stuck.py").read_text())
    assert ask("in_c", script)[1].file.endswith(r"a?b\x0a\xe9.py")


def test_a_rank_is_never_guessed(ask):
    assert ask("in_c", RANK=3)[1].rank is None
    assert ask("in_a_child", RANK=3, LOCAL_RANK=3)[1].rank is None


def test_hiding_context_hides_the_frames(ask):
    _, stack = ask("in_c", FIRSTFAULT_NO_CONTEXT=1)
    assert (stack.function, stack.frames) == ("in_c", None)
