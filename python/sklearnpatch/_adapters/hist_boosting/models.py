"""Describes fitted histogram-boosted trees to the binding, which reads their arrays in place."""

import contextlib
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import hist_model as sk_hist_model

from ..category_codes import category_numbers

Stages = Sequence[Sequence[Any]]
"""For each round, a TreePredictor for each score."""

_NUMERIC = -1
_EVERY_CODE = np.arange(255.0)


class Columns(NamedTuple):
    """How the columns of X map to the features of trees that have categorical features."""

    of_features: NDArray[np.int64] | None
    """The column of each of the trees' features. None if they are in the same order."""
    counts: NDArray[np.int64]
    """Each column's number of categories, or -1 if it is numeric."""
    categories: NDArray[np.float64]
    """The categories' values in X, concatenated in column order."""


class Boosted(NamedTuple):
    """The _Boosted of `_native.pyi`."""

    nodes: tuple[NDArray[np.void], ...]
    features: int
    classes: int
    start: NDArray[np.float64] | None
    encoding: tuple[Any, ...] | None


def from_stages(stages: Stages, baseline: Any, features: int, columns: Columns | None) -> Boosted:
    start = np.add(baseline, 0.0, dtype=np.float64).ravel()
    if set(map(len, stages)) != {len(start)} or len(start) == 2:
        raise UnsupportedError("a round does not have a tree for each score")
    trees = list(chain.from_iterable(stages))
    if set(map(type, trees)) != {sk_hist_model.hist_predictor}:
        raise UnsupportedError("a tree is not scikit-learn's")
    encoding = None if columns is None else (sk_hist_model.hist_sets(trees), *columns)
    classes = len(start) if len(start) > 2 else 0
    return Boosted(sk_hist_model.hist_nodes(trees), features, classes, start, encoding)


def stage_batches(model: Boosted, stages_per_batch: int, first: int = 0) -> Iterator[Boosted]:
    """Cut the trees from `first` on into batches, in which each has its own output, from 0."""
    nodes, features, classes, _, encoding = model
    while first < len(nodes):
        count = min(stages_per_batch * (classes or 1), len(nodes) - first)
        # The binding reads two classes as one score, so a batch cannot have two trees.
        count = 1 if count == 2 else count
        trees = slice(first, first + count)
        part = encoding and (encoding[0][trees], *encoding[1:])
        yield Boosted(nodes[trees], features, count if count > 1 else 0, None, part)
        first += count


def for_export(estimator: Any) -> Boosted:
    """Describe a model over the original columns. Non-numeric categories become their codes."""
    columns = None
    if (levels := sk_hist_model.hist_categories(estimator)) is not None:
        values = [_as_numbers(known) for known in map(without_nan, levels)]
        columns = _in_original_order(estimator, values)
    model = from_stages(*sk_hist_model.hist_model(estimator), estimator.n_features_in_, columns)
    return model._replace(classes=model.classes or 2 * is_classifier(estimator))


def encoded_columns(is_categorical: Any) -> Columns | None:
    """Describe an X from scikit-learn's encoder, in which each category is a known code or NaN."""
    if is_categorical is None or not np.any(is_categorical):
        return None
    counts = np.where(is_categorical, len(_EVERY_CODE), _NUMERIC)
    return Columns(None, counts, np.tile(_EVERY_CODE, np.count_nonzero(is_categorical)))


def original_columns(estimator: Any) -> Columns | None:
    """Describe a float X that is not encoded. Return None unless all categories are numbers."""
    levels = sk_hist_model.hist_categories(estimator)
    if all(known.dtype.kind in "fiu" for known in levels):
        with contextlib.suppress(UnsupportedError):
            return _in_original_order(estimator, [_as_numbers(without_nan(v)) for v in levels])
    return None


def _in_original_order(estimator: Any, values: list[NDArray[np.float64]]) -> Columns:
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
