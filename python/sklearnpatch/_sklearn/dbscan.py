"""DBSCAN's private helpers."""

from .names import PrivateNames, in_module

private = PrivateNames()

# What the adapter bypasses.
FIT_HELPERS = in_module(
    "sklearn.cluster._dbscan", "NearestNeighbors", "dbscan_inner", "_check_sample_weight"
)
