"""Fitting decision trees, forests and gradient boosting.

Forests and boosting run scikit-learn's own code, with the one step that builds trees replaced.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from inspect import unwrap
from typing import Any

from numpy.random import RandomState
from sklearn.tree import ExtraTreeRegressor

from sklearnpatch._sklearn import common as sk_common
from sklearnpatch._sklearn import tree_fit as sk_tree_fit
from sklearnpatch._sklearn.names import with_globals
from sklearnpatch._sklearn.randomness import rewound_on_failure

from ..offload import Method, refuse_overrides
from ..overrides import overriding, shallow_copy
from .growing import (
    draw_seed,
    grow,
    grow_one,
    plan_tree,
    quick_encoding,
    refuse_before_validation,
)
from .progress import TreeProgress
from .stages import fit_stage, fit_stages
from .tasks import TreeSampler, TreeTasks, delayed_call, refuse_differing_trees

_validating = sk_common.fit_context(prefer_skip_nested_validation=True)


@_validating  # type: ignore[untyped-decorator]
def fit_tree(self: Any, X: Any, y: Any, sample_weight: Any = None, check_input: Any = True) -> Any:
    refuse_before_validation(self)
    refuse_overrides(self, sk_tree_fit.TREE_FIT_STEPS)
    with rewound_on_failure(self.random_state) as random_state:
        tree = shallow_copy(self, random_state=random_state)
        plan = plan_tree(tree, X, y, sample_weight=sample_weight, check_input=check_input)
        if check_input and "feature_names_in_" not in plan.fitted:
            vars(self).pop("feature_names_in_", None)
        grow_one(self, plan)
    return self


@_validating  # type: ignore[untyped-decorator]
def fit_forest(self: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
    def build(tasks: TreeTasks) -> list[Any]:
        progress = TreeProgress(type(self).__name__, len(tasks)) if self.verbose else None
        trees = build_trees(self, tasks, progress.begin_tree if progress else None)
        if progress:
            progress.finish()
        return trees

    return fit_forest_by(self, X, y, sample_weight, build)


def fit_forest_by(
    forest: Any, X: Any, y: Any, sample_weight: Any, build: Callable[[TreeTasks], list[Any]]
) -> Any:
    """Run scikit-learn's `fit`, with `build` in place of its parallel loop over the new trees."""
    refuse_before_validation(forest)

    if hasattr(forest, "estimators_"):
        # A warm start extends this list, and a failure must restore the old one.
        forest.estimators_ = list(forest.estimators_)

    def parallel(**_: Any) -> Any:
        return lambda tasks: build(list(tasks))

    with rewound_on_failure(forest.random_state), _copying_trees(forest), quick_encoding(forest):
        fit = with_globals(unwrap(sk_tree_fit.forest_fit), Parallel=parallel, delayed=delayed_call)
        return fit(forest, X, y, sample_weight)


def _copying_trees(forest: Any) -> AbstractContextManager[None]:
    """In the block, the forest copies its first tree estimator to make the others.

    scikit-learn takes longer to clone an estimator than a small tree takes to grow.
    """
    first: list[Any] = []

    def make_or_copy(make: Callable[..., Any], append: bool, random_state: RandomState) -> Any:
        if not first:
            first.append(make(append=append, random_state=random_state))
            return first[0]
        return shallow_copy(first[0], random_state=draw_seed(random_state))

    return overriding(forest, sk_tree_fit.FOREST_MAKE_TREE, make_or_copy)


def build_trees(forest: Any, tasks: TreeTasks, begin_tree: Callable[[], None] | None) -> list[Any]:
    """Grow the tasks' trees in one native call, and return them."""
    trees = [task.args[0] for task in tasks]
    refuse_differing_trees(trees)
    sampler = TreeSampler(tasks, begin_tree)
    plan = plan_tree(trees[0], *sampler.first.data, **sampler.first.arguments)
    grow(trees, plan, sampler, n_jobs=forest.n_jobs)
    return trees


def _is_isolation_tree(tree: Any) -> bool:
    """IsolationForest's trees draw one split and take it, so ranking X would only slow them."""
    return type(tree) is ExtraTreeRegressor and repr(tree.max_features) == "1"


TREE = (
    Method(
        "fit",
        fit_tree,
        fits=True,
        passes_through=_is_isolation_tree,
        bypasses=sk_tree_fit.TREE_HELPERS,
        sorts_sparse_input=True,
    ),
)
FOREST = (
    Method(
        "fit",
        fit_forest,
        fits=True,
        includes_nested_calls=True,
        bypasses=sk_tree_fit.FOREST_HELPERS,
        sorts_sparse_input=True,
    ),
)
BOOSTING = (
    Method("fit", fits=True, sorts_sparse_input=True),
    Method(sk_tree_fit.BOOSTING_STAGES, fit_stages, bypasses=sk_tree_fit.BOOSTING_HELPERS),
    Method(sk_tree_fit.BOOSTING_STAGE, fit_stage, bypasses=sk_tree_fit.BOOSTING_HELPERS),
)
