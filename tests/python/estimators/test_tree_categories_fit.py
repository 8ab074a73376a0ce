"""Fitting trees and forests on categorical features, against scikit-learn."""

import pickle
import re
from functools import partial
from unittest import mock

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn.base
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import tree_cases as cases
from awkward_data import SEEDS, examples
from run_modes import each_target
from sklearnpatch import OffloadError, ensemble, profile, tree
from tree_cases import (
    assert_same_trees,
    assert_same_trees_in_every_mode,
    awkward_targets,
    awkward_weights,
    both_classes,
    pick,
)

pytestmark = [
    cases.needs_categories,
    pytest.mark.usefixtures("on_cpu"),
    pytest.mark.filterwarnings("ignore:The number of unique classes"),
    # A forest of scikit-learn's says this of the array that its own encoder makes from a frame.
    pytest.mark.filterwarnings("ignore:X does not have valid feature names"),
]

ROWS = st.sampled_from([2, 5, 31, 33, 100, 400, 1500, 4000])
FORESTS = ["RandomForestClassifier", "ExtraTreesClassifier"]

fit_both = partial(cases.fit_both, n_estimators=3)


@pytest.fixture(autouse=True, scope="module")
def small_data_coded_by_table():
    with mock.patch("sklearnpatch._adapters.trees.encoding.MIN_VALUES", 1):
        yield


def mixed_features(random, rows, columns, max_levels=256):
    """Return X, the mask of its categorical columns, and a signal."""
    X, signal = cases.features(random, pick(random, *cases.FEATURE_KINDS), rows, columns)
    mask = random.random(columns) < pick(random, 0.3, 0.6, 1)
    mask[random.integers(columns)] = True
    for column in np.flatnonzero(mask):
        levels = pick(random, 1, 2, 5, 15, 16, 17, 40, 100, max_levels)
        codes = pick(random, random.integers(levels, size=rows), random.zipf(1.3, rows) % levels)
        signal += random.normal(size=levels)[codes] * pick(random, 0, 1, 3)
        X[:, column] = codes
        X[random.random(rows) < pick(random, 0, 0, 0, 0.02, 0.4, 1), column] = np.nan
    return X, mask, signal


@each_target
@examples(150)
@given(SEEDS, st.sampled_from(["RandomForest", "DecisionTree", "ExtraTrees"]), ROWS)
def test_classifiers_match_upstream_node_for_node(mode, seed, name, rows):
    random = np.random.default_rng(seed)
    columns = pick(random, 1, 3, 8, 20, 150 if rows <= 100 else 5)
    parameters = cases.classifier_parameters(random, seed)
    if name == "DecisionTree":
        parameters["splitter"] = pick(random, "best", "best", "random")
    is_random = name == "ExtraTrees" or parameters.get("splitter") == "random"
    X, mask, signal = mixed_features(random, rows, columns, 3000 if is_random else 256)
    classes, outputs = pick(random, (2, 1), (7, 1), (3, 2)) if is_random else (2, 1)
    y = cases.labels(random, signal, classes, outputs)
    if outputs == 1 and len(set(y)) == 2:
        parameters["monotonic_cst"] = pick(random, None, random.integers(-1, 2, columns) * ~mask)
        parameters["class_weight"] = pick(
            random, None, None, dict(zip(set(y), (3, 1), strict=True))
        )
    weights = pick(random, None, cases.integer_weights(random, rows))
    with mode.active():
        models = fit_both(
            f"{name}Classifier", X, y, weights, categorical_features=mask, **parameters
        )
    assert_same_trees(*models)


@each_target
@pytest.mark.parametrize("levels", [3, 15, 16, 64, 256])
@pytest.mark.parametrize("min_rows", [1, 7])
def test_splits_that_gain_nothing_follow_upstream_order_of_ties(mode, levels, min_rows):
    X = np.indices((levels, 4, 2)).reshape(3, -1).T
    y = X.sum(axis=1) % 2
    parameters = {"categorical_features": [0, 1, 2], "min_samples_leaf": min_rows}
    with mode.active():
        assert_same_trees(*fit_both("DecisionTreeClassifier", X, y, **parameters))


