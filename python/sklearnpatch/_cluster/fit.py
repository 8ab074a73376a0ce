"""One fit on a cluster, from the choice of method to the freeing of the workers."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import numpy as np

from .. import _config, _registry, _stock
from .._errors import UnsupportedError
from .._offload import undone_on_failure
from .._replacements import misfit_of
from .._text import format_bytes
from .dataset import Dataset, Source
from .encoding import Encoding
from .progress import Progress
from .team import Team

_FORESTS = tuple(known for known in _registry.ENSEMBLES if not known.name.startswith("Gradient"))
SHARDED = (*_registry.HIST_BOOSTING, _registry.KMEANS)
"""Those whose rows stay on their workers."""
_SUPPORTED = (*SHARDED, *_FORESTS)


class Options(NamedTuple):
    checkpoint: str | os.PathLike[str] | None = None
    shows_bar: bool = False
    has_validation: bool = False


class _Method(Protocol):
    advice: str

    @property
    def encoding(self) -> Encoding: ...

    def least_bytes(self, rows: int, columns: int, workers: int) -> int:
        """What the best-provided worker must have free, however the rows are spread."""

    def run(self, dataset: Dataset) -> None: ...


def require_count(name: str, count: Any) -> None:
    if count is not None and not (isinstance(count, int | np.integer) and count > 0):
        raise ValueError(f"{name} must be a positive integer or None, not {count!r}")


def require_timeout(timeout: Any) -> None:
    if not (isinstance(timeout, int | float | np.number) and 0 < timeout < math.inf):
        raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}")


def kind_of(
    estimator: Any, supported: Sequence[_registry.Estimator] = _SUPPORTED
) -> _registry.Estimator:
    name = type(estimator).__name__
    kind = next((known for known in supported if isinstance(estimator, known.stock_class)), None)
    if kind is None:
        names = ", ".join(known.name for known in supported)
        raise TypeError(f"cannot fit a {name} on partitions, only one of {names}")
    owner = next(base for base in type(estimator).__mro__ if "fit" in vars(base))
    if owner.__module__.partition(".")[0] not in ("sklearn", "sklearnpatch"):
        raise TypeError(f"cannot fit a {name} on partitions, because it overrides fit")
    if misfit := misfit_of(kind.adapter_module):
        release = ".".join(map(str, _stock.RELEASE))
        raise RuntimeError(f"cannot fit a {name} on partitions: scikit-learn {release} {misfit}")
    return kind


def encoding_for(estimator: Any) -> Encoding:
    """Also refuses all that `fit` would before it reads a row."""
    with _checked(estimator) as kind:
        return _method_for(estimator, kind, Options()).encoding


@undone_on_failure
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
            with _config.applied(_config.snapshot()._replace(chosen_target="cpu")):
                method.run(dataset)
        finally:
            progress.end_bar()
            team.close()


@contextmanager
def _checked(estimator: Any) -> Iterator[_registry.Estimator]:
    kind = kind_of(estimator)
    _stock.validate_parameters(estimator)
    try:
        yield kind
    except UnsupportedError as reason:
        raise ValueError(f"cannot fit this {kind.name} on partitions: {reason}") from None


def _method_for(estimator: Any, kind: _registry.Estimator, options: Options) -> _Method:
    """Each is imported only once scikit-learn is known to fit its adapter."""
    if kind in _registry.HIST_BOOSTING:
        from .boosting import BoostingFit
        from .checkpoint import Checkpoint

        path = options.checkpoint
        return BoostingFit(estimator, None if path is None else Checkpoint(path, estimator))
    if options.checkpoint is not None or options.has_validation:
        given = "validation rows" if options.has_validation else "checkpoint"
        raise ValueError(f"{kind.name} takes no {given}: only histogram boosting does")
    if kind is _registry.KMEANS:
        from .kmeans import KMeansFit

        return KMeansFit(estimator)
    from .forest import ForestFit

    return ForestFit(estimator)


def _refuse_hopeless(team: Team, method: _Method, rows: int, columns: int) -> None:
    need = method.least_bytes(rows, columns, len(team.workers))
    best = max(team.workers.values(), key=lambda worker: worker.facts.free_memory)
    free = best.facts.free_memory
    if need > free:
        raise MemoryError(
            f"the fit needs at least {need} bytes ({format_bytes(need)}) on a worker, and the most "
            f"that a memory limit leaves is {free} ({format_bytes(free)}), on {best.name}: "
            f"{method.advice}"
        )
