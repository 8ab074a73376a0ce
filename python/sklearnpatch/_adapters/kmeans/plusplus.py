"""The `kmeans_plusplus` function, and k-means++ for the variants that run scikit-learn's `fit`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from sklearnpatch import _native
from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import kmeans_variants as sk_variants
from sklearnpatch._sklearn.inputs import canonical, falling_back_if_rejected, uneven_weights
from sklearnpatch._sklearn.randomness import rewound_on_failure

from ..offload import Method, refuse_overrides, run
from ..overrides import overriding, shallow_copy
from .initialization import default_trials, plusplus_draws

_MAX_TRIALS = 32


def _choose_centers(
    X: Any,
    n_clusters: int,
    x_squared_norms: Any,
    sample_weight: Any,
    random_state: Any,
    n_local_trials: int | None = None,
    n_threads: int = 1,
) -> tuple[NDArray[Any], NDArray[np.int64]]:
    trials = n_local_trials or default_trials(n_clusters)
    if trials > _MAX_TRIALS:
        raise UnsupportedError(f"n_local_trials is over {_MAX_TRIALS}")
    draws = plusplus_draws(n_clusters, trials, sample_weight, 1, random_state)
    rows = np.empty(n_clusters, np.int64)
    with falling_back_if_rejected():
        run(
            _native.kmeans_plusplus,
            X,
            rows=rows,
            weights=uneven_weights(sample_weight),
            draws=draws,
            local_trials=trials,
        )
    return X[rows].toarray() if issparse(X) else X[rows], rows


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
) -> Any:
    with rewound_on_failure(random_state) as generator:
        return sk_variants.plusplus_with(_choose_centers)(
            canonical(X),
            n_clusters,
            sample_weight=sample_weight,
            x_squared_norms=x_squared_norms,
            random_state=generator,
            n_local_trials=n_local_trials,
        )


@contextmanager
def copy_with_plusplus(kmeans: Any, random_state: Any) -> Iterator[Any]:
    """Yield a copy to fit, whose k-means++ is libaccel's, and whose starts use this generator.

    The estimator gets the copy's attributes afterwards, so another thread can always pickle it.
    """
    refuse_overrides(kmeans, sk_variants.FIT_STEPS)
    working = shallow_copy(kmeans)

    def initial_centers(_: Callable[..., Any], X: Any, **arguments: Any) -> Any:
        choose = sk_variants.initial_centers_with(_choose_centers)
        return choose(kmeans, X, **arguments | {"random_state": random_state})

    with overriding(working, sk_variants.INITIAL_CENTERS, initial_centers):
        yield working
    vars(kmeans).update(vars(working))
    for name in vars(kmeans).keys() - vars(working).keys():
        delattr(kmeans, name)


METHODS = (Method("kmeans_plusplus", kmeans_plusplus, bypasses=sk_variants.PLUSPLUS_HELPERS),)
