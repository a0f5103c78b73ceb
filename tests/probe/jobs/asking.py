"""Asks for a stack as docs/probe.md says to, from inside the job or outside."""

import os
import signal
import time
from pathlib import Path


def probe_thread(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    (thread,) = (task for task in tasks if (task / "comm").read_text() == "firstfault-py\n")
    return int(thread.name)


def ask(pid):
    os.kill(probe_thread(pid), signal.SIGURG)


def wait_for_stack(cause):
    """Returns once this process has printed one."""
    stderr, (reading, writing) = os.dup(2), os.pipe()
    os.dup2(writing, 2)
    cause()
    os.write(stderr, os.read(reading, 4096))
    os.dup2(stderr, 2)


def ask_for_stack():
    # A thread that has only just started may not be listening yet.
    time.sleep(0.3)
    wait_for_stack(lambda: ask(os.getpid()))
