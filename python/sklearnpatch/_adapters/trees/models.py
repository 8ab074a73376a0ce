"""Fitted trees as the binding takes them: their live arrays, so edits in place always count."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import tree_predict as sk_tree_predict
from sklearnpatch._sklearn.inputs import as_flat
from sklearnpatch._sklearn.names import is_upstream
from sklearnpatch._sklearn.tree_layout import (
    NodeLayout,
    TreeLayout,
    node_layout,
    tree_arrays,
    tree_layout,
)

from .categories import Categories, categories_for_export

_TREE_METHODS = frozenset({"apply", "predict", "predict_proba", sk_tree_predict.TREE_CHECK_ROWS})
_VALUES_SHAPE = attrgetter("n_outputs", "max_n_classes")


class Ensemble(NamedTuple):
    """The fields of accel_ensemble. A rate means boosting. A TreeLayout goes with `tree_`s."""

    nodes: tuple[Any, ...]
    values: tuple[NDArray[np.float64], ...] | TreeLayout
    node_layout: NodeLayout
    features: int
    outputs: int
    classes: int
    rate: float | None = None
    start: NDArray[np.float64] | None = None
    categories: Categories | None = None


def of_estimator(estimator: Any) -> Ensemble:
    """All that predicts, for an estimator of any of the kinds below."""
    features = estimator.n_features_in_
    if isinstance(estimator, DecisionTreeClassifier | DecisionTreeRegressor):
        return of_tree(estimator, features, categories_for_export(estimator))
    if not isinstance(estimator, GradientBoostingClassifier | GradientBoostingRegressor):
        return of_forest(estimator, features, categories_for_export(estimator))
    if not starts_alike(estimator):
        raise UnsupportedError("its init estimator gives each row its own start")
    return with_common_start(of_boosting(estimator, features), estimator)


def of_tree(tree: Any, features: int, categories: Categories | None) -> Ensemble:
    classifies = isinstance(tree, DecisionTreeClassifier)
    # scikit-learn goes by the tags, which a subclass may change.
    if not is_upstream(type(tree)) and is_classifier(tree) != classifies:
        raise UnsupportedError(f"{type(tree).__name__} is not the kind of estimator its base is")
    return _averaged(tree, [tree], classifies, features, categories)


def of_forest(forest: Any, features: int, categories: Categories | None) -> Ensemble:
    classifies = isinstance(forest, sk_tree_predict.forest_classifier)
    kind = DecisionTreeClassifier if classifies else DecisionTreeRegressor
    _refuse_foreign(forest.estimators_, kind, features, sk_tree_predict.category_counts(forest))
    return _averaged(forest, forest.estimators_, classifies, features, categories)


def of_boosting(booster: Any, features: int, *, for_scores: bool = False) -> Ensemble:
    """The trees and the rate, with no start.

    sklearn takes scores from each `tree_` without asking its estimator, so any will do for those.
    """
    trees = booster.estimators_.ravel().tolist()
    classes = getattr(booster, "n_classes_", 0)
    if booster.estimators_.shape[1] != (classes if classes > 2 else 1):
        raise UnsupportedError("estimators_ does not have a column for each score")
    structures = _structures(trees)
    if not for_scores:
        _refuse_foreign(trees, DecisionTreeRegressor, features, None)
        _refuse_other_shapes(structures, (1, 1))
    return Ensemble(*_views(structures), features, 1, classes, float(booster.learning_rate))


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


def _averaged(
    estimator: Any,
    trees: Sequence[Any],
    classifies: bool,
    features: int,
    categories: Categories | None,
) -> Ensemble:
    counts = getattr(estimator, "n_classes_", None) if classifies else 0
    outputs = getattr(estimator, "n_outputs_", None)
    if counts is None or outputs is None:
        raise UnsupportedError("n_outputs_ or n_classes_ is missing")
    classes = int(counts if isinstance(counts, int | np.integer) else max(counts))
    structures = _structures(trees)
    _refuse_other_shapes(structures, (outputs, classes or 1))
    return Ensemble(*_views(structures), features, outputs, classes, None, None, categories)


def _structures(trees: Sequence[Any]) -> tuple[Any, ...]:
    structures = tuple([getattr(tree, "tree_", None) for tree in trees])
    if set(map(type, structures)) != {sk_tree_predict.tree_structure}:
        raise UnsupportedError("a tree_ is missing, or is not scikit-learn's")
    return structures


def _views(structures: tuple[Any, ...]) -> tuple[tuple[Any, ...], Any, NodeLayout]:
    """Return the first three fields of an Ensemble."""
    layout = tree_layout()
    nodes, values = (structures, layout) if layout else tree_arrays(structures)
    return nodes, values, node_layout()


def _refuse_other_shapes(structures: tuple[Any, ...], values_shape: tuple[int, int]) -> None:
    if set(map(_VALUES_SHAPE, structures)) != {values_shape}:
        raise UnsupportedError("a tree's outputs or classes are not the estimator's")


def _refuse_foreign(
    trees: Sequence[Any], kind: type, features: int, category_counts: NDArray[Any] | None
) -> None:
    """sklearn asks each member to predict, which only plain trees of the right width do our way."""
    members: set[Any] = set(map(type, trees))
    for member in members:
        if not (_predicts_as_upstream(member) and issubclass(member, kind)):
            raise UnsupportedError(f"estimators_ holds a {member.__name__}")
    states: list[Any] = list(map(vars, trees))
    if not sk_tree_predict.accept_encoded_rows(states, category_counts):
        raise UnsupportedError("a tree has categories of its own")
    for state in states:
        if state.get("n_features_in_", features) != features:
            raise UnsupportedError("a tree was fitted on another number of features")
        if "predict" in state or "predict_proba" in state or "apply" in state:
            raise UnsupportedError("a tree has a method of its own")


def _predicts_as_upstream(member: type) -> bool:
    return all(
        is_upstream(getattr(member, name)) for name in _TREE_METHODS if hasattr(member, name)
    )
