"""Early stopping with a scorer.

scikit-learn gives a scorer binned rows to predict. libaccel already has those rows' raw scores, so
the predictions reuse them.
"""

import threading
from typing import Any, NamedTuple

import numpy as np

from sklearnpatch._sklearn import hist_fit as sk_hist_fit

from .bins import Split


class LabeledData(NamedTuple):
    X: Any = None
    y: Any = None
    weights: Any = None


class _ThreadState(threading.local):
    scoring: "Scoring | None" = None


_thread = _ThreadState()


class Scoring:
    """The rows that a scorer is given, and the arrays that receive their raw scores each round."""

    def __init__(
        self,
        booster: Any,
        mapper: Any,
        data: LabeledData,
        split: Split,
        validation: LabeledData | None,
    ) -> None:
        self.booster = booster
        self._built_in = sk_hist_fit.scorer_is_built_in(booster)
        rows = np.arange(len(data.X)) if split.training is None else split.training
        rows, y, weights = sk_hist_fit.scored_training_rows(
            booster, rows, split.of_training(data.y), split.of_training(data.weights)
        )
        held_out = LabeledData()
        if validation or split.held_out is not None:
            X, *targets = validation or data
            chosen = np.arange(len(X)) if split.held_out is None else split.held_out
            parts = (None if part is None else part[chosen] for part in targets)
            held_out = LabeledData(self._binned(mapper, X, chosen), *parts)
        self.examples = LabeledData(self._binned(mapper, data.X, rows), y, weights), held_out
        # libaccel numbers the training rows in the order of X.
        positions = (
            rows if split.training is None else np.searchsorted(np.sort(split.training), rows)
        )
        width = booster.n_trees_per_iteration_
        self._scores = (
            np.empty((width, len(rows))),
            np.empty((width, 0 if held_out.y is None else len(held_out.y))),
        )
        self.buffers = (positions, *self._scores)

    def _binned(self, mapper: Any, X: Any, rows: Any) -> Any:
        # A built-in scorer only passes X to the estimator, so its values are never read.
        if self._built_in:
            return np.broadcast_to(np.uint8(0), (len(rows), X.shape[1]))
        return np.ascontiguousarray(mapper.transform(X[rows]))

    def score(self) -> bool:
        """Record the round's scores, and return whether to stop."""
        given = (self._scores[0].T, self._scores[1].T) if self._built_in else (None, None)
        outer, _thread.scoring = _thread.scoring, self
        try:
            return sk_hist_fit.score_round(self.booster, *self.examples, given)
        finally:
            _thread.scoring = outer

    def scores_of(self, X: Any) -> Any:
        for examples, scores in zip(self.examples, self._scores, strict=True):
            if X is examples.X:
                return scores.copy().T
        return None


def known_scores(booster: Any, X: Any) -> Any:
    """Return the scores of X if it is what a running scorer was given, and else None."""
    scoring = _thread.scoring
    if not scoring or scoring.booster is not booster:
        return None
    return None if sk_hist_fit.has_own_scores_method(booster) else scoring.scores_of(X)
