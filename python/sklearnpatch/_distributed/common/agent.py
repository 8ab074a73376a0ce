"""A worker's side of one fit: it runs the coordinator's jobs, and queues their events.

Each job has its own thread and takes none of the worker's task slots, so concurrent fits never wait
for each other. A Dask worker imports this module in its event loop, so it must not import
scikit-learn.
"""

import copy
import enum
import pickle
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from .collective import WorkerMetrics
from .errors import JobCancelledError
from .scratch import ScratchFolder

Result = TypeVar("Result")

# `Job.send` blocks while this many bytes of events are queued. A reply carries about as many.
_BACKLOG_BYTES = 16 << 20
# A reply waits up to this long for events.
_REPLY_SECONDS = 0.25


Address = Any
"""Identifies a worker within its cluster: a Dask worker's address, or a Spark task's number."""


class Host(Protocol):
    """The process in which an agent runs: a Dask worker, a Spark task or the user's own."""

    address: Address
    name: str
    """For messages."""
    threads: int | None
    scratch: Path
    connections: Any
    """Its `links.Connections`, or None if it is the only worker."""

    def free_memory(self) -> int:
        """Return how many more bytes a fit may allocate."""


JobFunction = Callable[["Job"], Any]


class Request(NamedTuple):
    """What the coordinator asks of an agent. Jobs are given by their numbers."""

    start: dict[int, JobFunction]
    finish_early: list[int]
    cancel: list[int]


class EventKind(enum.Enum):
    MESSAGE = enum.auto()
    DONE = enum.auto()
    FAILED = enum.auto()


class Event(NamedTuple):
    """A job's message, result or exception."""

    job: int
    kind: EventKind
    encoded: bytes


class Reply(NamedTuple):
    events: list[Event]
    is_busy: bool
    """Whether more events will follow."""
    progress_count: int
    """Increases whenever any job makes progress."""
    metrics: WorkerMetrics


FINAL_REPLY = Reply([], is_busy=False, progress_count=0, metrics=WorkerMetrics())


class Job:
    """A running `JobFunction`'s handle on its agent."""

    def __init__(self, agent: "Agent", number: int) -> None:
        self.agent = agent
        self.number = number
        self.cancel_flag = bytearray(1)
        """One byte, which native code polls as `calls.thread.cancel_flag`."""
        self.should_finish_early = False

    def check(self) -> None:
        """Raise if the coordinator has cancelled the job."""
        if self.cancel_flag[0]:
            raise JobCancelledError

    def note_progress(self) -> None:
        self.agent.progress_count += 1
        self.check()

    def send(self, message: Any) -> None:
        """Queue a message for the coordinator."""
        self.note_progress()
        self.agent.put_event(self, EventKind.MESSAGE, message)


class Agent:
    def __init__(self, host: Host, encode: Callable[[Any], bytes] | None = None) -> None:
        self.host, self._encode = host, encode or pickled
        self.metrics = WorkerMetrics()
        self.busy_since: float | None = None
        self.progress_count = 0
        self.closed = threading.Event()
        self._jobs: dict[int, Job] = {}
        self._events: deque[Event] = deque()
        self._backlog = 0
        self._changed = threading.Condition()
        self._folder: ScratchFolder | None = None

    def folder(self, parent: str | None) -> Path:
        """Return the fit's scratch folder, which is removed when the agent closes."""
        with self._changed:
            if self.closed.is_set():
                raise JobCancelledError
            self._folder = self._folder or ScratchFolder(Path(parent or self.host.scratch))
            self._folder.path.mkdir(parents=True, exist_ok=True)  # A cleaner may have removed it.
            return self._folder.path

    def answer(self, request: Request | None) -> Reply:
        """Carry out a request, and wait briefly for events. None closes the agent."""
        if request is None:
            self.close()
            return FINAL_REPLY
        with self._changed:
            for number, function in request.start.items():
                job = self._jobs[number] = Job(self, number)
                start_thread(f"sklearnpatch-job-{number}", self._run, job, function)
            for number, job in self._jobs.items():
                job.should_finish_early |= number in request.finish_early
                job.cancel_flag[0] |= number in request.cancel
            self._changed.notify_all()
            self._changed.wait_for(self._should_reply, _REPLY_SECONDS)
            taken, size = [], 0
            while self._events and size < _BACKLOG_BYTES:
                taken.append(self._events.popleft())
                size += len(taken[-1].encoded)
            self._backlog -= size
            self._changed.notify_all()
            metrics, since = copy.copy(self.metrics), self.busy_since
            metrics.busy += 0 if since is None else time.perf_counter() - since
            return Reply(taken, bool(self._jobs or self._events), self.progress_count, metrics)

    def _should_reply(self) -> bool:
        has_ending = any(event.kind is not EventKind.MESSAGE for event in self._events)
        return not self._jobs or has_ending or self._backlog >= _BACKLOG_BYTES

    def put_event(self, job: Job, kind: EventKind, value: Any) -> None:
        event = Event(job.number, kind, self._encode(value))
        with self._changed:
            while kind is EventKind.MESSAGE and self._backlog >= _BACKLOG_BYTES:
                job.check()
                self._changed.wait()
            self._events.append(event)
            self._backlog += len(event.encoded)
            if kind is not EventKind.MESSAGE:
                del self._jobs[job.number]
            if kind is not EventKind.MESSAGE or self._backlog >= _BACKLOG_BYTES:
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self.closed.set()
            for job in self._jobs.values():
                job.cancel_flag[0] = 1
            self._changed.notify_all()
            self._events.clear()
            folder, self._folder = self._folder, None
        if folder:
            folder.remove()

    def _run(self, job: Job, function: JobFunction) -> None:
        try:
            self.put_event(job, EventKind.DONE, function(job))
        except BaseException as error:  # noqa: BLE001
            where = "".join(traceback.format_tb(error.__traceback__)[1:])
            error.add_note(f"On {self.host.name}:\n{where}".rstrip())
            self.put_event(job, EventKind.FAILED, error)


def start_thread(name: str, *call: Any) -> None:
    """Run `call` in a daemon thread, with the caller's context variables.

    Dask's functions find their worker through those variables. Unlike a thread of a
    `ThreadPoolExecutor`, one that hangs does not keep the process alive.
    """
    threading.Thread(target=copy_context().run, args=call, name=name, daemon=True).start()


def in_thread(name: str, function: Callable[[], Result]) -> "Future[Result]":
    """Call the function in a thread from `start_thread`, and return its future."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:  # noqa: BLE001
            future.set_exception(error)

    start_thread(name, run)
    return future


def pickled(value: Any) -> bytes:
    """Pickle an exception with its causes, or failing that without them, or as its text.

    It uses cloudpickle, as values may hold classes that only the user's script defines.
    """
    import cloudpickle

    if not isinstance(value, BaseException):
        return bytes(cloudpickle.dumps(value, pickle.HIGHEST_PROTOCOL))
    for _ in range(2):
        with suppress(Exception):
            pickle.loads(data := bytes(cloudpickle.dumps(value)))
            return data
        if cause := value.__cause__ or value.__context__:
            value.add_note(f"It followed {cause!r}")
        value.__cause__ = value.__context__ = None
    return pickle.dumps(RuntimeError("".join(traceback.format_exception_only(value)).rstrip()))
