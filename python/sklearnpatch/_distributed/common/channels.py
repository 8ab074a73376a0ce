"""One end of a connection between two ranks."""

import select
import socket
import ssl
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

CHECK_SECONDS = 0.1
_LENGTH = struct.Struct("<Q")
_FIRST_BYTES = 8192
_WOULD_BLOCK = BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError


class Channel(Protocol):
    def exchange(
        self, outgoing: memoryview, incoming: memoryview, check: Callable[[], None]
    ) -> None:
        """Send `outgoing` while filling `incoming`, as the peer does the same.

        Raises OSError if the peer is gone. Calls `check` periodically while it waits.
        """

    def close(self) -> None: ...


def require_length(sent: int, incoming: memoryview) -> None:
    if sent != len(incoming):
        raise ConnectionError(f"it sent {sent} bytes, where {len(incoming)} were due")


class SocketChannel:
    """Uses a plain or TLS socket directly from the computing thread."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self._socket = connection

    def exchange(
        self, outgoing: memoryview, incoming: memoryview, check: Callable[[], None]
    ) -> None:
        length = bytearray(_LENGTH.size)
        # The length shares a packet with the first bytes.
        start = _LENGTH.pack(len(outgoing)) + outgoing[:_FIRST_BYTES]
        unsent = [memoryview(start), outgoing[_FIRST_BYTES:]]
        unfilled = [memoryview(length), incoming]
        poller = select.poll()
        while True:
            with suppress(*_WOULD_BLOCK):
                while unsent:
                    _advance(unsent, self._socket.send(unsent[0]))
            with suppress(*_WOULD_BLOCK):
                while unfilled:
                    lacked_length = len(unfilled) == 2
                    if not (count := self._socket.recv_into(unfilled[0])):
                        raise ConnectionResetError("the connection closed")
                    _advance(unfilled, count)
                    if lacked_length and len(unfilled) < 2:
                        require_length(_LENGTH.unpack(length)[0], incoming)
            if not unsent and not unfilled:
                return
            poller.register(
                self._socket, select.POLLOUT * bool(unsent) | select.POLLIN * bool(unfilled)
            )
            if not poller.poll(1000 * CHECK_SECONDS):
                check()

    def close(self) -> None:
        self._socket.close()


def _advance(views: list[memoryview], count: int) -> None:
    """Drop the first `count` bytes from a list of buffers."""
    while views and count >= len(views[0]):
        count -= len(views.pop(0))
    if views:
        views[0] = views[0][count:]
