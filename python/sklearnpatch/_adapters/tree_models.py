"""Fitted trees as the binding takes them: their live arrays, so edits in place always count."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from .._errors import UnsupportedError
from .._inputs import as_flat
from .._sklearn import tree_predict as sk_tree_predict
from .._sklearn.names import is_upstream
from .._sklearn.tree_layout import TreeLayout, tree_layout

_TREE_METHODS = frozenset({"apply", "predict", "predict_proba", sk_tree_predict.TREE_CHECK_ROWS})


class Ensemble(NamedTuple):
    """The fields of accel_ensemble. A rate means boosting; with a layout, `nodes` has `tree_`s."""

    nodes: tuple[Any, ...]
    values: tuple[NDArray[np.float64], ...] | TreeLayout
    features: int
    outputs: int
    classes: int
    rate: float | None = None
    start: NDArray[np.float64] | None = None


def of_estimator(estimator: Any) -> Ensemble:
    """All that predicts, for an estimator of any of the kinds below."""
    features = estimator.n_features_in_
    if isinstance(estimator, DecisionTreeClassifier | DecisionTreeRegressor):
        return of_tree(estimator, features)
    if not isinstance(estimator, GradientBoostingClassifier | GradientBoostingRegressor):
        return of_forest(estimator, features)
    if not starts_alike(estimator):
        raise UnsupportedError("its init estimator gives each row its own start")
    return with_common_start(of_boosting(estimator, features), estimator)


def of_tree(tree: Any, features: int) -> Ensemble:
    return _averaged(tree, [tree], features)


def of_forest(forest: Any, features: int) -> Ensemble:
    classifies = isinstance(forest, sk_tree_predict.forest_classifier)
    kind = DecisionTreeClassifier if classifies else DecisionTreeRegressor
    _refuse_foreign(forest.estimators_, kind, features)
    return _averaged(forest, forest.estimators_, features)


def of_boosting(booster: Any, features: int, *, in_place: bool = False) -> Ensemble:
    """The trees and the rate, with no start.

    `in_place` is for scores, which stock takes from each `tree_` without asking its estimator.
    """
    trees = booster.estimators_.ravel().tolist()
    classes = getattr(booster, "n_classes_", 0)
    if booster.estimators_.shape[1] != (classes if classes > 2 else 1):
        raise UnsupportedError("estimators_ does not have a column for each score")
    rate = float(booster.learning_rate)
    if in_place and (layout := tree_layout()):
        return Ensemble(_structures(trees), layout, features, 1, classes, rate)
    _refuse_foreign(trees, DecisionTreeRegressor, features)
    return Ensemble(*_arrays(trees, (1, 1)), features, 1, classes, rate)


def starts_alike(booster: Any) -> bool:
    """Whether the scores before the first tree are the same for every row."""
    init = booster.init_
    if type(init) is DummyClassifier:
        return bool(init.strategy != "stratified")
    return isinstance(init, str) or type(init) is DummyRegressor


def with_common_start(ensemble: Ensemble, booster: Any) -> Ensemble:
    if isinstance(booster.init_, str):
        return ensemble
    row = np.zeros((1, ensemble.features), dtype=np.float32)
    start = sk_tree_predict.boosting_start(booster, row, is_classifier(booster))
    return ensemble._replace(start=as_flat(start, np.float64))


def _averaged(estimator: Any, trees: Sequence[Any], features: int) -> Ensemble:
    classifies = isinstance(estimator, DecisionTreeClassifier | sk_tree_predict.forest_classifier)
    counts = estimator.n_classes_ if classifies else 0
    classes = int(counts if isinstance(counts, int | np.integer) else max(counts))
    outputs = estimator.n_outputs_
    return Ensemble(*_arrays(trees, (outputs, classes or 1)), features, outputs, classes)


def _structures(trees: Sequence[Any]) -> tuple[Any, ...]:
    structures = tuple([getattr(tree, "tree_", None) for tree in trees])
    if set(map(type, structures)) != {sk_tree_predict.tree_structure}:
        raise UnsupportedError("a tree_ is missing, or is not scikit-learn's")
    return structures


def _arrays(
    trees: Sequence[Any], node_shape: tuple[int, int]
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    nodes, values = sk_tree_predict.tree_arrays(list(_structures(trees)))
    if {array.shape[1:] for array in values} != {node_shape}:
        raise UnsupportedError("a tree's outputs or classes are not the estimator's")
    return nodes, values


def _refuse_foreign(trees: Sequence[Any], kind: type, features: int) -> None:
    """Stock asks each member to predict, which only plain trees of the right width do our way."""
    members: set[Any] = set(map(type, trees))
    for member in members:
        if not (_predicts_as_stock(member) and issubclass(member, kind)):
            raise UnsupportedError(f"estimators_ holds a {member.__name__}")
    for state in map(vars, trees):
        if state.get("n_features_in_", features) != features:
            raise UnsupportedError("a tree was fitted on another number of features")
        if "predict" in state or "predict_proba" in state or "apply" in state:
            raise UnsupportedError("a tree has a method of its own")


def _predicts_as_stock(member: type) -> bool:
    return all(
        is_upstream(getattr(member, name)) for name in _TREE_METHODS if hasattr(member, name)
    )
