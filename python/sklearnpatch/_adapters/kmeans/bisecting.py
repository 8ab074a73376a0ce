"""BisectingKMeans. scikit-learn's code chooses each cluster to split, and keeps the tree."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from sklearnpatch import _native
from sklearnpatch._sklearn import common as sk_common
from sklearnpatch._sklearn import kmeans_variants as sk_variants
from sklearnpatch._sklearn.inputs import as_count, as_flat, falling_back_if_rejected, uneven_weights
from sklearnpatch._sklearn.randomness import rewound_on_failure

from ..offload import Method, refuse_overrides, run
from ..overrides import shallow_copy
from .methods import SHARED, labels_and_inertia, print_progress, score
from .plusplus import copy_with_plusplus


def _run_kmeans(
    algorithm: str,
    X: Any,
    sample_weight: Any,
    centers_init: Any,
    *,
    max_iter: int,
    verbose: Any,
    tol: float,
    n_threads: int,
) -> tuple[Any, float, Any, int]:
    def progress(event: int, *details: Any) -> None:
        if event != _native.EVENT_STARTED:
            print_progress(algorithm, event, *details)

    centers, labels = np.empty(centers_init.shape, X.dtype), np.empty(X.shape[0], np.int32)
    with falling_back_if_rejected():
        inertia, _, iterations, _ = run(
            _native.kmeans_fit,
            X,
            centers=centers,
            labels=labels,
            weights=uneven_weights(sample_weight),
            clusters=len(centers),
            max_iter=as_count(max_iter),
            n_init=1,
            tol=tol,
            progress=progress if verbose else None,
            initial_centers=as_flat(centers_init, np.float64),
            absolute_tol=True,
        )
    return labels, inertia, centers, iterations


@sk_common.fit_context(prefer_skip_nested_validation=True)  # type: ignore[untyped-decorator]
def fit(self: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    with (
        rewound_on_failure(check_random_state(self.random_state)) as generator,
        copy_with_plusplus(self, generator) as working,
    ):
        sk_variants.fit_bisecting(working, X, sample_weight, _run_kmeans, generator)
    if self.n_clusters == 1:
        # With nothing to split, the inertia is all that there is to compute.
        self.inertia_ = -score(self, X, sample_weight=sample_weight)
    return self


def predict(self: Any, X: Any) -> Any:
    refuse_overrides(self, (sk_variants.DESCEND,))
    predict_rows, descend = sk_variants.bisecting_predict_with(labels_and_inertia)
    kmeans = shallow_copy(self)
    setattr(kmeans, sk_variants.DESCEND, partial(descend, kmeans))
    try:
        return predict_rows(kmeans, X)
    finally:
        vars(kmeans).clear()  # It refers to itself.


METHODS = (
    Method(
        "fit", fit, fits=True, bypasses=sk_variants.BISECTING_FIT_HELPERS, sorts_sparse_input=True
    ),
    Method("predict", predict, bypasses=sk_variants.BISECTING_PREDICT_HELPERS),
    *SHARED,
)
