"""Predictions from neighbours.

The common cases vote in C. The others run stock's own code over the accelerated search, without
the brute-force shortcuts by which it would bypass that search.
"""

from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, RadiusNeighborsClassifier
from sklearn.utils.validation import check_is_fitted

from .. import _native, _stock
from .._inputs import FLOAT_TYPES, as_flat
from .._offload import Function
from .neighbor_index import index_of, refuse_sparse_queries, searching
from .neighbor_search import checked_count


def _over_our_search(stock: Any) -> Function:
    never_usable = SimpleNamespace(is_usable_for=lambda *arguments: False)
    names = stock.__globals__ | dict.fromkeys(_stock.NEIGHBORS_SHORTCUTS, never_usable)
    function = FunctionType(stock.__code__, names, closure=stock.__closure__)

    def method(self: Any, X: Any) -> Any:
        # Input that falls back should do so whole, and keep the shortcuts.
        check_is_fitted(self)
        index_of(self)
        refuse_sparse_queries(self, X)
        return function(self, X)

    return method


_general_classes = _over_our_search(KNeighborsClassifier.predict)
_general_probabilities = _over_our_search(KNeighborsClassifier.predict_proba)
_general_values = _over_our_search(KNeighborsRegressor.predict)
radius_probabilities = _over_our_search(RadiusNeighborsClassifier.predict_proba)


def _votes_natively(estimator: Any) -> bool:
    check_is_fitted(estimator)
    plain_search = getattr(estimator.kneighbors, "__wrapped__", None) is _stock.kneighbors
    return plain_search and estimator.weights in (None, "uniform", "distance")


def _classify(classifier: Any, X: Any, *, probabilities: bool) -> Any:
    k, classes = checked_count(classifier, X, None), len(classifier.classes_)
    with searching(classifier, X) as search:
        count = len(search.queries)
        result = np.empty((count, classes)) if probabilities else np.empty(count, dtype=np.int64)
        search.run(
            _native.index_classify,
            k=k,
            by_distance=classifier.weights == "distance",
            labels=as_flat(_stock.fitted_targets(classifier), np.int64),
            classes=classes,
            predicted=None if probabilities else result,
            probabilities=result if probabilities else None,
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


def values(self: Any, X: Any) -> Any:
    y = _stock.fitted_targets(self) if _votes_natively(self) else None
    if not (isinstance(y, np.ndarray) and (y.dtype in FLOAT_TYPES or y.dtype.kind in "iub")):
        return _general_values(self, X)
    k, by_distance = checked_count(self, X, None), self.weights == "distance"
    with searching(self, X) as search:
        predictions = np.empty((len(search.queries), *y.shape[1:]))
        search.run(
            _native.index_regress,
            k=k,
            by_distance=by_distance,
            targets=search.index.float_targets(y).reshape(len(y), -1),
            predictions=predictions,
        )
    # Stock's plain mean keeps a float target's type.
    keeps_type = y.dtype in FLOAT_TYPES and not by_distance
    return predictions.astype(y.dtype, copy=False) if keeps_type else predictions
