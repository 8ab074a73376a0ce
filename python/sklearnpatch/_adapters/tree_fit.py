"""Fitting decision trees, forests and gradient boosting.

Forests and boosting run stock's own code, with the one step that builds trees replaced.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from inspect import unwrap
from typing import Any

from numpy.random import RandomState
from scipy.sparse import issparse
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)

from .. import _native, _stock
from .._errors import UnsupportedError
from .._offload import Method, run
from .._randomness import rewound_on_failure
from .tree_growing import draw_seed, grow, grow_one, plan_tree, refuse_unsupported, shallow_copy

_STOCK_TREES = (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
_forest_fit = unwrap(RandomForestRegressor.fit)
_validating = _stock.fit_context(prefer_skip_nested_validation=True)


@_validating  # type: ignore[untyped-decorator]
def fit_tree(self: Any, X: Any, y: Any, sample_weight: Any = None, check_input: Any = True) -> Any:
    refuse_unsupported(self, X)
    with rewound_on_failure(self.random_state):
        plan = plan_tree(self, X, y, sample_weight=sample_weight, check_input=check_input)
        if check_input and "feature_names_in_" not in plan.fitted:
            vars(self).pop("feature_names_in_", None)
        grow_one(self, plan)
    return self


@_validating  # type: ignore[untyped-decorator]
def fit_forest(self: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
    refuse_unsupported(self, X)

    def parallel(**_: Any) -> Any:
        return partial(_build_trees, self.n_jobs)

    with rewound_on_failure(self.random_state), _copying_trees(self):
        fit = _stock.with_globals(_forest_fit, Parallel=parallel, delayed=_deferred)
        return fit(self, X, y, sample_weight)


@contextmanager
def _copying_trees(forest: Any) -> Iterator[None]:
    """Stock takes longer to make a tree estimator than a small one takes to grow, so copy one."""
    make = getattr(forest, _stock.FOREST_MAKE_TREE)
    first: list[Any] = []

    def make_or_copy(append: bool, random_state: RandomState) -> Any:
        if not first:
            first.append(make(append=append, random_state=random_state))
            return first[0]
        return shallow_copy(first[0], random_state=draw_seed(random_state))

    if make.__func__ is _stock.forest_make_tree:
        setattr(forest, _stock.FOREST_MAKE_TREE, make_or_copy)
    try:
        yield
    finally:
        vars(forest).pop(_stock.FOREST_MAKE_TREE, None)


def _deferred(function: Any) -> Any:
    return lambda *args, **kwargs: partial(function, *args, **kwargs)


class _Recorder:
    """Stands in for a tree, to learn what stock would fit it on."""

    def __init__(self) -> None:
        self.random_state = RandomState()

    def _fit(self, X: Any, y: Any, **arguments: Any) -> None:
        self.data, self.arguments = (X, y), arguments


def _build_trees(n_jobs: int | None, deferred: Iterable[partial[Any]]) -> list[Any]:
    """Each task would draw one tree's bootstrap and fit it. The tree is its first argument."""
    tasks = list(deferred)
    trees = [task.args[0] for task in tasks]
    if type(trees[0]) not in _STOCK_TREES:
        raise UnsupportedError(f"the trees are of class {type(trees[0]).__name__}")
    # A new generator costs far more than seeding an old one.
    idle = [_Recorder()]

    def sample(index: int) -> tuple[Any, int]:
        try:
            recorder = idle.pop()
        except IndexError:
            recorder = _Recorder()
        task, seed = tasks[index], trees[index].random_state
        recorder.random_state.seed(seed)
        task.func(recorder, *task.args[1:], **task.keywords)
        recorder.random_state.seed(seed)
        result = recorder.arguments.pop("sample_weight"), draw_seed(recorder.random_state)
        idle.append(recorder)
        return result

    first = sample(0)
    plan = plan_tree(trees[0], *idle[0].data, sample_weight=first[0], **idle[0].arguments)
    grow(trees, plan, lambda index: sample(index) if index else first, n_jobs=n_jobs)
    return trees


# The sorted columns of each boosting fit under way, by the estimator's identity.
_columns: dict[int, object] = {}


def fit_stages(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
    if issparse(X):
        raise UnsupportedError("X is sparse")
    _columns[id(self)] = run(_native.columns_create, X, preparatory=True)
    try:
        return _stock.boosting_stages(self, X, *args, **kwargs)
    finally:
        del _columns[id(self)]


def fit_stage(self: Any, *args: Any, **kwargs: Any) -> Any:
    def make_tree(**parameters: Any) -> Any:
        tree = DecisionTreeRegressor(**parameters)

        def fit_once(X: Any, y: Any, **arguments: Any) -> None:
            del tree.fit
            refuse_unsupported(tree, X)
            grow_one(tree, plan_tree(tree, X, y, **arguments), _columns.get(id(self)))

        tree.fit = fit_once
        return tree

    with rewound_on_failure(_stock.boosting_generator(self)):
        stage = _stock.with_globals(_stock.boosting_stage, DecisionTreeRegressor=make_tree)
        return stage(self, *args, **kwargs)


def _is_extra_tree(tree: Any) -> bool:
    return isinstance(tree, (ExtraTreeClassifier, ExtraTreeRegressor))


_TREE = (Method("fit", fit_tree, fits=True, leaves_alone=_is_extra_tree),)
_FOREST = (Method("fit", fit_forest, fits=True, owns_helpers=True),)
_BOOSTING = (
    Method("fit", fits=True),
    Method(_stock.BOOSTING_STAGES, fit_stages),
    Method(_stock.BOOSTING_STAGE, fit_stage),
)

METHODS: dict[str, tuple[Method, ...]] = {
    "DecisionTreeClassifier": _TREE,
    "DecisionTreeRegressor": _TREE,
    "ExtraTreesClassifier": _FOREST,
    "ExtraTreesRegressor": _FOREST,
    "RandomForestClassifier": _FOREST,
    "RandomForestRegressor": _FOREST,
    "GradientBoostingClassifier": _BOOSTING,
    "GradientBoostingRegressor": _BOOSTING,
}
