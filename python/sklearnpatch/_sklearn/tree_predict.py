"""The private steps through which trees, forests and gradient boosting predict."""

from functools import partial
from typing import Any

import numpy as np

from .names import PrivateNames, in_module

private = PrivateNames(
    boosting_init="sklearn.ensemble._gb:_init_raw_predictions",
    boosting_predict="sklearn.ensemble:GradientBoostingRegressor._raw_predict",
    boosting_starts="sklearn.ensemble:GradientBoostingRegressor._raw_predict_init",
    forest_check_rows="sklearn.ensemble:RandomForestRegressor._validate_X_predict",
    forest_classifier="sklearn.ensemble._forest:ForestClassifier",
    tree_check_rows="sklearn.tree:DecisionTreeRegressor._validate_X_predict",
    tree_node_type="sklearn.tree._tree:NODE_DTYPE",
    tree_nan_support="sklearn.tree:DecisionTreeRegressor._support_missing_values",
    tree_structure="sklearn.tree._tree:Tree",
    forest_regressor="sklearn.ensemble._forest:ForestRegressor",
    tree_apply="sklearn.tree:DecisionTreeClassifier.apply",
    tree_predict="sklearn.tree:DecisionTreeClassifier.predict",
    tree_predict_proba="sklearn.tree:DecisionTreeClassifier.predict_proba",
)
__getattr__ = partial(getattr, private)

# The method through which a tree or a forest checks the rows that it is to predict.
TREE_CHECK_ROWS = "_validate_X_predict"
BOOSTING_PREDICT_STEPS = ("_raw_predict", "_raw_predict_init")
# Helpers of stock's methods that the adapters bypass.
FOREST_HELPERS = in_module("sklearn.ensemble._forest", "_accumulate_prediction")
BOOSTING_HELPERS = in_module("sklearn.ensemble._gb", "predict_stages")
# accel_node, under scikit-learn's names.
_NODE_TYPE = np.dtype(
    [
        ("left_child", np.int64),
        ("right_child", np.int64),
        ("feature", np.int64),
        ("threshold", np.float64),
        ("impurity", np.float64),
        ("n_node_samples", np.int64),
        ("weighted_n_node_samples", np.float64),
        ("missing_go_to_left", np.uint8),
    ],
    align=True,
)


def changed_layouts() -> list[str]:
    is_known = private.tree_node_type == _NODE_TYPE
    return [] if is_known else ["the layout of sklearn.tree._tree.NODE_DTYPE"]


def tree_arrays(structures: list[Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Return each `tree_`'s nodes, and each one's values: views of its memory, not copies."""
    states = [structure.__getstate__() for structure in structures]
    return tuple([state["nodes"] for state in states]), tuple([state["values"] for state in states])


def tree_takes_nan(tree: Any, X: Any) -> bool:
    return bool(tree._support_missing_values(X))


def boosting_start(booster: Any, X: Any, classifies: bool) -> Any:
    """Return the scores that the `init_` estimator gives rows which are already checked."""
    return private.boosting_init(X, booster.init_, booster._loss, classifies)
