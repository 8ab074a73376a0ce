"""The coordinator's `WorkerPool` and `Source` on Spark, where the rows are spilled beforehand."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..common.agent import Job, JobFunction
from ..common.dataset import LoadedPartition, OnLoaded
from ..common.encoding import Encoding
from ..common.errors import RetryableError
from ..common.in_process import InProcess
from ..common.spill import Spill, send_rows
from ..common.worker_info import WorkerInfo
from ..common.worker_pool import Worker, WorkerPool
from . import chunks
from .host import TaskHost
from .transport import Message, Transport


class LoadedTask(NamedTuple):
    """What a task reports to the coordinator once it has spilled its chunks."""

    info: WorkerInfo
    loaded_chunks: dict[chunks.ChunkId, LoadedPartition]


class RestartStageError(Exception):
    """Wraps a RetryableError so that `Dataset` does not retry it: only a new stage can recover."""


class TaskPool(WorkerPool):
    """Gives each follower a local proxy agent, whose job relays that follower's messages."""

    def __init__(
        self,
        transport: Transport,
        host: TaskHost,
        loaded_tasks: list[LoadedTask],
        device_failures: dict[str, str],
    ) -> None:
        proxies = [TaskHost(transport, task, None) for task in transport.followers]
        cluster = InProcess([host, *proxies])
        super().__init__(cluster, transport.timeout)
        self.own_agent = cluster.agents[host.address]
        self._transport, self._device_failures = transport, device_failures
        self._infos = [loaded.info for loaded in loaded_tasks]
        self._chunk_ids = [
            {
                chunk.spill.path: chunk_id
                for chunk_id, chunk in loaded.loaded_chunks.items()
                if chunk.spill
            }
            for loaded in loaded_tasks
        ]

    def refresh_info(self) -> None:
        """Measure only this task's memory: the others have allocated none since they reported."""
        for task, info in enumerate(self._infos):
            worker, is_own = self.workers[task], task == self._transport.task
            free = self.own_agent.host.free_memory() if is_own else info.free_memory
            worker.latest_info = info._replace(free_memory=free)
            worker.device_failure = self._device_failures.get(worker.name)

    def run(
        self,
        functions: Mapping[Worker, JobFunction],
        on_message: Callable[[Worker, Any], None] | None = None,
    ) -> dict[Worker, Any]:
        transport = self._transport
        remote = [worker for worker in functions if worker.address != transport.task]
        commands = {worker.address: functions[worker] for worker in remote}
        relays = {w: partial(_relay, transport=transport, task=w.address) for w in remote}
        try:
            self._send_commands(commands)
            return super().run({**functions, **relays}, on_message)
        except RetryableError as failure:
            raise RestartStageError from failure

    def _send_commands(self, commands: dict[int, Any]) -> None:
        if any(getattr(function, "func", None) is not send_rows for function in commands.values()):
            self._transport.send_commands(commands)
            return
        for task, function in commands.items():
            self._transport.send_array_command(
                task, _rows_command(function.keywords["wanted"], self._chunk_ids[task])
            )


def _rows_command(
    wanted: dict[int, tuple[Spill, Any]], chunk_ids: dict[str, chunks.ChunkId]
) -> list[Message]:
    """Encode the arguments of `send_rows` as arrays, which avoids an `allGather`."""
    return [
        (
            number,
            np.array(chunk_ids[spill.path], np.int32),
            rows.astype(np.int32),
            *(() if spill.codes is None else (spill.codes,)),
        )
        for number, (spill, rows) in wanted.items()
    ]


def rows_function(command: list[Message], spills: dict[chunks.ChunkId, Spill]) -> JobFunction:
    """Decode a `_rows_command`, on the task that receives it."""
    wanted = {
        number: (spills[tuple(chunk_id)]._replace(codes=codes[0] if codes else None), rows)
        for number, chunk_id, rows, *codes in command
    }
    return partial(send_rows, wanted=wanted)


def _relay(job: Job, transport: Transport, task: int) -> tuple[None, None]:
    """Forward a task's messages, and return a rank's (result, outcome).

    Both are None: the task reports its outcome straight to the driver.
    """
    for message in transport.messages_from(task, job.agent.host.free_memory(), job.check):
        job.send(message)
    return None, None


class ChunkSource:
    """A `Source` with one partition for each chunk."""

    validation = 0
    shape: tuple[int, int] | None = None

    def __init__(self, loaded_tasks: list[LoadedTask]) -> None:
        found = {
            chunk_id: (task, chunk)
            for task, loaded in enumerate(loaded_tasks)
            for chunk_id, chunk in loaded.loaded_chunks.items()
        }
        self._chunks = dict(enumerate(found[chunk_id] for chunk_id in sorted(found)))
        self.training = len(found)
        self.rows = sum(chunk.spill.shape[0] for _, chunk in found.values() if chunk.spill)
        # Drop these references to the labels, so that `Dataset.take_targets` can free them.
        for loaded in loaded_tasks:
            loaded.loaded_chunks.clear()

    def load(
        self,
        pool: WorkerPool,
        encoding: Encoding,
        wanted: list[int],
        held: dict[Worker, int],
        on_loaded: OnLoaded,
    ) -> None:
        for number in wanted:
            task, chunk = self._chunks.pop(number)
            on_loaded(pool.workers[task], number, chunk)

    def targets(self, parts: list[LoadedPartition], *, validation: bool) -> tuple[Any, Any]:
        if validation:
            return None, None
        return chunks.joined([p.y for p in parts]), chunks.joined([p.weights for p in parts])

    def join(self, schema_samples: list[Any]) -> Any:
        if isinstance(schema_samples[0], pd.DataFrame):
            return pd.concat(schema_samples, ignore_index=True)
        return np.concatenate(schema_samples)
