"""k-means on a device gives the CPU's bits, with few waits and little copying."""

import re

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_blobs

from device_checks import device_counts
from run_modes import CPU, GPU_KERNELS, needs_short_launches, small_buffers, small_memory
from sklearnpatch.cluster import BisectingKMeans, KMeans, MiniBatchKMeans

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def results(model, mode, X, weights):
    with mode.active():
        fitted = clone(model).fit(X, sample_weight=weights)
        return (
            fitted.cluster_centers_.tobytes(),
            fitted.labels_,
            fitted.inertia_,
            getattr(fitted, "n_iter_", 0),
            fitted.predict(X[::-2]),
            fitted.score(X, sample_weight=weights),
        )


def assert_same_bits(model, X, weights=None, mode=GPU_KERNELS):
    expected = results(model, CPU, X, weights)
    for found, wanted in zip(results(model, mode, X, weights), expected, strict=True):
        assert_array_equal(found, wanted, strict=True)


def blobs(rows, columns, dtype=np.float64):
    return make_blobs(rows, columns, centers=7, cluster_std=6, random_state=0)[0].astype(dtype)


def with_sentinel(X, random):
    X[random.random(len(X)) < 0.5, 0] = -999_999_999
    return X


def spread(X, random, decades):
    return X * 10 ** random.uniform(-decades, decades / 3, X.shape)


KINDS = {
    "plain": lambda X, random, info: X,
    "tied": lambda X, random, info: np.round(X / 8),
    "repeated": lambda X, random, info: X[random.integers(min(9, len(X)), size=len(X))],
    "sentinel": lambda X, random, info: with_sentinel(X, random),
    "spread": lambda X, random, info: spread(X, random, info.maxexp / 4),
    "subnormal": lambda X, random, info: X * 50 * float(info.smallest_subnormal),
    "underflowing": lambda X, random, info: X * float(info.smallest_subnormal) ** 0.5,
    "huge": lambda X, random, info: X * min(float(info.max) / 100, 1e120),
}


def random_case(kind, seed):
    random = np.random.default_rng([seed, list(KINDS).index(kind)])
    dtype = (np.float32, np.float64)[seed % 2]
    rows = int(random.choice([3, 130, 700, 1500]))
    X = blobs(rows, int(random.choice([1, 3, 8, 18, 67])))
    X = KINDS[kind](X, random, np.finfo(dtype)).astype(dtype)
    weights = [None, random.integers(3, size=rows) * 1.0, 10 ** random.uniform(-9, 9, rows)][
        seed % 3
    ]
    if weights is not None:
        weights[0] = 1
    model = KMeans(
        min(rows, int(random.choice([1, 2, 17, 70]))),
        n_init=int(random.integers(1, 3)),
        max_iter=int(random.choice([1, 3, 25])),
        tol=random.choice([0, 1e-4, 0.1]),
        random_state=seed,
    )
    return model, X, weights


@pytest.mark.parametrize("kind", KINDS)
def test_random_cases(kind):
    for seed in range(6):
        assert_same_bits(*random_case(kind, seed))


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_many_random_cases(kind):
    for seed in range(6, 60):
        assert_same_bits(*random_case(kind, seed))


@pytest.mark.parametrize("kind", ["plain", "sentinel", "repeated"])
@pytest.mark.parametrize(
    ("mode", "is_streamed"),
    [(small_buffers(30_000), False), (small_memory(330_000), False), (small_memory(120_000), True)],
    ids=["pages", "normalized again", "streamed"],
)
def test_rows_in_pages(mode, is_streamed, kind, debug_log):
    random = np.random.default_rng(0)
    X = KINDS[kind](blobs(1200, 20), random, None)
    assert_same_bits(KMeans(12, max_iter=6, random_state=0), X, random.random(len(X)), mode)
    assert ("the rows are streamed" in debug_log.text) == is_streamed
    assert ("the host takes the steps of k-means++" in debug_log.text) == is_streamed


def test_the_host_keeps_sums_that_do_not_fit(debug_log):
    X = spread(blobs(300, 20), np.random.default_rng(0), 200)
    assert_same_bits(KMeans(10, random_state=0), X, mode=small_buffers(20_000))
    assert "the host keeps the clusters' sums" in debug_log.text


