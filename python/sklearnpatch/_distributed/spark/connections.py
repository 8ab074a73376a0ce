"""Direct connections between a fit's tasks, opened only to those who know its secret."""

import hmac
import queue
import secrets
import socket
import struct
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from ..common.channels import CHECK_SECONDS, SocketChannel

Address = tuple[str, int]

_HANDSHAKE_SECONDS = 10
_NONCE_BYTES = _PROOF_BYTES = 32
_GREETING = struct.Struct(f"<{_NONCE_BYTES}sII")
"""The caller's nonce, its task, and what the connection is for."""


class Switchboard:
    """Each end proves the secret by an HMAC of both nonces, so the secret is never sent."""

    def __init__(self, host: str, task: int, secret: bytes) -> None:
        self._task, self._secret = task, secret
        self._listener = _listen(host)
        self.address: Address = host, self._listener.getsockname()[1]
        self._lock = threading.Lock()
        self._calls: dict[tuple[int, int], queue.SimpleQueue[socket.socket]]
        self._calls = defaultdict(queue.SimpleQueue)
        self._sockets = [self._listener]
        self._is_closed = False
        threading.Thread(target=self._accept, name="sklearnpatch-listener", daemon=True).start()

    def open(
        self, task: int, address: Address, purpose: int, check: Callable[[], None]
    ) -> SocketChannel:
        """Both ends ask for it, and the lower task calls the other."""
        if self._task < task:
            return SocketChannel(self._call(address, purpose))
        while True:
            check()
            with suppress(queue.Empty):
                return SocketChannel(self._calls_from(task, purpose).get(timeout=CHECK_SECONDS))

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for connection in self._sockets:
            with suppress(OSError):  # This wakes any thread that waits on it.
                connection.shutdown(socket.SHUT_RDWR)
            connection.close()

    def _calls_from(self, task: int, purpose: int) -> "queue.SimpleQueue[socket.socket]":
        with self._lock:
            return self._calls[task, purpose]

    def _keep(self, connection: socket.socket) -> socket.socket:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with self._lock:
            if self._is_closed:
                raise ConnectionAbortedError("the fit has ended")
            self._sockets.append(connection)
        return connection

    def _proof(self, role: bytes, greeting: bytes, nonce: bytes) -> bytes:
        return hmac.digest(self._secret, role + greeting + nonce, "sha256")

    def _require_proof(self, connection: socket.socket, *parts: bytes) -> None:
        if not hmac.compare_digest(_read(connection, _PROOF_BYTES), self._proof(*parts)):
            raise ConnectionRefusedError("it does not know the fit's secret")

    def _call(self, address: Address, purpose: int) -> socket.socket:
        greeting = _GREETING.pack(secrets.token_bytes(_NONCE_BYTES), self._task, purpose)
        connection = socket.create_connection(address, _HANDSHAKE_SECONDS)
        try:
            connection.sendall(greeting)
            nonce = _read(connection, _NONCE_BYTES)
            connection.sendall(self._proof(b"call", greeting, nonce))
            self._require_proof(connection, b"take", greeting, nonce)
            return self._keep(connection)
        except BaseException:
            connection.close()
            raise

    def _accept(self) -> None:
        """A stranger who says nothing holds up only a thread of its own."""
        while not self._is_closed:
            with suppress(OSError, RuntimeError):
                connection, _ = self._listener.accept()
                threading.Thread(target=self._take, args=(connection,), daemon=True).start()

    def _take(self, connection: socket.socket) -> None:
        try:
            connection.settimeout(_HANDSHAKE_SECONDS)
            greeting, nonce = _read(connection, _GREETING.size), secrets.token_bytes(_NONCE_BYTES)
            connection.sendall(nonce)
            self._require_proof(connection, b"call", greeting, nonce)
            connection.sendall(self._proof(b"take", greeting, nonce))
            self._calls_from(*_GREETING.unpack(greeting)[1:]).put(self._keep(connection))
        except OSError:
            connection.close()


def _listen(host: str) -> socket.socket:
    """Only where the executor itself does, unless that address is translated on the way in."""
    family, *_, address = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
    try:
        return socket.create_server(address, family=family)
    except OSError:
        return socket.create_server(("", 0), family=family)


def _read(connection: socket.socket, size: int) -> bytes:
    received = b""
    while len(received) < size:
        if not (more := connection.recv(size - len(received))):
            raise ConnectionResetError("the connection closed")
        received += more
    return received
