"""The memory layout of a `tree_`, so that the binding can read and fill it in place.

NODE_DTYPE describes its nodes, and `tree_layout` finds the offsets of its own C fields. If that
fails, we use `__getstate__` and `__setstate__`, which are slower: the first takes several times as
long as a boosted model's prediction of a few rows, and the second copies the tree on one thread.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .names import PrivateNames

private = PrivateNames(
    node_type="sklearn.tree._tree:NODE_DTYPE", structure="sklearn.tree._tree:Tree"
)
# Needed only where nodes have a split kind, from 1.10. Listed in NodeLayout's order.
_split_kinds = PrivateNames(
    numeric="sklearn.tree._utils:SPLIT_NUMERIC",
    bitset="sklearn.tree._utils:SPLIT_CATEGORICAL_BITSET",
    hash="sklearn.tree._utils:SPLIT_CATEGORICAL_HASH",
    leaf="sklearn.tree._utils:SPLIT_LEAF",
)

# scikit-learn's names for the fields, in NodeLayout's order, and the types that libaccel reads.
_FIELDS: dict[str, np.dtype[Any]] = {
    "left_child": np.dtype(np.int64),
    "right_child": np.dtype(np.int64),
    "feature": np.dtype(np.int64),
    "threshold": np.dtype(np.float64),
    "impurity": np.dtype(np.float64),
    "n_node_samples": np.dtype(np.int64),
    "weighted_n_node_samples": np.dtype(np.float64),
    "missing_go_to_left": np.dtype(np.uint8),
}
_CATEGORICAL_FIELDS: dict[str, np.dtype[Any]] = {
    "split_kind": np.dtype(np.int8),
    "left_cat_bitset": np.dtype((np.uint32, 8)),
}
_NO_FIELD = -1

# The sizes of `_sample_tree`, chosen so that no two of its fields are equal.
_FEATURES, _OUTPUTS, _CLASSES, _CAPACITY, _NODES = 2, 3, 7, 13, 11


class NodeLayout(NamedTuple):
    """The fields of accel_node_layout."""

    stride: int
    left: int
    right: int
    feature: int
    threshold: int
    impurity: int
    rows: int
    weight: int
    missing_left: int
    split_kind: int = _NO_FIELD
    categories: int = _NO_FIELD
    numeric_kind: int = 0
    bitset_kind: int = 0
    hash_kind: int = 0
    leaf_kind: int = 0
    categorical_threshold: float = -np.inf


class TreeLayout(NamedTuple):
    """The class of `tree_`, and the byte offsets of four of its C fields."""

    kind: type
    nodes: int
    values: int
    node_count: int
    values_per_node: int


def has_split_kinds(node_type: np.dtype[Any]) -> bool:
    return not _CATEGORICAL_FIELDS.keys().isdisjoint(node_type.names or ())


def _expected_fields(node_type: np.dtype[Any]) -> dict[str, np.dtype[Any]]:
    return _FIELDS | _CATEGORICAL_FIELDS if has_split_kinds(node_type) else _FIELDS


def changed_layouts() -> list[str]:
    """Describe any node field that is missing, unknown or of another type. Fields may move."""
    if missing := private.missing():
        return missing
    node_type = np.dtype(private.node_type)
    found = {name: node_type[name] for name in node_type.names or ()}
    expected = _expected_fields(node_type)
    changed = [
        name
        for name in expected | found
        if name not in found or name not in expected or found[name] != expected[name]
    ]
    if changed:
        return [f"the layout of sklearn.tree._tree.NODE_DTYPE, in {', '.join(changed)}"]
    return _split_kinds.missing() if has_split_kinds(node_type) else []


def layout_of(node_type: np.dtype[Any]) -> NodeLayout:
    """Return the layout of a node type that has the expected fields, at any offsets."""
    fields: Any = node_type.fields
    offsets = [fields[name][1] for name in _expected_fields(node_type)]
    aliases = _split_kinds.paths if has_split_kinds(node_type) else ()
    return NodeLayout(
        node_type.itemsize, *offsets, *(int(getattr(_split_kinds, a)) for a in aliases)
    )


@functools.cache
def node_layout() -> NodeLayout:
    return layout_of(private.node_type)


def tree_arrays(structures: Any) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Return each `tree_`'s nodes, and each one's values: views of its memory, not copies."""
    states = [structure.__getstate__() for structure in structures]
    return tuple([state["nodes"] for state in states]), tuple([state["values"] for state in states])


def tree_maker(example: Any) -> Callable[..., Any]:
    """Return the binding's `make_tree`, which makes a `tree_` of the same shape as this one.

    Called with no arguments, it makes an empty one for the binding to fill in place. Where
    `tree_layout()` is None, the binding passes the bytes of the nodes and values, and the depth.
    An empty example is itself used first, since making one takes time for every feature.
    """
    kind, arguments, state = example.__reduce__()

    def make_tree(nodes: bytes | None = None, values: bytes = b"", depth: int = 0) -> Any:
        tree = kind(*arguments) if example.node_count else example
        if nodes is not None:
            array = np.frombuffer(nodes, private.node_type)
            shaped = np.frombuffer(values).reshape(len(array), *state["values"].shape[1:])
            grown = {"max_depth": depth, "node_count": len(array), "nodes": array, "values": shaped}
            tree.__setstate__(state | grown)
        return tree

    return make_tree


@functools.cache
def tree_layout() -> TreeLayout | None:
    """Find each field by searching a small tree's memory for its value. Return None if unsure."""
    try:
        tree = _sample_tree()
    except (TypeError, ValueError, KeyError, AttributeError):
        return None
    kind = type(tree)
    (nodes,), (values,) = tree_arrays([tree])
    words = np.frombuffer(ctypes.string_at(id(tree), kind.__basicsize__), dtype=np.intp)
    wanted = nodes.ctypes.data, values.ctypes.data, len(nodes), _OUTPUTS * _CLASSES
    offsets = [np.flatnonzero(words == word).tolist() for word in wanted]
    if any(len(found) != 1 for found in offsets):
        return None
    return TreeLayout(kind, *(found * words.itemsize for (found,) in offsets))


def _sample_tree() -> Any:
    arguments = [_FEATURES, np.full(_OUTPUTS, _CLASSES, dtype=np.intp), _OUTPUTS]
    if has_split_kinds(private.node_type):
        arguments.append(np.full(_FEATURES, -1, dtype=np.intp))
    nodes, values = (
        np.zeros(_CAPACITY, private.node_type),
        np.zeros((_CAPACITY, _OUTPUTS, _CLASSES)),
    )
    tree = tree_maker(private.structure(*arguments))(nodes.tobytes(), values.tobytes())
    tree.node_count = _NODES
    return tree
