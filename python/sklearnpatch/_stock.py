"""Every private scikit-learn name that the package relies on, as of versions 1.7 to 1.10.

Helpers are looked up on first use, so importing this module never fails. `moved_names` must find
nothing amiss before an estimator's adapter is imported.
"""

import pkgutil
import re
from types import FunctionType
from typing import Any

import numpy as np
import sklearn

RELEASE = tuple(map(int, re.findall(r"\d+", sklearn.__version__)[:2]))

_HIST = "sklearn.ensemble._hist_gradient_boosting"
# What `_stock_boosting` calls on an estimator, or stands in for.
_HIST_STEPS = (
    "_bin_data",
    "_check_early_stopping_loss",
    "_check_early_stopping_scorer",
    "_check_interaction_cst",
    "_encode_y",
    "_encode_y_val",
    "_finalize_sample_weight",
    "_get_loss",
    "_get_small_trainset",
    "_is_fitted",
    "_print_iteration_stats",
    "_should_stop",
    "_validate_parameters",
)
_SHARED_HELPERS = {
    "check_sample_weight": "sklearn.utils.validation:_check_sample_weight",
    "fit_context": "sklearn.base:_fit_context",
    "params_check": "sklearn.base:BaseEstimator._validate_params",
    "openmp_enabled": "sklearn.utils._openmp_helpers:_openmp_parallelism_enabled",
    "openmp_threads": "sklearn.utils._openmp_helpers:_openmp_effective_n_threads",
}
_ADAPTER_HELPERS = {
    "dbscan": {},
    "kmeans": {
        "is_array_like": "sklearn.utils.validation:_is_arraylike_not_scalar",
        "kmeans_check_center_shape": "sklearn.cluster:KMeans._validate_center_shape",
        "kmeans_check_params": "sklearn.cluster:KMeans._check_params_vs_input",
        "kmeans_check_test_data": "sklearn.cluster:KMeans._check_test_data",
        "kmeans_distances": "sklearn.cluster:KMeans._transform",
        "kmeans_initial_centers": "sklearn.cluster:KMeans._init_centroids",
    },
    "trees": {
        "boosting_init": "sklearn.ensemble._gb:_init_raw_predictions",
        "boosting_predict": "sklearn.ensemble:GradientBoostingRegressor._raw_predict",
        "boosting_stage": "sklearn.ensemble._gb:BaseGradientBoosting._fit_stage",
        "boosting_stages": "sklearn.ensemble._gb:BaseGradientBoosting._fit_stages",
        "boosting_starts": "sklearn.ensemble:GradientBoostingRegressor._raw_predict_init",
        "forest_check_rows": "sklearn.ensemble:RandomForestRegressor._validate_X_predict",
        "forest_classifier": "sklearn.ensemble._forest:ForestClassifier",
        "forest_make_tree": "sklearn.ensemble:BaseEnsemble._make_estimator",
        "tree_check_rows": "sklearn.tree:DecisionTreeRegressor._validate_X_predict",
        "tree_builder": "sklearn.tree._classes:DepthFirstTreeBuilder",
        "tree_builder_by_gain": "sklearn.tree._classes:BestFirstTreeBuilder",
        "tree_fit": "sklearn.tree._classes:BaseDecisionTree._fit",
        "tree_prune": "sklearn.tree._classes:BaseDecisionTree._prune_tree",
        "tree_splitters": "sklearn.tree._classes:DENSE_SPLITTERS",
        "tree_node_type": "sklearn.tree._tree:NODE_DTYPE",
        "tree_nan_support": "sklearn.tree:DecisionTreeRegressor._support_missing_values",
        "tree_structure": "sklearn.tree._tree:Tree",
    },
    "hist_boosting": {
        "hist_base": f"{_HIST}.gradient_boosting:BaseHistGradientBoosting",
        "hist_encode": f"{_HIST}.gradient_boosting:BaseHistGradientBoosting._preprocess_X",
        "hist_add_trees": f"{_HIST}.gradient_boosting:BaseHistGradientBoosting._predict_iterations",
        "hist_predict": f"{_HIST}.gradient_boosting:BaseHistGradientBoosting._raw_predict",
        "hist_stages": f"{_HIST}.gradient_boosting:BaseHistGradientBoosting._staged_raw_predict",
        "hist_module": f"{_HIST}.gradient_boosting",
        "hist_bin_mapper": f"{_HIST}.binning:_BinMapper",
        "hist_column_edges": f"{_HIST}.binning:_find_binning_thresholds",
        "check_monotonic": "sklearn.utils.validation:_check_monotonic_cst",
        "check_y": "sklearn.utils.validation:_check_y",
        "scorers": "sklearn.metrics._scorer:_SCORERS",
        **{
            step: f"{_HIST}.gradient_boosting:BaseHistGradientBoosting.{step}"
            for step in _HIST_STEPS
        },
        "hist_node_type": f"{_HIST}.common:PREDICTOR_RECORD_DTYPE",
        "hist_predictor": f"{_HIST}.predictor:TreePredictor",
    },
    "neighbors": {
        "kneighbors": "sklearn.neighbors._base:KNeighborsMixin.kneighbors",
        "neighbors_base": "sklearn.neighbors._base:NeighborsBase",
        "neighbors_check_metric": "sklearn.neighbors._base:NeighborsBase._check_algorithm_metric",
        "neighbors_fit": "sklearn.neighbors._base:NeighborsBase._fit",
        "neighbors_shortcut": "sklearn.neighbors._classification:ArgKminClassMode",
        "radius_neighbors": "sklearn.neighbors._base:RadiusNeighborsMixin.radius_neighbors",
        "radius_shortcut": "sklearn.neighbors._classification:RadiusNeighborsClassMode",
    },
}

