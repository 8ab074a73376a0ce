"""Histogram boosting's predictions: libaccel sums the trees, and scikit-learn applies the link."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearnpatch import _native
from sklearnpatch._core import config
from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import hist_model as sk_hist_model
from sklearnpatch._sklearn.inputs import FLOAT_TYPES, is_float_matrix

from ..offload import Method, refuse_overrides, run, runs_on_device
from . import encoding, models, scoring
from .models import Boosted, Columns, Stages

Scores = NDArray[np.float64]
"""Rows x scores."""
Finish = Callable[[Any, Scores], Any]

# Staged predictions compute about this many leaf values per native call, so that they fit in cache.
_STAGED_VALUES = 1 << 16
# A device is sent X in each call, so its batches have this many stages, if the values are no more.
_DEVICE_STAGES, _MAX_DEVICE_VALUES = 32, 1 << 24


def raw_scores(stages: Stages, baseline: Any, X: Any, is_categorical: Any = None) -> Scores:
    """Return the baseline plus the trees, in C order, for a float32 or float64 X.

    X is already encoded as the trees expect, and `is_categorical` is a mask of its columns. The
    call is preparatory: the log names the device of whatever is computed next.
    """
    columns = models.encoded_columns(is_categorical)
    model = models.from_stages(stages, baseline, X.shape[1], columns)
    return _add_trees(model, X, preparatory=True)


def _add_trees(model: Boosted, X: Any, *, preparatory: bool = False) -> Scores:
    scores = np.empty((len(X), model.classes or 1))
    run(
        _native.ensemble_predict,
        X,
        preparatory=preparatory,
        ensemble=model,
        starts=None,
        values=scores,
        classes=None,
    )
    return scores


def _rows(estimator: Any, X: Any) -> tuple[Any, Columns | None]:
    """Check and encode X as scikit-learn does, but do not copy a matrix that libaccel can read."""
    if not sk_hist_model.hist_is_fitted(estimator):
        check_is_fitted(estimator)
    refuse_overrides(estimator, sk_hist_model.HIST_PREDICT_STEPS)
    # scikit-learn adds up the trees in the baseline's type.
    if getattr(sk_hist_model.hist_model(estimator)[1], "dtype", None) != np.float64:
        raise UnsupportedError("the baseline prediction is not a float64 array")
    if (encoded := encoding.encode_rows(estimator, X)) is not None:
        return encoded, models.encoded_columns(sk_hist_model.hist_encoded_mask(estimator))
    is_plain = is_float_matrix(X) and sk_hist_model.hist_columns(estimator) == (X.shape[1], None)
    if sk_hist_model.hist_categories(estimator) is None:
        if not is_plain:
            types = list(FLOAT_TYPES)
            X = validate_data(estimator, X, reset=False, dtype=types, ensure_all_finite=False)
        return X, None
    # scikit-learn's encoder raises for an infinite category.
    if is_plain and not np.isinf(X[:, sk_hist_model.hist_categorical_mask(estimator)]).any():
        columns = models.original_columns(estimator)
        if columns is not None:
            return X, columns
    encoded = sk_hist_model.hist_encode(estimator, X, reset=False)
    return encoded, models.encoded_columns(sk_hist_model.hist_encoded_mask(estimator))


def _scores_during_fit(estimator: Any, X: Any) -> Any:
    """A scorer, called by `fit` for early stopping, passes rows that are already binned."""
    known = scoring.known_scores(estimator, X)
    return sk_hist_model.hist_raw_predict(estimator, X) if known is None else known


def _scores(estimator: Any, X: Any) -> Any:
    if sk_hist_model.hist_is_fitting(estimator):
        return _scores_during_fit(estimator, X)
    rows, columns = _rows(estimator, X)
    model = models.from_stages(*sk_hist_model.hist_model(estimator), rows.shape[1], columns)
    return _add_trees(model, rows)


def _staged_scores(estimator: Any, X: Any) -> Iterator[Scores]:
    """Compute and log the first batch of stages now. The rest follow lazily, on the same target."""
    rows, columns = _rows(estimator, X)
    whole = models.from_stages(*sk_hist_model.hist_model(estimator), rows.shape[1], columns)
    width = whole.classes or 1
    stages = max(1, _STAGED_VALUES // (len(rows) * width))
    first_batch = next(models.stage_batches(whole, stages))
    first_block = _add_trees(first_batch, rows)
    if runs_on_device():
        stages = max(stages, min(_DEVICE_STAGES, _MAX_DEVICE_VALUES // (len(rows) * width)))
    batches = models.stage_batches(whole, stages, first=len(first_batch.nodes))
    leaf_values = map(config.bound_to_settings(lambda model: _add_trees(model, rows)), batches)

    def running_totals(blocks: Iterator[Scores]) -> Iterator[Scores]:
        totals = np.full((len(rows), width), whole.start)
        for block in blocks:
            for first in range(0, block.shape[1], width):
                totals += block[:, first : first + width]
                yield totals.copy()

    return running_totals(chain([first_block], leaf_values))


def _values(estimator: Any, scores: Scores) -> Any:
    return sk_hist_model.hist_loss(estimator).link.inverse(scores.ravel())


def _labels(estimator: Any, scores: Scores) -> Any:
    numbers = (scores[:, 0] > 0).view(np.uint8) if scores.shape[1] == 1 else scores.argmax(axis=1)
    return estimator.classes_.take(numbers, axis=0)


def _probabilities(estimator: Any, scores: Scores) -> Any:
    return sk_hist_model.hist_loss(estimator).predict_proba(scores)


def _decisions(estimator: Any, scores: Scores) -> Any:
    return scores.ravel() if scores.shape[1] == 1 else scores


def _direct_and_staged(name: str, finish: Finish) -> tuple[Method, Method]:
    def direct(self: Any, X: Any) -> Any:
        scores = _scores(self, X)
        # scikit-learn's scores are in Fortran order, which affects the last bit of a softmax.
        return finish(self, scores if finish is _labels else np.asfortranarray(scores))

    def staged(self: Any, X: Any) -> Iterator[Any]:
        return (finish(self, scores) for scores in _staged_scores(self, X))

    helpers = sk_hist_model.PREDICT_HELPERS
    return Method(name, direct, bypasses=helpers), Method(
        f"staged_{name}", staged, bypasses=helpers
    )


CLASSIFIER = (
    *_direct_and_staged("predict", _labels),
    *_direct_and_staged("predict_proba", _probabilities),
    *_direct_and_staged("decision_function", _decisions),
    Method("score"),
)
REGRESSOR = (*_direct_and_staged("predict", _values), Method("score"))