def test_the_host_refines_if_the_float64_centres_do_not_fit(debug_log):
    X = np.round(blobs(400, 20) / 8)
    assert_same_bits(KMeans(48, random_state=0), X, 1 + X[:, 0] % 3, small_buffers(4000))
    assert "the host refines near ties" in debug_log.text


def test_the_host_relocates_empty_clusters(debug_log):
    X = blobs(900, 5)
    assert_same_bits(KMeans(6, init=X[[0, 0, 0, 1, 2, 2]]), X)
    assert "the host looks for rows for 3 empty clusters" in debug_log.text


def test_negative_weights():
    X = blobs(900, 5)
    assert_same_bits(KMeans(4, init=X[:4]), X, np.random.default_rng(0).uniform(-0.1, 1, len(X)))


@needs_short_launches
def test_more_near_ties_than_usual_in_the_first_pass(debug_log):
    X = with_sentinel(blobs(3000, 30), np.random.default_rng(0))
    assert_same_bits(KMeans(40, max_iter=5, random_state=0), X)
    assert "a second pass refines" in debug_log.text


def test_more_near_ties_than_usual_in_a_later_pass(debug_log):
    """The first means are 0 and 4."""
    X = np.pad(np.repeat([[0.0], [2], [3], [7]], 5000, axis=0), [(0, 0), (0, 29)])
    assert_same_bits(KMeans(2, init=X[[0, 10_000]] - X[5000] / 4), X)
    assert "a second pass refines" in debug_log.text


def test_centres_divided_among_launches():
    X = blobs(2100, 512, np.float32)
    assert_same_bits(KMeans(270, init=X[:270], max_iter=1), X)


def test_centres_are_divided_among_launches_for_one_row_too():
    """One work-group measures them all, so a single launch could outlast a GPU's watchdog."""
    X, launches = blobs(1100, 512, np.float32), []
    for k in (2, len(X)):
        with CPU.active():
            model = KMeans(k, init=X[:k], max_iter=1).fit(X)
            expected = model.predict(X[-1:])
        with GPU_KERNELS.active(), device_counts() as counts:
            assert model.predict(X[-1:]) == expected
        launches.append(counts.launches)
    assert launches[1] > launches[0]


@pytest.mark.usefixtures("patched")
@pytest.mark.parametrize("trials", [1, 17, 32])
@pytest.mark.parametrize("mode", [GPU_KERNELS, small_memory(60_000)], ids=["resident", "streamed"])
def test_seeding_with_any_number_of_candidates(mode, trials):
    X, chosen = np.round(blobs(1300, 4)), []
    for each in (CPU, mode):
        with each.active():
            chosen.append(
                sklearn.cluster.kmeans_plusplus(X, 9, n_local_trials=trials, random_state=0)[1]
            )
    assert_array_equal(chosen[1], chosen[0])


def test_progress_reports_are_the_cpus(capsys):
    printed = []
    for mode in (CPU, GPU_KERNELS):
        with mode.active():
            KMeans(9, n_init=2, verbose=1, random_state=0).fit(blobs(800, 6))
        printed.append(capsys.readouterr().out)
    assert "Converged" in printed[0]
    assert printed[1] == printed[0]


@pytest.mark.parametrize(
    "model",
    [BisectingKMeans(5, random_state=0), MiniBatchKMeans(9, max_iter=2, random_state=0)],
    ids=["bisecting", "mini-batch"],
)
def test_variants(model):
    assert_same_bits(model, blobs(1500, 10, np.float32))


@pytest.mark.parametrize(
    ("rows", "k"), [(20_000, 30), pytest.param(500_000, 100, marks=pytest.mark.slow)]
)
def test_a_fit_stays_on_the_device(rows, k, debug_log):
    """The larger is the kmeans-50d workload, with its seeding."""
    X = make_blobs(rows, 50, centers=k, cluster_std=8, random_state=0)[0].astype(np.float32)
    with GPU_KERNELS.active(), device_counts() as counts:
        model = KMeans(k, tol=0, random_state=0).fit(X)
    assert model.n_iter_ > 20
    assert counts.waits - counts.staging_waits <= 12 + model.n_iter_ / 16
    assert counts.waits <= 300
    assert X.nbytes < counts.sent <= 1.01 * X.nbytes
    assert counts.fetched <= 1.25 * model.labels_.nbytes
    assert "the host " not in debug_log.text
    passes, measured = re.search(r"in (\d+) passes .* measured (\d+)", debug_log.text).groups()
    assert int(measured) < int(passes) * rows / 2
