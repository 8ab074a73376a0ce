"""Allreduce over all ranks, built from exchanges between pairs of them."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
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
# Below this size, latency dominates a message's time, so halving would only add messages.
_HALVED_BYTES = 1 << 17


class Link(Protocol):
    """A rank's connections to the other ranks."""

    def exchange(self, rank: int, outgoing: memoryview, incoming: memoryview) -> None:
        """Like `Channel.exchange`, but raises LinkError. The caller sets no timeout."""


@dataclass
class WorkerMetrics:
    """A worker's time (in seconds) and traffic. `busy` includes `exchanging` and `reading`."""

    busy: float = 0
    exchanging: float = 0
    reading: float = 0
    exchanges: int = 0
    bytes_sent: int = 0

    @property
    def computing(self) -> float:
        return max(0, self.busy - self.exchanging - self.reading)


class Collective:
    """Allreduce by recursive halving and doubling (Rabenseifner's algorithm).

    A rank sends less than twice the buffer's size, in at most 2 log2(ranks) messages.
    """

    def __init__(self, link: Link, rank: int, ranks: int, metrics: WorkerMetrics) -> None:
        self.rank, self.ranks = rank, ranks
        self._link = link
        self._metrics = metrics
        # Reused, because faulting in fresh pages would cost more than the exchange.
        self._receive_buffer = np.empty(0, np.uint8)
        self.executor = ThreadPoolExecutor(1, "sklearnpatch-allreduce")

    def reduce(self, reduction: int, buffer: Any) -> None:
        """Reduce the buffer in place over all ranks. Every rank gets the same bits."""
        if self.ranks > 1:
            self._wait(partial(self._reduce, reduction, buffer))

    def start_reduce(self, reduction: int, buffer: Any) -> Callable[[], None]:
        """Reduce in another thread. Call the function returned before any other allreduce."""
        return partial(self._wait, self.executor.submit(self._reduce, reduction, buffer).result)

    def _wait(self, finish: Callable[[], None]) -> None:
        started = time.perf_counter()
        finish()
        self._metrics.exchanges += 1
        self._metrics.exchanging += time.perf_counter() - started

    def _reduce(self, reduction: int, buffer: Any) -> None:
        dtype, operation = _REDUCTIONS[reduction]
        values: NDArray[Any] = np.frombuffer(buffer, dtype)
        # A rank past the largest power of two hands its values to a partner below that, and gets
        # the result back from it.
        paired = 1 << self.ranks.bit_length() - 1
        partner = self.rank ^ paired
        empty = values[:0]
        if self.rank >= paired:
            self._exchange(partner, values, empty)
            self._exchange(partner, empty, values)
        else:
            if partner < self.ranks:
                self._merge(partner, empty, values, operation)
            self._combine(values, operation, paired // 2)
            if partner < self.ranks:
                self._exchange(partner, values, empty)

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
        self._exchange(peer, mine, theirs)

    def _merge(
        self, peer: int, outgoing: NDArray[Any], values: NDArray[Any], operation: _Operation
    ) -> None:
        """Send `outgoing`, and combine what the peer sends into `values`.

        The lower rank's values are the first operand, because max(0.0, -0.0) depends on the order.
        """
        if len(self._receive_buffer) < values.nbytes:
            self._receive_buffer = np.empty(values.nbytes, np.uint8)
        others = self._receive_buffer[: values.nbytes].view(values.dtype)
        self._exchange(peer, outgoing, others)
        with np.errstate(invalid="ignore"):
            operation(*((values, others) if self.rank < peer else (others, values)), out=values)

    def _exchange(self, peer: int, outgoing: NDArray[Any], incoming: NDArray[Any]) -> None:
        self._metrics.bytes_sent += outgoing.nbytes
        self._link.exchange(peer, outgoing.view(np.uint8).data, incoming.view(np.uint8).data)
