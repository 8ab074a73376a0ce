"""A fit ranks each node's own rows, or all of X, or first one and then the other. The trees are
the same."""

import contextlib
import logging
import re
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import is_classifier

import tree_cases as cases
from awkward_data import SEEDS, examples
from run_modes import CPU, ON_DEVICE, Mode, every_mode
from sklearnpatch import _native, ensemble
from sklearnpatch._adapters.trees import growing, stages
from tree_cases import assert_same_trees, awkward_targets, awkward_weights, both_classes, pick

pytestmark = pytest.mark.filterwarnings("ignore:The number of unique classes")

ONE_THREAD = Mode("cpu", {"ACCEL_NUM_THREADS": "1"})
KINDS = [k for k in [*cases.FEATURE_KINDS, "sparse"] if k != "missing" or not cases.BEFORE_1_9]
SHAPES = [(2, 50), (30, 900), (33, 900), (190, 500), (256, 400), (700, 300), (3000, 100)]


@contextlib.contextmanager
def ranked_beforehand():
    """Every native fit in the block is given the ranks of all of X."""
    run = growing.run

    def run_with_columns(function, X, **arguments):
        columns = run(_native.columns_create, X, preparatory=True)
        return run(function, X, **arguments | {"columns": columns})

    with mock.patch.object(growing, "run", run_with_columns):
        yield


def values_before_preparing_all(caplog):
    """One number for each native fit that prepared all of X."""
    return [int(n) for n in re.findall(r"preparing all columns, after (\d+)", caplog.text)]


def wide_features(random, kind, rows, columns):
    X, signal = cases.features(random, kind, rows, columns)
    if kind == "sparse":
        X = pick(random, X, np.ceil(X), X * 1e-7, np.sinh(8 * X))
        X = np.where(random.random(X.shape) < pick(random, 0.05, 0.5), np.abs(X), 0)
        X = (X - pick(random, 0, 0, 1e30 * (X == 0))).astype(np.float32)
    return X, signal


def in_some_layout(random, X):
    return pick(random, X, X.astype(np.float64), np.asfortranarray(X), X[::-1].copy()[::-1])


def some_parameters(random, name, seed):
    parameters = cases.limits(random) | {"max_features": pick(random, 1, 3, "sqrt")}
    if name == "DecisionTree":
        parameters["splitter"] = pick(random, "best", "best", "random")
    else:
        parameters |= {
            "n_estimators": 3,
            "bootstrap": True,
            "max_samples": pick(random, None, 2, 0.6),
        }
    return parameters | {"random_state": seed}


def with_categories(random, X, parameters):
    if not cases.BEFORE_1_10 and random.random() < 0.2:
        mask = parameters["categorical_features"] = np.arange(X.shape[1]) % 8 == 0
        codes = random.zipf(pick(random, 1.2, 3), X[:, mask].shape) % 200
        X[:, mask] = np.where(np.isnan(X[:, mask]), np.nan, codes)


NAMES = st.sampled_from(["DecisionTree", "RandomForest", "ExtraTrees"])


@examples(80)
@given(SEEDS, NAMES, st.sampled_from(KINDS), st.sampled_from(SHAPES))
@pytest.mark.filterwarnings("ignore:Using the fractional value")
def test_wide_classifiers_match_upstream(seed, name, kind, shape):
    random = np.random.default_rng(seed)
    X, signal = wide_features(random, kind, *shape)
    parameters = some_parameters(random, name, seed)
    parameters["criterion"] = pick(random, "gini", "gini", "entropy")
    with_categories(random, X, parameters)
    y = cases.labels(
        random, signal, 2 if "categorical_features" in parameters else pick(random, 2, 9)
    )
    ours, upstream = both_classes(f"{name}Classifier")
    with CPU.active():
        model = ours(**parameters).fit(in_some_layout(random, X), y)
    assert_same_trees(model, upstream(**parameters).fit(X, y))


