"""KNNImputer's `transform`. Its `fit` only stores the rows, so it stays scikit-learn's."""

from typing import Any

import numpy as np
from sklearn.utils.validation import FLOAT_DTYPES, check_is_fitted, validate_data

from sklearnpatch import _native
from sklearnpatch._core.errors import UnsupportedError
from sklearnpatch._sklearn import impute as sk_impute
from sklearnpatch._sklearn.inputs import (
    as_count,
    as_floats,
    falling_back_if_rejected,
    float_type_of,
    is_float_matrix,
)

from ..offload import Method, refuse_overrides, run
from ..plain_rows import plain_rows


def _refuse_unsupported(imputer: Any) -> None:
    refuse_overrides(imputer, sk_impute.TRANSFORM_STEPS)
    known = {"metric": ("nan_euclidean",), "weights": ("uniform", "distance", None)}
    for name, values in known.items():
        if (value := getattr(imputer, name)) not in values:
            raise UnsupportedError(f"{name} is {'a callable' if callable(value) else repr(value)}")


def _checked_rows(imputer: Any, X: Any, *, allow_nan: bool) -> Any:
    if allow_nan and imputer.copy and is_float_matrix(X):
        rows = plain_rows(imputer, X, None)
        if rows is not None and not np.isinf(rows).any():
            return rows.copy(order="K")
    return validate_data(
        imputer,
        X,
        reset=False,
        copy=imputer.copy,
        dtype=FLOAT_DTYPES,
        ensure_all_finite="allow-nan" if allow_nan else True,
        force_writeable=True,
    )


def transform(self: Any, X: Any) -> Any:
    check_is_fitted(self)
    _refuse_unsupported(self)
    marks_by_nan = sk_impute.is_nan(self.missing_values)
    X = _checked_rows(self, X, allow_nan=marks_by_nan)
    is_missing = sk_impute.missing_mask(X, self.missing_values)
    indicator = sk_impute.indicator(self, is_missing)
    donors = sk_impute.donors_of(self)
    kept = donors.column_has_values
    to_fill = is_missing & kept
    fills = to_fill.any()
    # With nothing to fill, one donor is enough for the call that the log reports.
    used = slice(None if fills else 1)
    rows, fitted = X, donors.rows[used]
    # After `fit_transform` with copy=False, the filled values count in distances but are no donors.
    if fills and not np.array_equal(
        sk_impute.missing_mask(fitted, self.missing_values), donors.is_missing
    ):
        raise UnsupportedError("the fitted rows have been filled in place")
    if not marks_by_nan:
        rows = np.where(is_missing, np.nan, rows)
        fitted = np.where(donors.is_missing[used], np.nan, fitted)
    imputed = np.empty(X.shape, float_type_of(X))
    with falling_back_if_rejected():
        run(
            _native.knn_impute,
            rows,
            fitted=as_floats(fitted),
            imputed=imputed,
            k=as_count(self.n_neighbors),
            by_distance=self.weights == "distance",
        )
    np.copyto(X, imputed, where=to_fill)
    if self.keep_empty_features:
        X[:, ~kept] = 0
    return sk_impute.append_indicator(
        self, X if self.keep_empty_features else X[:, kept], indicator
    )


METHODS = (
    Method(
        "transform",
        sk_impute.with_set_output(transform, "transform"),
        bypasses=sk_impute.TRANSFORM_HELPERS,
    ),
    Method("fit_transform", fits=True),
)
