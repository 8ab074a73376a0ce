"""IsolationForest's scores: its trees as a boosted ensemble, with path lengths as values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.validation import check_is_fitted

from sklearnpatch import _native
from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import isolation as sk_isolation
from sklearnpatch._sklearn.inputs import canonical, falling_back_if_rejected
from sklearnpatch._sklearn.tree_layout import node_layout, tree_arrays

from ..offload import Method, refuse_overrides, run
from . import models
from .models import Ensemble

# Describing a tree of this many nodes takes as long as a separate call for that tree, or as that
# call spends on a hundred rows.
_NODES_PER_CALL = 2000
_FLOAT32_MAX = np.finfo(np.float32).max


def _checked_trees(forest: Any) -> tuple[Any, ...]:
    refuse_overrides(forest, sk_isolation.SCORE_STEPS)
    trees, selects = forest.estimators_, sk_isolation.selects_features(forest)
    if (
        not 0
        < len(trees)
        == len(forest.estimators_features_)
        == len(sk_isolation.node_lengths(forest))
    ):
        raise UnsupportedError("estimators_ has been changed since the fit")
    width = len(forest.estimators_features_[0]) if selects else forest.n_features_in_
    models.require_plain_trees(trees, DecisionTreeRegressor, width, None)
    return models.tree_objects_of(trees)


def _path_lengths(forest: Any, tree_objects: tuple[Any, ...]) -> Ensemble:
    """Return the ensemble whose score is the sum of a row's path lengths."""
    nodes, _ = tree_arrays(tree_objects)
    if sk_isolation.selects_features(forest):
        nodes = tuple(map(_on_all_features, nodes, forest.estimators_features_))
    values = tuple([depths + added - 1.0 for depths, added in sk_isolation.node_lengths(forest)])
    return Ensemble(nodes, values, node_layout(), forest.n_features_in_, 1, 0, 1.0)


def _on_all_features(nodes: NDArray[Any], features: Any) -> NDArray[Any]:
    # NumPy copies bytes several times as fast as records.
    renumbered = nodes.view(np.uint8).copy().view(nodes.dtype)
    own = nodes["feature"]
    renumbered["feature"] = np.where(own < 0, own, np.take(features, own, mode="clip"))
    return renumbered


def for_export(forest: Any) -> Ensemble:
    ensemble = _path_lengths(forest, _checked_trees(forest))
    if total := sk_isolation.average_total_length(forest):
        return ensemble._replace(rate=1 / total)
    return ensemble._replace(rate=0.0, start=np.ones(1))


def _total_lengths(forest: Any, X: Any, tree_objects: tuple[Any, ...]) -> NDArray[np.float64]:
    totals, count = np.zeros(X.shape[0]), X.shape[0]
    nodes = sum([tree.node_count for tree in tree_objects]) // len(tree_objects)
    if issparse(X) or nodes < _NODES_PER_CALL * (1 + count // 100):
        ensemble = _path_lengths(forest, tree_objects)
        outputs: dict[str, Any] = {"starts": None, "values": totals, "classes": None}
        run(_native.ensemble_predict, X, forest.n_jobs, ensemble=ensemble, **outputs)
        return totals
    leaves, selects = np.empty(count, np.int64), sk_isolation.selects_features(forest)
    for tree, features, (depths, added) in zip(
        tree_objects, forest.estimators_features_, sk_isolation.node_lengths(forest), strict=True
    ):
        rows = X[:, features] if selects else X
        ensemble = Ensemble(*models.views((tree,)), rows.shape[1], 1, 0)
        run(_native.ensemble_apply, rows, forest.n_jobs, ensemble=ensemble, leaves=leaves)
        totals += depths[leaves] + added[leaves] - 1.0
    return totals


def score_rows(self: Any, X: Any) -> NDArray[np.float64]:
    """X is already checked: float32, and dense or CSR."""
    check_is_fitted(self)
    X, tree_objects = canonical(X), _checked_trees(self)
    try:
        with falling_back_if_rejected():
            totals = _total_lengths(self, X, tree_objects)
    except UnsupportedError:
        if issparse(X) or not np.isinf(X).any():
            raise
        # libaccel rejects infinity, which takes the same paths as the largest finite values.
        return score_rows(self, np.clip(X, -_FLOAT32_MAX, _FLOAT32_MAX))
    average = sk_isolation.average_total_length(self)
    return -(2 ** -(totals / average if average else np.ones_like(totals)))


METHODS = (
    Method(sk_isolation.SCORE, score_rows, bypasses=sk_isolation.SCORE_HELPERS),
    *(
        Method(name, includes_nested_calls=True, sorts_sparse_input=True)
        for name in ("score_samples", "decision_function", "predict", "fit_predict")
    ),
)
