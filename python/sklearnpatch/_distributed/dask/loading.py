"""Runs on a worker: computes partitions, and spills them to disk."""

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

from ..common.agent import Agent, Job, start_thread
from ..common.dataset import LoadedPartition
from ..common.encoding import Encoding, packed_labels
from ..common.spill import disk_error, write_spill
from . import cache
from .files import File
from .host import get_host

# scikit-learn's checks use pandas once it is in `sys.modules`, so no reader may be half-way
# through importing it while another checks its rows.
with suppress(ImportError):
    importlib.import_module("pandas")

Result = TypeVar("Result")

_RETRY_DELAYS = (0.2, 1)
# While it loads, a partition is held as read, as parsed, as selected and as encoded.
_COPIES = 4
_UNKNOWN_PARTITION_BYTES = 128 << 20


class LoadOptions(NamedTuple):
    encoding: Encoding
    cache_dir: str | None


class PartitionSpec(NamedTuple):
    """A partition that shares no task with another, so that a worker can compute it alone."""

    partition: int
    graph: dict[Any, Any]
    key: Any
    files: list[File]
    entry: str | None
    """The SOURCE-READING part of its name in the cache, or None if it may not be cached."""


def spill(agent: Agent, options: LoadOptions, parts: tuple[Any, Any, Any]) -> LoadedPartition:
    X, *targets = parts
    y, weights = (_detached(part) for part in targets)
    y = packed_labels(options.encoding, y)
    if not X.shape[0]:
        return LoadedPartition(None, None, y, weights)
    values, sample = options.encoding(X)
    return LoadedPartition(write_spill(_own_folder(agent, options), values), sample, y, weights)


def _detached(target: Any) -> Any:
    """Return a copy that has no index, and does not keep the partition in memory."""
    if hasattr(target, "iloc"):
        return target.reset_index(drop=True).copy()
    return None if target is None else np.array(target)


def spill_on_worker(
    fit_id: str, options: Any, parts: tuple[Any, Any, Any]
) -> tuple[str | None, LoadedPartition]:
    """A Dask task. Also returns its worker's address, or None if that is not yet registered."""
    host = get_host(get_worker(), fit_id)
    return host.address if host.keepalive_key else None, spill(host.agent, options, parts)


def load_in_own_process(
    job: Job, options: LoadOptions, partitions: dict[int, Any], streams: int
) -> None:
    def spill_and_send(partition: int, parts: tuple[Any, Any, Any]) -> None:
        job.check()
        job.send((partition, spill(job.agent, options, parts)))

    tasks = [dask.delayed(spill_and_send)(*numbered) for numbered in partitions.items()]
    dask.compute(*tasks, scheduler="threads", num_workers=streams, optimize_graph=False)


def load_from_specs(
    job: Job, options: LoadOptions, specs: list[PartitionSpec], streams: int, size: int | None
) -> None:
    """Load up to `streams` partitions at once, and send (partition, loaded) for each.

    Fewer are loaded at once if memory is short. `size` is the largest one's bytes, if known.
    """
    waiting, failures = deque(specs), []
    free_bytes = job.agent.host.free_memory()
    changed = threading.Condition()
    running = 0

    def load(spec: PartitionSpec) -> None:
        nonlocal running, size
        try:
            loaded, found_size = _load(job, options, spec)
            size = max(size or 0, found_size)
            job.send((spec.partition, loaded))
        except BaseException as error:  # noqa: BLE001
            failures.append(error)
        with changed:
            running -= 1
            changed.notify()

    with changed:
        while (waiting or running) and not failures:
            job.check()
            max_in_memory = free_bytes // (_COPIES * (size or _UNKNOWN_PARTITION_BYTES))
            if waiting and running < min(streams, max(max_in_memory, 1)):
                running += 1
                start_thread("sklearnpatch-reader", load, waiting.popleft())
            else:
                changed.wait(0.1)
    if failures:
        raise failures[0]


def _load(job: Job, options: LoadOptions, spec: PartitionSpec) -> tuple[LoadedPartition, int]:
    """Return the partition, and the bytes that it took in memory."""
    name = None
    if spec.entry:
        stamps = _retried(job, spec, lambda: [file.version_stamp() for file in spec.files])
        name = None if None in stamps else f"{spec.entry}-{cache.digest(stamps)}"
    folder = Path(options.cache_dir or "")
    if name and (found := cache.find(folder, name)):
        return found, found.spill.nbytes if found.spill else 0
    parts = _retried(job, spec, lambda: dask.core.get(spec.graph, [spec.key])[0])
    loaded = spill(job.agent, options, parts)
    if name:
        loaded = cache.store(folder, name, loaded, _own_folder(job.agent, options))
    return loaded, max(sizeof(parts[0]), loaded.spill.nbytes if loaded.spill else 0)


def _own_folder(agent: Agent, options: LoadOptions) -> Path:
    try:
        return agent.folder(options.cache_dir)
    except OSError as error:
        raise disk_error(error, Path(options.cache_dir or agent.host.scratch, "new"), 0) from None


def _retried(job: Job, spec: PartitionSpec, read: Callable[[], Result]) -> Result:
    """Call `read`, and retry after an OSError. With files, retry any error: stores' types vary."""
    delays = iter(_RETRY_DELAYS)
    while True:
        job.check()
        try:
            return read()
        except Exception as error:
            if not spec.files and not isinstance(error, OSError):
                raise
            delay = next(delays, None)
            if delay is None:
                _add_source_to_error(error, spec)
                raise
        time.sleep(delay)


def _add_source_to_error(error: Exception, spec: PartitionSpec) -> None:
    """Add the files' names to the message if that is possible, or else as a note."""
    source = ", ".join(file.path for file in spec.files) or f"partition {spec.partition}"
    remark = f"reading {source} failed {len(_RETRY_DELAYS) + 1} times"
    if isinstance(error, OSError) and error.errno and error.strerror:
        error.strerror = f"{remark}: {error.strerror}"
        error.args = (error.errno, error.strerror)
    elif len(error.args) <= 1 and type(error).__str__ in (BaseException.__str__, OSError.__str__):
        error.args = (f"{remark}: {error}",)
    else:
        error.add_note(remark)
