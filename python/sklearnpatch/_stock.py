"""Every private scikit-learn name that the package relies on, as of versions 1.7 to 1.9.

Helpers are looked up on first use, so importing this module never fails. `moved_names` must find
nothing amiss before an estimator's adapter is imported.
"""

import pkgutil
from types import FunctionType
from typing import Any

_SHARED_HELPERS = {
    "check_sample_weight": "sklearn.utils.validation:_check_sample_weight",
    "fit_context": "sklearn.base:_fit_context",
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


def moved_names(adapter_module: str) -> list[str]:
    """Return what that adapter needs and the installed scikit-learn lacks."""
    moved = []
    for path in (_SHARED_HELPERS | _ADAPTER_HELPERS[adapter_module]).values():
        try:
            pkgutil.resolve_name(path)
        except (ImportError, AttributeError):
            moved.append(path.replace(":", "."))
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


def fitted_rows(neighbors: Any) -> Any:
    return neighbors._fit_X


def fitted_tree(neighbors: Any) -> Any:
    """None for brute force."""
    return neighbors._tree


def fitted_targets(neighbors: Any) -> Any:
    """A regressor's targets, or a classifier's indices into `classes_`."""
    return neighbors._y
