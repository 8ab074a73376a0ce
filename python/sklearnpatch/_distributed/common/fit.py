"""One fit on a cluster, from the choice of method to the freeing of the workers."""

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
from sklearnpatch._core.text import format_bytes
from sklearnpatch._sklearn import common as sk_common

from .dataset import Dataset, Source
from .encoding import Encoding
from .options import Options as Options
from .progress import Progress
from .worker_pool import Team


class _Method(Protocol):
    advice: str

    @property
    def encoding(self) -> Encoding: ...

    def min_bytes(self, rows: int, columns: int, workers: int) -> int:
        """What the best-provided worker must have free, however the rows are spread."""

    def run(self, dataset: Dataset) -> None: ...


def require_count(name: str, count: Any) -> None:
    if count is not None and not (isinstance(count, int | np.integer) and count > 0):
        raise ValueError(f"{name} must be a positive integer or None, not {count!r}")


def require_timeout(timeout: Any) -> None:
    if not (isinstance(timeout, int | float | np.number) and 0 < timeout < math.inf):
        raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}")


def kind_of(estimator: Any, *, sharded: bool = False) -> Record:
    """`sharded` admits only those whose rows stay on their workers."""
    name = type(estimator).__name__
    supported = [r for r in registry.RECORDS if r.distributed_fit and (r.is_sharded or not sharded)]
    kind = registry.record_of(type(estimator))
    if kind is None or kind not in supported:
        names = ", ".join(known.name for known in supported)
        raise TypeError(f"cannot fit a {name} on partitions, only one of {names}")
    owners = (base for base in type(estimator).__mro__ if "fit" in vars(base))
    if any(
        owner.__module__.partition(".")[0] not in ("sklearn", "sklearnpatch") for owner in owners
    ):
        raise TypeError(f"cannot fit a {name} on partitions, because it overrides fit")
    require_compatible(kind, f"cannot fit a {name} on partitions")
    return kind


def encoding_for(estimator: Any) -> Encoding:
    """Also refuses all that `fit` would before it reads a row."""
    with _checked(estimator) as kind:
        return _method_for(estimator, kind, Options()).encoding


@with_rollback
def fit(estimator: Any, team: Team, source: Source, options: Options) -> None:
    """The team is closed in the end."""
    with _checked(estimator) as kind:
        progress = Progress(f"{kind.full_name}.fit", team, shows_bar=options.shows_bar)
        try:
            method = _method_for(estimator, kind, options)
            dataset = Dataset(team, source, method.encoding, progress)
            dataset.muster()
            if source.shape:
                _refuse_hopeless(team, method, *source.shape)
            dataset.load()
            # The devices are the workers'. What the lead computes needs none.
            with config.applied(config.snapshot()._replace(chosen_target="cpu")):
                method.run(dataset)
        finally:
            progress.end_bar()
            team.close()


@contextmanager
def _checked(estimator: Any) -> Iterator[Record]:
    kind = kind_of(estimator)
    sk_common.validate_parameters(estimator)
    try:
        compatibility_of(kind).require(estimator)
        yield kind
    except UnsupportedError as reason:
        raise ValueError(f"cannot fit this {kind.name} on partitions: {reason}") from None


def _method_for(estimator: Any, kind: Record, options: Options) -> _Method:
    assert kind.distributed_fit
    method: _Method = registry.load("_distributed.common", kind.distributed_fit)(estimator, options)
    return method


def _refuse_hopeless(team: Team, method: _Method, rows: int, columns: int) -> None:
    need = method.min_bytes(rows, columns, len(team.workers))
    best = max(team.workers.values(), key=lambda worker: worker.facts.free_memory)
    free = best.facts.free_memory
    if need > free:
        raise MemoryError(
            f"the fit needs at least {need} bytes ({format_bytes(need)}) on a worker, and the most "
            f"that a memory limit leaves is {free} ({format_bytes(free)}), on {best.name}: "
            f"{method.advice}"
        )
