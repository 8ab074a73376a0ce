"""KMeans on rows and centres too far apart for one float32 origin."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import oracles
from awkward_data import SEEDS, examples
from run_modes import CPU, ON_DEVICE, cpu_modes
from sklearnpatch.cluster import KMeans

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

CELLS = "cells of far-off centres"
each_width = pytest.mark.parametrize("columns", [3, 14, 70])


def noise(rows, columns):
    return np.random.default_rng(rows).standard_normal((rows, columns))


def grouped(rows, columns, kind):
    X, random = noise(rows, columns), np.random.default_rng(0)
    if kind == "codes":
        X[:, 0] = 1e7 * random.integers(3, size=rows)
    else:
        X[:, :2][random.random((rows, 2)) < 0.4] = -999_999
    return X


def assert_predicts_the_nearest(centers, X, modes):
    expected = oracles.assign(X, centers)[0]
    with CPU.active():
        model = KMeans(len(centers), init=centers, max_iter=1).fit(centers)
    model.cluster_centers_ = centers
    for mode in modes:
        with mode.active():
            assert_array_equal(model.predict(X), expected, err_msg=str(mode))


@each_width
@pytest.mark.parametrize("kind", ["codes", "sentinels"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_fit_on_far_apart_groups(columns, kind, dtype, debug_log):
    X = grouped(2100, columns, kind).astype(dtype)
    parameters = {"n_clusters": 40, "init": X[:40], "max_iter": 6, "tol": 0}
    with ON_DEVICE.active():  # It has neither cells nor bounds.
        expected = KMeans(**parameters).fit(X)
    assert_array_equal(expected.labels_, oracles.assign(X, expected.cluster_centers_)[0])
    for mode in cpu_modes():
        with mode.active():
            model = KMeans(**parameters).fit(X)
        assert_array_equal(model.cluster_centers_, expected.cluster_centers_, err_msg=str(mode))
        assert_array_equal(model.labels_, expected.labels_, err_msg=str(mode))
    assert CELLS in debug_log.text


def test_a_fit_uses_bounds_again_once_the_centres_separate(debug_log):
    X = noise(2100, 30)
    X[:, 0] *= 1e3
    start = X[:24] * 1e-3
    start[:, 0] += 1e3
    centers, iterations = oracles.lloyd(X, start, max_iter=8, tol=0)
    with CPU.active():
        model = KMeans(24, init=start, max_iter=8, tol=0).fit(X)
    assert 0 < debug_log.text.count(CELLS) < iterations
    assert_array_equal(model.labels_, oracles.assign(X, centers)[0])


@each_width
@pytest.mark.parametrize("far", [1e3, 1e6, 1e10, 1e15, 1e17, 1e40])
@pytest.mark.parametrize("where", [np.s_[:], np.s_[:, 0], np.s_[::5, 1]], ids=str)
def test_far_queries(columns, far, where):
    """From about 1e15, the rounding of the float64 definition decides."""
    X = noise(600, columns)
    X[where] -= far
    assert_predicts_the_nearest(noise(50, columns), X, cpu_modes())


@each_width
def test_ordinary_data_needs_no_cells(columns, debug_log):
    with CPU.active():
        KMeans(40, max_iter=5, random_state=0).fit(noise(2100, columns) + 1e6)
    assert CELLS not in debug_log.text


@examples(60)
@given(
    SEEDS,
    st.sampled_from([1, 2, 5, 12, 13, 40]),
    st.integers(2, 90),
    st.sampled_from([1, 2, 5, 40]),
    st.sampled_from([64, 2.0**12, 2.0**24, 2.0**50]),
    st.sampled_from([2.0**-500, 2.0**-30, 1, 2.0**200]),
)
def test_ties_within_and_between_groups(seed, columns, clusters, groups, spacing, unit):
    """All values lie on a grid, and a fifth of the rows lie halfway between two groups."""
    random = np.random.default_rng(seed)
    group_origins = spacing * random.integers(-2, 3, (groups, columns))
    group_origins[:, random.integers(1, columns + 1) :] = 0
    centers = random.choice(group_origins, clusters) + random.integers(-2, 3, (clusters, columns))
    X = random.choice(group_origins, 1500)
    X[::5] = (X[::5] + X[1::5]) / 2
    X += random.integers(-2, 3, X.shape)
    assert_predicts_the_nearest(centers * unit, X * unit, cpu_modes())
