"""DBSCAN against scikit-learn and against the float64 oracle."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import cluster as upstream
from sklearn.datasets import load_digits, make_blobs, make_moons

import oracles
from run_modes import CPU, TARGETS, each_target, every_mode, small_buffers
from sklearnpatch import OffloadError, profile
from sklearnpatch.cluster import DBSCAN

each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def fit(mode, X, weights=None, **parameters):
    with mode.active(), profile() as report:
        model = DBSCAN(n_jobs=-1, **parameters).fit(X, sample_weight=weights)
    assert [call.device for call in report.calls] == [mode.target]
    return model


def assert_result(modes, expected, X, weights=None, **parameters):
    for mode in modes:
        model = fit(mode, X, weights, **parameters)
        assert_array_equal(model.core_sample_indices_, expected[1], err_msg=str(mode))
        assert_array_equal(model.labels_, expected[0], err_msg=str(mode))


def assert_matches_oracle(X, weights=None, **parameters):
    expected = oracles.dbscan(X, weights=weights, **parameters)
    assert_result(every_mode(), expected, X, weights, **parameters)
    return expected[0]


def upstream_result(X, weights=None, **parameters):
    algorithm = "brute" if parameters.get("metric") == "cosine" else "ball_tree"
    model = upstream.DBSCAN(algorithm=algorithm, **parameters).fit(X, sample_weight=weights)
    return model.labels_, model.core_sample_indices_


def assert_matches_upstream_and_oracle(X, weights=None, **parameters):
    labels = assert_matches_oracle(X, weights, **parameters)
    assert_array_equal(labels, upstream_result(X, weights, **parameters)[0])
    assert labels.min() == -1, "the data must have noise"
    assert labels.max() > 0, "the data must have several clusters"


def typical_eps(X, metric="euclidean", p=None):
    """An eps that makes about half of the rows core, and is no pair's distance."""
    distances = oracles.reduced_distances(X, metric, p)
    reduced = 1.0001 * np.median(np.sort(distances, axis=1)[:, 4])
    if metric == "haversine":
        return 2 * np.arcsin(np.sqrt(reduced))
    return reduced ** (1 / (2 if metric == "euclidean" else p or 1))


@each_dtype
@pytest.mark.parametrize("columns", [1, 2, 3, 4, 8, 16, 33, 150])
def test_matches_upstream_at_every_width(columns, dtype):
    X = make_blobs(700, columns, centers=7, random_state=columns)[0].astype(dtype)
    assert_matches_upstream_and_oracle(X, eps=typical_eps(X))


@each_dtype
@pytest.mark.parametrize("columns", [2, 3, 24])
@pytest.mark.parametrize(
    ("metric", "p"),
    [
        ("manhattan", None),
        ("chebyshev", None),
        ("minkowski", 1),
        ("minkowski", 1.5),
        ("minkowski", 3),
        ("cosine", None),
    ],
)
def test_matches_upstream_under_every_metric(metric, p, columns, dtype):
    X = make_blobs(400, columns, centers=5, random_state=1)[0].astype(dtype)
    eps = typical_eps(X, metric, p)
    labels = assert_matches_oracle(X, eps=eps, metric=metric, p=p)
    # scikit-learn computes cosines in X's own type.
    assert_array_equal(labels, upstream_result(X.astype(float), eps=eps, metric=metric, p=p)[0])


@pytest.mark.parametrize("lowest", [0, -4])
@pytest.mark.parametrize("columns", [2, 10, 100])
def test_matches_upstream_with_weights(columns, lowest):
    X = make_blobs(500, columns, centers=5, random_state=2)[0]
    weights = np.random.default_rng(0).integers(lowest, 9, len(X)) / 4
    assert_matches_upstream_and_oracle(X, weights, eps=typical_eps(X))


def test_matches_upstream_on_digits_where_pairs_lie_at_exactly_eps():
    X = load_digits().data
    assert (oracles.squared_distances(X[:300], X) == 20**2).any()
    assert_matches_upstream_and_oracle(X, eps=20)


