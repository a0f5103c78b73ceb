"""A job cannot tell that the probe is there. Needs neither PyTorch nor a GPU."""

import pytest
from harness import BIN, JOBS, python, stacks

ASK = "import os, signal, time\nfrom asking import ask_for_stack\n"
RUN = [BIN / "firstfault", "run", "--"]


@pytest.fixture
def output(empty_torch):
    def run(script, *flags, **settings):
        job = python(*flags, "-c", script, path=[empty_torch, JOBS], timeout=60, **settings)
        assert job.returncode == 0, job.stdout
        return job.stdout

    return run


def test_a_job_may_join_every_thread(output):
    script = """
import sys, threading, time, torch
time.sleep(0.6)
for thread in threading.enumerate():
    thread is threading.current_thread() or thread.join()
print(threading.active_count())
"""
    assert output(script) == "1\n"


def test_a_finalizer_that_runs_on_the_probes_thread_lists_no_thread(output):
    script = """
import gc, threading, time, torch
main, ran = threading.get_ident(), []
def note(*_):
    if threading.get_ident() != main and not ran:
        ran.append(threading.current_thread())
gc.callbacks.append(note)
gc.set_threshold(1)
while not ran or threading.active_count() > 1:
    time.sleep(0.05)
"""
    assert output(script) == ""


def test_signals_that_the_job_blocks_wait_for_it(output):
    script = """
import os, signal, time, torch
blocked = [signal.SIGTERM, signal.SIGUSR1, signal.SIGURG, signal.SIGRTMAX - 5]
signal.pthread_sigmask(signal.SIG_BLOCK, blocked)
for number in blocked:
    os.kill(os.getpid(), number)
    time.sleep(0.3)
    print(signal.sigwait([number]) == number)
"""
    assert output(script) == "True\n" * 4


def test_the_jobs_handlers_and_mask_are_as_they_were(output):
    script = """
import torch
print([line for line in open("/proc/self/status") if line[:6] in ("SigBlk", "SigIgn")])
caught = next(int(line[7:], 16) for line in open("/proc/self/status") if line[:6] == "SigCgt")
# The C library takes 32 and 33 for itself once there is a thread.
print([number for number in range(1, 65) if caught >> number - 1 & 1 and number not in (32, 33)])
"""
    assert output(script) == output(script, probe=False)


def test_a_job_with_its_own_handler_gets_its_signal_and_no_request(output):
    script = f"""{ASK}
signal.signal(signal.SIGURG, lambda *_: print("mine", flush=True))
import torch
os.kill(os.getpid(), signal.SIGURG)
ask_for_stack()
"""
    mine, stack = output(script).splitlines()
    assert mine == "mine" and stacks(stack)


@pytest.mark.parametrize(
    "wait",
    [
        "libc.poll(None, 0, -1)",
        "libc.sleep(600)",
        "libc.epoll_wait(libc.epoll_create1(0), ctypes.create_string_buffer(12), 1, -1)",
        "signal.pause()",
    ],
)
def test_asking_for_a_stack_cuts_no_wait_short(output, wait):
    """`run` passes the signal on to the job, and asks for the stacks."""
    script = f"""{ASK}
import ctypes, threading, torch
from asking import wait_for_stack
libc = ctypes.CDLL(None)
def ask_and_end():
    time.sleep(0.3)
    wait_for_stack(lambda: os.kill(os.getppid(), signal.SIGURG))
    time.sleep(0.3)
    os._exit(0)
threading.Thread(target=ask_and_end).start()
{wait}
print("cut short", flush=True)
"""
    (line,) = output(script, under=RUN).splitlines()
    assert stacks(line)[0].file == "<string>"


def test_a_fork_sees_one_thread_and_stacks_come_back(output):
    """From 3.12, Python warns of any other. It counts them before or after the hooks."""
    script = f"""{ASK}
count = lambda: counts.add(len(os.listdir("/proc/self/task")))
counts = set()
os.register_at_fork(before=count)
import torch
os.register_at_fork(after_in_parent=count)
for _ in range(50):
    os.waitpid(os.fork() or os._exit(0), 0)
print(counts, flush=True)
ask_for_stack()
"""
    counts, stack = output(script, "-W", "always").splitlines()
    assert counts == "{1}" and stacks(stack)


@pytest.mark.parametrize(
    "start",
    [
        "multiprocessing.get_context('fork').Pool(1).apply(count)",
        "subprocess.run(['true'], preexec_fn=count)",
    ],
)
def test_a_forked_helper_has_no_thread_of_the_probes(output, start):
    script = f"""
import multiprocessing, os, subprocess, torch
def count():
    print(len(os.listdir("/proc/self/task")), flush=True)
{start}
"""
    assert output(script) == "1\n"


@pytest.mark.parametrize(
    "spec", ["__import__('torch').__spec__", "importlib.util.find_spec('torch')"]
)
def test_torchs_loader_pickles_and_is_left_as_it_was(output, spec):
    script = f"""
import importlib.util, pickle
loader = pickle.loads(pickle.dumps({spec})).loader
import torch
print(type(loader), loader.path, loader.exec_module.__name__, vars(torch.__spec__.loader))
"""
    assert output(script) == output(script, probe=False)
