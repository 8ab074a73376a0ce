"""Predictions from neighbours.

The common cases vote in C. The others run stock's own code over the accelerated search, without
the brute-force shortcuts by which it would bypass that search.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .. import _native
from .._inputs import FLOAT_TYPES, as_flat, as_floats
from .._offload import Function
from .._sklearn import neighbors as sk_neighbors
from .._sklearn.names import with_globals
from .neighbor_index import index_of
from .neighbor_queries import refuse_sparse_queries, searching
from .neighbor_search import checked_count

# About as many targets are converted in the time that one query takes.
_TARGETS_PER_QUERY = 1000


def _over_our_search(alias: str) -> Function:
    """`alias` names one of stock's methods in `sk_neighbors`."""
    never_usable = SimpleNamespace(is_usable_for=lambda *arguments: False)
    shortcuts = dict.fromkeys(sk_neighbors.NEIGHBORS_SHORTCUTS, never_usable)

    def method(self: Any, X: Any) -> Any:
        # Input that falls back should do so whole, and keep the shortcuts.
        check_is_fitted(self)
        index_of(self)
        refuse_sparse_queries(self, X)
        return with_globals(getattr(sk_neighbors, alias), **shortcuts)(self, X)

    return method


_general_classes = _over_our_search("classes")
_general_probabilities = _over_our_search("probabilities")
_general_values = _over_our_search("values")
radius_probabilities = _over_our_search("radius_probabilities")


def _votes_natively(estimator: Any) -> bool:
    check_is_fitted(estimator)
    plain_weights = estimator.weights in (None, "uniform", "distance")
    return plain_weights and sk_neighbors.votes_as_upstream(estimator)


def _classify(classifier: Any, X: Any, *, probabilities: bool) -> Any:
    k, classes = checked_count(classifier, X, None), len(classifier.classes_)
    output = "probabilities" if probabilities else "predicted"
    with searching(classifier, X) as search:
        count = len(search.queries)
        result = np.empty((count, classes)) if probabilities else np.empty(count, dtype=np.int64)
        search.run(
            _native.index_classify,
            {"predicted": None, "probabilities": None} | {output: result},
            k=k,
            by_distance=classifier.weights == "distance",
            labels=as_flat(sk_neighbors.fitted_targets(classifier), np.int64),
            classes=classes,
        )
    return result


def classes(self: Any, X: Any) -> Any:
    if not _votes_natively(self) or self.outputs_2d_:
        return _general_classes(self, X)
    return self.classes_.take(_classify(self, X, probabilities=False))


def probabilities(self: Any, X: Any) -> Any:
    if not _votes_natively(self) or self.outputs_2d_:
        return _general_probabilities(self, X)
    return _classify(self, X, probabilities=True)


def _repays_converting(y: Any, X: Any) -> bool:
    """Whole-number targets are converted in each call, since they may have changed."""
    queries = len(y) if X is None else (getattr(X, "shape", None) or (1,))[0]
    return y.dtype.kind in "iub" and len(y) <= _TARGETS_PER_QUERY * (queries + 100)


def values(self: Any, X: Any) -> Any:
    y = sk_neighbors.fitted_targets(self) if _votes_natively(self) else None
    if not (isinstance(y, np.ndarray) and (y.dtype in FLOAT_TYPES or _repays_converting(y, X))):
        return _general_values(self, X)
    k, by_distance = checked_count(self, X, None), self.weights == "distance"
    with searching(self, X) as search:
        predictions = np.empty((len(search.queries), *y.shape[1:]))
        search.run(
            _native.index_regress,
            {"predictions": predictions},
            k=k,
            by_distance=by_distance,
            targets=as_floats(y).reshape(len(y), -1),
        )
    # Stock's plain mean keeps a float target's type.
    keeps_type = y.dtype in FLOAT_TYPES and not by_distance
    return predictions.astype(y.dtype, copy=False) if keeps_type else predictions
