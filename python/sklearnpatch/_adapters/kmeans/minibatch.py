"""MiniBatchKMeans. scikit-learn's code draws the batches, reassigns centres and stops."""

from typing import Any

import numpy as np
from numpy.random import RandomState
from sklearn.utils import check_random_state

from sklearnpatch import _native
from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import common as sk_common
from sklearnpatch._sklearn import kmeans_variants as sk_variants
from sklearnpatch._sklearn.inputs import as_flat, as_weights, falling_back_if_rejected
from sklearnpatch._sklearn.randomness import rewound_on_failure

from ..offload import Method, report_shape, run
from .methods import PREDICT, SHARED, labels_and_inertia
from .plusplus import copy_with_plusplus

_validating = sk_common.fit_context(prefer_skip_nested_validation=True)


class _BatchSampler:
    """A RandomState whose `choice` adds up the same probabilities once, not for every batch."""

    def __init__(self, generator: RandomState) -> None:
        self._generator = generator
        self._probabilities: Any = None
        self._cumulative: Any = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._generator, name)

    def choice(self, count: int, size: int, replace: bool = True, p: Any = None) -> Any:
        if p is None or not replace:
            return self._generator.choice(count, size, replace, p)
        if p is self._probabilities:
            return self._cumulative.searchsorted(self._generator.random_sample(size), "right")
        rows = self._generator.choice(count, size, replace, p)  # This also checks them.
        self._probabilities, self._cumulative = p, np.cumsum(p, dtype=np.float64)
        self._cumulative /= self._cumulative[-1]
        return rows


def _assign_and_update(X: Any, weights: Any, centers: Any, counts: Any) -> float:
    if centers.dtype != X.dtype:
        raise UnsupportedError(f"X is {X.dtype}, and the centres are {centers.dtype}")
    moved, new_counts = as_flat(centers, X.dtype), counts.astype(np.float64)
    with falling_back_if_rejected():
        inertia = run(
            _native.minibatch_step,
            X,
            weights=as_weights(weights),
            centers=moved,
            counts=new_counts,
        )
    if moved is not centers:
        centers[:] = moved
    counts[:] = new_counts
    return inertia


def _fit(kmeans: Any, X: Any, sample_weight: Any, generator: Any, *, is_partial: bool) -> Any:
    method = sk_variants.minibatch_method_with(
        is_partial,
        sk_variants.minibatch_step_with(_assign_and_update),
        labels_and_inertia,
        lambda _: generator if is_partial else _BatchSampler(generator),
    )
    with copy_with_plusplus(kmeans, generator) as working:
        state = vars(working)
        # A step changes these in place, and a failure must leave the estimator's own as they were.
        for name in state.keys() & sk_variants.MINIBATCH_ARRAYS if is_partial else ():
            state[name] = np.array(state[name], order="C")
        method(working, X, None, sample_weight)
    report_shape((sk_variants.num_samples(X), kmeans.n_features_in_))
    return kmeans


@_validating  # type: ignore[untyped-decorator]
def fit(self: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    with rewound_on_failure(self.random_state) as generator:
        return _fit(self, X, sample_weight, generator, is_partial=False)


@_validating  # type: ignore[untyped-decorator]
def partial_fit(self: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    seed = getattr(self, sk_variants.MINIBATCH_GENERATOR, self.random_state)
    with rewound_on_failure(check_random_state(seed)) as generator:
        return _fit(self, X, sample_weight, generator, is_partial=True)


METHODS = (
    *(
        Method(
            name,
            adapter,
            fits=True,
            bypasses=sk_variants.MINIBATCH_HELPERS,
            sorts_sparse_input=True,
        )
        for name, adapter in (("fit", fit), ("partial_fit", partial_fit))
    ),
    PREDICT,
    *SHARED,
)
