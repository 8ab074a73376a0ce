"""One fit's state in one worker: its jobs, each in a thread of its own, and their news.

Jobs take none of the worker's task slots, so fits that run at once never wait for each other. A
worker imports this module in its event loop, so it leaves scikit-learn unloaded.
"""

import copy
import enum
import pickle
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from sklearnpatch._core.calls import Outcome

from .collective import Effort, Link
from .errors import AbandonedError
from .scratch import Folder

# A job waits while this much of its news is untaken, and a reply carries about as much.
_BACKLOG_BYTES = 16 << 20
# A reply waits this long for news.
REPLY_SECONDS = 0.25


class Site(Protocol):
    """The process that a member lives in."""

    name: str
    threads: int | None
    scratch: Path

    def free_memory(self) -> int:
        """The bytes that a fit may still take."""

    def link(self, job: "Job", session: str, names: list[str], rank: int) -> Link | None: ...


Work = Callable[["Job"], Any]


class Request(NamedTuple):
    start: dict[int, Work]
    """By the number of the new job."""
    wind_up: list[int]
    abandon: list[int]


class Kind(enum.Enum):
    TOLD = enum.auto()
    DONE = enum.auto()
    FAILED = enum.auto()


class News(NamedTuple):
    job: int
    kind: Kind
    pickled: bytes


class Reply(NamedTuple):
    news: list[News]
    is_busy: bool
    """Whether there is more news to come."""
    beats: int
    """Grows while any job gets on."""
    effort: Effort


FAREWELL = Reply([], is_busy=False, beats=0, effort=Effort())


class Job:
    def __init__(self, member: "Member", number: int) -> None:
        self.member = member
        self.number = number
        self.abandoned = bytearray(1)
        """As `_calls.thread` takes it."""
        self.should_wind_up = False

    def check(self) -> None:
        if self.abandoned[0]:
            raise AbandonedError

    def beat(self) -> None:
        self.member.beats += 1
        self.check()

    def tell(self, news: Any) -> None:
        self.beat()
        self.member.post(self, Kind.TOLD, news)


class Member:
    def __init__(self, site: Site, wake: Callable[[], None]) -> None:
        """`wake` is called, on any thread, when there is news that should not wait."""
        self.site = site
        self.effort = Effort()
        self.outcome: Outcome | None = None
        self.busy_since: float | None = None
        self.beats = 0
        self.closed = threading.Event()
        self._wake = wake
        self._jobs: dict[int, Job] = {}
        self._news: deque[News] = deque()
        self._backlog = 0
        self._changed = threading.Condition()
        self._folder: Folder | None = None

    def folder(self, parent: str | None) -> Path:
        """A folder of the fit's own, which goes when the member closes."""
        with self._changed:
            if self.closed.is_set():
                raise AbandonedError
            self._folder = self._folder or Folder(Path(parent or self.site.scratch))
            self._folder.path.mkdir(parents=True, exist_ok=True)  # It may have been cleaned away.
            return self._folder.path

    def obey(self, request: Request) -> None:
        with self._changed:
            for number, work in request.start.items():
                job = self._jobs[number] = Job(self, number)
                start_thread(f"sklearnpatch-job-{number}", self._run, job, work)
            for number, job in self._jobs.items():
                job.should_wind_up |= number in request.wind_up
                job.abandoned[0] |= number in request.abandon
            self._changed.notify_all()

    @property
    def should_reply(self) -> bool:
        with self._changed:
            has_ending = any(news.kind is not Kind.TOLD for news in self._news)
            return not self._jobs or has_ending or self._backlog >= _BACKLOG_BYTES

    def reply(self) -> Reply:
        with self._changed:
            taken, size = [], 0
            while self._news and size < _BACKLOG_BYTES:
                taken.append(self._news.popleft())
                size += len(taken[-1].pickled)
            self._backlog -= size
            self._changed.notify_all()
            effort, since = copy.copy(self.effort), self.busy_since
            effort.busy += 0 if since is None else time.perf_counter() - since
            return Reply(taken, bool(self._jobs or self._news), self.beats, effort)

    def post(self, job: Job, kind: Kind, value: Any) -> None:
        news = News(
            job.number, kind, pickled_error(value) if kind is Kind.FAILED else _dumps(value)
        )
        with self._changed:
            while kind is Kind.TOLD and self._backlog >= _BACKLOG_BYTES:
                job.check()
                self._changed.wait()
            self._news.append(news)
            self._backlog += len(news.pickled)
            if kind is not Kind.TOLD:
                del self._jobs[job.number]
            if kind is not Kind.TOLD or self._backlog >= _BACKLOG_BYTES:
                self._wake()

    def close(self) -> None:
        with self._changed:
            self.closed.set()
            self.obey(Request({}, [], list(self._jobs)))
            self._news.clear()
            folder, self._folder = self._folder, None
        if folder:
            folder.remove()

    def _run(self, job: Job, work: Work) -> None:
        try:
            self.post(job, Kind.DONE, work(job))
        except BaseException as error:  # noqa: BLE001
            where = "".join(traceback.format_tb(error.__traceback__)[1:])
            error.add_note(f"On {self.site.name}:\n{where}".rstrip())
            self.post(job, Kind.FAILED, error)


def start_thread(name: str, *call: Any) -> None:
    """It has this context, by which Dask's functions find their worker. If it hangs, it does not
    keep the process alive, as a pool's thread would."""
    threading.Thread(target=copy_context().run, args=call, name=name, daemon=True).start()


def _dumps(value: Any) -> bytes:
    """Values may hold classes that only the user's script defines."""
    import cloudpickle

    pickled: bytes = cloudpickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    return pickled


def pickled_error(error: BaseException) -> bytes:
    """With its causes if they travel, or else without them, or else as its text."""
    for _ in range(2):
        with suppress(Exception):
            pickled = _dumps(error)
            pickle.loads(pickled)
            return pickled
        if cause := error.__cause__ or error.__context__:
            error.add_note(f"It followed {cause!r}")
        error.__cause__ = error.__context__ = None
    return _dumps(RuntimeError("".join(traceback.format_exception_only(error)).rstrip()))
