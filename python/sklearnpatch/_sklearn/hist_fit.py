"""The private steps and attributes of scikit-learn's histogram-boosting `fit`."""

import copy
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import OrdinalEncoder
from sklearn.utils.validation import validate_data

from sklearnpatch import _native

from . import common, hist_model
from .hist_model import BASE, HIST
from .inputs import FLOAT_TYPES
from .names import PrivateNames, in_module, with_globals
from .release import RELEASE

# The private methods that this module calls or replaces.
_STEPS = (
    "_bin_data",
    "_check_early_stopping_loss",
    "_check_early_stopping_scorer",
    "_check_interaction_cst",
    "_encode_y",
    "_encode_y_val",
    "_finalize_sample_weight",
    "_get_loss",
    "_get_small_trainset",
    "_is_fitted",
    "_print_iteration_stats",
    "_should_stop",
    "_validate_parameters",
)
_LOSSES = "sklearn._loss.loss"
private = PrivateNames(
    hist_fit=f"{BASE}.fit",
    hist_module=f"{HIST}.gradient_boosting",
    hist_bin_mapper=f"{HIST}.binning:_BinMapper",
    hist_column_edges=f"{HIST}.binning:_find_binning_thresholds",
    check_monotonic="sklearn.utils.validation:_check_monotonic_cst",
    check_y="sklearn.utils.validation:_check_y",
    class_shares="sklearn.utils.extmath:_approximate_mode",
    scorers="sklearn.metrics._scorer:_SCORERS",
    squared_loss=f"{_LOSSES}:HalfSquaredError",
    absolute_loss=f"{_LOSSES}:AbsoluteError",
    quantile_loss=f"{_LOSSES}:PinballLoss",
    poisson_loss=f"{_LOSSES}:HalfPoissonLoss",
    gamma_loss=f"{_LOSSES}:HalfGammaLoss",
    binomial_loss=f"{_LOSSES}:HalfBinomialLoss",
    multinomial_loss=f"{_LOSSES}:HalfMultinomialLoss",
    **{step: f"{BASE}.{step}" for step in _STEPS},
)
__getattr__ = functools.partial(getattr, private)

# Methods that the adapter reimplements. If a subclass overrides one, the fit is not accelerated.
FIT_STEPS = (
    "_bin_data",
    "_check_early_stopping_loss",
    "_clear_state",
    "_is_fitted",
    "_preprocess_X",
    "_raw_predict",
)
# Helpers of scikit-learn's `fit` that the adapter bypasses.
FIT_HELPERS = (
    *in_module(
        f"{HIST}.gradient_boosting",
        "TreeGrower",
        "TreeGrower.__init__",
        "TreeGrower.grow",
        "TreeGrower.make_predictor",
        "TreeGrower.split_next",
        "_BinMapper",
        "_BinMapper.fit",
        "_BinMapper.transform",
        "_update_leaves_values",
        "_update_raw_predictions",
        "train_test_split",
    ),
    *in_module(f"{HIST}.binning", "_find_binning_thresholds"),
    *in_module(f"{HIST}.grower", "HistogramBuilder", "Splitter"),
)
_SEED_LIMIT = 2**32 - 1
# early_stopping="auto" turns early stopping on if there are more rows than this.
_AUTO_STOPPING_ROWS = 10_000

HAS_LIBACCEL_BINNING = RELEASE >= (1, 9)
"""Whether this release finds the same bin edges as libaccel. Older ones compute other quantiles,
and ignore the sample weights."""
LOWEST_OF_EQUAL_BINS = RELEASE >= (1, 10)
"""Whether the lowest bin wins a tie between splits that send missing values left. Older releases
scan those from the highest bin down."""


def _validate_keeping_float32(booster: Any, X: Any, **checks: Any) -> Any:
    return validate_data(booster, X, **checks | {"dtype": list(FLOAT_TYPES)})


