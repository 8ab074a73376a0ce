"""The neighbours estimators against scikit-learn, and on the inputs that break other libraries."""

import copy
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors as upstream

import oracles
from run_modes import CPU, DEVICE, ON_DEVICE, ROUTES, TARGETS, each_target, small_buffers
from sklearnpatch import OffloadError, neighbors, profile
from sklearnpatch.neighbors import NearestNeighbors

RANDOM = np.random.default_rng(0)
X, QUERIES = RANDOM.normal(size=(400, 5)), RANDOM.normal(size=(90, 5))
CLASSES = RANDOM.integers(4, size=(400, 2))
VALUES = RANDOM.normal(size=(400, 3))

each_weighting = pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 + d])


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, (tuple, list)) or getattr(expected, "dtype", None) == np.dtype(object):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif sparse.issparse(expected):
        assert found.nnz == expected.nnz
        assert_same(found.toarray(), expected.toarray())
    else:
        found, expected = np.asarray(found), np.asarray(expected)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind == "f":
            assert_allclose(found, expected, rtol=1e-6, atol=1e-7)
        else:
            assert_array_equal(found, expected)


def assert_as_upstream(mode, name, parameters, y, calls, rows=X):
    """Each call is a method's name and its arguments, and must give one record, from the target."""
    # scikit-learn's brute force puts a row at a small distance from itself.
    exact = {"algorithm": "kd_tree"} if parameters.get("algorithm") == "brute" else {}
    expected = getattr(upstream, name)(**parameters | exact).fit(rows, y)
    with mode.active():
        model = getattr(neighbors, name)(**parameters).fit(rows, y)
        for method, *arguments in calls:
            with profile() as report:
                found = getattr(model, method)(*arguments)
            assert_same(found, getattr(expected, method)(*arguments))
            assert [(call.name, call.device) for call in report.calls] == [
                (f"sklearn.neighbors.{name}.{method}", mode.target)
            ]


def assert_true_neighbours(mode, rows, queries, k):
    squared = oracles.squared_distances(queries, rows)
    expected = np.argsort(squared, axis=1, kind="stable")[:, :k]
    with mode.active():
        distances, indices = NearestNeighbors().fit(rows).kneighbors(queries, k)
    assert_array_equal(indices, expected)
    assert_array_equal(distances, np.sqrt(np.take_along_axis(squared, expected, axis=1)))


@each_target
@pytest.mark.parametrize(
    ("parameters", "radius"),
    [
        *(({"algorithm": name}, 1.5) for name in ("auto", "brute", "kd_tree", "ball_tree")),
        ({"metric": "cityblock"}, 2.5),
        ({"p": np.inf}, 1),
        ({"p": None, "metric_params": {"p": 3}}, 1.2),
        ({"metric": "cosine"}, 0.2),
        ({"metric": "haversine"}, 0.2),
    ],
    ids=str,
)
def test_searches_and_graphs(mode, parameters, radius):
    columns = 2 if parameters.get("metric") == "haversine" else 5
    calls = [
        call
        for queries in (None, QUERIES[:, :columns])
        for call in [
            ("kneighbors", queries),
            ("kneighbors", queries, 70, False),
            ("kneighbors_graph", queries, 3, "distance"),
            ("radius_neighbors", queries, radius, True, True),
            ("radius_neighbors_graph", queries, radius),
        ]
    ]
    assert_as_upstream(mode, "NearestNeighbors", parameters, None, calls, X[:, :columns])


@each_target
@each_weighting
@pytest.mark.parametrize("y", [CLASSES[:, 0], np.array(list("wxyz"))[CLASSES[:, 0]], CLASSES])
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_classifiers(mode, weights, y, algorithm):
    queries = np.vstack([QUERIES, X[:5]])
    calls = [(method, rows) for method in ("predict", "predict_proba") for rows in (queries, None)]
    parameters = {"weights": weights, "algorithm": algorithm}
    assert_as_upstream(mode, "KNeighborsClassifier", parameters | {"n_neighbors": 6}, y, calls)
    assert_as_upstream(
        mode, "RadiusNeighborsClassifier", parameters | {"radius": 3.5}, y, calls[::2]
    )


@each_target
@each_weighting
@pytest.mark.parametrize(
    "y", [VALUES[:, 0], VALUES[:, :1], VALUES, VALUES.astype(np.float32), CLASSES]
)
def test_regressors(mode, weights, y):
    calls = [("predict", np.vstack([QUERIES, X[:5]])), ("predict", None), ("score", X[:9], y[:9])]
    assert_as_upstream(mode, "KNeighborsRegressor", {"weights": weights}, y, calls)
    if y.dtype.kind == "f":  # scikit-learn's warns as it casts NaN to the type of y.
        parameters = {"weights": weights, "radius": 3.5}
        assert_as_upstream(mode, "RadiusNeighborsRegressor", parameters, y, calls)


