"""The barrier stage: each task spills its chunks, and then coordinates the fit or serves it."""

import json
import pickle
import time
import traceback
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import wait
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import pyarrow as pa
from pyspark import BarrierTaskContext

from sklearnpatch._core import config
from sklearnpatch._core.calls import thread

from ..common import fit
from ..common.agent import Agent, Job, in_thread
from ..common.errors import RetryableError, timeout_message
from ..common.links import result_of
from ..common.options import Options
from ..common.progress import Summary
from ..common.worker_info import require_versions, versions
from ..common.worker_pool import WorkerPool
from . import chunks, failures
from .cluster import COORDINATOR, TaskCluster, serve
from .codec import Codec
from .connections import Credentials
from .host import TaskHost

SCHEMA = "part binary"
_PART_BYTES = 16 << 20
# Spark reports the first task to fail. One that has lost another waits this long, so that the task
# with the real cause fails first.
_ROOT_CAUSE_SECONDS = 5
# An executor exits if its task is killed in `allGather`, which tasks leave up to a second apart.
_GATHER_SKEW_SECONDS = 1.5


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
    timeout: float
    ports: range
    credentials: Credentials
    error_tag: str
    """For `failures.encode`."""


class Fitted(NamedTuple):
    """What the coordinator returns to the driver."""

    state: dict[str, Any]
    global_random_state: Any
    warnings: list[Warning]
    summary: Summary


def run(batches: Iterable[Any], *, task_config: TaskConfig) -> Iterator[Any]:
    """The function of each barrier task. The coordinator yields its pickled `Fitted`, in parts."""
    try:
        fitted = take_part(BarrierTaskContext.get(), batches, task_config)
    except Exception as error:  # noqa: BLE001
        time.sleep(
            _ROOT_CAUSE_SECONDS if isinstance(error, RetryableError) else _GATHER_SKEW_SECONDS
        )
        raise failures.encode(error, task_config.error_tag) from None
    data = cloudpickle.dumps(fitted) if fitted else b""
    for first in range(0, len(data), _PART_BYTES):
        yield pa.RecordBatch.from_pydict(
            {"part": pa.array([data[first : first + _PART_BYTES]], pa.binary())}
        )


def take_part(context: Any, batches: Iterable[Any], task_config: TaskConfig) -> Fitted | None:
    started, timeout = time.perf_counter(), task_config.timeout
    try:
        host = TaskHost(context, task_config.threads, task_config.credentials, task_config.ports)
    except (OSError, RuntimeError):  # It cannot listen, but the others wait for its address.
        wait([in_thread("sklearnpatch-gather", partial(context.allGather, '["", 0]'))], timeout)
        raise
    with ExitStack() as stack:
        if host.connections:
            stack.callback(host.connections.close)
            # This takes a second, so the rows load meanwhile.
            gathering = in_thread(
                "sklearnpatch-gather", partial(context.allGather, json.dumps(host.listener))
            )
            stack.callback(wait, [gathering], timeout)
        require_versions(host.name, versions(), task_config.versions)
        estimator = pickle.loads(task_config.estimator)
        codec, coordinates = Codec(estimator), host.address == COORDINATOR
        agent = stack.enter_context(closing(Agent(host, None if coordinates else codec.encode)))
        encoding = fit.encoding_for(estimator)
        load = partial(chunks.load, Job(agent, -1), batches, task_config.layout, encoding)
        host.loading = in_thread("sklearnpatch-reader", load)
        if host.connections:
            if not wait([gathering], timeout).done:
                raise TimeoutError(timeout_message(timeout, "the other tasks to start"))
            host.connections.listeners = [tuple(json.loads(text)) for text in gathering.result()]
        if not coordinates:
            serve(host, agent, codec, timeout)
            return None
        cluster = TaskCluster(host, agent, codec, timeout)
        pool = WorkerPool(cluster, timeout, task_config.settings, task_config.environment_target)
        stack.callback(pool.close)

        def require_progress() -> None:
            """The fit has its own thread, so that a stuck scorer times out too."""
            if time.monotonic() > pool.last_progress + timeout + _ROOT_CAUSE_SECONDS:
                raise TimeoutError(timeout_message(timeout, host.name))

        coordinate = partial(_coordinate, estimator, pool, task_config, started)
        return result_of(in_thread("sklearnpatch-task", coordinate), require_progress)


def _coordinate(
    estimator: Any, pool: WorkerPool, task_config: TaskConfig, started: float
) -> Fitted:
    config.adopt(task_config.settings)
    thread.threads = task_config.threads
    # Restore the random state afterwards, because Spark reuses this process for other tasks.
    own_random_state = np.random.get_state()
    np.random.set_state(task_config.global_random_state)
    try:
        source = chunks.ChunkSource(pool, task_config.rows)
        options = Options(loading_seconds=time.perf_counter() - started)
        with warnings.catch_warnings(record=True, action="always") as caught:
            summary = fit.fit(estimator, pool, source, options)
        warned = [found.message for found in caught if isinstance(found.message, Warning)]
        return Fitted(vars(estimator), np.random.get_state(), warned, summary)
    except Exception as error:
        if not hasattr(error, "__notes__"):
            where = "".join(traceback.format_tb(error.__traceback__))
            error.add_note(f"On {pool.cluster.name_of(COORDINATOR)}:\n{where}".rstrip())
        raise
    finally:
        np.random.set_state(own_random_state)
