"""The pickled state of a KDTree or BallTree, through which its arrays are read and set."""

import functools
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.neighbors import BallTree, KDTree

from sklearnpatch._core.errors import UnsupportedError

from .names import PrivateNames

private = PrivateNames(kernel_norm="sklearn.neighbors._kd_tree:kernel_norm")

# accel_binary_tree_node, under scikit-learn's names.
_NODE = np.dtype([("idx_start", "i8"), ("idx_end", "i8"), ("is_leaf", "i8"), ("radius", "f8")])
# Positions in the state. The rows, their order, the nodes and their bounds come first.
_LEAF_SIZE, _LEVELS, _NODE_COUNT, _METRIC, _WEIGHTS = 4, 5, 6, 11, 12


class TreeArrays(NamedTuple):
    """A tree as the binding takes it."""

    order: NDArray[np.int64]
    nodes: NDArray[np.uint8]
    bounds: NDArray[np.float64]
    balls: bool


def kind_of(tree: Any) -> Any:
    return BallTree if isinstance(tree, BallTree) else KDTree


def original(tree: Any, name: str) -> Any:
    """One of a tree's methods, as its extension type defines it."""
    return getattr(super(kind_of(tree), tree), name)


def refuse_subclass(tree: Any) -> None:
    """An estimator's search would skip the methods that a subclass may override."""
    if type(tree) not in (KDTree, BallTree):
        raise UnsupportedError(f"the fitted tree is a {type(tree).__name__}")


def _state(tree: Any) -> list[Any]:
    state = list(original(tree, "__getstate__")())
    if state[2].dtype != _NODE or state[_NODE_COUNT] != len(state[2]):
        raise UnsupportedError(f"{type(tree).__name__} has an unknown layout")
    return state


def metric_of(tree: Any) -> tuple[str, dict[str, Any]]:
    """The name and parameters of the tree's own metric, which need not be its estimator's."""
    return metric_in(tuple(_state(tree)))


def describe_metric(metric: Any) -> tuple[str, dict[str, Any]]:
    """The name and parameters of a DistanceMetric."""
    name = type(metric).__name__.removesuffix("Distance64").lower()
    if name != "minkowski":
        return name, {}
    power, weights = metric.__getstate__()[:2]
    return name, {"p": power, "w": weights if len(weights) else None}


def order_of(tree: Any) -> object:
    """The array of the rows' order. Building a tree again, or setting its state, replaces it."""
    return tree.idx_array.base


def contents(tree: Any) -> tuple[NDArray[np.float64], TreeArrays]:
    """The rows and the arrays. They are copied only if a memory map left them unaligned."""
    rows, order, nodes, bounds = (np.require(a, requirements=["C", "A"]) for a in _state(tree)[:4])
    if nodes.ctypes.data % _NODE["radius"].alignment:
        nodes = nodes.copy()
    return rows, TreeArrays(order, nodes.view(np.uint8), bounds, isinstance(tree, BallTree))


@functools.lru_cache(typed=True)
def _initial_state(kind: Any, columns: int, /, *arguments: Any, **keywords: Any) -> tuple[Any, ...]:
    tree = kind.__new__(kind)
    original(tree, "__init__")(np.zeros((1, columns)), *arguments, **keywords)
    return tuple(_state(tree))


def allocate(
    kind: Any,
    rows: NDArray[np.float64],
    /,
    *arguments: Any,
    sample_weight: Any = None,
    **keywords: Any,
) -> tuple[tuple[Any, ...], TreeArrays]:
    """Return the state of `kind(rows, ...)`, or raise its errors. The caller fills the arrays."""
    is_hashable = all(isinstance(value, Hashable) for value in (*arguments, *keywords.values()))
    initial_state = _initial_state if is_hashable else _initial_state.__wrapped__
    state = list(initial_state(kind, rows.shape[1], *arguments, **keywords))
    levels = max((len(rows) - 1) // state[_LEAF_SIZE], 1).bit_length()
    count, balls = 2**levels - 1, kind is BallTree
    order, nodes = np.empty(len(rows), np.int64), np.empty(count, _NODE)
    bounds = np.empty((1 if balls else 2, count, rows.shape[1]))
    state[:4] = rows, order, nodes, bounds
    state[_LEVELS], state[_NODE_COUNT], state[_WEIGHTS] = levels, count, sample_weight
    return tuple(state), TreeArrays(order, nodes.view(np.uint8), bounds, balls)


def metric_in(state: tuple[Any, ...]) -> tuple[str, dict[str, Any]]:
    return describe_metric(state[_METRIC])


def log_kernel_norm(bandwidth: float, columns: int, kernel: str) -> float:
    """The logarithm of the factor by which scikit-learn normalizes a kernel."""
    return float(private.kernel_norm(bandwidth, columns, kernel, True))
