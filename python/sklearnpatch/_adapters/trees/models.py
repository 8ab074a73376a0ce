"""Describing fitted trees for the binding. Nothing is cached, so in-place edits take effect."""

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
    """The fields of accel_ensemble. `rate` is None unless the trees are boosted.

    `nodes` and `values` hold each tree's arrays; or `nodes` holds the `tree_` objects themselves,
    and `values` the TreeLayout through which the binding reads them.
    """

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
    """Return the ensemble to export for a tree, a forest or a gradient boosting model."""
    features = estimator.n_features_in_
    if isinstance(estimator, DecisionTreeClassifier | DecisionTreeRegressor):
        return tree_ensemble(estimator, features, categories_for_export(estimator))
    if not isinstance(estimator, GradientBoostingClassifier | GradientBoostingRegressor):
        return forest_ensemble(estimator, features, categories_for_export(estimator))
    if not has_constant_init(estimator):
        raise UnsupportedError("its init estimator gives each row its own start")
    return with_constant_init(boosting_ensemble(estimator, features), estimator)


def tree_ensemble(tree: Any, features: int, categories: Categories | None) -> Ensemble:
    is_classification = isinstance(tree, DecisionTreeClassifier)
    # scikit-learn goes by the tags, which a subclass may change.
    if not is_upstream(type(tree)) and is_classifier(tree) != is_classification:
        raise UnsupportedError(f"{type(tree).__name__} is not the kind of estimator its base is")
    return _mean_ensemble(tree, [tree], is_classification, features, categories)


def forest_ensemble(forest: Any, features: int, categories: Categories | None) -> Ensemble:
    is_classification = isinstance(forest, sk_tree_predict.forest_classifier)
    kind = DecisionTreeClassifier if is_classification else DecisionTreeRegressor
    require_plain_trees(forest.estimators_, kind, features, sk_tree_predict.category_counts(forest))
    return _mean_ensemble(forest, forest.estimators_, is_classification, features, categories)


def boosting_ensemble(booster: Any, features: int, *, for_scores: bool = False) -> Ensemble:
    """Return the trees and the learning rate, without the initial scores.

    With `for_scores`, the members' types are not checked: scikit-learn computes scores from each
    `tree_` directly, without calling its estimator.
    """
    trees = booster.estimators_.ravel().tolist()
    classes = getattr(booster, "n_classes_", 0)
    if booster.estimators_.shape[1] != (classes if classes > 2 else 1):
        raise UnsupportedError("estimators_ does not have a column for each score")
    tree_objects = tree_objects_of(trees)
    if not for_scores:
        require_plain_trees(trees, DecisionTreeRegressor, features, None)
        _require_value_shape(tree_objects, (1, 1))
    return Ensemble(*views(tree_objects), features, 1, classes, float(booster.learning_rate))


def has_constant_init(booster: Any) -> bool:
    """Whether the scores before the first tree are the same for every row."""
    init = booster.init_
    if type(init) is DummyClassifier:
        return bool(init.strategy != "stratified")
    return isinstance(init, str) or type(init) is DummyRegressor


def with_constant_init(ensemble: Ensemble, booster: Any) -> Ensemble:
    if isinstance(booster.init_, str):
        return ensemble
    row = np.zeros((1, ensemble.features), dtype=np.float32)
    start = sk_tree_predict.boosting_start(booster, row, is_classifier(booster))
    return ensemble._replace(start=as_flat(start, np.float64))


def _mean_ensemble(
    estimator: Any,
    trees: Sequence[Any],
    is_classification: bool,
    features: int,
    categories: Categories | None,
) -> Ensemble:
    counts = getattr(estimator, "n_classes_", None) if is_classification else 0
    outputs = getattr(estimator, "n_outputs_", None)
    if counts is None or outputs is None:
        raise UnsupportedError("n_outputs_ or n_classes_ is missing")
    classes = int(counts if isinstance(counts, int | np.integer) else max(counts))
    tree_objects = tree_objects_of(trees)
    _require_value_shape(tree_objects, (outputs, classes or 1))
    return Ensemble(*views(tree_objects), features, outputs, classes, None, None, categories)


def tree_objects_of(trees: Sequence[Any]) -> tuple[Any, ...]:
    tree_objects = tuple([getattr(tree, "tree_", None) for tree in trees])
    if set(map(type, tree_objects)) != {sk_tree_predict.tree_structure}:
        raise UnsupportedError("a tree_ is missing, or is not scikit-learn's")
    return tree_objects


def views(tree_objects: tuple[Any, ...]) -> tuple[tuple[Any, ...], Any, NodeLayout]:
    """Return the first three fields of an Ensemble."""
    layout = tree_layout()
    nodes, values = (tree_objects, layout) if layout else tree_arrays(tree_objects)
    return nodes, values, node_layout()


def _require_value_shape(tree_objects: tuple[Any, ...], values_shape: tuple[int, int]) -> None:
    if set(map(_VALUES_SHAPE, tree_objects)) != {values_shape}:
        raise UnsupportedError("a tree's outputs or classes are not the estimator's")


def require_plain_trees(
    trees: Sequence[Any], kind: type, features: int, category_counts: NDArray[Any] | None
) -> None:
    """Refuse members that might predict differently: scikit-learn calls each one's own methods."""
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
