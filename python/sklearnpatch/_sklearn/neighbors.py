"""The private steps and attributes of the neighbours estimators."""

from functools import cache, partial
from typing import Any

import numpy as np
from sklearn import get_config

from .names import PrivateNames, first_replaced, in_module, is_upstream

private = PrivateNames(
    kneighbors="sklearn.neighbors._base:KNeighborsMixin.kneighbors",
    heap_search="sklearn.neighbors._base:ArgKmin",
    classes="sklearn.neighbors:KNeighborsClassifier.predict",
    probabilities="sklearn.neighbors:KNeighborsClassifier.predict_proba",
    radius_probabilities="sklearn.neighbors:RadiusNeighborsClassifier.predict_proba",
    values="sklearn.neighbors:KNeighborsRegressor.predict",
    neighbors_check_metric="sklearn.neighbors._base:NeighborsBase._check_algorithm_metric",
    neighbors_fit="sklearn.neighbors._base:NeighborsBase._fit",
    neighbors_shortcut="sklearn.neighbors._classification:ArgKminClassMode",
    radius_neighbors="sklearn.neighbors._base:RadiusNeighborsMixin.radius_neighbors",
    radius_shortcut="sklearn.neighbors._classification:RadiusNeighborsClassMode",
)
__getattr__ = partial(getattr, private)

# The method through which every neighbours estimator's `fit` stores its data.
NEIGHBORS_FIT = "_fit"
# The classes with which brute-force classifiers search and vote in one step. They use the current
# `metric` parameter, whereas `kneighbors` and `radius_neighbors` use the fitted metric.
NEIGHBORS_SHORTCUT, RADIUS_SHORTCUT = "ArgKminClassMode", "RadiusNeighborsClassMode"
# Helpers of scikit-learn's methods that the adapter bypasses.
_BASE = "sklearn.neighbors._base"
FIT_HELPERS = in_module(_BASE, "BallTree", "KDTree")
SEARCH_HELPERS = in_module(
    _BASE,
    "ArgKmin",
    "KNeighborsMixin._kneighbors_reduce_func",
    "RadiusNeighbors",
    "RadiusNeighborsMixin._radius_neighbors_reduce_func",
    "pairwise_distances_chunked",
)
SHORTCUT_HELPERS = in_module(
    "sklearn.neighbors._classification", NEIGHBORS_SHORTCUT, RADIUS_SHORTCUT
)
_VOTE_HELPERS = (
    *SEARCH_HELPERS,
    *in_module(
        "sklearn.neighbors._classification",
        "_adjusted_metric",
        "_get_weights",
        "_mode",
        "weighted_mode",
    ),
    *in_module("sklearn.neighbors._regression", "_get_weights"),
)


def votes_as_upstream(estimator: Any) -> bool:
    """Whether `predict` would search and weigh the neighbours by scikit-learn's own code."""
    searches = "kneighbors" not in vars(estimator) and is_upstream(type(estimator).kneighbors)
    return searches and first_replaced(_VOTE_HELPERS) is None


def selects_by_partition(neighbors: Any, query_type: np.dtype[Any]) -> bool:
    """Whether `kneighbors` would use argpartition, whose ties do not favour the first rows."""
    if fitted_tree(neighbors) is not None:
        return False
    types = query_type, fitted_rows(neighbors).dtype
    has_heaps = get_config()["enable_cython_pairwise_dist"]
    return not (has_heaps and _selects_by_heap(*types, neighbors.effective_metric_))


@cache
def _selects_by_heap(query_type: np.dtype[Any], row_type: np.dtype[Any], metric: str) -> bool:
    queries, rows = np.empty((0, 0), query_type), np.empty((0, 0), row_type)
    return bool(private.heap_search.is_usable_for(queries, rows, metric))


def set_fitted_rows(neighbors: Any, rows: Any, tree: Any) -> None:
    neighbors._fit_X, neighbors._tree = rows, tree


def fitted_rows(neighbors: Any) -> Any:
    return neighbors._fit_X


def fitted_tree(neighbors: Any) -> Any:
    """The KDTree or BallTree, or None for brute force."""
    return neighbors._tree


def fitted_targets(neighbors: Any) -> Any:
    """A regressor's targets, or a classifier's indices into `classes_`."""
    return neighbors._y
