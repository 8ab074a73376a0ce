"""Reading the tasks of a forest's parallel loop: its trees, their bootstraps and their seeds."""

import threading
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)

from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import tree_fit as sk_tree_fit
from sklearnpatch._sklearn.randomness import seeded

from ..offload import refuse_overrides
from .growing import draw_seed

TreeTasks = list[partial[Any]]
"""If it were run, each task would draw a bootstrap and fit the tree that is its first argument."""

_UPSTREAM_TREES = (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)


def delayed_call(function: Any) -> Any:
    """Replace joblib's `delayed`: each task becomes a `partial`, whose arguments can be read."""
    return lambda *args, **kwargs: partial(function, *args, **kwargs)


def refuse_differing_trees(trees: list[Any]) -> None:
    """Refuse trees that differ in more than their seeds, since one plan serves them all."""
    first = vars(trees[0])
    for tree in trees:
        if type(tree) not in _UPSTREAM_TREES:
            raise UnsupportedError(f"the trees are of class {type(tree).__name__}")
        if not isinstance(tree.random_state, Integral):
            raise UnsupportedError("a tree's random_state is not an integer")
        if type(tree) is not type(trees[0]) or not _same_except_seed(vars(tree), first):
            raise UnsupportedError("the trees differ in their parameters")
    if first.get("class_weight") is not None:
        raise UnsupportedError("the trees have a class_weight of their own")
    refuse_overrides(trees[0], sk_tree_fit.TREE_FIT_STEPS)


def _same_except_seed(own: dict[str, Any], other: dict[str, Any]) -> bool:
    return own.keys() == other.keys() and all(
        # 1 and 1.0 mean different things to max_features.
        type(value) is type(other[name]) and np.array_equal(value, other[name])
        for name, value in own.items()
        if value is not other[name] and name != "random_state"
    )


class TreeSampler:
    """Gives a tree's weights and its splitter's seed, by running its task on a `FitRecorder`."""

    def __init__(self, tasks: TreeTasks, begin_tree: Callable[[], None] | None) -> None:
        self._tasks, self._begin_tree = tasks, begin_tree
        self._is_upstream = sk_tree_fit.has_upstream_bootstrap()
        self._lock = threading.Lock()
        self.first = self._record(0)
        self._waiting, self._next = {0: self.first}, 1

    def __call__(self, index: int) -> tuple[Any, int]:
        if self._begin_tree:
            self._begin_tree()
        if self._is_upstream:
            recorder = self._waiting.pop(index, None) or self._record(index)
        else:
            recorder = self._record_in_order(index)
        with seeded(self._tasks[index].args[0].random_state) as random_state:
            return recorder.arguments["sample_weight"], draw_seed(random_state)

    def _record(self, index: int) -> sk_tree_fit.FitRecorder:
        task = self._tasks[index]
        seed = task.args[0].random_state
        with seeded(seed) as random_state:
            # Making a new generator from the seed would take longer than growing a small tree.
            recorder = sk_tree_fit.FitRecorder(random_state if self._is_upstream else seed)
            task.func(recorder, *task.args[1:], **task.keywords)
        return recorder

    def _record_in_order(self, index: int) -> sk_tree_fit.FitRecorder:
        """A user's helper may keep state, so it gets the trees one at a time and in order."""
        with self._lock:
            while self._next <= index:
                self._waiting[self._next] = self._record(self._next)
                self._next += 1
            return self._waiting.pop(index, None) or self._record(index)