@each_target
def test_outlier_factor_and_transformers(mode):
    calls = [(method, QUERIES) for method in ("predict", "decision_function", "score_samples")]
    assert_as_upstream(mode, "LocalOutlierFactor", {"novelty": True}, None, calls)
    assert_as_upstream(mode, "LocalOutlierFactor", {}, None, [("fit_predict", X)])
    assert not hasattr(neighbors.LocalOutlierFactor(), "predict")
    for name in ("KNeighborsTransformer", "RadiusNeighborsTransformer"):
        assert_as_upstream(mode, name, {}, None, [("transform", QUERIES), ("fit_transform", X)])


@each_target
def test_a_radius_for_each_query(mode):
    radii = np.linspace(0, 3, len(QUERIES))
    with mode.active():
        lists = NearestNeighbors().fit(X).radius_neighbors(QUERIES, radii, return_distance=False)
    within = oracles.squared_distances(QUERIES, X) <= radii[:, None] ** 2
    assert [list(rows) for rows in lists] == [list(np.flatnonzero(row)) for row in within]


@pytest.mark.parametrize(
    "radius", [np.array([1.5]), [1.5], True, None, -1, np.nan, np.inf], ids=repr
)
def test_odd_radii_that_upstream_takes(radius):
    calls = [("radius_neighbors", QUERIES, radius, True, True)]
    assert_as_upstream(CPU, "NearestNeighbors", {"radius": None}, None, calls)


def test_a_negative_radius_among_others_finds_nothing():
    calls = [("radius_neighbors", X[:3], np.array([1, -1, 0]), True, True)]
    assert_as_upstream(CPU, "NearestNeighbors", {}, None, calls)


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_large_powers_leave_float64_where_upstream_does(algorithm, scale):
    rows, queries = scale * X, scale * QUERIES
    with np.errstate(over="ignore"):
        reduced = oracles.reduced_distances(rows, "minkowski", 60, queries)
    with CPU.active():
        found = NearestNeighbors(p=60, algorithm=algorithm).fit(rows).kneighbors(queries)
    assert_array_equal(found[1], np.argsort(reduced, axis=1, kind="stable")[:, :5])
    expected = upstream.NearestNeighbors(p=60, algorithm=algorithm).fit(rows).kneighbors(queries)
    if scale <= 1:
        assert_allclose(found[0], expected[0])
    else:
        assert np.isinf(found[0]).all()
        assert len(set(expected[1][0])) < 5  # scikit-learn finds no neighbours at all.


@each_target
def test_large_values_need_no_float64_on_the_device(mode):
    with mode.active():
        distances = NearestNeighbors(n_neighbors=1).fit([[1e8], [1e8 + 1], [1e8 + 3]]).kneighbors()
    assert list(distances[0].ravel()) == [1, 1, 2]


@pytest.mark.parametrize("mode", [CPU, *ROUTES], ids=str)
@pytest.mark.parametrize("case", ["city", "timestamps", "offset", "outliers", "integers"])
def test_data_that_float32_gets_wrong(mode, case):
    random = np.random.default_rng(1)
    noise = random.normal(size=(5000, 20))
    rows = {
        "city": (noise[:, :2] * 0.02 + [48.85, 2.35]).astype(np.float32),
        "timestamps": 1.7e9 + 30 * noise[:, :1],
        "offset": (noise + 1000).astype(np.float32),
        "outliers": np.vstack([noise[:2] * 1e4, noise[2:]]).astype(np.float32),
        "integers": random.integers(4, size=(5000, 4)),
    }[case]
    for k in (5, 50):
        assert_true_neighbours(mode, rows, rows[:200], k)


@each_target
@pytest.mark.parametrize("rows", [1, 6, 255, 256, 257])
def test_edge_sizes(mode, rows):
    for k in {min(k, rows) for k in (1, 64, 65, rows)}:
        assert_true_neighbours(mode, X[:rows], QUERIES, k)


@pytest.mark.parametrize("case", ["sorted", "reversed", "equal"])
def test_orders_that_unbalance_a_tree(case):
    rows = np.sort(np.random.default_rng(0).random((200_000, 3)), axis=0)
    rows = {"sorted": rows, "reversed": rows[::-1], "equal": np.ones_like(rows)}[case]
    with CPU.active():
        indices = NearestNeighbors().fit(rows).kneighbors(rows, return_distance=False)
    expected = np.argsort(oracles.squared_distances(rows[::20_000], rows), axis=1, kind="stable")
    assert_array_equal(indices[::20_000], expected[:, :5])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_more_queries_than_are_held_at_once(metric):
    queries = np.random.default_rng(2).normal(size=(300_000, 3))
    expected = oracles.reduced_distances(X[:40, :3], metric, queries=queries).argmin(axis=1)
    for mode in TARGETS:
        with mode.active():
            model = NearestNeighbors(n_neighbors=1, metric=metric).fit(X[:40, :3])
            assert_array_equal(model.kneighbors(queries)[1].ravel(), expected)


