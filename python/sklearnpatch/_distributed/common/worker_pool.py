"""The coordinator's side of its workers: it starts jobs, and waits for them with a timeout."""

import itertools
import pickle
import queue
import threading
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple

from sklearnpatch._core import config
from sklearnpatch._core.text import format_bytes

from .agent import Address, Agent, EventKind, JobFunction, Reply, Request
from .collective import WorkerMetrics
from .errors import LinkError, WorkerLostError, WorkerSilentError, timeout_message
from .worker_info import WorkerInfo, report_info, require_versions, versions

# An idle worker gets an empty request this often, to show that the coordinator is alive.
_KEEPALIVE_SECONDS = 2
# A LinkError is raised only if no other error, which is likelier the cause, comes in this time.
_ROOT_CAUSE_SECONDS = 3
_CANCEL_SECONDS = 5
# Workers are polled slowly while this many bytes of their events are unread.
_UNREAD_BYTES = 64 << 20

MessageCallback = Callable[[int, Any], None]
"""Takes a job's number, and a message from that job."""


class Cluster:
    """How the coordinator reaches its workers' agents. This base has one, in its own process."""

    agent: Agent

    def addresses(self) -> list[Address]:
        """Return the addresses of the workers that are up."""
        return [self.agent.host.address]

    def name_of(self, address: Address) -> str:
        return self.agent.host.name

    def call(self, address: Address, request: Request | None) -> Reply:
        """Return a worker's `Agent.answer`, or raise WorkerLostError."""
        return self.agent.answer(request)

    def decode(self, address: Address, encoded: bytes) -> Any:
        """Return the value in one of a worker's events."""
        return pickle.loads(encoded)

    def reserve(self, address: Address, size: int) -> None:
        """Tell the cluster how many bytes the fit holds there."""

    def demanding(self, threads: int) -> AbstractContextManager[None]:
        """Ask an adaptive cluster to have this many threads in the block, and let it grow."""
        return nullcontext()


class _QueuedEvent(NamedTuple):
    job: int | None
    """None if the event is the loss of `worker`."""
    kind: EventKind
    read: Callable[[], Any]
    worker: "Worker | None" = None
    size: int = 0


class Worker:
    """One worker of the pool. A thread sends it requests, and queues the events in its replies."""

    def __init__(self, pool: "WorkerPool", address: Address) -> None:
        self.address, self.name = address, pool.cluster.name_of(address)
        self.info = WorkerInfo()
        self.metrics = WorkerMetrics()
        self.device_failure: str | None = None
        self.loss: BaseException | None = None
        self.requests: queue.SimpleQueue[Request | None] = queue.SimpleQueue()
        self.thread = threading.Thread(
            target=self._poll, args=(pool,), name="sklearnpatch-coordinator", daemon=True
        )
        self.thread.start()

    def require_memory(self, needed: int, advice: str, qualifier: str = "") -> None:
        if needed > (free := self.info.free_memory):
            raise MemoryError(
                f"the fit needs {qualifier}{needed} bytes ({format_bytes(needed)}) on {self.name}, "
                f"whose memory limit leaves {free} ({format_bytes(free)}): {advice}"
            )

    def _poll(self, pool: "WorkerPool") -> None:
        is_busy, progress_count = False, 0
        try:
            while True:
                wants_events = is_busy and pool.unread_bytes < _UNREAD_BYTES
                request: Request | None = Request({}, [], [])
                with suppress(queue.Empty):
                    request = self.requests.get(
                        not wants_events, _KEEPALIVE_SECONDS / (1 + 9 * is_busy)
                    )
                reply = pool.cluster.call(self.address, request)
                if request is None:
                    return
                if reply.progress_count != progress_count:
                    pool.last_progress = time.monotonic()
                is_busy, progress_count = reply.is_busy, reply.progress_count
                self.metrics = reply.metrics
                for job, kind, encoded in reply.events:
                    read = partial(pool.cluster.decode, self.address, encoded)
                    pool.put_event(job, kind, read, len(encoded))
        except BaseException as error:  # noqa: BLE001
            self.loss = error
            pool.events.put(_QueuedEvent(None, EventKind.FAILED, lambda: None, self))


