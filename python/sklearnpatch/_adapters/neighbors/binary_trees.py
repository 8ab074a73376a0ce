"""KDTree and BallTree, used directly.

A tree holds only scikit-learn's arrays, which libaccel fills in. Its index is cached like an
estimator's, and reads the tree's own rows.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

from sklearnpatch import _native
from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import binary_tree as sk_binary_tree
from sklearnpatch._sklearn.inputs import as_flat, as_weights, is_float_matrix, upstream_errors

from ..metrics import native_metric
from ..offload import Method, run
from .index import Index, keep_indices, kept_indices
from .queries import Search
from .search import lists_within, split_lists

_KERNELS = {
    "gaussian": _native.GAUSSIAN,
    "tophat": _native.TOPHAT,
    "epanechnikov": _native.EPANECHNIKOV,
    "exponential": _native.EXPONENTIAL,
    "linear": _native.LINEAR,
    "cosine": _native.COSINE_KERNEL,
}


def _as_rows(X: Any) -> Any:
    """Convert rows as a tree does. libaccel is left to check a float matrix's values."""
    return (
        as_flat(X, np.float64)
        if is_float_matrix(X)
        else check_array(X, dtype=np.float64, order="C")
    )


def build(
    self: Any,
    data: Any,
    leaf_size: Any = 40,
    metric: Any = "minkowski",
    sample_weight: Any = None,
    **kwargs: Any,
) -> None:
    # A metric that would call the user's code, or that holds an array, is refused first.
    if not isinstance(metric, str):
        native_metric(
            *((metric, {}) if callable(metric) else sk_binary_tree.describe_metric(metric))
        )
    if unknown := [name for name, value in kwargs.items() if not isinstance(value, Real | None)]:
        raise UnsupportedError(f"metric_params has {', '.join(map(repr, unknown))}")
    rows, weights = as_flat(_as_rows(data), np.float64), as_weights(sample_weight)
    if weights is not None and weights.shape != rows.shape[:1]:
        raise UnsupportedError("sample_weight does not have one value for each row")
    state, arrays = sk_binary_tree.allocate(
        sk_binary_tree.kind_of(self), rows, leaf_size, metric, sample_weight=weights, **kwargs
    )
    native = native_metric(*sk_binary_tree.metric_in(state))
    with upstream_errors(partial(check_array, rows)):
        handle = run(
            _native.index_create,
            rows,
            metric=native.kind,
            p=native.power,
            tree=arrays,
            weights=weights,
        )
    sk_binary_tree.original(self, "__setstate__")(state)
    keep_indices(self, (Index(handle, rows, native, False, arrays.order, None),))


def _index_of(tree: Any) -> Index:
    """Return the cached index, or a lazy one that searches the tree until building its own pays."""
    order = sk_binary_tree.order_of(tree)
    for index in kept_indices(tree):
        if index.source is order:
            return index
    metric = native_metric(*sk_binary_tree.metric_of(tree))
    rows, arrays = sk_binary_tree.contents(tree)
    weights = as_weights(tree.sample_weight)
    if weights is not None and len(weights) != len(rows):
        raise UnsupportedError("sample_weight does not have one value for each row")
    handle = run(
        _native.index_create,
        rows,
        preparatory=True,
        metric=metric.kind,
        p=metric.power,
        lazy=True,
        tree=arrays,
        weights=weights,
    )
    index = Index(handle, rows, metric, False, order, None)
    keep_indices(tree, (index,))
    return index


@contextmanager
def _searching(tree: Any, name: str, X: Any, *arguments: Any) -> Iterator[Search]:
    """If the block raises ValueError, scikit-learn's method is given the call, to raise its own."""
    index = _index_of(tree)
    with upstream_errors(lambda: sk_binary_tree.original(tree, name)(X, *arguments)):
        yield Search(index, _as_rows(X), False, None)


def query(
    self: Any,
    X: Any,
    k: Any = 1,
    return_distance: Any = True,
    dualtree: Any = False,
    breadth_first: Any = False,
    sort_results: Any = True,
) -> Any:
    if not (isinstance(k, Integral) and int(k) >= 1):
        raise UnsupportedError(f"k is {k}")
    with _searching(self, "query", X, k) as search:
        if int(k) > len(search.index.rows):
            raise ValueError("k is over the number of rows")
        indices = np.empty((search.count, int(k)), np.int64)
        distances = np.empty(indices.shape) if return_distance else None
        search.run(_native.index_nearest, {"indices": indices, "distances": distances}, k=int(k))
    return indices if distances is None else (distances, indices)


def query_radius(
    self: Any,
    X: Any,
    r: Any,
    return_distance: Any = False,
    count_only: Any = False,
    sort_results: Any = False,
) -> Any:
    with _searching(
        self, "query_radius", X, r, return_distance, count_only, sort_results
    ) as search:
        radii = np.atleast_1d(as_flat(r, np.float64))
        conflicts = count_only if return_distance else sort_results
        if conflicts or radii.shape not in ((1,), (search.count,)):
            raise ValueError("the arguments do not fit together")
        finds_nothing = ~(radii >= 0)
        radii = np.where(finds_nothing, 0, radii)
        if count_only:
            counts = np.empty(search.count, np.int64)
            run(
                _native.index_count,
                search.queries,
                index=search.index.handle,
                radii=radii,
                counts=counts,
            )
            return np.where(finds_nothing, 0, counts)
        chunks = lists_within(
            search, radii, with_distances=bool(return_distance), by_distance=bool(sort_results)
        )
    indices = split_lists([(starts, rows) for starts, rows, _ in chunks], finds_nothing)
    if not return_distance:
        return indices
    return indices, split_lists([(starts, values) for starts, _, values in chunks], finds_nothing)


def kernel_density(
    self: Any,
    X: Any,
    h: Any,
    kernel: Any = "gaussian",
    atol: Any = 0,
    rtol: Any = 1e-8,
    breadth_first: Any = True,
    return_log: Any = False,
) -> Any:
    with _searching(self, "kernel_density", X, h, kernel, atol, rtol) as search:
        log_sums = log_kernel_sums(self, search.queries, h, kernel, atol, rtol)
    return log_sums if return_log else np.exp(log_sums)


def log_kernel_sums(
    tree: Any, queries: Any, bandwidth: Any, kernel: Any, atol: Any, rtol: Any
) -> NDArray[np.float64]:
    """Return the logarithm of each query's weighted sum of the normalized kernel."""
    log_norm = sk_binary_tree.log_kernel_norm(bandwidth, queries.shape[1], kernel)
    log_sums = np.empty(len(queries))
    run(
        _native.index_density,
        queries,
        index=_index_of(tree).handle,
        kernel=_KERNELS[kernel],
        bandwidth=bandwidth,
        atol=atol * math.exp(min(-log_norm, 700)) if atol and not math.isnan(log_norm) else 0,
        rtol=rtol,
        log_sums=log_sums,
    )
    log_sums += log_norm
    return log_sums


METHODS = (
    Method("__init__", build),
    Method("query", query),
    Method("query_radius", query_radius),
    Method("kernel_density", kernel_density),
)
