"""Connections between workers, each made by Dask to the server that the peer already has."""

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
_GO_AHEAD = b"!"
# The event loop holds its tasks only weakly.
_closings: set[asyncio.Task[None]] = set()


def _result_of(future: "Future[Result]", check: Callable[[], None]) -> Result:
    try:
        while not wait([future], CHECK_SECONDS).done:
            check()
        return future.result()
    finally:
        future.cancel()


def _lift_deadline(connection: socket.socket) -> None:
    """A peer that is still computing reads nothing, which Dask's setting takes for its death."""
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 0)


class _CommChannel:
    """Dask's own messages, through the worker's event loop. They serve TLS and any other kind."""

    def __init__(self, comm: Any) -> None:
        self._comm, self._loop = comm, asyncio.get_running_loop()
        self.closed = asyncio.Event()
        if isinstance(comm, TCP):  # with TLS
            _lift_deadline(comm.stream.socket)

    def swap(self, outgoing: memoryview, incoming: memoryview, check: Callable[[], None]) -> None:
        async def swap(message: memoryview) -> Any:
            sent = self._comm.write({"data": to_serialize(message) if message else b""})
            return (await asyncio.gather(sent, self._comm.read()))[1]["data"]

        # Dask may still be sending once it returns.
        swapping = swap(memoryview(outgoing.tobytes()))
        received = _result_of(asyncio.run_coroutine_threadsafe(swapping, self._loop), check)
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
    """The event loop would make each exchange take several times as long."""
    connection: socket.socket = comm.stream.socket.dup()
    comm.abort()
    _lift_deadline(connection)
    return connection


class Switchboard:
    """One member's channels. Of two ranks, the lower one calls the other."""

    def __init__(self, worker: Any, fit: str) -> None:
        self.worker, self.fit = worker, fit
        self._lock = threading.Lock()
        self._calls: dict[tuple[str, int], Future[Channel]] = {}
        self._is_closed = False

    def call_from(self, session: str, rank: int) -> "Future[Channel]":
        with self._lock:
            call = self._calls.setdefault((session, rank), Future())
            if self._is_closed:
                call.cancel()
            return call

    async def answer(self, comm: Any, session: str, rank: int, is_direct: bool) -> None:
        channel: Channel
        if is_direct:
            connection = _take_socket(comm)
            connection.send(_GO_AHEAD)
            channel = SocketChannel(connection)
        else:
            channel = _CommChannel(comm)
        call = self.call_from(session, rank)
        if call.set_running_or_notify_cancel():
            call.set_result(channel)
        else:
            channel.close()
        # Dask's server would go on to read from the connection.
        if isinstance(channel, _CommChannel):
            await channel.closed.wait()

    async def call(self, address: str, session: str, rank: int) -> Channel:
        comm = await connect(address, _CONNECT_SECONDS, **self.worker.connection_args)
        is_direct = type(comm) is TCP
        greeting = {"fit": self.fit, "session": session, "rank": rank, "is_direct": is_direct}
        try:
            await comm.write({"op": LINK, "reply": False, **greeting})
        except BaseException:
            comm.abort()
            raise
        if not is_direct:
            return _CommChannel(comm)
        connection = _take_socket(comm)
        try:
            # Until then, the peer's event loop would read what follows the greeting.
            if await asyncio.get_running_loop().sock_recv(connection, 1) != _GO_AHEAD:
                raise ConnectionResetError("it has dropped the fit")
        except BaseException:
            connection.close()
            raise
        return SocketChannel(connection)

    def close(self) -> None:
        """Also those that no job came to take."""
        with self._lock:
            self._is_closed = True
            calls = list(self._calls.values())
        for call in calls:
            if not call.cancel() and call.done():
                call.result().close()

    def forget(self, session: str, rank: int) -> None:
        with self._lock:
            del self._calls[session, rank]


class WorkerLink:
    def __init__(
        self, board: Switchboard, job: Job, session: str, names: list[str], rank: int
    ) -> None:
        self._board, self._job, self._session = board, job, session
        self._names, self._rank = names, rank
        self._channels: dict[int, Channel] = {}

    def swap(self, rank: int, outgoing: memoryview, incoming: memoryview) -> None:
        check = self._job.check
        self._job.beat()
        try:
            if rank not in self._channels:
                self._channels[rank] = self._open(rank, check)
            self._channels[rank].swap(outgoing, incoming, check)
        except OSError as error:
            ends = f"{self._names[self._rank]} cannot talk to {self._names[rank]}"
            raise LinkError(f"{ends}: {error}") from None

    def close(self) -> None:
        for channel in self._channels.values():
            channel.close()

    def _open(self, rank: int, check: Callable[[], None]) -> Channel:
        board = self._board
        if rank < self._rank:
            channel = _result_of(board.call_from(self._session, rank), check)
            board.forget(self._session, rank)
            return channel
        calling = board.call(self._names[rank].removeprefix("worker "), self._session, self._rank)
        return _result_of(
            asyncio.run_coroutine_threadsafe(calling, board.worker.loop.asyncio_loop), check
        )
