"""Neighbours and DBSCAN on sparse rows, against the float64 definitions and scikit-learn."""

import pickle

import numpy as np
import pytest
import sklearn.cluster
import sklearn.neighbors
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import oracles
from awkward_data import SEEDS, examples
from run_modes import ON_DEVICE, cpu_modes
from sklearnpatch import OffloadError, neighbors
from sklearnpatch.cluster import DBSCAN
from sklearnpatch.neighbors import NearestNeighbors
from sparse_cases import KINDS, STORAGES, dense_rows, snapshot, stored_as
from tree_cases import pick

pytestmark = pytest.mark.usefixtures("on_cpu")
METRICS = ["euclidean", "manhattan", "cosine"]
each_metric = pytest.mark.parametrize("metric", METRICS)
ANY_METRIC, ANY_KIND = st.sampled_from(METRICS), st.sampled_from(KINDS)


def true_distances(X, queries, metric):
    reduced = oracles.reduced_distances(X, metric, queries=queries)
    return np.sqrt(reduced) if metric == "euclidean" else reduced


def tolerance(metric):
    return {"rtol": 1e-13, "atol": 1e-14 if metric == "cosine" else 0}


def rows_and_queries(random, kind):
    rows, columns = pick(random, (1, 3), (20, 1), (70, 8), (300, 200), (2500, 60), (4500, 25))
    X = dense_rows(random, kind, rows + 40, columns) * pick(random, 1, 1, 1e100, 1e-100)
    return X[:rows], X[-pick(random, 1, 40, 60) :]


def in_some_forms(random, X, queries):
    """At least one of the two is sparse."""
    forms = pick(random, (True, True), (True, True), (True, False), (False, True))
    return [sparse.csr_array(A) if form else A for A, form in zip((X, queries), forms, strict=True)]


@examples(200)
@given(SEEDS, ANY_METRIC, ANY_KIND)
def test_the_nearest_rows_are_the_true_ones(seed, metric, kind):
    random = np.random.default_rng(seed)
    X, queries = rows_and_queries(random, kind)
    k = min(pick(random, 1, 5, 60, 400), len(X))
    fitted, asked = in_some_forms(random, X, queries)
    model = NearestNeighbors(metric=metric, algorithm="brute").fit(fitted)
    distances, indices = model.kneighbors(asked, k)
    expected = true_distances(X, queries, metric)
    assert_allclose(distances, np.sort(expected)[:, :k], **tolerance(metric))
    assert_allclose(distances, np.take_along_axis(expected, indices, 1), **tolerance(metric))
    assert (np.diff(np.sort(indices)) > 0).all()


@examples(100)
@given(SEEDS, ANY_METRIC, ANY_KIND)
def test_a_radius_holds_the_true_rows(seed, metric, kind):
    random = np.random.default_rng(seed)
    X, queries = rows_and_queries(random, kind)
    expected = true_distances(X, queries, metric)
    radius = np.quantile(expected, pick(random, 0.001, 0.02, 0.6)) * 1.0000001 + 1e-300
    fitted, asked = in_some_forms(random, X, queries)
    model = NearestNeighbors(metric=metric, algorithm="brute").fit(fitted)
    is_clear = ~np.isclose(expected, radius, rtol=1e-12, atol=1e-12 * (metric == "cosine"))
    for query, (distances, rows) in enumerate(
        zip(*model.radius_neighbors(asked, radius), strict=True)
    ):
        wanted = np.flatnonzero((expected[query] <= radius) & is_clear[query])
        assert_array_equal(rows[is_clear[query, rows]], wanted)
        assert_allclose(distances, expected[query, rows], **tolerance(metric))


@examples(40)
@given(SEEDS, ANY_METRIC, st.sampled_from(["one-hot", "counts"]))
def test_ties_follow_the_fixed_order(seed, metric, kind):
    """Whole numbers give equal distances the same bits, so the dense search is the oracle."""
    random = np.random.default_rng(seed)
    X = dense_rows(random, kind, pick(random, 50, 3000), pick(random, 6, 500))
    # Like the sparse search, scikit-learn's on mixed types selects by partition.
    queries = X[:70].astype(np.float32 if metric == "euclidean" else np.float64)
    expected = (
        NearestNeighbors(n_neighbors=9, metric=metric, algorithm="brute").fit(X).kneighbors(queries)
    )
    model = NearestNeighbors(n_neighbors=9, metric=metric).fit(sparse.csr_array(X))
    assert_array_equal(model.kneighbors(sparse.csr_array(X[:1]))[1], expected[1][:1])
    for mode in cpu_modes():
        with mode.active():
            assert_array_equal(model.kneighbors(sparse.csr_array(X[:70])), expected)


