"""The coordinator's view of the data: where each partition is, and how to recover lost ones."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from .encoding import Encoding, SchemaSample
from .errors import RetryableError, SpillLostError, WorkerLostError
from .progress import Progress
from .retries import Retries
from .spill import Spill, find_lost, send_rows
from .worker_pool import Worker, WorkerPool

Result = TypeVar("Result")

# How long to wait for a lost worker's replacement: if others are left, and if none is.
_REPLACEMENT_SECONDS = 5, 10


class LoadedPartition(NamedTuple):
    """A partition that a worker has read.

    An empty one has no spill and no schema sample. Validation partitions have no schema sample.
    """

    spill: Spill | None
    schema_sample: SchemaSample | None
    y: Any
    weights: Any
    was_cached: bool = False


class Source(Protocol):
    """The user's data: `training` partitions to fit on, followed by `validation` partitions."""

    training: int
    validation: int
    shape: tuple[int, int] | None
    """The shape of the training rows, if it is known before they are read."""
    retried: type[RetryableError]
    """The failures that the fit can recover from by itself."""

    def load(self, dataset: "Dataset", encoding: Encoding, wanted: list[int]) -> None:
        """Spill the `wanted` partitions on workers, and call `dataset.add_partition` for each."""

    def targets(self, parts: list[LoadedPartition], *, validation: bool) -> tuple[Any, Any]:
        """Return y and the weights for all of these partitions."""

    def join(self, schema_samples: list[Any], /) -> Any:
        """Concatenate the rows of schema samples."""


