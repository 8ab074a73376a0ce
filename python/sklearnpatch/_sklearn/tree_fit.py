"""The private steps through which trees, forests and gradient boosting are fitted."""

from functools import partial
from typing import Any

from .names import PrivateNames, in_module

private = PrivateNames(
    boosting_stage="sklearn.ensemble._gb:BaseGradientBoosting._fit_stage",
    boosting_stages="sklearn.ensemble._gb:BaseGradientBoosting._fit_stages",
    forest_make_tree="sklearn.ensemble:BaseEnsemble._make_estimator",
    tree_builder="sklearn.tree._classes:DepthFirstTreeBuilder",
    tree_builder_by_gain="sklearn.tree._classes:BestFirstTreeBuilder",
    tree_fit="sklearn.tree._classes:BaseDecisionTree._fit",
    tree_prune="sklearn.tree._classes:BaseDecisionTree._prune_tree",
    tree_splitters="sklearn.tree._classes:DENSE_SPLITTERS",
    forest_fit="sklearn.ensemble._forest:BaseForest.fit",
)
__getattr__ = partial(getattr, private)

# The methods through which gradient boosting fits all its stages, and one.
BOOSTING_STAGES = "_fit_stages"
BOOSTING_STAGE = "_fit_stage"
TREE_FIT_STEPS = ("_fit", "_prune_tree")
FOREST_MAKE_TREE = "_make_estimator"
# Helpers of stock's methods that the adapters bypass.
TREE_HELPERS = in_module(
    "sklearn.tree._classes",
    "BestFirstTreeBuilder",
    "DepthFirstTreeBuilder",
    "DecisionTreeClassifier._fit",
    "DecisionTreeRegressor._fit",
)
FOREST_HELPERS = (*TREE_HELPERS, *in_module("sklearn.ensemble._forest", "Parallel", "delayed"))
BOOSTING_HELPERS = (
    *TREE_HELPERS,
    *in_module("sklearn.ensemble._gb", "DecisionTreeRegressor", "DecisionTreeRegressor.fit"),
)


def boosting_generator(booster: Any) -> Any:
    return booster._rng
