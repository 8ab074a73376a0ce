"""Fitting gradient boosting: scikit-learn's own stages, with their trees grown natively."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.tree import DecisionTreeRegressor

from sklearnpatch import _native
from sklearnpatch._sklearn import tree_fit as sk_tree_fit
from sklearnpatch._sklearn.inputs import as_floats
from sklearnpatch._sklearn.names import is_upstream, with_globals
from sklearnpatch._sklearn.randomness import rewound_on_failure

from ..offload import run, runs_on_device
from . import models
from .growing import Plan, grow_one, plan_tree, refuse_unsupported
from .releases import scale_up_for_old_release

# libaccel reads all of a row to check it, where scikit-learn reads one value for each level.
_MIN_APPLIED_ROWS, _MAX_APPLIED_COLUMNS = 8192, 64


class _SharedFitState:
    """What the trees of one fit share.

    At first, each tree ranks only the values that it reads. Once the remaining trees are expected
    to read more values than X has, all of X is ranked once, into `columns`.
    """

    def __init__(self, trees: int = 0, min_trees: int = 0) -> None:
        self.columns: object = None
        self.parameters: dict[str, Any] | None = None
        self.plan: Plan | None = None
        self._trees_left, self._min_trees = trees, min_trees
        self._trees_grown = self._values_read = 0

    def grow(self, tree: Any, plan: Plan) -> None:
        if self.columns is None and self._ranking_is_worthwhile(plan):
            self.columns = _ranked(plan.X)
        grow_one(tree, plan, self.columns)
        self._trees_left -= 1
        if self.columns is None:
            nodes = tree.tree_
            self._trees_grown += 1
            rows = int(nodes.n_node_samples[nodes.feature >= 0].sum())
            self._values_read += rows * plan.rules.max_features

    def _ranking_is_worthwhile(self, plan: Plan) -> bool:
        if self._trees_left < 1:
            return False
        # A device is sent every column, and keeps them only with `columns`.
        if runs_on_device():
            return True
        if self._trees_grown:
            per_tree = self._values_read / self._trees_grown
        else:
            per_tree = _values_read_by_root(plan)
        # With early stopping, expect as many trees again as have been grown.
        trees = min(self._trees_left, max(self._min_trees, self._trees_grown))
        return bool(per_tree * trees >= plan.X.size)


def _values_read_by_root(plan: Plan) -> int:
    targets = plan.y if plan.weights is None else plan.y[plan.weights > 0]
    is_pure = not len(targets) or targets.min() == targets.max()
    return 0 if is_pure else len(targets) * plan.rules.max_features


def _ranked(X: Any) -> object:
    return run(_native.columns_create, X, preparatory=True)


class _AppliedNatively:
    """A `tree_` whose `apply` uses our threads."""

    def __init__(self, tree: Any) -> None:
        self._tree = tree

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tree, name)

    def apply(self, X: Any) -> Any:
        leaves = np.empty((1, len(X)), dtype=np.int64)
        ensemble = models.Ensemble(*models.views((self._tree,)), X.shape[1], 1, 0)
        run(_native.ensemble_apply, X, preparatory=True, ensemble=ensemble, leaves=leaves)
        return leaves[0]


def _update_leaves(loss: Any, tree: Any, X: Any, *args: Any, **kwargs: Any) -> None:
    """A device would be sent X again for each tree, and a small X does not repay the call."""
    update = sk_tree_fit.leaf_updater()
    is_large = isinstance(X, np.ndarray) and len(X) >= _MIN_APPLIED_ROWS
    if is_large and X.shape[1] <= _MAX_APPLIED_COLUMNS and is_upstream(update):
        tree = tree if runs_on_device() else _AppliedNatively(tree)
    update(loss, tree, X, *args, **kwargs)


# Keyed by the estimator's id().
_active_fits: dict[int, _SharedFitState] = {}


def fit_stages(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
    trees = sum(tree is None for tree in self.estimators_.flat)
    patience = self.n_iter_no_change
    shared = _SharedFitState(
        trees, trees if patience is None else patience * self.estimators_.shape[1]
    )
    if get_config()["assume_finite"] and not issparse(X) and np.isinf(X).any():
        # scikit-learn skipped its check. Ranking raises the error, which names the value.
        _ranked(scale_up_for_old_release(X)[0])
    _active_fits[id(self)] = shared
    try:
        with rewound_on_failure(sk_tree_fit.boosting_generator(self)):
            return sk_tree_fit.boosting_stages(self, X, *args, **kwargs)
    finally:
        del _active_fits[id(self)]


def fit_stage(self: Any, *args: Any, **kwargs: Any) -> Any:
    shared = _active_fits.get(id(self), _SharedFitState())

    def make_tree(**parameters: Any) -> Any:
        tree = DecisionTreeRegressor(**parameters)

        def fit_once(X: Any, y: Any, sample_weight: Any, **arguments: Any) -> None:
            del tree.fit
            # A monitor may have changed the parameters.
            if shared.plan is None or parameters != shared.parameters:
                refuse_unsupported(tree)
                shared.plan = plan_tree(tree, X, y, sample_weight=sample_weight, **arguments)
                shared.parameters = parameters
            plan = shared.plan._replace(y=as_floats(y).reshape(-1, 1), weights=sample_weight)
            shared.grow(tree, plan)

        tree.fit = fit_once
        return tree

    with rewound_on_failure(sk_tree_fit.boosting_generator(self)):
        replaced = {"DecisionTreeRegressor": make_tree, sk_tree_fit.UPDATE_LEAVES: _update_leaves}
        stage = with_globals(sk_tree_fit.boosting_stage, **replaced)
        return stage(self, *args, **kwargs)