@examples(60)
@given(SEEDS, NAMES, st.sampled_from(KINDS), st.sampled_from(SHAPES))
@pytest.mark.filterwarnings("ignore:Using the fractional value")
def test_wide_regressors_are_those_from_the_ranks_of_all_rows(seed, name, kind, shape):
    random = np.random.default_rng(seed)
    X, signal = wide_features(random, kind, *shape)
    parameters = some_parameters(random, name, seed)
    parameters["criterion"] = pick(random, "squared_error", "squared_error", "poisson")
    with_categories(random, X, parameters)
    outputs = 1 if "categorical_features" in parameters else None
    y = awkward_targets(random, parameters["criterion"], signal, outputs).squeeze()
    weights = awkward_weights(random, len(X)) if name == "DecisionTree" else None
    ours = both_classes(f"{name}Regressor")[0]
    with CPU.active():
        model = ours(**parameters).fit(in_some_layout(random, X), y, weights)
        with ranked_beforehand():
            assert_same_trees(model, ours(**parameters).fit(X, y, weights))


@pytest.mark.parametrize("lowest", [0, -0.0, -3, 1e-8])
@pytest.mark.parametrize("others", [1, 255, 256, 400])
def test_columns_of_mostly_one_value(others, lowest):
    random = np.random.default_rng(others)
    X = np.full((4000, 4), lowest, np.float32)
    for column, values in enumerate([1, np.arange(others) - 1.5, random.random(others) * 1e-6]):
        X[random.choice(len(X), others, replace=False), column] = values
    y = random.integers(2, size=len(X))
    ours, upstream = (
        kind(max_depth=20, random_state=0) for kind in both_classes("DecisionTreeClassifier")
    )
    with CPU.active():
        assert_same_trees(ours.fit(X, y), upstream.fit(X, y))


def table(rows, columns):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, columns)).astype(np.float32)
    return X, (X[:, 0] + random.normal(size=rows) > 0).astype(int)


READS_LITTLE = {
    "one tree": ("DecisionTreeClassifier", (100, 3000), {"max_features": "sqrt"}),
    "wide forest": ("RandomForestClassifier", (40, 5000), {"n_estimators": 3}),
    "wide extra trees": ("ExtraTreesClassifier", (40, 5000), {"n_estimators": 3}),
    "few rows": ("RandomForestClassifier", (70_000, 9), {"n_estimators": 5, "max_samples": 100}),
    "stump": ("DecisionTreeClassifier", (70_000, 9), {"max_depth": 1, "max_features": 1}),
    "no gain": (
        "RandomForestClassifier",
        (300, 900),
        {"n_estimators": 3, "min_impurity_decrease": 0.4},
    ),
}


@pytest.mark.parametrize("case", READS_LITTLE)
def test_a_fit_that_reads_little_never_prepares_all_of_x(case, caplog):
    name, shape, parameters = READS_LITTLE[case]
    ours, upstream = both_classes(name)
    X, y = table(*shape)
    expected = upstream(**parameters, random_state=0).fit(X, y)
    caplog.set_level(logging.DEBUG, "sklearnpatch")
    for mode in every_mode():
        caplog.clear()
        with mode.active():
            assert_same_trees(ours(**parameters, random_state=0).fit(X, y), expected)
        on_device = mode.target != "cpu" and not name.startswith("Extra")
        assert values_before_preparing_all(caplog) == ([0] if on_device else [])


@pytest.mark.parametrize(
    "name", ["RandomForestClassifier", "ExtraTreesRegressor", "GradientBoostingRegressor"]
)
def test_pure_roots_prepare_nothing(name, caplog):
    X, _ = table(300, 20)
    ours, upstream = (kind(n_estimators=5, random_state=0) for kind in both_classes(name))
    caplog.set_level(logging.DEBUG, "sklearnpatch")
    with CPU.active(), mock.patch.object(stages, "_ranked") as ranked:
        assert_same_trees(ours.fit(X, np.ones(300)), upstream.fit(X, np.ones(300)))
    assert "running accelerated" in caplog.text
    assert not values_before_preparing_all(caplog)
    ranked.assert_not_called()


