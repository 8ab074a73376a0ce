"""DBSCAN on dense rows, sparse rows and precomputed distances."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.neighbors import sort_graph_by_row_values

from sklearnpatch import _native
from sklearnpatch._sklearn import common as sk_common
from sklearnpatch._sklearn import dbscan as sk_dbscan
from sklearnpatch._sklearn.inputs import (
    FLOAT_TYPES,
    as_count,
    as_weights,
    canonical,
    raise_upstream_error,
    validated,
)

from ..metrics import rounded_radius, search_metric, upstream_search
from ..offload import Method, run


@sk_common.fit_context(prefer_skip_nested_validation=False)  # type: ignore[untyped-decorator]
def fit(self: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    with validated(self, X, reset=True, accept_sparse="csr") as checked:
        data = canonical(checked)
        if sample_weight is not None:
            sample_weight = sk_common.check_sample_weight(sample_weight, data)
        metric = search_metric(self, data)
        labels = np.empty(data.shape[0], dtype=np.int64)
        is_core = np.empty(data.shape[0], dtype=np.bool_)
        buffer = None if issparse(data) else _core_row_buffer(data)
        try:
            run(
                _native.dbscan,
                data,
                n_jobs=self.n_jobs,
                labels=labels,
                is_core=is_core.view(np.uint8),
                weights=as_weights(sample_weight),
                eps=rounded_radius(self.eps, data.dtype) if metric.is_precomputed else self.eps,
                min_samples=as_count(self.min_samples),
                metric=metric.kind,
                p=metric.power,
                core_rows=buffer,
            )
        except ValueError:
            if metric.is_precomputed:
                raise_upstream_error(upstream_search(self).fit, data)
            raise
    self.core_sample_indices_ = cores = np.flatnonzero(is_core)
    self.labels_ = labels
    if metric.is_precomputed and issparse(data) and len(cores):
        self.components_ = _core_graph(data, cores)
    else:
        self.components_ = _core_rows(data, cores, buffer)
    return self


def _core_graph(graph: Any, rows: NDArray[np.intp]) -> Any:
    """Return `components_` for a graph: its core rows, each with itself, sorted by distance."""
    entries = graph[rows].tocoo()
    owners, columns = np.append(entries.row, np.arange(len(rows))), np.append(entries.col, rows)
    distances = np.append(entries.data, np.zeros(len(rows), graph.dtype))
    # This adds each row's zero to any entry that it has for itself, and sorts by column.
    cores = type(graph)((distances, (owners, columns)), shape=entries.shape)
    return sort_graph_by_row_values(cores, warn_when_not_sorted=False)


def _core_row_buffer(X: NDArray[Any]) -> NDArray[Any] | None:
    """Return a buffer for `components_` that could hold every row, or None to copy them later.

    Its unused pages are never touched, but allocating it can fail if address space is limited.
    """
    with suppress(MemoryError):
        return np.empty(X.shape, X.dtype) if X.dtype in FLOAT_TYPES else None
    return None


def _core_rows(X: Any, rows: NDArray[np.intp], buffer: NDArray[Any] | None) -> NDArray[Any]:
    """Return `components_`: the filled buffer, trimmed, or else a copy of the core rows."""
    if len(rows) == 0:
        return np.empty((0, X.shape[1]))  # scikit-learn's is float64, whatever X is.
    if buffer is None:
        # take() is several times faster on short rows, but copies all of X if it is not flat.
        is_flat = not issparse(X) and X.flags.c_contiguous and X.flags.aligned
        taken: NDArray[Any] = X.take(rows, axis=0) if is_flat else X[rows]
        return taken
    buffer.resize((len(rows), X.shape[1]), refcheck=False)
    return buffer


METHODS = (Method("fit", fit, fits=True, bypasses=sk_dbscan.FIT_HELPERS), Method("fit_predict"))
