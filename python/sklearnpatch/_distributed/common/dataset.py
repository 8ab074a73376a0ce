"""The lead's view of the rows: which worker holds each partition, and what to do if it is lost."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from .encoding import Encoding, Specimen
from .errors import SetbackError, SpillLostError, WorkerLostError
from .progress import Progress
from .spill import Spill, find_lost, tell_rows
from .worker_pool import Team, Worker

Result = TypeVar("Result")

# In a row, with nothing gained in between.
_MAX_SETBACKS = 3
# How long to wait for a lost worker's replacement: if others are left, and if none is.
_REPLACEMENT_SECONDS = 5, 10


class Loaded(NamedTuple):
    """A partition that has been read. An empty one has no spill; nor has it, or one of validation
    rows, a specimen."""

    spill: Spill | None
    specimen: Specimen | None
    y: Any
    weights: Any
    was_cached: bool = False


class Source(Protocol):
    """The training rows' partitions, followed by the validation rows'."""

    training: int
    validation: int
    shape: tuple[int, int] | None
    """Of the training rows, if it is known before they are read."""

    def load(
        self,
        team: Team,
        encoding: Encoding,
        wanted: list[int],
        held: dict[Worker, int],
        take: Callable[[Worker, int, Loaded], None],
    ) -> None:
        """`held` counts the partitions that workers have already."""

    def targets(self, parts: list[Loaded], *, validation: bool) -> tuple[Any, Any]:
        """Return y and the weights, whole."""

    def join(self, specimens: list[Any]) -> Any: ...


class Dataset:
    """Rows are numbered through all partitions, in order."""

    def __init__(self, team: Team, source: Source, encoding: Encoding, progress: Progress) -> None:
        self.team, self.source, self.progress = team, source, progress
        self._encodings = [encoding]
        self._count = source.training
        self._holders: dict[int, Worker] = {}
        self._loaded: dict[int, Loaded] = {}
        self._setbacks = 0
        self._last_loss: SetbackError | None = None
        self.spills: dict[int, Spill] = {}
        self.starts = np.zeros(1, np.int64)

    def muster(self) -> None:
        self._retry(partial(self.team.recruit, 1, self.team.timeout))
        if not self.team.workers:
            raise TimeoutError(f"the cluster had no worker for {self.team.timeout:g} s")

    def load(self) -> None:
        """The training rows."""
        self._load_and_count()
        if not self.training_rows:
            raise ValueError("X has no rows")
        _require_same_columns(self.specimens())

    def load_validation(self, encoding: Encoding) -> None:
        self._encodings.append(encoding)
        self._count += self.source.validation
        self._load_and_count()

    def _load_and_count(self) -> None:
        self.persist(lambda: None)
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

    def specimens(self) -> dict[int, Specimen]:
        return {i: part.specimen for i, part in sorted(self._loaded.items()) if part.specimen}

    def training_specimen(self) -> Any:
        return self.source.join([specimen.rows for specimen in self.specimens().values()])

    def recode(self, encode: Callable[[Any], Any]) -> None:
        """Have every partition read with the fit's codes: see `Specimen.recoding`."""
        for partition, specimen in self.specimens().items():
            self.spills[partition] = self.spills[partition]._replace(
                codes=specimen.recoding(encode)
            )

    def take_targets(self, *, validation: bool = False) -> tuple[Any, Any]:
        """Return y and the weights, once."""
        chosen = [i for i in range(self._count) if (i >= self.source.training) == validation]
        targets = self.source.targets([self._loaded[i] for i in chosen], validation=validation)
        self._loaded |= {i: self._loaded[i]._replace(y=None, weights=None) for i in chosen}
        return targets

    def drop_validation(self) -> None:
        self._count = self.source.training
        self.spills = {i: spill for i, spill in self.spills.items() if i < self._count}

    def shares(self) -> dict[Worker, list[int]]:
        """The partitions that have rows, ascending, by the worker that holds them."""
        shares = defaultdict(list)
        for partition in sorted(self.spills):
            shares[self._holders[partition]].append(partition)
        return dict(shares)

    def pick(self, values: Any, partitions: list[int]) -> Any:
        """Of an array with an entry for each row, or None."""
        if values is None:
            return None
        return np.concatenate([values[self.starts[i] : self.starts[i + 1]] for i in partitions])

    def rows_of(self, partitions: list[int]) -> int:
        return sum(self.spills[i].shape[0] for i in partitions)

    def fetch(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        """Bring these rows to the lead."""
        order = np.argsort(rows, kind="stable")
        ascending = rows[order]
        bounds = np.searchsorted(ascending, self.starts)
        values = np.empty((len(rows), self.columns), self.dtype)

        def wanted(partitions: list[int]) -> Iterator[tuple[int, Any]]:
            for i in partitions:
                if bounds[i] < bounds[i + 1]:
                    yield i, (self.spills[i], ascending[bounds[i] : bounds[i + 1]] - self.starts[i])

        def take(_: Worker, news: tuple[int, NDArray[Any]]) -> None:
            partition, found = news
            values[order[bounds[partition] : bounds[partition + 1]]] = found

        def step() -> None:
            shares = self.shares().items()
            self.team.run({w: partial(tell_rows, wanted=dict(wanted(p))) for w, p in shares}, take)

        self.persist(step)
        return values

    def persist(self, step: Callable[[], Result]) -> Result:
        """Run a step with every partition in place, and again after a setback."""

        def attempt() -> Result:
            self._load_missing()
            return step()

        try:
            return self._retry(attempt)
        except MemoryError as error:
            if self._last_loss is None:
                raise
            raise MemoryError(f"{self._last_loss}, and now {error}") from None

    def note_gain(self) -> None:
        """Something is done that no setback can undo."""
        self._setbacks = 0

    def _retry(self, attempt: Callable[[], Result]) -> Result:
        setback = None
        while True:
            try:
                if setback:
                    self._recover(setback)
                return attempt()
            except SetbackError as latest:
                setback = latest
                self._setbacks += 1
                if self._setbacks > _MAX_SETBACKS:
                    raise RuntimeError(
                        f"gave up after {self._setbacks} tries: {latest}"
                    ) from latest

    def _recover(self, setback: SetbackError) -> None:
        self.progress.log(f"{setback}; trying again", logging.WARNING)
        team = self.team
        team.settle()
        if isinstance(setback, SpillLostError):
            self._forget_lost_spills()
        if isinstance(setback, WorkerLostError):
            self._last_loss = setback
            team.recruit(len(team.workers) + 1, _REPLACEMENT_SECONDS[not team.workers])
        if not team.workers:
            raise RuntimeError(f"{setback}, and no other worker is left") from setback

    def _forget_lost_spills(self) -> None:
        held: dict[Worker, dict[int, Spill]] = defaultdict(dict)
        for partition, worker in self._holders.items():
            if partition in self.spills and not worker.loss:
                held[worker][partition] = self.spills[partition]
        works = {worker: partial(find_lost, spills=spills) for worker, spills in held.items()}
        for partition in chain.from_iterable(self.team.run(works).values()):
            del self._holders[partition]

    def _load_missing(self) -> None:
        def missing() -> list[int]:
            is_held = {i for i, worker in self._holders.items() if not worker.loss}
            is_empty = self._loaded.keys() - self.spills.keys()
            return [i for i in range(self._count) if i not in is_held and i not in is_empty]

        self._raise_unnoticed_loss()
        if not (wanted := missing()):
            return
        started, before = time.perf_counter(), self.progress.loading_seconds

        def take(worker: Worker, partition: int, part: Loaded) -> None:
            self._take(worker, partition, part)
            self.progress.loading_seconds = before + time.perf_counter() - started
            self.progress.show(len(self._loaded), self._count, "partitions")

        try:
            for kind, encoding in enumerate(self._encodings):
                if chosen := [i for i in wanted if (i >= self.source.training) == kind]:
                    held = Counter(self._holders[i] for i in self.spills if i in self._holders)
                    counts = {worker: held[worker] for worker in self.team.workers.values()}
                    self.source.load(self.team, encoding, chosen, counts, take)
        except SetbackError:
            raise
        except Exception as error:
            if self._last_loss is None:
                raise
            cause = f"{type(error).__name__}: {error}"
            raise RuntimeError(
                f"{self._last_loss}, and its rows cannot be rebuilt: {cause}"
            ) from error
        self._raise_unnoticed_loss()
        if any(worker.survey is None for worker in self.team.workers.values()):
            self.team.take_survey()

    def _raise_unnoticed_loss(self) -> None:
        """A worker may go while it has no job."""
        for worker in set(self._holders.values()):
            if worker.loss:
                self._holders = {i: other for i, other in self._holders.items() if not other.loss}
                if worker.loss is not self._last_loss:
                    raise worker.loss

    def _take(self, worker: Worker, partition: int, part: Loaded) -> None:
        before, spill = self.spills.get(partition), part.spill
        if partition not in self._loaded:
            self._loaded[partition] = part
            self.note_gain()
        elif (
            not before
            or not spill
            or (before.shape, before.checksum) != (spill.shape, spill.checksum)
        ):
            raise ValueError(f"partition {partition} gave other rows when it was read again")
        if spill:
            self._holders[partition] = worker
            self.spills[partition] = spill._replace(codes=before.codes if before else None)


class RemoteRows:
    """Stands for a matrix of consecutive rows, and fetches those that it is indexed with."""

    def __init__(self, dataset: Dataset, begin: int, end: int) -> None:
        self._dataset, self._begin = dataset, begin
        self.shape = (end - begin, dataset.columns)
        self.nbytes = self.shape[0] * self.shape[1] * dataset.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        return self._dataset.fetch(rows + self._begin)


def _require_same_columns(specimens: dict[int, Specimen]) -> None:
    def describe(specimen: Specimen) -> str:
        names = list(getattr(specimen.rows, "columns", range(specimen.rows.shape[1])))
        mask = specimen.is_categorical
        kinds = (
            ""
            if mask is None
            else f", of which {[names[i] for i in np.flatnonzero(mask)]} are categorical"
        )
        return f"the columns {names}{kinds}"

    (first, expected), *others = ((i, describe(specimen)) for i, specimen in specimens.items())
    for partition, found in others:
        if found != expected:
            raise ValueError(
                f"partition {partition} has {found}, but partition {first} has {expected}"
            )
