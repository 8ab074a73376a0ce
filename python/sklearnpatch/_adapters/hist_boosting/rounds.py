"""The per-round callback of a histogram-boosting fit."""

import time
from typing import Any

import numpy as np

from sklearnpatch._sklearn import hist_fit as sk_hist_fit
from sklearnpatch._sklearn import hist_model as sk_hist_model

from .scoring import Scoring


class RoundCallback:
    """Stores each round's trees, applies early stopping, and returns whether to continue.

    It is called with no trees before the first round, and again if the fit restarts after a device
    fails.
    """

    def __init__(
        self, booster: Any, baseline: Any, scoring: Scoring | None, *, validates: bool
    ) -> None:
        self._booster = booster
        self._baseline = baseline
        self._scoring = scoring
        self._validates = validates
        self._resumes = sk_hist_fit.resumes(booster)
        self._generator = sk_hist_fit.feature_generator(booster)
        self._earlier_stages = sk_hist_model.hist_model(booster)[0] if self._resumes else []
        self._earlier_scores = (
            (booster.train_score_.tolist(), booster.validation_score_.tolist())
            if self._resumes
            else ([], [])
        )
        self.restart()

    def restart(self) -> None:
        """Go back to before the first round. Earlier state is copied, so a failure can undo it."""
        booster = self._booster
        self.stages = list(self._earlier_stages)
        sk_hist_fit.set_model(booster, self.stages, self._baseline)
        booster.train_score_, booster.validation_score_ = map(list, self._earlier_scores)
        self._round_started = time.time()
        if booster.max_features < 1:
            sk_hist_fit.copy_feature_generator(booster, self._generator)

    def __call__(
        self, trees: list[tuple[bytearray, bytearray]], training_loss: float, validation_loss: float
    ) -> bool:
        booster = self._booster
        if trees:
            self.stages.append([sk_hist_model.make_tree(*tree, booster.max_bins) for tree in trees])
        else:
            self.restart()
        is_scored = booster.do_early_stopping_ and (trees or not self._resumes)
        stalled = is_scored and self._score_round(training_loss, validation_loss)
        if trees and booster.verbose >= 2:
            print(f"[{len(self.stages)}/{booster.max_iter}] ", end="")
            sk_hist_fit.print_round(booster, self._round_started)
        self._round_started = time.time()
        return not (trees and stalled)

    def _score_round(self, training_loss: float, validation_loss: float) -> bool:
        booster = self._booster
        if self._scoring:
            return self._scoring.score()
        booster.train_score_.append(-training_loss)
        if self._validates:
            booster.validation_score_.append(-validation_loss)
        monitored = booster.validation_score_ if self._validates else booster.train_score_
        return sk_hist_fit.should_stop(booster, monitored)

    def finish(self) -> None:
        booster = self._booster
        booster.train_score_ = np.asarray(booster.train_score_)
        booster.validation_score_ = np.asarray(booster.validation_score_)