@each_target
@pytest.mark.parametrize("distinct", [100, 3000, 70_000])
@pytest.mark.parametrize("missing_value", [0, np.nan])
def test_256_categories_beside_ranks_of_every_width(mode, distinct, missing_value):
    random = np.random.default_rng(0)
    codes = random.integers(256, size=70_000)
    X = np.column_stack([codes, random.permutation(70_000) % distinct]).astype(float)
    y = random.normal(size=256)[codes] + X[:, 1] / distinct + random.normal(size=len(X)) > 0.5
    X[:50, 0] = missing_value
    with mode.active():
        models = fit_both("DecisionTreeClassifier", X, y, categorical_features=[0], max_depth=8)
    assert_same_trees(*models)


@pytest.mark.parametrize("name", FORESTS)
def test_a_few_stumps_on_wide_data(name):
    """Only the columns that are drawn get ranked."""
    X, mask, signal = mixed_features(np.random.default_rng(1), 300, 400)
    parameters = {"categorical_features": mask, "max_depth": 2, "max_features": 8}
    assert_same_trees(*fit_both(name, X, signal > np.median(signal), **parameters))


def test_random_splits_on_ranked_columns():
    """With many passes over a wide X, even random splits rank it."""
    X, mask, signal = mixed_features(np.random.default_rng(2), 300, 70)
    parameters = {"categorical_features": mask, "n_estimators": 12, "max_features": None}
    assert_same_trees(*fit_both("ExtraTreesClassifier", X, signal > 1, **parameters))


def best_score(criterion, X, mask, weighted_y, weights):
    """Order each categorical column by its means, and try every split as a numeric one."""
    X = X.copy()
    for column in np.flatnonzero(mask):
        known = ~np.isnan(X[:, column])
        codes = np.unique(X[known, column], return_inverse=True)[1]
        means = np.bincount(codes, weighted_y[known, -1]) / np.bincount(codes, weights[known])
        X[known, column] = means.argsort().argsort()[codes]
    return cases.best_score(criterion, X, weighted_y, weights)


@each_target
@examples(60)
@given(SEEDS, st.sampled_from(["squared_error", "poisson", "gini", "entropy"]), ROWS)
def test_every_split_is_a_best_one(mode, seed, criterion, rows):
    random = np.random.default_rng(seed)
    X, mask, signal = mixed_features(random, rows, pick(random, 1, 3, 6))
    weights = awkward_weights(random, rows) * 1.0
    if criterion == "poisson":
        weights = weights / weights[weights > 0].min()
    if criterion in ("gini", "entropy"):
        estimator, y = tree.DecisionTreeClassifier, cases.labels(random, signal, 2)
        columns = (y[:, None] == np.unique(y)).astype(float)
    else:
        estimator = tree.DecisionTreeRegressor
        y = columns = awkward_targets(random, criterion, signal, outputs=1)
    with mode.active():
        model = estimator(criterion=criterion, categorical_features=mask, random_state=seed)
        structure = model.fit(X, y, weights).tree_
    encoded = model._preprocess_X(X, reset=False)
    reached = structure.decision_path(encoded).toarray().astype(bool) & (weights > 0)[:, None]
    assert_array_equal(structure.n_node_samples, reached.sum(axis=0))
    for node in np.flatnonzero(structure.feature >= 0):
        own = reached[:, node]
        if own.sum() <= rows / 20 and node % 16:
            continue
        targets, w = columns[own], weights[own]
        if criterion == "squared_error":
            targets = targets - targets[0]
            targets = targets - w @ targets / w.sum()
        weighted_y, left = targets * w[:, None], reached[own, structure.children_left[node]]
        found = sum(
            cases.side_scores(criterion, weighted_y[side].sum(0), w[side].sum())
            for side in (left, ~left)
        )
        # Poisson forbids a side whose sum is zero, and then no order need hold the best subset.
        if criterion != "poisson" or targets.min() > 0:
            size = (
                (weighted_y * targets).sum()
                if criterion == "squared_error"
                else 20 * weighted_y.sum()
            )
            assert found >= best_score(criterion, X[own], mask, weighted_y, w) - 1e-10 * size


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
@pytest.mark.parametrize("min_rows", [1, 40])
@pytest.mark.parametrize("seed", range(8))
def test_integer_targets_order_tied_and_absent_categories_as_upstream(criterion, min_rows, seed):
    random = np.random.default_rng(seed)
    codes = random.integers(60, size=(200, 1))
    y = random.poisson(random.choice([0, 0, 0.2, 3], 60)[codes[:, 0]])
    parameters = {"criterion": criterion, "min_samples_leaf": min_rows, "max_depth": 1}
    weights = random.integers(3, size=200)
    ours, expected = (
        model.tree_.__getstate__()["nodes"]
        for model in fit_both(
            "DecisionTreeRegressor", codes, y, weights, categorical_features=[0], **parameters
        )
    )
    assert_array_equal(ours["left_cat_bitset"], expected["left_cat_bitset"])


