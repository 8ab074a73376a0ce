"""Direct connections between a fit's tasks, authenticated by the fit's secret."""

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

SocketAddress = tuple[str, int]

_HANDSHAKE_SECONDS = 10
_NONCE_BYTES = _PROOF_BYTES = 32
_GREETING = struct.Struct(f"<{_NONCE_BYTES}sII")
"""The client's nonce, its task number, and the connection's purpose."""


class ConnectionManager:
    """Each end proves that it has the secret by an HMAC of both nonces, without sending it."""

    def __init__(self, host: str, task: int, secret: bytes) -> None:
        self._task, self._secret = task, secret
        self._listener = _listen(host)
        self.address: SocketAddress = host, self._listener.getsockname()[1]
        self._lock = threading.Lock()
        self._accepted: dict[tuple[int, int], queue.SimpleQueue[socket.socket]]
        self._accepted = defaultdict(queue.SimpleQueue)
        self._sockets = [self._listener]
        self._is_closed = False
        threading.Thread(target=self._accept, name="sklearnpatch-listener", daemon=True).start()

    def open(
        self, task: int, address: SocketAddress, purpose: int, check: Callable[[], None]
    ) -> SocketChannel:
        """Return a channel to a task. Both ends call this, and the lower task connects."""
        if self._task < task:
            return SocketChannel(self._connect(address, purpose))
        while True:
            check()
            with suppress(queue.Empty):
                return SocketChannel(self._accepted_from(task, purpose).get(timeout=CHECK_SECONDS))

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for connection in self._sockets:
            with suppress(OSError):  # This wakes any thread that waits on it.
                connection.shutdown(socket.SHUT_RDWR)
            connection.close()

    def _accepted_from(self, task: int, purpose: int) -> "queue.SimpleQueue[socket.socket]":
        with self._lock:
            return self._accepted[task, purpose]

    def _register(self, connection: socket.socket) -> socket.socket:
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

    def _connect(self, address: SocketAddress, purpose: int) -> socket.socket:
        greeting = _GREETING.pack(secrets.token_bytes(_NONCE_BYTES), self._task, purpose)
        connection = socket.create_connection(address, _HANDSHAKE_SECONDS)
        try:
            connection.sendall(greeting)
            nonce = _read(connection, _NONCE_BYTES)
            connection.sendall(self._proof(b"client", greeting, nonce))
            self._require_proof(connection, b"server", greeting, nonce)
            return self._register(connection)
        except BaseException:
            connection.close()
            raise

    def _accept(self) -> None:
        """Each handshake has its own thread, so a silent client blocks no other."""
        while not self._is_closed:
            with suppress(OSError, RuntimeError):
                connection, _ = self._listener.accept()
                threading.Thread(target=self._authenticate, args=(connection,), daemon=True).start()

    def _authenticate(self, connection: socket.socket) -> None:
        try:
            connection.settimeout(_HANDSHAKE_SECONDS)
            greeting, nonce = _read(connection, _GREETING.size), secrets.token_bytes(_NONCE_BYTES)
            connection.sendall(nonce)
            self._require_proof(connection, b"client", greeting, nonce)
            connection.sendall(self._proof(b"server", greeting, nonce))
            self._accepted_from(*_GREETING.unpack(greeting)[1:]).put(self._register(connection))
        except OSError:
            connection.close()


def _listen(host: str) -> socket.socket:
    """Listen on the executor's address, or on all interfaces if it is not local, as behind NAT."""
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
