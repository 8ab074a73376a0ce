"""The native indices of a fitted neighbours estimator.

The estimator holds only scikit-learn's attributes, so it pickles as usual. Its indices are cached
here for as long as it lives, and are made again when its fitted state changes.

A model with a tree has its own copy of the training rows. A brute-force model refers to the user's
array and follows changes to it, as scikit-learn's does; a sparse matrix it copies. Precomputed
distances come with each search, so their index is an empty graph.
"""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.metrics import DistanceMetric

from sklearnpatch import _native
from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import binary_tree as sk_binary_tree
from sklearnpatch._sklearn import neighbors as sk_neighbors
from sklearnpatch._sklearn.inputs import (
    FLOAT_TYPES,
    as_flat,
    binding_view,
    float_type_of,
    placeholder,
    require_finite,
)

from ..metrics import Metric, native_metric
from ..offload import run

# One model may be searched with both orders of ties, or with two metrics.
_MAX_INDICES = 2
_ONE_SPARSE_ROW = binding_view(csr_array((1, 1)))


@dataclass(slots=True, eq=False, repr=False)
class Index:
    """A handle on an accel_index, and the arguments that it was made with."""

    handle: object
    rows: Any
    metric: Metric
    scrambled: bool
    """Whether ties follow the fixed pseudorandom order, ACCEL_TIES_SCRAMBLED."""
    # The estimator's tree or rows, and its `effective_metric_params_`. Every fit makes a new
    # dictionary of those, so comparing by identity detects a refit.
    source: object
    fitted_parameters: object


_indices: dict[int, tuple[Index, ...]] = {}
_references: dict[int, weakref.ref[Any]] = {}


def metric_of(estimator: Any) -> Metric:
    """Return the fitted metric; raise UnsupportedError if the model cannot be searched natively."""
    tree, rows = sk_neighbors.fitted_tree(estimator), sk_neighbors.fitted_rows(estimator)
    if tree is not None and (indices := _cached(estimator)):
        return indices[0].metric
    metric = native_metric(estimator.effective_metric_, estimator.effective_metric_params_)
    if not (isinstance(rows, np.ndarray) or issparse(rows)):
        raise UnsupportedError("X is a tree")
    if tree is not None:
        sk_binary_tree.refuse_subclass(tree)
        return native_metric(*sk_binary_tree.metric_of(tree))
    if has_wrong_width(estimator):
        DistanceMetric.get_metric("haversine").pairwise(
            rows[:1]
        )  # This raises scikit-learn's error.
    return metric


def index_of(estimator: Any, metric: Metric, *, scrambled: bool = False) -> Index:
    """Return the cached index, or make a lazy one, which libaccel builds once searches need it."""
    for index in _cached(estimator):
        if (index.metric, index.scrambled) == (metric, scrambled):
            if _is_current(estimator, index):
                return index
            forget_indices(estimator)
            break
    tree = sk_neighbors.fitted_tree(estimator)
    if metric.is_precomputed:
        dtype = float_type_of(sk_neighbors.fitted_rows(estimator))
        rows, arrays = csr_array((estimator.n_samples_fit_,) * 2, dtype=dtype), None
    elif tree is None:
        rows, arrays = _as_float_rows(sk_neighbors.fitted_rows(estimator)), None
    else:
        rows, arrays = sk_binary_tree.contents(tree)
    # Lazy, since scikit-learn builds nothing at this point either.
    return _create(estimator, rows, metric, scrambled, lazy=True, tree=arrays)


def standalone_index(rows: Any, metric: Metric, n_jobs: int | None = None, *, lazy: bool) -> Index:
    """Index rows that belong to no fitted estimator."""
    handle = run(
        _native.index_create,
        rows,
        n_jobs,
        preparatory=True,
        metric=metric.kind,
        p=metric.power,
        lazy=lazy,
    )
    return Index(handle, rows, metric, False, None, None)


def build_tree(estimator: Any, kind: Any, /, *arguments: Any, **keywords: Any) -> None:
    """Index a copy of the training rows, and fill a KDTree or BallTree (`kind`) from it."""
    metric = native_metric(estimator.effective_metric_, estimator.effective_metric_params_)
    rows = np.array(sk_neighbors.fitted_rows(estimator), order="C")
    doubles = rows.astype(np.float64, copy=False)
    state, arrays = sk_binary_tree.allocate(kind, doubles, *arguments, **keywords)
    tree = kind.__new__(kind)
    tree.__setstate__(state)
    sk_neighbors.set_fitted_rows(estimator, rows, tree)
    _create(estimator, rows if rows.dtype in FLOAT_TYPES else doubles, metric, False, tree=arrays)


