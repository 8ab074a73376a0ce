"""KMeans on dense and CSR input."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from sklearnpatch import _native
from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._core.limits import Limits
from sklearnpatch._sklearn import common as sk_common
from sklearnpatch._sklearn import kmeans as sk_kmeans
from sklearnpatch._sklearn.inputs import (
    FLOAT_TYPES,
    as_count,
    as_floats,
    as_weights,
    falling_back_if_rejected,
    is_float_matrix,
    validated,
)
from sklearnpatch._sklearn.randomness import rewound_on_failure

from ..offload import Method, refuse_overrides, run
from ..plain_rows import is_plain_csr, query_rows
from .initialization import init_arguments

_CONVERSION: dict[str, Any] = {
    "accept_sparse": "csr",
    "accept_large_sparse": False,
    "dtype": FLOAT_TYPES,
    "order": "C",
}


@sk_common.fit_context(prefer_skip_nested_validation=True)  # type: ignore[untyped-decorator]
def fit(self: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    refuse_unsupported(self)
    with validated(self, X, reset=True, **_CONVERSION) as data:
        fit_checked(self, data, sample_weight, functools.partial(run, _native.kmeans_fit, data))
    return self


def refuse_unsupported(kmeans: Any) -> None:
    """Raise UnsupportedError for overridden steps, or for options that a newer release added."""
    refuse_overrides(kmeans, sk_kmeans.KMEANS_FIT_STEPS)
    for name, known in (("init", ("k-means++", "random")), ("algorithm", ("lloyd", "elkan"))):
        if isinstance(value := getattr(kmeans, name), str) and value not in known:
            raise UnsupportedError(f"{name} is {value!r}")


def fit_checked(kmeans: Any, X: Any, sample_weight: Any, solve: Callable[..., Any]) -> None:
    """Fit `kmeans` to validated X by calling `solve` with the keywords of `_native.kmeans_fit`.

    X's values are read here only for a callable `init`, so a distributed fit can pass a
    placeholder of the same shape and dtype.
    """
    n_init, algorithm = sk_kmeans.resolve_kmeans_params(kmeans, X)
    sample_weight = _checked_weights(sample_weight, X)
    centers = np.empty((kmeans.n_clusters, X.shape[1]), dtype=X.dtype)
    labels = np.empty(X.shape[0], dtype=np.int32)
    with rewound_on_failure(kmeans.random_state) as random_state:
        inertia, tolerance, iterations, distinct_clusters = solve(
            centers=centers,
            labels=labels,
            weights=as_weights(sample_weight),
            clusters=kmeans.n_clusters,
            max_iter=as_count(kmeans.max_iter),
            n_init=n_init,
            tol=kmeans.tol,
            progress=functools.partial(print_progress, algorithm) if kmeans.verbose else None,
            **init_arguments(kmeans, X, sample_weight, n_init, random_state),
        )
    if distinct_clusters < kmeans.n_clusters:
        warnings.warn(
            f"Number of distinct clusters ({distinct_clusters}) found smaller than n_clusters "
            f"({kmeans.n_clusters}). Possibly due to duplicate points in X.",
            ConvergenceWarning,
            stacklevel=3,
        )
    kmeans.cluster_centers_ = centers
    kmeans.labels_ = labels
    kmeans.inertia_ = inertia
    kmeans.n_iter_ = iterations
    sk_kmeans.set_kmeans_private_state(
        kmeans,
        n_init=n_init,
        algorithm=algorithm,
        tolerance=tolerance,
        threads=sk_common.openmp_threads(),
    )


def predict(self: Any, X: Any) -> NDArray[np.int32]:
    refuse_overrides(self, sk_kmeans.KMEANS_PREDICT_STEPS)
    check_is_fitted(self)
    with query_rows(self, X, **_CONVERSION) as data:
        labels = np.empty(data.shape[0], dtype=np.int32)
        run(_native.kmeans_predict, data, centers=as_floats(self.cluster_centers_), labels=labels)
    return labels


def score(self: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
    refuse_overrides(self, sk_kmeans.KMEANS_PREDICT_STEPS)
    check_is_fitted(self)
    with query_rows(self, X, **_CONVERSION) as data:
        weights = as_weights(_checked_weights(sample_weight, data))
        centers = as_floats(self.cluster_centers_)
        return -run(
            _native.kmeans_predict, data, centers=centers, weights=weights, with_inertia=True
        )


def distances_to_centers(self: Any, X: Any) -> NDArray[np.floating[Any]]:
    """Replace `KMeans._transform`. X is valid, but `fit_transform` passes it unconverted."""
    if not (is_float_matrix(X) or is_plain_csr(self, X)):
        X = check_array(X, ensure_all_finite=False, **_CONVERSION)
    centers = as_floats(self.cluster_centers_)
    X = X.astype(np.promote_types(X.dtype, centers.dtype), copy=False)
    distances = np.empty((X.shape[0], len(centers)), dtype=X.dtype)
    run(_native.kmeans_transform, X, centers=centers, distances=distances)
    return distances


def labels_and_inertia(
    X: Any, sample_weight: Any, centers: Any, n_threads: int = 1, return_inertia: bool = True
) -> Any:
    """Replace scikit-learn's helper for these, in code of its own that has checked the input."""
    labels, inertia = np.empty(X.shape[0], dtype=np.int32), 0.0
    if len(labels):
        with falling_back_if_rejected():
            inertia = run(
                _native.kmeans_predict,
                X,
                centers=as_floats(centers),
                labels=labels,
                weights=as_weights(sample_weight) if return_inertia else None,
                with_inertia=return_inertia,
            )
    return (labels, inertia) if return_inertia else labels


def _checked_weights(sample_weight: Any, X: Any) -> Any:
    if sample_weight is None:
        return None
    return sk_common.check_sample_weight(sample_weight, X, dtype=X.dtype)


def print_progress(algorithm: str, event: int, iteration: int, value: float, limit: float) -> None:
    """Print scikit-learn's `verbose` messages."""
    if event == _native.EVENT_STARTED:
        print("Initialization complete")
    elif event == _native.EVENT_ITERATION:
        print(f"Iteration {iteration}, inertia {value}{'.' if algorithm == 'lloyd' else ''}")
    elif event == _native.EVENT_STABLE:
        print(f"Converged at iteration {iteration}: strict convergence.")
    elif event == _native.EVENT_WITHIN_TOLERANCE:
        print(f"Converged at iteration {iteration}: center shift {value} within tolerance {limit}.")


PREDICT = Method("predict", predict, bypasses=sk_kmeans.PREDICT_HELPERS)
SHARED = (
    Method("score", score, bypasses=sk_kmeans.PREDICT_HELPERS),
    # scikit-learn's distances have no limit on rows, so input beyond ours falls back.
    Method(
        sk_kmeans.KMEANS_DISTANCES,
        distances_to_centers,
        bypasses=sk_kmeans.DISTANCE_HELPERS,
        limits=Limits(),
    ),
    Method("transform", limits=Limits()),
    Method("fit_predict"),
    Method("fit_transform"),
)
"""The methods that KMeans and its variants all have."""
METHODS = (Method("fit", fit, fits=True, bypasses=sk_kmeans.FIT_HELPERS), PREDICT, *SHARED)