@pytest.mark.parametrize("leaves", [None, 200])
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_a_tree_that_proves_deep_prepares_all_of_x_part_way(splitter, leaves, caplog):
    X, y = table(2000, 60)
    parameters = {"max_features": 6, "splitter": splitter, "max_leaf_nodes": leaves}
    ours, upstream = (
        kind(**parameters, random_state=0) for kind in both_classes("DecisionTreeClassifier")
    )
    caplog.set_level(logging.DEBUG, "sklearnpatch")
    with ONE_THREAD.active():
        assert_same_trees(ours.fit(X, y), upstream.fit(X, y))
    (values,) = values_before_preparing_all(caplog)
    assert 0 < values < X.size


def test_an_ordinary_forest_prepares_all_of_x_at_once(caplog):
    caplog.set_level(logging.DEBUG, "sklearnpatch")
    with ONE_THREAD.active():
        ensemble.RandomForestClassifier(20).fit(*table(300, 28))
    assert values_before_preparing_all(caplog) == [0]


@pytest.mark.parametrize(
    ("parameters", "rankings"),
    [
        ({"max_features": "log2"}, 0),
        ({"max_features": 30}, 1),  # once the first tree has shown its depth
        ({"subsample": 0.02, "n_estimators": 4}, 0),
        ({"max_features": 1, "n_estimators": 10_000, "n_iter_no_change": 2, "tol": 1}, 0),
        ({}, 1),
    ],
)
def test_boosting_ranks_x_once_if_that_pays(parameters, rankings):
    X, y = table(200, 500)

    def fit():
        return ensemble.GradientBoostingClassifier(
            **{"n_estimators": 8, "random_state": 0} | parameters
        ).fit(X, y)

    spy = mock.patch.object(stages, "_ranked", wraps=stages._ranked)
    with CPU.active(), spy as ranked:
        model = fit()
    assert ranked.call_count == rankings
    with CPU.active(), ranked_beforehand():
        assert_same_trees(model, fit())
    with ON_DEVICE.active(), spy as ranked:
        assert_same_trees(model, fit())
    assert ranked.call_count == 1


@pytest.mark.parametrize("name", ["RandomForestClassifier", "GradientBoostingRegressor"])
def test_one_tree_at_a_time_gives_the_same_model(name):
    X, y = table(150, 400)
    ours = both_classes(name)[0]
    with CPU.active():
        model = ours(warm_start=True, max_features="sqrt", random_state=0)
        for count in range(1, 13):
            model.set_params(n_estimators=count).fit(X, y)
        assert_same_trees(
            model, ours(n_estimators=12, max_features="sqrt", random_state=0).fit(X, y)
        )


@pytest.mark.parametrize("assume_finite", [False, True])
@pytest.mark.parametrize(
    "name", ["DecisionTreeClassifier", "ExtraTreesClassifier", "GradientBoostingRegressor"]
)
def test_infinity_in_a_column_that_is_never_drawn_is_refused(name, assume_finite):
    X, y = table(50, 2000)
    X[7, 1234] = -np.inf
    trees = {} if name.startswith("Decision") else {"n_estimators": 1}
    model = both_classes(name)[0](max_depth=1, max_features=1, random_state=0, **trees)
    with (
        CPU.active(),
        sklearn.config_context(assume_finite=assume_finite),
        pytest.raises(ValueError, match="infinity"),
    ):
        model.fit(X, y)


@pytest.mark.parametrize("column", [slice(None), 1234])
def test_unchecked_infinity_gives_upstream_tree(column):
    X, y = table(50, 2000)
    X[7, column] = np.inf
    ours, upstream = (
        kind(max_features=3, random_state=0) for kind in both_classes("DecisionTreeClassifier")
    )
    assert_same_trees(ours.fit(X, y, check_input=False), upstream.fit(X, y, check_input=False))


@pytest.mark.parametrize("weight", [1, 3, 2**20])
@pytest.mark.parametrize("outputs", [1, 2])
def test_a_class_for_each_row_ties_as_in_upstream(outputs, weight):
    X, _ = table(90, 3)
    y, weights = np.tile(np.arange(90), (outputs, 1)).T.squeeze(), np.full(90, weight)
    ours, upstream = (kind(random_state=0) for kind in both_classes("DecisionTreeClassifier"))
    upstream.fit(X, y, weights)
    for mode in (CPU, ON_DEVICE):
        with mode.active():
            assert_same_trees(ours.fit(X, y, weights), upstream)