@each_metric
def test_rows_that_share_no_column(metric):
    X = sparse.diags_array(np.linspace(2, 1, 5000), shape=(5000, 2**20), format="csr")
    distances, indices = NearestNeighbors(n_neighbors=3, metric=metric).fit(X).kneighbors()
    own, others = X.data[:, None], X.data[indices]
    expected = {"euclidean": np.hypot(own, others), "manhattan": own + others, "cosine": 1}
    assert_allclose(distances, expected[metric], rtol=1e-15)
    assert (indices != np.arange(5000)[:, None]).all()
    assert metric == "cosine" or (indices >= 4996).all()


@each_metric
def test_a_few_sparse_queries_and_many_agree_on_wide_dense_rows(metric):
    random = np.random.default_rng(0)
    X = random.integers(4, size=(200, 3000)) * (random.random((200, 3000)) < 0.004) * 1.0
    model = NearestNeighbors(metric=metric).fit(X)
    many = model.kneighbors(sparse.csr_array(X))
    assert_array_equal(model.kneighbors(sparse.csr_array(X[:9])), [part[:9] for part in many])
    assert_allclose(many[0], np.sort(true_distances(X, X, metric))[:, :5], **tolerance(metric))


def test_radii_by_query_reach_dense_rows_a_chunk_at_a_time():
    X = np.random.default_rng(0).random((30, 150_000))
    radii = np.where(np.arange(30) % 3, 0, 1e3)
    found = NearestNeighbors().fit(X).radius_neighbors(sparse.csr_array(X), radii, False)
    assert [len(rows) for rows in found] == np.where(radii, 30, 1).tolist()


@examples(100)
@given(SEEDS, ANY_METRIC, ANY_KIND)
def test_dbscan_follows_its_definition(seed, metric, kind):
    random = np.random.default_rng(seed)
    X = dense_rows(random, kind, pick(random, 1, 30, 400, 2300), pick(random, 2, 12, 40))
    distances = true_distances(X, X, metric)
    eps = np.quantile(distances, pick(random, 0.002, 0.02, 0.3)) * 1.0001 + 1e-9
    rows, min_samples = len(X), pick(random, 1, 3, 20)
    weights = pick(
        random, None, random.integers(0, 5, rows) / 3, random.integers(-1, 3, rows) + 0.5
    )
    if weights is not None:
        weights[0] = 1
    labels, cores = oracles.dbscan_from_neighbors(distances <= eps, min_samples, weights)
    with pick(random, *cpu_modes()).active():
        model = DBSCAN(eps, min_samples=min_samples, metric=metric)
        model.fit(sparse.csr_array(X), sample_weight=weights)
    assert_array_equal(model.labels_, labels)
    assert_array_equal(model.core_sample_indices_, cores)
    assert_array_equal(oracles.as_float64(model.components_), X[cores])


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(found, tuple) or found.dtype == object:
        for part, other in zip(found, expected, strict=True):
            assert_same(part, other)
        return
    assert found.dtype == expected.dtype
    precision = 2e-3 if found.dtype == np.float32 else 1e-5
    assert_allclose(oracles.as_float64(found), oracles.as_float64(expected), precision, precision)


CALLS = {
    "NearestNeighbors": ["kneighbors", "kneighbors_graph", "radius_neighbors"],
    "KNeighborsClassifier": ["predict", "predict_proba"],
    "KNeighborsRegressor": ["predict"],
    "KNeighborsTransformer": ["transform"],
    "RadiusNeighborsClassifier": ["predict", "predict_proba"],
    "RadiusNeighborsRegressor": ["predict"],
    "RadiusNeighborsTransformer": ["transform"],
    "LocalOutlierFactor": ["score_samples", "predict"],
}


@each_metric
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("forms", ["sparse sparse", "sparse dense", "dense sparse"])
@pytest.mark.parametrize("name", CALLS)
def test_every_estimator_matches_upstream(name, forms, dtype, metric):
    random = np.random.default_rng(0)
    X = (random.random((160, 20)) * (random.random((160, 20)) < 0.5)).astype(dtype)
    radius = float(true_distances(X[:120], X[120:], metric).min(axis=1).max()) * 1.01
    fitted, asked = (
        sparse.csr_matrix(part) if form == "sparse" else part
        for part, form in zip((X[:120], X[120:]), forms.split(), strict=True)
    )
    models = [getattr(module, name)(metric=metric) for module in (neighbors, sklearn.neighbors)]
    for model in models:
        settings = {"radius": radius, "novelty": True}
        model.set_params(**{key: settings[key] for key in settings.keys() & model.get_params()})
        model.fit(fitted, np.arange(120.0) % 3)
    for method in CALLS[name]:
        assert_same(*(getattr(model, method)(asked) for model in models))


