"""DBSCAN on rows too far apart for float32, where it closes the gaps in their columns."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import oracles
from awkward_data import SEEDS, examples
from run_modes import CPU, TARGETS, every_mode, small_buffers
from sklearnpatch.cluster import DBSCAN

CLOSED = "closed the gaps"
LARGEST = np.finfo(float).max
METRICS = [
    ("euclidean", None),
    ("manhattan", None),
    ("chebyshev", None),
    ("minkowski", 1.5),
    ("minkowski", 3),
]


def noise(rows=900, columns=3):
    return np.random.default_rng(0).standard_normal((rows, columns))


def with_codes(X, codes, columns=(0,)):
    random = np.random.default_rng(1)
    for column in columns:
        X[:, column] = random.choice(codes, len(X))
    return X


def with_sentinels(X, sentinel):
    X[:, :2][np.random.default_rng(1).random((len(X), 2)) < 0.4] = sentinel
    return X


def bursts_of_timestamps():
    X = noise()
    X[:, 0] += np.random.default_rng(1).choice([0, 1.6e12, 1.7e12, 1.8e12], len(X))
    return X


def assert_matches_oracle(modes, X, eps, min_samples=4, **parameters):
    with np.errstate(over="ignore"):
        labels, cores = oracles.dbscan(X, eps, min_samples, **parameters)
    for mode in modes:
        with mode.active():
            model = DBSCAN(eps, min_samples=min_samples, n_jobs=-1, **parameters).fit(X)
        assert_array_equal(model.core_sample_indices_, cores, err_msg=str(mode))
        assert_array_equal(model.labels_, labels, err_msg=str(mode))
    return labels


TABLES = {
    "three groups": with_codes(noise(), [0, 1e7, 2e7]),
    "float32 groups": with_codes(noise(), [0, 1e7, 2e7]).astype(np.float32),
    "groups at every scale": with_codes(noise(), [-1e100, -1e15, 0, 1e15, 1e15 + 0.125, 1e30]),
    "codes in two columns": with_codes(noise(columns=4), [0, 1e9], (0, 3)),
    "sentinels": with_sentinels(noise(), -9_999_999_999),
    "timestamps": bursts_of_timestamps(),
}


@pytest.mark.parametrize(("metric", "p"), METRICS)
@pytest.mark.parametrize("table", TABLES)
def test_far_apart_rows(table, metric, p, debug_log):
    modes = every_mode() if metric == "euclidean" else TARGETS
    eps = 0.4 if table == "timestamps" else 0.15
    labels = assert_matches_oracle(modes, TABLES[table], eps, metric=metric, p=p)
    assert labels.min() == -1
    assert labels.max() > 2
    assert debug_log.text.count(CLOSED) == len(modes)


def test_gaps_too_long_for_float64(debug_log):
    X = with_codes(noise(), [-LARGEST, LARGEST])
    assert assert_matches_oracle(TARGETS, X, 0.15).max() > 2
    assert CLOSED in debug_log.text


def test_wide_rows_keep_their_projection(debug_log):
    X = with_sentinels(noise(2100, 3) @ noise(3, 64), -999_999)
    assert assert_matches_oracle([*TARGETS, small_buffers(100_000)], X, 2.5).max() > 2
    assert debug_log.text.count(CLOSED) == debug_log.text.count("principal directions") == 3


def test_copies_of_a_few_rows_that_float32_confuses(debug_log):
    X = np.repeat([[0, 0], [1e12, 0], [1e12, 3], [1e12 + 3, 0]], [1024, 320, 320, 320], axis=0)
    assert assert_matches_oracle(TARGETS, X, 1).max() == 3
    assert CLOSED in debug_log.text


@pytest.mark.parametrize(
    ("X", "eps"),
    [
        (noise(), 0.2),
        (noise(), 1e-9),
        (noise() + 1e9, 0.2),
        (np.vstack([noise(), [[1e15] * 3]]), 0.2),
        (noise(10).repeat(100, axis=0), 1e-9),
    ],
    ids=["plain", "tiny eps", "shifted", "one outlier", "copies"],
)
def test_columns_are_not_sorted_where_the_filter_works(X, eps, debug_log):
    assert_matches_oracle([CPU], X, eps)
    assert CLOSED not in debug_log.text


@examples(60)
@given(
    SEEDS,
    st.integers(1, 4),
    st.sampled_from(["euclidean", "manhattan", "chebyshev"]),
    st.sampled_from([2.0**-400, 2.0**-20, 1, 2.0**300]),
    st.sampled_from([0, -1, 1]),
)
def test_gaps_of_about_eps_and_twice_eps(seed, columns, metric, unit, side):
    """Each column's steps are exact, and many are 1 or 2 times eps, to within an ulp."""
    random = np.random.default_rng(seed)
    steps = random.choice([1, 2, 4, 4, 5, 8, 9, 2.0**45], (columns, int(600 ** (1 / columns)) + 2))
    steps[:, steps.shape[1] // 2] = 2.0**45
    X = np.column_stack([random.choice(each.cumsum() - 2.0**45, 600) for each in steps]) * unit
    eps = float(np.nextafter(4 * unit, (4 + side) * unit))
    assert_matches_oracle(TARGETS, X, eps, min_samples=int(random.integers(2, 6)), metric=metric)