@pytest.mark.parametrize("seed", range(6))
def test_ties_follow_upstream_sort_where_it_turns_to_heapsort(seed):
    # With the lowest means in these categories, each partition sets only two of them aside.
    lowest = [0, 24, 3, 26, 6, 28, 9, 30, 12, 32, 15, 34, 18, 36, 21, 38, 2, 40, 27, 42]
    y = np.random.default_rng(seed).integers(20, 23, size=48)
    y[lowest] = range(20)
    parameters = {"categorical_features": [0], "min_samples_leaf": 24}
    models = fit_both("DecisionTreeRegressor", np.arange(48)[:, None], y, **parameters)
    assert_array_equal(*(model.tree_._left_cat_bitset for model in models))


@examples(25)
@given(SEEDS, st.sampled_from(["squared_error", "poisson", "gini", "entropy"]))
def test_one_model_on_any_threads_instruction_set_and_device(seed, criterion):
    random = np.random.default_rng(seed)
    rows = pick(random, 20, 300, 6000)
    X, mask, signal = mixed_features(random, rows, pick(random, 2, 12))
    weights = awkward_weights(random, rows)
    if criterion in ("gini", "entropy"):
        estimator, y = ensemble.RandomForestClassifier, cases.labels(random, signal, 2)
    else:
        estimator = ensemble.RandomForestRegressor
        y = awkward_targets(random, criterion, signal, outputs=1)[:, 0]
    parameters = cases.forest_parameters(random, seed, criterion) | {"categorical_features": mask}
    assert_same_trees_in_every_mode(lambda: estimator(**parameters).fit(X, y, weights))


@pytest.mark.parametrize("name", ["RandomForestRegressor", "ExtraTreesRegressor"])
def test_regression_error_is_within_upstream_spread_over_seeds(name):
    random = np.random.default_rng(0)
    codes, numbers = random.integers([5, 30, 90], size=(2000, 3)), random.normal(size=(2000, 2))
    X = np.column_stack([codes, numbers])
    y = random.normal(size=90)[codes].sum(axis=1) + numbers[:, 0] + random.normal(size=2000)
    parameters = {"n_estimators": 10, "categorical_features": [0, 1, 2]}
    errors = np.array(
        [
            np.mean((model.predict(X[600:]) - y[600:]) ** 2)
            for seed in range(6)
            for model in fit_both(name, X[:600], y[:600], random_state=seed, **parameters)
        ]
    )
    assert errors[1::2].min() <= errors[::2].mean() <= errors[1::2].max()


