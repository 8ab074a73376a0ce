"""Connections between Dask workers. Dask opens each one, to the peer's existing port."""

import asyncio
import socket
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from distributed.comm import connect
from distributed.comm.tcp import TCP
from distributed.protocol import to_serialize

from ..common.channels import Channel, SocketChannel, require_length
from ..common.links import Connections, result_of

LINK = "sklearnpatch-link"
_CONNECT_SECONDS = 4
_READY = b"!"
# The event loop holds its tasks only weakly.
_closings: set[asyncio.Task[None]] = set()


def worker_name(address: str) -> str:
    return f"worker {address}"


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
        received = result_of(asyncio.run_coroutine_threadsafe(exchanging, self._loop), check)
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


class WorkerConnections(Connections):
    def __init__(self, worker: Any, fit_id: str) -> None:
        super().__init__()
        self.worker, self.fit_id = worker, fit_id

    def name_of(self, address: str) -> str:
        return worker_name(address)

    def connect(self, address: str, group_id: str, rank: int) -> "Future[Channel]":
        connecting = self._connect(address, group_id, rank)
        return asyncio.run_coroutine_threadsafe(connecting, self.worker.loop.asyncio_loop)

    async def accept(self, comm: Any, group_id: str, rank: int, is_direct: bool) -> None:
        channel: Channel
        if is_direct:
            connection = _take_socket(comm)
            connection.send(_READY)
            channel = SocketChannel(connection)
        else:
            channel = _CommChannel(comm)
        self.deliver(group_id, rank, channel)
        # Once the handler returns, Dask's server would read from the connection again.
        if isinstance(channel, _CommChannel):
            await channel.closed.wait()

    async def _connect(self, address: str, group_id: str, rank: int) -> Channel:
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
