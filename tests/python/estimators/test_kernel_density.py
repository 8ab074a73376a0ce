"""KernelDensity, against the exact float64 sum and scikit-learn."""

import pickle

import numpy as np
import pytest
import sklearn.neighbors
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from sklearn.neighbors._kd_tree import kernel_norm

from awkward_data import SEEDS, examples, make_weights, weight_kinds
from distance_cases import TREE_METRICS, blobs, distances, problems, rows_for
from run_modes import cpu_modes
from sklearnpatch import config_context, patch_sklearn, profile
from sklearnpatch.neighbors import KernelDensity
from tree_cases import pick

pytestmark = pytest.mark.usefixtures("on_cpu")
KERNELS = ["gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"]
X, _ = blobs(400, 3)


def log_density(D, kernel, bandwidth, columns, weights=None):
    ratio, weights = D / bandwidth, np.ones(D.shape[1]) if weights is None else weights
    with np.errstate(all="ignore"):
        values = {
            "tophat": 1,
            "epanechnikov": 1 - ratio**2,
            "linear": 1 - ratio,
            "cosine": np.cos(np.pi / 2 * ratio),
        }
        smooth = {"gaussian": -(ratio**2) / 2, "exponential": -ratio}
        logs = (
            smooth[kernel]
            if kernel in smooth
            else np.log(np.where(bandwidth > D, values[kernel], 0))
        )
        sums = logsumexp(logs + np.log(weights), axis=1)
    return sums - np.log(weights.sum()) + kernel_norm(bandwidth, columns, kernel, True)


@examples(500)
@given(problems(TREE_METRICS), st.sampled_from(KERNELS), weight_kinds("whole", "spread"), SEEDS)
def test_log_densities_are_within_1e_9_of_the_exact_sum(problem, kernel, weight_kind, seed):
    random, X = np.random.default_rng(seed), problem.make().astype(float)
    scale = np.median(problem.distances(X)) or 1
    moved = (
        X[random.integers(len(X), size=12)]
        + random.normal(size=(12, X.shape[1])) * scale * np.logspace(-3, 1, 12)[:, None]
    )
    queries, weights = np.vstack([X[:8], moved]), make_weights(weight_kind, problem.recipe)
    bandwidth = scale * pick(random, 0.01, 0.1, 0.5, 3) * random.uniform(0.9, 1.1)
    model = KernelDensity(
        kernel=kernel, bandwidth=bandwidth, metric=problem.metric, metric_params=problem.parameters
    )
    found = model.fit(X, sample_weight=weights).score_samples(queries)
    expected = log_density(problem.distances(X, queries), kernel, bandwidth, X.shape[1], weights)
    assert_allclose(found, expected, 1e-14, 1e-9)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("metric", ["euclidean", "minkowski", "haversine"])
@pytest.mark.parametrize(
    ("atol", "rtol"), [(0, 1e-5), (0, 0.05), (1e-3, 0), (1e-5, 1e-3), (1e9, 10)]
)
def test_densities_are_within_the_tolerances(kernel, metric, atol, rtol):
    rows, parameters = rows_for(metric, 6000, 2)
    queries, weights = rows[:25] * 1.2, np.random.default_rng(0).exponential(size=len(rows))
    D = distances(rows, metric, 3.0, queries)
    for bandwidth in (0.03, 0.5, 20):
        model = KernelDensity(
            kernel=kernel,
            bandwidth=bandwidth,
            metric=metric,
            metric_params=parameters,
            atol=atol,
            rtol=rtol,
        )
        found = model.fit(rows, sample_weight=weights).score_samples(queries)
        expected = log_density(D, kernel, bandwidth, 2, weights)
        assert_allclose(np.exp(found), np.exp(expected), rtol + 1e-9, atol)
        assert_array_equal(np.isfinite(found), np.isfinite(expected))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    "options", [{"bandwidth": 2.5}, {"bandwidth": "scott", "algorithm": "ball_tree"}]
)
def test_the_scores_are_scikit_learns(kernel, options):
    weights = np.arange(len(X)) % 3 + 1.0
    kinds = KernelDensity, sklearn.neighbors.KernelDensity
    ours, theirs = (kind(kernel=kernel, **options).fit(X, sample_weight=weights) for kind in kinds)
    assert vars(ours).keys() == vars(theirs).keys()
    assert type(ours.tree_) is type(theirs.tree_)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X), 0, 1e-7)
    assert ours.score(X) == pytest.approx(theirs.score(X))
    if kernel in ("gaussian", "tophat"):
        assert_array_equal(ours.sample(5, 0), theirs.sample(5, 0))


def test_a_row_at_exactly_the_bandwidth_does_not_count():
    grid = np.indices((40, 40)).reshape(2, -1).T
    found = (
        KernelDensity(kernel="tophat", bandwidth=5).fit(grid).score_samples([[20, 20], [99, 99]])
    )
    assert_allclose(np.exp(found) * len(grid) * np.pi * 25, [69, 0])


def test_every_mode_gives_the_same_bits():
    rows, _ = blobs(5000, 3)
    expected = KernelDensity(bandwidth=0.3).fit(rows).score_samples(X)
    for mode in cpu_modes():
        with mode.active():
            assert_array_equal(KernelDensity(bandwidth=0.3).fit(rows).score_samples(X), expected)


def test_models_pass_between_the_patch_and_scikit_learn(unpatch_afterwards):
    weights = np.linspace(0.1, 1, len(X))
    theirs = sklearn.neighbors.KernelDensity().fit(X, sample_weight=weights)
    expected = theirs.score_samples(X)
    ours = KernelDensity().fit(X, sample_weight=weights)
    theirs.tree_ = pickle.loads(pickle.dumps(ours.tree_))
    assert_allclose(theirs.score_samples(X), expected, 0, 1e-7)
    stored = pickle.dumps(theirs.fit(X, sample_weight=weights))
    patch_sklearn(verbose=False)
    with profile() as report:
        assert_allclose(pickle.loads(stored).score_samples(X), expected, 0, 1e-7)
    assert [(call.name, call.device) for call in report.calls] == [
        ("sklearn.neighbors.KernelDensity.score_samples", "cpu")
    ]


def test_another_metric_falls_back_once_for_each_call(patched):
    with config_context(target_offload="auto"), profile() as report:
        sklearn.neighbors.KernelDensity(metric="canberra").fit(X).score(X)
    assert [call.reason for call in report.calls] == ["metric is 'canberra'"] * 2


@pytest.mark.parametrize(
    "call",
    [
        lambda kind: kind().fit(X * np.nan),
        lambda kind: kind().fit(X, sample_weight=-np.ones(len(X))),
        lambda kind: kind(metric="haversine").fit(X),
        lambda kind: kind(metric="haversine", algorithm="kd_tree").fit(X[:, :2]),
        lambda kind: kind().score_samples(X),
        lambda kind: kind().fit(X).score_samples(X[:, :2]),
        lambda kind: kind().fit(X).score_samples(X + np.inf),
    ],
)
def test_bad_input_raises_scikit_learns_error(call):
    with pytest.raises(ValueError, match=r"\w") as expected:
        call(sklearn.neighbors.KernelDensity)
    with pytest.raises(type(expected.value)) as found:
        call(KernelDensity)
    assert str(found.value) == str(expected.value)
