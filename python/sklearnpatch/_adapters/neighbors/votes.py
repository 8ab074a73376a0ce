"""Predictions from neighbours.

The common cases vote in C. The others run scikit-learn's own code over the accelerated search.
"""

from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sklearnpatch import _native
from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import neighbors as sk_neighbors
from sklearnpatch._sklearn.inputs import FLOAT_TYPES, as_flat, as_floats
from sklearnpatch._sklearn.names import with_globals

from ..metrics import native_metric
from ..offload import Function
from .index import index_of, metric_of
from .queries import Search, checked_metric, searching
from .search import checked_count, lists_within

# Converting this many targets takes about as long as one query.
_TARGETS_PER_QUERY = 1000


def _shortcut_search(classifier: Any, X: Any, arguments: dict[str, Any]) -> Search:
    metric = native_metric(arguments["metric"], arguments["metric_kwargs"])
    return Search(index_of(classifier, metric), X, False, classifier.n_jobs)


def _nearest_shortcut(classifier: Any, X: Any, _rows: Any, **arguments: Any) -> Any:
    k = checked_count(classifier, X, None)
    return _vote(classifier, _shortcut_search(classifier, X, arguments), k, probabilities=True)


def _radius_shortcut(classifier: Any, X: Any, Y: Any, **arguments: Any) -> Any:
    radii, labels = np.array([arguments["radius"]], np.float64), arguments["Y_labels"]
    search = _shortcut_search(classifier, X, arguments)
    chunks = lists_within(search, radii, with_distances=False, by_distance=False)
    counts = np.concatenate([np.diff(starts) for starts, _, _ in chunks])
    classes = len(classifier.classes_)
    cells = np.repeat(np.arange(search.count) * classes, counts)
    cells += labels[np.concatenate([rows for _, rows, _ in chunks])]
    votes = np.bincount(cells, minlength=search.count * classes).reshape(-1, classes)
    shares = votes / np.maximum(counts, 1)[:, None]
    if (outliers := counts == 0).any():
        # Get scikit-learn's label, warning and error for outliers from a toy problem: one training
        # row at 0, with the outliers at 1, beyond the radius, and the other queries at 0.
        toy = {"radius": 0.5, "metric": "manhattan", "metric_kwargs": {}, "Y_labels": labels[:1]}
        toy_queries = outliers.astype(Y.dtype)[:, None]
        given = sk_neighbors.radius_shortcut.compute(
            toy_queries, np.zeros_like(toy_queries[:1]), **arguments | toy
        )
        shares[outliers] = given[outliers]
    return shares


def _with_native_search(alias: str) -> Function:
    """Return scikit-learn's method `sk_neighbors.<alias>`, made to use the accelerated search."""

    def method(self: Any, X: Any) -> Any:
        # Unsupported input falls back here, for the whole call and not just its search.
        check_is_fitted(self)
        checked_metric(self, X)
        shortcuts = {
            name: SimpleNamespace(is_usable_for=upstream.is_usable_for, compute=partial(ours, self))
            for name, upstream, ours in (
                (
                    sk_neighbors.NEIGHBORS_SHORTCUT,
                    sk_neighbors.neighbors_shortcut,
                    _nearest_shortcut,
                ),
                (sk_neighbors.RADIUS_SHORTCUT, sk_neighbors.radius_shortcut, _radius_shortcut),
            )
        }
        return with_globals(getattr(sk_neighbors, alias), **shortcuts)(self, X)

    return method


_general_classes = _with_native_search("classes")
_general_probabilities = _with_native_search("probabilities")
_general_values = _with_native_search("values")
radius_probabilities = _with_native_search("radius_probabilities")


def _votes_natively(estimator: Any, X: Any) -> bool:
    check_is_fitted(estimator)
    if X is None and estimator.metric == "precomputed":
        return False
    plain_weights = estimator.weights in (None, "uniform", "distance")
    return plain_weights and sk_neighbors.votes_as_upstream(estimator)


def _classifies_natively(classifier: Any, X: Any) -> bool:
    """Whether the vote can run in C.

    scikit-learn's brute force may use the current `metric`, so that must still be the fitted one.
    """
    if not _votes_natively(classifier, X) or classifier.outputs_2d_:
        return False
    if sk_neighbors.fitted_tree(classifier) is not None:
        return True
    with suppress(UnsupportedError):
        current = native_metric(classifier.metric, None, classifier.p)
        return not classifier.metric_params and current == metric_of(classifier)
    return False


def _vote(classifier: Any, search: Search, k: int, *, probabilities: bool) -> Any:
    count, classes = search.count, len(classifier.classes_)
    output = "probabilities" if probabilities else "predicted"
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


def _classify(classifier: Any, X: Any, *, probabilities: bool) -> Any:
    k = checked_count(classifier, X, None)
    with searching(classifier, X, partial(sk_neighbors.kneighbors, classifier, X)) as search:
        return _vote(classifier, search, k, probabilities=probabilities)


def classes(self: Any, X: Any) -> Any:
    if not _classifies_natively(self, X):
        return _general_classes(self, X)
    return self.classes_.take(_classify(self, X, probabilities=False))


def probabilities(self: Any, X: Any) -> Any:
    if not _classifies_natively(self, X):
        return _general_probabilities(self, X)
    return _classify(self, X, probabilities=True)


def _worth_converting(y: Any, X: Any) -> bool:
    """Whether to convert integer targets. That is done in each call, since they may change."""
    queries = len(y) if X is None else (getattr(X, "shape", None) or (1,))[0]
    return y.dtype.kind in "iub" and y.size <= _TARGETS_PER_QUERY * (queries + 50)


def values(self: Any, X: Any) -> Any:
    y = sk_neighbors.fitted_targets(self) if _votes_natively(self, X) else None
    if not (isinstance(y, np.ndarray) and (y.dtype in FLOAT_TYPES or _worth_converting(y, X))):
        return _general_values(self, X)
    k, by_distance = checked_count(self, X, None), self.weights == "distance"
    with searching(self, X, partial(sk_neighbors.kneighbors, self, X)) as search:
        predictions = np.empty((search.count, *y.shape[1:]))
        search.run(
            _native.index_regress,
            {"predictions": predictions},
            k=k,
            by_distance=by_distance,
            targets=as_floats(y).reshape(len(y), -1),
        )
    # scikit-learn's plain mean keeps a float target's type.
    keeps_type = y.dtype in FLOAT_TYPES and not by_distance
    return predictions.astype(y.dtype, copy=False) if keeps_type else predictions
