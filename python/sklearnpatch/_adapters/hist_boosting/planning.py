"""Prepares a histogram-boosting fit: scikit-learn's checks, validation split and binning.

X is an encoded array, or a proxy for rows on a cluster: see `bins.fit_mapper`.
"""

import time
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_consistent_length

from sklearnpatch import _native
from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import common as sk_common
from sklearnpatch._sklearn import hist_fit as sk_hist_fit
from sklearnpatch._sklearn import hist_model as sk_hist_model
from sklearnpatch._sklearn.inputs import as_count, as_flat, as_weights

from ..offload import refuse_overrides
from . import bins
from .bins import Binning, Split
from .labels import CodedLabels, fit_intercept
from .rounds import RoundCallback
from .scoring import LabeledData, Scoring
from .splitting import split_rows


class Problem(NamedTuple):
    """The checked arguments of a fit."""

    data: LabeledData
    validation: LabeledData | None
    known_categories: Any
    directions: Any
    """Each encoded feature's monotonic constraint."""
    groups: list[set[int]] | None
    """The interaction constraints."""
    seed: Any


class Plan(NamedTuple):
    """All that the boosting rounds need, on one machine or on a cluster."""

    problem: Problem
    """Its `validation` is None if early stopping is off."""
    split: Split
    binning: Binning
    loss: int
    baseline: Any
    earlier: list[list[Any]]
    """With a warm start, the earlier stages, with their thresholds moved to the new bin edges."""
    scoring: Scoring | None
    rounds: RoundCallback


class ArgumentConflictError(ValueError):
    """The arguments conflict in a way for which scikit-learn's `fit` has its own error."""


def refuse_unsupported(booster: Any) -> None:
    if not isinstance(booster.loss, str):
        raise UnsupportedError(f"loss is a {type(booster.loss).__name__}")
    if isinstance(booster.early_stopping, str) and booster.early_stopping != "auto":
        raise UnsupportedError(f"early_stopping is {booster.early_stopping!r}")
    refuse_overrides(booster, sk_hist_fit.FIT_STEPS)


def holds_only_float32(booster: Any, X: Any) -> bool:
    """Whether every column is float32 or categorical, so that float32 loses nothing."""
    if isinstance(X, np.ndarray):
        return bool(X.dtype == np.float32)
    by_dtype = isinstance(booster.categorical_features, str)
    exact = ("float32", "categor", "enum") if by_dtype else ("float32",)
    dtypes = getattr(X, "dtypes", None) if getattr(X, "columns", None) is not None else None
    return dtypes is not None and all(str(dtype).lower().startswith(exact) for dtype in dtypes)


def check(
    booster: Any,
    data: LabeledData,
    known_categories: Any,
    given: LabeledData,
    encode: Callable[[Any], Any],
    random_state: Any,
) -> Problem:
    """Run scikit-learn's checks. `given` has the user's validation rows, not yet encoded."""
    X = data.X
    encode_targets = partial(sk_hist_fit.encode_targets, booster, training=True)
    if isinstance(data.y, CodedLabels):
        y = data.y.encoded(encode_targets)
    else:
        y = as_flat(encode_targets(data.y), np.float64)
    check_consistent_length(X, y)
    weights = sk_hist_fit.training_weights(booster, data.weights, X, y)
    validation = _check_validation(booster, given, encode)
    seed = sk_hist_fit.resolve_seed(booster, random_state)
    directions, groups = sk_hist_fit.constraints(booster, X.shape[1])
    categorical = sk_hist_model.hist_encoded_mask(booster)
    if categorical is not None and directions[categorical].any():
        raise ArgumentConflictError("a categorical feature cannot have a monotonic constraint")
    if sk_hist_fit.resumes(booster) and booster.max_iter < booster.n_iter_:
        raise ArgumentConflictError(f"max_iter is below the {booster.n_iter_} rounds to be resumed")
    checked = LabeledData(X, y, as_weights(weights))
    return Problem(checked, validation, known_categories, directions, groups, seed)


