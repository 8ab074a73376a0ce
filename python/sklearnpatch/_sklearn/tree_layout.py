"""Where a `tree_` object keeps its arrays, so that the binding can read and fill it in place.

Asking each for its state takes several times as long as stock's boosting spends on a few rows, and
setting a state copies the tree on one thread.
"""

import ctypes
import functools
from typing import Any, NamedTuple

import numpy as np

from . import tree_predict

# Sizes that nothing else in a tree equals.
_FEATURES, _OUTPUTS, _CLASSES, _ROOM, _NODES = 2, 3, 7, 13, 11


class TreeLayout(NamedTuple):
    """A class, and the offsets in bytes of four of its objects' words."""

    kind: type
    nodes: int
    values: int
    node_count: int
    values_per_node: int


@functools.cache
def tree_layout() -> TreeLayout | None:
    """Search a small tree for the words that its state implies. None unless each is there once."""
    kind: Any = tree_predict.tree_structure
    tree = kind(_FEATURES, np.full(_OUTPUTS, _CLASSES, dtype=np.intp), _OUTPUTS)
    state = tree.__getstate__()
    tree.__setstate__(
        state
        | {
            "node_count": _ROOM,
            "nodes": np.zeros(_ROOM, dtype=state["nodes"].dtype),
            "values": np.zeros((_ROOM, _OUTPUTS, _CLASSES)),
        }
    )
    tree.node_count = _NODES
    (nodes,), (values,) = tree_predict.tree_arrays([tree])
    words = np.frombuffer(ctypes.string_at(id(tree), kind.__basicsize__), dtype=np.intp)
    wanted = nodes.ctypes.data, values.ctypes.data, len(nodes), _OUTPUTS * _CLASSES
    places = [np.flatnonzero(words == word).tolist() for word in wanted]
    if any(len(found) != 1 for found in places):
        return None
    return TreeLayout(kind, *(found * words.itemsize for (found,) in places))
