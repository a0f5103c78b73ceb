"""How ranks hear of each other's times, with no collective and no wait in the job's own thread."""

from __future__ import annotations

import _socket
import atexit
import contextlib
import os
import struct
from typing import Any, NamedTuple

from firstfault.parts import PACE
from firstfault.steps import store

_NEIGHBOURS = 3
# Hosts share these places in the store. It is a prime, since their first ranks are evenly spaced.
_SLOTS = 11
# Hosts come to the store at different times, so each leaves its last few windows there.
_WINDOWS_KEPT = 3


class Times(NamedTuple):
    """One window's, in milliseconds a step."""

    window: float
    # Only ranks with as many weights do the same work. A pipeline's stages do not.
    weights: float
    rank: float
    step: float
    own_low: float
    own: float
    own_high: float
    loading_low: float
    loading: float
    loading_high: float

    def compares_with(self, other: Times) -> bool:
        return self[:2] == other[:2] and self.rank != other.rank


_PACKED = struct.Struct(f"<{len(Times._fields)}d")


def _unpack(data: bytes) -> list[Times]:
    return [] if len(data) % _PACKED.size else [Times(*it) for it in _PACKED.iter_unpack(data)]


def _address(rank: int) -> str:
    job = os.environ.get("MASTER_PORT") or f"parent {os.getppid()}"
    master, node = os.environ.get("MASTER_ADDR", "")[-40:], os.environ.get("GROUP_RANK", "")[:8]
    return f"\0firstfault pace {os.getuid()} {master} {job} {node} {rank}"


class Neighbours:
    """The nearest ranks on this host, by datagrams."""

    def __init__(self, rank: int) -> None:
        self._rank = rank
        self._socket = _socket.socket(_socket.AF_UNIX, _socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        atexit.register(self._socket.close)
        self._socket.bind(_address(rank))

    def tell(self, own: Times) -> bool:
        """Returns whether this is the first rank of its host."""
        first = True
        for peer in range(max(0, self._rank - _NEIGHBOURS), self._rank + _NEIGHBOURS + 1):
            # Nobody listens for a rank that is on another host.
            with contextlib.suppress(OSError):
                if peer != self._rank:
                    self._socket.sendto(_PACKED.pack(*own), _address(peer))
                    first &= peer > self._rank
        return first

    def hear(self, own: Times) -> list[Times]:
        heard = []
        with contextlib.suppress(OSError):
            for _ in range(8 * _NEIGHBOURS):
                heard += _unpack(self._socket.recv(_PACKED.size))
        return [it for it in heard if own.compares_with(it)]


class OtherHosts:
    """The first ranks of other hosts, by the store in which the job's ranks met."""

    def __init__(self) -> None:
        # The job's thread replaces the first, and takes the second.
        self._own: list[Times] = []
        self.heard: tuple[Times, list[Times]] | None = None
        self._told = self._compared = 0.0
        self._slots: list[str] = []

    def tell(self, own: Times) -> None:
        self._own = [*self._own, own][-_WINDOWS_KEPT:]

    def visit(self) -> None:
        if self._own and self._own[-1].window > self._compared:
            store.start_errand(self._exchange, PACE)

    def _exchange(self, keys: Any) -> None:
        own, compared = self._own, self._compared
        latest = own[-1]
        # If a call fails, it is not made again for this window.
        self._compared = latest.window
        if not self._slots:
            # To get a key that nobody has read or set would wait for it.
            slots = [f"{latest.weights:.0f}/{i}" for i in range(_SLOTS)]
            for slot in slots:
                store.read(keys, slot)
            self._slots = slots
        if latest.window > self._told:
            packed = b"".join(_PACKED.pack(*it) for it in own)
            keys.set(self._slots[int(latest.rank) % _SLOTS], packed)
            self._told = latest.window
            # The others write now too, so their times are read at the next visit.
            if len(own) == 1 or own[-2].window <= compared:
                self._compared = compared
                return
        heard = [it for value in keys.multi_get(self._slots) for it in _unpack(value)]
        for times in reversed(own):
            peers = [it for it in heard if times.compares_with(it)]
            if peers and times.window > compared:
                self.heard = times, peers
                break
