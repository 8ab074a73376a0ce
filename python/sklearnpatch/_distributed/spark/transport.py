"""How a fit's tasks talk.

Spark's `allGather` takes a second, whatever it carries. So it gets only the few messages that are
pickles, and without their arrays. Those, and all else, cross direct connections as bare numbers.

An executor exits if its task is killed inside `allGather`, as when another task fails. So tasks
wait for each other on the connections, and call it only once all are ready.
"""

import base64
import enum
import math
import pickle
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from ..common.agent import Job
from ..common.channels import Channel
from ..common.errors import AbandonedError, LinkError
from .connections import Address, Switchboard
from .heartbeat import Pulse

News = tuple[Any, ...]
"""An integer, and then arrays."""
Check = Callable[[], None]
"""Is called during a wait, and raises to end it."""

_NOTHING = np.empty(0, np.uint8)
_ALIGNMENT = 64
_NEWS_DTYPES = (np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.int32))
_NO_MORE = -1
# Tasks leave an `allGather` up to a second apart.
_PARTING_SECONDS = 1.5
# Enough for a new Python process to make its imports.
_MEETING_SECONDS = 30


class _Purpose(enum.IntEnum):
    ORDERS = 0
    SUMS = 1
    PULSE = 2


class _Order(enum.IntEnum):
    DISMISSAL = 0
    PICKLE = 1
    NUMBERS = 2


class _Label(NamedTuple):
    """A pickle, and the sizes of the arrays that were left out of it."""

    pickled: bytes
    sizes: list[int]


class StallError(Exception):
    """A wait has reached its deadline. A TimeoutError would pass for a connection's failure."""


