"""Jobs that run at once, one to a worker, and reduce among themselves."""

import os
import time
import uuid
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from sklearnpatch._core import config
from sklearnpatch._core.calls import Outcome, Shard, UserCall, thread
from sklearnpatch._core.errors import OffloadError, UnsupportedError

from .agent import Job
from .collective import Collective
from .errors import DeviceError
from .worker_pool import Team, Worker

GangWork = Callable[[Job, Collective], Any]
"""Runs under the worker's target and threads. Its computations span all ranks by default.

Only rank 0 may tell anything but (integer, *arrays of numbers), or return anything but None.
"""


class _Seat(NamedTuple):
    session: str
    names: list[str]
    rank: int
    settings: config.Settings
    gpu_index: int


def run_gang(
    team: Team, works: Mapping[Worker, GangWork], listen: Callable[[Worker, Any], None]
) -> tuple[dict[Worker, Any], dict[Worker, Outcome]]:
    """Return each worker's result, and where it computed. Ranks follow the order of `works`."""
    session, names = uuid.uuid4().hex, [worker.name for worker in works]
    turns: Counter[Any] = Counter()
    jobs = {}
    for rank, (worker, work) in enumerate(works.items()):
        cards = worker.facts.cards
        seat = _Seat(session, names, rank, _settings_for(worker, team.settings), turns[cards])
        turns[cards] += 1
        jobs[worker] = partial(_take_seat, seat=seat, work=work)
    try:
        results = team.run(jobs, listen)
    except DeviceError as failure:
        name, cause = failure.args
        next(worker for worker in works if worker.name == name).device_failure = cause
        raise DeviceError(f"{name} falls back to its CPU: {cause}") from failure
    outcomes = {}
    for worker, (_, outcome) in results.items():
        if outcome and worker.device_failure:
            outcomes[worker] = outcome._replace(reason=f"fallback: {worker.device_failure}")
        elif outcome:
            outcomes[worker] = outcome
    return {worker: result for worker, (result, _) in results.items()}, outcomes


def _settings_for(worker: Worker, leads: config.Settings) -> config.Settings:
    """The lead's `target_offload`, or else the worker's ACCEL_TARGET, or else the lead's."""
    target = leads.chosen_target or worker.facts.target or os.environ.get("ACCEL_TARGET") or "auto"
    target = "cpu" if worker.device_failure else target
    return config.Settings(target, leads.allow_fallback_to_host, None)


def _take_seat(job: Job, seat: _Seat, work: GangWork) -> tuple[Any, Outcome | None]:
    member, ranks = job.member, len(seat.names)
    config.adopt(seat.settings)
    call = thread.call = UserCall("", None, includes_nested_calls=True)
    thread.cancel_flag, thread.threads = job.abandoned, member.site.threads
    link = member.site.link(job, seat.session, seat.names, seat.rank)
    collective = Collective(link, seat.rank, ranks, member.effort)
    thread.shard = Shard(seat.rank, ranks, collective.reduce, b"", 0, seat.gpu_index, False)
    started = member.busy_since = time.perf_counter()
    try:
        result = work(job, collective)
        member.outcome = call.outcome
        return result, call.outcome
    except (OffloadError, UnsupportedError) as error:
        blames_device = error.device is not None
        may_fall_back = (
            seat.settings.chosen_target == "auto" or seat.settings.allow_fallback_to_host
        )
        if blames_device and may_fall_back:
            raise DeviceError(seat.names[seat.rank], str(error)) from None
        if blames_device or isinstance(error, OffloadError):
            raise OffloadError(f"{member.site.name}: {error}") from None
        raise
    finally:
        if link:
            link.close()
        member.busy_since = None
        member.effort.busy += time.perf_counter() - started


def amend_shard(**changes: Any) -> None:
    assert thread.shard is not None
    thread.shard = thread.shard._replace(**changes)