@pytest.mark.parametrize("convert", [np.int16, np.asfortranarray, pd.DataFrame])
def test_queries_that_are_converted_in_chunks(convert, log):
    random = np.random.default_rng(3)
    rows, queries = (random.integers(9, size=(count, 400)).astype(float) for count in (9, 6000))
    squared = oracles.squared_distances(queries, rows)
    ranks = oracles.scrambled_ranks(9) / 2**31 if convert is np.int16 else 0
    nearest, radii = (squared + ranks).argmin(axis=1), random.integers(68, 77, len(queries))
    with CPU.active():
        found = NearestNeighbors().fit(rows).radius_neighbors(convert(queries), radii)[1]
        for kind in (neighbors.KNeighborsClassifier, neighbors.KNeighborsRegressor):
            model = kind(1).fit(rows, np.arange(9))
            assert_array_equal(model.predict(convert(queries)), nearest)
        assert_array_equal(
            model.kneighbors(convert(queries))[0].ravel(), squared.min(axis=1) ** 0.5
        )
    within = squared <= radii[:, None] ** 2
    assert [list(rows) for rows in found] == [list(np.flatnonzero(row)) for row in within]
    assert "6000x400 float64" in log.messages[-1]


@pytest.mark.parametrize("layout", ["np.float32", "np.int16", "np.float32, 'F'"])
def test_memory_does_not_grow_with_the_queries(peak_growth, layout):
    setup = f"""
        import numpy as np
        from sklearnpatch.neighbors import NearestNeighbors

        queries = np.empty((3_000_000, 8), {layout})
        for block in np.split(queries, 1000):
            block[:] = 99 * np.random.default_rng(0).random(block.shape)
        model = NearestNeighbors(n_neighbors=1).fit(queries[:100])
    """
    growth = peak_growth(setup, "model.kneighbors(queries, return_distance=False)")
    result_bytes = 8 * 3_000_000
    assert result_bytes / 2 < growth < result_bytes + 30e6


def test_an_index_larger_than_the_devices_largest_buffer():
    rows = np.random.default_rng(0).normal(size=(4000, 100))
    assert_true_neighbours(small_buffers(200_000), rows, rows[:700], 5)


@pytest.mark.parametrize(
    ("mode", "words"), list(zip(ROUTES, ["own tile", "by CLBlast"], strict=False))
)
def test_the_debug_log_names_the_route(mode, words, debug_log):
    assert_true_neighbours(mode, X, QUERIES, 5)
    assert words in debug_log.text


@pytest.mark.parametrize("sentinel", [-9, -9_999_999_999])
def test_only_far_rows_get_local_transforms(sentinel, debug_log):
    rows = X.copy()
    rows[:150, 0] = sentinel
    for mode in TARGETS:
        assert_true_neighbours(mode, rows, rows[::3], 5)
    assert ("local transforms" in debug_log.text) == (sentinel < -9)


def test_fit_has_no_device_step_unless_it_searches():
    with ON_DEVICE.active(), profile() as report:
        NearestNeighbors().fit(X)
        neighbors.LocalOutlierFactor().fit(X)
    assert [(call.device, call.reason) for call in report.calls] == [
        ("cpu", "no device step"),
        (DEVICE, "requested"),
    ]


def test_copies_and_refits_get_their_own_index():
    rows = X.copy()
    model = NearestNeighbors().fit(rows)
    for duplicate in (copy.copy(model), pickle.loads(pickle.dumps(model))):
        assert_same(duplicate.kneighbors(QUERIES), model.kneighbors(QUERIES))
    rows[:] = rows[::-1].copy()
    expected = upstream.NearestNeighbors().fit(rows).kneighbors(QUERIES)
    assert_same(model.fit(rows).kneighbors(QUERIES), expected)


def test_the_index_is_freed_with_its_estimator():
    rows = X.copy()
    model, reference = NearestNeighbors().fit(rows), weakref.ref(rows)
    del model, rows
    gc.collect()
    assert reference() is None


def test_threads_share_a_model():
    model = NearestNeighbors().fit(X)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(model.kneighbors, [QUERIES] * 40):
            assert_same(found, model.kneighbors(QUERIES))


def test_a_subclass_that_overrides_the_search_is_obeyed():
    class FirstRows(neighbors.KNeighborsClassifier):
        def kneighbors(self, X=None, n_neighbors=None, return_distance=True):
            return np.zeros((len(X), 1), dtype=int)

    assert set(FirstRows().fit(X, CLASSES[:, 0]).predict(QUERIES)) == {CLASSES[0, 0]}


