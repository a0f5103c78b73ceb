"""Tells each `firstfault run --probe` above this process that the probe has reached it."""

import _socket
import contextlib
import os

# The names of their sockets. That it is set at all is what firstfault.pth looks for.
VARIABLE = "FIRSTFAULT_PROBE_RUNS"


def announce() -> None:
    for name in filter(None, os.environ.get(VARIABLE, "").split(":")):
        # On another host, or once that run has ended, nobody listens.
        with contextlib.suppress(OSError):
            sender = _socket.socket(_socket.AF_UNIX, _socket.SOCK_DGRAM)
            with contextlib.closing(sender):
                sender.sendto(b"%d" % os.getpid(), _socket.MSG_DONTWAIT, "\0" + name)
