"""The private names of the silhouette's functions."""

import inspect
from collections.abc import Callable
from typing import Any

from .names import PrivateNames, in_module, with_globals

_MODULE = "sklearn.metrics.cluster._unsupervised"
private = PrivateNames(
    samples=f"{_MODULE}:silhouette_samples",
    score=f"{_MODULE}:silhouette_score",
    check_label_count=f"{_MODULE}:check_number_of_labels",
)

# Helpers of scikit-learn's functions that the adapters bypass.
SAMPLES_HELPERS = in_module(_MODULE, "_silhouette_reduce", "pairwise_distances_chunked")
SCORE_HELPERS = (*SAMPLES_HELPERS, *in_module(_MODULE, "silhouette_samples"))


def check_label_count(count: int, rows: int) -> None:
    private.check_label_count(count, rows)


def upstream_samples(*args: Any, **kwargs: Any) -> Any:
    return inspect.unwrap(private.samples)(*args, **kwargs)


def score_with(samples: Callable[..., Any]) -> Any:
    """Return scikit-learn's `silhouette_score`, with another `silhouette_samples`."""
    return with_globals(inspect.unwrap(private.score), silhouette_samples=samples)
