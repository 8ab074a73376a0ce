"""Runs one distributed fit: checks the estimator, loads the data, fits, and frees the workers."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from sklearnpatch._adapters.compatibility import compatibility_of, require_compatible
from sklearnpatch._adapters.offload import with_rollback
from sklearnpatch._core import config, registry
from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._core.registry import Record
from sklearnpatch._sklearn import common as sk_common

from .dataset import Dataset, Source
from .encoding import Encoding
from .options import Options
from .progress import Progress, Summary
from .worker_pool import WorkerPool


class _DistributedFit(Protocol):
    """What a registry record's `distributed_fit` must provide."""

    advice: str
    """What a MemoryError suggests to the user."""

    @property
    def encoding(self) -> Encoding: ...

    def min_bytes(self, rows: int, columns: int, workers: int) -> int:
        """Return the bytes that at least one worker needs, however the rows are spread."""

    def run(self, dataset: Dataset) -> None: ...


def require_count(name: str, count: Any) -> None:
    if count is not None and not (isinstance(count, int | np.integer) and count > 0):
        raise ValueError(f"{name} must be a positive integer or None, not {count!r}")


def require_timeout(timeout: Any) -> None:
    if not (isinstance(timeout, int | float | np.number) and 0 < timeout < math.inf):
        raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}")


def supported_record(estimator: Any) -> Record:
    """Return the estimator's registry record, or raise if it has no distributed fit."""
    name = type(estimator).__name__
    supported = [record for record in registry.RECORDS if record.distributed_fit]
    record = registry.record_of(type(estimator))
    if record is None or record not in supported:
        names = ", ".join(known.name for known in supported)
        raise TypeError(f"cannot fit a {name} on partitions, only one of {names}")
    owners = (base for base in type(estimator).__mro__ if "fit" in vars(base))
    if any(
        owner.__module__.partition(".")[0] not in ("sklearn", "sklearnpatch") for owner in owners
    ):
        raise TypeError(f"cannot fit a {name} on partitions, because it overrides fit")
    require_compatible(record, f"cannot fit a {name} on partitions")
    return record


def encoding_for(estimator: Any) -> Encoding:
    """Return the estimator's encoding. Raises whatever `fit` would before it reads a row."""
    with _checked(estimator) as record:
        return _make_fit(estimator, record, Options()).encoding


@with_rollback
def fit(estimator: Any, pool: WorkerPool, source: Source, options: Options) -> Summary:
    """Fit the estimator in place, and close the pool."""
    with _checked(estimator) as record:
        progress = Progress(f"{record.full_name}.fit", pool, options)
        try:
            family_fit = _make_fit(estimator, record, options)
            dataset = Dataset(pool, source, family_fit.encoding, progress)
            dataset.await_workers()
            if source.shape:
                # Raise before loading anything if the data cannot fit, however it is spread.
                needed = family_fit.min_bytes(*source.shape, len(pool.workers))
                best = max(pool.workers.values(), key=lambda worker: worker.info.free_memory)
                best.require_memory(needed, family_fit.advice, "at least ")
            dataset.load()
            # The target applies to the workers. The coordinator computes on its CPU.
            with config.applied(config.snapshot()._replace(chosen_target="cpu")):
                family_fit.run(dataset)
            return progress.summary()
        finally:
            progress.end_bar()
            pool.close()


@contextmanager
def _checked(estimator: Any) -> Iterator[Record]:
    record = supported_record(estimator)
    sk_common.validate_parameters(estimator)
    try:
        compatibility_of(record).require(estimator)
        yield record
    except UnsupportedError as reason:
        raise ValueError(f"cannot fit this {record.name} on partitions: {reason}") from None


def _make_fit(estimator: Any, record: Record, options: Options) -> _DistributedFit:
    assert record.distributed_fit
    family_fit: _DistributedFit = registry.load("_distributed.common", record.distributed_fit)(
        estimator, options
    )
    return family_fit
