"""The private methods and attributes of scikit-learn's KMeans that the adapter depends on."""

from functools import partial
from typing import Any

from .names import PrivateNames, in_module

private = PrivateNames(
    is_array_like="sklearn.utils.validation:_is_arraylike_not_scalar",
    kmeans_check_center_shape="sklearn.cluster:KMeans._validate_center_shape",
    kmeans_check_params="sklearn.cluster:KMeans._check_params_vs_input",
    kmeans_check_test_data="sklearn.cluster:KMeans._check_test_data",
    kmeans_distances="sklearn.cluster:KMeans._transform",
    kmeans_initial_centers="sklearn.cluster:KMeans._init_centroids",
)
__getattr__ = partial(getattr, private)

# The method through which `transform` and `fit_transform` compute.
KMEANS_DISTANCES = "_transform"
# Methods whose work the adapter does itself, so a subclass that overrides one is not accelerated.
KMEANS_FIT_STEPS = (
    "_check_mkl_vcomp",
    "_check_params_vs_input",
    "_init_centroids",
    "_validate_center_shape",
)
KMEANS_PREDICT_STEPS = ("_check_test_data",)
# Helpers of scikit-learn's methods that the adapter bypasses.
_MODULE = "sklearn.cluster._kmeans"
FIT_HELPERS = in_module(
    _MODULE,
    "_check_sample_weight",
    "_is_same_clustering",
    "_kmeans_plusplus",
    "_kmeans_plusplus_trials",
    "_kmeans_single_elkan",
    "_kmeans_single_lloyd",
    "_tolerance",
    "elkan_iter_chunked_dense",
    "elkan_iter_chunked_sparse",
    "lloyd_iter_chunked_dense",
    "lloyd_iter_chunked_sparse",
)
PREDICT_HELPERS = in_module(
    _MODULE,
    "_labels_inertia_threadpool_limit",
    "lloyd_iter_chunked_dense",
    "lloyd_iter_chunked_sparse",
)
DISTANCE_HELPERS = in_module(_MODULE, "euclidean_distances")


def resolve_kmeans_params(kmeans: Any, X: Any) -> tuple[int, str]:
    """Check the parameters against X, and return the number of runs and the algorithm."""
    # With any other tol, scikit-learn takes the variance of X: slow, and a temporary as large as X.
    without_tol = object.__new__(type(kmeans))
    vars(without_tol).update(vars(kmeans), tol=0)
    without_tol._check_params_vs_input(X)
    return without_tol._n_init, without_tol._algorithm


def set_kmeans_private_state(
    kmeans: Any, *, n_init: int, algorithm: str, tolerance: float, threads: int
) -> None:
    """Complete a fitted KMeans, so that scikit-learn's own methods work on it."""
    kmeans._n_init = n_init
    kmeans._algorithm = algorithm
    kmeans._tol = tolerance
    kmeans._n_threads = threads
    kmeans._n_features_out = kmeans.cluster_centers_.shape[0]


def reset_kmeans_threads(estimator: Any, threads: int) -> None:
    """Set the thread count for predictions, which is otherwise that of the fitting process."""
    if hasattr(estimator, "_n_threads"):
        estimator._n_threads = threads