class _FitOnlyEncoder(OrdinalEncoder):  # type: ignore[misc]
    """Learns a float array's categories, without checking each column again or coding any."""

    def _check_X(self, X: Any, **_: Any) -> tuple[list[Any], int, int]:  # noqa: N802
        return list(X.T), len(X), X.shape[1]

    def transform(self, X: Any) -> Any:
        return X


@functools.cache
def _encoder(dtype: type, kind: type = OrdinalEncoder) -> Any:
    names = {"validate_data": _validate_keeping_float32, "X_DTYPE": dtype, "OrdinalEncoder": kind}
    return with_globals(hist_model.hist_encode, **names)


def fit_encoder(booster: Any, X: Any, *, as_float32: bool) -> Any:
    """Fit the encoder, and return `known_categories`. X is a float array with finite categories."""
    try:
        return encode_training_rows(booster, X, as_float32=as_float32, kind=_FitOnlyEncoder)[1]
    finally:
        steps = vars(getattr(booster, "_preprocessor", None) or booster)
        for _, step, _ in (*steps.get("transformers", ()), *steps.get("transformers_", ())):
            if type(step) is _FitOnlyEncoder:
                step.__class__ = OrdinalEncoder


def encode_training_rows(
    booster: Any, X: Any, *, as_float32: bool, kind: type = OrdinalEncoder
) -> tuple[Any, Any]:
    """Return X with its categories coded and moved to the front, and `known_categories`."""
    encoded: tuple[Any, Any] = _encoder(np.float32 if as_float32 else np.float64, kind)(
        booster, X, reset=True
    )
    if as_float32 and booster._preprocessor is not None:
        # Later rows may be float64.
        for steps in (booster._preprocessor.transformers, booster._preprocessor.transformers_):
            (_, categories, _), (_, numbers, _) = steps[:2]
            categories.dtype = np.float64
            numbers.func.keywords["dtype"] = [np.float64]
    return encoded


def encode_rows(booster: Any, X: Any) -> Any:
    return _encoder(np.float64)(booster, X, reset=False)


def copy_encoder(booster: Any, other: Any) -> None:
    """Let `encode_rows` work on another estimator as it does on this one."""
    names = ("_preprocessor", "n_features_in_", "feature_names_in_")
    vars(other).update({name: value for name, value in vars(booster).items() if name in names})


def encode_targets(booster: Any, y: Any, *, training: bool) -> Any:
    encode = booster._encode_y if training else booster._encode_y_val
    return encode(private.check_y(y, estimator=booster))


def training_weights(booster: Any, sample_weight: Any, X: Any, y: Any) -> Any:
    """Return the sample weights times the class weights."""
    if sample_weight is not None:
        sample_weight = common.check_sample_weight(sample_weight, X, dtype=np.float64)
        booster._fitted_with_sw = True
    return booster._finalize_sample_weight(sample_weight, y)


def resumes(booster: Any) -> bool:
    return bool(booster.warm_start and booster._is_fitted())


def resolve_seed(booster: Any, random_state: Any) -> Any:
    """Return the seed of the validation split and the binning. A resumed fit keeps its own."""
    if not resumes(booster):
        booster._random_seed = random_state.randint(_SEED_LIMIT, dtype="u8")
        feature_seed = random_state.randint(_SEED_LIMIT, dtype="u8")
        booster._feature_subsample_rng = np.random.default_rng(feature_seed)
    return booster._random_seed


def replace_seed(booster: Any, seed: int) -> Any:
    booster._random_seed = np.uint64(seed)
    return booster._random_seed


def feature_generator(booster: Any) -> np.random.Generator:
    generator: np.random.Generator = booster._feature_subsample_rng
    return generator


def copy_feature_generator(booster: Any, origin: np.random.Generator) -> None:
    booster._feature_subsample_rng = copy.deepcopy(origin)


def constraints(booster: Any, features: int) -> tuple[NDArray[np.int8], list[set[int]] | None]:
    """Return each encoded feature's monotonic constraint, and the interaction constraints."""
    booster._validate_parameters()
    directions = private.check_monotonic(booster, booster.monotonic_cst)
    if booster.is_categorical_ is not None:
        directions = directions[np.argsort(~booster.is_categorical_, kind="stable")]
    booster._n_features = features
    return directions, booster._check_interaction_cst(features)


