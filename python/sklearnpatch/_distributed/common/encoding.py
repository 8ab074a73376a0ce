"""Converts a user's partition to a float matrix, with scikit-learn's checks.

Each encoding is a picklable callable that returns the matrix and a `SchemaSample`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.utils import check_array

from sklearnpatch._adapters.hist_boosting.labels import CodedLabels, PartitionLabels
from sklearnpatch._sklearn import hist_fit as sk_hist_fit
from sklearnpatch._sklearn import hist_model as sk_hist_model
from sklearnpatch._sklearn import tree_encoder as sk_tree_encoder

from .spill import MISSING_CODE


class SchemaSample(NamedTuple):
    """A few rows, as the user has them, that show a partition's columns and all its categories.

    The coordinator fits scikit-learn's encoder on these, and gets the same one as from all rows.
    """

    rows: Any
    is_categorical: NDArray[np.bool_] | None = None
    codes: NDArray[Any] | None = None
    """The categorical columns of `rows`, in the partition's local codes."""

    def recoding(self, encode: Callable[[Any], Any]) -> NDArray[np.float32] | None:
        """Return the table from local codes to the fit's codes, for `Spill.codes`.

        `encode` was fitted on all the schema samples, and puts categorical columns first.
        """
        if self.codes is None:
            return None
        encoded = encode(self.rows)
        table = np.full((self.codes.shape[1], len(self.codes) + 1), np.nan, np.float32)
        for column, local_codes in enumerate(self.codes.T):
            table[column, np.nan_to_num(local_codes, nan=MISSING_CODE).astype(np.intp)] = encoded[
                :, column
            ]
        return table


class NumericEncoding(NamedTuple):
    """For data without categories."""

    estimator_name: str
    dtypes: tuple[str, ...]
    requires_finite: bool

    def __call__(self, X: Any) -> tuple[NDArray[Any], SchemaSample]:
        values = check_array(
            _dense(X),
            dtype=list(self.dtypes),
            ensure_all_finite=self.requires_finite,
            estimator=self.estimator_name,
            input_name="X",
        )
        return values, SchemaSample(_first_row(X, 1))


class BoostingEncoding(NamedTuple):
    """Encodes as histogram boosting does, with the categorical columns first."""

    categorical_features: Any
    max_bins: int
    has_classes: bool

    def __call__(self, X: Any) -> tuple[NDArray[Any], SchemaSample]:
        from sklearnpatch._adapters.hist_boosting.planning import holds_only_float32

        booster = HistGradientBoostingRegressor(
            categorical_features=self.categorical_features, max_bins=self.max_bins
        )
        as_float32 = holds_only_float32(booster, _dense(X))
        values, _ = sk_hist_fit.encode_training_rows(booster, X, as_float32=as_float32)
        return values, _schema_sample(X, values, booster.is_categorical_)


class ForestEncoding(NamedTuple):
    """Encodes as a forest does, but with the categorical columns first."""

    categorical_features: Any
    numeric: NumericEncoding

    def __call__(self, X: Any) -> tuple[NDArray[Any], SchemaSample]:
        forest = RandomForestRegressor(categorical_features=self.categorical_features)
        values = sk_tree_encoder.fit_encoder(forest, _dense(X))
        if values is None:
            return self.numeric(X)
        values = values[:, categories_first(forest.is_categorical_)]
        return values, _schema_sample(X, values, forest.is_categorical_)


def categories_first(is_categorical: NDArray[np.bool_]) -> NDArray[np.intp]:
    return np.argsort(~is_categorical, kind="stable")


def as_builtin(categorical_features: Any) -> Any:
    """Convert an array to a list. The cache's keys use the `repr`, which NumPy abbreviates."""
    if categorical_features is None or isinstance(categorical_features, str):
        return categorical_features
    return np.asarray(categorical_features).tolist()


def _schema_sample(X: Any, values: NDArray[Any], is_categorical: Any) -> SchemaSample:
    """`values` is X encoded, with its categorical columns first."""
    if is_categorical is None:
        return SchemaSample(_first_row(X, 1))
    columns = np.flatnonzero(is_categorical)
    firsts = [np.unique(values[:, i], return_index=True)[1] for i in range(len(columns))]
    count = max(map(len, firsts))
    rows, codes = _first_row(X, count), np.empty((count, len(columns)))
    for i, column in enumerate(columns):
        shown = np.resize(firsts[i], count)
        codes[:, i] = values[shown, i]
        if hasattr(X, "iloc"):
            # From a bare array, pandas would infer another type, and turn None into NaN.
            rows.isetitem(column, X.iloc[shown, column].reset_index(drop=True))
        else:
            rows[:, column] = X[shown, column]
    return SchemaSample(rows, is_categorical, codes)


class ValidationEncoding(NamedTuple):
    """Applies the encoder that histogram boosting has fitted on the training rows."""

    booster: Any
    description: str
    """The encoder's state as text, for the cache's keys."""

    @classmethod
    def like(cls, booster: Any) -> "ValidationEncoding":
        bare = HistGradientBoostingRegressor()
        sk_hist_fit.copy_encoder(booster, bare)
        parts = [getattr(booster, "feature_names_in_", None), booster.is_categorical_]
        parts += sk_hist_model.hist_categories(booster) or ()
        return cls(bare, repr([part if part is None else part.tolist() for part in parts]))

    def __call__(self, X: Any) -> tuple[NDArray[Any], None]:
        return sk_hist_fit.encode_rows(self.booster, _dense(X)), None


Encoding = NumericEncoding | BoostingEncoding | ForestEncoding | ValidationEncoding


def packed_labels(encoding: Encoding, y: Any) -> Any:
    """Return a partition's y, as the coordinator wants it."""
    has_classes = isinstance(encoding, BoostingEncoding) and encoding.has_classes
    if not has_classes or y is None or y.shape[1:] not in ((), (1,)):
        return y
    return PartitionLabels.of(flattened(y))


def flattened(values: Any) -> Any:
    """Return a single column as a vector, and anything else as it is."""
    if getattr(values, "shape", ())[1:] != (1,):
        return values
    return values.iloc[:, 0] if hasattr(values, "iloc") else np.asarray(values)[:, 0]


def joined_labels(parts: list[Any], join: Callable[[list[Any]], Any]) -> Any:
    """A partition may have no labels, and then any type."""
    if others := [part for part in parts if not isinstance(part, PartitionLabels)]:
        return join(others)
    return CodedLabels(parts, join([part.sample for part in parts]))


def _dense(X: Any) -> Any:
    if issparse(X):
        raise TypeError("a fit on partitions takes dense X, but they are sparse")
    return X


def _first_row(X: Any, times: int) -> Any:
    rows = np.zeros(times, np.intp)
    return X.iloc[rows].reset_index(drop=True) if hasattr(X, "iloc") else np.asarray(X)[rows]
