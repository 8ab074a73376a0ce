"""The private names of MeanShift."""

from functools import partial

from .names import PrivateNames, in_module

_MODULE = "sklearn.cluster._mean_shift"
private = PrivateNames(bin_seeds=f"{_MODULE}:get_bin_seeds")
__getattr__ = partial(getattr, private)

# Helpers of scikit-learn's that the adapters bypass.
BANDWIDTH_HELPERS = in_module(_MODULE, "NearestNeighbors")
FIT_HELPERS = in_module(
    _MODULE,
    "NearestNeighbors",
    "Parallel",
    "_mean_shift_single_seed",
    "estimate_bandwidth",
    "get_bin_seeds",
)