@pytest.mark.parametrize(
    ("parameters", "reason"),
    [
        ({"metric": "canberra"}, "metric is 'canberra'"),
        ({"metric_params": {"w": np.ones(5)}}, "metric_params has 'w'"),
    ],
)
def test_other_input_falls_back_with_its_reason(parameters, reason):
    rows, y = X, CLASSES[:, 0]
    with profile() as report:
        found = neighbors.KNeighborsClassifier(**parameters).fit(rows, y).predict(rows)
    assert_same(found, upstream.KNeighborsClassifier(**parameters).fit(rows, y).predict(rows))
    assert [(call.device, call.reason) for call in report.calls] == [("sklearn", reason)] * 2
    with CPU.active(), pytest.raises(OffloadError, match=reason):
        neighbors.KNeighborsClassifier(**parameters).fit(rows, y)


BAD_USES = [
    lambda m: m.NearestNeighbors().kneighbors(X),
    lambda m: m.KNeighborsClassifier().predict(X),
    lambda m: m.NearestNeighbors().fit(np.full((9, 2), np.nan)),
    lambda m: m.NearestNeighbors().fit(X[:0]),
    lambda m: m.NearestNeighbors(n_neighbors=0).fit(X),
    lambda m: m.NearestNeighbors(metric="cosine", algorithm="kd_tree").fit(X),
    lambda m: m.NearestNeighbors().fit(X).kneighbors(X[:, :2]),
    lambda m: m.NearestNeighbors().fit(X).kneighbors(X[0]),
    lambda m: m.NearestNeighbors().fit(X).kneighbors(abs(X) * np.inf),
    lambda m: m.NearestNeighbors().fit(X).kneighbors(X, 401),
    lambda m: m.NearestNeighbors().fit(X).kneighbors(None, 400),
    lambda m: m.NearestNeighbors().fit(X).kneighbors(X, 0),
    lambda m: m.NearestNeighbors().fit(X).kneighbors(X, 2.5),
    lambda m: m.NearestNeighbors().fit(X).radius_neighbors(X, 1, False, True),
    lambda m: (
        m.NearestNeighbors()
        .fit(pd.DataFrame(X[:, :1], columns=["a"]))
        .kneighbors(pd.DataFrame(X[:, :1], columns=["b"]))
    ),
    lambda m: m.NearestNeighbors(radius=None, algorithm="brute").fit(X).radius_neighbors(X),
    lambda m: m.NearestNeighbors().fit(X).radius_neighbors(X, "wide"),
    lambda m: m.NearestNeighbors().fit(X).radius_neighbors(X, np.ones(7)),
    lambda m: m.NearestNeighbors().fit(X).radius_neighbors(X, np.ones((400, 2))),
    lambda m: m.NearestNeighbors(algorithm="brute").fit(X).radius_neighbors(X, -1),
    lambda m: m.NearestNeighbors(metric="haversine").fit(X),
    lambda m: m.NearestNeighbors(metric="haversine").fit(X * np.nan),
    lambda m: m.NearestNeighbors(metric="haversine", algorithm="brute").fit(X).kneighbors(X),
    lambda m: m.NearestNeighbors().fit(X).kneighbors(sparse.csr_matrix(X)),
    lambda m: m.NearestNeighbors().fit(X).radius_neighbors(sparse.csr_matrix(X)),
    lambda m: m.KNeighborsClassifier().fit(X, CLASSES).predict(sparse.csr_matrix(X)),
    lambda m: m.NearestNeighbors().fit(X).kneighbors(X, k=3),
    lambda m: m.KNeighborsRegressor().fit(X, VALUES).predict(X, k=3),
    lambda m: m.KNeighborsClassifier().fit(X, CLASSES).predict_proba(),
    lambda m: m.KNeighborsClassifier().fit(X, VALUES[:, 0]),
    lambda m: m.KNeighborsClassifier().fit(X[:3], [0, 1, 0]).predict(X),
    lambda m: m.KNeighborsRegressor().fit(X, VALUES[:9]),
    lambda m: m.KNeighborsRegressor().fit(X, VALUES).predict(X * np.nan),
    lambda m: m.RadiusNeighborsClassifier(0.01).fit(X, CLASSES[:, 0]).predict(QUERIES[:2]),
]


@pytest.mark.parametrize("use", BAD_USES)
def test_bad_input_raises_upstream_error(use):
    with pytest.raises((ValueError, TypeError)) as expected:
        use(upstream)
    with CPU.active(), pytest.raises(expected.type) as found:
        use(neighbors)
    assert str(found.value) == str(expected.value)