@pytest.mark.parametrize(
    ("X", "eps"),
    [
        (make_moons(30_000, noise=0.1, random_state=0)[0], 0.02),
        (make_blobs(20_000, 3, centers=20, random_state=0)[0].round(1), 0.4),
        (make_blobs(8000, 16, centers=20, random_state=0)[0].astype(np.float32), 3.5),
    ],
    ids=["2d", "3d-rounded", "16d"],
)
def test_matches_upstream_on_enough_rows_to_keep_threads_busy(X, eps):
    expected = upstream_result(X, eps=eps, min_samples=10)
    assert_result(every_mode(), expected, X, eps=eps, min_samples=10)


@each_target
@each_dtype
def test_fitted_attributes_match_upstream(mode, dtype):
    X = np.array([[1, 2], [2, 2], [2, 3], [8, 7], [8, 8], [25, 80]], dtype)
    for min_samples in (2, 7):
        ours = fit(mode, X, eps=3, min_samples=min_samples)
        theirs = upstream.DBSCAN(eps=3, min_samples=min_samples).fit(X)
        for name in ("labels_", "core_sample_indices_", "components_"):
            assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)


def test_a_border_row_joins_the_lowest_adjacent_cluster_even_if_it_is_farther():
    X = np.array([[0.0], [1.0], [1.5], [1.6], [1.7], [-0.6], [-1.2], [-1.3], [-1.4]])
    assert list(assert_matches_oracle(X, eps=1, min_samples=4)) == [0] * 5 + [1] * 4


@pytest.mark.parametrize(
    ("metric", "p", "far", "eps"),
    [
        ("euclidean", None, [2, 3, 6], 7),
        ("manhattan", None, [2, 3, 6], 11),
        ("chebyshev", None, [2, 3, 6], 6),
        ("minkowski", 3, [3, 4, 5], 6),
    ],
)
def test_rows_at_exactly_eps_are_neighbors(metric, p, far, eps):
    X = np.array([[0, 0, 0], far], np.float32) + 1000
    parameters = {"min_samples": 2, "metric": metric, "p": p}
    assert list(assert_matches_oracle(X, eps=eps, **parameters)) == [0, 0]
    assert list(assert_matches_oracle(X, eps=np.nextafter(eps, 0), **parameters)) == [-1, -1]


@pytest.mark.parametrize(
    ("weights", "label"),
    [([0.1] * 10, 0), ([1e30, 1, -1e30], 0), ([1, -1e-10], -1), ([5, 5, -9.5], -1)],
)
def test_weights_are_summed_exactly(weights, label):
    X = np.zeros((len(weights), 2))
    assert set(assert_matches_oracle(X, np.array(weights), eps=1, min_samples=1)) == {label}


def test_signed_weights_whose_sums_could_overflow_are_refused():
    with CPU.active(), pytest.raises(OffloadError, match="weights"):
        DBSCAN().fit(np.zeros((3, 2)), sample_weight=[1e308, 1, -1e308])


def test_cosine_puts_zero_rows_at_distance_one_and_equal_rows_at_zero():
    X = np.array([[0, 0, 0], [0, 0, 0], [0.1, 0.7, 0.3], [0.1, 0.7, 0.3], [-1, -1, -1]])
    parameters = {"min_samples": 2, "metric": "cosine"}
    assert list(assert_matches_oracle(X, eps=1e-300, **parameters)) == [-1, -1, 0, 0, -1]
    assert list(assert_matches_oracle(X, eps=0.99, **parameters)) == [-1, -1, 0, 0, -1]
    assert list(assert_matches_oracle(X, eps=1, **parameters)) == [0] * 5


def test_haversine_joins_rows_across_the_date_line_and_the_pole():
    X = np.radians([[10, 179.9], [10, -179.9], [89.9, 0], [89.9, 180], [10, 0]])
    parameters = {"min_samples": 2, "metric": "haversine"}
    assert list(assert_matches_oracle(X, eps=np.radians(0.3), **parameters)) == [0, 0, 1, 1, -1]
    for eps in (np.pi, 2 * np.pi):
        assert set(assert_matches_oracle(X, eps=eps, metric="haversine")) == {0}


@pytest.mark.parametrize("metric", ["euclidean", "haversine"])
def test_float32_coordinates_in_one_city(metric):
    degrees = np.random.default_rng(0).normal([48.8566, 2.3522], 0.01, (1500, 2))
    X, eps = (np.radians(degrees), np.radians(0.001)) if metric == "haversine" else (degrees, 0.001)
    assert_matches_upstream_and_oracle(X.astype(np.float32), eps=eps, metric=metric)


