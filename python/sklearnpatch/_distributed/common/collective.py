"""Reductions over all ranks, from messages between pairs of them."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from sklearnpatch import _native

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
    """A rank's way to the others."""

    def swap(self, rank: int, outgoing: memoryview, incoming: memoryview) -> None:
        """As `Channel.swap`, but raises LinkError. The deadline is the lead's."""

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
        # It is kept, since fresh pages would cost more than the exchange.
        self._room = np.empty(0, np.uint8)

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
        nothing = values[:0]
        if self.rank >= paired:
            self._swap(twin, values, nothing)
            self._swap(twin, nothing, values)
        else:
            if twin < self.ranks:
                self._merge(twin, nothing, values, operation)
            self._combine(values, operation, paired // 2)
            if twin < self.ranks:
                self._swap(twin, values, nothing)
        self._effort.exchanges += 1
        self._effort.exchanging += time.perf_counter() - started

    def _combine(self, values: NDArray[Any], operation: _Operation, distance: int) -> None:
        if distance == 0:
            return
        peer = self.rank ^ distance
        if distance == 1 or values.nbytes < _HALVED_BYTES:
            self._merge(peer, values, values, operation)
            self._combine(values, operation, distance // 2)
            return
        halves = np.array_split(values, 2)
        mine, theirs = halves if self.rank < peer else reversed(halves)
        self._merge(peer, theirs, mine, operation)
        self._combine(mine, operation, distance // 2)
        self._swap(peer, mine, theirs)

    def _merge(
        self, peer: int, outgoing: NDArray[Any], values: NDArray[Any], operation: _Operation
    ) -> None:
        """The lower rank's come first, since the maximum of the two zeros depends on that."""
        if len(self._room) < values.nbytes:
            self._room = np.empty(values.nbytes, np.uint8)
        others = self._room[: values.nbytes].view(values.dtype)
        self._swap(peer, outgoing, others)
        with np.errstate(invalid="ignore"):
            operation(*((values, others) if self.rank < peer else (others, values)), out=values)

    def _swap(self, peer: int, outgoing: NDArray[Any], incoming: NDArray[Any]) -> None:
        assert self._link
        self._effort.bytes_sent += outgoing.nbytes
        self._link.swap(peer, outgoing.view(np.uint8).data, incoming.view(np.uint8).data)
