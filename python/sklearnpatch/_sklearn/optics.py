"""The private names of OPTICS."""

from functools import partial

from .names import PrivateNames, in_module

_MODULE = "sklearn.cluster._optics"
private = PrivateNames(check_size=f"{_MODULE}:_validate_size")
__getattr__ = partial(getattr, private)

# Helpers of scikit-learn's `fit` that the adapter bypasses.
FIT_HELPERS = in_module(
    _MODULE,
    "NearestNeighbors",
    "_compute_core_distances_",
    "_correct_predecessor",
    "_extend_region",
    "_extract_xi_labels",
    "_set_reach_dist",
    "_update_filter_sdas",
    "_validate_size",
    "_xi_cluster",
    "cluster_optics_dbscan",
    "cluster_optics_xi",
    "compute_optics_graph",
    "pairwise_distances",
)