class WorkerPool:
    def __init__(
        self,
        cluster: Cluster,
        timeout: float,
        settings: config.Settings,
        environment_target: str | None,
    ) -> None:
        """The last two are the user's: on Spark, they come from the driver."""
        self.cluster, self.timeout = cluster, timeout
        self.settings, self.environment_target = settings, environment_target
        self.workers: dict[Address, Worker] = {}
        self._lost: list[Worker] = []
        self.events: queue.SimpleQueue[_QueuedEvent] = queue.SimpleQueue()
        self.unread_bytes = 0
        self.last_progress = time.monotonic()
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._running: dict[int, Worker | None] = {}

    def add_workers(self, wanted: int, seconds: float) -> None:
        """Add all workers that are up, and get their info. Waits up to `seconds` for `wanted`."""
        deadline = time.monotonic() + seconds
        while True:
            silent = {w.address for w in self._lost if isinstance(w.loss, WorkerSilentError)}
            for address in self.cluster.addresses():
                if address not in silent:
                    self.add_worker(address)
            if len(self.workers) >= wanted or time.monotonic() > deadline:
                break
            time.sleep(0.1)
        # Several workers are often lost at once, and each try detects only one of them.
        for _ in range(len(self.workers)):
            try:
                self.refresh_info()
                return
            except WorkerLostError:
                self.cancel_jobs()
                if not self.workers:
                    raise

    def add_worker(self, address: Address) -> Worker:
        """Return the worker, adding it if it is new or replaces a lost one."""
        if address not in self.workers:
            self.workers[address] = Worker(self, address)
        return self.workers[address]

    def refresh_info(self) -> None:
        for worker, found in self.run(dict.fromkeys(self.workers.values(), report_info)).items():
            require_versions(worker.name, found.versions, versions())
            worker.info = found

    def reserve_memory(
        self,
        required: Mapping[Worker, int],
        advice: str,
        optional: Mapping[Worker, int] | None = None,
    ) -> dict[Worker, int]:
        """Reserve each worker's `required` bytes, or raise MemoryError with the `advice`.

        Return how many `optional` bytes each gets as well: at most half of what is then free.
        """
        for address in self.workers:
            self.cluster.reserve(address, 0)
        self.refresh_info()
        for worker, needed in required.items():
            worker.require_memory(needed, advice)
        granted = {}
        for worker, needed in required.items():
            granted[worker] = (
                min(optional[worker], (worker.info.free_memory - needed) // 2) if optional else 0
            )
            self.cluster.reserve(worker.address, needed + granted[worker])
        return granted

    def start(self, worker: Worker, function: JobFunction) -> int:
        number = self.new_job(worker)
        worker.requests.put(Request({number: function}, [], []))
        return number

    def new_job(self, worker: Worker | None = None) -> int:
        """Return a new job number. Without a worker, the caller runs it and calls `put_event`."""
        number = next(self._numbers)
        self._running[number] = worker
        return number

    def put_event(self, job: int, kind: EventKind, read: Callable[[], Any], size: int = 0) -> None:
        with self._lock:
            self.unread_bytes += size
        self.events.put(_QueuedEvent(job, kind, read, size=size))

    def run(
        self,
        functions: Mapping[Worker, JobFunction],
        on_message: Callable[[Worker, Any], None] | None = None,
    ) -> dict[Worker, Any]:
        """Run one job on each of these workers, and return their results."""
        jobs = {self.start(worker, function): worker for worker, function in functions.items()}
        results = self.wait(
            jobs, lambda job, message: on_message(jobs[job], message) if on_message else None
        )
        return {worker: results[job] for job, worker in jobs.items()}

    def finish_early(self) -> None:
        """Ask the running jobs to finish early."""
        for job, worker in self._running.items():
            if worker:
                worker.requests.put(Request({}, [job], []))

    def wait(
        self,
        jobs: Collection[int],
        on_message: MessageCallback,
        has_progressed: Callable[[], bool] = lambda: False,
    ) -> dict[int, Any]:
        """Return the jobs' results, or raise the first failure.

        At the timeout, the wait goes on if `has_progressed` says that jobs without a worker have
        made progress.
        """
        results: dict[int, Any] = {}
        self.last_progress = time.monotonic()
        broken_link: LinkError | None = None
        while len(results) < len(jobs):
            for worker in self._lost:
                if worker.loss and worker in self._running.values():
                    raise worker.loss
            event = self._next_event(_ROOT_CAUSE_SECONDS if broken_link else self.timeout)
            if event is None and not broken_link and has_progressed():
                self.last_progress = time.monotonic()
                continue
            if event is None:
                raise broken_link or TimeoutError(self._describe_stall())
            if event.worker and event.worker.loss and None in self._running.values():
                raise event.worker.loss
            if event.job not in jobs or event.job is None:
                continue
            value = event.read()
            if event.kind is EventKind.MESSAGE:
                on_message(event.job, value)
            elif event.kind is EventKind.DONE:
                results[event.job] = value
            elif isinstance(value, LinkError):
                broken_link = broken_link or value
            else:
                raise value
            self.last_progress = time.monotonic()
        return results

    def cancel_jobs(self) -> None:
        """Cancel the running jobs, and wait briefly for them to free their memory."""
        for job, worker in self._running.items():
            if worker:
                worker.requests.put(Request({}, [], [job]))
        self.last_progress = time.monotonic()
        deadline = self.last_progress + _CANCEL_SECONDS
        while any(worker and not worker.loss for worker in self._running.values()):
            if not self._next_event(_CANCEL_SECONDS) or time.monotonic() > deadline:
                break
        self._running.clear()

    def close(self) -> None:
        for worker in self.workers.values():
            worker.requests.put(None)
        deadline = time.monotonic() + _CANCEL_SECONDS
        for worker in self.workers.values():
            worker.thread.join(max(0, deadline - time.monotonic()))

    def _next_event(self, seconds: float) -> _QueuedEvent | None:
        """Return the next event, or None once there has been no progress for `seconds`."""
        while True:
            try:
                event = self.events.get(timeout=min(seconds, 0.5))
            except queue.Empty:
                if time.monotonic() > self.last_progress + seconds:
                    return None
                continue
            with self._lock:
                self.unread_bytes -= event.size
            if event.worker:
                self._lost.append(self.workers.pop(event.worker.address))
                if event.worker.loss and not isinstance(event.worker.loss, WorkerLostError):
                    raise event.worker.loss
            elif event.kind is not EventKind.MESSAGE and event.job is not None:
                self._running.pop(event.job, None)
            return event

    def _describe_stall(self) -> str:
        names = {w.name if w else "the scheduler's tasks" for w in self._running.values()}
        return timeout_message(self.timeout, ", ".join(sorted(names)))