# The method through which `transform` and `fit_transform` compute.
KMEANS_DISTANCES = "_transform"
# Steps of stock's methods that the adapter does its own way, and so must not be overridden.
KMEANS_FIT_STEPS = ("_check_params_vs_input", "_init_centroids", "_validate_center_shape")
KMEANS_PREDICT_STEPS = ("_check_test_data",)

# The method through which every neighbours estimator's `fit` stores its data.
NEIGHBORS_FIT = "_fit"
# The globals through which the classifiers' brute force bypasses their own search.
NEIGHBORS_SHORTCUTS = ("ArgKminClassMode", "RadiusNeighborsClassMode")

# The methods through which gradient boosting fits all its stages, and one.
BOOSTING_STAGES = "_fit_stages"
BOOSTING_STAGE = "_fit_stage"
TREE_FIT_STEPS = ("_prune_tree",)
FOREST_MAKE_TREE = "_make_estimator"
# The method through which a tree or a forest checks the rows that it is to predict.
TREE_CHECK_ROWS = "_validate_X_predict"
BOOSTING_PREDICT_STEPS = ("_raw_predict", "_raw_predict_init")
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

HIST_PREDICT_STEPS = ("_predict_iterations", "_preprocess_X", "_raw_predict", "_staged_raw_predict")
# The binding's node_record, under scikit-learn's names.
_HIST_NODE_TYPE = np.dtype(
    [
        ("value", np.float64),
        ("count", np.uint32),
        ("feature_idx", np.int64),
        ("num_threshold", np.float64),
        ("missing_go_to_left", np.uint8),
        ("left", np.uint32),
        ("right", np.uint32),
        ("gain", np.float64),
        ("depth", np.uint32),
        ("is_leaf", np.uint8),
        ("bin_threshold", np.uint8),
        ("is_categorical", np.uint8),
        ("bitset_idx", np.uint32),
    ]
)


def moved_names(adapter_module: str) -> list[str]:
    """Return what that adapter needs and the installed scikit-learn lacks."""
    moved = []
    for path in (_SHARED_HELPERS | _ADAPTER_HELPERS[adapter_module]).values():
        try:
            pkgutil.resolve_name(path)
        except (ImportError, AttributeError):
            moved.append(path.replace(":", "."))
    if adapter_module == "trees" and not moved and __getattr__("tree_node_type") != _NODE_TYPE:
        moved.append("the layout of sklearn.tree._tree.NODE_DTYPE")
    is_hist = adapter_module == "hist_boosting"
    if is_hist and not moved and __getattr__("hist_node_type") != _HIST_NODE_TYPE:
        moved.append(f"the layout of {_HIST}.common.PREDICTOR_RECORD_DTYPE")
    return moved


