"""Growing scikit-learn's tree estimators natively.

Stock's own `_fit` validates the input and resolves the parameters, but with a builder that only
notes what it was asked. The trees are then grown to that plan.
"""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.random import RandomState

from .. import _native
from .._errors import UnsupportedError
from .._inputs import as_count, as_flat, as_floats, refuse_sparse
from .._offload import run
from .._sklearn import tree_fit as sk_tree_fit
from .._sklearn.names import with_globals
from .._sklearn.tree_layout import tree_layout
from .tree_releases import magnified, refuse_nan

Sampler = Callable[[int], tuple[Any, int]]
"""From a tree's number to its rows' weights, or None, and its splitter's seed."""

_CRITERIA = {
    "gini": _native.GINI,
    "entropy": _native.ENTROPY,
    "log_loss": _native.ENTROPY,
    "squared_error": _native.SQUARED_ERROR,
    "friedman_mse": _native.SQUARED_ERROR,
    "poisson": _native.POISSON,
}
_SPLITTERS = {"best": _native.BEST_SPLITS, "random": _native.RANDOM_SPLITS}


class Rules(NamedTuple):
    """The fields of accel_forest_options that shape a tree, in the binding's order."""

    criterion: int
    splitter: int
    max_features: int
    max_depth: int
    max_leaf_nodes: int
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    monotonic: Any


class Plan(NamedTuple):
    rules: Rules
    X: Any
    scale: float
    """What X has been multiplied by."""
    y: Any
    weights: Any
    random_state: RandomState
    fitted: dict[str, Any]
    """The attributes that `_fit` sets, with a `tree_` that is empty."""


def refuse_unsupported(estimator: Any, X: Any) -> None:
    refuse_sparse(X)
    for name, known in (("criterion", _CRITERIA), ("splitter", _SPLITTERS)):
        value = getattr(estimator, name, None)
        if value is not None and not (isinstance(value, str) and value in known):
            shown = repr(value) if isinstance(value, str) else f"a {type(value).__name__}"
            raise UnsupportedError(f"{name} is {shown}")
    # Its splits are those of squared error, but it measures their improvement on another scale.
    if estimator.criterion == "friedman_mse" and estimator.min_impurity_decrease:
        raise UnsupportedError("min_impurity_decrease is set with 'friedman_mse'")


def shallow_copy(estimator: Any, **changes: Any) -> Any:
    twin = object.__new__(type(estimator))
    vars(twin).update(vars(estimator), **changes)
    return twin


def plan_tree(tree: Any, X: Any, y: Any, **arguments: Any) -> Plan:
    """Run stock's `_fit` with these arguments on a copy of an unfitted tree."""
    asked = SimpleNamespace()

    def splitter(kind: int, _: Any, max_features: int, *others: Any) -> None:
        asked.splitter, asked.max_features = kind, max_features
        asked.random_state, asked.monotonic = others[2:]

    def builder(_: Any, split: int, leaf: int, __: float, depth: int, *others: Any) -> Any:
        asked.limits = (depth, others[0] if len(others) > 1 else 0, split, leaf)
        return SimpleNamespace(build=lambda _, *data: setattr(asked, "data", data[:4]))

    stand_in = shallow_copy(tree, ccp_alpha=0.0)
    before = vars(stand_in).copy()
    with_globals(
        sk_tree_fit.tree_fit,
        DENSE_SPLITTERS={name: partial(splitter, kind) for name, kind in _SPLITTERS.items()},
        DepthFirstTreeBuilder=builder,
        BestFirstTreeBuilder=builder,
    )(stand_in, X, y, **arguments)

    X, y, weights, columns_with_nan = asked.data
    refuse_sparse(X)
    refuse_nan(columns_with_nan)
    depth, leaves, split, leaf = map(as_count, asked.limits)
    rules = Rules(
        _CRITERIA[tree.criterion],
        asked.splitter,
        as_count(asked.max_features),
        depth,
        leaves,
        split,
        leaf,
        tree.min_weight_fraction_leaf,
        tree.min_impurity_decrease,
        None if asked.monotonic is None else as_flat(asked.monotonic, np.int8).view(np.uint8),
    )
    # Stock rounds any other type to float32, and so does libaccel with float64.
    rows = X if X.dtype == np.float64 else np.asarray(X, dtype=np.float32)
    fitted = {
        name: value for name, value in vars(stand_in).items() if before.get(name) is not value
    }
    return Plan(rules, *magnified(rows), as_floats(y), weights, asked.random_state, fitted)


def draw_seed(random_state: RandomState) -> int:
    return int(random_state.randint(0, 2**31 - 1))


def grow(
    trees: Sequence[Any],
    plan: Plan,
    sample: Sampler,
    *,
    n_jobs: int | None = None,
    columns: object = None,
) -> None:
    """Fit each of the estimators. `sample` is called from several threads."""
    make_tree, shape, empty = plan.fitted["tree_"].__reduce__()
    if not (layout := tree_layout()):
        raise UnsupportedError("scikit-learn's trees have an unknown layout")

    def sample_floats(index: int) -> tuple[Any, int]:
        weights, seed = sample(index)
        return np.ones(len(plan.y)) if weights is None else as_flat(weights, np.float64), seed

    def take(index: int, tree: Any) -> None:
        estimator = trees[index]
        for name, value in plan.fitted.items():
            setattr(estimator, name, tree if name == "tree_" else copy(value))
        if plan.scale != 1:
            tree.threshold[tree.feature >= 0] /= plan.scale
        if estimator.ccp_alpha:
            sk_tree_fit.tree_prune(estimator)

    try:
        run(
            _native.forest_fit,
            plan.X,
            n_jobs=n_jobs,
            y=plan.y,
            columns=columns,
            rules=plan.rules,
            trees=len(trees),
            sample=sample_floats,
            layout=layout,
            make_tree=partial(make_tree, *shape),
            take=take,
            classes=empty["values"].shape[2],
        )
    except ValueError as error:
        # Stock has checked the data, and has its own way with what it let through, such as a
        # tree without weight. A malformed environment variable stays an error.
        if "ACCEL_" in str(error):
            raise
        raise UnsupportedError(str(error)) from None


def grow_one(tree: Any, plan: Plan, columns: object = None) -> None:
    # Bagging gives most rows no weight, and ranking those could cost more than the tree.
    weighted = len(plan.y) if plan.weights is None else np.count_nonzero(plan.weights)
    if columns is None and 0 < 4 * weighted < len(plan.y):
        kept = np.flatnonzero(plan.weights)
        plan = plan._replace(X=plan.X[kept], y=plan.y[kept], weights=plan.weights[kept])
    sample = plan.weights, draw_seed(plan.random_state)
    grow([tree], plan, lambda _: sample, columns=columns)
