"""MiniBatchKMeans, BisectingKMeans and `kmeans_plusplus`: their code, with our steps put in.

Each function here returns one of scikit-learn's own, in which the helpers that compute are the
given ones. None of those needs squared norms or a limit on BLAS's threads, so both are skipped.
"""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from inspect import unwrap
from types import SimpleNamespace
from typing import Any

from .inputs import placeholder
from .kmeans import FIT_HELPERS, PREDICT_HELPERS
from .names import PrivateNames, in_module, with_globals

_KMEANS, _BISECTING = "sklearn.cluster._kmeans", "sklearn.cluster._bisect_k_means"
private = PrivateNames(
    bisecting_fit=f"{_BISECTING}:BisectingKMeans.fit",
    bisecting_predict=f"{_BISECTING}:BisectingKMeans.predict",
    descend=f"{_BISECTING}:BisectingKMeans._predict_recursive",
    elkan=f"{_BISECTING}:_kmeans_single_elkan",
    initial_centers="sklearn.cluster:KMeans._init_centroids",
    lloyd=f"{_BISECTING}:_kmeans_single_lloyd",
    minibatch_fit=f"{_KMEANS}:MiniBatchKMeans.fit",
    minibatch_partial_fit=f"{_KMEANS}:MiniBatchKMeans.partial_fit",
    minibatch_step=f"{_KMEANS}:_mini_batch_step",
    num_samples="sklearn.utils.validation:_num_samples",
    plusplus=f"{_KMEANS}:kmeans_plusplus",
)

INITIAL_CENTERS = "_init_centroids"
# A subclass that overrides one of these would be given our stand-ins, so it falls back.
FIT_STEPS = (INITIAL_CENTERS, "_bisect", "_mini_batch_convergence", "_random_reassign")
DESCEND = "_predict_recursive"
# The arrays that `partial_fit` changes in place, and the generator that it keeps.
MINIBATCH_ARRAYS = ("cluster_centers_", "_counts")
MINIBATCH_GENERATOR = "_random_state"
# Helpers of scikit-learn's methods that the adapters bypass.
PLUSPLUS_HELPERS = in_module(_KMEANS, "_kmeans_plusplus", "_kmeans_plusplus_trials")
MINIBATCH_HELPERS = (
    *PLUSPLUS_HELPERS,
    *PREDICT_HELPERS,
    *in_module(_KMEANS, "_labels_inertia", "_mini_batch_step"),
    *in_module(_KMEANS, "_minibatch_update_dense", "_minibatch_update_sparse"),
)
BISECTING_FIT_HELPERS = (
    *FIT_HELPERS,
    *in_module(_BISECTING, "_kmeans_single_elkan", "_kmeans_single_lloyd"),
)
BISECTING_PREDICT_HELPERS = (
    *PREDICT_HELPERS,
    *in_module(_BISECTING, "_labels_inertia_threadpool_limit"),
)

Function = Callable[..., Any]
_NO_CONTROLLER = SimpleNamespace(limit=lambda **_: nullcontext())


def _with_helpers(function: Function, **helpers: Function) -> Any:
    return with_globals(
        unwrap(function),
        row_norms=lambda X, squared: placeholder(X.shape[:1], X.dtype),
        _get_threadpool_controller=lambda: _NO_CONTROLLER,
        **helpers,
    )


def num_samples(X: Any) -> int:
    """Count the rows of any input that scikit-learn accepts."""
    return int(private.num_samples(X))


def plusplus_with(plusplus: Function) -> Any:
    return _with_helpers(private.plusplus, _kmeans_plusplus=plusplus)


def initial_centers_with(plusplus: Function) -> Any:
    return _with_helpers(private.initial_centers, _kmeans_plusplus=plusplus)


def minibatch_step_with(assign_and_update: Function) -> Any:
    """`assign_and_update(X, weights, centers, counts)` moves the centres and returns the inertia.

    scikit-learn's own step then only reassigns centres.
    """

    def skip(*_: Any) -> None:
        pass

    reassign = with_globals(
        private.minibatch_step,
        _labels_inertia=lambda *_, **__: (None, None),
        _minibatch_update_dense=skip,
        _minibatch_update_sparse=skip,
    )

    def step(
        X: Any, sample_weight: Any, centers: Any, centers_new: Any, weight_sums: Any, **others: Any
    ) -> Any:
        if centers_new is not centers:
            centers_new[:] = centers
        inertia = assign_and_update(X, sample_weight, centers_new, weight_sums)
        reassign(X, sample_weight, centers, centers_new, weight_sums, **others)
        return inertia

    return step


def minibatch_method_with(
    is_partial: bool, step: Function, assign: Function, generator: Function
) -> Any:
    return _with_helpers(
        private.minibatch_partial_fit if is_partial else private.minibatch_fit,
        _mini_batch_step=step,
        _labels_inertia_threadpool_limit=assign,
        check_random_state=generator,
    )


def fit_bisecting(kmeans: Any, X: Any, weights: Any, solve: Function, generator: Any) -> None:
    """Fit with `solve` for each run of k-means. The estimator is left with scikit-learn's own."""
    lloyd, elkan = partial(solve, "lloyd"), partial(solve, "elkan")
    validate = unwrap(private.bisecting_fit).__globals__["validate_data"]
    _with_helpers(
        private.bisecting_fit,
        _kmeans_single_lloyd=lloyd,
        _kmeans_single_elkan=elkan,
        check_random_state=lambda _: generator,
        # It centres X in place, which a failure must not leave done to the caller's array.
        validate_data=lambda *args, **kwargs: validate(*args, **kwargs | {"copy": True}),
    )(kmeans, X, None, weights)
    kmeans._kmeans_single = private.lloyd if kmeans._kmeans_single is lloyd else private.elkan


def bisecting_predict_with(assign: Function) -> tuple[Any, Any]:
    """Return `predict`, and the method by which it descends the tree of splits."""
    return (
        _with_helpers(private.bisecting_predict),
        _with_helpers(private.descend, _labels_inertia_threadpool_limit=assign),
    )
