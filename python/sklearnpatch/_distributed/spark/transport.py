"""Messages between a fit's tasks.

Spark's `allGather` takes a second, whatever it carries. So it carries only the few messages that
are pickles, without their arrays. Those arrays, and all other messages, cross direct connections as
raw numbers.

An executor exits if its task is killed inside `allGather`, as happens when another task fails. So
tasks wait for each other on the direct connections, and call it only once all are ready.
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

from ..common.agent import Job, set_outcome, start_thread
from ..common.channels import Channel
from ..common.errors import JobCancelledError, LinkError, timeout_message
from .connections import ConnectionManager, SocketAddress
from .heartbeat import Heartbeat

Message = tuple[Any, ...]
"""An integer, followed by arrays."""
Check = Callable[[], None]
"""A function that is called repeatedly during a wait, and raises to end it."""

_EMPTY = np.empty(0, np.uint8)
_ALIGNMENT = 64
_MESSAGE_DTYPES = (np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.int32))
_END_OF_MESSAGES = -1
# Tasks leave an `allGather` up to a second apart.
_GATHER_SKEW_SECONDS = 1.5
# Enough for a new Python process to make its imports.
_STARTUP_SECONDS = 30


class _Purpose(enum.IntEnum):
    COMMANDS = 0
    ALLREDUCE = 1
    HEARTBEAT = 2


class _Command(enum.IntEnum):
    STOP = 0
    PICKLE = 1
    ARRAYS = 2


class _Header(NamedTuple):
    """A pickle, and the sizes of its out-of-band buffers."""

    pickled: bytes
    sizes: list[int]


class StallError(Exception):
    """A wait timed out. Not a TimeoutError, which is an OSError and so would become a LinkError."""


class Transport:
    """One task's connections to the other tasks, which are numbered by their partition IDs."""

    def __init__(self, context: Any, secret: bytes, timeout: float) -> None:
        self.task: int = context.partitionId()
        addresses = [info.address for info in context.getTaskInfos()]
        self.names = [
            f"executor {address}" + f", task {task}" * (addresses.count(address) > 1)
            for task, address in enumerate(addresses)
        ]
        self.coordinator = self.task
        self.timeout = timeout
        self._context = context
        self._channels: dict[tuple[int, _Purpose], Channel] = {}
        machines = [address.rpartition(":")[0].strip("[]") for address in addresses]
        machine = machines[self.task]
        self.tasks_on_machine = machines.count(machine)
        self._connections = (
            ConnectionManager(machine, self.task, secret) if len(addresses) > 1 else None
        )
        self._gathered_at = -math.inf
        # The addresses are exchanged while the rows load.
        self._listeners = (
            self._start_gather(self._connections.address) if self._connections else None
        )
        self.heartbeat = Heartbeat()
        for task in [0] if self.task else self.followers:
            self.heartbeat.sync_with(partial(self._exchange_heartbeat, task))

    @property
    def followers(self) -> list[int]:
        """All tasks but the coordinator."""
        return [task for task in range(len(self.names)) if task != self.coordinator]

    def gather(self, sort_key: int, value: Any) -> list[Any] | None:
        """Make the task with the lowest `sort_key` the coordinator, and send it every task's value.

        Returns the values on the coordinator, and None on the others.
        """
        if self._connections is None:
            return [value]
        header, payload = _serialize(value)
        self.coordinator = self._elect(sort_key)
        headers = self._all_gather(header)
        if self.task != self.coordinator:
            self._send(self.coordinator, payload)
            return None
        return [
            value if task == self.task else self._deserialize(task, header)
            for task, header in enumerate(headers)
        ]

    def send_commands(self, commands: dict[int, Any]) -> None:
        """Send these tasks a pickled command each. An empty dict tells all tasks to stop."""
        serialized = {task: _serialize(command) for task, command in commands.items()}
        kind = _Command.PICKLE if commands else _Command.STOP
        for task in self.followers:
            self._send(task, np.array([kind], np.int64))
        if commands:
            self._all_gather({task: header for task, (header, _) in serialized.items()})
            for task, (_, payload) in serialized.items():
                self._send(task, payload)

    def send_array_command(self, task: int, command: list[Message]) -> None:
        """Send a command that needs no pickle, and so saves an `allGather`."""
        self._send(task, np.array([_Command.ARRAYS], np.int64))
        for message in (*command, None):
            self._send_message(task, message)

    def commands(self, max_bytes: int) -> Iterator[Any]:
        """Yield the coordinator's commands for this task, until it says to stop."""
        while kind := self._receive(self.coordinator, (1,), np.int64)[0]:
            if kind == _Command.ARRAYS:
                yield list(
                    self.messages_from(
                        self.coordinator, max_bytes, self._deadline(self.coordinator)
                    )
                )
            elif header := self._all_gather(None)[self.coordinator].get(self.task):
                yield self._deserialize(self.coordinator, header)

    def send(self, message: Message | None) -> None:
        """Send the coordinator a message, or None when a command is done."""
        self._send_message(self.coordinator, message)

    def _send_message(self, task: int, message: Message | None) -> None:
        number, *arrays = (_END_OF_MESSAGES,) if message is None else message
        self._send(task, np.array([number, len(arrays)], np.int64))
        for array in arrays:
            shape = (*array.shape, 0)[:2]
            array_header = [_MESSAGE_DTYPES.index(array.dtype), array.ndim, *shape]
            self._send(task, np.array(array_header, np.int64))
            self._send(task, np.ascontiguousarray(array))

    def messages_from(self, task: int, max_bytes: int, check: Check) -> Iterator[Message]:
        """Yield a task's messages until it sends None. Refuses an array of over `max_bytes`."""

        def receive_array() -> NDArray[Any]:
            kind, dimensions, *shape = self._receive(task, (4,), np.int64, check).tolist()
            shape = shape[:dimensions]
            if not (
                0 <= kind < len(_MESSAGE_DTYPES)
                and dimensions in (1, 2)
                and min(shape) >= 0
                and math.prod(shape) * _MESSAGE_DTYPES[kind].itemsize <= max_bytes
            ):
                raise LinkError(f"{self.names[task]} announced an array of shape {shape}")
            return self._receive(task, shape, _MESSAGE_DTYPES[kind], check)

        while True:
            number, count = self._receive(task, (2,), np.int64, check).tolist()
            if number == _END_OF_MESSAGES:
                return
            yield number, *[receive_array() for _ in range(count)]

    def exchange_for_allreduce(
        self, task: int, outgoing: memoryview, incoming: memoryview, job: Job
    ) -> None:
        deadline = self._deadline(task)

        def check() -> None:
            job.check()
            deadline()

        self._exchange(task, _Purpose.ALLREDUCE, outgoing, incoming, check)

    def require_progress(self, grace: float) -> None:
        """Raise StallError if no task has made progress for the timeout plus `grace`."""
        if time.monotonic() > self.heartbeat.last_progress + self.timeout + grace:
            raise self._stall(self.names[self.task])

    def prepare_to_fail(self) -> None:
        """Wait until no other task can be inside `allGather`."""
        if self._listeners:
            wait([self._listeners], min(self.timeout, _STARTUP_SECONDS))
        time.sleep(max(0, self._gathered_at + _GATHER_SKEW_SECONDS - time.monotonic()))

    def close(self) -> None:
        self.heartbeat.stopped.set()
        if self._connections:
            self._connections.close()

    def _elect(self, sort_key: int) -> int:
        """Return the task with the lowest key. Task 0 replies only once it has all the keys."""
        if self.task:
            self._send(0, np.array([sort_key], np.int64))
            return int(self._receive(0, (1,), np.int64)[0])
        others = range(1, len(self.names))
        keys = [sort_key, *(int(self._receive(task, (1,), np.int64)[0]) for task in others)]
        coordinator = keys.index(min(keys))
        for task in others:
            self._send(task, np.array([coordinator], np.int64))
        return coordinator

    def _exchange_heartbeat(self, task: int, count: int) -> int:
        def check() -> None:
            if self.heartbeat.stopped.is_set():
                raise JobCancelledError

        sent, received = np.array([count], np.int64), np.empty(1, np.int64)
        self._exchange(task, _Purpose.HEARTBEAT, _bytes_of(sent), _bytes_of(received), check)
        return int(received[0])

    def _deserialize(self, task: int, header: _Header) -> Any:
        starts = _starts(header.sizes)
        payload = self._receive(task, (starts[-1],), np.uint8)
        arrays = [
            payload[start : start + size] for start, size in zip(starts, header.sizes, strict=False)
        ]
        return pickle.loads(header.pickled, buffers=arrays)

    def _send(self, task: int, values: NDArray[Any]) -> None:
        self._exchange(
            task, _Purpose.COMMANDS, _bytes_of(values), _EMPTY.data, self._deadline(task)
        )

    def _receive(
        self, task: int, shape: Any, dtype: Any, check: Check | None = None
    ) -> NDArray[Any]:
        values = np.empty(shape, dtype)
        check = check or self._deadline(task)
        self._exchange(task, _Purpose.COMMANDS, _EMPTY.data, _bytes_of(values), check)
        return values

    def _exchange(
        self, task: int, purpose: _Purpose, outgoing: memoryview, incoming: memoryview, check: Check
    ) -> None:
        assert self._connections
        assert self._listeners
        try:
            if (task, purpose) not in self._channels:
                address: SocketAddress = self._await_gather(self._listeners)[task]
                self._channels[task, purpose] = self._connections.open(
                    task, address, purpose, check
                )
            self._channels[task, purpose].exchange(outgoing, incoming, check)
        except OSError as error:
            ends = f"{self.names[self.task]} cannot talk to {self.names[task]}"
            raise LinkError(f"{ends}: {error}") from None

    def _deadline(self, task: int) -> Check:
        started = time.monotonic()

        def check() -> None:
            if time.monotonic() > max(started, self.heartbeat.last_progress) + self.timeout:
                raise self._stall(self.names[task])

        return check

    def _stall(self, awaited: str) -> StallError:
        return StallError(timeout_message(self.timeout, awaited))

    def _all_gather(self, value: Any) -> list[Any]:
        return self._await_gather(self._start_gather(value))

    def _start_gather(self, value: Any) -> "Future[list[str]]":
        received: Future[list[str]] = Future()
        sent = base64.b64encode(pickle.dumps(value)).decode()

        def gather() -> Any:
            texts = self._context.allGather(sent)
            self._gathered_at = time.monotonic()
            return texts

        start_thread("sklearnpatch-gather", set_outcome, received, gather)
        return received

    def _await_gather(self, received: "Future[list[str]]") -> list[Any]:
        """Wait with the fit's timeout, since Spark's own for `allGather` is a year."""
        if not wait([received], min(self.timeout, threading.TIMEOUT_MAX)).done:
            others = (name for task, name in enumerate(self.names) if task != self.task)
            raise self._stall(" or ".join(others))
        return [pickle.loads(base64.b64decode(text)) for text in received.result()]


def _bytes_of(values: NDArray[Any]) -> memoryview:
    return values.reshape(-1).view(np.uint8).data


def _starts(sizes: list[int]) -> list[int]:
    """Return the aligned offsets of buffers of these sizes, and last their total size."""
    starts: list[int] = np.cumsum([0, *(size + -size % _ALIGNMENT for size in sizes)]).tolist()
    return starts


def _serialize(value: Any) -> tuple[_Header, NDArray[np.uint8]]:
    buffers: list[pickle.PickleBuffer] = []
    pickled = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    arrays = [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]
    sizes = [len(array) for array in arrays]
    starts = _starts(sizes)
    payload = np.zeros(starts[-1], np.uint8)
    for start, array in zip(starts, arrays, strict=False):
        payload[start : start + len(array)] = array
    return _Header(pickled, sizes), payload
