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
from typing import Any, NamedTuple, Protocol

from sklearnpatch._core.calls import Outcome

from .collective import Link, WorkerMetrics
from .errors import JobCancelledError
from .scratch import ScratchFolder

# `Job.send` blocks while this many bytes of events are queued. A reply carries about as many.
_BACKLOG_BYTES = 16 << 20
# A reply waits up to this long for events.
REPLY_SECONDS = 0.25


Address = Any
"""Identifies a worker within its cluster: a Dask worker's address, or a Spark task's number."""


class Host(Protocol):
    """The process in which an agent runs: a Dask worker, a Spark task or the user's own."""

    address: Address
    name: str
    """For messages."""
    threads: int | None
    scratch: Path

    def free_memory(self) -> int:
        """Return how many more bytes a fit may allocate."""

    def link(self, job: "Job", group_id: str, addresses: list[Address], rank: int) -> Link | None:
        """Return this rank's connections to the other ranks of a process group."""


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
    pickled: bytes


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
    def __init__(self, host: Host, wake: Callable[[], None]) -> None:
        """`wake` is called, on any thread, when an event should be sent without delay."""
        self.host = host
        self.metrics = WorkerMetrics()
        self.outcome: Outcome | None = None
        self.busy_since: float | None = None
        self.progress_count = 0
        self.closed = threading.Event()
        self._wake = wake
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

    def handle(self, request: Request) -> None:
        with self._changed:
            for number, function in request.start.items():
                job = self._jobs[number] = Job(self, number)
                start_thread(f"sklearnpatch-job-{number}", self._run, job, function)
            for number, job in self._jobs.items():
                job.should_finish_early |= number in request.finish_early
                job.cancel_flag[0] |= number in request.cancel
            self._changed.notify_all()

    @property
    def should_reply(self) -> bool:
        with self._changed:
            has_ending = any(event.kind is not EventKind.MESSAGE for event in self._events)
            return not self._jobs or has_ending or self._backlog >= _BACKLOG_BYTES

    def reply(self) -> Reply:
        with self._changed:
            taken, size = [], 0
            while self._events and size < _BACKLOG_BYTES:
                taken.append(self._events.popleft())
                size += len(taken[-1].pickled)
            self._backlog -= size
            self._changed.notify_all()
            metrics, since = copy.copy(self.metrics), self.busy_since
            metrics.busy += 0 if since is None else time.perf_counter() - since
            return Reply(taken, bool(self._jobs or self._events), self.progress_count, metrics)

    def put_event(self, job: Job, kind: EventKind, value: Any) -> None:
        event = Event(
            job.number, kind, pickled_error(value) if kind is EventKind.FAILED else _dumps(value)
        )
        with self._changed:
            while kind is EventKind.MESSAGE and self._backlog >= _BACKLOG_BYTES:
                job.check()
                self._changed.wait()
            self._events.append(event)
            self._backlog += len(event.pickled)
            if kind is not EventKind.MESSAGE:
                del self._jobs[job.number]
            if kind is not EventKind.MESSAGE or self._backlog >= _BACKLOG_BYTES:
                self._wake()

    def close(self) -> None:
        with self._changed:
            self.closed.set()
            self.handle(Request({}, [], list(self._jobs)))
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


def set_outcome(future: "Future[Any]", function: Callable[..., Any], *arguments: Any) -> None:
    """Call the function, and give the future its result or its exception."""
    try:
        future.set_result(function(*arguments))
    except BaseException as error:  # noqa: BLE001
        future.set_exception(error)


def _dumps(value: Any) -> bytes:
    """Use cloudpickle, as values may hold classes that only the user's script defines."""
    import cloudpickle

    pickled: bytes = cloudpickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    return pickled


def pickled_error(error: BaseException) -> bytes:
    """Pickle an exception with its causes, or failing that without them, or as its text."""
    for _ in range(2):
        with suppress(Exception):
            pickled = _dumps(error)
            pickle.loads(pickled)
            return pickled
        if cause := error.__cause__ or error.__context__:
            error.add_note(f"It followed {cause!r}")
        error.__cause__ = error.__context__ = None
    return _dumps(RuntimeError("".join(traceback.format_exception_only(error)).rstrip()))
