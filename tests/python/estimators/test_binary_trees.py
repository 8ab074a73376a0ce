"""KDTree and BallTree used directly, against the float64 definitions and scikit-learn."""

import gc
import pickle
import weakref

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import DistanceMetric
from sklearn.neighbors import BallTree, KDTree, NearestNeighbors

import oracles
from awkward_data import SEEDS, examples
from distance_cases import TREE_METRICS, blobs, distances, problems, rows_for
from run_modes import ON_DEVICE
from sklearnpatch import config_context, patch_sklearn, profile, unpatch_sklearn
from tree_cases import pick

pytestmark = pytest.mark.usefixtures("on_cpu", "patched")
each_kind = pytest.mark.parametrize("kind", [KDTree, BallTree])
X, _ = blobs(500, 3)
QUERIES = X[:20] + 0.1


def unpatched(function, *arguments):
    unpatch_sklearn()
    try:
        return function(*arguments)
    finally:
        patch_sklearn(verbose=False)


def answers(tree):
    within = tree.query_radius(QUERIES, 1.0, return_distance=True, sort_results=True)
    counts = tree.query_radius(QUERIES, np.linspace(-1, 9, len(QUERIES)), count_only=True)
    return [
        *tree.query(QUERIES, 4),
        *map(np.concatenate, within),
        counts,
        tree.kernel_density(QUERIES, 1, rtol=0),
    ]


def assert_same_answers(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, 1e-8, strict=True)


@examples(250)
@given(problems(TREE_METRICS, 1), SEEDS, st.booleans())
def test_searches_find_the_true_rows(problem, seed, is_unpickled):
    random, X = np.random.default_rng(seed), problem.make()
    kind = BallTree if problem.metric == "haversine" else pick(random, KDTree, BallTree)
    tree = kind(X, pick(random, 1, 2, 40), problem.metric, **problem.parameters)
    tree = pickle.loads(pickle.dumps(tree)) if is_unpickled else tree
    queries = (X[random.integers(len(X), size=9)] + X[random.integers(len(X), size=9)]) / 2
    D, k = problem.distances(X, queries), min(pick(random, 1, 5, 50), len(X))
    found, rows = tree.query(queries, k)
    assert_allclose(found, np.sort(D)[:, :k], 1e-13)
    assert_allclose(found, np.take_along_axis(D, rows, 1), 1e-13)

    # Powers and sines round differently in NumPy, so only the other metrics test the boundary.
    radii = random.choice(D.ravel(), 9) * (
        1 + 1e-7 * (problem.metric in ("minkowski", "haversine"))
    )
    limits = [[oracles.reduced_radius(radius, problem.metric, problem.p)] for radius in radii]
    within = oracles.reduced_distances(X, problem.metric, problem.p, queries) <= limits
    assert [rows.tolist() for rows in tree.query_radius(queries, radii)] == [
        np.flatnonzero(row).tolist() for row in within
    ]
    assert_array_equal(tree.query_radius(queries, radii, count_only=True), within.sum(axis=1))


@each_kind
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "infinity"},
        {"p": 1.5, "leaf_size": 3},
        {"metric": DistanceMetric.get_metric("l1")},
        {"sample_weight": np.arange(1, 501)},
    ],
)
def test_trees_pass_between_the_patch_and_scikit_learn(kind, options):
    theirs = unpatched(lambda: kind(X, **options))
    expected = unpatched(answers, theirs)
    with profile() as report:
        ours = kind(X, **options)
        assert_same_answers(answers(ours), expected)
        assert_same_answers(answers(theirs), expected)
    assert [call.device for call in report.calls] == ["cpu"] * 9
    assert type(ours) is kind
    assert vars(ours) == {}
    stored = pickle.dumps(ours)
    assert b"sklearnpatch" not in stored
    assert_same_answers(unpatched(answers, pickle.loads(stored)), expected)
    assert [(a.shape, a.dtype) for a in ours.get_arrays()] == [
        (a.shape, a.dtype) for a in theirs.get_arrays()
    ]
    assert ours.get_arrays()[0] is X
    assert_array_equal(
        ours.two_point_correlation(QUERIES, [1, 4]), theirs.two_point_correlation(QUERIES, [1, 4])
    )


@pytest.mark.parametrize("metric", TREE_METRICS)
@pytest.mark.parametrize("columns", [2, 9, 20])
def test_long_lists_are_the_same_as_short_ones_would_be(metric, columns):
    """After one long list, or a trial of a large call's queries, a search takes whole nodes."""
    rows, parameters = rows_for(metric, 1000, columns)
    rows = np.round(rows * 16) / 16
    D = distances(rows, metric, 3.0)
    radius = np.quantile(D, 0.3) * (1 + 1e-9 * (metric not in ("manhattan", "chebyshev")))
    model = NearestNeighbors(algorithm="ball_tree", metric=metric, **parameters).fit(rows)
    for queries in (rows[:3], rows[:3], rows[:200], None):
        within = (
            (radius >= D) & ~np.eye(len(D), dtype=bool)
            if queries is None
            else D[: len(queries)] <= radius
        )
        lengths, found = model.radius_neighbors(queries, radius)
        assert list(map(len, found)) == within.sum(axis=1).tolist()
        assert_array_equal(np.concatenate(found), within.nonzero()[1])
        assert_allclose(np.concatenate(lengths), D[: len(within)][within], 1e-13)
        assert_array_equal(
            np.concatenate(model.radius_neighbors(queries, radius, False)), np.concatenate(found)
        )


