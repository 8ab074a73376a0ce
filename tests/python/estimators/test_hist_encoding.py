"""The fast paths that code categories give what scikit-learn's OrdinalEncoder gives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import HistGradientBoostingRegressor

from sklearnpatch._adapters.hist_boosting import encoding

LEVELS = {
    "strings": pd.Index(["b", "a", "d", "c"]),
    "integers": pd.Index([7, -1, 0, 1]),
    "large integers": pd.Index([2**24 + 1, 2**24, 2**40, 1]),
    "float64": pd.Index([0.1, 7.0, -0.0, 2.0**24]),
    "float32": pd.Index([0.1, 7.0, 1.0, 2.0**24], dtype=np.float32),
    "huge integers": pd.Index([2**53 + 1, 2**53, 7, 1]),
    "booleans": pd.Index([True, False]),
}
NUMBERS = {"integers", "large integers", "float64", "float32"}


def frame(kind, rows, has_missing, unused=0):
    levels = LEVELS[kind]
    codes = np.resize(np.arange(-has_missing, len(levels) - unused), rows)
    return pd.DataFrame({"x": np.arange(rows) / 3, "c": pd.Categorical.from_codes(codes, levels)})


@pytest.mark.parametrize("has_missing", [False, True])
@pytest.mark.parametrize("rows", [5, 40])
@pytest.mark.parametrize("kind", LEVELS)
def test_training_rows_match_the_encoder(kind, rows, has_missing):
    X = frame(kind, rows, has_missing, unused=1)
    found = encoding.encode_training_rows(HistGradientBoostingRegressor(), X, as_float32=False)
    expected = HistGradientBoostingRegressor()._preprocess_X(X, reset=True)
    assert_array_equal(found[0], expected[0])
    for known, expected_known in zip(found[1], expected[1], strict=True):
        assert_array_equal(known, expected_known)


@pytest.mark.parametrize("trained_on_missing", [False, True])
@pytest.mark.parametrize("trained_on", LEVELS)
def test_later_rows_match_the_encoder_or_are_left_to_it(trained_on, trained_on_missing):
    model = HistGradientBoostingRegressor()
    model._preprocess_X(frame(trained_on, 40, trained_on_missing, unused=1), reset=True)
    for kind in LEVELS:
        for X in (frame(kind, rows, missing) for rows in (5, 40) for missing in (False, True)):
            found = encoding.encode_rows(model, X)
            if found is not None:
                assert_array_equal(found, model._preprocess_X(X, reset=False), err_msg=kind)
            elif len(X) > 16:
                assert not any({kind, trained_on} <= alike for alike in ({"strings"}, NUMBERS))
