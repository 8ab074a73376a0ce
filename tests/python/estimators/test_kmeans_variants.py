"""MiniBatchKMeans, BisectingKMeans and `kmeans_plusplus`, against scikit-learn."""

import copy
import inspect
import pickle

import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import kmeans_plusplus

from awkward_data import SEEDS, examples
from run_modes import cpu_modes, every_mode
from sklearnpatch import OffloadError, _native, cluster, config_context, patch_sklearn, profile
from tree_cases import pick

pytestmark = pytest.mark.usefixtures("on_cpu", "unpatch_afterwards")
X = np.random.default_rng(0).normal(size=(600, 5))
upstream_plusplus = inspect.unwrap(kmeans_plusplus)


def both(name, **parameters):
    parameters = {"random_state": 0} | parameters
    return [getattr(module, name)(**parameters) for module in (cluster, sklearn.cluster)]


def problem(seed):
    """Rows without ties, some with a constant column, and weights of which some are zero."""
    random = np.random.default_rng(seed)
    rows = random.normal(size=(pick(random, 150, 700), pick(random, 2, 7, 40)))
    rows[:, 0] = pick(random, rows[:, 0], 3)
    weights = pick(random, None, random.random(len(rows)) * (random.random(len(rows)) < 0.9))
    return random, pick(random, np.asarray, sparse.csr_array)(rows), weights


def assert_same(ours, theirs, queries, tolerance=1e-9):
    assert vars(ours).keys() == vars(theirs).keys()
    for name, value in vars(theirs).items():
        if isinstance(value, np.ndarray | int | float):
            assert_allclose(getattr(ours, name), value, tolerance, tolerance, err_msg=name)
    assert ours.cluster_centers_.dtype == theirs.cluster_centers_.dtype
    assert_array_equal(ours.predict(queries), theirs.predict(queries))
    assert_allclose(ours.transform(queries), theirs.transform(queries), atol=1e3 * tolerance)
    assert_allclose(ours.score(queries), theirs.score(queries), tolerance)


@examples(80)
@given(SEEDS)
def test_minibatch_takes_upstreams_steps(seed):
    random, rows, weights = problem(seed)
    models = both(
        "MiniBatchKMeans",
        n_clusters=pick(random, 1, 3, 8),
        batch_size=pick(random, 5, 64, 1024),
        init=pick(random, "k-means++", "random"),
        init_size=5000,
        max_iter=3,
        tol=pick(random, 0, 1e-3),
        reassignment_ratio=pick(random, 0, 0.01),
        compute_labels=pick(random, True, False),
        random_state=seed,
    )
    assert_same(*(model.fit(rows, sample_weight=weights) for model in models), rows)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, np.float32])
def test_partial_fit_and_reassignments(form, capsys):
    models = both(
        "MiniBatchKMeans", n_clusters=12, reassignment_ratio=0.6, init="random", verbose=1
    )
    printed = []
    for model in models:
        for batch in (X[:200], X[200:203], X[203:204], X[204:400], X[400:]):
            model.partial_fit(form(batch))
        printed.append(capsys.readouterr().out)
    assert "Reassigning" in printed[0]
    assert printed[0] == printed[1]
    assert_same(*models, form(X), 1e-5 if form is np.float32 else 1e-9)


@pytest.mark.parametrize("bad", [np.full((9, 5), np.nan), X[:, :3], X.astype(np.float32)])
def test_a_failed_partial_fit_changes_nothing(bad):
    model = cluster.MiniBatchKMeans(random_state=0).partial_fit(X)
    before = copy.deepcopy(model)
    with (
        config_context(target_offload="auto"),
        pytest.raises(ValueError, match=r"NaN|features|dtype"),
    ):
        model.partial_fit(bad)
    assert_same(model.partial_fit(X), before.partial_fit(X), X, 0)


