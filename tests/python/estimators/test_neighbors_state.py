"""A fitted neighbours estimator behaves as sklearn's when it is pickled, unpatched or reused."""

import copy
import io
import pickle
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors as upstream
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestRegressor
from sklearn.manifold import LocallyLinearEmbedding
from sklearn.metrics import DistanceMetric

import oracles
from run_modes import CPU, each_target
from sklearnpatch import neighbors, profile, unpatch_sklearn

RANDOM = np.random.default_rng(0)
X, QUERIES = RANDOM.normal(size=(400, 5)), RANDOM.normal(size=(90, 5))
# scikit-learn's brute force cannot tell these apart.
TIMES, MOMENTS = 1.7e9 + X[:, :2], 1.7e9 + QUERIES[:, :2]
NEAREST_TIMES = np.argsort(oracles.squared_distances(MOMENTS, TIMES), axis=1)[:, :5]


def test_the_index_is_built_once(patched, monkeypatch):
    with CPU.active():
        model = upstream.KNeighborsClassifier(algorithm="kd_tree").fit(X, X[:, 0] > 0)
        expected = copy.deepcopy(model).predict(QUERIES)
        monkeypatch.delattr("sklearnpatch._native.index_create")
        assert_array_equal(model.predict(QUERIES), expected)


@pytest.mark.parametrize("rows", [1, 2, 31, 33, 65, 400, 3001])
@pytest.mark.parametrize("leaf_size", [1, 30, 5000])
@pytest.mark.parametrize(
    "parameters",
    [
        {"algorithm": "kd_tree"},
        {"algorithm": "kd_tree", "p": 3},
        {"algorithm": "ball_tree", "p": 1},
        {"algorithm": "ball_tree", "metric": "haversine"},
    ],
    ids=str,
)
def test_the_fitted_tree_is_a_whole_tree_from_upstream(rows, leaf_size, parameters):
    points = np.random.default_rng(rows).uniform(-1.5, 1.5, (rows, 2))
    theirs = upstream.NearestNeighbors(leaf_size=leaf_size, **parameters).fit(points)._tree
    with CPU.active():
        ours = neighbors.NearestNeighbors(leaf_size=leaf_size, **parameters).fit(points)._tree
    assert type(ours) is type(theirs)
    for found, expected in zip(ours.get_arrays(), theirs.get_arrays(), strict=True):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    if parameters["algorithm"] == "ball_tree":
        _, order, nodes, (centres,) = ours.get_arrays()
        metric = DistanceMetric.get_metric(parameters.get("metric", "manhattan"))
        for (start, end, _, radius), centre in zip(nodes[:64].tolist(), centres, strict=False):
            assert_allclose(radius, metric.pairwise([centre], points[order[start:end]]).max())
    queries, k = QUERIES[:, :2] / 2, min(rows, 7)
    for dualtree in (False, True):
        assert_allclose(ours.query(queries, k, dualtree=dualtree), theirs.query(queries, k))
    for radius in (0.2, 2):
        counts = [tree.query_radius(queries, radius, count_only=True) for tree in (ours, theirs)]
        assert_array_equal(*counts)
    assert_allclose(ours.kernel_density(queries, 1), theirs.kernel_density(queries, 1))


def test_skops_sees_only_what_upstream_model_holds(patched, run_code, tmp_path):
    with CPU.active():
        model = upstream.KNeighborsRegressor().fit(X[:, :3], X[:, 4])
        expected = model.predict(QUERIES[:, :3])
    skops.io.dump((model, QUERIES[:, :3], expected), tmp_path / "model")
    unpatch_sklearn()
    theirs = skops.io.dumps(upstream.KNeighborsRegressor().fit(X[:, :3], X[:, 4]))
    assert skops.io.get_untrusted_types(file=tmp_path / "model") == skops.io.get_untrusted_types(
        data=theirs
    )
    run_code(
        """
        import sys
        import numpy as np, skops.io

        sys.modules["sklearnpatch"] = None
        trusted = skops.io.get_untrusted_types(file=sys.argv[1])
        model, queries, expected = skops.io.load(sys.argv[1], trusted=trusted)
        np.testing.assert_allclose(model.predict(queries), expected)
        """,
        tmp_path / "model",
    )


@pytest.mark.parametrize("parameters", [{}, {"p": 3}, {"algorithm": "ball_tree"}], ids=str)
@pytest.mark.parametrize("count", [1, 90, 3000])
def test_a_memory_mapped_model_from_upstream(parameters, count, tmp_path):
    """The largest search changes from the stored tree to the native index part-way."""
    expected = upstream.NearestNeighbors(**parameters).fit(X)
    joblib.dump(neighbors.NearestNeighbors(**parameters).fit(expected), tmp_path / "model")
    queries = np.random.default_rng(1).normal(size=(count, 5))
    with CPU.active():
        model = joblib.load(tmp_path / "model", mmap_mode="r")
        assert_allclose(model.kneighbors(queries), expected.kneighbors(queries))


