"""Predictions from trees that scikit-learn fitted: scikit-learn's bits, wherever they run."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier
from sklearn.tree._tree import NODE_DTYPE

from prediction_checks import (
    METHODS,
    accelerated,
    assert_falls_back,
    assert_parity,
    assert_same,
    each,
    results,
)
from run_modes import CPU, each_target, every_mode, small_buffers
from sklearnpatch._adapters.trees import models
from sklearnpatch._sklearn import tree_layout

AVERAGING = [
    DecisionTreeClassifier(min_samples_leaf=3),
    DecisionTreeRegressor(),
    ExtraTreeClassifier(max_leaf_nodes=30),
    ensemble.RandomForestClassifier(12, min_samples_leaf=5),
    ensemble.RandomForestRegressor(12),
    ensemble.ExtraTreesClassifier(12),
    ensemble.ExtraTreesRegressor(12, max_leaf_nodes=40),
]
BOOSTERS = [
    ensemble.GradientBoostingClassifier(n_estimators=6),
    ensemble.GradientBoostingRegressor(n_estimators=6),
]


def rows(count, columns=5, seed=1, nan_rate=0):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(count, columns))
    X[generator.random(X.shape) < nan_rate] = np.nan
    return X


def targets(estimator, X, classes=7):
    X = np.nan_to_num(X)
    y = 3 * X[:, 0] + X[:, -1] ** 2 + np.sin(1000 * X[:, 0])
    return np.array(list("gfedcba"))[y.astype(int) % classes] if is_classifier(estimator) else y


def fitted(estimator, X=None, y=None):
    X = rows(300, seed=0) if X is None else X
    y = targets(estimator, X) if y is None else y
    return clone(estimator).set_params(random_state=0).fit(X, y)


@each(AVERAGING + BOOSTERS)
def test_equals_upstream_in_every_mode(estimator):
    model = fitted(estimator)
    for mode in (*every_mode(), small_buffers(4096)):
        for count in (1, 7, 1500):
            assert_parity(model, rows(count), mode)


@each_target
@each(AVERAGING)
@pytest.mark.parametrize("nan_rate_at_fit", [0, 0.2])
def test_nan_goes_the_same_way_as_upstream(estimator, nan_rate_at_fit, mode):
    model = fitted(estimator, rows(300, seed=0, nan_rate=nan_rate_at_fit))
    for count in (3, 500):
        assert_parity(model, rows(count, nan_rate=0.3), mode)


@each_target
@each(AVERAGING)
def test_several_outputs(estimator, mode):
    X = rows(300, seed=0)
    y = np.c_[targets(estimator, X, 2), targets(estimator, -X, 5), targets(estimator, X, 1)]
    assert_parity(fitted(estimator, X, y), rows(200), mode)


@each_target
@pytest.mark.parametrize(
    ("estimator", "classes"),
    [
        (ensemble.GradientBoostingClassifier(), 2),
        (ensemble.GradientBoostingClassifier(loss="exponential"), 2),
        (ensemble.GradientBoostingClassifier(init="zero", learning_rate=0.0), 2),
        (ensemble.GradientBoostingClassifier(init=LogisticRegression()), 3),
        (ensemble.GradientBoostingClassifier(init=DummyClassifier(strategy="uniform")), 3),
        (
            ensemble.GradientBoostingClassifier(
                init=DummyClassifier(strategy="stratified", random_state=0)
            ),
            3,
        ),
        (ensemble.GradientBoostingRegressor(loss="quantile", subsample=0.5), 0),
        (ensemble.GradientBoostingRegressor(init=LinearRegression()), 0),
        (ensemble.GradientBoostingRegressor(init=ensemble.RandomForestRegressor(2)), 0),
    ],
)
def test_boosting_with_any_start(estimator, classes, mode):
    X = rows(300, seed=0)
    model = fitted(estimator.set_params(n_estimators=4), X, targets(estimator, X, classes))
    assert_parity(model, rows(200), mode)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    estimator=st.sampled_from(AVERAGING + BOOSTERS),
    seed=st.integers(0, 2**32 - 1),
    columns=st.integers(1, 70),
    count=st.integers(1, 700),
    scale=st.sampled_from([1e-6, 1, 1e30]),
    dtype=st.sampled_from([np.float32, np.float64]),
    order=st.sampled_from("CF"),
    mode=st.deferred(lambda: st.sampled_from(every_mode())),
)
def test_rows_on_and_beside_the_thresholds(
    estimator, seed, columns, count, scale, dtype, order, mode
):
    X = rows(80, columns, seed)
    model = fitted(estimator, scale * X, targets(estimator, X))
    trees = np.ravel(getattr(model, "estimators_", [model]))
    generator = np.random.default_rng(seed)
    thresholds = generator.choice(np.hstack([t.tree_.threshold for t in trees]), (count, columns))
    thresholds *= 1 + generator.integers(-2, 3, thresholds.shape) * 2.0**-24
    assert_parity(model, thresholds.astype(dtype, order=order), mode)


@each([AVERAGING[0], AVERAGING[4], *BOOSTERS])
@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.tolist(),
        lambda X: (3 * X).astype(np.int16),
        lambda X: X > 0,
        lambda X: X.astype(">f4"),
        lambda X: X[::-2, ::-1],
        lambda X: np.broadcast_to(X[0], X.shape),
    ],
    ids=["list", "int16", "bool", "big-endian", "strided", "broadcast"],
)
def test_other_kinds_of_rows(estimator, convert):
    model, X = fitted(estimator), convert(rows(100))
    with accelerated(CPU):
        got = results(model, X)
    assert_same(got, results(model, np.array(X)))


@each(AVERAGING + BOOSTERS)
def test_frames_and_their_names(estimator):
    X = rows(300, seed=0)
    frame = pd.DataFrame(X, columns=list("abcde"))
    y = targets(estimator, X)
    model = fitted(estimator, frame, y)
    expected, score = model.predict(frame), model.score(frame, y)
    with accelerated(CPU) as report:
        np.testing.assert_array_equal(model.predict(frame), expected)
        assert model.score(frame, y) == score
        with pytest.warns(UserWarning, match="valid feature names") as caught:
            model.predict(X)
        with pytest.raises(ValueError, match="feature names should match"):
            model.predict(frame[list("edcba")])
    assert len(caught) == 1
    assert [call.name.rpartition(".")[2] for call in report.calls] == [
        "predict",
        "score",
        "predict",
    ]


BAD_ROWS = {
    "infinite": [[0, 0, 0, 0, -np.inf]],
    "too-large": np.array([[0, 0, 1e300, 0, 0]]),
    "infinite-last": np.r_[rows(999), [[0, 0, 0, 0, np.inf]]].astype(np.float32),
    "nan": np.array([[0, np.nan, 0, 0, 0]]),
    "narrow": np.zeros((3, 4)),
    "narrow-and-infinite": np.full((3, 4), np.inf),
    "empty": np.zeros((0, 5)),
    "flat": np.zeros(5),
    "cube": np.zeros((2, 5, 5)),
    "complex": np.zeros((2, 5), dtype=complex),
    "words": [list("abcde")],
    "none": None,
}


@pytest.mark.filterwarnings("ignore:overflow encountered")
@each([AVERAGING[0], AVERAGING[3], AVERAGING[4], ExtraTreeClassifier(splitter="best"), *BOOSTERS])
@pytest.mark.parametrize("case", BAD_ROWS)
def test_bad_rows_raise_what_upstream_raises(estimator, case):
    def outcome(name):
        try:
            return getattr(model, name)(BAD_ROWS[case]).tolist()
        except (TypeError, ValueError) as error:
            return type(error), str(error)

    model = fitted(estimator, rows(40, seed=0))
    expected = [outcome("predict"), outcome("apply")]
    with accelerated(CPU):
        assert [outcome("predict"), outcome("apply")] == expected


@each(AVERAGING + BOOSTERS)
@pytest.mark.usefixtures("patched")
def test_an_unfitted_estimator_says_so(estimator):
    for name in METHODS:
        if hasattr(estimator, name):
            with pytest.raises(NotFittedError):
                getattr(estimator, name)(rows(2))


@each([AVERAGING[1], ensemble.ExtraTreesClassifier(8, n_jobs=2), BOOSTERS[0]])
def test_sparse_rows_are_logged_with_one_line(estimator, log):
    model, X = fitted(estimator), sparse.csr_matrix(rows(20))
    log.clear()
    with accelerated(CPU):
        model.predict(X)
    assert len(log.records) == 1


@each_target
@pytest.mark.parametrize("count", [2, 800])
def test_edits_in_place_count_and_no_handle_is_kept(count, mode):
    model, X = fitted(AVERAGING[4]), rows(count)
    before = pickle.dumps(model)
    assert_parity(model, X, mode)
    assert pickle.dumps(model) == before
    model.estimators_[0].tree_.threshold[:] += 0.5
    model.estimators_[1].tree_.value[:] *= -3
    model.estimators_[2].tree_.children_left[1] = -1
    model.estimators_[3].tree_.feature[0] = 2
    assert_parity(model, X, mode)
    model.estimators_ = model.estimators_[::-2]
    assert_parity(model, X, mode)


@each_target
def test_a_tree_edited_into_a_loop_is_an_error(mode):
    model = fitted(AVERAGING[4])
    model.estimators_[3].tree_.children_right[0] = 0
    with accelerated(mode), pytest.raises(ValueError, match="node 0 of tree 3"):
        model.predict(rows(5))


class DoublingTree(DecisionTreeRegressor):
    def predict(self, X, check_input=True):
        return 2 * super().predict(X, check_input)


class PlainTree(DecisionTreeRegressor):
    pass


class NegatingForest(ensemble.RandomForestRegressor):
    def _validate_X_predict(self, X):  # noqa: N802
        return -super()._validate_X_predict(X)


class ShiftedBooster(ensemble.GradientBoostingRegressor):
    def _raw_predict(self, X):
        return super()._raw_predict(X) + 1


class InvertedForest(ensemble.RandomForestClassifier):
    def predict_proba(self, X):
        return 1 - super().predict_proba(X)


def test_subclasses_and_foreign_trees_behave_as_unpatched():
    X = rows(50)
    assert_parity(fitted(DoublingTree()), X)
    assert_parity(fitted(InvertedForest(3)), X)
    assert_falls_back(fitted(NegatingForest(3)), X, "overrides")
    booster = fitted(ShiftedBooster(n_estimators=3))
    expected = booster.predict(X)
    with accelerated():
        np.testing.assert_array_equal(booster.predict(X), expected)

    forest = fitted(AVERAGING[4])
    forest.estimators_[1] = fitted(PlainTree())
    assert_parity(forest, X)
    forest.estimators_[1].predict = lambda X, check_input: X[:, 0]
    assert_falls_back(forest, X, "method of its own")
    forest.estimators_[1] = fitted(DoublingTree())
    assert_falls_back(forest, X, "DoublingTree")
    forest.estimators_[1] = fitted(PlainTree(), rows(30, columns=9))
    with accelerated(), pytest.raises(ValueError, match="expecting 9 features"):
        forest.predict(X)


@each(
    [
        ensemble.BaggingClassifier(n_estimators=4, max_features=3),
        ensemble.AdaBoostClassifier(n_estimators=4),
        ensemble.AdaBoostRegressor(n_estimators=4),
        ensemble.IsolationForest(n_estimators=4),
    ]
)
def test_other_ensembles_of_trees_are_unchanged(estimator):
    model, X = fitted(estimator), rows(100)
    expected = results(model, X)
    with accelerated(CPU):
        assert_same(results(model, X), expected)


def test_unchecked_rows_are_left_to_upstream_unlogged():
    model, X = fitted(AVERAGING[1]), np.full((2, 5), np.inf, dtype=np.float32)
    expected = model.predict(X, check_input=False)
    with accelerated(CPU) as report:
        np.testing.assert_array_equal(model.predict(X, check_input=False), expected)
    assert not report.calls


FIELDS = [(name, NODE_DTYPE[name]) for name in NODE_DTYPE.names]


@each_target
@each([AVERAGING[3], BOOSTERS[0]])
def test_nodes_whose_fields_have_moved_are_read_by_name(estimator, mode, monkeypatch):
    moved = np.dtype(FIELDS[::-1])

    def moved_arrays(structures):
        nodes, values = tree_layout.tree_arrays(structures)
        return tuple(array[list(moved.names)].astype(moved) for array in nodes), values

    monkeypatch.setattr(tree_layout.private, "node_type", moved)
    assert tree_layout.changed_layouts() == []
    monkeypatch.undo()
    monkeypatch.setattr(models, "tree_layout", lambda: None)
    monkeypatch.setattr(models, "tree_arrays", moved_arrays)
    monkeypatch.setattr(models, "node_layout", lambda: tree_layout.layout_of(moved))
    for count in (2, 700):
        assert_parity(fitted(estimator), rows(count), mode)


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        (FIELDS[1:], "left_child"),
        ([("left_child", "i4"), *FIELDS[1:]], "left_child"),
        ([("left_child", ">i8"), *FIELDS[1:]], "left_child"),
        ([*FIELDS, ("colour", "f8")], "colour"),
    ],
)
def test_a_missing_retyped_or_unknown_field_is_a_change(fields, name, monkeypatch):
    monkeypatch.setattr(tree_layout.private, "node_type", np.dtype(fields, align=True))
    (change,) = tree_layout.changed_layouts()
    assert change.endswith(f"NODE_DTYPE, in {name}")


def test_a_tree_can_be_made_from_the_bytes_of_its_arrays():
    grown = fitted(AVERAGING[0]).tree_
    kind, arguments, state = grown.__reduce__()
    make_tree = tree_layout.tree_maker(kind(*arguments))
    made = make_tree(state["nodes"].tobytes(), state["values"].tobytes(), grown.max_depth)
    np.testing.assert_equal(made.__getstate__(), state)
    assert make_tree().node_count == 0


def test_trees_stay_unpatched_if_their_nodes_have_another_layout(run_code):
    process = run_code(
        """
        import numpy, sklearn.tree._tree, sklearnpatch
        sklearn.tree._tree.NODE_DTYPE = numpy.dtype([("left_child", "i4")])
        sklearnpatch.patch_sklearn("RandomForestRegressor")
        assert not sklearnpatch.sklearn_is_patched("RandomForestRegressor")
        """
    )
    assert "layout of sklearn.tree._tree.NODE_DTYPE" in process.stderr