@each_kind
def test_unpatching_leaves_the_classes_as_they_were(kind):
    assert {"__init__", "query"} <= vars(kind).keys()
    assert not unpatched(lambda: {"__init__", "query", "query_radius"} & vars(kind).keys())


@each_kind
def test_a_tree_that_is_built_or_loaded_again_forgets_its_rows(kind, tmp_path):
    expected = answers(kind(X))
    tree = kind(X[::-1] * 2)
    tree.__init__(X)
    assert_same_answers(answers(tree), expected)
    tree = kind(X[::-1] * 2)
    tree.__setstate__(kind(X).__getstate__())
    assert_same_answers(answers(tree), expected)
    joblib.dump(tree, tmp_path / "tree")
    assert_same_answers(answers(joblib.load(tmp_path / "tree", mmap_mode="r")), expected)


def test_a_tree_and_its_rows_are_freed():
    rows = X.copy()
    references = weakref.ref(rows), weakref.ref(tree := KDTree(rows))
    answers(tree)
    del rows, tree
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_a_subclass_keeps_its_own_methods():
    class InMiles(BallTree):
        def __init__(self, rows):
            super().__init__(rows, metric="haversine")

        def query(self, rows):
            return super().query(rows)[0] * 3959

    places = X[:, :2] / 10
    with profile() as report:
        miles = InMiles(places).query(places + 0.01)
    assert_allclose(
        miles[:, 0], distances(places, "haversine", queries=places + 0.01).min(axis=1) * 3959
    )
    assert [call.device for call in report.calls] == ["cpu", "cpu"]


@pytest.mark.parametrize(
    "form", [pd.DataFrame, np.asfortranarray, np.ndarray.tolist, np.float32, np.int16]
)
def test_other_forms_of_data_give_the_clean_result(form):
    rows, queries = np.round(X * 99), np.round(QUERIES * 99)
    for found, expected in zip(
        KDTree(form(rows)).query(form(queries), 3), KDTree(rows).query(queries, 3), strict=True
    ):
        assert_array_equal(found, expected, strict=True)


def test_searches_run_on_a_device():
    expected = answers(KDTree(X))
    with ON_DEVICE.active(), profile() as report:
        assert_same_answers(answers(KDTree(X)), expected)
    assert [call.device for call in report.calls] == ["cpu", *[ON_DEVICE.target, "cpu"] * 2]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"metric": "canberra"}, "metric is 'canberra'"),
        ({"metric": lambda a, b: abs(a - b).sum()}, "metric is a callable"),
        ({"w": np.ones(3)}, "metric_params has 'w'"),
    ],
)
def test_other_metrics_fall_back_with_the_reason(options, reason):
    with config_context(target_offload="auto"), profile() as report:
        found = BallTree(X, **options).query(QUERIES)
    assert_array_equal(found, unpatched(lambda: BallTree(X, **options).query(QUERIES)))
    assert [call.device for call in report.calls] == ["sklearn"] * 2
    assert report.calls[0].reason == reason


@pytest.mark.parametrize(
    "call",
    [
        lambda: KDTree(X * np.nan),
        lambda: KDTree(X[:0]),
        lambda: KDTree(X[0]),
        lambda: KDTree(X, leaf_size=0),
        lambda: KDTree(X, metric="cosine"),
        lambda: KDTree(X[:, :2], metric="haversine"),
        lambda: BallTree(X, metric="haversine"),
        lambda: KDTree(X).query(X[0]),
        lambda: KDTree(X).query(X[:, :2]),
        lambda: KDTree(X).query(X + np.inf),
        lambda: KDTree(X).query(X, 501),
        lambda: KDTree(X).query_radius(X, [1, 2]),
        lambda: KDTree(X).query_radius(X, 1, sort_results=True),
        lambda: KDTree(X).query_radius(X, 1, return_distance=True, count_only=True),
        lambda: KDTree(X).query_radius(X[:, :2], 1, count_only=True),
        lambda: KDTree(X).kernel_density(X, 1, "box"),
    ],
)
def test_bad_input_raises_scikit_learns_error(call):
    with pytest.raises(ValueError, match=r"\w") as expected:
        unpatched(call)
    with pytest.raises(type(expected.value)) as found:
        call()
    assert str(found.value) == str(expected.value)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("scale", [1, 1e-170, 1e150])
def test_counts_are_exact_where_balls_take_whole_nodes(metric, scale):
    random = np.random.default_rng(0)
    X = scale * (random.normal(size=(3000, 40)) + 9 * random.integers(3, size=(3000, 1)))
    reduced = oracles.reduced_distances(X, metric, queries=X[:30])
    tree = BallTree(X, metric=metric)
    for radius in scale * np.array([8, 14, 60, 70, 130, 400, 900]):
        expected = (reduced <= oracles.reduced_radius(radius, metric)).sum(axis=1)
        assert_array_equal(tree.query_radius(X[:30], radius, count_only=True), expected)
