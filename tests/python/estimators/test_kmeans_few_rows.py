"""Predictions for a few rows take their own path, and must equal those for many rows."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import KMeans

from run_modes import Mode
from sklearnpatch import config_context
from sklearnpatch.cluster import KMeans as AcceleratedKMeans


def with_centres(centres, kind=AcceleratedKMeans):
    model = kind(1, n_init=1).fit(np.zeros((1, centres.shape[1]), centres.dtype))
    model.cluster_centers_ = centres
    return model


def squared_distances(X, centres):
    rows = X.toarray() if sp.issparse(X) else X
    return np.square(rows[:, None].astype(float) - centres).sum(axis=2)


def draw_problem(seed, dtype, kind, clusters, columns):
    generator = np.random.default_rng(seed)
    values = generator.normal(size=(clusters + 9, columns))
    if kind == "tied":
        values = np.rint(values)
    elif kind == "close":
        values = values[0] + values * 4 * np.finfo(dtype).eps
    elif kind == "tiny":
        values *= np.sqrt(np.finfo(dtype).smallest_subnormal)
    elif kind == "huge":
        values *= 1e19 if dtype == np.float32 else 1e55
    values[:, generator.random(columns) < 0.5] = 0
    if kind == "timestamp":
        values[:, 0] += 1.7e9
    centres, X = values[:clusters].astype(dtype), values[clusters:].astype(dtype)
    centres[-1] = X[0] = centres[0]
    X[1, 1:] *= generator.random(columns - 1) < 0.5
    return centres, X


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 99),
    dtype=st.sampled_from([np.float32, np.float64]),
    kind=st.sampled_from(["normal", "tied", "close", "tiny", "huge", "timestamp"]),
    clusters=st.sampled_from([1, 3, 37, 150]),
    columns=st.sampled_from([1, 3, 7, 19, 70, 1027]),
    sparse=st.booleans(),
    threads=st.sampled_from([1, 3]),
)
def test_few_rows_match_many_rows_to_the_bit(seed, dtype, kind, clusters, columns, sparse, threads):
    centres, X = draw_problem(seed, dtype, kind, clusters, columns)
    model, many = with_centres(centres), np.tile(X, (25, 1))
    many = sp.csr_array(many) if sparse else many
    with Mode("cpu", {"ACCEL_NUM_THREADS": str(threads)}).active():
        labels, distances = model.predict(many), model.transform(many)
        for count in (1, 2, 9):
            rows = many[:count]
            np.testing.assert_array_equal(model.predict(rows), labels[:count])
            np.testing.assert_array_equal(model.transform(rows), distances[:count])
            assert model.score(rows) == model.score(many, sample_weight=np.arange(225) < count)
    squares = squared_distances(X, centres)
    np.testing.assert_allclose(
        squares[np.arange(9), labels[:9]], squares.min(axis=1), rtol=1e-8, atol=1e-300
    )
    if kind == "tied":
        np.testing.assert_array_equal(labels[:9], squares.argmin(axis=1))


@pytest.mark.parametrize("centre_type", [np.float32, np.float64])
@pytest.mark.parametrize("row_type", [np.float32, np.float64])
def test_dense_distances_add_columns_in_order(row_type, centre_type):
    generator = np.random.default_rng(0)
    centres = generator.normal(size=(19, 601)).astype(centre_type)[::-1]
    X = generator.normal(size=(7, 601)).astype(row_type)
    sums = np.square(X[:, None].astype(float) - centres).cumsum(axis=2)[..., -1]
    with config_context(target_offload="cpu"):
        found = with_centres(centres).transform(X)
    np.testing.assert_array_equal(found, np.sqrt(sums).astype(np.result_type(X, centres)))


@pytest.mark.parametrize("low", [1, 1 + 2**-23])
def test_a_distance_halfway_between_two_float32_values_rounds_to_even(low):
    X, centres = np.zeros((2, 1, 64), np.float32)
    X[0, 5], centres[0, 5] = low, -(2**-24)
    with config_context(target_offload="cpu"):
        assert with_centres(centres).transform(X).item() == np.float32(low + 2**-24)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sparse", [False, True])
def test_wide_centres_give_upstream_results_and_may_change_between_calls(dtype, sparse):
    generator = np.random.default_rng(1)
    centres = sp.random(11, 2**14, 0.01, dtype=dtype, rng=generator).toarray()
    X = centres[generator.integers(11, size=70)] * dtype(0.9)
    X = sp.csr_array(X) if sparse else X
    ours, upstream = with_centres(centres), with_centres(centres, KMeans)
    attributes = set(vars(ours))
    for step in range(3):
        with config_context(target_offload="cpu"):
            np.testing.assert_array_equal(ours.predict(X), upstream.predict(X))
            np.testing.assert_allclose(ours.transform(X[:3]), upstream.transform(X[:3]), rtol=1e-4)
            assert ours.score(X) == pytest.approx(upstream.score(X), rel=1e-2)
        if step == 0:
            centres[:] = np.roll(centres, 1, axis=0) * 2
        else:
            ours.cluster_centers_ = upstream.cluster_centers_ = centres[::-1].copy()
    assert set(vars(ours)) == attributes


@pytest.mark.parametrize(("value", "words"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("method", ["predict", "score", "transform"])
@pytest.mark.parametrize("sparse", [False, True])
def test_a_centre_that_is_not_finite_is_an_error(sparse, method, value, words):
    centres, X = np.ones((40, 21), np.float32), np.eye(1, 21, dtype=np.float32)
    centres[38, 20] = value
    with config_context(target_offload="cpu"), pytest.raises(ValueError, match=words):
        getattr(with_centres(centres), method)(sp.csr_array(X) if sparse else X)
