"""TLS connections between a fit's tasks. Both ends must have the key of the fit's certificate."""

import datetime
import secrets
import socket
import ssl
import struct
import tempfile
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ..common.agent import in_thread, start_thread
from ..common.channels import Channel, SocketChannel
from ..common.links import Connections

SocketAddress = tuple[str, int]

_HANDSHAKE_SECONDS = 10
_GREETING = struct.Struct("<33pI")
"""A process group's ID, and the rank that connects."""


class Credentials(NamedTuple):
    """A self-signed certificate, made for one fit. Spark delivers it with the tasks."""

    certificate: bytes
    key: bytes
    password: bytes
    """`ssl` reads a key only from a file, so the key is encrypted with this."""

    @classmethod
    def new(cls) -> "Credentials":
        key, password = Ed25519PrivateKey.generate(), secrets.token_bytes(32)
        name = x509.Name.from_rfc4514_string("CN=sklearnpatch")
        # The key ends with the fit, so the dates need only allow for any clock.
        dates = datetime.datetime(1970, 1, 1), datetime.datetime(9999, 1, 1)
        certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *dates).sign(
            key, None
        )
        pem, locked = serialization.Encoding.PEM, serialization.BestAvailableEncryption(password)
        private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, locked)
        return cls(certificate.public_bytes(pem), private, password)

    def context(self, *, is_server: bool) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if is_server else ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.check_hostname, context.verify_mode = False, ssl.CERT_REQUIRED
        context.load_verify_locations(cadata=self.certificate.decode())
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(self.certificate + self.key)
            context.load_cert_chain(file.name, password=self.password)
        return context


class TaskConnections(Connections):
    """A task's address is its number."""

    def __init__(self, credentials: Credentials, listener: socket.socket, names: list[str]) -> None:
        super().__init__()
        self.listeners: list[SocketAddress] = []
        """Each task's, once they are known."""
        self._server = credentials.context(is_server=True)
        self._client = credentials.context(is_server=False)
        self._listener, self._names = listener, names
        start_thread("sklearnpatch-listener", self._accept)

    def name_of(self, address: int) -> str:
        return self._names[address]

    def connect(self, address: int, group_id: str, rank: int) -> "Future[Channel]":
        def connect() -> Channel:
            with socket.create_connection(self.listeners[address], _HANDSHAKE_SECONDS) as plain:
                plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                connection = self._client.wrap_socket(plain)
            connection.sendall(_GREETING.pack(group_id.encode(), rank))
            return SocketChannel(connection)

        return in_thread("sklearnpatch-connect", connect)

    def close(self) -> None:
        super().close()
        with self._listener, suppress(OSError):  # This wakes the thread that waits on it.
            self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        """Each handshake has its own thread, so a silent client blocks no other."""
        while not self._is_closed:
            with suppress(OSError, RuntimeError):
                start_thread("sklearnpatch-handshake", self._greet, self._listener.accept()[0])

    def _greet(self, plain: socket.socket) -> None:
        with suppress(OSError, struct.error), plain:
            plain.settimeout(_HANDSHAKE_SECONDS)
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection = self._server.wrap_socket(plain, server_side=True)
            group_id, rank = _GREETING.unpack(connection.recv(_GREETING.size))
            self.deliver(group_id.decode(), rank, SocketChannel(connection))


def listen(host: str, ports: range) -> socket.socket:
    """Listen on a free one of the ports: at `host`, or if that is not local, on all interfaces."""
    family, *_, address = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
    try:
        socket.create_server(address, family=family).close()
    except OSError:
        host = ""
    # The block managers take theirs from the low end.
    for port in reversed(ports):
        with suppress(OSError):
            return socket.create_server((host, port), family=family)
    raise RuntimeError(
        f"no port from {ports[0]} to {ports[-1]} is free on {address[0]}: see spark.port.maxRetries"
    )