class Dataset:
    """The loaded partitions. Rows are numbered across them: partition i begins at `starts[i]`."""

    def __init__(
        self, pool: WorkerPool, source: Source, encoding: Encoding, progress: Progress
    ) -> None:
        self.pool, self.source, self.progress = pool, source, progress
        self._encodings = [encoding]
        self._count, self._loading_since = source.training, 0.0
        self._holders: dict[int, Worker] = {}
        self._loaded: dict[int, LoadedPartition] = {}
        self.retries = Retries(partial(progress.log, level=logging.WARNING), source.retried)
        self._last_loss: RetryableError | None = None
        self.spills: dict[int, Spill] = {}
        self.starts = np.zeros(1, np.int64)

    def await_workers(self) -> None:
        with self.pool.cluster.demanding(self.source.training):
            self.retries.run(partial(self.pool.add_workers, 1, self.pool.timeout), self._recover)
        if not self.pool.workers:
            raise TimeoutError(f"the cluster had no worker for {self.pool.timeout:g} s")

    def load(self) -> None:
        """Load the training partitions."""
        self._load_and_count()
        if not self.training_rows:
            raise ValueError("X has no rows")
        _require_same_columns(self.schema_samples())

    def load_validation(self, encoding: Encoding) -> None:
        self._encodings.append(encoding)
        self._count += self.source.validation
        self._load_and_count()

    def _load_and_count(self) -> None:
        self.run_with_retries(lambda: None)
        sizes = [self.spills[i].shape[0] if i in self.spills else 0 for i in range(self._count)]
        self.starts = np.cumsum([0, *sizes], dtype=np.int64)
        cached = sum(part.was_cached for part in self._loaded.values())
        self.progress.log(f"{self._count} partitions loaded, {cached} of them from the cache")

    @property
    def training_rows(self) -> int:
        return int(self.starts[self.source.training])

    @property
    def columns(self) -> int:
        return next(iter(self.spills.values())).shape[1]

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(*{spill.dtype for spill in self.spills.values()})

    def schema_samples(self) -> dict[int, SchemaSample]:
        return {
            i: part.schema_sample for i, part in sorted(self._loaded.items()) if part.schema_sample
        }

    def schema_rows(self) -> Any:
        """Return the training partitions' schema samples as one table."""
        return self.source.join([sample.rows for sample in self.schema_samples().values()])

    def recode(self, encode: Callable[[Any], Any]) -> None:
        """Make every spill read back with the fit's category codes: see `SchemaSample.recoding`."""
        for partition, sample in self.schema_samples().items():
            self.spills[partition] = self.spills[partition]._replace(codes=sample.recoding(encode))

    def take_targets(self, *, validation: bool = False) -> tuple[Any, Any]:
        """Return y and the weights. Works only once, as it frees the partitions' copies."""
        chosen = [i for i in range(self._count) if (i >= self.source.training) == validation]
        targets = self.source.targets([self._loaded[i] for i in chosen], validation=validation)
        self._loaded |= {i: self._loaded[i]._replace(y=None, weights=None) for i in chosen}
        return targets

    def drop_validation(self) -> None:
        self._count = self.source.training
        self.spills = {i: spill for i, spill in self.spills.items() if i < self._count}

    def partitions_by_worker(self) -> dict[Worker, list[int]]:
        """Return each worker's non-empty partitions, in ascending order."""
        assigned = defaultdict(list)
        for partition in sorted(self.spills.keys() & self._holders):
            assigned[self._holders[partition]].append(partition)
        return dict(assigned)

    def select_rows(self, values: Any, partitions: list[int]) -> Any:
        """Return these partitions' part of a per-row array, or None if it is None."""
        if values is None:
            return None
        return np.concatenate([values[self.starts[i] : self.starts[i + 1]] for i in partitions])

    def spills_by_first_row(self, partitions: list[int]) -> dict[int, Spill]:
        return {int(self.starts[i]): self.spills[i] for i in partitions}

    def count_rows(self, partitions: list[int]) -> int:
        return sum(self.spills[i].shape[0] for i in partitions)

    def fetch(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        """Copy these rows from the workers to the coordinator."""
        order = np.argsort(rows, kind="stable")
        ascending = rows[order]
        bounds = np.searchsorted(ascending, self.starts)
        values = np.empty((len(rows), self.columns), self.dtype)

        def wanted(partitions: list[int]) -> Iterator[tuple[int, Any]]:
            for i in partitions:
                if bounds[i] < bounds[i + 1]:
                    yield i, (self.spills[i], ascending[bounds[i] : bounds[i + 1]] - self.starts[i])

        def on_message(_: Worker, message: tuple[int, NDArray[Any]]) -> None:
            partition, found = message
            values[order[bounds[partition] : bounds[partition + 1]]] = found

        def step() -> None:
            assigned = self.partitions_by_worker().items()
            self.pool.run(
                {w: partial(send_rows, wanted=dict(wanted(p))) for w, p in assigned}, on_message
            )

        self.run_with_retries(step)
        return values

    def run_with_retries(self, step: Callable[[], Result]) -> Result:
        """Load any missing partitions and run `step`. Do both again after a RetryableError."""

        def attempt() -> Result:
            self._load_missing()
            return step()

        try:
            return self.retries.run(attempt, self._recover)
        except MemoryError as error:
            if self._last_loss is None:
                raise
            raise MemoryError(f"{self._last_loss}, and now {error}") from None

    def _recover(self, failure: RetryableError) -> None:
        pool = self.pool
        pool.cancel_jobs()
        if isinstance(failure, SpillLostError):
            self._forget_lost_spills()
        if isinstance(failure, WorkerLostError):
            self._last_loss = failure
            threads = sum(w.info.threads for w in pool.workers.values())
            with pool.cluster.demanding(threads + 1):
                pool.add_workers(len(pool.workers) + 1, _REPLACEMENT_SECONDS[not pool.workers])
        if not pool.workers:
            raise RuntimeError(f"{failure}, and no other worker is left") from failure

    def _forget_lost_spills(self) -> None:
        held: dict[Worker, dict[int, Spill]] = defaultdict(dict)
        for partition, worker in self._holders.items():
            if partition in self.spills and not worker.loss:
                held[worker][partition] = self.spills[partition]
        functions = {worker: partial(find_lost, spills=spills) for worker, spills in held.items()}
        for partition in chain.from_iterable(self.pool.run(functions).values()):
            del self._holders[partition]

    def _load_missing(self) -> None:
        def missing() -> list[int]:
            is_held = {i for i, worker in self._holders.items() if not worker.loss}
            is_empty = self._loaded.keys() - self.spills.keys()
            return [i for i in range(self._count) if i not in is_held and i not in is_empty]

        self._raise_unnoticed_loss()
        if not (wanted := missing()):
            return
        self._loading_since = time.perf_counter() - self.progress.loading_seconds
        try:
            for is_validation, encoding in enumerate(self._encodings):
                if chosen := [i for i in wanted if (i >= self.source.training) == is_validation]:
                    self.source.load(self, encoding, chosen)
        except RetryableError:
            raise
        except Exception as error:
            if self._last_loss is None:
                raise
            cause = f"{type(error).__name__}: {error}"
            raise RuntimeError(
                f"{self._last_loss}, and its rows cannot be rebuilt: {cause}"
            ) from error
        self._raise_unnoticed_loss()
        if any(not worker.info.versions for worker in self.pool.workers.values()):
            self.pool.refresh_info()

    def _raise_unnoticed_loss(self) -> None:
        """Raise if a worker that holds partitions was lost while it had no job."""
        for worker in set(self._holders.values()):
            if worker.loss:
                self._holders = {i: other for i, other in self._holders.items() if not other.loss}
                if worker.loss is not self._last_loss:
                    raise worker.loss

    def add_partition(self, worker: Worker, partition: int, part: LoadedPartition) -> None:
        before, spill = self.spills.get(partition), part.spill
        if partition not in self._loaded:
            self._loaded[partition] = part
            self.retries.reset()
        elif (
            not before
            or not spill
            or (before.shape, before.checksum) != (spill.shape, spill.checksum)
        ):
            raise ValueError(f"partition {partition} gave other rows when it was read again")
        if spill:
            self._holders[partition] = worker
            self.spills[partition] = spill._replace(codes=before.codes if before else None)
        self.progress.loading_seconds = time.perf_counter() - self._loading_since
        self.progress.show(len(self._loaded), self._count, "partitions")


class RemoteRows:
    """A placeholder for rows [begin, end) of the dataset. Indexing it fetches those rows."""

    def __init__(self, dataset: Dataset, begin: int, end: int) -> None:
        self._dataset, self._begin = dataset, begin
        self.shape = (end - begin, dataset.columns)
        self.nbytes = self.shape[0] * self.shape[1] * dataset.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        return self._dataset.fetch(rows + self._begin)


def _require_same_columns(samples: dict[int, SchemaSample]) -> None:
    def describe(sample: SchemaSample) -> str:
        names = list(getattr(sample.rows, "columns", range(sample.rows.shape[1])))
        mask = sample.is_categorical
        kinds = (
            ""
            if mask is None
            else f", of which {[names[i] for i in np.flatnonzero(mask)]} are categorical"
        )
        return f"the columns {names}{kinds}"

    (first, expected), *others = ((i, describe(sample)) for i, sample in samples.items())
    for partition, found in others:
        if found != expected:
            raise ValueError(
                f"partition {partition} has {found}, but partition {first} has {expected}"
            )