def test_float64_timestamps():
    X = 1.7e9 + np.random.default_rng(0).uniform(0, 600, (1500, 1))
    assert_matches_upstream_and_oracle(X, eps=0.75)


def test_float32_noise_far_from_the_origin():
    X = (np.random.default_rng(0).standard_normal((1500, 20)) + 1000).astype(np.float32)
    assert_matches_upstream_and_oracle(X, eps=3.3, min_samples=3)


def test_neighbors_that_float32_cannot_tell_apart():
    X = np.array([[1e8], [1e8 + 1], [1e8 + 3]])
    assert list(assert_matches_oracle(X, eps=1, min_samples=2)) == [0, 0, -1]
    assert list(assert_matches_oracle(X, eps=2, min_samples=2)) == [0, 0, 0]


def test_huge_rows_are_their_own_neighbors_and_cost_the_others_nothing():
    X = np.random.default_rng(0).standard_normal((5000, 20), np.float32)
    X[[17, 4000]] *= 1e4
    each_alone = np.arange(len(X)), np.arange(len(X))
    assert_result(TARGETS, each_alone, X, eps=1e-3, min_samples=1)
    assert_result(TARGETS, oracles.dbscan(X, eps=3.2), X, eps=3.2)


@pytest.mark.parametrize("min_samples", [5, 50])
def test_integer_columns_with_many_repeats(min_samples):
    X = np.random.default_rng(0).poisson(1, (2000, 4))
    assert set(assert_matches_oracle(X, eps=1, min_samples=min_samples)) >= {-1, 0}


@pytest.mark.parametrize("rows", [6, 255, 256, 257])
def test_counts_at_tile_boundaries(rows):
    X = np.random.default_rng(rows).standard_normal((rows, 12))
    for min_samples in (1, 64, 65):
        assert_matches_oracle(X, eps=4.2, min_samples=min_samples)
    assert set(assert_matches_oracle(X, eps=100, min_samples=rows)) == {0}
    assert set(assert_matches_oracle(X, eps=100, min_samples=rows + 1)) == {-1}


@pytest.mark.parametrize("order", ["sorted", "reversed", "equal"])
def test_half_a_million_rows_in_a_worst_case_order(order):
    steps = np.arange(500_000.0)
    X = np.outer({"sorted": steps, "reversed": steps[::-1], "equal": 0 * steps}[order], [2, 3, 6])
    model = fit(CPU, X, eps=7, min_samples=3)
    assert not model.labels_.any()
    assert len(model.core_sample_indices_) == len(X) - (0 if order == "equal" else 2)


@each_target
def test_a_long_shuffled_chain_is_one_cluster(mode):
    X = np.outer(np.random.default_rng(0).permutation(100_000), [1.0, 0.0])
    assert not fit(mode, X, eps=1, min_samples=3).labels_.any()


def test_memory_does_not_grow_with_the_number_of_neighbors(peak_growth):
    setup = """
        import numpy as np
        from sklearnpatch.cluster import DBSCAN

        X = np.random.default_rng(0).normal(0, 15, (12 * 15_000, 2))
        X += 1000 * np.arange(12).repeat(15_000)[:, None]
    """
    work = "assert DBSCAN(eps=40, min_samples=10).fit_predict(X).max() + 1 == 12"
    assert peak_growth(setup, work, ACCEL_TARGET="cpu") < 100e6


@pytest.mark.parametrize(
    ("rows", "columns", "largest_buffer"),
    [
        (3000, 100, 200_000),
        (40_000, 2, 100_000),
        pytest.param(32_000, 800, 16_000_000, marks=pytest.mark.slow),
    ],
)
def test_input_larger_than_the_devices_largest_buffer(rows, columns, largest_buffer):
    X = make_blobs(rows, columns, centers=40, random_state=0)[0].astype(np.float32)
    eps = {2: 0.1, 100: 12, 800: 37}[columns]
    whole = fit(CPU, X, eps=eps)
    assert 0 < len(whole.core_sample_indices_) < rows
    expected = whole.labels_, whole.core_sample_indices_
    assert_result([small_buffers(largest_buffer)], expected, X, eps=eps)
