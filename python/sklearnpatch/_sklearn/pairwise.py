"""The private names of `pairwise_distances_argmin` and `pairwise_distances_argmin_min`."""

from typing import Any

from .names import PrivateNames, in_module

_MODULE = "sklearn.metrics.pairwise"
private = PrivateNames(reduction=f"{_MODULE}:ArgKmin")

# Helpers of scikit-learn's functions that the adapters bypass.
HELPERS = in_module(_MODULE, "ArgKmin", "pairwise_distances_chunked")


def gives_float64(X: Any, Y: Any, metric: str) -> bool:
    """Whether scikit-learn would compute these distances by its reduction, which gives float64."""
    return bool(private.reduction.is_usable_for(X, Y, metric))
