"""A wrapped job gets the signals that it would get unwrapped, each of them once."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from harness import BIN, wait_for

WRAP = ["env", "--default-signal", BIN / "firstfault", "run", "--"]
# Real-time signals queue, so a second copy cannot hide behind the first.
COUNTED, LAST = signal.SIGRTMIN, signal.SIGRTMIN + 1
# Prints the number of each signal that it gets, and ends with the last.
JOB = f"""
import os, signal, sys
wanted = {{signal.SIGINT, signal.SIGTERM, signal.SIGCHLD, signal.SIGSEGV, {COUNTED:d}, {LAST:d}}}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
if "own-group" in sys.argv:
    os.setpgid(0, 0)
print(os.getpid(), flush=True)
while (got := signal.sigwait(wanted)) != {LAST:d}:
    print(int(got), flush=True)
"""


@pytest.fixture
def start():
    """Starts a wrapper in a group of its own, as a shell does. Its job prints its pid first."""
    started = []

    def start(*arguments, script=JOB, prefix=(), **options):
        command = [*prefix, *WRAP, sys.executable, "-c", script, *arguments]
        options = {"stdout": subprocess.PIPE, "text": True, "process_group": 0} | options
        started.append(subprocess.Popen(command, **options))
        started[-1].job = int(started[-1].stdout.readline())
        return started[-1]

    yield start
    for wrapper in started:
        for group in (wrapper.pid, wrapper.job):
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)
        wrapper.wait()


def children(pid):
    return [int(child) for child in subprocess.check_output(["pgrep", "-P", str(pid)]).split()]


def state(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    return "Z"


def heard(wrapper):
    """The job's signals so far. The wrapper passes signals on in order, so none can follow."""
    wrapper.send_signal(LAST)
    return [int(line) for line in wrapper.stdout]


def to_each(pids, sent):
    for pid in pids:
        os.kill(pid, sent)


def matching(wrapper, *pattern):
    """What pkill would pick, of the wrapper and its children."""
    picked = subprocess.run(["pgrep", *pattern], capture_output=True, check=False).stdout.split()
    return sorted(set(map(int, picked)) & {wrapper.pid, *children(wrapper.pid)})


SENDERS = {
    "kill": lambda wrapper, sent: os.kill(wrapper.pid, sent),
    "group": lambda wrapper, sent: os.killpg(wrapper.pid, sent),
    "systemd": lambda wrapper, sent: to_each([wrapper.pid, *children(wrapper.pid)], sent),
    "slurm": lambda wrapper, sent: to_each([*children(wrapper.pid), wrapper.pid], sent),
    "pkill-the-job": lambda wrapper, sent: to_each(matching(wrapper, "-f", "sigwait"), sent),
    "pkill-firstfault": lambda wrapper, sent: to_each(matching(wrapper, "firstfault"), sent),
}


@pytest.mark.parametrize("group", ["same-group", "own-group"])
@pytest.mark.parametrize("sender", SENDERS)
def test_one_signal_arrives_once(start, sender, group):
    wrapper = start(group)
    SENDERS[sender](wrapper, COUNTED)
    assert heard(wrapper) == [COUNTED]


def test_signals_from_several_senders_all_arrive(start):
    wrapper = start()
    for sender in ("kill", "group", "kill", "group", "group"):
        SENDERS[sender](wrapper, COUNTED)
    assert heard(wrapper) == [COUNTED] * 5


@pytest.mark.parametrize("sender", ["kill", "group"])
@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGCHLD, signal.SIGSEGV])
def test_an_ordinary_signal_arrives_once_each_time(start, sender, sent):
    wrapper = start()
    for _ in range(2):
        SENDERS[sender](wrapper, sent)
        assert int(wrapper.stdout.readline()) == sent
    assert heard(wrapper) == []


def test_ctrl_c_arrives_once(start):
    keyboard, terminal = pty.openpty()
    wrapper = start(prefix=["setsid", "--ctty"], stdin=terminal, process_group=None)
    os.write(keyboard, b"\x03")
    assert int(wrapper.stdout.readline()) == signal.SIGINT
    assert heard(wrapper) == []


@pytest.mark.parametrize("sender", ["kill", "group"])
def test_the_wrapper_stops_and_goes_on_with_its_job(start, sender):
    wrapper = start()

    SENDERS[sender](wrapper, signal.SIGTSTP)
    wait_for(lambda: (state(wrapper.pid), state(wrapper.job)) == ("T", "T"))
    SENDERS[sender](wrapper, signal.SIGCONT)

    assert heard(wrapper) == []
    assert wrapper.wait(30) == 0


def test_sigkill_for_the_group_ends_the_job_and_leaves_nothing(start):
    wrapper = start()
    below = children(wrapper.pid)
    os.killpg(wrapper.pid, signal.SIGKILL)
    wait_for(lambda: {state(pid) for pid in below} == {"Z"})


def test_a_job_outlives_its_wrapper_and_keeps_its_output(start):
    script = "import os, sys\nprint(os.getpid())\ninput()\n"
    script += "print('x' * 3_000_000)\nprint('saved', file=sys.stderr)"
    wrapper = start(script=script, stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    below = children(wrapper.pid)

    wrapper.kill()
    wrapper.wait()

    assert wrapper.communicate("go\n") == ("x" * 3_000_000 + "\n", "saved\n")
    wait_for(lambda: {state(pid) for pid in below} == {"Z"})
