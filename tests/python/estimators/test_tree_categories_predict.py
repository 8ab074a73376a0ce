"""Predictions from categorical trees that scikit-learn fitted: its bits and errors."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import ensemble, tree
from sklearn.base import clone, is_classifier

from prediction_checks import (
    accelerated,
    assert_falls_back,
    assert_parity,
    assert_same,
    each,
    results,
)
from run_modes import CPU, each_target, every_mode, small_buffers
from tree_cases import needs_categories

pytestmark = needs_categories

BY_BITSET = [
    tree.DecisionTreeClassifier(),
    tree.DecisionTreeRegressor(min_samples_leaf=2),
    ensemble.RandomForestClassifier(6),
    ensemble.RandomForestRegressor(6),
]
BY_HASH = [
    tree.ExtraTreeClassifier(),
    tree.DecisionTreeRegressor(splitter="random"),
    ensemble.ExtraTreesClassifier(6),
    ensemble.ExtraTreesRegressor(6, max_leaf_nodes=60),
]
REPRESENTATIVE = [BY_BITSET[0], BY_BITSET[3], BY_HASH[2]]
WORDS = np.array(["pear", "apple", "fig", "lime", "plum", "kiwi"])


def rows(count, levels=(3, 40), seed=1, nan_rate=0.0):
    """A numeric column, and then a column for each number of categories."""
    generator = np.random.default_rng(seed)
    codes = [generator.permutation(np.arange(count) % size) for size in levels]
    X = np.column_stack([generator.normal(size=count), *codes])
    X[generator.random(X.shape) < nan_rate] = np.nan
    return X


def fitted(estimator, X, categorical=None):
    noise = np.random.default_rng(0).normal(size=len(X))
    y = noise > 0 if is_classifier(estimator) else noise
    columns = list(range(1, X.shape[1])) if categorical is None else categorical
    with warnings.catch_warnings():
        # A forest's fit on a frame says this of its own encoded copy.
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        return clone(estimator).set_params(random_state=0, categorical_features=columns).fit(X, y)


def with_unseen(X):
    X = X.copy()
    unseen = [-1, 0.5, 256, 300, 2**24, 2**32 + 1, -0.0, 1 + 1e-12, 1e300]
    X[::5, 1:] = np.resize(unseen, X[::5, 1:].shape)
    return X


def split_kinds(model):
    trees = getattr(model, "estimators_", [model])
    return set(np.concatenate([member.tree_.split_kind for member in trees]).tolist())


@each(BY_BITSET + BY_HASH)
def test_equals_upstream_in_every_mode(estimator):
    model = fitted(estimator, rows(300, seed=0))
    assert split_kinds(model) == {-1, 0, 1 if estimator in BY_BITSET else 2}
    for mode in (*every_mode(), small_buffers(8192)):
        for count in (1, 7, 1000):
            assert_parity(model, rows(count), mode)


@each_target
@each(BY_BITSET + BY_HASH)
@pytest.mark.parametrize("nan_rate_at_fit", [0, 0.2])
def test_nan_and_unseen_categories_go_the_same_way_as_upstream(estimator, nan_rate_at_fit, mode):
    model = fitted(estimator, rows(300, seed=0, nan_rate=nan_rate_at_fit))
    for count in (6, 500):
        X = with_unseen(rows(count, (5, 50), nan_rate=0.2))
        assert_parity(model, X, mode)
        assert_parity(model, X.tolist(), mode)


@each_target
@pytest.mark.parametrize(
    ("estimator", "levels"),
    [(BY_BITSET[1], (256, 255)), (BY_BITSET[2], (31, 32, 33)), (BY_HASH[3], (257, 3000))],
)
def test_as_many_categories_as_each_kind_of_split_takes(estimator, levels, mode):
    model = fitted(estimator, rows(3000, levels, seed=0))
    for count in (2, 3000):
        assert_parity(model, rows(count, [size + 2 for size in levels], nan_rate=0.01), mode)


@each_target
def test_several_classes_and_outputs_by_hash(mode):
    X = rows(300, seed=0)
    y = np.c_[X[:, 2] % 5, X[:, 1]]
    model = ensemble.ExtraTreesClassifier(4, categorical_features=[1, 2], random_state=0)
    assert_parity(model.fit(X, y), with_unseen(rows(400)), mode)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    estimator=st.sampled_from(BY_BITSET + BY_HASH),
    seed=st.integers(0, 2**32 - 1),
    levels=st.lists(st.integers(1, 120), min_size=1, max_size=5),
    count=st.integers(1, 600),
    spacing=st.sampled_from([1, 3, -0.1, 2**24 + 1]),
    nan_rate=st.sampled_from([0, 0.1, 1]),
    dtypes=st.tuples(*[st.sampled_from([np.float32, np.float64, np.int64])] * 2),
    order=st.sampled_from("CF"),
    mode=st.deferred(lambda: st.sampled_from(every_mode())),
)
def test_any_numbers_may_be_categories(
    estimator, seed, levels, count, spacing, nan_rate, dtypes, order, mode
):
    def table(count, levels, dtype):
        X = rows(count, levels, seed + count) * spacing
        if dtype is not np.int64:
            X[np.random.default_rng(seed).random(count) < nan_rate, -1] = np.nan
        return X.astype(dtype, order=order)

    model = fitted(estimator, table(150, levels, dtypes[0]))
    assert_parity(model, table(count, [size + 1 for size in levels], dtypes[1]), mode)


@each(REPRESENTATIVE)
def test_integers_that_float64_rounds_stay_apart(estimator):
    X = rows(200, seed=0).astype(np.int64)
    for column in (0, 2):
        large = X.copy()
        large[:, column] += 2**60
        assert_parity(fitted(estimator, large), large)
        assert_parity(fitted(estimator, large), large.astype(np.float64))
        assert_parity(fitted(estimator, X), large)


def frame(count, words=4, seed=1):
    X = rows(count, (words, 9), seed)
    return pd.DataFrame(
        {"word": WORDS[X[:, 1].astype(int)], "x": X[:, 0], "n": X[:, 2].astype(int)}
    )


def with_missing(column, missing, dtype):
    return pd.Series(np.where(np.arange(len(column)) % 4, column, missing), dtype=dtype)


FRAMES = {
    "strings": lambda X: X,
    "objects": lambda X: X.astype({"word": object}),
    "categories": lambda X: X.astype({"word": "category", "n": "category"}),
    "own-order": lambda X: X.astype({"word": pd.CategoricalDtype(WORDS)}),
    "float-levels": lambda X: X.assign(n=(X.n / 2).astype("category")),
    "booleans": lambda X: X.assign(n=X.n > 3),
    "nullable": lambda X: X.astype({"n": "Int64", "x": "Float64"}),
    "missing-level": lambda X: X.assign(word=with_missing(X.word, None, "category")),
    "missing-string": lambda X: X.assign(word=with_missing(X.word, None, "str")),
    "nan-object": lambda X: X.assign(word=X.word.astype(object).where(X.n % 4 > 0)),
    "number-objects": lambda X: X.astype({"n": object}),
    "none": lambda X: X.assign(word=with_missing(X.word, None, object)),
    "polars": lambda X: pl.DataFrame(X.to_dict("list")),
}


@each(REPRESENTATIVE)
@pytest.mark.parametrize("kind", FRAMES)
def test_frames(estimator, kind):
    model = fitted(estimator, FRAMES[kind](frame(200, seed=0)), ["word", "n"])
    for count in (1, 300):
        assert_parity(model, FRAMES[kind](frame(count, words=6)))


@pytest.mark.parametrize("values", [["fig", "new", "pear"], [None, "fig"], [None]])
@pytest.mark.parametrize(
    "kind", [tree.DecisionTreeRegressor, ensemble.HistGradientBoostingRegressor]
)
def test_a_few_rows_with_many_unused_levels(kind, values):
    model = fitted(kind(), pd.DataFrame({"x": 0.0, "word": pd.Categorical(np.tile(WORDS, 30))}))
    levels = [*map(str, range(100)), *WORDS, "new"]
    X = pd.DataFrame({"x": 0.0, "word": pd.Categorical(values * 9, levels)})
    assert_parity(model, X, CPU)


def outcome(model, X):
    try:
        return model.apply(X).tolist()
    except (AttributeError, NotImplementedError, TypeError, ValueError) as error:
        return type(error), str(error)


@pytest.mark.parametrize("kind", FRAMES)
def test_a_frame_of_another_kind_than_the_fitted_one(kind):
    model = fitted(BY_HASH[0], FRAMES[kind](frame(100, seed=0)), ["word", "n"])
    X = frame(30, words=6)
    tables = [convert(X) for convert in FRAMES.values()]
    tables += [
        X.assign(word=1),
        X.assign(n="pear"),
        X.assign(x="pear"),
        X[:0],
        X[["n", "x", "word"]],
    ]
    tables += [X.assign(word=X.word.astype("string").where(X.n > 2)), X.assign(word=[[]] * len(X))]
    tables += [
        X.assign(n=X.n.astype("category").where(X.n < 0)),
        X.assign(n=X.n.astype(object) * np.inf),
    ]
    expected = [outcome(model, table) for table in tables]
    with accelerated(CPU):
        assert [outcome(model, table) for table in tables] == expected


@each(REPRESENTATIVE)
def test_an_array_of_objects(estimator):
    model = fitted(estimator, frame(200, seed=0).to_numpy(object), [0, 2])
    assert_parity(model, frame(50, words=6).to_numpy(object))


BAD_ROWS = {
    "infinite-number": np.array([[np.inf, 0, 0]]),
    "infinite-category": np.array([[0, 0, -np.inf]]),
    "too-large": np.array([[1e300, 0, 0]]),
    "narrow": np.zeros((3, 2)),
    "empty": np.zeros((0, 3)),
    "flat": np.zeros(3),
    "words": [list("abc")],
    "sparse": sparse.csr_matrix(np.eye(3)),
    "none": None,
}


@pytest.mark.filterwarnings("ignore:overflow encountered")
@each(REPRESENTATIVE)
@pytest.mark.parametrize("case", BAD_ROWS)
def test_bad_rows_raise_what_upstream_raises(estimator, case):
    model = fitted(estimator, rows(60, seed=0))
    expected, before = outcome(model, BAD_ROWS[case]), pickle.dumps(model)
    assert isinstance(expected, tuple)
    with accelerated(CPU):
        assert outcome(model, BAD_ROWS[case]) == expected
    assert pickle.dumps(model) == before


def test_a_forests_own_trees_behave_as_unpatched():
    member, X = fitted(BY_BITSET[3], rows(100, seed=0)).estimators_[0], rows(20).astype(np.float32)
    expected = outcome(member, X), member.predict(X, check_input=False).tolist()
    with accelerated(CPU):
        assert (outcome(member, X), member.predict(X, check_input=False).tolist()) == expected


def test_members_with_other_categories_fall_back():
    X = rows(100, seed=0)
    forest, numeric = fitted(BY_BITSET[3], X), fitted(BY_BITSET[3], X, [])
    own_member = forest.estimators_[0]
    fewer = fitted(BY_BITSET[3], rows(100, (2, 5), seed=0)).estimators_[0]
    for member in (fitted(BY_BITSET[1], X + 1), numeric.estimators_[0], fewer):
        forest.estimators_[1] = member
        assert_falls_back(forest, X, "categories of its own")
    numeric.estimators_[1] = own_member
    assert_falls_back(numeric, X, "categories of its own")


class ShiftingTree(tree.DecisionTreeRegressor):
    def _preprocess_X(self, X, *, reset):  # noqa: N802
        return super()._preprocess_X(X + 1, reset=reset)


class TreeWithoutNan(tree.DecisionTreeRegressor):
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = False
        return tags


def test_subclasses_behave_as_unpatched():
    X = rows(100, seed=0)
    assert_falls_back(fitted(ShiftingTree(), X), X, "overrides")
    model = fitted(TreeWithoutNan(), X)
    assert_parity(model, X)
    expected = outcome(model, X + 100)
    with accelerated(CPU):
        assert outcome(model, X + 100) == expected


@each_target
@pytest.mark.parametrize("count", [2, 800])
def test_edits_in_place_count(count, mode):
    model, X = fitted(BY_BITSET[3], rows(200, seed=0)), rows(count, nan_rate=0.1)
    first, second, third = (member.tree_ for member in model.estimators_[:3])
    first._left_cat_bitset[:] ^= 0x55555555
    second.split_kind[second.split_kind == 1] = 2
    second.split_kind[::2][second.split_kind[::2] == 2] = 1
    third.children_left[1] = -1
    assert_parity(pickle.loads(pickle.dumps(model)), X, mode)
    first.split_kind[0] = 9
    with accelerated(mode), pytest.raises(ValueError, match="node 0 of tree 0 has split kind 9"):
        model.predict(X)


def test_trees_are_read_from_their_states_if_the_probe_fails(monkeypatch):
    model, X = fitted(BY_HASH[2], rows(200, seed=0)), with_unseen(rows(50))
    expected = results(model, X)
    monkeypatch.setattr("sklearnpatch._adapters.trees.models.tree_layout", lambda: None)
    with accelerated(CPU):
        assert_same(results(model, X), expected)
