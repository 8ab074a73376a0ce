"""A rank's connections to the others. Of two ranks, the lower one connects to the higher."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from .agent import Address, Job
from .channels import CHECK_SECONDS, Channel
from .errors import LinkError

Result = TypeVar("Result")


def result_of(future: "Future[Result]", check: Callable[[], None]) -> Result:
    """Wait for the future, and cancel it if `check` raises."""
    try:
        while not wait([future], CHECK_SECONDS).done:
            check()
        return future.result()
    finally:
        future.cancel()


class Connections(ABC):
    """Opens one agent's channels. A subclass passes those that it accepts to `deliver`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._incoming: dict[tuple[str, int], Future[Channel]] = {}
        self._is_closed = False

    @abstractmethod
    def name_of(self, address: Address) -> str: ...

    @abstractmethod
    def connect(self, address: Address, group_id: str, rank: int) -> "Future[Channel]":
        """Open a channel to a worker, as this rank of the group."""

    def deliver(self, group_id: str, rank: int, channel: Channel) -> None:
        future = self._future(group_id, rank)
        if future.set_running_or_notify_cancel():
            future.set_result(channel)
        else:
            channel.close()

    def claim(self, group_id: str, rank: int, check: Callable[[], None]) -> Channel:
        """Wait for the channel that this lower rank opens."""
        channel = result_of(self._future(group_id, rank), check)
        with self._lock:
            del self._incoming[group_id, rank]
        return channel

    def close(self) -> None:
        """Cancel the waits, and close the channels that nothing has claimed."""
        with self._lock:
            self._is_closed = True
            futures = list(self._incoming.values())
        for future in futures:
            if not future.cancel() and future.done():
                future.result().close()

    def _future(self, group_id: str, rank: int) -> "Future[Channel]":
        with self._lock:
            future = self._incoming.setdefault((group_id, rank), Future())
            if self._is_closed:
                future.cancel()
            return future


class PeerLink:
    """A `Link` that opens each channel on first use."""

    def __init__(self, job: Job, group_id: str, addresses: list[Address], rank: int) -> None:
        self._job, self._group_id, self._addresses, self._rank = job, group_id, addresses, rank
        self._channels: dict[int, Channel] = {}

    def exchange(self, rank: int, outgoing: memoryview, incoming: memoryview) -> None:
        job, address = self._job, self._addresses[rank]
        connections: Connections = job.agent.host.connections
        job.note_progress()
        try:
            if rank not in self._channels:
                self._channels[rank] = (
                    connections.claim(self._group_id, rank, job.check)
                    if rank < self._rank
                    else result_of(
                        connections.connect(address, self._group_id, self._rank), job.check
                    )
                )
            self._channels[rank].exchange(outgoing, incoming, job.check)
        except OSError as error:
            own, peer = job.agent.host.name, connections.name_of(address)
            raise LinkError(f"{own} cannot talk to {peer}: {error}") from None

    def close(self) -> None:
        for channel in self._channels.values():
            channel.close()
