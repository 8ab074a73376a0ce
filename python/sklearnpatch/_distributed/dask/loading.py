"""On a worker: from partitions' tasks to their spills."""

import importlib
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import dask
import dask.core
import numpy as np
from dask.sizeof import sizeof
from distributed import get_worker

from ..common.agent import Job, Member, start_thread
from ..common.dataset import Loaded
from ..common.encoding import Encoding
from ..common.spill import explained, write_spill
from . import cache
from .files import File
from .host import join

# scikit-learn's checks use pandas once it is in `sys.modules`, so no reader may be half-way
# through importing it while another checks its rows.
with suppress(ImportError):
    importlib.import_module("pandas")

Result = TypeVar("Result")

_RETRY_DELAYS = (0.2, 1)
# While it loads, a partition is held as read, as parsed, as selected and as encoded.
_COPIES = 4
_UNKNOWN_PARTITION_BYTES = 128 << 20


class Reading(NamedTuple):
    encoding: Encoding
    cache_dir: str | None


class Recipe(NamedTuple):
    """A partition that shares no task with another, so that a worker can make it alone."""

    partition: int
    graph: dict[Any, Any]
    key: Any
    files: list[File]
    entry: str | None
    """SOURCE-READING, if it may last in the cache."""


def spill(member: Member, reading: Reading, parts: tuple[Any, Any, Any]) -> Loaded:
    X, *targets = parts
    y, weights = (_detached(part) for part in targets)
    if not X.shape[0]:
        return Loaded(None, None, y, weights)
    values, specimen = reading.encoding(X)
    return Loaded(write_spill(_own_folder(member, reading), values), specimen, y, weights)


def _detached(target: Any) -> Any:
    """A copy with no index, and no hold on the partition."""
    if hasattr(target, "iloc"):
        return target.reset_index(drop=True).copy()
    return None if target is None else np.array(target)


def spill_on_worker(
    fit: str, reading: Any, parts: tuple[Any, Any, Any]
) -> tuple[str | None, Loaded]:
    """A Dask task, which the scheduler may put on a worker that the lead has yet to name."""
    host = join(get_worker(), fit)
    return host.name if host.attendance else None, spill(host.member, reading, parts)


def load_in_own_process(
    job: Job, reading: Reading, partitions: dict[int, Any], streams: int
) -> None:
    def spill_and_tell(partition: int, parts: tuple[Any, Any, Any]) -> None:
        job.check()
        job.tell((partition, spill(job.member, reading, parts)))

    tasks = [dask.delayed(spill_and_tell)(*numbered) for numbered in partitions.items()]
    dask.compute(*tasks, scheduler="threads", num_workers=streams, optimize_graph=False)


def load_recipes(
    job: Job, reading: Reading, recipes: list[Recipe], streams: int, size: int | None
) -> None:
    """Tell (partition, loaded) for each. Fewer run at once if memory is short of their `size`."""
    waiting, failures = deque(recipes), []
    room = job.member.site.free_memory()
    changed = threading.Condition()
    running = 0

    def load(recipe: Recipe) -> None:
        nonlocal running, size
        try:
            loaded, found_size = _load(job, reading, recipe)
            size = max(size or 0, found_size)
            job.tell((recipe.partition, loaded))
        except BaseException as error:  # noqa: BLE001
            failures.append(error)
        with changed:
            running -= 1
            changed.notify()

    with changed:
        while (waiting or running) and not failures:
            job.check()
            fitting = room // (_COPIES * (size or _UNKNOWN_PARTITION_BYTES))
            if waiting and running < min(streams, max(fitting, 1)):
                running += 1
                start_thread("sklearnpatch-reader", load, waiting.popleft())
            else:
                changed.wait(0.1)
    if failures:
        raise failures[0]


def _load(job: Job, reading: Reading, recipe: Recipe) -> tuple[Loaded, int]:
    """Also returns the bytes that it took in memory."""
    name = None
    if recipe.entry:
        stamps = _retried(job, recipe, lambda: [file.stamp() for file in recipe.files])
        name = None if None in stamps else f"{recipe.entry}-{cache.digest(stamps)}"
    folder = Path(reading.cache_dir or "")
    if name and (found := cache.find(folder, name)):
        return found, found.spill.nbytes if found.spill else 0
    parts = _retried(job, recipe, lambda: dask.core.get(recipe.graph, [recipe.key])[0])
    loaded = spill(job.member, reading, parts)
    if name:
        loaded = cache.keep(folder, name, loaded, _own_folder(job.member, reading))
    return loaded, max(sizeof(parts[0]), loaded.spill.nbytes if loaded.spill else 0)


def _own_folder(member: Member, reading: Reading) -> Path:
    try:
        return member.folder(reading.cache_dir)
    except OSError as error:
        raise explained(error, Path(reading.cache_dir or member.site.scratch, "new"), 0) from None


def _retried(job: Job, recipe: Recipe, read: Callable[[], Result]) -> Result:
    """Stores raise errors of many kinds, so with files in play, any error is worth another try."""
    delays = iter(_RETRY_DELAYS)
    while True:
        job.check()
        try:
            return read()
        except Exception as error:
            if not recipe.files and not isinstance(error, OSError):
                raise
            delay = next(delays, None)
            if delay is None:
                _name_source(error, recipe)
                raise
        time.sleep(delay)


def _name_source(error: Exception, recipe: Recipe) -> None:
    """The error keeps its type, and gains the name in its message where that can be done."""
    source = ", ".join(file.path for file in recipe.files) or f"partition {recipe.partition}"
    remark = f"reading {source} failed {len(_RETRY_DELAYS) + 1} times"
    if isinstance(error, OSError) and error.errno and error.strerror:
        error.strerror = f"{remark}: {error.strerror}"
        error.args = (error.errno, error.strerror)
    elif len(error.args) <= 1 and type(error).__str__ in (BaseException.__str__, OSError.__str__):
        error.args = (f"{remark}: {error}",)
    else:
        error.add_note(remark)
