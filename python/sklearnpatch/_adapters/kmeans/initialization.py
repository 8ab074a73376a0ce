"""The initialization of KMeans's runs, drawn from the random state as scikit-learn draws it.

Iterations use no random numbers, so drawing for all runs at once keeps the order of the draws.
"""

from typing import Any

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils import check_array

from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import kmeans as sk_kmeans
from sklearnpatch._sklearn.inputs import as_flat, require_finite


def init_arguments(
    kmeans: Any, X: Any, weights: Any, n_init: int, random_state: RandomState
) -> dict[str, Any]:
    """Return the keyword argument of `_native.kmeans_fit` that corresponds to `kmeans.init`."""
    if sk_kmeans.is_array_like(kmeans.init):
        centers = check_array(kmeans.init, dtype=X.dtype)
        sk_kmeans.kmeans_check_center_shape(kmeans, X, centers)
        return {"initial_centers": as_flat(centers, np.float64)}
    if callable(kmeans.init):
        return {"initial_centers": _call_init(kmeans, X, n_init, random_state)}
    if kmeans.init == "random":
        return {"initial_rows": _draw_rows(kmeans.n_clusters, X, weights, n_init, random_state)}

    trials = default_trials(kmeans.n_clusters)
    return {"draws": plusplus_draws(kmeans.n_clusters, trials, weights, n_init, random_state)}


def default_trials(clusters: int) -> int:
    return 2 + int(np.log(clusters))


def plusplus_draws(
    clusters: int, trials: int, weights: Any, runs: int, random_state: RandomState
) -> NDArray[np.float64]:
    """Draw the numbers that k-means++ uses, for this many candidates for each centre."""
    if weights is not None:
        _require_probabilities(weights, random_state)
    return random_state.random_sample(int(runs) * (1 + (int(clusters) - 1) * int(trials)))


def _require_probabilities(weights: NDArray[Any], random_state: RandomState) -> None:
    """Raise unless k-means++ can draw rows in proportion to the weights."""
    total = weights.sum()
    if weights.min() >= 0 and 0 < total < np.inf:
        return
    # scikit-learn's error comes from its first draw, which accepts weights that are all negative.
    random_state.choice(len(weights), p=weights / total)
    raise UnsupportedError("k-means++ with negative sample weights")


def _draw_rows(
    clusters: int, X: Any, weights: Any, n_init: int, random_state: RandomState
) -> NDArray[np.int64]:
    if weights is None:
        weights = np.ones(X.shape[0], dtype=X.dtype)
    probabilities = weights / weights.sum()
    rows = [
        random_state.choice(len(weights), clusters, replace=False, p=probabilities)
        for _ in range(n_init)
    ]
    return np.array(rows, dtype=np.int64)


def _call_init(kmeans: Any, X: Any, n_init: int, random_state: RandomState) -> NDArray[np.float64]:
    """Call `init` for each run. As in scikit-learn, dense data is centred for it."""
    require_finite(kmeans, X)
    centered = X.copy()
    origin = 0.0
    if not issparse(X):
        origin = centered.mean(axis=0)
        centered -= origin
    centers = np.empty((n_init, kmeans.n_clusters, X.shape[1]))
    for run_centers in centers:
        run_centers[:] = sk_kmeans.kmeans_initial_centers(
            kmeans,
            centered,
            x_squared_norms=None,
            init=kmeans.init,
            random_state=random_state,
            sample_weight=None,
        )
    centers += origin
    return centers
