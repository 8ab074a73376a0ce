"""Connections between Dask workers. Dask opens each one, to the peer's existing port."""

import asyncio
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, TypeVar

from distributed.comm import connect
from distributed.comm.tcp import TCP
from distributed.protocol import to_serialize

from ..common.agent import Job
from ..common.channels import CHECK_SECONDS, Channel, SocketChannel, require_length
from ..common.errors import LinkError

Result = TypeVar("Result")

LINK = "sklearnpatch-link"
_CONNECT_SECONDS = 4
_READY = b"!"
# The event loop holds its tasks only weakly.
_closings: set[asyncio.Task[None]] = set()


def worker_name(address: str) -> str:
    return f"worker {address}"


def _result_of(future: "Future[Result]", check: Callable[[], None]) -> Result:
    try:
        while not wait([future], CHECK_SECONDS).done:
            check()
        return future.result()
    finally:
        future.cancel()


def _disable_tcp_timeout(connection: socket.socket) -> None:
    """A peer that is still computing reads nothing, so Dask's timeout would drop it."""
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 0)


class _CommChannel:
    """A `Channel` over Dask's own messages, for every protocol except plain TCP."""

    def __init__(self, comm: Any) -> None:
        self._comm, self._loop = comm, asyncio.get_running_loop()
        self.closed = asyncio.Event()
        if isinstance(comm, TCP):  # Dask's TLS class is a subclass of TCP.
            _disable_tcp_timeout(comm.stream.socket)

    def exchange(
        self, outgoing: memoryview, incoming: memoryview, check: Callable[[], None]
    ) -> None:
        async def exchange(message: memoryview) -> Any:
            sent = self._comm.write({"data": to_serialize(message) if message else b""})
            return (await asyncio.gather(sent, self._comm.read()))[1]["data"]

        # Copy, because Dask may still be sending after its `write` returns.
        exchanging = exchange(memoryview(outgoing.tobytes()))
        received = _result_of(asyncio.run_coroutine_threadsafe(exchanging, self._loop), check)
        require_length(len(received), incoming)
        incoming[:] = received

    def close(self) -> None:
        async def close() -> None:
            try:
                with suppress(OSError):
                    await asyncio.wait_for(self._comm.close(), _CONNECT_SECONDS)
            finally:
                self._comm.abort()
                self.closed.set()

        def begin() -> None:
            _closings.add(task := asyncio.create_task(close()))
            task.add_done_callback(_closings.discard)

        with suppress(RuntimeError):  # The worker has closed its loop.
            self._loop.call_soon_threadsafe(begin)


def _take_socket(comm: Any) -> socket.socket:
    """Take the socket from Dask, whose event loop makes each exchange several times as slow."""
    connection: socket.socket = comm.stream.socket.dup()
    comm.abort()
    _disable_tcp_timeout(connection)
    return connection


class ConnectionManager:
    """Opens one agent's channels. Of two ranks, the lower one connects to the higher."""

    def __init__(self, worker: Any, fit_id: str) -> None:
        self.worker, self.fit_id = worker, fit_id
        self._lock = threading.Lock()
        self._incoming: dict[tuple[str, int], Future[Channel]] = {}
        self._is_closed = False

    def incoming(self, group_id: str, rank: int) -> "Future[Channel]":
        """Return the future of the channel that this lower rank opens."""
        with self._lock:
            future = self._incoming.setdefault((group_id, rank), Future())
            if self._is_closed:
                future.cancel()
            return future

    async def accept(self, comm: Any, group_id: str, rank: int, is_direct: bool) -> None:
        channel: Channel
        if is_direct:
            connection = _take_socket(comm)
            connection.send(_READY)
            channel = SocketChannel(connection)
        else:
            channel = _CommChannel(comm)
        future = self.incoming(group_id, rank)
        if future.set_running_or_notify_cancel():
            future.set_result(channel)
        else:
            channel.close()
        # Once the handler returns, Dask's server would read from the connection again.
        if isinstance(channel, _CommChannel):
            await channel.closed.wait()

    async def connect(self, address: str, group_id: str, rank: int) -> Channel:
        comm = await connect(address, _CONNECT_SECONDS, **self.worker.connection_args)
        is_direct = type(comm) is TCP
        greeting = {
            "fit_id": self.fit_id,
            "group_id": group_id,
            "rank": rank,
            "is_direct": is_direct,
        }
        try:
            await comm.write({"op": LINK, "reply": False, **greeting})
        except BaseException:
            comm.abort()
            raise
        if not is_direct:
            return _CommChannel(comm)
        connection = _take_socket(comm)
        try:
            # Wait until the peer has taken the socket, or its event loop would read our data.
            if await asyncio.get_running_loop().sock_recv(connection, 1) != _READY:
                raise ConnectionResetError("it has dropped the fit")
        except BaseException:
            connection.close()
            raise
        return SocketChannel(connection)

    def close(self) -> None:
        """Cancel the waits, and close accepted channels that no job has claimed."""
        with self._lock:
            self._is_closed = True
            futures = list(self._incoming.values())
        for future in futures:
            if not future.cancel() and future.done():
                future.result().close()

    def forget(self, group_id: str, rank: int) -> None:
        with self._lock:
            del self._incoming[group_id, rank]


class WorkerLink:
    """A `Link` that opens each channel on first use."""

    def __init__(
        self,
        connections: ConnectionManager,
        job: Job,
        group_id: str,
        addresses: list[str],
        rank: int,
    ) -> None:
        self._connections, self._job, self._group_id = connections, job, group_id
        self._addresses, self._rank = addresses, rank
        self._channels: dict[int, Channel] = {}

    def exchange(self, rank: int, outgoing: memoryview, incoming: memoryview) -> None:
        check = self._job.check
        self._job.note_progress()
        try:
            if rank not in self._channels:
                self._channels[rank] = self._open(rank, check)
            self._channels[rank].exchange(outgoing, incoming, check)
        except OSError as error:
            own, peer = self._job.agent.host.name, worker_name(self._addresses[rank])
            raise LinkError(f"{own} cannot talk to {peer}: {error}") from None

    def close(self) -> None:
        for channel in self._channels.values():
            channel.close()

    def _open(self, rank: int, check: Callable[[], None]) -> Channel:
        connections = self._connections
        if rank < self._rank:
            channel = _result_of(connections.incoming(self._group_id, rank), check)
            connections.forget(self._group_id, rank)
            return channel
        connecting = connections.connect(self._addresses[rank], self._group_id, self._rank)
        return _result_of(
            asyncio.run_coroutine_threadsafe(connecting, connections.worker.loop.asyncio_loop),
            check,
        )
