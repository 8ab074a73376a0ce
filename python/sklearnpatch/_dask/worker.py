"""What a Dask worker needs to host members: two handlers on the server that it already has."""

import asyncio
import pickle
import queue
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import MethodType
from typing import Any

from distributed import get_worker, secede
from distributed.comm import connect
from distributed.core import Status
from distributed.protocol import to_serialize

from .._cluster.errors import LinkError
from .._cluster.member import Job, Member, Request
from .memory import RESERVATION, free_memory

CALL, LINK = "sklearnpatch-call", "sklearnpatch-link"
# A reply waits this long for news.
REPLY_SECONDS = 0.25
# A member whose lead has been silent for this long frees the worker.
_LEASE_SECONDS = 120
_CONNECT_SECONDS = 4
_CHECK_SECONDS = 0.1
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
        self.has_news = asyncio.Event()
        self.inboxes: dict[tuple[str, int], queue.SimpleQueue[Any]] = {}
        self.comms: set[Any] = set()
        self.member = Member(self, partial(self.soon, self.has_news.set))
        self._lease = asyncio.run_coroutine_threadsafe(self._keep_lease(), self.loop)

    def soon(self, function: Any, *arguments: Any) -> None:
        with suppress(RuntimeError):  # The worker has closed its loop.
            self.loop.call_soon_threadsafe(function, *arguments)

    def inbox(self, session: str, sender: int) -> "queue.SimpleQueue[Any]":
        return self.inboxes.setdefault((session, sender), queue.SimpleQueue())

    def free_memory(self) -> int:
        manager = self.worker.memory_manager
        in_memory = getattr(self.worker.data, "fast", None)
        # Dask moves its own data to disk to make room.
        weights = dict(in_memory.weights) if in_memory is not None else {}
        movable = sum(size for key, size in weights.items() if not str(key).startswith(RESERVATION))
        return free_memory(manager.memory_limit, movable)

    def link(self, job: Job, session: str, names: list[str], rank: int, timeout: float) -> "_Link":
        return _Link(self, job, session, names, rank, timeout)

    async def close(self) -> None:
        _hosts(self.worker).pop(self.fit, None)
        self._lease.cancel()
        for comm in self.comms.copy():
            comm.abort()
        await asyncio.to_thread(self.member.close)

    async def _keep_lease(self) -> None:
        try:
            while (
                time.monotonic() < self.heard + _LEASE_SECONDS
                and self.worker.status not in _CLOSING
            ):
                await asyncio.sleep(_CHECK_SECONDS)
        finally:
            if _hosts(self.worker).pop(self.fit, None):
                self.member.close()
                for comm in self.comms.copy():
                    comm.abort()


def _hosts(worker: Any) -> dict[str, _Host]:
    """Several workers may share a process, so each keeps its own."""
    hosts: dict[str, _Host] = vars(worker).setdefault("_sklearnpatch_hosts", {})
    return hosts


def join(dask_worker: Any, fit: str) -> Member:
    with _install_lock:
        dask_worker.handlers.setdefault(CALL, MethodType(_answer, dask_worker))
        dask_worker.handlers.setdefault(LINK, MethodType(_receive, dask_worker))
        hosts = _hosts(dask_worker)
        if fit not in hosts:
            hosts[fit] = _Host(dask_worker, fit)
        return hosts[fit].member


def enlist(dask_worker: Any, fit: str) -> None:
    join(dask_worker, fit)


def attend(fit: str, key: bytes) -> None:
    """A task that lasts as long as the member, and takes no slot.

    It keeps the cluster from looking idle, and is cancelled if its client dies.
    """
    worker = get_worker()
    secede()
    host = _hosts(worker).get(fit)
    while host and not host.member.closed.wait(_CHECK_SECONDS):
        if getattr(worker.state.tasks.get(key.decode()), "state", "cancelled") == "cancelled":
            host.heard = -_LEASE_SECONDS