@pytest.mark.parametrize("storage", STORAGES)
def test_any_storage_gives_the_clean_result(storage):
    X = dense_rows(np.random.default_rng(0), "counts", 150, 40)
    X[3] = X[:, 5] = 0
    matrix, clean = stored_as(storage, X), sparse.csr_array(X)
    before = snapshot(matrix)
    found, expected = (
        NearestNeighbors(metric="cosine").fit(rows).kneighbors(rows) for rows in (matrix, clean)
    )
    assert_array_equal(found, expected)
    assert_array_equal(*(DBSCAN(3).fit_predict(rows) for rows in (matrix, clean)))
    assert snapshot(matrix) == before


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int64])
def test_other_types_give_the_result_of_floats(dtype):
    X = sparse.csr_array(
        np.abs(dense_rows(np.random.default_rng(0), "counts", 99, 9)).astype(dtype)
    )
    found, expected = (NearestNeighbors().fit(A).kneighbors(A) for A in (X, X.astype(np.float64)))
    assert_array_equal(found, expected)


def test_a_model_keeps_its_rows_and_pickles():
    X = sparse.csr_array(dense_rows(np.random.default_rng(0), "signed", 200, 30))
    queries, model = X.copy(), NearestNeighbors().fit(X)
    expected = model.kneighbors(queries)
    X.data[:] = 7
    assert_array_equal(model.kneighbors(queries), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).kneighbors(queries), expected)


@pytest.mark.parametrize(
    "call",
    [
        lambda m, X, _: m.NearestNeighbors(metric="chebyshev").fit(X),
        lambda m, X, _: m.NearestNeighbors(p=3).fit(X),
        lambda m, _, bad: m.NearestNeighbors().fit(bad),
        lambda m, X, bad: m.NearestNeighbors().fit(X).kneighbors(bad),
        lambda m, X, _: m.NearestNeighbors().fit(X).kneighbors(X[:, 1:]),
        lambda m, X, _: m.NearestNeighbors().fit(X.toarray()).kneighbors(X),
        lambda m, X, _: m.DBSCAN(metric="chebyshev").fit(X),
        lambda m, _, bad: m.DBSCAN().fit(bad),
    ],
)
def test_errors_are_upstreams(call):
    X = sparse.csr_array(np.eye(30, 4))
    ours = type("Ours", (), {"NearestNeighbors": NearestNeighbors, "DBSCAN": DBSCAN})
    names = {
        "NearestNeighbors": sklearn.neighbors.NearestNeighbors,
        "DBSCAN": sklearn.cluster.DBSCAN,
    }
    messages = []
    for module in (ours, type("Upstream", (), names)):
        with pytest.raises(ValueError) as raised:  # noqa: PT011
            call(module, X, X * np.nan)
        messages.append(str(raised.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize(
    "model", [NearestNeighbors(algorithm="kd_tree"), DBSCAN(algorithm="ball_tree")]
)
def test_asking_for_a_tree_warns_as_upstream_does(model):
    with pytest.warns(UserWarning, match="cannot use tree with sparse input"):
        model.fit(sparse.csr_array(np.eye(30)))


def test_a_device_refuses_sparse_input():
    X = sparse.csr_array(np.eye(30))
    on_sparse, on_dense = NearestNeighbors().fit(X), NearestNeighbors().fit(X.toarray())
    calls = [on_sparse.kneighbors, on_dense.kneighbors, NearestNeighbors().fit, DBSCAN().fit]
    with ON_DEVICE.active():
        for call in [*calls, lambda rows: on_sparse.kneighbors(rows.toarray())]:
            with pytest.raises(OffloadError, match="sparse input runs only on cpu"):
                call(X)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_a_pair_of_long_rows_has_one_distance_however_many_are_asked_for(metric):
    X = sparse.random_array((150, 400), density=0.3, format="csr", rng=0)
    X = sparse.vstack([X, X[:20], X[:20] * (1 + 1e-9)], format="csr")
    model = NearestNeighbors(metric=metric).fit(X)
    distances, rows = model.kneighbors(X, X.shape[0])
    expected = np.take_along_axis(true_distances(X.toarray(), X.toarray(), metric), rows, 1)
    assert_allclose(distances, expected, rtol=1e-12, atol=1e-14)
    assert_array_equal(model.kneighbors(X[[30]], 2)[0], distances[[30], :2])


def test_indices_that_changed_after_scipy_found_them_sorted():
    X = sparse.random_array((200, 10), density=0.5, format="csr", rng=0)
    X.sum_duplicates()
    expected = DBSCAN().fit_predict(X)
    X.indices = 9 - X.indices
    assert_array_equal(DBSCAN().fit_predict(X), expected)
