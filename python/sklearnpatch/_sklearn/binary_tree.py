"""The pickled state of a KDTree or BallTree, through which its arrays are read and set."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.neighbors import BallTree, KDTree

from sklearnpatch._core.errors import UnsupportedError

# accel_binary_tree_node, under scikit-learn's names.
_NODE = np.dtype([("idx_start", "i8"), ("idx_end", "i8"), ("is_leaf", "i8"), ("radius", "f8")])
# Positions in the state. The rows, their order, the nodes and their bounds come first.
_LEAF_SIZE, _LEVELS, _NODE_COUNT, _METRIC = 4, 5, 6, 11


class TreeArrays(NamedTuple):
    """A tree as the binding takes it."""

    order: NDArray[np.int64]
    nodes: NDArray[np.uint8]
    bounds: NDArray[np.float64]
    balls: bool


def _state(tree: Any) -> list[Any]:
    if type(tree) not in (KDTree, BallTree):
        raise UnsupportedError(f"the fitted tree is a {type(tree).__name__}")
    state = list(tree.__getstate__())
    if state[2].dtype != _NODE or state[_NODE_COUNT] != len(state[2]):
        raise UnsupportedError(f"{type(tree).__name__} has an unknown layout")
    return state


def metric_of(tree: Any) -> tuple[str, dict[str, Any]]:
    """The name and parameters of the tree's own metric, which need not be its estimator's."""
    metric = _state(tree)[_METRIC]
    name = type(metric).__name__.removesuffix("Distance64").lower()
    power, weights = metric.__getstate__()[:2]
    return name, {"p": power, "w": weights if len(weights) else None} if name == "minkowski" else {}


def contents(tree: Any) -> tuple[NDArray[np.float64], TreeArrays]:
    """The rows and the arrays. They are copied only if a memory map left them unaligned."""
    rows, order, nodes, bounds = (np.require(a, requirements=["C", "A"]) for a in _state(tree)[:4])
    if nodes.ctypes.data % _NODE["radius"].alignment:
        nodes = nodes.copy()
    return rows, TreeArrays(order, nodes.view(np.uint8), bounds, type(tree) is BallTree)


@functools.lru_cache(typed=True)
def _initial_state(
    kind: type, columns: int, /, *arguments: Any, **keywords: Any
) -> tuple[Any, ...]:
    return tuple(_state(kind(np.zeros((1, columns)), *arguments, **keywords)))


def allocate(
    kind: Any, rows: NDArray[np.float64], /, *arguments: Any, **keywords: Any
) -> tuple[Any, TreeArrays]:
    """As `kind(rows, *arguments, **keywords)`, but the caller fills in the tree's arrays."""
    state = list(_initial_state(kind, rows.shape[1], *arguments, **keywords))
    levels = max((len(rows) - 1) // state[_LEAF_SIZE], 1).bit_length()
    count, balls = 2**levels - 1, kind is BallTree
    order, nodes = np.empty(len(rows), np.int64), np.empty(count, _NODE)
    bounds = np.empty((1 if balls else 2, count, rows.shape[1]))
    state[:4] = rows, order, nodes, bounds
    state[_LEVELS], state[_NODE_COUNT] = levels, count
    tree = kind.__new__(kind)
    tree.__setstate__(tuple(state))
    return tree, TreeArrays(order, nodes.view(np.uint8), bounds, balls)
