"""KNNImputer, against its float64 definition and scikit-learn."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn.impute
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from awkward_data import SEEDS, examples
from run_modes import cpu_modes
from sklearnpatch import OffloadError, config_context
from sklearnpatch.impute import KNNImputer
from tree_cases import pick

pytestmark = pytest.mark.usefixtures("on_cpu")


def with_gaps(random, rows, columns, share):
    X = random.normal(size=(rows, columns))
    return np.where(random.random(X.shape) < share, np.nan, X)


X = with_gaps(np.random.default_rng(0), 300, 6, 0.15)


def definition(fitted, queries, k, by_distance):
    imputed = queries.copy()
    for row, column in np.argwhere(np.isnan(queries)):
        donors = fitted[~np.isnan(fitted[:, column])]
        squares = (donors - queries[row]) ** 2
        shared = (~np.isnan(squares)).sum(axis=1)
        distances = np.sqrt(np.nansum(squares, axis=1)[shared > 0] / shared[shared > 0])
        nearest = np.argsort(distances)[:k]
        if len(nearest):
            weights = 1 / distances[nearest] if by_distance else None
            imputed[row, column] = np.average(donors[shared > 0][nearest, column], weights=weights)
        else:
            imputed[row, column] = donors[:, column].mean() if len(donors) else 0
    return imputed


@examples(150)
@given(SEEDS)
def test_the_donors_are_the_true_nearest(seed):
    random = np.random.default_rng(seed)
    columns, share = pick(random, 1, 2, 5, 20), pick(random, 0, 0.1, 0.5, 0.95)
    offset, k = pick(random, 0, 1e7), pick(random, 1, 5, 40, 10**20)
    fitted = with_gaps(random, pick(random, 1, 3, 33, 200), columns, share) + offset
    queries = with_gaps(random, pick(random, 1, 40), columns, pick(random, 0.1, 0.6)) + offset
    weights = pick(random, "uniform", "distance")
    model = KNNImputer(n_neighbors=k, weights=weights, keep_empty_features=True).fit(fitted)
    expected = definition(fitted, queries, k, weights == "distance")
    expected[:, np.isnan(fitted).all(axis=0)] = 0
    assert_allclose(model.transform(queries), expected, rtol=1e-13, atol=1e-13)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("option", ["add_indicator", "keep_empty_features", "copy"])
@pytest.mark.parametrize("missing_values", [np.nan, -9])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_result_is_upstreams(weights, option, missing_values, dtype):
    rows = X.astype(dtype)
    rows[:, 2] = rows[7] = np.nan
    rows[np.isnan(rows)] = missing_values
    parameters = {"weights": weights, option: True, "missing_values": missing_values}
    found = KNNImputer(**parameters).fit_transform(rows)
    expected = sklearn.impute.KNNImputer(**parameters).fit_transform(rows.astype(float))
    assert found.dtype == dtype
    assert_allclose(found, expected, atol=1e-6 if dtype == np.float32 else 1e-9)


def test_donors_at_no_distance_take_all_the_weight():
    rows = np.array([[1, 5], [1, 7], [2, 100], [1, np.nan]])
    assert KNNImputer(weights="distance").fit_transform(rows)[3, 1] == 6


def test_ties_do_not_favour_the_first_rows():
    rows = np.column_stack([np.ones(1000), np.arange(1000.0)])
    assert 300 < KNNImputer(n_neighbors=20).fit(rows).transform([[1, np.nan]])[0, 1] < 700


def test_every_mode_gives_the_same_bits():
    rows = np.asfortranarray(X.round(1))
    expected = KNNImputer(weights="distance").fit_transform(X.round(1))
    for mode in cpu_modes():
        with mode.active():
            assert_array_equal(KNNImputer(weights="distance").fit_transform(rows), expected)


def test_set_output_gives_a_frame():
    frame = pd.DataFrame(X, columns=list("abcdef"), index=np.arange(300)[::-1])
    ours, theirs = (
        kind(add_indicator=True).set_output(transform="pandas").fit(frame).transform(frame)
        for kind in (KNNImputer, sklearn.impute.KNNImputer)
    )
    assert_frame_equal(ours, theirs)


def test_without_a_copy_the_input_is_filled():
    rows = X.copy()
    found = KNNImputer(copy=False).fit_transform(rows)
    assert_array_equal(rows, found)
    assert_allclose(found, sklearn.impute.KNNImputer().fit_transform(X))


@pytest.mark.parametrize(
    ("parameters", "scale", "reason"),
    [({"weights": np.ones_like}, 1, "weights is a callable"), ({}, 1e145, "beyond 1e.140")],
)
def test_what_falls_back(parameters, scale, reason):
    with pytest.raises(OffloadError, match=reason):
        KNNImputer(**parameters).fit_transform(X * scale)
    expected = sklearn.impute.KNNImputer(**parameters).fit_transform(X * scale)
    with config_context(target_offload="auto"):
        assert_array_equal(KNNImputer(**parameters).fit_transform(X * scale), expected)


def test_no_matrix_of_distances_is_made():
    rows = with_gaps(np.random.default_rng(0), 3000, 4, 0.2)
    tracemalloc.start()
    KNNImputer().fit_transform(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * rows.nbytes


def test_values_that_were_filled_in_place_are_no_donors():
    model = KNNImputer(n_neighbors=2, copy=False)
    model.fit_transform(np.array([[0, 10], [1, np.nan], [5, 50]]))
    with config_context(target_offload="auto"):
        assert model.transform([[1.1, np.nan]])[0, 1] == 30