@pytest.mark.parametrize("damage", ["order", "idx_end", "is_leaf"])
def test_a_damaged_tree_is_an_error(damage):
    with CPU.active():
        model = pickle.loads(pickle.dumps(neighbors.NearestNeighbors().fit(X)))
        _, order, nodes, _ = model._tree.get_arrays()
        (order if damage == "order" else nodes[damage])[:] = 0 if damage == "is_leaf" else 401
        with pytest.raises(ValueError, match="does not exist"):
            model.kneighbors(QUERIES)


@pytest.mark.parametrize("save", [pickle.dump, joblib.dump])
def test_a_pickle_answers_without_sklearnpatch(patched, run_code, tmp_path, save):
    choices = [{}, {"algorithm": "ball_tree"}, {"p": 3, "leaf_size": 7}, {"metric": "cosine"}]
    with CPU.active():
        models = [upstream.KNeighborsRegressor(**choice).fit(TIMES, X) for choice in choices[:3]]
        cases = [(model, MOMENTS, model.predict(MOMENTS)) for model in models]
        model = upstream.KNeighborsRegressor(**choices[3]).fit(X, X)
        cases.append((model, QUERIES, model.predict(QUERIES)))
    with (tmp_path / "models").open("wb") as file:
        save(cases, file)
    run_code(
        """
        import sys
        import joblib, numpy as np

        sys.modules["sklearnpatch"] = None
        for model, queries, expected in joblib.load(sys.argv[1]):
            np.testing.assert_allclose(model.predict(queries), expected)
        """,
        tmp_path / "models",
    )


def test_a_model_is_right_after_unpatching(patched):
    with CPU.active():
        model = upstream.NearestNeighbors().fit(TIMES)
    unpatch_sklearn()
    file = io.BytesIO()
    joblib.dump(model, file)
    for version in (copy.deepcopy(model), model, joblib.load(file)):
        assert_array_equal(version.kneighbors(MOMENTS)[1], NEAREST_TIMES)
        file.seek(0)


@pytest.mark.parametrize(
    "parameters",
    [{}, {"n_neighbors": 300}, {"metric": "haversine"}, {"metric": "cosine"}, {"p": 1}],
    ids=str,
)
def test_a_pickle_holds_upstream_kind_of_tree(parameters):
    expected = upstream.NearestNeighbors(**parameters).fit(X[:, :2])
    with CPU.active():
        model = pickle.loads(pickle.dumps(neighbors.NearestNeighbors(**parameters).fit(X[:, :2])))
    assert (model._fit_method, type(model._tree)) == (expected._fit_method, type(expected._tree))
    assert vars(model).keys() == vars(expected).keys()


@pytest.mark.parametrize("source", [{}, {"p": 1}, {"p": 1, "algorithm": "brute"}], ids=str)
@pytest.mark.parametrize("source_module", [upstream, neighbors])
def test_fitting_on_another_estimator(source, source_module):
    expected = upstream.NearestNeighbors().fit(upstream.NearestNeighbors(**source).fit(X))
    with CPU.active():
        model = neighbors.NearestNeighbors().fit(source_module.NearestNeighbors(**source).fit(X))
        for version in (model, pickle.loads(pickle.dumps(model))):
            assert_allclose(version.kneighbors(QUERIES), expected.kneighbors(QUERIES))


def test_locally_linear_embedding_runs_on_a_named_target(patched):
    with CPU.active(), profile() as report:
        LocallyLinearEmbedding(eigen_solver="dense").fit(X)
    assert {call.device for call in report.calls} == {"cpu"}


def shift_some(rows):
    rows[:40] += 5000


def normalise(rows):
    rows[:] = 1000 * (rows / np.linalg.norm(rows, axis=1, keepdims=True))


def swap_two(rows):
    rows[[3, -1]] = rows[[-1, 3]]


each_change = pytest.mark.parametrize("change", [shift_some, normalise, swap_two])
each_type = pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])


@each_change
@each_type
def test_a_tree_answers_for_the_rows_as_fitted(change, dtype):
    rows = (1000 * X).astype(dtype)
    expected = upstream.NearestNeighbors().fit(rows.copy())
    with CPU.active():
        model = neighbors.NearestNeighbors().fit(rows)
        change(rows)
        for version in (model, pickle.loads(pickle.dumps(model))):
            assert_array_equal(version._fit_X, expected._fit_X)
            for queries in (1000 * QUERIES, None):
                assert_allclose(version.kneighbors(queries), expected.kneighbors(queries))


