"""The private steps and attributes of HDBSCAN."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .names import PrivateNames, in_module, with_globals

_MODULE = "sklearn.cluster._hdbscan.hdbscan"
private = PrivateNames(
    fit=f"{_MODULE}:HDBSCAN.fit",
    centers=f"{_MODULE}:HDBSCAN._weighted_cluster_center",
    link_by_tree=f"{_MODULE}:_hdbscan_prims",
    link_by_matrix=f"{_MODULE}:_hdbscan_brute",
    link_edges=f"{_MODULE}:_process_mst",
    edge=f"{_MODULE}:MST_edge_dtype",
    select=f"{_MODULE}:tree_to_labels",
    restore_rows=f"{_MODULE}:remap_single_linkage_tree",
    merge=f"{_MODULE}:HIERARCHY_dtype",
    are_close="sklearn.utils.validation:_allclose_dense_sparse",
)
__getattr__ = partial(getattr, private)

# accel_merge, under scikit-learn's names.
MERGE = np.dtype(
    [("left_node", "i8"), ("right_node", "i8"), ("value", "f8"), ("cluster_size", "i8")]
)
# accel_edge, likewise.
EDGE = np.dtype([("current_node", "i8"), ("next_node", "i8"), ("distance", "f8")])
# The method through which `fit` sets `centroids_` and `medoids_`.
CENTERS = "_weighted_cluster_center"
# Helpers of scikit-learn's methods that the adapters bypass.
FIT_HELPERS = in_module(
    _MODULE,
    "NearestNeighbors",
    "_brute_mst",
    "_hdbscan_brute",
    "_hdbscan_prims",
    "_process_mst",
    "make_single_linkage",
    "mst_from_data_matrix",
    "mst_from_mutual_reachability",
    "mutual_reachability_graph",
    "pairwise_distances",
    "remap_single_linkage_tree",
    "tree_to_labels",
)
CENTERS_HELPERS = in_module(_MODULE, "pairwise_distances")
CUT_HELPERS = in_module(_MODULE, "labelling_at_cut")


def changed_layouts() -> list[str]:
    return [] if (private.merge, private.edge) == (MERGE, EDGE) else ["HDBSCAN's trees"]


def fit_with(
    link_by_tree: Callable[..., Any],
    link_by_matrix: Callable[..., Any],
    select: Callable[..., Any],
    restore_rows: Callable[..., Any],
) -> Any:
    """Return scikit-learn's `fit`, undecorated, with these in place of its private steps."""
    return with_globals(
        inspect.unwrap(private.fit),
        _hdbscan_prims=link_by_tree,
        _hdbscan_brute=link_by_matrix,
        tree_to_labels=select,
        remap_single_linkage_tree=restore_rows,
    )


def linkage_of(hdbscan: Any) -> NDArray[np.void]:
    return np.asarray(hdbscan._single_linkage_tree_)
