"""`silhouette_samples` and `silhouette_score`."""

from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import LabelEncoder
from sklearn.utils import check_X_y

from sklearnpatch import _native
from sklearnpatch._sklearn import silhouette as sk_silhouette
from sklearnpatch._sklearn.inputs import as_flat, canonical, upstream_errors
from sklearnpatch._sklearn.randomness import rewound_on_failure

from ..metrics import pairwise_metric
from ..offload import Method, run

# The metrics whose distances scikit-learn computes in float32, for float32 rows.
_FLOAT32_METRICS = ("cosine", "euclidean", "l2", "precomputed")


def _coefficients(
    X: Any, labels: Any, *, metric: Any, **kwds: Any
) -> tuple[NDArray[np.float64], Any]:
    """Return each row's coefficient, and the type that scikit-learn would give them."""
    parameters = {name: kwds[name] for name in kwds.keys() - {"n_jobs", "working_memory"}}
    native = pairwise_metric(metric, parameters, X)
    X, labels = check_X_y(canonical(X), labels, accept_sparse=["csr"])
    upstream = partial(sk_silhouette.upstream_samples, X, labels, metric=metric, **kwds)
    if native.is_precomputed and (diagonal := X.diagonal()).any():
        sk_silhouette.upstream_samples(*_with_diagonal(np.abs(diagonal).max()), metric=metric)
    encoder = LabelEncoder()
    codes = as_flat(encoder.fit_transform(labels), np.int64)
    sk_silhouette.check_label_count(len(encoder.classes_), len(codes))
    samples = np.empty(len(codes))
    with upstream_errors(upstream):
        run(
            _native.silhouette,
            X,
            n_jobs=kwds.get("n_jobs"),
            labels=codes,
            samples=samples,
            metric=native.kind,
            p=native.power,
        )
    is_float32 = X.dtype == np.float32 and metric in _FLOAT32_METRICS
    return samples, np.float32 if is_float32 else np.float64


def _with_diagonal(value: Any) -> tuple[NDArray[Any], list[int]]:
    """A tiny problem, by which scikit-learn decides whether this is too far from zero."""
    return np.full((3, 3), value), [0, 0, 1]


def silhouette_samples(X: Any, labels: Any, *, metric: Any = "euclidean", **kwds: Any) -> Any:
    samples, dtype = _coefficients(X, labels, metric=metric, **kwds)
    return samples.astype(dtype, copy=False)


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_size: Any = None,
    random_state: Any = None,
    **kwds: Any,
) -> Any:
    score = sk_silhouette.score_with(lambda *args, **kwargs: _coefficients(*args, **kwargs)[0])
    with nullcontext() if sample_size is None else rewound_on_failure(random_state) as generator:
        return score(
            canonical(X),
            labels,
            metric=metric,
            sample_size=sample_size,
            random_state=generator,
            **kwds,
        )


SAMPLES = (
    Method("silhouette_samples", silhouette_samples, bypasses=sk_silhouette.SAMPLES_HELPERS),
)
SCORE = (Method("silhouette_score", silhouette_score, bypasses=sk_silhouette.SCORE_HELPERS),)
