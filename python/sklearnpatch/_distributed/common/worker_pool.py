"""The lead's hold on its workers. Every wait for one of them is here, and has a deadline."""

import itertools
import pickle
import queue
import threading
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from sklearnpatch._core import config
from sklearnpatch._core.text import format_bytes

from .agent import Kind, Reply, Request, Work
from .collective import Effort
from .errors import LinkError, WorkerLostError, WorkerSilentError
from .worker_info import Survey, require_versions, survey, versions

# An idle worker hears this often that its lead lives.
_HEARTBEAT_SECONDS = 2
# A broken link is blamed only if no better cause turns up in this time.
_CAUSE_SECONDS = 3
_SETTLING_SECONDS = 5
# No more is asked of workers while the lead has this much of their news unread.
_UNREAD_BYTES = 64 << 20

Listener = Callable[[int, Any], None]
"""Takes a job's number and what it told."""


class Cluster(Protocol):
    def names(self) -> list[str]:
        """Those of the workers that are up."""

    def call(self, name: str, request: Request | None) -> Reply:
        """Reply soon even if there is no news, or raise WorkerLostError. None ends the member."""

    def reserve(self, name: str, size: int) -> None:
        """Tell the cluster how many bytes the fit holds there."""


class _Event(NamedTuple):
    job: int | None
    """None if it concerns the worker itself, which is then of no more use."""
    kind: Kind
    read: Callable[[], Any]
    worker: "Worker | None" = None
    size: int = 0


class Worker:
    """A thread carries requests to the worker's member, and its news back."""

    def __init__(self, team: "Team", name: str) -> None:
        self.name = name
        self.survey: Survey | None = None
        self.effort = Effort()
        self.device_failure: str | None = None
        self.loss: BaseException | None = None
        self.requests: queue.SimpleQueue[Request | None] = queue.SimpleQueue()
        self.thread = threading.Thread(
            target=self._converse, args=(team,), name="sklearnpatch-lead", daemon=True
        )
        self.thread.start()

    @property
    def facts(self) -> Survey:
        assert self.survey is not None
        return self.survey

    def _converse(self, team: "Team") -> None:
        is_busy, beats = False, 0
        try:
            while True:
                wants_news = is_busy and team.unread_bytes < _UNREAD_BYTES
                request: Request | None = Request({}, [], [])
                with suppress(queue.Empty):
                    request = self.requests.get(
                        not wants_news, _HEARTBEAT_SECONDS / (1 + 9 * is_busy)
                    )
                reply = team.cluster.call(self.name, request)
                if request is None:
                    return
                if reply.beats != beats:
                    team.last_progress = time.monotonic()
                is_busy, beats, self.effort = reply.is_busy, reply.beats, reply.effort
                for job, kind, pickled in reply.news:
                    team.post(job, kind, lambda data=pickled: pickle.loads(data), len(pickled))  # type: ignore[misc]
        except BaseException as error:  # noqa: BLE001
            self.loss = error
            team.events.put(_Event(None, Kind.FAILED, lambda: None, self))


