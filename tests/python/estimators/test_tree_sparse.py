"""Trees, forests and gradient boosting on sparse input."""

import numpy as np
import pytest
import sklearn.ensemble
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import tree_cases as cases
from awkward_data import SEEDS, examples
from run_modes import CPU, ON_DEVICE, cpu_modes
from sklearnpatch import OffloadError, ensemble, tree
from sparse_cases import KINDS, STORAGES, dense_rows, snapshot, stored_as
from tree_cases import assert_same_trees, both_classes, pick

pytestmark = [
    pytest.mark.filterwarnings("ignore:The number of unique classes"),
    pytest.mark.usefixtures("on_cpu"),
]
SPARSE_KINDS = st.sampled_from(KINDS)
ROWS = st.sampled_from([2, 5, 33, 100, 700, 2500])
MODELS = ["DecisionTreeClassifier", "RandomForestClassifier", "GradientBoostingRegressor"]


def problem(random, kind, rows):
    X = dense_rows(random, kind, rows, pick(random, 1, 4, 30, 300)).astype(np.float32)
    signal = (X != 0) @ random.normal(size=X.shape[1]) + np.tanh(X[:, 0])
    return X, signal


def small_problem():
    random = np.random.default_rng(0)
    X = dense_rows(random, "counts", 150, 40)
    X[3] = X[:, 5] = 0
    return X, random.integers(3, size=len(X))


@examples(200)
@given(SEEDS, st.sampled_from(["RandomForest", "ExtraTrees", "DecisionTree"]), SPARSE_KINDS, ROWS)
def test_classifiers_match_upstream_node_for_node(seed, name, kind, rows):
    random = np.random.default_rng(seed)
    X, signal = problem(random, kind, rows)
    outputs = pick(random, 1, 1, 1, 2)
    y = cases.labels(random, signal, pick(random, 2, 2, 3, 7, 40), outputs)
    weights = pick(random, None, cases.integer_weights(random, rows) + (rows <= 5))
    parameters = cases.classifier_parameters(random, seed)
    if outputs == 1 and len(set(y)) == 2:
        parameters["monotonic_cst"] = pick(random, None, random.integers(-1, 2, X.shape[1]))
    matrix = pick(random, sparse.csr_array, sparse.csc_matrix)(X)
    models = cases.fit_both(f"{name}Classifier", matrix, y, weights, n_estimators=3, **parameters)
    assert_same_trees(*models)


@examples(80)
@given(SEEDS, st.sampled_from(["squared_error", "poisson", "gini", "entropy"]), SPARSE_KINDS, ROWS)
def test_every_split_is_a_best_one(seed, criterion, kind, rows):
    random = np.random.default_rng(seed)
    X, signal = problem(random, kind, min(rows, 700))
    X = X[:, :30]
    cases.assert_splits_are_best(random, criterion, X, signal, sparse.csc_array(X))


@examples(80)
@given(SEEDS, st.sampled_from(["RandomForest", "ExtraTrees"]), SPARSE_KINDS, ROWS)
def test_forests_match_their_dense_copies(seed, name, kind, rows):
    random = np.random.default_rng(seed)
    X, y = problem(random, kind, rows)
    criterion = pick(random, "squared_error", "absolute_error", "gini")
    parameters = cases.forest_parameters(random, seed, criterion)
    parameters["max_features"] = pick(random, 1, "sqrt", 10)
    weights = pick(random, None, cases.awkward_weights(random, rows))
    model = getattr(ensemble, name + ("Classifier" if criterion == "gini" else "Regressor"))
    y = cases.labels(random, y, 3) if criterion == "gini" else y
    found, expected = (
        model(**parameters).fit(each, y, weights) for each in (sparse.csr_array(X), X)
    )
    assert_same_trees(found, expected)


@examples(15)
@given(SEEDS, st.sampled_from(["squared_error", "absolute_error", "gini"]), SPARSE_KINDS)
def test_one_model_on_any_threads_and_instruction_set(seed, criterion, kind):
    random = np.random.default_rng(seed)
    X, signal = problem(random, kind, pick(random, 300, 6000))
    is_classifier = criterion == "gini"
    estimator = ensemble.RandomForestClassifier if is_classifier else ensemble.RandomForestRegressor
    y = cases.labels(random, signal, 5) if is_classifier else signal
    weights = cases.awkward_weights(random, len(y))
    parameters = cases.forest_parameters(random, seed, criterion) | {"max_features": "sqrt"}
    expected = estimator(**parameters).fit(sparse.csc_array(X), y, weights)
    for mode in cpu_modes():
        with mode.active():
            model = estimator(**parameters).fit(sparse.csc_array(X), y, weights)
        assert_same_trees(model, expected)