def outcome(model, X, y, weights, recwarn):
    recwarn.clear()
    try:
        model.fit(X, y, weights)
    except (ValueError, TypeError) as error:
        return type(error), str(error)
    classes = model.classes_ if is_classifier(model) else np.zeros(0)
    state = sorted(vars(model)), model.n_features_in_, classes.dtype, classes.tolist()
    return state, model.tree_.weighted_n_node_samples[0], {str(w.message) for w in recwarn}


ROWS = np.arange(60).reshape(30, 2)
LABELS = np.arange(30) % 3
INPUTS = {
    "integers": (ROWS, LABELS, LABELS),
    "booleans": (ROWS > 9, LABELS > 0, LABELS > 0),
    "integral floats": (ROWS * 1.0, LABELS * np.float32(1), LABELS * np.float32(1)),
    "fractions": (ROWS, LABELS / 2, None),
    "huge labels": (ROWS, LABELS * 0 + 1e30, None),
    "many classes": (ROWS, np.arange(30) % 16, None),
    "half as many classes": (ROWS, np.arange(30) % 15, None),
    "column of labels": (ROWS, LABELS[:, None], None),
    "nan label": (ROWS, np.where(LABELS, 1, np.nan), None),
    "short labels": (ROWS, LABELS[1:], None),
    "no labels": (ROWS, None, None),
    "cube of labels": (ROWS, LABELS[:, None, None], None),
    "flat rows": (LABELS, LABELS, None),
    "no columns": (ROWS[:, :0], LABELS, None),
    "too large": (ROWS * 1e300, LABELS, None),
    "large sum": (ROWS * 1e36, LABELS, None),
    "complex": (ROWS * 1j, LABELS, None),
    "short weights": (ROWS, LABELS, np.ones(29)),
    "column of weights": (ROWS, LABELS, np.ones((30, 1))),
    "nan weight": (ROWS, LABELS, np.where(LABELS, 1, np.nan)),
    "infinite weight": (ROWS, LABELS, np.where(LABELS, 1, np.inf)),
    "no weight": (ROWS, LABELS, np.zeros(30)),
}


@pytest.mark.parametrize("case", INPUTS)
@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
@pytest.mark.filterwarnings("always")
def test_quick_checks_have_upstream_outcome(name, case, recwarn):
    named = pd.DataFrame(np.eye(3), columns=list("abc"))
    ours, upstream = (kind(random_state=0).fit(named, [0, 1, 0]) for kind in both_classes(name))
    assert outcome(ours, *INPUTS[case], recwarn) == outcome(upstream, *INPUTS[case], recwarn)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("Regressor", {"loss": "huber"}), ("Regressor", {"subsample": 0.5}), ("Classifier", {})],
)
def test_boosting_finds_the_leaves_that_upstream_does(name, parameters):
    random = np.random.default_rng(0)
    X = random.normal(size=(9000, 5))
    y = np.digitize(X[:, 0] * X[:, 1] + random.normal(size=len(X)), [-1, 1])
    create = getattr(ensemble, f"GradientBoosting{name}")
    with (
        CPU.active(),
        mock.patch.object(_native, "ensemble_apply", wraps=_native.ensemble_apply) as spy,
    ):
        model = create(n_estimators=4, random_state=0, **parameters).fit(X, y)
        with mock.patch.object(stages, "_MIN_APPLIED_ROWS", len(X) + 1):
            expected = create(n_estimators=4, random_state=0, **parameters).fit(X, y)
    assert spy.call_count == model.estimators_.size
    for tree, other in zip(model.estimators_.flat, expected.estimators_.flat, strict=True):
        np.testing.assert_array_equal(tree.tree_.value, other.tree_.value)
    np.testing.assert_array_equal(model.train_score_, expected.train_score_)
