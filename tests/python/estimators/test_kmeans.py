"""KMeans against scikit-learn and against the float64 oracle."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import cluster as upstream
from sklearn.datasets import load_digits, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

import oracles
from prediction_checks import accelerated
from run_modes import CPU, cpu_modes, each_target, every_mode, small_buffers
from sklearnpatch import OffloadError, profile
from sklearnpatch.cluster import KMeans

each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def fit(mode, X, weights=None, **parameters):
    with mode.active(), profile() as report:
        model = KMeans(**parameters).fit(X, sample_weight=weights)
    assert [call.device for call in report.calls] == [mode.target]
    return model


def overlapping_blobs(rows, columns, dtype=np.float64):
    return make_blobs(rows, columns, centers=12, cluster_std=6, random_state=0)[0].astype(dtype)


def sparse_rows(rows, columns, dtype=np.float64):
    """No two rows tie, since each has an entry in the first column."""
    X = overlapping_blobs(rows, columns, dtype)
    X[:, 1:] *= np.random.default_rng(0).random((rows, columns - 1)) < 0.15
    return sparse.csr_matrix(X)


def random_weights(rows):
    return np.random.default_rng(0).integers(1, 40, rows) / 8


def assert_matches_upstream(mode, X, weights=None, **parameters):
    ours = fit(mode, X, weights, **parameters)
    theirs = upstream.KMeans(**parameters).fit(X, sample_weight=weights)
    assert_array_equal(ours.labels_, theirs.labels_, strict=True)
    assert ours.n_iter_ == theirs.n_iter_
    close = 1e-4 if X.dtype == np.float32 else 1e-10
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=close, strict=True)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=close, abs=close)


def assert_labels_are_nearest(model, X, weights=None):
    labels, inertia = oracles.assign(X, model.cluster_centers_, weights)
    assert_array_equal(model.labels_, labels)
    assert model.inertia_ == pytest.approx(inertia, rel=1e-13, abs=0)


def assert_identical(model, other, message=""):
    assert_array_equal(model.cluster_centers_, other.cluster_centers_, err_msg=message)
    assert_array_equal(model.labels_, other.labels_, err_msg=message)
    assert (model.inertia_, model.n_iter_) == (other.inertia_, other.n_iter_), message


@each_target
@each_dtype
@pytest.mark.parametrize("algorithm", ["lloyd", "elkan"])
@pytest.mark.parametrize(("columns", "k"), [(1, 3), (2, 20), (3, 65), (16, 8), (70, 33), (400, 5)])
def test_matches_upstream_from_the_same_centers(mode, dtype, algorithm, columns, k):
    X = overlapping_blobs(1000, columns, dtype)
    assert_matches_upstream(mode, X, n_clusters=k, init=X[:k], algorithm=algorithm)


def take_random_rows(X, n_clusters, random_state):
    rows = X[random_state.permutation(X.shape[0])[:n_clusters]]
    return rows.toarray() if sparse.issparse(rows) else rows


each_init = pytest.mark.parametrize("init", ["k-means++", "random", take_random_rows])
with_and_without_weights = pytest.mark.parametrize(
    "weights", [None, random_weights(900)], ids=["unweighted", "weighted"]
)


@each_target
@each_init
@with_and_without_weights
@pytest.mark.parametrize("n_init", [1, 3, "auto"])
def test_matches_upstream_from_the_same_seed(mode, init, weights, n_init):
    X = overlapping_blobs(900, 6)
    assert_matches_upstream(
        mode, X, weights, n_clusters=21, init=init, n_init=n_init, random_state=3
    )


@each_init
@with_and_without_weights
def test_csr_matches_upstream(init, weights):
    X = sparse_rows(900, 60)
    assert_matches_upstream(CPU, X, weights, n_clusters=9, init=init, n_init=2, random_state=0)


@each_target
@pytest.mark.parametrize("k", [2, 8, 55, 300])
def test_seeds_match_upstream(mode, k):
    X = overlapping_blobs(3000, 10)
    for seed in range(3):
        start = upstream.kmeans_plusplus(X, k, random_state=seed)[0]
        seeded = fit(mode, X, n_clusters=k, random_state=seed, max_iter=1)
        assert_identical(seeded, fit(mode, X, n_clusters=k, init=start, max_iter=1))


@each_init
def test_consumes_the_generator_as_upstream_does(init):
    X, ours, theirs = overlapping_blobs(200, 3), np.random.RandomState(0), np.random.RandomState(0)
    fit(CPU, X, init=init, n_init=3, random_state=ours)
    upstream.KMeans(init=init, n_init=3, random_state=theirs).fit(X)
    assert ours.random_sample() == theirs.random_sample()


@each_target
@pytest.mark.parametrize(("max_iter", "tol"), [(1, 0), (4, 0), (300, 0), (300, 1e-2), (300, 100)])
def test_stops_when_upstream_does(mode, max_iter, tol):
    X = overlapping_blobs(2000, 4)
    assert_matches_upstream(mode, X, n_clusters=15, random_state=0, max_iter=max_iter, tol=tol)


@each_target
@pytest.mark.parametrize("max_iter", [1, 300])
def test_an_empty_cluster_moves_as_upstream_does(mode, max_iter):
    X = overlapping_blobs(500, 3)
    start = np.vstack([X[:2], [[1e3, 1e3, 1e3]], X[2:4]])
    assert_matches_upstream(
        mode, X, random_weights(500), n_clusters=5, init=start, max_iter=max_iter
    )


@each_target
@each_dtype
@pytest.mark.parametrize(("columns", "k"), [(2, 40), (9, 17), (64, 10)])
def test_follows_the_oracle_through_ties(mode, dtype, columns, k):
    X = load_digits().data[:, -columns - 2 :][:, :columns].astype(dtype)
    centers, iterations = oracles.lloyd(X, X[:k])
    model = fit(mode, X, n_clusters=k, init=X[:k])
    assert model.n_iter_ == iterations
    assert_array_equal(model.cluster_centers_, centers)
    assert_labels_are_nearest(model, X)


def test_inertia_lies_within_upstream_spread_on_float32_data_with_ties():
    X = load_digits().data.astype(np.float32)
    theirs = [upstream.KMeans(10, random_state=seed).fit(X).inertia_ for seed in range(12)]
    ours = [fit(CPU, X, n_clusters=10, random_state=seed).inertia_ for seed in range(12)]
    assert min(theirs) <= np.median(ours) <= max(theirs)


@each_dtype
@pytest.mark.parametrize(
    ("rows", "columns", "k"), [(30_000, 3, 64), (8000, 50, 100), (3000, 150, 171), (2000, 300, 20)]
)
def test_one_result_everywhere(dtype, rows, columns, k):
    X, weights = overlapping_blobs(rows, columns, dtype), np.random.default_rng(0).random(rows)
    parameters = {"n_clusters": k, "random_state": 0, "max_iter": 25}
    first = fit(CPU, X, weights, **parameters)
    assert_labels_are_nearest(first, X, weights.astype(dtype))
    with CPU.active():
        distances, score = first.transform(X[:999]), first.score(X)
    for mode in every_mode():
        model = fit(mode, X, weights, **parameters)
        assert_identical(model, first, str(mode))
        with mode.active():
            assert_array_equal(model.predict(X), first.labels_, err_msg=str(mode))
            assert_array_equal(model.transform(X[:999]), distances, err_msg=str(mode))
            assert model.score(X) == score, mode


@each_dtype
def test_csr_gives_the_dense_result_everywhere(dtype):
    X = sparse_rows(4000, 80, dtype)
    dense = fit(CPU, X.toarray(), n_clusters=20, random_state=0)
    for mode in cpu_modes():
        assert_identical(fit(mode, X, n_clusters=20, random_state=0), dense, str(mode))


def test_row_order_does_not_change_the_centers():
    X = overlapping_blobs(5000, 5)
    forward, backward = (fit(CPU, rows, n_clusters=9, init=X[:9], tol=0) for rows in (X, X[::-1]))
    assert_array_equal(forward.cluster_centers_, backward.cluster_centers_)
    assert forward.inertia_ == backward.inertia_


@each_target
@each_dtype
def test_every_method_matches_upstream(mode, dtype):
    X, fresh = np.split(overlapping_blobs(1000, 7, dtype), 2)
    weights, close = random_weights(500), 1e-4 if dtype == np.float32 else 1e-9
    ours, theirs = (kind(6, init=X[:6]) for kind in (KMeans, upstream.KMeans))
    with mode.active():
        assert_array_equal(ours.fit_predict(X), theirs.fit_predict(X), strict=True)
        assert_allclose(ours.fit_transform(X), theirs.fit_transform(X), close, strict=True)
        for rows in (fresh, fresh[:1], np.asfortranarray(fresh), fresh[::-2]):
            assert_array_equal(ours.predict(rows), theirs.predict(rows), strict=True)
            assert_allclose(ours.transform(rows), theirs.transform(rows), close, strict=True)
            assert_allclose(ours.score(rows), theirs.score(rows), close)
        assert_allclose(*(m.score(fresh, sample_weight=weights) for m in (ours, theirs)), close)


FAR_FROM_THE_ORIGIN = {
    "city": lambda random: random.normal([48.8566, 2.3522], 0.01, (3000, 2)).astype(np.float32),
    "timestamps": lambda random: 1.7e9 + random.uniform(0, 600, (3000, 1)),
    "noise": lambda random: (random.standard_normal((3000, 20)) + 1000).astype(np.float32),
}


@each_target
@pytest.mark.parametrize("kind", FAR_FROM_THE_ORIGIN)
def test_data_far_from_the_origin(mode, kind):
    X = FAR_FROM_THE_ORIGIN[kind](np.random.default_rng(0))
    model = fit(mode, X, n_clusters=12, random_state=0)
    assert_labels_are_nearest(model, X)
    with mode.active():
        assert_array_equal(model.predict(X), model.labels_)


@each_target
def test_a_tiny_inertia_is_not_lost(mode):
    X = np.array([[-1.0001], [-0.9999], [0.9999], [1.0001]], np.float32)
    assert fit(mode, X, n_clusters=2, random_state=0).inertia_ == pytest.approx(4e-8, rel=1e-3)


@each_target
def test_huge_rows_are_at_distance_zero_from_themselves(mode):
    X = np.random.default_rng(0).standard_normal((5000, 20), np.float32)
    X[[17, 4000]] *= 1e4
    model = fit(mode, X, n_clusters=8, random_state=0)
    assert_labels_are_nearest(model, X)
    with mode.active():
        assert_array_equal(model.transform(X[[17, 4000]]).min(axis=1), 0)


@each_target
def test_an_outlier_that_passes_through_a_cluster_leaves_no_trace(mode):
    X = np.array([[1e-3], [2e-3], [6e-3], [1e30], [1.2e30]])
    model = fit(mode, X, n_clusters=2, init=np.array([[1e30], [1.1e30]]), tol=0)
    assert_allclose(model.cluster_centers_, [[3e-3], [1.1e30]], rtol=1e-15)


@each_target
@pytest.mark.parametrize("k", [5, 50])
def test_integer_columns_with_many_repeats(mode, k):
    X = np.random.default_rng(0).poisson(1, (2000, 4))
    assert_labels_are_nearest(fit(mode, X, n_clusters=k, random_state=0), X)


@each_target
@pytest.mark.parametrize(
    ("rows", "k"), [(n, k) for n in (6, 255, 256, 257) for k in (1, 64, 65, n) if k <= n]
)
def test_sizes_at_tile_boundaries(mode, rows, k):
    X = overlapping_blobs(rows, 5)
    assert_matches_upstream(mode, X, n_clusters=k, init="random", n_init=1, random_state=0)


@each_target
@pytest.mark.parametrize("k", [1, 40])
def test_one_cluster_or_one_for_each_row(mode, k):
    X = overlapping_blobs(40, 3)
    ours = fit(mode, X, n_clusters=k, random_state=0)
    theirs = upstream.KMeans(k, random_state=0).fit(X)
    # The last seeds tie, so the clusters' order may differ.
    assert_allclose(ours.cluster_centers_[ours.labels_], theirs.cluster_centers_[theirs.labels_])
    assert ours.n_iter_ == theirs.n_iter_


@each_target
@pytest.mark.parametrize("distinct", [1, 3])
def test_fewer_distinct_rows_than_clusters(mode, distinct):
    X = np.array([[0.0, 1], [4, 0], [2, 8]])[:distinct].repeat(8, axis=0)
    with pytest.warns(ConvergenceWarning) as our_warnings:
        ours = fit(mode, X, n_clusters=5, random_state=0)
    with pytest.warns(ConvergenceWarning) as their_warnings:
        theirs = upstream.KMeans(5, random_state=0).fit(X)
    assert [str(w.message) for w in our_warnings] == [str(w.message) for w in their_warnings]
    assert_array_equal(ours.labels_, theirs.labels_)
    assert (ours.n_iter_, ours.inertia_) == (theirs.n_iter_, 0)


@each_target
@pytest.mark.parametrize("components", [1, 3])
def test_gaussian_mixture_starts_from_upstream_clusters(mode, components):
    X = overlapping_blobs(300, 2)
    theirs = GaussianMixture(components, random_state=0).fit(X)
    with accelerated(mode) as report:
        ours = GaussianMixture(components, random_state=0).fit(X)
    assert [call.device for call in report.calls] == [mode.target]
    assert_allclose(ours.means_, theirs.means_)
    assert ours.n_iter_ == theirs.n_iter_


@each_target
def test_a_small_weighted_example_with_a_known_answer(mode):
    X = np.outer([0, 1, 2, 10, 11, 12], [1.0, 1.0])
    model = fit(mode, X, [1, 1, 1, 2, 2, 2], n_clusters=2, init=X[[1, 4]])
    assert model.inertia_ == 12
    with mode.active():
        assert_allclose(model.transform([[0, 0]]), [[1.41421, 15.55635]], atol=1e-5)


@pytest.mark.parametrize("order", ["sorted", "reversed", "equal"])
def test_half_a_million_rows_in_a_worst_case_order(order):
    steps = np.arange(500_000.0)
    X = np.outer({"sorted": steps, "reversed": steps[::-1], "equal": 0 * steps}[order], [2, 3, 6])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = fit(CPU, X, n_clusters=4, random_state=0)
    assert_labels_are_nearest(model, X)


@pytest.mark.parametrize(
    ("rows", "columns", "k", "largest_buffer"),
    [
        (3000, 100, 10, 200_000),
        (600, 100, 480, 200_000),
        pytest.param(250_000, 100, 20, 16_000_000, marks=pytest.mark.slow),
    ],
)
def test_input_larger_than_the_devices_largest_buffer(rows, columns, k, largest_buffer):
    X, mode = overlapping_blobs(rows, columns, np.float32), small_buffers(largest_buffer)
    parameters = {"n_clusters": k, "random_state": 0, "max_iter": 10}
    tiled = fit(mode, X, **parameters)
    assert_identical(tiled, fit(CPU, X, **parameters))
    with mode.active():
        assert_array_equal(tiled.predict(X), tiled.labels_)


def test_centers_larger_than_the_devices_largest_buffer_are_refused():
    X = overlapping_blobs(600, 100, np.float32)
    with pytest.raises(OffloadError, match="the centres need a buffer of 224000 bytes"):
        fit(small_buffers(200_000), X, n_clusters=550)


@pytest.mark.slow
def test_more_elements_than_fit_in_int32(tmp_path):
    columns = 64
    rows = 2**31 // columns + 1000
    X = np.memmap(tmp_path / "mostly_holes", np.float32, "w+", shape=(rows, columns))
    X[-2:] = [[9], [11]]
    start = np.repeat([[1], [8]], columns, axis=1).astype(np.float32)
    model = fit(CPU, X, n_clusters=2, init=start, max_iter=1)
    assert_array_equal(model.cluster_centers_, np.repeat([[0], [10]], columns, axis=1))
    assert_array_equal(np.flatnonzero(model.labels_), [rows - 2, rows - 1])
    assert model.inertia_ == 2 * columns
    with CPU.active():
        assert_array_equal(model.transform(X)[-3:], [[0, 80], [72, 8], [88, 8]])
