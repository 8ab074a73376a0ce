"""scikit-learn's private names and steps for fitting trees, forests and gradient boosting."""

from collections.abc import Callable
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from .names import PrivateNames, first_replaced, in_module, is_upstream, with_globals
from .release import RELEASE

UPDATE_LEAVES = "_update_terminal_regions"

private = PrivateNames(
    boosting_stage="sklearn.ensemble._gb:BaseGradientBoosting._fit_stage",
    boosting_stages="sklearn.ensemble._gb:BaseGradientBoosting._fit_stages",
    boosting_update_leaves=f"sklearn.ensemble._gb:{UPDATE_LEAVES}",
    forest_make_tree="sklearn.ensemble:BaseEnsemble._make_estimator",
    depth_first_builder="sklearn.tree._classes:DepthFirstTreeBuilder",
    best_first_builder="sklearn.tree._classes:BestFirstTreeBuilder",
    tree_fit="sklearn.tree._classes:BaseDecisionTree._fit",
    tree_prune="sklearn.tree._classes:BaseDecisionTree._prune_tree",
    tree_splitters="sklearn.tree._classes:DENSE_SPLITTERS",
    forest_fit="sklearn.ensemble._forest:BaseForest.fit",
)
__getattr__ = partial(getattr, private)

# Whether a random split draws the side of missing values before its threshold.
DRAWS_MISSING_SIDE_FIRST = RELEASE >= (1, 10)
# On a feature that has NaN, earlier releases do not try the same splits as libaccel.
NAN_SPLITS_DIFFER = RELEASE < (1, 9)

# The methods through which gradient boosting fits all its stages, and a single stage.
BOOSTING_STAGES = "_fit_stages"
BOOSTING_STAGE = "_fit_stage"
TREE_FIT_STEPS = ("_fit", "_prune_tree")
FIND_MISSING = "_compute_missing_values_in_feature_mask"
FOREST_MAKE_TREE = "_make_estimator"
# Helpers of scikit-learn's methods that the adapters bypass.
TREE_HELPERS = in_module(
    "sklearn.tree._classes",
    "BestFirstTreeBuilder",
    "DepthFirstTreeBuilder",
    "DecisionTreeClassifier._fit",
    "DecisionTreeRegressor._fit",
)
# A replacement for `_parallel_build_trees` expects a real tree, which is fitted when it returns.
FOREST_HELPERS = (
    *TREE_HELPERS,
    *in_module("sklearn.ensemble._forest", "Parallel", "delayed", "_parallel_build_trees"),
    "sklearn.ensemble._base:_set_random_states",
)
_BOOTSTRAP_HELPERS = in_module(
    "sklearn.ensemble._forest",
    "_parallel_build_trees",
    "_generate_sample_indices",
    "check_random_state",
)
BOOSTING_HELPERS = (
    *TREE_HELPERS,
    *in_module("sklearn.ensemble._gb", "DecisionTreeRegressor", "DecisionTreeRegressor.fit"),
    "sklearn.tree._classes:DecisionTreeRegressor._prune_tree",
)


def boosting_generator(booster: Any) -> Any:
    return booster._rng


def leaf_updater() -> Any:
    """Return the function that a stage would call now, which a user may have replaced."""
    return private.boosting_stage.__globals__[UPDATE_LEAVES]


def has_upstream_bootstrap() -> bool:
    """Whether the bootstrap helpers are scikit-learn's, which accept a generator as the seed."""
    return first_replaced(_BOOTSTRAP_HELPERS) is None


def check_index_types(X: Any) -> None:
    """Raise the error that scikit-learn's builders give for 64-bit indices."""
    if issparse(X) and not X.indices.dtype == X.indptr.dtype == np.int32:
        raise ValueError("No support for np.int64 index based sparse matrices")


class FitRecorder:
    """Stands in for a forest's tree, to learn what scikit-learn would fit it on."""

    def __init__(self, random_state: Any) -> None:
        self.random_state = random_state

    def _fit(self, X: Any, y: Any, **arguments: Any) -> None:
        self.data, self.arguments = (X, y), arguments


class BuildRequest(NamedTuple):
    """What a tree's `_fit` gives its splitter and its builder."""

    is_upstream: bool
    """Whether the classes of the criterion and the splitter are scikit-learn's."""
    max_features: int
    random_state: Any
    monotonic: Any
    limits: tuple[int, int, int, int]
    """max_depth, max_leaf_nodes or 0, min_samples_split and min_samples_leaf."""
    X: Any
    y: Any
    weights: Any
    columns_with_nan: Any
    category_counts: Any
    """None, or each feature's number of categories: -1 if it is numeric."""


class InputChecks(NamedTuple):
    """Replacements for the checks in a tree's `_fit`. Each one's first argument is the original."""

    array: Callable[..., Any]
    data: Callable[..., Any]
    labels: Callable[..., Any]
    weights: Callable[..., Any]


_CHECK_NAMES = (
    "check_array",
    "validate_data",
    "check_classification_targets",
    "_check_sample_weight",
)


def fit_without_building(
    tree: Any, X: Any, y: Any, checks: InputChecks, **arguments: Any
) -> BuildRequest:
    """Run scikit-learn's `_fit` for its checks and fitted attributes, but grow no nodes."""
    recorded: dict[str, Any] = {}

    def splitter(kind: type, criterion: Any, max_features: int, *others: Any) -> None:
        recorded["is_upstream"] = is_upstream(kind) and is_upstream(type(criterion))
        recorded.update(max_features=max_features, random_state=others[2], monotonic=others[3])

    def build(structure: Any, X: Any, y: Any, weights: Any, columns_with_nan: Any) -> None:
        recorded.update(X=X, y=y, weights=weights, columns_with_nan=columns_with_nan)
        recorded["category_counts"] = getattr(structure, "_n_categories", None)

    def builder(_: Any, split: int, leaf: int, __: float, depth: int, *others: Any) -> Any:
        recorded["limits"] = (depth, others[0] if len(others) > 1 else 0, split, leaf)
        return SimpleNamespace(build=build)

    splitters = {name: partial(splitter, kind) for name, kind in private.tree_splitters.items()}
    upstream = private.tree_fit.__globals__
    substitutes = {
        name: partial(check, upstream[name])
        for name, check in zip(_CHECK_NAMES, checks, strict=True)
        if name in upstream and is_upstream(upstream[name])
    }
    with_globals(
        private.tree_fit,
        **substitutes,
        DENSE_SPLITTERS=splitters,
        SPARSE_SPLITTERS=splitters,
        DepthFirstTreeBuilder=builder,
        BestFirstTreeBuilder=builder,
    )(tree, X, y, **arguments)
    return BuildRequest(**recorded)


@cache
def splits_any_gap() -> bool:
    """Whether this release splits values closer than 1e-7, as builds of 1.7 do by mistake."""
    from sklearn.tree import DecisionTreeRegressor

    tree = DecisionTreeRegressor(random_state=0)
    private.tree_fit(tree, np.array([[0], [1e-8]], np.float32), np.arange(2.0), check_input=False)
    return bool(tree.tree_.node_count > 1)