def begin_fit(booster: Any, weights: Any, *, validates: bool) -> Any:
    """Mark the estimator as being fitted, and return its loss."""
    booster._in_fit = True
    booster._use_validation_data = validates
    booster._loss = booster._get_loss(sample_weight=weights)
    return booster._loss


def end_fit(booster: Any) -> None:
    del booster._in_fit


def make_bin_mapper(booster: Any, known_categories: Any) -> Any:
    booster._bin_mapper = private.hist_bin_mapper(
        n_bins=booster.max_bins + 1,
        is_categorical=booster._is_categorical_remapped,
        known_categories=known_categories,
        random_state=booster._random_seed,
        **{"max_n_threads" if RELEASE >= (1, 10) else "n_threads": common.openmp_threads()},
    )
    return booster._bin_mapper


def loss_code(loss: Any) -> int | None:
    """Return libaccel's number for one of scikit-learn's own losses."""
    codes = {
        private.squared_loss: _native.LOSS_SQUARED,
        private.absolute_loss: _native.LOSS_ABSOLUTE,
        private.quantile_loss: _native.LOSS_QUANTILE,
        private.poisson_loss: _native.LOSS_POISSON,
        private.gamma_loss: _native.LOSS_GAMMA,
        private.binomial_loss: _native.LOSS_LOG,
        private.multinomial_loss: _native.LOSS_LOG,
    }
    return codes.get(type(loss))


def stops_early(booster: Any, rows: int, *, has_validation: bool) -> Any:
    if booster.early_stopping != "auto":
        return booster.early_stopping
    return rows > _AUTO_STOPPING_ROWS or (has_validation and RELEASE >= (1, 10))


def draw_features(generator: np.random.Generator, count: int, allowed: int) -> NDArray[np.bool_]:
    """Return a flag for each of the features that a node may try, with `count` of them set."""
    drawn = np.zeros(allowed, bool)
    if RELEASE >= (1, 10):
        drawn[generator.choice(allowed, count, replace=False)] = True
    else:
        drawn[:count] = True
        generator.shuffle(drawn)
    return drawn


def set_model(booster: Any, stages: list[list[Any]], baseline: Any) -> None:
    booster._predictors = stages
    booster._baseline_prediction = baseline


def set_scorer(booster: Any, *, uses_one: bool) -> None:
    # The name is looked up in scikit-learn's module, where scikit-learn's own `fit` would find it.
    check_scoring = private.hist_module.check_scoring
    booster._scorer = check_scoring(booster, booster.scoring) if uses_one else None


def rebuild_scorer(estimator: Any) -> None:
    """Make the scorer again, as a user's function that came from another process won't pickle."""
    if getattr(estimator, "_scorer", None) is not None:
        set_scorer(estimator, uses_one=True)


def scorer_is_built_in(booster: Any) -> bool:
    return isinstance(booster.scoring, str) and booster.scoring in private.scorers


def scored_training_rows(booster: Any, rows: Any, y: Any, weights: Any) -> tuple[Any, Any, Any]:
    """Return the subsample of the rows, targets and weights that a scorer is given."""
    return tuple(booster._get_small_trainset(rows, y, weights, booster._random_seed)[:3])


def score_round(booster: Any, training: Any, validation: Any, scores: tuple[Any, Any]) -> bool:
    """Record the scores of two (X, y, weights) tuples, and return whether to stop."""
    return bool(booster._check_early_stopping_scorer(*training, *validation, *scores))


def has_own_scores_method(booster: Any) -> bool:
    """Whether something has replaced, on this instance, the method behind all predictions."""
    method = vars(booster).get("_raw_predict")
    return method is not None and getattr(method, "__func__", None) is not hist_model.hist_predict


def should_stop(booster: Any, scores: list[float]) -> bool:
    return bool(booster._should_stop(scores))


def print_round(booster: Any, started: float) -> None:
    booster._print_iteration_stats(started)
