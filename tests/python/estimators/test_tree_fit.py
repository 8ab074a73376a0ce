"""Fitting trees, forests and gradient boosting, against scikit-learn."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble as upstream
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification, make_friedman1
from sklearn.inspection import partial_dependence
from sklearn.metrics import f1_score

from run_modes import DEVICE, ON_DEVICE, cpu_modes, each_target, small_buffers
from sklearnpatch import config_context, ensemble, profile
from sklearnpatch.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tree_cases import BEFORE_1_9, assert_same_trees, classification_data, fit_both, trees_of

pytestmark = pytest.mark.usefixtures("on_cpu")


@each_target
@pytest.mark.parametrize(
    "parameters",
    [
        {"criterion": "log_loss", "max_features": "log2"},
        {"class_weight": {0: 20, 1: 1, 2: 1}, "bootstrap": False},
        {"class_weight": {0: 20, 1: 1, 2: 1}},
        {"max_samples": 0.5, "min_weight_fraction_leaf": 0.1},
        {"max_leaf_nodes": 8},
        {"max_leaf_nodes": 64},
        {"max_leaf_nodes": 10**6, "max_depth": 10**9, "max_features": 0.5},
    ],
    ids=str,
)
def test_forests_equal_upstream(mode, parameters):
    with mode.active():
        ours, expected = fit_both("RandomForestClassifier", *classification_data(), **parameters)
    assert_same_trees(ours, expected)
    assert_array_equal(ours.feature_importances_, expected.feature_importances_)
    assert_array_equal(ours.estimators_samples_, expected.estimators_samples_)


@each_target
@pytest.mark.parametrize("distinct", [200, 256, 257, 3000, 70_000])
def test_ranks_of_every_width(mode, distinct):
    random = np.random.default_rng(0)
    X = np.column_stack([random.integers(3, size=70_000), random.permutation(70_000) % distinct])
    y = (np.sin(X[:, 1] * 20 / distinct) + X[:, 0] + random.normal(size=len(X))) > 1
    with mode.active():
        ours = DecisionTreeClassifier(max_depth=9, random_state=0).fit(X, y)
    assert_same_trees(
        ours, sklearn.tree.DecisionTreeClassifier(max_depth=9, random_state=0).fit(X, y)
    )


@pytest.mark.parametrize("name", ["RandomForestClassifier", "ExtraTreesClassifier"])
@pytest.mark.parametrize("scale", [1.0, 2e-7 if BEFORE_1_9 else 6e-8])
@pytest.mark.parametrize("missing_value", [0] if BEFORE_1_9 else [0, np.nan])
def test_columns_of_256_values_equal_upstream(name, scale, missing_value):
    random = np.random.default_rng(0)
    X = random.integers(256, size=(3000, 70)) * scale
    X[::2] = random.choice([0, 254, 255], size=(1500, 70)) * scale
    y = (X[:, :3] > 254 * scale).sum(axis=1) + random.integers(2, size=len(X))
    X[0, 0] = missing_value
    assert_same_trees(*fit_both(name, X, y, n_estimators=40, max_features=12, max_depth=20))


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_threads_that_share_a_large_node_change_no_bit(criterion):
    X, y = make_friedman1(30_000, 5, noise=1, random_state=0)
    targets, weights = np.column_stack([y, y * X[:, 0]]) ** 2, X[:, 4] + 0.1
    trees = []
    for mode in cpu_modes():
        with mode.active():
            tree = DecisionTreeRegressor(criterion=criterion, max_depth=4, random_state=0)
            trees.append(tree.fit(X, targets, weights).tree_)
    assert len({pickle.dumps(tree) for tree in trees}) == 1
    assert_allclose(trees[0].value[0, :, 0], np.average(targets, axis=0, weights=weights))


def test_a_pruned_forest_never_holds_all_its_unpruned_trees(peak_growth):
    setup = """
        import numpy as np
        from sklearnpatch.ensemble import RandomForestClassifier

        X, y = np.random.default_rng(0).normal(size=(1500, 4)), np.arange(1500) % 200
    """
    work = "RandomForestClassifier(80, ccp_alpha=0.01, n_jobs=2, random_state=0).fit(X, y)"
    assert peak_growth(setup, work, ACCEL_TARGET="cpu") < 80e6  # The unpruned trees take 200 MB.


def test_a_device_with_small_buffers_gives_the_same_trees():
    X, y = make_classification(3000, 200, random_state=0)
    with small_buffers(50_000).active():
        assert_same_trees(*fit_both("RandomForestClassifier", X, y, max_depth=4, max_features=90))


@each_target
def test_two_hundred_classes_take_no_more_bytes(mode):
    X = np.random.default_rng(0).normal(size=(3000, 4))
    y = (X[:, 0] * 300).astype(int) % 200
    with mode.active():
        ours, expected = fit_both("RandomForestClassifier", X, y, n_estimators=2)
    assert_same_trees(ours, expected)
    sizes = [len(pickle.dumps(trees_of(model))) for model in (ours, expected)]
    assert sizes[0] <= sizes[1]


def test_nine_columns_in_ten_constant():
    X = np.random.default_rng(0).random((300, 2000), np.float32)
    X[:, np.arange(2000) % 10 > 0] = 1
    assert_same_trees(*fit_both("RandomForestClassifier", X, X[:, 0] + X[:, 10] > 1))


@pytest.mark.parametrize("name", ["RandomForestClassifier", "ExtraTreesClassifier"])
def test_fitted_state_matches_upstream(name):
    X, y = classification_data()
    frame = pd.DataFrame(X, columns=list("abcdefghijkl"))
    ours, expected = fit_both(name, frame, np.array(["x", "y", "z"])[y])
    assert vars(ours).keys() == vars(expected).keys()
    for tree, other in zip(ours, expected, strict=True):
        assert type(tree) is type(other)
        assert vars(tree).keys() == vars(other).keys()
        for key in vars(tree).keys() - {"tree_"}:
            assert type(vars(tree)[key]) is type(vars(other)[key])
            assert_array_equal(vars(tree)[key], vars(other)[key])
    assert sklearn.tree.export_text(ours[0]) == sklearn.tree.export_text(expected[0])


@pytest.mark.parametrize("name", ["RandomForestClassifier", "ExtraTreesClassifier"])
def test_a_few_stumps_on_wide_data(name):
    """Only the columns that are drawn get ranked."""
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 400)).round(2)
    X[random.random(X.shape) < 0.1] = 9 if BEFORE_1_9 else np.nan
    X[:, ::3] = 0
    assert_same_trees(*fit_both(name, X, X[:, 1] > 0, max_depth=2, max_features=8, n_estimators=8))


@pytest.mark.parametrize("name", ["RandomForestClassifier", "ExtraTreesClassifier"])
def test_nan_gives_the_installed_releases_trees(name):
    X, y = classification_data()
    X[np.random.default_rng(0).random(X.shape) < 0.3] = np.nan
    with config_context(allow_fallback_to_host=True), profile() as report:
        assert_same_trees(*fit_both(name, X, y))
    assert [call.device for call in report.calls] == ["sklearn" if BEFORE_1_9 else "cpu"]


@pytest.mark.parametrize("size", [1e-30, 1e-8, 1e-6])
@pytest.mark.parametrize("name", ["ExtraTreesClassifier", "GradientBoostingRegressor"])
def test_tiny_values_are_split_where_the_installed_release_splits_them(name, size):
    X, y = make_friedman1(600, 5, random_state=0)
    X[:, :4] *= size
    ours, expected = fit_both(name, X, y > 14 if "Classifier" in name else y, max_depth=2)
    for tree, other in zip(trees_of(ours), trees_of(expected), strict=True):
        assert_array_equal(tree.threshold, other.threshold)


def test_rows_without_weight_still_count_for_classes_and_fractions():
    X, y = classification_data()
    weights = (np.arange(600) % 6 == 0) & (y < 2)
    ours, expected = (
        estimator(min_samples_leaf=0.01, random_state=0).fit(X, y, weights)
        for estimator in (DecisionTreeClassifier, sklearn.tree.DecisionTreeClassifier)
    )
    assert_same_trees(ours, expected)


def test_a_refit_forgets_feature_names():
    X, y = classification_data()
    model = DecisionTreeClassifier().fit(pd.DataFrame(X, columns=list("abcdefghijkl")), y)
    assert list(model.feature_names_in_[:2]) == ["a", "b"]
    assert not hasattr(model.fit(X, y), "feature_names_in_")


@pytest.mark.parametrize("score", [True, lambda *a: f1_score(*a, average="macro")])
def test_out_of_bag_scores_equal_upstream(score):
    ours, expected = fit_both(
        "RandomForestClassifier", *classification_data(), n_estimators=30, oob_score=score
    )
    assert ours.oob_score_ == expected.oob_score_
    assert_array_equal(ours.oob_decision_function_, expected.oob_decision_function_)


@pytest.mark.parametrize("name", ["RandomForestRegressor", "GradientBoostingRegressor"])
def test_a_warm_start_continues_the_same_model(name):
    X, y = make_friedman1(300, random_state=0)
    model = getattr(ensemble, name)(n_estimators=3, warm_start=True, random_state=0).fit(X, y)
    one_fit = getattr(ensemble, name)(n_estimators=7, random_state=0).fit(X, y)
    assert_same_trees(model.set_params(n_estimators=7).fit(X, y), one_fit)


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
def test_rare_classes_are_found_as_often_as_by_upstream(class_weight):
    X, y = classification_data(3000, weights=[0.9, 0.07, 0.03])
    parameters = {"class_weight": class_weight, "min_samples_leaf": 5, "n_estimators": 20}
    models = fit_both("RandomForestClassifier", X[:2000], y[:2000], **parameters)
    scores = [f1_score(y[2000:], model.predict(X[2000:]), average="macro") for model in models]
    assert scores[0] == pytest.approx(scores[1], abs=0.03)
    assert_allclose(models[0].predict_proba(X).sum(axis=1), 1, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("RandomForestRegressor", {}),
        ("RandomForestRegressor", {"criterion": "poisson", "max_features": 3}),
        ("ExtraTreesRegressor", {}),
        ("GradientBoostingRegressor", {"subsample": 0.5}),
    ],
    ids=str,
)
def test_regression_error_is_within_upstream_spread_over_seeds(name, parameters):
    X, y = make_friedman1(2000, noise=1, random_state=0)
    errors = np.array(
        [
            np.mean((model.predict(X[600:]) - y[600:]) ** 2)
            for seed in range(6)
            for model in fit_both(
                name, X[:600], np.abs(y[:600]), n_estimators=15, random_state=seed, **parameters
            )
        ]
    )
    assert errors[1::2].min() <= errors[::2].mean() <= errors[1::2].max()


@each_target
@pytest.mark.parametrize(
    ("loss", "classes"),
    [
        *((loss, 0) for loss in ("squared_error", "absolute_error", "huber", "quantile")),
        *(("log_loss", 2), ("log_loss", 3), ("exponential", 2)),
    ],
)
def test_boosting_follows_upstream_loss(mode, loss, classes):
    X, y = (
        classification_data(800, classes)
        if classes
        else make_friedman1(800, noise=1, random_state=0)
    )
    name = "GradientBoostingClassifier" if classes else "GradientBoostingRegressor"
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    with mode.active(), profile() as report:
        ours, expected = fit_both(name, X, y, weights, loss=loss, n_estimators=12)
    assert [call.device for call in report.calls] == [mode.target]
    assert_allclose(ours.train_score_, expected.train_score_, rtol=1e-3)
    assert vars(ours[0][0]).keys() == vars(expected[0][0]).keys()


def test_boosting_stops_early_and_reports_as_upstream_does():
    X, y = make_friedman1(500, noise=3, random_state=0)
    parameters = {"n_estimators": 300, "n_iter_no_change": 3, "min_samples_leaf": 20}
    ours, expected = fit_both("GradientBoostingRegressor", X, y, **parameters)
    assert ours.n_estimators_ == expected.n_estimators_ < 300
    curves = [partial_dependence(m, X, [3], method="recursion").average for m in (ours, expected)]
    assert_allclose(*curves, atol=1e-9)


def test_targets_far_from_zero_give_the_same_splits():
    X, y = make_friedman1(500, random_state=0)
    near, far = (DecisionTreeRegressor(random_state=0).fit(X, y.round() + k) for k in (0, 2.0**45))
    assert_array_equal(far.tree_.threshold, near.tree_.threshold)


def test_a_shared_generator_is_left_where_upstream_leaves_it():
    states = [np.random.RandomState(0) for _ in range(2)]
    for module, state in zip((ensemble, upstream), states, strict=True):
        module.RandomForestClassifier(2, random_state=state).fit(*classification_data())
        module.GradientBoostingClassifier(n_estimators=2, random_state=state).fit(
            *classification_data()
        )
    assert states[0].random() == states[1].random()


def test_poisson_on_outputs_of_any_size():
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = np.exp(X[:, :1]) * [1e19, 1]
    assert DecisionTreeRegressor(criterion="poisson").fit(X, y).get_n_leaves() == 300
    y = 1e8 + X[:, 0]
    root = DecisionTreeRegressor(criterion="poisson", max_depth=1).fit(X, y).tree_.impurity[0]
    assert root == pytest.approx(y.var() / (2 * y.mean()), rel=1e-6)


def test_the_log_says_where_trees_grew_and_the_time_on_the_host(log):
    log.set_level("DEBUG", logger="sklearnpatch")
    with ON_DEVICE.active(), profile() as report:
        ensemble.RandomForestClassifier(30, oob_score=True, random_state=0).fit(
            *classification_data()
        )
        ensemble.ExtraTreesClassifier(3).fit(*classification_data())
    outcomes = [(call.device, call.reason) for call in report.calls]
    assert outcomes == [(DEVICE, "requested"), ("cpu", "no device step")]
    assert re.search(r"host [\d.]+ ms \(\d+%\)", log.text)


def test_other_ensembles_work_under_the_patch(patched):
    X, y = classification_data()
    with profile() as report:
        upstream.RandomTreesEmbedding(3).fit(X)
    assert not [call for call in report.calls if call.name.endswith(".fit")]
    with profile() as report:
        assert upstream.AdaBoostClassifier(n_estimators=20).fit(X, y).score(X, y) > 0.5
        assert upstream.BaggingClassifier(n_estimators=5).fit(X, y).score(X, y) > 0.9
    assert sum(call.name.endswith(".fit") for call in report.calls) == 25


@pytest.mark.parametrize("levels", [5000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_a_very_deep_tree_needs_no_stack(levels):
    X = np.arange(levels + 1.0)[:, None]
    y = np.arange(levels + 1) % 2
    model = DecisionTreeClassifier().fit(X, y)
    assert model.get_depth() == levels
    assert_array_equal(model.predict(X[::97]), y[::97])