@pytest.mark.parametrize("columns", [3, 300, 6000])
@pytest.mark.parametrize("queries", [1, 65, 1500])
@pytest.mark.parametrize("name", [*MODELS, "ExtraTreesRegressor", "GradientBoostingClassifier"])
def test_predictions_are_upstreams(name, queries, columns):
    random = np.random.default_rng(columns)
    X = sparse.csr_array(dense_rows(random, "mixed", 1500, columns))
    model, upstream = cases.fit_both(name, X[:300], random.integers(3, size=300))
    vars(model).update(vars(upstream))
    for method in ("predict", "predict_proba", "decision_function", "apply"):
        if hasattr(upstream, method):
            found, expected = (getattr(m, method)(X[-queries:]) for m in (model, upstream))
            assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("loss", ["squared_error", "huber"])
def test_gradient_boosting_matches_upstream_without_ties(loss):
    random = np.random.default_rng(0)
    X = sparse.csr_array(dense_rows(random, "signed", 2000, 40))
    y = X @ random.normal(size=40) + random.normal(size=2000)
    options = {"loss": loss, "min_samples_leaf": 20, "subsample": 0.7, "n_iter_no_change": 5}
    model, upstream = cases.fit_both("GradientBoostingRegressor", X, y, n_estimators=9, **options)
    assert_allclose(model.predict(X), upstream.predict(X), rtol=1e-9)


def test_out_of_bag_scores_are_upstreams():
    X, y = small_problem()
    matrix = sparse.csr_array(X)
    model, upstream = cases.fit_both(MODELS[1], matrix, y, n_estimators=30, oob_score=True)
    assert_array_equal(model.oob_decision_function_, upstream.oob_decision_function_)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("name", MODELS)
def test_any_storage_gives_the_clean_result_or_upstreams_error(name, storage):
    X, y = small_problem()
    trees = {} if name.startswith("Decision") else {"n_estimators": 3}
    model, upstream, clean = (both_classes(name)[i](random_state=0, **trees) for i in (0, 1, 0))
    clean.fit(sparse.csr_array(X), y)
    matrix = stored_as(storage, X)
    before = snapshot(matrix)
    try:
        assert_same_trees(model.fit(matrix, y), clean)
        assert_array_equal(model.predict(matrix), clean.predict(X))
    except ValueError as error:
        with pytest.raises(ValueError, match=str(error)[:40]):
            upstream.fit(stored_as(storage, X), y).predict(stored_as(storage, X))
    assert snapshot(matrix) == before


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.int64, np.float32])
def test_other_types_give_the_dense_result(dtype):
    X, y = small_problem()
    X = X.astype(dtype)
    model, dense = (tree.DecisionTreeClassifier(random_state=0) for _ in range(2))
    assert_same_trees(model.fit(sparse.csr_array(X), y), dense.fit(X, y))
    assert_array_equal(model.predict(sparse.csr_array(X)), dense.predict(X))


@pytest.mark.parametrize("name", MODELS)
def test_a_matrix_with_no_values(name):
    X, y = sparse.csr_array((6, 2**20)), np.arange(6) % 2
    model, upstream = cases.fit_both(name, X, y)
    assert_array_equal(model.predict(X), upstream.predict(X))


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.filterwarnings("ignore:overflow encountered")
def test_values_that_are_not_finite_give_upstreams_error(name, value):
    X, y = small_problem()
    models = cases.fit_both(name, sparse.csr_array(X), y)
    X[7, 7] = value
    for call in (lambda m: m.predict(sparse.csr_array(X)), lambda m: m.fit(sparse.csr_array(X), y)):
        messages = []
        for model in models:
            with pytest.raises(ValueError, match=r"NaN|infinity") as raised:
                call(model)
            messages.append(str(raised.value))
        assert messages[0] == messages[1]


def test_bagging_gives_the_dense_result(patched):
    X, y = small_problem()
    bagging = sklearn.ensemble.BaggingClassifier(n_estimators=4, random_state=0)
    found = bagging.fit(sparse.csr_array(X), y).predict_proba(sparse.csr_array(X))
    assert_array_equal(found, bagging.fit(X, y).predict_proba(X))


@pytest.mark.parametrize("name", [*MODELS, "ExtraTreesClassifier"])
def test_a_device_refuses_sparse_input(name):
    X, y = small_problem()
    with CPU.active():
        model = cases.fit_both(name, X, y)[0]
    with ON_DEVICE.active():
        for call in (model.predict, lambda rows: model.fit(rows, y)):
            with pytest.raises(OffloadError, match="sparse input runs only on cpu"):
                call(sparse.csr_array(X))
