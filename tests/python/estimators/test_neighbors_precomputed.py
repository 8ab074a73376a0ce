"""Neighbours and DBSCAN on precomputed distances, dense and as graphs, against scikit-learn."""

import warnings

import numpy as np
import pytest
import sklearn.cluster
import sklearn.neighbors
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import EfficiencyWarning
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import sort_graph_by_row_values
from sklearn.pipeline import make_pipeline

from awkward_data import SEEDS, examples
from run_modes import ON_DEVICE
from sklearnpatch import OffloadError, neighbors
from sklearnpatch.cluster import DBSCAN
from sklearnpatch.neighbors import NearestNeighbors
from sparse_cases import STORAGES, snapshot, stored_as
from tree_cases import pick

pytestmark = pytest.mark.usefixtures("on_cpu")
MODULES = neighbors, sklearn.neighbors


def distances(random, queries, rows):
    """Distinct and asymmetric. A square matrix may have a zero diagonal."""
    D = (random.permutation(queries * rows).reshape(queries, rows) + 1) / (queries * rows)
    if queries == rows and pick(random, True, True, False):
        np.fill_diagonal(D, 0)
    return D.astype(pick(random, np.float32, np.float64))


def as_graph(random, D, at_least):
    """Some of each row's entries, sorted by distance. Zeros are stored."""
    kept = (random.random(D.shape) < 0.4) | (random.random(D.shape).argsort() < at_least)
    graph = sparse.csr_matrix((D[kept], np.nonzero(kept)), shape=D.shape)
    return sort_graph_by_row_values(graph, warn_when_not_sorted=False)


def assert_identical(found, expected):
    if isinstance(expected, tuple) or expected.dtype == object:
        for part, other in zip(found, expected, strict=True):
            assert_identical(part, other)
    elif sparse.issparse(expected):
        assert type(found) is type(expected)
        assert snapshot(found) == snapshot(expected)
    else:
        assert_array_equal(found, expected, strict=True)


@examples(80)
@given(SEEDS)
def test_searches_are_upstreams(seed):
    random = np.random.default_rng(seed)
    rows = pick(random, 8, 40, 300)
    X, queries = distances(random, rows, rows), distances(random, pick(random, 1, 25), rows)
    k, radius = pick(random, 1, 5, rows - 1), pick(random, 0.05, 0.3, float(queries[0, 0]))
    if pick(random, False, True):
        X, queries = as_graph(random, X, k + 1), as_graph(random, queries, k)
    models = [
        m.NearestNeighbors(n_neighbors=k, radius=radius, metric="precomputed") for m in MODULES
    ]
    for asked in (queries, None):
        for method, options in [
            ("kneighbors", {}),
            ("kneighbors", {"return_distance": False}),
            ("kneighbors_graph", {"mode": "distance"}),
            ("radius_neighbors", {}),
            ("radius_neighbors", {"sort_results": True}),
        ]:
            assert_identical(*(getattr(model.fit(X), method)(asked, **options) for model in models))


@pytest.mark.parametrize("is_graph", [False, True])
@pytest.mark.parametrize(
    ("name", "method", "options"),
    [
        ("KNeighborsClassifier", "predict_proba", {"weights": "distance"}),
        ("KNeighborsClassifier", "predict", {}),
        ("KNeighborsRegressor", "predict", {}),
        ("RadiusNeighborsClassifier", "predict_proba", {"radius": 0.6}),
        ("RadiusNeighborsRegressor", "predict", {"radius": 0.6}),
        ("LocalOutlierFactor", "score_samples", {"novelty": True, "n_neighbors": 6}),
    ],
)
def test_predictions_are_upstreams(name, method, options, is_graph):
    random = np.random.default_rng(0)
    X, queries, y = distances(random, 60, 60), distances(random, 20, 60), np.arange(60.0) % 3
    if is_graph:
        X, queries = as_graph(random, X, 30), as_graph(random, queries, 30)
    models = [getattr(m, name)(metric="precomputed", **options).fit(X, y) for m in MODULES]
    for asked in (queries,) if name == "LocalOutlierFactor" else (queries, None):
        assert_allclose(*(getattr(model, method)(asked) for model in models), rtol=1e-5)


