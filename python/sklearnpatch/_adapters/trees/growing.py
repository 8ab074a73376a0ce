"""Growing scikit-learn's tree estimators natively.

scikit-learn's `_fit` validates the input and resolves the parameters, but with a builder that only
records its arguments. The result is a `Plan`, from which libaccel grows the trees.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import RandomState
from scipy.sparse import issparse

from sklearnpatch import _native
from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import tree_encoder as sk_tree_encoder
from sklearnpatch._sklearn import tree_fit as sk_tree_fit
from sklearnpatch._sklearn.inputs import as_count, as_flat, as_floats, falling_back_if_rejected
from sklearnpatch._sklearn.tree_layout import node_layout, tree_layout, tree_maker

from ..offload import run
from ..overrides import overriding, shallow_copy
from .checks import QUICK_CHECKS, find_missing
from .encoding import encode_training_rows
from .releases import refuse_nan, scale_up_for_old_release

Sampler = Callable[[int], tuple[Any, int]]
"""Maps a tree's index to its sample weights (or None) and its splitter's seed."""

_CRITERIA = {
    "gini": _native.GINI,
    "entropy": _native.ENTROPY,
    "log_loss": _native.ENTROPY,
    "squared_error": _native.SQUARED_ERROR,
    "friedman_mse": _native.SQUARED_ERROR,
    "poisson": _native.POISSON,
    "absolute_error": _native.ABSOLUTE_ERROR,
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
    category_counts: Any
    missing_side_first: bool


class Plan(NamedTuple):
    """The validated data and resolved parameters from which trees are grown."""

    rules: Rules
    X: Any
    scale: float
    """The factor by which X was multiplied: see `scale_up_for_old_release`."""
    y: Any
    weights: Any
    random_state: RandomState
    fitted: dict[str, Any]
    """The attributes that `_fit` sets, with a `tree_` that becomes the first one grown."""
    copied: tuple[str, ...]
    """The names in `fitted` whose values each tree needs its own copy of."""


def refuse_unsupported(estimator: Any) -> None:
    for name, known in (("criterion", _CRITERIA), ("splitter", _SPLITTERS)):
        value = getattr(estimator, name, None)
        if value is not None and not (isinstance(value, str) and value in known):
            shown = repr(value) if isinstance(value, str) else f"a {type(value).__name__}"
            raise UnsupportedError(f"{name} is {shown}")
    # friedman_mse makes the same splits as squared error, but scales their improvement differently.
    is_friedman = getattr(estimator, "criterion", None) == "friedman_mse"
    if is_friedman and getattr(estimator, "min_impurity_decrease", 0):
        raise UnsupportedError("min_impurity_decrease is set with 'friedman_mse'")


def refuse_before_validation(estimator: Any) -> None:
    """Refuse unsupported parameters early, unless the estimator has `categorical_features`.

    scikit-learn then rejects some of the same ones, and its error must come first.
    """
    if getattr(estimator, "categorical_features", None) is None:
        refuse_unsupported(estimator)


def quick_encoding(estimator: Any) -> AbstractContextManager[None]:
    def encode(upstream: Callable[..., Any], X: Any, *, reset: bool) -> Any:
        if reset and sk_tree_encoder.has_upstream_helpers():
            return encode_training_rows(partial(upstream, reset=True), X, estimator.is_categorical_)
        return upstream(X, reset=reset)

    return overriding(estimator, sk_tree_encoder.ENCODE, encode)


def plan_tree(tree: Any, X: Any, y: Any, **arguments: Any) -> Plan:
    """Run scikit-learn's `_fit` with these arguments on a copy of an unfitted tree."""
    dry_run = shallow_copy(tree, ccp_alpha=0.0)
    before = vars(dry_run).copy()
    with quick_encoding(dry_run), overriding(dry_run, sk_tree_fit.FIND_MISSING, find_missing):
        request = sk_tree_fit.fit_without_building(dry_run, X, y, QUICK_CHECKS, **arguments)
    refuse_unsupported(tree)
    refuse_nan(request.columns_with_nan)
    sk_tree_fit.check_index_types(request.X)
    if not request.is_upstream:
        raise UnsupportedError("the class of the criterion or the splitter has been replaced")
    depth, leaves, split, leaf = map(as_count, request.limits)
    counts = request.category_counts
    rules = Rules(
        _CRITERIA[tree.criterion],
        _SPLITTERS[tree.splitter],
        as_count(request.max_features),
        depth,
        leaves,
        split,
        leaf,
        tree.min_weight_fraction_leaf,
        tree.min_impurity_decrease,
        None if request.monotonic is None else as_flat(request.monotonic, np.int8).view(np.uint8),
        None if counts is None or counts.max() < 0 else as_flat(counts, np.int64),
        sk_tree_fit.DRAWS_MISSING_SIDE_FIRST,
    )
    # scikit-learn rounds any other type to float32, and so does libaccel with float64.
    rows = request.X.tocsc() if issparse(request.X) else np.asarray(request.X)
    rows = rows if rows.dtype == np.float64 else rows.astype(np.float32, copy=False)
    fitted = {
        name: value
        for name, value in vars(dry_run).items()
        if name not in before or before[name] is not value
    }
    given = {id(value) for value in arguments.values()}
    copied = tuple(
        name
        for name, value in fitted.items()
        if isinstance(value, np.ndarray | list) and id(value) not in given
    )
    return Plan(
        rules,
        *scale_up_for_old_release(rows),
        as_floats(request.y),
        request.weights,
        request.random_state,
        fitted,
        copied,
    )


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
    example = plan.fitted["tree_"]

    def sample_floats(index: int) -> tuple[Any, int]:
        weights, seed = sample(index)
        return np.ones(len(plan.y)) if weights is None else as_flat(weights, np.float64), seed

    def on_tree(index: int, tree: Any) -> None:
        estimator = trees[index]
        copies = {name: copy(plan.fitted[name]) for name in plan.copied}
        for name, value in (plan.fitted | copies | {"tree_": tree}).items():
            setattr(estimator, name, value)
        if plan.scale != 1:
            tree.threshold[tree.feature >= 0] /= plan.scale
        if estimator.ccp_alpha:
            sk_tree_fit.tree_prune(estimator)

    # libaccel rejects a tree whose weights are all zero, for example.
    with falling_back_if_rejected():
        run(
            _native.forest_fit,
            plan.X,
            n_jobs=n_jobs,
            y=plan.y,
            columns=columns,
            rules=plan.rules,
            trees=len(trees),
            sample=sample_floats,
            layout=tree_layout(),
            node_layout=node_layout(),
            make_tree=tree_maker(example),
            on_tree=on_tree,
            classes=example.max_n_classes,
        )


def grow_one(tree: Any, plan: Plan, columns: object = None) -> None:
    # Bagging gives most rows no weight. A tree that reads most columns is quicker without those.
    weighted = len(plan.y) if plan.weights is None else np.count_nonzero(plan.weights)
    reads_most_columns = 8 * plan.rules.max_features >= plan.X.shape[1]
    is_dense = columns is None and not issparse(plan.X)
    if is_dense and reads_most_columns and 0 < 4 * weighted < len(plan.y):
        kept = np.flatnonzero(plan.weights)
        plan = plan._replace(X=plan.X[kept], y=plan.y[kept], weights=plan.weights[kept])
    sample = plan.weights, draw_seed(plan.random_state)
    grow([tree], plan, lambda _: sample, columns=columns)
