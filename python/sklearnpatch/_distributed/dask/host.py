"""Runs agents on a Dask worker, through two handlers added to the worker's own server."""

import asyncio
import math
import pickle
import threading
import time
from collections import deque
from functools import partial
from pathlib import Path
from types import MethodType
from typing import Any

import dask
import distributed.worker
from distributed import get_worker, secede
from distributed.core import Status

from ..common.agent import Agent, Job
from ..common.errors import JobCancelledError
from .links import LINK, WorkerConnections, worker_name
from .memory import RESERVATION, free_memory

CALL = "sklearnpatch-call"
# An agent closes once its coordinator has been silent for this long, and for the fit's timeout.
_LEASE_SECONDS = 120
_CHECK_SECONDS = 0.25
_CLOSING = (Status.closing, Status.closed, Status.failed)

_install_lock = threading.Lock()
# Unpickling imports scikit-learn, which two threads cannot safely do at once.
_import_lock = threading.Lock()


class _WorkerHost:
    """The `Host` of one fit's agent. It closes the agent when the lease runs out."""

    def __init__(self, worker: Any, fit_id: str) -> None:
        self.worker, self.fit_id = worker, fit_id
        self.address: str = worker.address
        self.name = worker_name(self.address)
        self.threads: int | None = worker.state.nthreads
        self.scratch = Path(worker.local_directory)
        self.last_request = time.monotonic()
        self.lease_seconds: float = _LEASE_SECONDS
        self.keepalive_key: bytes | None = None
        self.connections = WorkerConnections(worker, fit_id)
        self.agent = Agent(self)
        self._lease = asyncio.run_coroutine_threadsafe(self._keep_lease(), worker.loop.asyncio_loop)

    def free_memory(self) -> int:
        manager = self.worker.memory_manager
        in_memory = getattr(self.worker.data, "fast", None)
        # Dask moves its own data to disk to make room.
        weights = dict(in_memory.weights) if in_memory is not None else {}
        movable = sum(size for key, size in weights.items() if not str(key).startswith(RESERVATION))
        thresholds = (
            manager.memory_pause_fraction,
            dask.config.get("distributed.worker.memory.terminate"),
        )
        return free_memory(manager.memory_limit, movable, min(filter(None, (*thresholds, 1))))

    def close(self) -> None:
        with _install_lock:
            if _hosts(self.worker).get(self.fit_id) is self:
                del _hosts(self.worker)[self.fit_id]
        self.agent.close()
        self.connections.close()

    async def _keep_lease(self) -> None:
        try:
            while (
                time.monotonic() < self.last_request + self.lease_seconds
                and self.worker.status not in _CLOSING
                and not self.agent.closed.is_set()
            ):
                await asyncio.sleep(_CHECK_SECONDS)
            await asyncio.to_thread(self.close)
        finally:
            self.close()


def _hosts(worker: Any) -> dict[str, _WorkerHost]:
    """Return the worker's hosts by fit ID. Not a global, as workers may share a process."""
    hosts: dict[str, _WorkerHost] = vars(worker).setdefault("_sklearnpatch_hosts", {})
    return hosts


def _ended_fits(worker: Any) -> deque[str]:
    """Return the IDs of recently ended fits. Their late tasks must not start a new agent."""
    ended: deque[str] = vars(worker).setdefault("_sklearnpatch_ended", deque(maxlen=100))
    return ended


def get_host(dask_worker: Any, fit_id: str) -> _WorkerHost:
    """Return the fit's host on this worker, creating it and the handlers if necessary."""
    with _install_lock:
        if fit_id in _ended_fits(dask_worker):
            raise JobCancelledError
        dask_worker.handlers.setdefault(CALL, MethodType(_handle_request, dask_worker))
        dask_worker.handlers.setdefault(LINK, MethodType(_handle_link, dask_worker))
        hosts = _hosts(dask_worker)
        if fit_id not in hosts:
            hosts[fit_id] = _WorkerHost(dask_worker, fit_id)
        return hosts[fit_id]


def register(
    dask_worker: Any, fit_id: str, address: str, keepalive_key: bytes, timeout: float
) -> None:
    """Add this worker to a fit. If the coordinator had given it up as lost, it starts afresh."""
    host = get_host(dask_worker, fit_id)
    if host.keepalive_key:
        host.close()
        host = get_host(dask_worker, fit_id)
    # The scheduler may know the worker by another address than its own.
    host.address, host.name = address, worker_name(address)
    host.keepalive_key, host.lease_seconds = keepalive_key, max(_LEASE_SECONDS, timeout)


def keep_alive(fit_id: str, key: bytes) -> None:
    """A Dask task that lasts as long as the agent, and takes no task slot.

    It keeps the cluster from looking idle. Dask cancels it if the client dies, which ends the
    lease.
    """
    worker = get_worker()
    secede()
    host = _hosts(worker).get(fit_id)
    while host and host.keepalive_key == key and not host.agent.closed.wait(_CHECK_SECONDS):
        if getattr(worker.state.tasks.get(key.decode()), "state", "cancelled") == "cancelled":
            host.lease_seconds = -math.inf


def _unpickle_and_run(worker: Any, sent: bytes, job: Job) -> Any:
    # A partition's function may call `get_worker`, as it could in a task.
    if variable := getattr(distributed.worker, "_worker_cvar", None):
        variable.set(worker)
    with _import_lock:
        function = pickle.loads(sent)
    return function(job)


async def _handle_request(worker: Any, fit_id: str, request: bytes) -> dict[str, Any]:
    host = _hosts(worker).get(fit_id)
    received = pickle.loads(request)
    if host is None:
        return {"reply": None}
    if received is None:
        _ended_fits(worker).append(fit_id)
        await asyncio.to_thread(host.close)
        return {"reply": None}
    host.last_request = time.monotonic()
    start: dict[int, Any] = {
        number: partial(_unpickle_and_run, worker, function)
        for number, function in received.start.items()
    }
    reply = await asyncio.to_thread(host.agent.answer, received._replace(start=start))
    return {"reply": None if host.agent.closed.is_set() else pickle.dumps(reply)}


async def _handle_link(worker: Any, comm: Any, fit_id: str, **greeting: Any) -> None:
    """Accept a peer's connection. Dask passes it because the parameter is named `comm`."""
    if host := _hosts(worker).get(fit_id):
        await host.connections.accept(comm, **greeting)
    else:
        comm.abort()