@examples(80)
@given(SEEDS)
def test_dbscan_is_upstreams(seed):
    random = np.random.default_rng(seed)
    rows = pick(random, 1, 12, 200)
    points = random.normal(size=(rows, 2))
    X = pick(random, distances(random, rows, rows), pairwise_distances(points) / 4)
    eps = pick(random, 1.5 / rows, 0.05, float(X[0, -1]) + (rows == 1))
    X = pick(random, X, as_graph(random, X, 1), np.round(X * 30).astype(int))
    weights = pick(random, None, random.integers(1, 6, rows) / 2)
    options = {"eps": eps, "min_samples": pick(random, 1, 2, 5), "metric": "precomputed"}
    found = DBSCAN(**options).fit(X, sample_weight=weights)
    # scikit-learn 1.7 warns about the order of a graph that it has itself rearranged.
    with warnings.catch_warnings(action="ignore"):
        expected = sklearn.cluster.DBSCAN(**options).fit(X, sample_weight=weights)
    assert_array_equal(found.labels_, expected.labels_)
    assert_array_equal(found.core_sample_indices_, expected.core_sample_indices_)
    if sparse.issparse(expected.components_):
        assert_array_equal(found.components_.indptr, expected.components_.indptr)
        assert (found.components_ != expected.components_).nnz == 0
    else:
        assert_array_equal(found.components_, expected.components_, strict=True)


def test_a_transformer_feeds_dbscan():
    X = np.random.default_rng(0).normal(size=(300, 2))
    transformer = neighbors.RadiusNeighborsTransformer(radius=0.3)
    labels = make_pipeline(transformer, DBSCAN(0.3, metric="precomputed")).fit_predict(X)
    assert_array_equal(labels, sklearn.cluster.DBSCAN(0.3).fit_predict(X))


@pytest.mark.parametrize("storage", [s for s in STORAGES if "zeros" not in s])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.EfficiencyWarning")
def test_any_storage_gives_the_clean_result_or_upstreams_error(storage):
    X = np.random.default_rng(0).permutation(900).reshape(30, 30) + 1.0
    X[X % 3 == 0] = 0
    graph, clean = stored_as(storage, X), sparse.csr_array(X)
    before = snapshot(graph)
    model, upstream = (m.NearestNeighbors(metric="precomputed") for m in MODULES)
    if graph.format in ("dok", "bsr", "dia"):
        for each in (model, upstream):
            with pytest.raises(TypeError, match="handling of explicit zeros"):
                each.fit(graph).kneighbors(graph)
    else:
        assert_array_equal(
            model.fit(graph).kneighbors(graph), upstream.fit(clean).kneighbors(clean)
        )
    clustering = DBSCAN(100, min_samples=3, metric="precomputed")
    assert_array_equal(clustering.fit_predict(graph), clustering.fit_predict(clean))
    assert snapshot(graph) == before


def test_only_an_unsorted_graph_warns():
    graph = sparse.csr_array(np.array([[3.0, 1], [1, 2]]))
    with pytest.warns(EfficiencyWarning):
        model = NearestNeighbors(n_neighbors=1, metric="precomputed").fit(graph)
    with pytest.warns(EfficiencyWarning):
        model.kneighbors(graph)
    with warnings.catch_warnings(action="error"):
        model.kneighbors()
        DBSCAN(metric="precomputed").fit(graph)


def test_dense_ties_favour_no_label():
    D, y = np.ones((400, 400)), np.arange(400) >= 200
    model = neighbors.KNeighborsClassifier(100, metric="precomputed").fit(D, y)
    assert 0.35 < model.predict_proba(D[:1])[0, 0] < 0.65


GOOD = np.arange(16.0).reshape(4, 4) + 1
BAD = [-GOOD, GOOD * np.nan, GOOD * np.inf, sparse.csr_array(-GOOD[:, ::-1]), GOOD[:, 1:]]


@pytest.mark.parametrize("bad", BAD)
@pytest.mark.parametrize("step", ["fit", "kneighbors", "radius_neighbors", "dbscan"])
def test_errors_are_upstreams(step, bad):
    messages = []
    for module, dbscan in zip(MODULES, (DBSCAN, sklearn.cluster.DBSCAN), strict=True):
        model = module.NearestNeighbors(n_neighbors=2, metric="precomputed").fit(GOOD)
        call = dbscan(metric="precomputed").fit if step == "dbscan" else getattr(model, step)
        with pytest.raises(ValueError) as raised:  # noqa: PT011
            call(bad)
        messages.append(str(raised.value))
    assert messages[0] == messages[1]


def test_a_graph_with_too_few_neighbours_gives_upstreams_error():
    model = NearestNeighbors(n_neighbors=2, metric="precomputed").fit(GOOD)
    with pytest.raises(ValueError, match="2 neighbors per samples are required"):
        model.kneighbors(sparse.csr_array(np.eye(4)))


def test_a_device_refuses_precomputed_distances():
    model = NearestNeighbors(n_neighbors=2, metric="precomputed").fit(GOOD)
    with ON_DEVICE.active():
        for call in (model.kneighbors, DBSCAN(metric="precomputed").fit):
            with pytest.raises(OffloadError, match="precomputed input runs only on cpu"):
                call(GOOD)
