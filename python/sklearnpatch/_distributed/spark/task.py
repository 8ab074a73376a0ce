"""The barrier stage: each task spills its chunks, then coordinates the fit or runs its commands."""

import pickle
import time
import traceback
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import pyarrow as pa
from pyspark import BarrierTaskContext

from sklearnpatch._core import config
from sklearnpatch._core.calls import Outcome, thread

from ..common import fit
from ..common.agent import Agent, EventKind, Job, set_outcome, start_thread
from ..common.collective import WorkerMetrics
from ..common.errors import LinkError
from ..common.options import Options
from ..common.scratch import ScratchFolder
from ..common.spill import Spill
from ..common.worker_info import info_of, require_versions, versions
from . import chunks, failures, heartbeat
from .coordinator import ChunkSource, LoadedTask, RestartStageError, TaskPool, rows_function
from .host import TaskHost
from .transport import StallError, Transport

SCHEMA = "task int, part binary"
_PART_BYTES = 16 << 20
# Spark reports the first task to fail. One with a LinkError waits this long, so that the task with
# the real cause fails first.
_ROOT_CAUSE_SECONDS = 5
_NO_CHUNK = 2**31 - 1, 0


class TaskConfig(NamedTuple):
    """The settings that the driver sends to every task."""

    versions: str
    estimator: bytes
    global_random_state: Any
    layout: chunks.ColumnLayout
    rows: int
    threads: int
    settings: config.Settings
    environment_target: str | None
    device_failures: dict[str, str]
    timeout: float
    secret: bytes
    error_tag: str
    """For `failures.encode`."""


class FittedState(NamedTuple):
    state: dict[str, Any]
    global_random_state: Any
    warnings: list[Warning]


class Report(NamedTuple):
    """What each task returns to the driver."""

    name: str
    outcome: Outcome | None
    metrics: WorkerMetrics
    loading_seconds: float
    fitted: FittedState | None
    """None, except from the coordinator."""


def reports_in(rows: list[Any]) -> list[Report]:
    tasks = sorted({row.task for row in rows})
    return [pickle.loads(b"".join(row.part for row in rows if row.task == t)) for t in tasks]


def require_all_rows(found: int, counted: int) -> None:
    if found != counted:
        raise RuntimeError(
            f"df has {counted} rows when counted, but the fit was given {found}. If its rows "
            "change from one run to the next, or its reader drops malformed ones, cache or "
            "checkpoint it first"
        )


def run(batches: Iterable[Any], *, task_config: TaskConfig) -> Iterator[Any]:
    """The function of each barrier task. Yields its pickled `Report`, in parts."""
    context = BarrierTaskContext.get()
    with closing(Transport(context, task_config.secret, task_config.timeout)) as transport:
        try:
            report = cloudpickle.dumps(_supervise(batches, task_config, transport))
        except Exception as error:  # noqa: BLE001
            transport.prepare_to_fail()
            cause = _cause_to_report(error, transport.names[transport.task])
            raise failures.encode(cause, task_config.error_tag) from None
    for first in range(0, len(report), _PART_BYTES):
        task, part = pa.array([transport.task], pa.int32()), report[first : first + _PART_BYTES]
        yield pa.record_batch({"task": task, "part": pa.array([part], pa.binary())})


def _cause_to_report(error: BaseException, name: str) -> BaseException:
    if isinstance(error, RestartStageError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, StallError):
        error = TimeoutError(*error.args)
    if isinstance(error, LinkError):
        time.sleep(_ROOT_CAUSE_SECONDS)
    if not hasattr(error, "__notes__"):
        error.add_note(f"On {name}:\n{''.join(traceback.format_tb(error.__traceback__))}".rstrip())
    return error


def _supervise(batches: Iterable[Any], task_config: TaskConfig, transport: Transport) -> Report:
    """Run the task in another thread, so that this one can raise a timeout if it is stuck."""
    host = TaskHost(transport, transport.task, task_config.threads)
    report: Future[Report] = Future()

    batches = transport.heartbeat.track(batches)
    folder = ScratchFolder(host.scratch)
    work = partial(_load_and_fit, batches, task_config, transport, host, folder.path)
    try:
        start_thread("sklearnpatch-task", set_outcome, report, work)
        while not wait([report], heartbeat.INTERVAL_SECONDS).done:
            # With the grace period, a wait for another task times out first, and names that task.
            transport.require_progress(grace=_ROOT_CAUSE_SECONDS)
    finally:
        folder.remove()
    return report.result()


def _load_and_fit(
    batches: Iterable[Any],
    task_config: TaskConfig,
    transport: Transport,
    host: TaskHost,
    folder: Path,
) -> Report:
    started = time.perf_counter()
    require_versions(host.name, versions(), task_config.versions)
    estimator = pickle.loads(task_config.estimator)
    config.adopt(task_config.settings)
    thread.threads = task_config.threads
    held = chunks.load(batches, task_config.layout, fit.encoding_for(estimator), folder)
    pa.default_memory_pool().release_unused()
    info = info_of(host)
    info = info._replace(target=info.target or task_config.environment_target)
    spills = {chunk_id: chunk.spill for chunk_id, chunk in held.items() if chunk.spill}
    # The task with the first rows becomes the coordinator, and so is rank 0.
    partition, number = min(held, default=_NO_CHUNK)
    loaded_tasks = transport.gather(partition << 32 | number, LoadedTask(info, held))
    loading_seconds = time.perf_counter() - started
    if loaded_tasks:
        agent, fitted = _coordinate(estimator, task_config, transport, host, loaded_tasks)
    else:
        held.clear()
        agent, fitted = _serve(transport, host, spills), None
    return Report(host.name, agent.outcome, agent.metrics, loading_seconds, fitted)


def _coordinate(
    estimator: Any,
    task_config: TaskConfig,
    transport: Transport,
    host: TaskHost,
    loaded_tasks: list[LoadedTask],
) -> tuple[Agent, FittedState]:
    pool = TaskPool(transport, host, loaded_tasks, task_config.device_failures)
    transport.heartbeat.watch(lambda: pool.last_progress)
    source = ChunkSource(loaded_tasks)
    require_all_rows(source.rows, task_config.rows)
    # Restore the random state afterwards, because Spark reuses this process for other tasks.
    own_random_state = np.random.get_state()
    np.random.set_state(task_config.global_random_state)
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            fit.fit(estimator, pool, source, Options())
        random_state = np.random.get_state()
    finally:
        np.random.set_state(own_random_state)
    transport.send_commands({})
    warned = [found.message for found in caught if isinstance(found.message, Warning)]
    return pool.own_agent, FittedState(vars(estimator), random_state, warned)


class _TaskAgent(Agent):
    """Sends its jobs' messages straight to the coordinator, without queueing them."""

    def __init__(self, host: TaskHost, transport: Transport) -> None:
        super().__init__(host, lambda: None)
        self._transport = transport

    def put_event(self, job: Job, kind: EventKind, value: Any) -> None:
        self._transport.send(value)


def _serve(transport: Transport, host: TaskHost, spills: dict[chunks.ChunkId, Spill]) -> Agent:
    """Run the coordinator's commands until it says to stop."""
    agent = _TaskAgent(host, transport)
    for command in transport.commands(host.free_memory()):
        function = rows_function(command, spills) if isinstance(command, list) else command
        # A rank's job changes thread-local settings, so each gets a new thread.
        with ThreadPoolExecutor(1) as runner:
            runner.submit(function, Job(agent, 0)).result()
        transport.send(None)
    return agent