def _check_validation(
    booster: Any, given: LabeledData, encode: Callable[[Any], Any]
) -> LabeledData | None:
    if given.X is None and given.y is None:
        return None
    if given.X is None or given.y is None or booster.early_stopping is False:
        raise ArgumentConflictError("X_val and y_val need each other, and early stopping")
    X = encode(given.X)
    y = sk_hist_fit.encode_targets(booster, given.y, training=False)
    check_consistent_length(X, y)
    weights = given.weights
    if weights is not None:
        weights = sk_common.check_sample_weight(weights, X, dtype=np.float64)
    return LabeledData(X, as_flat(y, np.float64), as_weights(weights))


def _split(booster: Any, problem: Problem) -> Split:
    if not booster.do_early_stopping_ or problem.validation or booster.validation_fraction is None:
        return Split()
    y, fraction = problem.data.y, booster.validation_fraction
    return split_rows(y, fraction, problem.seed, by_class=is_classifier(booster))


def make_plan(booster: Any, problem: Problem) -> Plan:
    data = problem.data
    validates = booster.validation_fraction is not None or problem.validation is not None
    loss = sk_hist_fit.begin_fit(booster, data.weights, validates=validates)
    code = sk_hist_fit.loss_code(loss)
    if code is None:
        raise UnsupportedError(f"loss is a {type(loss).__name__}")
    stops = sk_hist_fit.stops_early(booster, len(data.X), has_validation=bool(problem.validation))
    booster.do_early_stopping_ = stops
    validation = problem.validation if stops else None
    split = _split(booster, problem)

    mapper = sk_hist_fit.make_bin_mapper(booster, problem.known_categories)
    started = time.perf_counter()
    binning = bins.fit_mapper(mapper, data.X, data.weights, split)
    if booster.verbose:
        seconds = time.perf_counter() - started
        print(f"Binning {data.X.nbytes / 1e9:.3f} GB of training data: {seconds:.3f} s")
        print("Fitting gradient boosted rounds:")

    uses_scorer = bool(stops and booster.scoring != "loss")
    if sk_hist_fit.resumes(booster):
        stages, baseline = sk_hist_model.hist_model(booster)
        if baseline.size != booster.n_trees_per_iteration_:
            raise ValueError("warm_start needs as many classes as the last fit had")
        earlier = sk_hist_model.with_new_edges(stages, mapper)
    else:
        weights = split.of_training(data.weights)
        baseline = fit_intercept(loss, split.of_training(data.y), weights).reshape(1, -1)
        earlier = []
        sk_hist_fit.set_scorer(booster, uses_one=uses_scorer)

    scoring = Scoring(booster, mapper, data, split, validation) if uses_scorer else None
    rounds = RoundCallback(booster, baseline, scoring, validates=validates)
    problem = problem._replace(validation=validation)
    return Plan(problem, split, binning, code, baseline, earlier, scoring, rounds)


def native_options(booster: Any, plan: Plan, done: int) -> tuple[Any, ...]:
    """Return the options tuple of `_native.boosting_fit`, for the rounds after the first `done`."""
    problem, loss, baseline = plan.problem, plan.loss, plan.baseline
    groups = problem.groups or []
    return (
        loss,
        booster.quantile if loss == _native.LOSS_QUANTILE else 0.5,
        booster.n_trees_per_iteration_,
        as_count(booster.max_iter - done),
        booster.learning_rate,
        as_count(booster.max_leaf_nodes or 0),
        as_count(booster.max_depth or 0),
        as_count(booster.min_samples_leaf),
        booster.l2_regularization,
        booster.do_early_stopping_ and booster.scoring == "loss",
        sk_hist_fit.LOWEST_OF_EQUAL_BINS,
        as_flat(baseline, np.float64),
        as_flat(problem.directions, np.int8).view(np.uint8),
        np.cumsum([0, *map(len, groups)], dtype=np.int64),
        np.fromiter(chain.from_iterable(map(sorted, groups)), np.int64),
    )
