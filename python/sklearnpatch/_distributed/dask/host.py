"""What a Dask worker needs to host members: two handlers on the server that it already has."""

import asyncio
import math
import pickle
import threading
import time
from collections import deque
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import MethodType
from typing import Any

import distributed.worker
from distributed import get_worker, secede
from distributed.core import Status

from ..common.agent import REPLY_SECONDS, Job, Member, Request
from ..common.errors import AbandonedError
from .links import LINK, Switchboard, WorkerLink
from .memory import RESERVATION, free_memory

CALL = "sklearnpatch-call"
# A member whose lead has been silent for this long, and for its timeout, frees the worker.
_LEASE_SECONDS = 120
_CHECK_SECONDS = 0.25
_CLOSING = (Status.closing, Status.closed, Status.failed)

_install_lock = threading.Lock()
# Unpickling imports scikit-learn, which two threads cannot safely do at once.
_import_lock = threading.Lock()


class _Host:
    """A member, and its `Site`."""

    def __init__(self, worker: Any, fit: str) -> None:
        self.worker, self.fit = worker, fit
        self.loop: asyncio.AbstractEventLoop = worker.loop.asyncio_loop
        self.name = f"worker {worker.address}"
        self.threads: int | None = worker.state.nthreads
        self.scratch = Path(worker.local_directory)
        self.heard = time.monotonic()
        self.lease_seconds: float = _LEASE_SECONDS
        self.attendance: bytes | None = None
        self.has_news = asyncio.Event()
        self.switchboard = Switchboard(worker, fit)
        self.member = Member(self, partial(self.soon, self.has_news.set))
        self._lease = asyncio.run_coroutine_threadsafe(self._keep_lease(), self.loop)

    def soon(self, function: Any, *arguments: Any) -> None:
        with suppress(RuntimeError):  # The worker has closed its loop.
            self.loop.call_soon_threadsafe(function, *arguments)

    def free_memory(self) -> int:
        manager = self.worker.memory_manager
        in_memory = getattr(self.worker.data, "fast", None)
        # Dask moves its own data to disk to make room.
        weights = dict(in_memory.weights) if in_memory is not None else {}
        movable = sum(size for key, size in weights.items() if not str(key).startswith(RESERVATION))
        return free_memory(manager.memory_limit, movable)

    def link(self, job: Job, session: str, names: list[str], rank: int) -> WorkerLink:
        return WorkerLink(self.switchboard, job, session, names, rank)

    def close(self) -> None:
        with _install_lock:
            if _hosts(self.worker).get(self.fit) is self:
                del _hosts(self.worker)[self.fit]
        self.member.close()
        self.switchboard.close()

    async def _keep_lease(self) -> None:
        try:
            while (
                time.monotonic() < self.heard + self.lease_seconds
                and self.worker.status not in _CLOSING
                and not self.member.closed.is_set()
            ):
                await asyncio.sleep(_CHECK_SECONDS)
            await asyncio.to_thread(self.close)
        finally:
            self.close()


def _hosts(worker: Any) -> dict[str, _Host]:
    """Several workers may share a process, so each keeps its own."""
    hosts: dict[str, _Host] = vars(worker).setdefault("_sklearnpatch_hosts", {})
    return hosts


def _ended(worker: Any) -> deque[str]:
    """The latest fits, whose tasks may still be running."""
    ended: deque[str] = vars(worker).setdefault("_sklearnpatch_ended", deque(maxlen=100))
    return ended


def join(dask_worker: Any, fit: str) -> _Host:
    with _install_lock:
        if fit in _ended(dask_worker):
            raise AbandonedError
        dask_worker.handlers.setdefault(CALL, MethodType(_answer, dask_worker))
        dask_worker.handlers.setdefault(LINK, MethodType(_take_call, dask_worker))
        hosts = _hosts(dask_worker)
        if fit not in hosts:
            hosts[fit] = _Host(dask_worker, fit)
        return hosts[fit]


def enlist(dask_worker: Any, fit: str, name: str, attendance: bytes, timeout: float) -> None:
    """A worker that the lead had given up for lost starts afresh."""
    host = join(dask_worker, fit)
    if host.attendance:
        host.close()
        host = join(dask_worker, fit)
    # The scheduler may know the worker by another address than its own.
    host.name = name
    host.attendance, host.lease_seconds = attendance, max(_LEASE_SECONDS, timeout)


def attend(fit: str, key: bytes) -> None:
    """A task that lasts as long as the member, and takes no slot.

    It keeps the cluster from looking idle, and is cancelled if its client dies.
    """
    worker = get_worker()
    secede()
    host = _hosts(worker).get(fit)
    while host and host.attendance == key and not host.member.closed.wait(_CHECK_SECONDS):
        if getattr(worker.state.tasks.get(key.decode()), "state", "cancelled") == "cancelled":
            host.lease_seconds = -math.inf


def _unpickle_and_run(worker: Any, pickled: bytes, job: Job) -> Any:
    # A partition's function may call `get_worker`, as it could in a task.
    if variable := getattr(distributed.worker, "_worker_cvar", None):
        variable.set(worker)
    with _import_lock:
        work = pickle.loads(pickled)
    return work(job)


async def _answer(worker: Any, fit: str, request: bytes) -> dict[str, Any]:
    host = _hosts(worker).get(fit)
    asked = pickle.loads(request)
    if host is None:
        return {"reply": None}
    if asked is None:
        _ended(worker).append(fit)
        await asyncio.to_thread(host.close)
        return {"reply": None}
    host.heard = time.monotonic()
    host.has_news.clear()
    start: dict[int, Any] = {
        number: partial(_unpickle_and_run, worker, work) for number, work in asked.start.items()
    }
    host.member.obey(Request(start, asked.wind_up, asked.abandon))
    if not host.member.should_reply:
        with suppress(TimeoutError):
            await asyncio.wait_for(host.has_news.wait(), REPLY_SECONDS)
    return {"reply": None if host.member.closed.is_set() else pickle.dumps(host.member.reply())}


async def _take_call(worker: Any, comm: Any, fit: str, **greeting: Any) -> None:
    """Dask hands over the connection because of the parameter's name."""
    if host := _hosts(worker).get(fit):
        await host.switchboard.answer(comm, **greeting)
    else:
        comm.abort()
