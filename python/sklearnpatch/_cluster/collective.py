"""Reductions over all ranks, from messages between pairs of them."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .errors import LinkError

_Operation = Callable[..., Any]
_REDUCTIONS: dict[int, tuple[type, _Operation]] = {
    _native.SUM_INT64: (np.int64, np.add),
    _native.SUM_FLOAT64: (np.float64, np.add),
    _native.MAX_FLOAT64: (np.float64, np.maximum),
    _native.OR_BYTES: (np.uint8, np.bitwise_or),
}
# Below this, a message's time is its latency, and halving it would only add messages.
_HALVED_BYTES = 1 << 17


class Link(Protocol):
    """Messages between two ranks arrive in order."""

    def send(self, rank: int, message: bytes) -> None:
        """Never waits for the receiver."""

    def receive(self, rank: int) -> Any:
        """Return a buffer, or raise once the sender is gone or overdue."""

    def close(self) -> None: ...


@dataclass
class Effort:
    """What a worker has spent on a fit. Times are in seconds, and `busy` includes the next two."""

    busy: float = 0
    exchanging: float = 0
    reading: float = 0
    exchanges: int = 0
    bytes_sent: int = 0

    @property
    def computing(self) -> float:
        return max(0, self.busy - self.exchanging - self.reading)


class Collective:
    """Recursive halving and doubling (Rabenseifner): a rank sends under twice the values' bytes,
    in at most 2 log2(ranks) messages."""

    def __init__(self, link: Link | None, rank: int, ranks: int, effort: Effort) -> None:
        self.rank, self.ranks = rank, ranks
        self._link = link
        self._effort = effort

    def reduce(self, how: int, buffer: Any) -> None:
        """Replace the values by all ranks' together. Every rank gets the same bits."""
        if self.ranks == 1:
            return
        started = time.perf_counter()
        dtype, operation = _REDUCTIONS[how]
        values: NDArray[Any] = np.frombuffer(buffer, dtype)
        # Ranks past the last power of two hand their values to one below it.
        paired = 1 << self.ranks.bit_length() - 1
        twin = self.rank ^ paired
        if self.rank >= paired:
            self._send(twin, values)
            values[:] = self._receive(twin, values)
        else:
            if twin < self.ranks:
                self._merge(twin, values, operation)
            self._combine(values, operation, paired // 2)
            if twin < self.ranks:
                self._send(twin, values)
        self._effort.exchanges += 1
        self._effort.exchanging += time.perf_counter() - started

    def _combine(self, values: NDArray[Any], operation: _Operation, distance: int) -> None:
        if distance == 0:
            return
        peer = self.rank ^ distance
        if distance == 1 or values.nbytes < _HALVED_BYTES:
            self._send(peer, values)
            self._merge(peer, values, operation)
            self._combine(values, operation, distance // 2)
            return
        halves = np.array_split(values, 2)
        mine, theirs = halves if self.rank < peer else reversed(halves)
        self._send(peer, theirs)
        self._merge(peer, mine, operation)
        self._combine(mine, operation, distance // 2)
        self._send(peer, mine)
        theirs[:] = self._receive(peer, theirs)

    def _merge(self, peer: int, values: NDArray[Any], operation: _Operation) -> None:
        """The lower rank's come first, since the maximum of the two zeros depends on that."""
        others = self._receive(peer, values)
        with np.errstate(invalid="ignore"):
            operation(*((values, others) if self.rank < peer else (others, values)), out=values)

    def _send(self, peer: int, values: NDArray[Any]) -> None:
        assert self._link
        self._effort.bytes_sent += values.nbytes
        self._link.send(peer, values.tobytes())

    def _receive(self, peer: int, like: NDArray[Any]) -> NDArray[Any]:
        assert self._link
        message = memoryview(self._link.receive(peer))
        if message.nbytes != like.nbytes:
            raise LinkError(f"rank {peer} sent {message.nbytes} bytes, not {like.nbytes}")
        return np.frombuffer(message, like.dtype)