def test_numeric_and_categorical_features_share_tied_splits_as_in_upstream():
    """The kinds send unseen rows different ways, so another ratio would shift a forest's error."""
    random = np.random.default_rng(0)
    X = np.column_stack([random.integers(60, size=(3000, 5)), random.random((3000, 5))])
    y = 15 + random.normal(size=3000)
    shares = []
    for model in fit_both(
        "RandomForestRegressor", X, y, categorical_features=range(5), n_estimators=20
    ):
        trees = [member.tree_ for member in model.estimators_]
        tied = np.concatenate(
            [t.feature[(t.feature >= 0) & (t.n_node_samples <= 6)] for t in trees]
        )
        shares.append(np.mean(tied < 5))
    assert shares[0] == pytest.approx(shares[1], abs=0.02)


def frame_and_labels(rows=500):
    random = np.random.default_rng(0)
    towns = random.choice(["Ayr", "Bath", "Cork", "Derby", None], rows)
    frame = pd.DataFrame(
        {
            "age": random.normal(size=rows),
            "town": pd.Categorical(towns, ["Derby", "Ayr", "unused", "Cork", "Bath"]),
            "visits": random.poisson(3, rows),
            "shop": pd.Categorical(random.integers(40, size=rows) * 10),
            "plan": random.choice(["basic", "plus"], rows),
        }
    )
    signal = frame["age"] + (towns == "Cork") + random.normal(size=rows)
    return frame, np.where(signal > 0.3, "stays", "leaves")


def assert_same_state(model, expected):
    assert vars(model).keys() == vars(expected).keys()
    for name in vars(model).keys() - {"tree_", "estimators_"}:
        own, other = vars(model)[name], vars(expected)[name]
        assert type(own) is type(other)
        if isinstance(own, sklearn.base.BaseEstimator):
            assert joblib.hash(own) == joblib.hash(other), name
        else:
            assert_array_equal(own, other, err_msg=name)


@pytest.mark.parametrize("name", [*FORESTS, "DecisionTreeClassifier"])
@pytest.mark.parametrize("named", ["from_dtype", ["town", "plan"], [1, 3, 4], None])
def test_fitted_state_matches_upstream(name, named):
    X, y = frame_and_labels()
    X = X[["age", "visits"]] if named is None else X
    X = X.drop(columns="plan") if named == "from_dtype" else X
    ours, expected = fit_both(name, X, y, categorical_features=named)
    assert_same_trees(ours, expected)
    assert_same_state(ours, expected)
    for own, other in zip(*(vars(m).get("estimators_", []) for m in (ours, expected)), strict=True):
        assert_same_state(own, other)
        assert_array_equal(own.tree_._n_categories, other.tree_._n_categories)
    assert_array_equal(pickle.loads(pickle.dumps(ours)).predict_proba(X), expected.predict_proba(X))


def with_missing(values, missing_value):
    return [missing_value if row % 7 == 3 else value for row, value in enumerate(values)]


LEVELS = np.random.default_rng(0).integers(12, size=300)
WORDS = [f"level {level}" for level in LEVELS]
COLUMNS = {
    "small integers": LEVELS.astype(np.uint8),
    "negative integers": LEVELS - 5,
    "huge integers": LEVELS + 2**60,
    "booleans": LEVELS > 4,
    "fractions": LEVELS / 3,
    "floats with NaN": np.float32(with_missing(LEVELS, np.nan)),
    "nothing": np.full(300, np.nan),
    "strings": pd.array(with_missing(WORDS, None), "str"),
    "nullable strings": pd.array(WORDS, "string"),
    "objects": pd.Series(with_missing(WORDS, None), dtype=object),
    "ordered": pd.Categorical(with_missing(LEVELS, None), range(20, -1, -1), ordered=True),
    "nullable integers": pd.array(with_missing(LEVELS, None), "Int64"),
}


