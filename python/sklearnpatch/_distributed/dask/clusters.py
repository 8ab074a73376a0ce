"""The two places where a fit can run: a Dask cluster's workers, or the calling process."""

import asyncio
import math
import pickle
import tempfile
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cloudpickle
import dask
from dask.utils import parse_timedelta
from distributed.comm import CommClosedError

from ..common.agent import FINAL_REPLY, Agent, Reply, Request
from ..common.errors import WorkerLostError, WorkerSilentError
from ..common.worker_pool import Cluster
from . import host
from .links import worker_name
from .memory import RESERVATION, Reservation, free_memory

# A worker that does not answer for this long is lost. A large request is allowed longer.
_SILENCE_SECONDS = 15
_SLOWEST_BYTES_PER_SECOND = 1e6
_POLL_SECONDS = 1
_HIGH_PRIORITY = 1 << 20
_DEMAND = "sklearnpatch-demand"
_MAX_DEMAND = 20_000  # in tasks
_GROWTH_SECONDS = 120


class DaskCluster(Cluster):
    """Reaches the workers through the scheduler, as the client may have no route to them."""

    def __init__(self, client: Any, timeout: float) -> None:
        self.client = client
        self._timeout = timeout
        self.fit_id = uuid.uuid4().hex
        self._keepalives: dict[str, Any] = {}
        self._reservations: dict[str, Any] = {}

    def addresses(self) -> list[str]:
        return sorted(self._sync(self.client.nthreads))

    def name_of(self, address: str) -> str:
        return worker_name(address)

    def holder_of(self, future: Any) -> str:
        addresses = self._sync(lambda: self.client.who_has([future])).get(future.key)
        if not addresses:
            raise WorkerLostError("a new worker was lost, with a partition")
        return str(addresses[0])

    def count_unfinished(self, keys: list[Any]) -> int:
        async def ask() -> Any:
            return await self.client.scheduler.get_task_status(keys=keys)

        states = self._sync(ask).values()
        return sum(state in ("waiting", "queued", "no-worker", "processing") for state in states)

    def call(self, address: str, request: Request | None) -> Reply:
        try:
            if address not in self._keepalives:
                self._register(address)
            if request is not None:
                pickled: Any = {
                    number: cloudpickle.dumps(function)
                    for number, function in request.start.items()
                }
                request = request._replace(start=pickled)
            message = {"op": host.CALL, "fit_id": self.fit_id, "request": pickle.dumps(request)}
            seconds = _SILENCE_SECONDS + len(message["request"]) / _SLOWEST_BYTES_PER_SECOND
            answer = self._ask(address, lambda: self._broadcast(address, message), seconds)
            # A new process at the same address has no handler, and answers None.
            if request is not None and not (answer and answer["reply"]):
                raise WorkerLostError(_lost(address, "it has restarted, or dropped the fit"))
        except BaseException:
            self._release(address)
            raise
        if request is None:
            self._release(address)
            return FINAL_REPLY
        reply: Reply = pickle.loads(answer["reply"])
        return reply

    @contextmanager
    def demanding(self, threads: int) -> Iterator[None]:
        """Dask sizes a cluster by its waiting tasks, so submit some that no worker can run.

        Afterwards, each worker's `keep_alive` task stops Dask from retiring it.
        """
        client, cluster = self.client, self.client.cluster
        adaptive = getattr(cluster, "_adaptive", None)
        is_adaptive = getattr(adaptive, "periodic_callback", None)
        if not is_adaptive and self.addresses():
            yield
            return
        spans = "adaptive.target-duration", "scheduler.unknown-task-duration"
        target, each = (parse_timedelta(dask.config.get(f"distributed.{name}")) for name in spans)
        target = getattr(adaptive, "target_duration", target)
        count = min(math.ceil(threads * target / each), _MAX_DEMAND)
        waiting = client.map(int, range(count), key=_DEMAND, pure=False, resources={_DEMAND: 1})
        try:
            if is_adaptive:
                self._await_growth(cluster)
            yield
        finally:
            for future in waiting:
                future.release()

    def _await_growth(self, cluster: Any) -> None:
        """Wait until the cluster asks for no more workers, and has those that it asked for."""
        deadline = time.monotonic() + min(self._timeout, _GROWTH_SECONDS)
        planned = None
        while time.monotonic() < deadline and planned != (planned := len(cluster.plan)):
            time.sleep(1.5 * cluster._adaptive.interval)
            while len(self.addresses()) < len(cluster.plan) and time.monotonic() < deadline:
                time.sleep(0.1)

    def reserve(self, address: str, size: int) -> None:
        """Keep a `Reservation` of this size on the worker, in place of any earlier one."""
        self._reservations.pop(address, None)
        if size:
            key = f"{RESERVATION}-{uuid.uuid4().hex}"
            self._reservations[address] = self._submit(address, key, Reservation, size)

    def _register(self, address: str) -> None:
        key = f"sklearnpatch-fit-{uuid.uuid4().hex}"
        self._ask(
            address,
            lambda: self.client.run(
                host.register,
                fit_id=self.fit_id,
                address=address,
                keepalive_key=key.encode(),
                timeout=self._timeout,
                workers=[address],
            ),
            _SILENCE_SECONDS,
        )
        self._keepalives[address] = self._submit(
            address, key, host.keep_alive, self.fit_id, key.encode()
        )

    def _submit(self, address: str, key: str, *call: Any) -> Any:
        return self.client.submit(*call, key=key, workers=[address], priority=_HIGH_PRIORITY)

    def _release(self, address: str) -> None:
        for futures in (self._keepalives, self._reservations):
            if future := futures.pop(address, None):
                future.release()

    async def _broadcast(self, address: str, message: dict[str, Any]) -> Any:
        scheduler = self.client.scheduler
        answers = await scheduler.broadcast(
            msg=message, workers=[address], on_error="return_pickle"
        )
        if isinstance(answers[address], bytes):
            raise pickle.loads(answers[address])
        return answers[address]

    def _ask(self, address: str, send: Callable[[], Awaitable[Any]], seconds: float) -> Any:
        """Return the result of `send`. Raise WorkerLostError if the worker leaves or is silent."""

        async def ask() -> Any:
            asking = asyncio.ensure_future(send())
            # Time in which the scheduler itself is silent does not count against the worker.
            silence = 0
            try:
                while not (await asyncio.wait([asking], timeout=_POLL_SECONDS))[0]:
                    if address not in await self.client.nthreads():
                        raise ConnectionError("it has left the cluster")
                    silence += _POLL_SECONDS
                    if silence >= seconds:
                        raise WorkerSilentError(
                            _lost(address, f"it gave no answer for {silence} s")
                        )
                return asking.result()
            finally:
                asking.cancel()

        try:
            return self._sync(ask, seconds)
        except OSError as error:
            raise WorkerLostError(_lost(address, _cause(error))) from None

    def _sync(self, start: Callable[[], Awaitable[Any]], seconds: float = _SILENCE_SECONDS) -> Any:
        """Run `start` in the client's event loop, where its methods return awaitables, and wait."""

        async def run() -> Any:
            return await start()

        self._require_client()
        running = asyncio.run_coroutine_threadsafe(run(), self.client.loop.asyncio_loop)
        deadline = time.monotonic() + seconds + self._timeout
        try:
            while not wait([running], _POLL_SECONDS).done:
                self._require_client()
                if time.monotonic() > deadline:
                    raise RuntimeError(f"the scheduler gave no answer for {self._timeout:g} s")
            return running.result()
        except Exception:
            self._require_client()
            raise
        finally:
            running.cancel()

    def _require_client(self) -> None:
        if self.client.status != "running":
            raise RuntimeError(
                f"the fit cannot go on, because its Dask client is {self.client.status}"
            )


def _lost(address: str, cause: str) -> str:
    return f"{worker_name(address)} was lost: {cause}"


def _cause(error: OSError) -> str:
    # A subclass, such as that for a TLS failure, has a more useful message of its own.
    if type(error) is CommClosedError:
        return "its connection closed, as when it is killed, retires or runs out of memory"
    return str(error)


class OwnProcess(Cluster):
    """The only agent and its `Host`, when there is no cluster."""

    address = name = "this process"
    threads: int | None = None
    connections: Any = None

    def __init__(self) -> None:
        self.scratch = Path(dask.config.get("temporary-directory", None) or tempfile.gettempdir())
        self.agent = Agent(self)

    def free_memory(self) -> int:
        return free_memory(None)
