"""Histogram boosting's `fit`: scikit-learn's checks and random draws, then one native call."""

import copy
import time
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

from sklearnpatch import _native
from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import common as sk_common
from sklearnpatch._sklearn import hist_fit as sk_hist_fit
from sklearnpatch._sklearn.inputs import as_floats
from sklearnpatch._sklearn.randomness import rewound_on_failure

from ..offload import run
from . import encoding, planning, predict
from .planning import ArgumentConflictError, Plan
from .sampling import feature_sampler
from .scoring import LabeledData


@sk_common.fit_context(prefer_skip_nested_validation=True)  # type: ignore[untyped-decorator]
def fit(
    self: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight_val: Any = None,
) -> Any:
    planning.refuse_unsupported(self)
    started = time.perf_counter()
    with suppress(ArgumentConflictError), rewound_on_failure(self.random_state) as random_state:
        encoded, known_categories = encoding.encode_training_rows(
            self, X, as_float32=planning.holds_only_float32(self, X)
        )
        problem = planning.check(
            self,
            LabeledData(as_floats(encoded), y, sample_weight),
            known_categories,
            LabeledData(X_val, y_val, sample_weight_val),
            lambda rows: as_floats(sk_hist_fit.encode_rows(self, rows)),
            random_state,
        )
        plan = planning.make_plan(self, problem)
        if self.max_iter > len(plan.earlier):
            _boost(self, plan)
        finish(self, plan, started)
        return self
    # The arguments conflict. Let scikit-learn raise its own error, on a copy of the estimator.
    validation = {"X_val": X_val, "y_val": y_val, "sample_weight_val": sample_weight_val}
    sk_hist_fit.hist_fit(copy.copy(self), X, y, sample_weight, **validation)
    raise UnsupportedError("scikit-learn accepts arguments that contradict each other")


def _boost(booster: Any, plan: Plan) -> None:
    data, validation = plan.problem.data, plan.problem.validation

    def targets_of(rows: LabeledData) -> tuple[Any, Any, Any]:
        if not plan.earlier:
            return rows.y, rows.weights, None
        categorical = plan.binning.categorical
        starts = predict.raw_scores(plan.earlier, plan.baseline, rows.X, categorical)
        return rows.y, rows.weights, starts

    generator = partial(sk_hist_fit.feature_generator, booster)
    run(
        _native.boosting_fit,
        data.X,
        targets=targets_of(data),
        validation=validation and (validation.X, targets_of(validation)),
        binning=plan.binning,
        options=planning.native_options(booster, plan, len(plan.earlier)),
        scorer_buffers=plan.scoring and plan.scoring.buffers,
        on_round=plan.rounds,
        sample=feature_sampler(
            booster.max_features, generator, data.X.shape[1], plan.problem.groups
        ),
    )


def finish(booster: Any, plan: Plan, started: float) -> None:
    """Set the last fitted attributes, and print scikit-learn's summary if verbose."""
    plan.rounds.finish()
    sk_hist_fit.end_fit(booster)
    if booster.verbose:
        trees = list(chain.from_iterable(plan.rounds.stages))
        leaves = sum(tree.get_n_leaf_nodes() for tree in trees)
        seconds = time.perf_counter() - started
        print(f"Fit {len(trees)} trees in {seconds:.3f} s, ({leaves} total leaves)")
