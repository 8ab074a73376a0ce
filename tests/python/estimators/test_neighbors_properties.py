"""Searches equal the oracle on awkward data. Each test targets one way of skipping work."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import oracles
from awkward_data import SEEDS, examples, rarely, recipes
from run_modes import CPU, ON_DEVICE, ROUTES, cpu_modes, every_mode, small_buffers
from sklearnpatch.neighbors import NearestNeighbors

# Anything above the number of rows means all of them.
COUNTS = st.integers(1, 12) | st.sampled_from([31, 32, 33, 48, 49, 64, 65, 150, 300])
QUERIES = st.sampled_from(["none", "rows", "midpoints", "far away", "other type"])
LONG = st.integers(1000, 3000)


def make_queries(kind, X, seed):
    random = np.random.default_rng(seed)
    a, b = (X[random.integers(len(X), size=70)] for _ in range(2))
    if kind == "other type" and np.abs(X).max() < 1e30:
        return a.astype(np.float32 if X.dtype == np.float64 else np.float64)
    if kind == "far away":
        return a * 10.0 ** random.integers(0, 25, (len(a), 1))
    return {"none": None, "midpoints": a / 2 + b / 2}.get(kind, a)


def search_everywhere(modes, X, queries, k, radius, **parameters):
    results = []

    def search(model, mode):
        distances, indices = model.kneighbors(queries, k)
        lists = model.radius_neighbors(queries, radius, sort_results=True)[1]
        results.append((distances, indices, [list(rows) for rows in lists]))
        assert_array_equal(indices, results[0][1], err_msg=str(mode))
        assert_array_equal(distances, results[0][0], err_msg=str(mode))
        assert results[-1][2] == results[0][2], mode

    for mode in modes:
        with mode.active():
            model = NearestNeighbors(**parameters).fit(X)
            search(model, mode)
            # Brute force scans for its first 16 searches, and then builds the tree.
            if mode.target == "cpu" and model._fit_method == "brute":
                for _ in range(14):
                    model.kneighbors(X[:1], 1)
                search(model, mode)
            # An unpickled model searches scikit-learn's arrays.
            elif mode is modes[0] and mode.target == "cpu":
                search(pickle.loads(pickle.dumps(model)), mode)
    return results[0]


def ranked_distances(X, queries, k, metric, p=None):
    reduced = oracles.reduced_distances(X, metric, p, queries)
    if queries is None:
        np.fill_diagonal(reduced, np.nan)
    k = min(k, len(X) - (queries is None))
    return reduced, np.argsort(reduced, axis=1, kind="stable"), k


def check_exactly(modes, recipe, query_kind, k, metric="euclidean"):
    X = recipe.make()
    queries = make_queries(query_kind if len(X) > 1 else "rows", X, recipe.seed)
    check_rows(modes, X, queries, k, metric)


def check_rows(modes, X, queries, k, metric, **parameters):
    """The radius is one of the distances, so some pair lies on it."""
    reduced, order, k = ranked_distances(X, queries, k, metric)
    nearest = np.take_along_axis(reduced, order[:, :k], axis=1)
    expected = np.sqrt(nearest) if metric == "euclidean" else nearest
    radius = np.sort(expected[:, -1])[len(expected) // 3]

    distances, indices, lists = search_everywhere(
        modes, X, queries, k, radius, metric=metric, **parameters
    )
    ranks = np.arange(len(X))
    is_brute = (
        parameters.get("algorithm", "brute" if X.shape[1] > 15 or len(X) < 12 else "") == "brute"
    )
    if is_brute and (X.dtype.kind != "f" or (queries is not None and queries.dtype != X.dtype)):
        ranks = oracles.scrambled_ranks(len(X))
    assert_array_equal(indices, np.lexsort((np.broadcast_to(ranks, reduced.shape), reduced))[:, :k])
    assert_array_equal(distances, expected)
    counts = (reduced <= oracles.reduced_radius(radius, metric)).sum(axis=1)
    assert lists == [list(rows[:count]) for rows, count in zip(order, counts, strict=True)]


def check_to_rounding(X, queries, k, metric, error, p=2):
    """NumPy's powers and sines may differ from the C library's in the last place."""
    reduced, order, k = ranked_distances(X, queries, k, metric, p)
    nearest = np.take_along_axis(reduced, order[:, :k], axis=1)
    limit = np.median(nearest[:, -1]).clip(0)
    radius = limit if metric == "cosine" else limit ** (1 / p)
    if metric == "haversine":
        radius = 2 * np.arcsin(min(1, radius))
    _, indices, lists = search_everywhere(every_mode(), X, queries, k, radius, metric=metric, p=p)

    assert all(len(set(rows)) == k for rows in indices)
    assert_allclose(np.take_along_axis(reduced, indices, axis=1), nearest, rtol=1e-12, atol=error)
    margin = 1e-12 * limit + error
    for distances, rows in zip(reduced, lists, strict=True):
        assert set(np.flatnonzero(distances < limit - margin)) <= set(rows)
        assert (distances[rows] <= limit + margin).all()


@examples(120)
@given(recipes(), QUERIES, COUNTS)
def test_euclidean(recipe, query_kind, k):
    check_exactly([*cpu_modes(), *ROUTES], recipe, query_kind, k)


@examples(60)
@given(recipes(), QUERIES, COUNTS, st.sampled_from(["manhattan", "chebyshev"]))
def test_manhattan_and_chebyshev(recipe, query_kind, k, metric):
    check_exactly(every_mode(), recipe, query_kind, k, metric)


@examples(25)
@given(recipes(rows=LONG, columns=st.integers(1, 6)), QUERIES, COUNTS)
def test_boxes_of_a_deep_tree(recipe, query_kind, k):
    check_exactly([CPU, ON_DEVICE], recipe, query_kind, k)


@examples(30)
@given(recipes(rows=LONG, columns=st.sampled_from([13, 31, 32, 33, 47])), QUERIES, COUNTS)
def test_products(recipe, query_kind, k):
    check_exactly([*cpu_modes()[2:], *ROUTES], recipe, query_kind.replace("none", "rows"), k)


@examples(25)
@given(
    recipes(
        rows=st.integers(2048, 6000),
        columns=st.sampled_from([48, 100, 257]),
        shapes=("low_rank", "low_rank_grid", "line", "blobs", "duplicates"),
    ),
    QUERIES,
    COUNTS,
)
def test_projections(recipe, query_kind, k):
    check_exactly(cpu_modes()[2:], recipe, query_kind.replace("none", "rows"), k)


@examples(25)
@given(recipes(rows=LONG, columns=st.integers(1, 20), shapes=("duplicates",)), QUERIES, COUNTS)
def test_repeated_rows(recipe, query_kind, k):
    check_exactly([CPU, ON_DEVICE], recipe, query_kind.replace("none", "rows"), k)


@examples(20)
@given(recipes(rows=LONG, columns=st.integers(1, 40)), QUERIES, st.integers(1, 20))
def test_a_device_with_small_buffers(recipe, query_kind, k):
    check_exactly([small_buffers(30_000)], recipe, query_kind.replace("none", "rows"), k)


@examples(40)
@given(
    recipes(columns=st.integers(1, 40), extreme=()).filter(lambda r: r.outlier < 1e19),
    st.sampled_from(["none", "rows", "midpoints"]),
    COUNTS,
    st.sampled_from([1.01, 1.5, 3, 7.5]),
)
def test_minkowski(recipe, query_kind, k, p):
    X = recipe.make()
    queries = make_queries(query_kind if len(X) > 1 else "rows", X, recipe.seed)
    check_to_rounding(X, queries, k, "minkowski", 1e-300, p)


@examples(50)
@given(recipes(), QUERIES, COUNTS, rarely(1, 3, usually=0))
def test_cosine(recipe, query_kind, k, zero_rows):
    X = recipe.make()
    X[:zero_rows] = 0
    queries = make_queries(query_kind if len(X) > 1 else "rows", X, recipe.seed)
    check_to_rounding(X, queries, k, "cosine", 1e-13)


@examples(40)
@given(recipes(columns=st.just(2)), st.sampled_from(["none", "rows", "midpoints"]), COUNTS)
def test_haversine(recipe, query_kind, k):
    X = np.fmod(recipe.make(), [np.pi / 2, np.pi]).astype(recipe.dtype).clip(-1.57, 1.57) * [1, 2]
    queries = make_queries(query_kind if len(X) > 1 else "rows", X, recipe.seed)
    check_to_rounding(X, queries, k, "haversine", 1e-300)


def far_apart(X, kind, distance, random):
    """Moves some of the rows, or some of their values, far from the others."""
    rows, columns = X.shape
    if kind == "sentinel":
        return np.where(random.random(X.shape) < 0.4 / columns**0.5, -distance, X)
    if kind == "timestamps":
        return np.column_stack([distance * (9 + random.integers(12, size=rows)), X[:, 1:]])
    for size in {"clusters": [1], "nested clusters": [1, 1e-7]}[kind]:
        X = X + size * distance * random.normal(size=(3, columns))[random.integers(3, size=rows)]
    return X


@pytest.mark.slow
@examples(60)
@given(
    recipes(rows=LONG, columns=st.sampled_from([1, 2, 3, 8, 9, 13, 33, 50]), extreme=()),
    st.sampled_from(["sentinel", "timestamps", "clusters", "nested clusters"]),
    st.sampled_from([1e5, 1e7, 1e10, 1e15, 1e30]),
    QUERIES,
    COUNTS,
    st.sampled_from(["euclidean", "euclidean", "manhattan", "chebyshev"]),
)
def test_local_transforms(recipe, kind, distance, query_kind, k, metric):
    X = far_apart(recipe.make(), kind, distance, np.random.default_rng(recipe.seed))
    X = X.astype(recipe.dtype)
    queries = make_queries(query_kind, X, recipe.seed)
    check_rows(cpu_modes()[2:], X, queries, k, metric)


@examples(40)
@given(
    SEEDS,
    st.sampled_from([(3, 4), (12, 1), (8, 3), (40, 1), (30, 2)]),
    st.sampled_from([1, 1, 3, 0.3]),
    st.sampled_from([0, 0, 0.25, -5]),
    rarely(True, usually=False),
    COUNTS,
    st.sampled_from(["euclidean", "euclidean", "manhattan", "chebyshev"]),
)
def test_many_ties(seed, features, unit, shift, self_query, k, metric):
    """One-hot rows, with a few that beat the tie by the smallest margin, at any position."""
    random, (levels, count) = np.random.default_rng(seed), features

    def one_hot(rows, missing):
        codes = np.eye(levels)[random.integers(levels, size=(rows, count))]
        return unit * (codes * (random.random((rows, count, 1)) > missing)).reshape(rows, -1)

    queries = None if self_query else one_hot(70, 0.8) + shift
    check_rows(cpu_modes()[2:], one_hot(700, 0.002), queries, k, metric)


@examples(40)
@given(
    SEEDS,
    st.sampled_from([1, 3, 6, 20, 40]),
    st.sampled_from([np.int64, np.uint8, bool]),
    rarely(True, usually=False),
    COUNTS,
    st.sampled_from(["euclidean", "euclidean", "manhattan", "chebyshev"]),
)
def test_scrambled_ties(seed, columns, dtype, self_query, k, metric):
    """The narrow tables repeat each row many times."""
    random = np.random.default_rng(seed)
    X, queries = (random.integers(2, size=(rows, columns)).astype(dtype) for rows in (900, 70))
    queries = None if self_query else queries
    check_rows([*cpu_modes()[1:], ON_DEVICE], X, queries, k, metric, algorithm="brute")


def moved_away(queries, kind, distance, random):
    if kind == "shifted":
        return queries + distance * random.normal(size=queries.shape[1])
    share = {"sentinel": 1, "some sentinels": 0.3}[kind]
    queries[random.random(len(queries)) < share, 0] = -distance
    return queries


FAR_KINDS = st.sampled_from(["shifted", "sentinel", "some sentinels"])


@examples(50)
@given(
    recipes(rows=LONG, columns=st.sampled_from([1, 3, 10, 20, 70]), extreme=()),
    FAR_KINDS,
    st.sampled_from([30, 1e4, 999999, 1e9, 1e13, 1e18]),
    st.sampled_from([1, 2, 3, 70]),
    st.integers(1, 12) | COUNTS,
    st.sampled_from(["euclidean", "euclidean", "manhattan", "chebyshev"]),
)
def test_far_queries(recipe, kind, distance, count, k, metric):
    X = recipe.make()
    queries = make_queries("rows", X, recipe.seed)[:count]
    queries = moved_away(queries, kind, distance, np.random.default_rng(recipe.seed))
    check_rows([*cpu_modes()[1:], ON_DEVICE], X, queries, k, metric)


@examples(10)
@given(SEEDS, FAR_KINDS, st.sampled_from([1e3, 1e6, 1e10]), st.sampled_from([1.5, 3, 7.5]))
def test_far_minkowski_queries(seed, kind, distance, p):
    random = np.random.default_rng(seed)
    queries = moved_away(random.normal(size=(30, 3)), kind, distance, random)
    check_to_rounding(random.normal(size=(2000, 3)), queries, 5, "minkowski", 1e-300, p)


@examples(8)
@given(
    SEEDS, st.sampled_from([17, 260]), st.sampled_from([3, 200, 1500, 9000]), rarely(1e6, usually=0)
)
def test_brute_force_over_several_blocks(seed, columns, k, shift):
    random = np.random.default_rng(seed)
    X, queries = (random.normal(size=(rows, columns)).astype(np.float32) for rows in (8500, 130))
    X = X[np.argsort(-np.abs(X[:, 0]))]  # Later blocks hold nearer rows.
    check_rows(cpu_modes()[1:2], X, queries[: 130 if columns < 20 else 12] + shift, k, "euclidean")


@examples(25)
@given(recipes(), QUERIES, COUNTS, st.sampled_from(["euclidean", "manhattan", "chebyshev"]))
def test_ball_trees(recipe, query_kind, k, metric):
    X = recipe.make()
    queries = make_queries(query_kind if len(X) > 1 else "rows", X, recipe.seed)
    check_rows([CPU], X, queries, k, metric, algorithm="ball_tree")