def test_an_interrupted_partial_fit_changes_nothing(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    model = cluster.MiniBatchKMeans(30, reassignment_ratio=0.9, random_state=0).partial_fit(X)
    before = copy.deepcopy(model)
    with monkeypatch.context() as patch:
        patch.setattr("sklearnpatch._native.kmeans_predict", lambda *_, **__: interrupt())
        with pytest.raises(KeyboardInterrupt):
            model.partial_fit(X[:400])
    assert_same(model.partial_fit(X), before.partial_fit(X), X, 0)


def test_a_first_batch_needs_a_row_for_each_cluster():
    model = cluster.MiniBatchKMeans()
    with pytest.raises(ValueError, match="n_samples=3 should be >= n_clusters=8"):
        model.partial_fit(X[:3])
    assert vars(model) == vars(cluster.MiniBatchKMeans())


@examples(80)
@given(SEEDS)
def test_bisecting_makes_upstreams_splits(seed):
    random, rows, weights = problem(seed)
    models = both(
        "BisectingKMeans",
        n_clusters=pick(random, 1, 2, 5, 5),
        init=pick(random, "k-means++", "random"),
        n_init=pick(random, 1, 2),
        tol=pick(random, 0, 1e-4, 0.1),
        algorithm=pick(random, "lloyd", "elkan"),
        bisecting_strategy=pick(random, "biggest_inertia", "largest_cluster"),
        random_state=seed,
    )
    assert_same(*(model.fit(rows, sample_weight=weights) for model in models), rows)


def test_bisecting_leaves_x_alone_and_pickles_without_our_code():
    rows = X + 100
    patch_sklearn()
    model = sklearn.cluster.BisectingKMeans(copy_x=False).fit(rows)
    assert_array_equal(rows, X + 100)
    assert b"sklearnpatch" not in pickle.dumps(model)


@pytest.mark.parametrize("name", ["MiniBatchKMeans", "BisectingKMeans"])
def test_every_mode_gives_the_same_bits(name):
    expected = both(name, init="k-means++", max_iter=5)[0].fit(X)
    for mode in every_mode():
        with mode.active():
            assert_same(both(name, init="k-means++", max_iter=5)[0].fit(X), expected, X, 0)


@pytest.mark.parametrize("name", ["MiniBatchKMeans", "BisectingKMeans"])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_rows_that_are_all_equal(name, init):
    rows = np.ones((50, 3))
    with config_context(target_offload="auto"):
        for model in both(name, n_clusters=3, init=init):
            assert model.fit(rows).inertia_ < 1e-20


@examples(80)
@given(SEEDS)
def test_plusplus_chooses_upstreams_rows(seed):
    random, rows, weights = problem(seed)
    arguments = {
        "n_clusters": pick(random, 1, 2, 15),
        "sample_weight": weights,
        "n_local_trials": pick(random, None, 1, 32),
        "random_state": seed,
    }
    expected = upstream_plusplus(rows, **arguments)
    patch_sklearn()
    with profile() as report:
        found = kmeans_plusplus(rows, **arguments)
    assert "kmeans_plusplus" in str(report)
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs, strict=True)


@pytest.mark.usefixtures("patched")
def test_plusplus_with_many_trials_falls_back():
    arguments = {"n_clusters": 4, "n_local_trials": 33, "random_state": 0}
    with pytest.raises(OffloadError, match="n_local_trials"):
        kmeans_plusplus(X, **arguments)
    with config_context(target_offload="auto"):
        assert_array_equal(kmeans_plusplus(X, **arguments)[1], upstream_plusplus(X, **arguments)[1])


@examples(12)
@given(SEEDS)
def test_wide_rows_find_the_nearest_of_many_centres(seed):
    """Whole numbers of low rank: projected for the search, and with exact ties."""
    random = np.random.default_rng(seed)
    basis = random.integers(-2, 3, size=(pick(random, 3, 12, 200), 260))
    rows = random.integers(-3, 4, size=(2700, len(basis))) @ basis + pick(random, 0, 2**20)
    rows[::50] *= pick(random, 1, 8)
    rows = rows.astype(pick(random, np.float32, np.float64)) * 2.0 ** pick(random, 0, -40, 40)
    model = cluster.MiniBatchKMeans(1).fit(rows[:1])
    model.cluster_centers_ = rows[random.integers(300, size=200)]
    expected = cdist(rows, model.cluster_centers_, "sqeuclidean").argmin(axis=1)
    for mode in cpu_modes():
        with mode.active():
            assert_array_equal(model.predict(rows), expected)


def test_an_estimator_can_be_pickled_while_it_is_fitted(monkeypatch):
    model, step, pickles = cluster.MiniBatchKMeans(), _native.minibatch_step, []

    def pickle_and_step(*args, **kwargs):
        pickles.append(pickle.dumps(model))
        return step(*args, **kwargs)

    monkeypatch.setattr(_native, "minibatch_step", pickle_and_step)
    model.partial_fit(X).partial_fit(X)
    assert pickle.loads(pickles[1]).n_steps_ == 1
