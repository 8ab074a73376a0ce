"""Histogram-boosted trees as the binding takes them: their live arrays, which it reads in place."""

import contextlib
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import hist_model as sk_hist_model

from ..category_slots import category_numbers

Stages = Sequence[Sequence[Any]]
"""For each round, a TreePredictor for each score."""

_NUMERIC = -1
_EVERY_CODE = np.arange(255.0)


class Columns(NamedTuple):
    """How the columns of an X stand to trees that have categorical features."""

    of_features: NDArray[np.int64] | None
    """The column of each of the trees' features. None if they are in the same order."""
    counts: NDArray[np.int64]
    """Each column's number of categories, or -1."""
    categories: NDArray[np.float64]
    """The values that stand for them in X, a column after another."""


class Boosted(NamedTuple):
    """The _Boosted of `_native.pyi`."""

    nodes: tuple[NDArray[np.void], ...]
    features: int
    classes: int
    start: NDArray[np.float64] | None
    encoding: tuple[Any, ...] | None


def of_stages(stages: Stages, baseline: Any, features: int, columns: Columns | None) -> Boosted:
    start = np.add(baseline, 0.0, dtype=np.float64).ravel()
    if set(map(len, stages)) != {len(start)} or len(start) == 2:
        raise UnsupportedError("a round does not have a tree for each score")
    trees = list(chain.from_iterable(stages))
    if set(map(type, trees)) != {sk_hist_model.hist_predictor}:
        raise UnsupportedError("a tree is not scikit-learn's")
    encoding = None if columns is None else (sk_hist_model.hist_sets(trees), *columns)
    classes = len(start) if len(start) > 2 else 0
    return Boosted(sk_hist_model.hist_nodes(trees), features, classes, start, encoding)


def trees_apart(model: Boosted, stages_together: int) -> Iterator[Boosted]:
    """Cut a model into runs of stages, in which each tree has a score of its own, from zero."""
    nodes, features, classes, _, encoding = model
    first = 0
    while first < len(nodes):
        count = min(stages_together * (classes or 1), len(nodes) - first)
        # No model has two scores.
        count = 1 if count == 2 else count
        trees = slice(first, first + count)
        part = encoding and (encoding[0][trees], *encoding[1:])
        yield Boosted(nodes[trees], features, count if count > 1 else 0, None, part)
        first += count


def for_export(estimator: Any) -> Boosted:
    """A model of the user's own columns. Categories that are not numbers go by their positions."""
    columns = None
    if (levels := sk_hist_model.hist_levels(estimator)) is not None:
        values = [_as_numbers(known) for known in map(without_nan, levels)]
        columns = _in_users_order(estimator, values)
    model = of_stages(*sk_hist_model.hist_model(estimator), estimator.n_features_in_, columns)
    return model._replace(classes=model.classes or 2 * is_classifier(estimator))


def encoded_columns(is_categorical: Any) -> Columns | None:
    """For an X from scikit-learn's encoder, in which each category is a known code or NaN."""
    if is_categorical is None or not np.any(is_categorical):
        return None
    counts = np.where(is_categorical, len(_EVERY_CODE), _NUMERIC)
    return Columns(None, counts, np.tile(_EVERY_CODE, np.count_nonzero(is_categorical)))


def users_columns(estimator: Any) -> Columns | None:
    """For a float X as the user has it. None unless the categories are in arrays of numbers."""
    levels = sk_hist_model.hist_levels(estimator)
    if all(known.dtype.kind in "fiu" for known in levels):
        with contextlib.suppress(UnsupportedError):
            return _in_users_order(estimator, [_as_numbers(without_nan(v)) for v in levels])
    return None


def _in_users_order(estimator: Any, values: list[NDArray[np.float64]]) -> Columns:
    categorical = sk_hist_model.hist_categorical_mask(estimator)
    counts = np.full(len(categorical), _NUMERIC)
    counts[categorical] = [len(known) for known in values]
    # scikit-learn moves the categorical columns to the front.
    return Columns(np.argsort(~categorical, kind="stable"), counts, np.concatenate(values))


def without_nan(known: NDArray[Any]) -> NDArray[Any]:
    return known[:-1] if len(known) and known[-1] != known[-1] else known


def _as_numbers(known: NDArray[Any]) -> NDArray[np.float64]:
    numbers = category_numbers(known)
    return _EVERY_CODE[: len(known)] if numbers is None else numbers
