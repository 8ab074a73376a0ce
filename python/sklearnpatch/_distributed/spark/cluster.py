"""The two ends of the coordinator's requests to the other tasks."""

import pickle
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

from ..common.agent import Agent, Reply, Request
from ..common.channels import Channel
from ..common.errors import WorkerLostError, timeout_message
from ..common.links import result_of
from ..common.worker_pool import Cluster
from .codec import Codec
from .host import TaskHost

COORDINATOR = 0
_REQUESTS = "requests"
_NOTHING = memoryview(bytearray())
# A task that is silent for the fit's timeout, and for this long, is given up.
_MIN_SILENCE_SECONDS = 30


def _deadline(timeout: float, awaited: str) -> Callable[[], None]:
    seconds, started = max(timeout, _MIN_SILENCE_SECONDS), time.monotonic()

    def check() -> None:
        if time.monotonic() > started + seconds:
            raise ConnectionError(timeout_message(seconds, awaited))

    return check


def _send(channel: Channel, data: bytes, check: Callable[[], None]) -> None:
    for part in (len(data).to_bytes(8), data):
        channel.exchange(memoryview(part), _NOTHING, check)


def _receive(channel: Channel, check: Callable[[], None]) -> bytes:
    length = bytearray(8)
    channel.exchange(_NOTHING, memoryview(length), check)
    data = bytearray(int.from_bytes(length))
    channel.exchange(_NOTHING, memoryview(data), check)
    return bytes(data)


class TaskCluster(Cluster):
    """The coordinator's own agent, and those of the other tasks."""

    def __init__(self, host: TaskHost, agent: Agent, codec: Codec, timeout: float) -> None:
        self.agent = agent
        self._host, self._codec, self._timeout = host, codec, timeout
        self._channels: dict[int, Channel] = {}

    def addresses(self) -> list[int]:
        return list(range(len(self._host.names)))

    def name_of(self, address: int) -> str:
        return self._host.names[address]

    def decode(self, address: int, encoded: bytes) -> Any:
        return (pickle.loads if address == COORDINATOR else self._codec.decode)(encoded)

    def call(self, address: int, request: Request | None) -> Reply:
        if address == COORDINATOR:
            return super().call(address, request)
        check = _deadline(self._timeout, "its answer")
        try:
            if address not in self._channels:
                connecting = self._host.connections.connect(address, _REQUESTS, COORDINATOR)
                self._channels[address] = result_of(connecting, check)
            _send(self._channels[address], self._codec.encode(request), check)
            reply: Reply = self._codec.decode(_receive(self._channels[address], check))
        except OSError as error:
            raise WorkerLostError(f"{self.name_of(address)} was lost: {error}") from None
        if request is None:
            self._channels[address].close()
        return reply


def serve(host: TaskHost, agent: Agent, codec: Codec, timeout: float) -> None:
    """Answer the coordinator's requests, until it closes the agent."""
    try:
        waiting = _deadline(timeout, "a request")
        with closing(host.connections.claim(_REQUESTS, COORDINATOR, waiting)) as channel:
            while not agent.closed.is_set():
                check = _deadline(timeout, "a request")
                request = codec.decode(_receive(channel, check))
                _send(channel, codec.encode(agent.answer(request)), check)
    except OSError as error:
        raise WorkerLostError(f"{host.names[COORDINATOR]} was lost: {error}") from None