@pytest.mark.parametrize("name", ["RandomForestClassifier", "DecisionTreeClassifier"])
@pytest.mark.parametrize("kind", COLUMNS)
def test_every_kind_of_column_is_coded_as_upstream_codes_it(name, kind):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"number": random.integers(50, size=300), "level": COLUMNS[kind]})
    y = LEVELS % 3 + random.normal(size=300) > 1
    tables = [frame.set_axis(random.permutation(300)), frame[["level"]]]
    if isinstance(COLUMNS[kind], np.ndarray):
        tables += [frame.to_numpy(), COLUMNS[kind][:, None]]
    for X in tables:
        ours, expected = fit_both(name, X, y, categorical_features=[X.shape[1] - 1])
        assert_same_trees(ours, expected)
        assert_same_state(ours, expected)


@pytest.mark.parametrize("name", ["RandomForestClassifier", "DecisionTreeClassifier"])
def test_a_refit_forgets_categories(name):
    X, y = frame_and_labels()
    models = fit_both(name, X, y, categorical_features=[1, 3, 4])
    numbers = X[["age", "visits"]].to_numpy()
    assert_same_state(*(m.set_params(categorical_features=None).fit(numbers, y) for m in models))


@pytest.mark.parametrize("name", FORESTS)
def test_out_of_bag_scores_equal_upstream(name):
    parameters = {"n_estimators": 30, "bootstrap": True, "oob_score": True}
    with profile() as report:
        ours, expected = fit_both(
            name, *frame_and_labels(), categorical_features=[1, 3, 4], **parameters
        )
    assert [call.device for call in report.calls] == ["cpu"]
    assert ours.oob_score_ == expected.oob_score_
    assert_allclose(ours.oob_decision_function_, expected.oob_decision_function_, rtol=0)


CODES = np.column_stack([np.arange(600) % 5, np.arange(600) % 257, np.arange(600) / 7])
LABELS = np.arange(600) % 2


@pytest.mark.parametrize("kind", ["RandomForest", "DecisionTree"])
@pytest.mark.parametrize(
    ("task", "X", "y", "changes"),
    [
        ("Classifier", CODES, LABELS, {"categorical_features": [1]}),
        ("Classifier", CODES, LABELS, {"categorical_features": [3]}),
        ("Classifier", CODES, LABELS, {"categorical_features": ["town"]}),
        ("Classifier", CODES, LABELS, {"monotonic_cst": [1, 0, 0]}),
        ("Classifier", CODES, np.arange(600) % 3, {}),
        ("Classifier", sparse.csr_array(CODES), LABELS, {}),
        ("Classifier", np.where(CODES == 4, np.inf, CODES), LABELS, {}),
        ("Regressor", CODES, CODES[:, 1:], {}),
        ("Regressor", CODES, LABELS, {"criterion": "absolute_error"}),
    ],
)
def test_bad_input_gets_upstream_error_and_changes_nothing(kind, task, X, y, changes):
    ours, upstream = fit_both(kind + task, CODES[::2], CODES[::2, 0] > 1, categorical_features=[0])
    with pytest.raises((ValueError, NotImplementedError)) as expected:
        upstream.set_params(**changes).fit(X, y)
    before = pickle.dumps(ours.set_params(**changes))
    with pytest.raises(expected.type, match=re.escape(str(expected.value))):
        ours.fit(X, y)
    assert pickle.dumps(ours) == before


def test_a_warm_start_gets_upstream_error():
    ours, _ = fit_both(FORESTS[0], CODES, LABELS, categorical_features=[0], warm_start=True)
    before = pickle.dumps(ours.set_params(n_estimators=5))
    with pytest.raises(ValueError, match="warm_start is not supported with categorical"):
        ours.fit(CODES, LABELS)
    assert pickle.dumps(ours) == before


@pytest.mark.parametrize("name", ["RandomForestRegressor", "DecisionTreeRegressor"])
def test_unsupported_input_is_refused_when_no_feature_is_categorical(name):
    model = both_classes(name)[0](categorical_features="from_dtype")
    model.set_params(**{"bootstrap": False} if "Forest" in name else {})
    with pytest.raises(OffloadError, match="a weight is negative"):
        model.fit(CODES, LABELS, np.where(np.arange(len(CODES)) == 7, -0.1, 1))