@each_target
@each_change
@each_type
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("earlier_queries", [0, 1, 600])
def test_brute_force_answers_for_the_rows_as_they_are(mode, change, dtype, metric, earlier_queries):
    rows = (1000 * np.random.default_rng(1).normal(size=(2000, 20))).astype(dtype)
    queries = rows[:60] + 1
    with mode.active():
        model = neighbors.NearestNeighbors(metric=metric).fit(rows)
        if earlier_queries:
            model.kneighbors(rows[:earlier_queries])
        change(rows)
        reduced = oracles.reduced_distances(rows, metric, queries=queries)
        for version in (model, pickle.loads(pickle.dumps(model))):
            assert_array_equal(version.kneighbors(queries)[1], np.argsort(reduced)[:, :5])


@pytest.mark.parametrize("earlier_queries", [1, 600])
def test_nan_written_into_the_rows_is_an_error(earlier_queries):
    rows = np.random.default_rng(1).normal(size=(2000, 20))
    queries = rows[:600].copy()
    with CPU.active():
        model = neighbors.NearestNeighbors(metric="cosine").fit(rows)
        model.kneighbors(queries[:earlier_queries])
        rows[1000, 3] = np.nan
        for count in (1, 600):
            with pytest.raises(ValueError, match="NaN"):
                model.kneighbors(queries[:count])


@pytest.mark.parametrize("rows", [400, 200_000])
def test_whole_number_targets_may_change(rows):
    line, y = np.arange(rows, dtype=float)[:, None], np.zeros(rows, dtype=int)
    with CPU.active():
        model = neighbors.KNeighborsRegressor(2).fit(line, y)
        assert model.predict([[7.5]]) == 0
        y[7] = 3
        assert model.predict([[7.5]]) == 1.5


@pytest.mark.parametrize("convert", [list, tuple, np.array, pd.Index])
@pytest.mark.parametrize("kind", [upstream.KNeighborsRegressor, KMeans, RandomForestRegressor])
def test_feature_names_that_a_converter_assigned(patched, kind, convert):
    frame = pd.DataFrame(QUERIES, columns=list("abcde"))
    with CPU.active():
        model = kind().fit(X, X[:, 0])
        expected = model.predict(QUERIES)
        model.feature_names_in_ = convert(list("abcde"))
        assert_array_equal(model.predict(frame), expected)
        with pytest.raises(ValueError, match="feature names should match"):
            model.predict(frame.rename(columns={"a": "z"}))


def outcome(method, *arguments):
    """What a call returns or raises, and the warnings that it gives."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = np.asarray(method(*arguments))
            result = (result.round(9) if result.dtype.kind == "f" else result).tolist()
        except ValueError as error:
            result = str(error)
    return result, [str(warning.message) for warning in caught]


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(
    ("fitted", "later"),
    [({}, {"p": 1}), ({"p": 1}, {"p": 2}), ({"p": 3}, {"metric": "chebyshev"}), ({}, {"p": 3})],
    ids=str,
)
@pytest.mark.parametrize(
    ("name", "parameters", "search"),
    [
        ("KNeighborsClassifier", {}, "kneighbors"),
        ("RadiusNeighborsClassifier", {"radius": 5}, None),
    ],
)
def test_parameters_set_after_the_fit(name, parameters, search, fitted, later, weights, algorithm):
    labels = np.arange(400) % 3
    parameters = parameters | fitted | {"weights": weights, "algorithm": algorithm}
    expected = getattr(upstream, name)(**parameters).fit(X, labels).set_params(**later)
    with CPU.active():
        model = getattr(neighbors, name)(**parameters).fit(X, labels).set_params(**later)
        for method in filter(None, ("predict", "predict_proba", search)):
            for queries in (QUERIES, QUERIES.tolist()):
                found = outcome(getattr(model, method), queries)
                assert found == outcome(getattr(expected, method), queries)


@pytest.mark.parametrize("outlier_label", [None, "most_frequent", 0, 1, 2, 7])
@pytest.mark.parametrize("classes", [[0, 1, 2], [1, 2, 7]], ids=str)
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(
    "parameters", [{}, {"algorithm": "brute"}, {"algorithm": "brute", "p": 1}], ids=str
)
def test_queries_with_no_neighbour(outlier_label, classes, weights, parameters):
    labels = np.array(classes)[np.arange(400) % 5 % 3]
    parameters = parameters | {"outlier_label": outlier_label, "weights": weights, "radius": 1.5}
    expected = upstream.RadiusNeighborsClassifier(**parameters).fit(X, labels)
    queries = np.vstack([QUERIES, np.full(5, 50.0)])
    with CPU.active():
        model = neighbors.RadiusNeighborsClassifier(**parameters).fit(X, labels)
        for method in ("predict", "predict_proba"):
            found = outcome(getattr(model, method), queries)
            assert found == outcome(getattr(expected, method), queries)