class Team:
    def __init__(self, cluster: Cluster, timeout: float) -> None:
        self.cluster = cluster
        self.timeout = timeout
        self.settings = config.snapshot()
        self.workers: dict[str, Worker] = {}
        self._lost: list[Worker] = []
        self.events: queue.SimpleQueue[_Event] = queue.SimpleQueue()
        self.unread_bytes = 0
        self.last_progress = time.monotonic()
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._running: dict[int, Worker | None] = {}

    def recruit(self, wanted: int, patience: float) -> None:
        """Take on every worker that is up, waiting for that many; and survey them all."""
        deadline = time.monotonic() + patience
        while True:
            silent = {w.name for w in self._lost if isinstance(w.loss, WorkerSilentError)}
            for name in self.cluster.names():
                if name not in silent:
                    self.enlist(name)
            if len(self.workers) >= wanted or time.monotonic() > deadline:
                break
            time.sleep(0.1)
        # Workers often go several at a time, and each try finds one that has.
        for _ in range(len(self.workers)):
            try:
                self.take_survey()
                return
            except WorkerLostError:
                self.settle()
                if not self.workers:
                    raise

    def enlist(self, name: str) -> Worker:
        """A lost worker's replacement may have its name."""
        if name not in self.workers:
            self.workers[name] = Worker(self, name)
        return self.workers[name]

    def take_survey(self) -> None:
        for worker, found in self.run(dict.fromkeys(self.workers.values(), survey)).items():
            require_versions(worker.name, found.versions, versions())
            worker.survey = found

    def claim_memory(
        self, needs: Mapping[Worker, int], advice: str, wishes: Mapping[Worker, int] | None = None
    ) -> dict[Worker, int]:
        """Return what is granted of each wish for more: at most half of what the need leaves."""
        for name in self.workers:
            self.cluster.reserve(name, 0)
        self.take_survey()
        for worker, need in needs.items():
            if need > worker.facts.free_memory:
                free = worker.facts.free_memory
                raise MemoryError(
                    f"the fit needs {need} bytes ({format_bytes(need)}) on {worker.name}, whose "
                    f"memory limit leaves {free} ({format_bytes(free)}): {advice}"
                )
        granted = {}
        for worker, need in needs.items():
            granted[worker] = (
                min(wishes[worker], (worker.facts.free_memory - need) // 2) if wishes else 0
            )
            self.cluster.reserve(worker.name, need + granted[worker])
        return granted

    def start(self, worker: Worker, work: Work) -> int:
        number = self.expect(worker)
        worker.requests.put(Request({number: work}, [], []))
        return number

    def expect(self, worker: Worker | None = None) -> int:
        """Number a job. Without a worker, the caller runs it and posts its news."""
        number = next(self._numbers)
        self._running[number] = worker
        return number

    def post(self, job: int, kind: Kind, read: Callable[[], Any], size: int = 0) -> None:
        with self._lock:
            self.unread_bytes += size
        self.events.put(_Event(job, kind, read, size=size))

    def run(
        self, works: Mapping[Worker, Work], listen: Callable[[Worker, Any], None] | None = None
    ) -> dict[Worker, Any]:
        jobs = {self.start(worker, work): worker for worker, work in works.items()}
        results = self.wait(jobs, lambda job, news: listen(jobs[job], news) if listen else None)
        return {worker: results[job] for job, worker in jobs.items()}

    def wind_up(self) -> None:
        """Ask the running jobs to finish early."""
        for job, worker in self._running.items():
            if worker:
                worker.requests.put(Request({}, [job], []))

    def wait(
        self, jobs: Collection[int], listen: Listener, advances: Callable[[], bool] = lambda: False
    ) -> dict[int, Any]:
        """Return the jobs' results, or raise the first failure.

        At the deadline, `advances` may vouch that jobs without a worker have got on.
        """
        results: dict[int, Any] = {}
        self.last_progress = time.monotonic()
        broken_link: LinkError | None = None
        while len(results) < len(jobs):
            for worker in self._lost:
                if worker.loss and worker in self._running.values():
                    raise worker.loss
            event = self._next_event(_CAUSE_SECONDS if broken_link else self.timeout)
            if event is None and not broken_link and advances():
                self.last_progress = time.monotonic()
                continue
            if event is None:
                raise broken_link or TimeoutError(self._describe_stall())
            if event.worker and event.worker.loss and None in self._running.values():
                raise event.worker.loss
            if event.job not in jobs or event.job is None:
                continue
            value = event.read()
            if event.kind is Kind.TOLD:
                listen(event.job, value)
            elif event.kind is Kind.DONE:
                results[event.job] = value
            elif isinstance(value, LinkError):
                broken_link = broken_link or value
            else:
                raise value
            self.last_progress = time.monotonic()
        return results

    def settle(self) -> None:
        """Abandon the running jobs, and give them a moment to free what they hold."""
        for job, worker in self._running.items():
            if worker:
                worker.requests.put(Request({}, [], [job]))
        self.last_progress = time.monotonic()
        deadline = self.last_progress + _SETTLING_SECONDS
        while any(worker and not worker.loss for worker in self._running.values()):
            if not self._next_event(_SETTLING_SECONDS) or time.monotonic() > deadline:
                break
        self._running.clear()

    def close(self) -> None:
        for worker in self.workers.values():
            worker.requests.put(None)
        deadline = time.monotonic() + _SETTLING_SECONDS
        for worker in self.workers.values():
            worker.thread.join(max(0, deadline - time.monotonic()))

    def _next_event(self, patience: float) -> _Event | None:
        while True:
            try:
                event = self.events.get(timeout=min(patience, 0.5))
            except queue.Empty:
                if time.monotonic() > self.last_progress + patience:
                    return None
                continue
            with self._lock:
                self.unread_bytes -= event.size
            if event.worker:
                self._lost.append(self.workers.pop(event.worker.name))
                if event.worker.loss and not isinstance(event.worker.loss, WorkerLostError):
                    raise event.worker.loss
            elif event.kind is not Kind.TOLD and event.job is not None:
                self._running.pop(event.job, None)
            return event

    def _describe_stall(self) -> str:
        names = sorted(
            {
                worker.name if worker else "the scheduler's tasks"
                for worker in self._running.values()
            }
        )
        return f"the fit made no progress for {self.timeout:g} s, waiting for {', '.join(names)}"
