"""scikit-learn's private API for predicting with trees, forests and gradient boosting."""

from functools import partial
from typing import Any

from numpy.typing import NDArray

from . import tree_layout
from .names import PrivateNames, in_module

private = PrivateNames(
    boosting_init="sklearn.ensemble._gb:_init_raw_predictions",
    boosting_predict="sklearn.ensemble:GradientBoostingRegressor._raw_predict",
    boosting_starts="sklearn.ensemble:GradientBoostingRegressor._raw_predict_init",
    forest_check_rows="sklearn.ensemble:RandomForestRegressor._validate_X_predict",
    forest_classifier="sklearn.ensemble._forest:ForestClassifier",
    tree_check_rows="sklearn.tree:DecisionTreeRegressor._validate_X_predict",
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
# Releases before 1.10 have this step.
BOOSTING_APPLY_STEPS = ("_check_initialized",)
BOOSTING_SCORE_STEPS = ("_raw_predict", "_raw_predict_init")
BOOSTING_PREDICT_STEPS = (*BOOSTING_APPLY_STEPS, *BOOSTING_SCORE_STEPS)
# Helpers of scikit-learn's methods that the adapters bypass.
FOREST_HELPERS = in_module(
    "sklearn.ensemble._forest", "_accumulate_prediction", "_partition_estimators"
)
BOOSTING_HELPERS = (
    *in_module("sklearn.ensemble._gb", "predict_stages", "_init_raw_predictions"),
    *in_module(
        "sklearn.tree",
        f"DecisionTreeRegressor.{TREE_CHECK_ROWS}",
        "DecisionTreeRegressor._support_missing_values",
    ),
)

changed_layouts = tree_layout.changed_layouts


def category_counts(estimator: Any) -> NDArray[Any] | None:
    """Return each feature's number of categories, or -1. None if no feature is categorical."""
    if getattr(estimator, "is_categorical_", None) is None:
        return None
    return getattr(estimator, "_categorical_counts", None)


def known_categories(estimator: Any) -> dict[int, NDArray[Any]] | None:
    """Return each categorical column's sorted categories, without NaN.

    None if the estimator has no encoder, as a forest's own trees have none.
    """
    counts = category_counts(estimator)
    if counts is None or getattr(estimator, "_preprocessor", None) is None:
        return None
    columns = estimator.is_categorical_.nonzero()[0].tolist()
    lists = estimator._preprocessor.named_transformers_["categorical"].categories_
    return {column: known[: counts[column]] for column, known in zip(columns, lists, strict=True)}


def accept_encoded_rows(states: list[dict[str, Any]], counts: NDArray[Any] | None) -> bool:
    """Whether each tree, given as its `vars()`, takes rows encoded for these category counts."""
    if counts is None:
        return not [state for state in states if state.get("is_categorical_") is not None]
    expected = counts.tobytes()
    return all(
        state.get("_preprocessor") is None
        and (tree_counts := state.get("_categorical_counts")) is not None
        and tree_counts.tobytes() == expected
        for state in states
    )


def tree_takes_nan(tree: Any, X: Any) -> bool:
    return bool(tree._support_missing_values(X))


def boosting_start(booster: Any, X: Any, is_classification: bool) -> Any:
    """Return the scores that the `init_` estimator gives rows which are already checked."""
    return private.boosting_init(X, booster.init_, booster._loss, is_classification)
