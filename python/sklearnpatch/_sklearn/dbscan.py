"""The private helpers of scikit-learn's DBSCAN that the adapter depends on."""

from .names import PrivateNames, in_module

private = PrivateNames()

# Helpers of scikit-learn's `fit` that the adapter bypasses.
FIT_HELPERS = in_module(
    "sklearn.cluster._dbscan", "NearestNeighbors", "dbscan_inner", "_check_sample_weight"
)