def prepare_index(estimator: Any) -> None:
    """Make the lazy index of a model for which `fit` built no tree.

    Unless the rows are dense floats, that would take longer than scikit-learn's whole `fit`. It is
    then left for the first search, and this only checks the values and the target.
    """
    rows, metric = sk_neighbors.fitted_rows(estimator), metric_of(estimator)
    has_tree = sk_neighbors.fitted_tree(estimator) is not None
    if has_tree or (_follows_changes(estimator, metric) and rows.dtype.kind not in "iub"):
        index_of(estimator, metric, scrambled=sk_neighbors.selects_by_partition(estimator, rows))
        return
    if (
        issparse(rows)
        and not metric.is_precomputed
        and not np.isfinite(np.einsum("i->", rows.data))
    ):
        require_finite(estimator, rows)

    def check_target(settings: Any, _: Any) -> tuple[Any, object]:
        is_dense = _follows_changes(estimator, metric)
        row = _as_float_rows(rows[:1]) if is_dense else _ONE_SPARSE_ROW
        return _native.index_create(settings, row, *metric, lazy=True)

    run(check_target, placeholder(rows.shape, float_type_of(rows)), preparatory=True)


def _as_float_rows(rows: Any) -> Any:
    return rows.tocsr() if issparse(rows) else as_flat(rows, float_type_of(rows))


def _follows_changes(estimator: Any, metric: Metric) -> bool:
    """Whether searches read the user's own array."""
    is_array = isinstance(sk_neighbors.fitted_rows(estimator), np.ndarray)
    return is_array and sk_neighbors.fitted_tree(estimator) is None and not metric.is_precomputed


def _source(estimator: Any) -> object:
    tree = sk_neighbors.fitted_tree(estimator)
    return sk_neighbors.fitted_rows(estimator) if tree is None else tree


def _cached(estimator: Any) -> tuple[Index, ...]:
    indices = kept_indices(estimator)
    source, parameters = _source(estimator), estimator.effective_metric_params_
    if indices and indices[0].source is source and indices[0].fitted_parameters is parameters:
        return indices
    return ()


def _is_current(estimator: Any, index: Index) -> bool:
    """Whether the training rows are unchanged since the index was built."""
    if not _follows_changes(estimator, index.metric):
        return True
    rows = sk_neighbors.fitted_rows(estimator)
    if not np.may_share_memory(rows, index.rows):
        return bool(np.array_equal(rows, index.rows))
    return run(
        _native.index_is_current,
        index.rows,
        n_jobs=estimator.n_jobs,
        preparatory=True,
        index=index.handle,
    )


def _create(estimator: Any, rows: Any, metric: Metric, scrambled: bool, **options: Any) -> Index:
    handle = run(
        _native.index_create,
        rows,
        n_jobs=estimator.n_jobs,
        preparatory=True,
        metric=metric.kind,
        p=metric.power,
        scrambled=scrambled,
        **options,
    )
    parameters = estimator.effective_metric_params_
    index = Index(handle, rows, metric, scrambled, _source(estimator), parameters)
    keep_indices(estimator, (index, *_cached(estimator))[:_MAX_INDICES])
    return index


def keep_indices(owner: Any, indices: tuple[Index, ...]) -> None:
    """Cache the indices of an estimator or a tree, for as long as it lives."""
    key = id(owner)
    if key not in _references:
        _references[key] = weakref.ref(owner, _forget_callback(key))
    _indices[key] = indices


def kept_indices(owner: Any) -> tuple[Index, ...]:
    return _indices.get(id(owner), ())


def has_wrong_width(estimator: Any) -> bool:
    """Whether the rows are not the two columns that the haversine metric needs."""
    rows = sk_neighbors.fitted_rows(estimator)
    return bool(estimator.effective_metric_ == "haversine" and rows.shape[1] != 2)


def forget_indices(estimator: Any) -> None:
    _indices.pop(id(estimator), None)


def _forget_callback(key: int) -> Callable[[object], None]:
    """Return the callback that drops an estimator's indices when it is garbage-collected."""
    # These outlast the module's globals while the interpreter shuts down.
    indices, references = _indices, _references

    def forget(_: object) -> None:
        indices.pop(key, None)
        references.pop(key, None)

    return forget