def __getattr__(name: str) -> Any:
    for helpers in (_SHARED_HELPERS, *_ADAPTER_HELPERS.values()):
        if name in helpers:
            return globals().setdefault(name, pkgutil.resolve_name(helpers[name]))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def with_globals(function: Any, **replacements: Any) -> Any:
    """Return stock's function, with some of the module-level names that it uses replaced."""
    names = function.__globals__ | replacements
    return FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)


def validate_parameters(estimator: Any) -> None:
    estimator._validate_params()


def resolve_kmeans_params(kmeans: Any, X: Any) -> tuple[int, str]:
    """Check the parameters against X, and return the number of runs and the algorithm."""
    # With any other tol, stock takes the variance of X: slow, and a temporary as large as X.
    stand_in = object.__new__(type(kmeans))
    vars(stand_in).update(vars(kmeans), tol=0)
    stand_in._check_params_vs_input(X)
    return stand_in._n_init, stand_in._algorithm


def set_kmeans_private_state(
    kmeans: Any, *, n_init: int, algorithm: str, tolerance: float, threads: int
) -> None:
    """Complete a fitted KMeans, so that stock's own methods work on it."""
    kmeans._n_init = n_init
    kmeans._algorithm = algorithm
    kmeans._tol = tolerance
    kmeans._n_threads = threads
    kmeans._n_features_out = kmeans.cluster_centers_.shape[0]


def reset_kmeans_threads(estimator: Any, threads: int) -> None:
    """Stock would otherwise predict on as many as the process that fitted it had."""
    if hasattr(estimator, "_n_threads"):
        estimator._n_threads = threads


def tree_arrays(structures: list[Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Return each `tree_`'s nodes, and each one's values: views of its memory, not copies."""
    states = [structure.__getstate__() for structure in structures]
    return tuple([state["nodes"] for state in states]), tuple([state["values"] for state in states])


def tree_takes_nan(tree: Any, X: Any) -> bool:
    return bool(tree._support_missing_values(X))


def boosting_generator(booster: Any) -> Any:
    return booster._rng


def boosting_start(booster: Any, X: Any, classifies: bool) -> Any:
    """Return the scores that the `init_` estimator gives rows which are already checked."""
    return __getattr__("boosting_init")(X, booster.init_, booster._loss, classifies)


def hist_is_fitted(booster: Any) -> bool:
    return hasattr(booster, "_predictors")


def hist_is_fitting(booster: Any) -> bool:
    return getattr(booster, "_in_fit", False)


def hist_stock_scores(booster: Any, X: Any) -> Any:
    return booster._raw_predict(X)


def hist_model(booster: Any) -> tuple[Any, Any]:
    """Return the trees of each round, and the scores before the first."""
    return booster._predictors, booster._baseline_prediction


def hist_loss(booster: Any) -> Any:
    return booster._loss


def hist_nodes(trees: list[Any]) -> tuple[Any, ...]:
    return tuple([tree.nodes for tree in trees])


def hist_sets(trees: list[Any]) -> tuple[Any, ...]:
    """Return, for each tree, the codes that each of its splits on categories sends left."""
    return tuple([tree.raw_left_cat_bitsets for tree in trees])


def hist_levels(booster: Any) -> Any:
    """Return each categorical column's sorted categories, NaN last; or None if there are none."""
    if booster._preprocessor is None:
        return None
    return booster._preprocessor.named_transformers_["encoder"].categories_


def hist_encoded_mask(booster: Any) -> Any:
    """Return which columns are categorical, once they are encoded."""
    return booster._is_categorical_remapped


def fitted_rows(neighbors: Any) -> Any:
    return neighbors._fit_X


def fitted_tree(neighbors: Any) -> Any:
    """None for brute force."""
    return neighbors._tree


def fitted_targets(neighbors: Any) -> Any:
    """A regressor's targets, or a classifier's indices into `classes_`."""
    return neighbors._y