def _unpickle_and_run(pickled: bytes, job: Job) -> Any:
    with _import_lock:
        work = pickle.loads(pickled)
    return work(job)


async def _answer(worker: Any, fit: str, request: bytes) -> dict[str, Any]:
    host = _hosts(worker).get(fit)
    asked = pickle.loads(request)
    if host is None:
        return {"reply": None}
    if asked is None:
        await host.close()
        return {"reply": None}
    host.heard = time.monotonic()
    host.has_news.clear()
    start: dict[int, Any] = {
        number: partial(_unpickle_and_run, work) for number, work in asked.start.items()
    }
    host.member.obey(Request(start, asked.wind_up, asked.abandon))
    if not host.member.should_reply:
        with suppress(TimeoutError):
            await asyncio.wait_for(host.has_news.wait(), REPLY_SECONDS)
    return {"reply": None if host.member.closed.is_set() else pickle.dumps(host.member.reply())}


async def _receive(worker: Any, comm: Any, fit: str, session: str, sender: int) -> None:
    """Dask hands over the connection because of the parameter's name."""
    host = _hosts(worker).get(fit)
    if host is None:
        comm.abort()
        return
    inbox = host.inbox(session, sender)
    host.comms.add(comm)
    try:
        while True:
            inbox.put((await comm.read())["data"])
    except OSError as error:
        inbox.put(error)
    finally:
        host.comms.discard(comm)


class _Link:
    """A connection to each peer's own Dask server, opened by the first message to it."""

    def __init__(
        self, host: _Host, job: Job, session: str, names: list[str], rank: int, timeout: float
    ) -> None:
        self._host, self._job, self._session = host, job, session
        self._names, self._rank, self._timeout = names, rank, timeout
        self._outboxes: dict[int, asyncio.Queue[bytes | None]] = {}
        self._senders: list[Any] = []
        self._failure: LinkError | None = None

    def send(self, rank: int, message: bytes) -> None:
        if rank not in self._outboxes:
            self._outboxes[rank] = asyncio.Queue()
            self._senders.append(
                asyncio.run_coroutine_threadsafe(self._carry(rank), self._host.loop)
            )
        self._host.soon(self._outboxes[rank].put_nowait, message)

    def receive(self, rank: int) -> Any:
        inbox = self._host.inbox(self._session, rank)
        deadline = time.monotonic() + self._timeout
        self._job.beat()
        while True:
            with suppress(queue.Empty):
                message = inbox.get(timeout=_CHECK_SECONDS)
                if isinstance(message, OSError):
                    raise self._broken(rank, message)
                return message
            self._job.check()
            if self._failure:
                raise self._failure
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self._names[rank]} sent nothing for {self._timeout:g} s")

    def close(self) -> None:
        for outbox in self._outboxes.values():
            self._host.soon(outbox.put_nowait, None)
        for rank in range(len(self._names)):
            self._host.inboxes.pop((self._session, rank), None)

    def _broken(self, rank: int, cause: BaseException) -> LinkError:
        return LinkError(f"{self._host.name} cannot talk to {self._names[rank]}: {cause}")

    async def _carry(self, rank: int) -> None:
        host, comm = self._host, None
        try:
            address = self._names[rank].removeprefix("worker ")
            comm = await connect(address, _CONNECT_SECONDS, **host.worker.connection_args)
            host.comms.add(comm)
            greeting = {"fit": host.fit, "session": self._session, "sender": self._rank}
            await comm.write({"op": LINK, "reply": False, **greeting})
            while (message := await self._outboxes[rank].get()) is not None:
                await comm.write(
                    {"data": to_serialize(message) if len(message) > 4096 else message}
                )
            await comm.close()
        except Exception as error:  # noqa: BLE001
            self._failure = self._broken(rank, error)
        finally:
            if comm is not None:
                host.comms.discard(comm)
                comm.abort()
