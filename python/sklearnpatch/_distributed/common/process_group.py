"""Runs one job on each of several workers at once, as ranks that allreduce among themselves."""

import time
import uuid
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from sklearnpatch._core import config
from sklearnpatch._core.calls import Outcome, Shard, UserCall, thread
from sklearnpatch._core.errors import OffloadError, UnsupportedError

from .agent import Address, Job
from .collective import Collective
from .errors import DeviceError
from .links import PeerLink
from .worker_pool import Worker, WorkerPool

RankFunction = Callable[[Job, Collective], Any]
"""Runs with the worker's target and threads. By default, its native calls span all ranks."""


class RankInfo(NamedTuple):
    group_id: str
    addresses: list[Address]
    rank: int
    settings: config.Settings
    gpu_index: int


def run_process_group(
    pool: WorkerPool,
    functions: Mapping[Worker, RankFunction],
    on_message: Callable[[Worker, Any], None],
) -> tuple[dict[Worker, Any], dict[Worker, Outcome]]:
    """Return each worker's result and outcome. Ranks follow the order of `functions`."""
    group_id, addresses = uuid.uuid4().hex, [worker.address for worker in functions]
    ranks_so_far: Counter[Any] = Counter()
    jobs = {}
    for rank, (worker, function) in enumerate(functions.items()):
        visible_gpus = worker.info.visible_gpus
        info = RankInfo(
            group_id,
            addresses,
            rank,
            _settings_for(worker, pool),
            ranks_so_far[visible_gpus],
        )
        ranks_so_far[visible_gpus] += 1
        jobs[worker] = partial(run_rank, info=info, function=function)
    try:
        results = pool.run(jobs, on_message)
    except DeviceError as failure:
        name, cause = failure.args
        next(worker for worker in functions if worker.name == name).device_failure = cause
        raise DeviceError(f"{name} falls back to its CPU: {cause}") from failure
    outcomes = {}
    for worker, (_, outcome) in results.items():
        if outcome and worker.device_failure:
            outcomes[worker] = outcome._replace(reason=f"fallback: {worker.device_failure}")
        elif outcome:
            outcomes[worker] = outcome
    return {worker: result for worker, (result, _) in results.items()}, outcomes


def _settings_for(worker: Worker, pool: WorkerPool) -> config.Settings:
    """The target is the first that is set: the user's, the worker's ACCEL_TARGET, or the user's."""
    settings = pool.settings
    target = settings.chosen_target or worker.info.target or pool.environment_target or "auto"
    target = "cpu" if worker.device_failure else target
    return config.Settings(target, settings.allow_fallback_to_host, None)


def run_rank(job: Job, info: RankInfo, function: RankFunction) -> tuple[Any, Outcome | None]:
    agent, ranks = job.agent, len(info.addresses)
    config.adopt(info.settings)
    call = thread.call = UserCall("", None, includes_nested_calls=True)
    thread.cancel_flag, thread.threads = job.cancel_flag, agent.host.threads
    link = PeerLink(job, info.group_id, info.addresses, info.rank)
    collective = Collective(link, info.rank, ranks, agent.metrics)
    hooks = collective.reduce, collective.start_reduce
    thread.shard = Shard(info.rank, ranks, *hooks, b"", 0, info.gpu_index, False)
    started = agent.busy_since = time.perf_counter()
    try:
        return function(job, collective), call.outcome
    except (OffloadError, UnsupportedError) as error:
        is_device_error = error.device is not None
        may_fall_back = (
            info.settings.chosen_target == "auto" or info.settings.allow_fallback_to_host
        )
        if is_device_error and may_fall_back:
            raise DeviceError(agent.host.name, str(error)) from None
        if is_device_error or isinstance(error, OffloadError):
            raise OffloadError(f"{agent.host.name}: {error}") from None
        raise
    finally:
        collective.executor.shutdown()
        link.close()
        agent.busy_since = None
        agent.metrics.busy += time.perf_counter() - started


def update_shard(**changes: Any) -> None:
    """Change the fields of the `Shard` that this thread's native calls get."""
    assert thread.shard is not None
    thread.shard = thread.shard._replace(**changes)
