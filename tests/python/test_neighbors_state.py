"""A fitted neighbours estimator behaves as stock's when it is pickled, unpatched or reused."""

import copy
import io
import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors as stock
from sklearn.manifold import LocallyLinearEmbedding

import oracles
from run_modes import CPU
from sklearnpatch import neighbors, profile, unpatch_sklearn
from sklearnpatch._adapters.deferred_tree import DeferredTree

RANDOM = np.random.default_rng(0)
X, QUERIES = RANDOM.normal(size=(400, 5)), RANDOM.normal(size=(90, 5))
# Stock's brute force cannot tell these apart.
TIMES, MOMENTS = 1.7e9 + X[:, :2], 1.7e9 + QUERIES[:, :2]
NEAREST_TIMES = np.argsort(oracles.squared_distances(MOMENTS, TIMES), axis=1)[:, :5]


def test_the_index_is_built_once_and_beside_no_tree(patched, monkeypatch):
    monkeypatch.setattr(DeferredTree, "built", property(lambda _: pytest.fail("built a tree")))
    with CPU.active():
        model = stock.KNeighborsClassifier(algorithm="kd_tree").fit(X, X[:, 0] > 0)
        twin = copy.deepcopy(model)
        assert twin._tree.data is twin._fit_X is not X
        expected = twin.predict(QUERIES)
        monkeypatch.delattr("sklearnpatch._native.index_create")
        assert_array_equal(model.predict(QUERIES), expected)


@pytest.mark.parametrize("save", [pickle.dump, joblib.dump])
def test_a_pickle_answers_without_sklearnpatch(patched, run_code, tmp_path, save):
    choices = [{}, {"algorithm": "ball_tree"}, {"p": 3, "leaf_size": 7}, {"metric": "cosine"}]
    with CPU.active():
        models = [stock.KNeighborsRegressor(**choice).fit(TIMES, X) for choice in choices[:3]]
        cases = [(model, MOMENTS, model.predict(MOMENTS)) for model in models]
        model = stock.KNeighborsRegressor(**choices[3]).fit(X, X)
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
        model = stock.NearestNeighbors().fit(TIMES)
    unpatch_sklearn()
    file = io.BytesIO()
    joblib.dump(model, file)
    for survivor in (copy.deepcopy(model), model, joblib.load(file)):
        assert_array_equal(survivor.kneighbors(MOMENTS)[1], NEAREST_TIMES)
        file.seek(0)


@pytest.mark.parametrize(
    "parameters",
    [{}, {"n_neighbors": 300}, {"metric": "haversine"}, {"metric": "cosine"}, {"p": 1}],
    ids=str,
)
def test_a_pickle_holds_stocks_kind_of_tree(parameters):
    expected = stock.NearestNeighbors(**parameters).fit(X[:, :2])
    with CPU.active():
        model = pickle.loads(pickle.dumps(neighbors.NearestNeighbors(**parameters).fit(X[:, :2])))
    assert (model._fit_method, type(model._tree)) == (expected._fit_method, type(expected._tree))
    assert vars(model).keys() == vars(expected).keys()


@pytest.mark.parametrize("donor", [{}, {"p": 1}, {"p": 1, "algorithm": "brute"}], ids=str)
@pytest.mark.parametrize("donors_module", [stock, neighbors])
def test_fitting_on_another_estimator(donor, donors_module):
    expected = stock.NearestNeighbors().fit(stock.NearestNeighbors(**donor).fit(X))
    with CPU.active():
        model = neighbors.NearestNeighbors().fit(donors_module.NearestNeighbors(**donor).fit(X))
        assert_allclose(model.kneighbors(QUERIES), expected.kneighbors(QUERIES))


def test_locally_linear_embedding_runs_on_a_named_target(patched):
    with CPU.active(), profile() as report:
        LocallyLinearEmbedding(eigen_solver="dense").fit(X)
    assert {call.device for call in report.calls} == {"cpu"}


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_rows_that_stocks_tree_copies_may_change(dtype):
    rows = (1000 * X).astype(dtype)
    expected = stock.NearestNeighbors().fit(rows)
    with CPU.active():
        model = neighbors.NearestNeighbors().fit(rows)
        rows[:] = 0
        for survivor in (model, pickle.loads(pickle.dumps(model))):
            assert_allclose(survivor.kneighbors(QUERIES), expected.kneighbors(QUERIES))


@pytest.mark.parametrize("rows", [400, 200_000])
def test_whole_number_targets_may_change(rows):
    line, y = np.arange(rows, dtype=float)[:, None], np.zeros(rows, dtype=int)
    with CPU.active():
        model = neighbors.KNeighborsRegressor(2).fit(line, y)
        assert model.predict([[7.5]]) == 0
        y[7] = 3
        assert model.predict([[7.5]]) == 1.5
