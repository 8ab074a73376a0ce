"""The private steps and attributes of the neighbours estimators."""

from functools import cache, partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn import get_config

from .names import PrivateNames, first_replaced, in_module, is_upstream

private = PrivateNames(
    kneighbors="sklearn.neighbors._base:KNeighborsMixin.kneighbors",
    check_distances="sklearn.neighbors._base:_check_precomputed",
    graph_is_sorted="sklearn.neighbors._base:_is_sorted_by_data",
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
    "_check_precomputed",
    "_kneighbors_from_graph",
    "_radius_neighbors_from_graph",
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


def selects_by_partition(neighbors: Any, queries: Any) -> bool:
    """Whether `kneighbors` would use argpartition, whose ties do not favour the first rows."""
    if fitted_tree(neighbors) is not None:
        return False
    rows = fitted_rows(neighbors)
    forms = (queries.dtype, issparse(queries)), (rows.dtype, issparse(rows))
    has_heaps = get_config()["enable_cython_pairwise_dist"]
    return not (has_heaps and _selects_by_heap(*forms, neighbors.effective_metric_))


_Form = tuple[np.dtype[Any], bool]
"""A matrix's type, and whether it is sparse."""


@cache
def _selects_by_heap(queries: _Form, rows: _Form, metric: str) -> bool:
    def example(dtype: np.dtype[Any], is_sparse: bool) -> Any:
        return csr_array(np.ones((1, 1), dtype)) if is_sparse else np.empty((0, 0), dtype)

    return bool(private.heap_search.is_usable_for(example(*queries), example(*rows), metric))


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
