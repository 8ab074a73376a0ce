"""The barrier stage: each task spills its pieces, and then leads or follows."""

import base64
import pickle
import re
import time
import traceback
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import pyarrow as pa
from pyspark import BarrierTaskContext

from sklearnpatch._core import config
from sklearnpatch._core.calls import Outcome, thread

from ..common import fit
from ..common.agent import Job, Kind, Member, pickled_error, start_thread
from ..common.collective import Effort
from ..common.errors import LinkError
from ..common.scratch import Folder
from ..common.spill import Spill
from ..common.worker_info import require_versions, survey_of, versions
from . import chunks, heartbeat
from .coordinator import Holding, PieceSource, StageLostError, TaskTeam, row_work
from .host import TaskSite
from .transport import Post, StallError

SCHEMA = "task int, part binary"
_PART_BYTES = 16 << 20
# Spark reports the first task to fail, which should be the one with the cause.
_CAUSE_SECONDS = 5
_NO_PLACE = 2**31 - 1, 0


class Brief(NamedTuple):
    """What the driver tells every task."""

    versions: str
    estimator: bytes
    global_random_state: Any
    layout: chunks.Layout
    rows: int
    threads: int
    settings: config.Settings
    environment_target: str | None
    device_failures: dict[str, str]
    timeout: float
    secret: bytes
    error_mark: str
    """Random, so that no text in the data can pass for a pickled error."""


class Fitted(NamedTuple):
    state: dict[str, Any]
    global_random_state: Any
    warnings: list[Warning]


class Report(NamedTuple):
    name: str
    outcome: Outcome | None
    effort: Effort
    loading_seconds: float
    fitted: Fitted | None
    """The lead's."""


class TaskFailedError(Exception):
    """Spark hands the driver only an error's text, so this one's text holds the original."""


def error_in(text: str, brief: Brief) -> BaseException | None:
    found = re.search(rf"<{brief.error_mark} ([\w+/=]+)>", text)
    return pickle.loads(base64.b64decode(found[1])) if found else None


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


def run(batches: Iterable[Any], *, brief: Brief) -> Iterator[Any]:
    context = BarrierTaskContext.get()
    with closing(Post(context, brief.secret, brief.timeout)) as post:
        try:
            report = cloudpickle.dumps(_supervise(batches, brief, post))
        except Exception as error:  # noqa: BLE001
            post.prepare_to_fail()
            raise _failure(error, brief, post.names[post.task]) from None
    for first in range(0, len(report), _PART_BYTES):
        task, part = pa.array([post.task], pa.int32()), report[first : first + _PART_BYTES]
        yield pa.record_batch({"task": task, "part": pa.array([part], pa.binary())})


def _failure(error: BaseException, brief: Brief, name: str) -> TaskFailedError:
    if isinstance(error, StageLostError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, StallError):
        error = TimeoutError(*error.args)
    if isinstance(error, LinkError):
        time.sleep(_CAUSE_SECONDS)
    if not hasattr(error, "__notes__"):
        error.add_note(f"On {name}:\n{''.join(traceback.format_tb(error.__traceback__))}".rstrip())
    packed = base64.b64encode(pickled_error(error)).decode()
    return TaskFailedError(f"{error!r} <{brief.error_mark} {packed}>")


def _supervise(batches: Iterable[Any], brief: Brief, post: Post) -> Report:
    """The work has a thread of its own, so that this one can end the task if that is stuck."""
    site = TaskSite(post, post.names[post.task], brief.threads)
    report: Future[Report] = Future()

    def work(folder: Path) -> None:
        try:
            report.set_result(_take_part(post.pulse.beating(batches), brief, post, site, folder))
        except BaseException as error:  # noqa: BLE001
            report.set_exception(error)

    folder = Folder(site.scratch)
    try:
        start_thread("sklearnpatch-task", work, folder.path)
        while not wait([report], heartbeat.SECONDS).done:
            # A wait for another task comes to its deadline first, and names that one.
            post.require_progress(grace=_CAUSE_SECONDS)
    finally:
        folder.remove()
    return report.result()


def _take_part(
    batches: Iterable[Any], brief: Brief, post: Post, site: TaskSite, folder: Path
) -> Report:
    started = time.perf_counter()
    require_versions(site.name, versions(), brief.versions)
    estimator = pickle.loads(brief.estimator)
    config.adopt(brief.settings)
    thread.threads = brief.threads
    held = chunks.load(batches, brief.layout, fit.encoding_for(estimator), folder)
    pa.default_memory_pool().release_unused()
    survey = survey_of(site)
    survey = survey._replace(target=survey.target or brief.environment_target)
    spills = {place: piece.spill for place, piece in held.items() if piece.spill}
    # The task with the first rows leads, and so is rank 0.
    partition, number = min(held, default=_NO_PLACE)
    holdings = post.gather(partition << 32 | number, Holding(survey, held))
    loading_seconds = time.perf_counter() - started
    if holdings:
        member, fitted = _lead(estimator, brief, post, site, holdings)
    else:
        held.clear()
        member, fitted = _follow(post, site, spills), None
    return Report(site.name, member.outcome, member.effort, loading_seconds, fitted)


def _lead(
    estimator: Any, brief: Brief, post: Post, site: TaskSite, holdings: list[Holding]
) -> tuple[Member, Fitted]:
    team = TaskTeam(post, site, holdings, brief.device_failures)
    post.pulse.follow(lambda: team.last_progress)
    source = PieceSource(post.names, holdings)
    require_all_rows(source.rows, brief.rows)
    # Spark uses this process again, for tasks that should not all draw the driver's numbers.
    own_random_state = np.random.get_state()
    np.random.set_state(brief.global_random_state)
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            fit.fit(estimator, team, source, fit.Options())
        random_state = np.random.get_state()
    finally:
        np.random.set_state(own_random_state)
    post.give_orders({})
    warned = [found.message for found in caught if isinstance(found.message, Warning)]
    return team.own_member, Fitted(vars(estimator), random_state, warned)


class _Follower(Member):
    def __init__(self, site: TaskSite, post: Post) -> None:
        super().__init__(site, lambda: None)
        self._post = post

    def post(self, job: Job, kind: Kind, value: Any) -> None:
        self._post.tell(value)


def _follow(post: Post, site: TaskSite, spills: dict[chunks.Place, Spill]) -> Member:
    member = _Follower(site, post)
    for order in post.orders(site.free_memory()):
        work = row_work(order, spills) if isinstance(order, list) else order
        # A gang's job changes the state of its thread.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(work, Job(member, 0)).result()
        post.tell(None)
    return member