class Post:
    def __init__(self, context: Any, secret: bytes, timeout: float) -> None:
        self.task: int = context.partitionId()
        places = [info.address for info in context.getTaskInfos()]
        self.names = [
            f"executor {place}" + f", task {task}" * (places.count(place) > 1)
            for task, place in enumerate(places)
        ]
        self.lead = self.task
        self.timeout = timeout
        self._context = context
        self._channels: dict[tuple[int, _Purpose], Channel] = {}
        hosts = [place.rpartition(":")[0].strip("[]") for place in places]
        host = hosts[self.task]
        self.tasks_on_host = hosts.count(host)
        self._board = Switchboard(host, self.task, secret) if len(places) > 1 else None
        self._gathered_at = -math.inf
        # The addresses are exchanged while the rows load.
        self._meeting = self._start_gather(self._board.address) if self._board else None
        self.pulse = Pulse()
        for task in [0] if self.task else self.followers:
            self.pulse.share(partial(self._swap_pulse, task))

    @property
    def followers(self) -> list[int]:
        return [task for task in range(len(self.names)) if task != self.lead]

    def gather(self, seniority: int, value: Any) -> list[Any] | None:
        """The task of the lowest `seniority` becomes the lead, and alone gets all the values."""
        if self._board is None:
            return [value]
        label, bulk = _wrap(value)
        self.lead = self._elect(seniority)
        labels = self._all_gather(label)
        if self.task != self.lead:
            self._send(self.lead, bulk)
            return None
        return [
            value if task == self.task else self._unwrap(task, label)
            for task, label in enumerate(labels)
        ]

    def give_orders(self, orders: dict[int, Any]) -> None:
        """To some followers. None at all dismisses them."""
        wrapped = {task: _wrap(order) for task, order in orders.items()}
        kind = _Order.PICKLE if orders else _Order.DISMISSAL
        for task in self.followers:
            self._send(task, np.array([kind], np.int64))
        if orders:
            self._all_gather({task: label for task, (label, _) in wrapped.items()})
            for task, (_, bulk) in wrapped.items():
                self._send(task, bulk)

    def give_numbers(self, task: int, order: list[News]) -> None:
        """An order that needs no pickle, and so saves a second."""
        self._send(task, np.array([_Order.NUMBERS], np.int64))
        for news in (*order, None):
            self._tell(task, news)

    def orders(self, max_bytes: int) -> Iterator[Any]:
        while kind := self._receive(self.lead, (1,), np.int64)[0]:
            if kind == _Order.NUMBERS:
                yield list(self.news_from(self.lead, max_bytes, self._deadline(self.lead)))
            elif label := self._all_gather(None)[self.lead].get(self.task):
                yield self._unwrap(self.lead, label)

    def tell(self, news: News | None) -> None:
        """Tell the lead; None once an order is done."""
        self._tell(self.lead, news)

    def _tell(self, task: int, news: News | None) -> None:
        number, *arrays = (_NO_MORE,) if news is None else news
        self._send(task, np.array([number, len(arrays)], np.int64))
        for array in arrays:
            shape = (*array.shape, 0)[:2]
            form = [_NEWS_DTYPES.index(array.dtype), array.ndim, *shape]
            self._send(task, np.array(form, np.int64))
            self._send(task, np.ascontiguousarray(array))

    def news_from(self, task: int, max_bytes: int, check: Check) -> Iterator[News]:
        def receive_array() -> NDArray[Any]:
            kind, dimensions, *shape = self._receive(task, (4,), np.int64, check).tolist()
            shape = shape[:dimensions]
            if not (
                0 <= kind < len(_NEWS_DTYPES)
                and dimensions in (1, 2)
                and min(shape) >= 0
                and math.prod(shape) * _NEWS_DTYPES[kind].itemsize <= max_bytes
            ):
                raise LinkError(f"{self.names[task]} announced an array of shape {shape}")
            return self._receive(task, shape, _NEWS_DTYPES[kind], check)

        while True:
            number, count = self._receive(task, (2,), np.int64, check).tolist()
            if number == _NO_MORE:
                return
            yield number, *[receive_array() for _ in range(count)]

    def swap_sums(self, task: int, outgoing: memoryview, incoming: memoryview, job: Job) -> None:
        deadline = self._deadline(task)

        def check() -> None:
            job.check()
            deadline()

        self._swap(task, _Purpose.SUMS, outgoing, incoming, check)

    def require_progress(self, grace: float) -> None:
        """For a task that waits on nothing but its own work."""
        if time.monotonic() > self.pulse.last_progress + self.timeout + grace:
            raise self._stall(self.names[self.task])

    def prepare_to_fail(self) -> None:
        """Wait until no other task can be inside `allGather`."""
        if self._meeting:
            wait([self._meeting], min(self.timeout, _MEETING_SECONDS))
        time.sleep(max(0, self._gathered_at + _PARTING_SECONDS - time.monotonic()))

    def close(self) -> None:
        self.pulse.stopped.set()
        if self._board:
            self._board.close()

    def _elect(self, seniority: int) -> int:
        """Task 0 counts the votes, and so answers only when every task is here."""
        if self.task:
            self._send(0, np.array([seniority], np.int64))
            return int(self._receive(0, (1,), np.int64)[0])
        others = range(1, len(self.names))
        votes = [seniority, *(int(self._receive(task, (1,), np.int64)[0]) for task in others)]
        lead = votes.index(min(votes))
        for task in others:
            self._send(task, np.array([lead], np.int64))
        return lead

    def _swap_pulse(self, task: int, count: int) -> int:
        def check() -> None:
            if self.pulse.stopped.is_set():
                raise AbandonedError

        said, heard = np.array([count], np.int64), np.empty(1, np.int64)
        self._swap(task, _Purpose.PULSE, _bytes_of(said), _bytes_of(heard), check)
        return int(heard[0])

    def _unwrap(self, task: int, label: _Label) -> Any:
        starts = _starts(label.sizes)
        bulk = self._receive(task, (starts[-1],), np.uint8)
        arrays = [
            bulk[start : start + size] for start, size in zip(starts, label.sizes, strict=False)
        ]
        return pickle.loads(label.pickled, buffers=arrays)

    def _send(self, task: int, values: NDArray[Any]) -> None:
        self._swap(task, _Purpose.ORDERS, _bytes_of(values), _NOTHING.data, self._deadline(task))

    def _receive(
        self, task: int, shape: Any, dtype: Any, check: Check | None = None
    ) -> NDArray[Any]:
        values = np.empty(shape, dtype)
        check = check or self._deadline(task)
        self._swap(task, _Purpose.ORDERS, _NOTHING.data, _bytes_of(values), check)
        return values

    def _swap(
        self, task: int, purpose: _Purpose, outgoing: memoryview, incoming: memoryview, check: Check
    ) -> None:
        assert self._board
        assert self._meeting
        try:
            if (task, purpose) not in self._channels:
                address: Address = self._await_gather(self._meeting)[task]
                self._channels[task, purpose] = self._board.open(task, address, purpose, check)
            self._channels[task, purpose].swap(outgoing, incoming, check)
        except OSError as error:
            ends = f"{self.names[self.task]} cannot talk to {self.names[task]}"
            raise LinkError(f"{ends}: {error}") from None

    def _deadline(self, task: int) -> Check:
        started = time.monotonic()

        def check() -> None:
            if time.monotonic() > max(started, self.pulse.last_progress) + self.timeout:
                raise self._stall(self.names[task])

        return check

    def _stall(self, awaited: str) -> StallError:
        return StallError(f"the fit made no progress for {self.timeout:g} s, waiting for {awaited}")

    def _all_gather(self, value: Any) -> list[Any]:
        return self._await_gather(self._start_gather(value))

    def _start_gather(self, value: Any) -> "Future[list[str]]":
        heard: Future[list[str]] = Future()
        said = base64.b64encode(pickle.dumps(value)).decode()

        def gather() -> None:
            try:
                texts = self._context.allGather(said)
                self._gathered_at = time.monotonic()
                heard.set_result(texts)
            except BaseException as error:  # noqa: BLE001
                heard.set_exception(error)

        threading.Thread(target=gather, name="sklearnpatch-gather", daemon=True).start()
        return heard

    def _await_gather(self, heard: "Future[list[str]]") -> list[Any]:
        """Spark's own deadline for it is a year."""
        if not wait([heard], min(self.timeout, threading.TIMEOUT_MAX)).done:
            others = (name for task, name in enumerate(self.names) if task != self.task)
            raise self._stall(" or ".join(others))
        return [pickle.loads(base64.b64decode(text)) for text in heard.result()]


def _bytes_of(values: NDArray[Any]) -> memoryview:
    return values.reshape(-1).view(np.uint8).data


def _starts(sizes: list[int]) -> list[int]:
    starts: list[int] = np.cumsum([0, *(size + -size % _ALIGNMENT for size in sizes)]).tolist()
    return starts


def _wrap(value: Any) -> tuple[_Label, NDArray[np.uint8]]:
    buffers: list[pickle.PickleBuffer] = []
    pickled = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    arrays = [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]
    sizes = [len(array) for array in arrays]
    starts = _starts(sizes)
    bulk = np.zeros(starts[-1], np.uint8)
    for start, array in zip(starts, arrays, strict=False):
        bulk[start : start + len(array)] = array
    return _Label(pickled, sizes), bulk
