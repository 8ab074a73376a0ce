"""scikit-learn's private names and steps for IsolationForest."""

import inspect
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import common
from .names import PrivateNames, in_module, with_globals
from .release import RELEASE
from .tree_fit import TREE_HELPERS

_BAGGING, _FOREST = "sklearn.ensemble._bagging", "sklearn.ensemble._iforest"
private = PrivateNames(
    bagging_fit=f"{_BAGGING}:BaseBagging._fit",
    draw=f"{_BAGGING}:_generate_bagging_indices",
    fit=f"{_FOREST}:IsolationForest.fit",
    path_length=f"{_FOREST}:_average_path_length",
    score=f"{_FOREST}:IsolationForest._score_samples",
)

# Earlier releases draw rows uniformly, and give the trees their weights.
_DRAWS_BY_WEIGHT = RELEASE >= (1, 8)

# The method through which `fit` and `score_samples` score rows that they have checked.
SCORE = "_score_samples"
# Methods and helpers that the adapters skip.
FIT_STEPS = ("_fit", "_make_estimator")
SCORE_STEPS = ("_compute_chunked_score_samples", "_compute_score_samples")
FIT_HELPERS = (
    *TREE_HELPERS,
    *in_module(_BAGGING, "BaseBagging._fit", "Parallel", "delayed", "_parallel_build_estimators"),
    *in_module(_BAGGING, "_consumes_sample_weight", "_generate_bagging_indices"),
    *in_module(_FOREST, "_average_path_length", "ExtraTreeRegressor.fit"),
    "sklearn.ensemble._base:_set_random_states",
)
SCORE_HELPERS = in_module(
    _FOREST, "Parallel", "_average_path_length", "_parallel_compute_tree_depths", "get_chunk_n_rows"
)


class Sample(NamedTuple):
    """What one tree is fitted on. The rows are distinct and ascending."""

    features: NDArray[np.int64]
    rows: NDArray[np.int64]
    weights: NDArray[np.float64]


class Bagging(NamedTuple):
    """The checked data of a forest's new trees, and a seed for each."""

    forest: Any
    X: Any
    y: Any
    weights: Any
    seeds: list[int]

    @property
    def takes_all_features(self) -> bool:
        return bool(self.forest._max_features == self.X.shape[1])

    @property
    def sample_values(self) -> int:
        return int(self.forest._max_features * self.forest._max_samples)

    def make_tree(self, seed: int) -> Any:
        return self.forest._make_estimator(append=False, random_state=seed)

    def draw(self, random_state: Any) -> Sample:
        forest, (count, width) = self.forest, self.X.shape
        features, drawn = private.draw(
            random_state,
            forest.bootstrap_features,
            forest.bootstrap,
            width,
            count,
            forest._max_features,
            forest._max_samples,
            *([self.weights] if _DRAWS_BY_WEIGHT else []),
        )
        rows, counts = np.unique(drawn, return_counts=True)
        weights = counts.astype(np.float64)
        if self.weights is not None and not _DRAWS_BY_WEIGHT:
            weights *= self.weights[rows]
        return Sample(features, rows, weights)


def _path_length() -> Any:
    """Return scikit-learn's function, without the input check that takes most of its time."""
    return with_globals(private.path_length, check_array=lambda counts, **_: np.asarray(counts))


def fit_with(
    forest: Any, X: Any, weights: Any, build: Callable[[Bagging], tuple[list[Any], list[Any]]]
) -> Any:
    """Run scikit-learn's `fit`. `build` returns the new trees, and each one's features."""

    def fit_bagging(X: Any, y: Any, *args: Any, sample_weight: Any, **kwargs: Any) -> None:
        def run_tasks(_: Any) -> list[Any]:
            checked = sample_weight
            if checked is not None and not _DRAWS_BY_WEIGHT:
                checked = common.check_sample_weight(checked, X)
            return [build(Bagging(forest, X, y, checked, forest._seeds.tolist()))]

        fit = with_globals(private.bagging_fit, Parallel=lambda **_: run_tasks)
        fit(forest, X, y, *args, sample_weight=sample_weight, **kwargs)

    return with_globals(
        inspect.unwrap(private.fit),
        super=partial(SimpleNamespace, _fit=fit_bagging),
        _average_path_length=_path_length(),
    )(forest, X, None, weights)


def selects_features(forest: Any) -> bool:
    """Whether each tree reads only its `estimators_features_`."""
    return bool(forest._max_features != forest.n_features_in_)


def node_lengths(forest: Any) -> list[tuple[NDArray[Any], NDArray[np.float64]]]:
    """Return each tree's node depths, from 1, and the path lengths that its nodes' rows add."""
    return list(
        zip(forest._decision_path_lengths, forest._average_path_length_per_tree, strict=True)
    )


def average_total_length(forest: Any) -> float:
    """Return the sum over the trees of an average row's path length."""
    return float(len(forest.estimators_) * _path_length()([forest._max_samples])[0])
