"""Tree fits that fail or fall back: bad input, subclasses, and replaced parts of scikit-learn."""

import re

import numpy as np
import pytest
import sklearn.ensemble as upstream
import sklearn.tree
from scipy import sparse
from sklearn.datasets import make_friedman1

from prediction_checks import accelerated
from sklearnpatch import OffloadError, config_context, ensemble, profile
from sklearnpatch.tree import DecisionTreeClassifier
from tree_cases import BEFORE_1_9, assert_same_trees, classification_data, fit_both

pytestmark = pytest.mark.usefixtures("on_cpu")


@pytest.mark.parametrize("name", ["RandomForestRegressor", "GradientBoostingRegressor"])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
def test_unsupported_input_falls_back_to_upstream_model(name, convert):
    reason = "a weight is negative"
    X, y = make_friedman1(100, random_state=0)
    weights = np.where(np.arange(100) == 7, -0.1, 1)
    X = convert(X)
    parameters = {"n_estimators": 3} | ({"bootstrap": False} if "Forest" in name else {})
    ours, expected = (
        getattr(module, name)(random_state=np.random.RandomState(0), **parameters)
        for module in (ensemble, upstream)
    )
    with pytest.raises(OffloadError, match=reason):
        ours.fit(X, y, weights)
    assert not hasattr(ours, "estimators_")
    with config_context(target_offload="auto"), profile() as report:
        ours.fit(X, y, weights)
    assert [(call.device, call.reason) for call in report.calls] == [("sklearn", reason)]
    assert_same_trees(ours, expected.fit(X, y, weights))


GOOD = np.arange(12.0).reshape(6, 2), np.arange(6) % 2


@pytest.mark.parametrize(
    "name", ["RandomForestClassifier", "ExtraTreesRegressor", "GradientBoostingRegressor"]
)
@pytest.mark.parametrize(
    ("arguments", "parameters"),
    [
        ((np.where(GOOD[0] == 3, np.inf, GOOD[0]), GOOD[1]), {}),
        ((GOOD[0], GOOD[1][:5]), {}),
        ((GOOD[0], np.full(6, np.nan)), {}),
        ((GOOD[0][:0], GOOD[1][:0]), {}),
        ((*GOOD, np.ones(5)), {}),
        pytest.param(
            (*GOOD, np.zeros(6)),
            {},
            marks=pytest.mark.skipif(BEFORE_1_9, reason="scikit-learn accepts it"),
        ),
        (GOOD, {"max_depth": 0}),
        (GOOD, {"criterion": "none"}),
    ],
)
def test_bad_input_gets_upstream_error(name, arguments, parameters):
    with pytest.raises(ValueError) as expected:  # noqa: PT011
        getattr(upstream, name)(**parameters).fit(*arguments)
    model = getattr(ensemble, name)(**parameters)
    with pytest.raises(expected.type, match=re.escape(str(expected.value)[:40])):
        model.fit(*arguments)
    assert not hasattr(model, "estimators_")


def test_an_error_in_another_threads_sampling_reaches_the_caller(monkeypatch):
    calls = iter(range(1000))

    def failing(*arguments):
        if next(calls) >= 5:
            raise ZeroDivisionError
        return np.arange(600)

    monkeypatch.setattr("sklearn.ensemble._forest._generate_sample_indices", failing)
    with pytest.raises(ZeroDivisionError):
        ensemble.RandomForestClassifier(n_jobs=2).fit(*classification_data())


def test_a_tree_without_weight_is_left_to_upstream():
    X, y = classification_data(classes=2)
    model = DecisionTreeClassifier(class_weight={0: 0, 1: 1})
    with config_context(target_offload="auto"), profile() as report:
        model.fit(X, y, sample_weight=y == 0)
    assert [call.reason for call in report.calls] == ["all of a tree's weights are zero"]


def test_a_subclass_keeps_its_own_attributes_and_steps():
    class Pruning(DecisionTreeClassifier):
        def _prune_tree(self):
            pass

    model = DecisionTreeClassifier()
    model.notes_ = notes = []
    assert model.fit(*classification_data()).notes_ is notes
    with pytest.raises(OffloadError, match="overrides _prune_tree"):
        Pruning().fit(*classification_data())


def test_a_failed_warm_start_changes_nothing():
    def fail(*arguments):
        raise ZeroDivisionError

    X, y = make_friedman1(200, random_state=0)
    forest = ensemble.RandomForestRegressor(20, warm_start=True, random_state=0).fit(X, y)
    with pytest.raises(ZeroDivisionError):
        forest.set_params(n_estimators=40, oob_score=fail).fit(X, y)
    assert len(forest) == 20

    parameters = {"subsample": 0.5, "random_state": 0, "warm_start": True}
    model = ensemble.GradientBoostingRegressor(n_estimators=5, **parameters).fit(X, y)
    with pytest.raises(ZeroDivisionError):
        model.set_params(n_estimators=9).fit(X, y, monitor=fail)
    one_fit = ensemble.GradientBoostingRegressor(n_estimators=9, **parameters).fit(X, y)
    assert_same_trees(model.fit(X, y), one_fit)


def with_patch_and_without(fit):
    with accelerated() as report:
        ours = fit()
    return ours, fit(), [(call.device, call.reason) for call in report.calls]


def test_a_replaced_bootstrap_gets_each_trees_seed_in_order(monkeypatch):
    X, _ = classification_data()
    y = np.random.default_rng(0).integers(2, size=len(X))
    seeds = []

    def draw(seed, rows, count, *_):
        seeds.append(seed)
        return np.random.default_rng(seed).integers(rows, size=count)

    monkeypatch.setattr("sklearn.ensemble._forest._generate_sample_indices", draw)
    with profile() as report:
        ours, expected = fit_both("RandomForestClassifier", X, y, n_estimators=30, oob_score=True)
    assert [call.device for call in report.calls] == ["cpu"]
    assert_same_trees(ours, expected)
    assert ours.oob_score_ == expected.oob_score_ < 0.6
    assert seeds == [tree.random_state for tree in expected] * 4
    assert {type(seed) for seed in seeds} == {int}


def test_a_replaced_tree_builder_gets_real_trees(monkeypatch):
    build, depths = upstream._forest._parallel_build_trees, []

    def build_and_measure(tree, *arguments, **keywords):
        depths.append(build(tree, *arguments, **keywords).get_depth())
        return tree

    monkeypatch.setattr(upstream._forest, "_parallel_build_trees", build_and_measure)
    with pytest.raises(OffloadError, match="_parallel_build_trees has been replaced"):
        ensemble.RandomForestClassifier(3).fit(*classification_data())
    with config_context(target_offload="auto"):
        ours, expected = fit_both("RandomForestClassifier", *classification_data())
    assert_same_trees(ours, expected)
    assert depths == [tree.get_depth() for tree in expected] * 2


def test_a_replaced_criterion_is_left_to_upstream(monkeypatch):
    criteria = sklearn.tree._classes.CRITERIA_CLF
    monkeypatch.setitem(criteria, "gini", type("Mine", (criteria["entropy"],), {}))
    with pytest.raises(OffloadError, match="criterion or the splitter has been replaced"):
        DecisionTreeClassifier().fit(*classification_data())


class OwnForest(upstream._forest.ForestClassifier):
    """Has few of a forest's parameters, and may change each tree as it is made."""

    criterion = "gini"

    def __init__(self, tree=None, change=None):
        super().__init__(tree, 4, bootstrap=True, random_state=0)
        self.tree, self.change = tree, change

    def _make_estimator(self, append=True, random_state=None):
        tree = super()._make_estimator(append, random_state)
        return tree.set_params(**self.change(tree.random_state)) if self.change else tree


class OwnTree(sklearn.tree.DecisionTreeClassifier):
    pass


@pytest.mark.parametrize(
    ("tree", "change", "reason"),
    [
        (sklearn.tree.DecisionTreeClassifier(criterion="entropy", max_depth=5), None, None),
        (
            sklearn.tree.ExtraTreeClassifier(class_weight="balanced"),
            None,
            "the trees have a class_weight of their own",
        ),
        (sklearn.tree.ExtraTreeClassifier(), lambda seed: {"random_state": seed % 7}, None),
        (OwnTree(), None, "the trees are of class OwnTree"),
        (
            sklearn.tree.DecisionTreeClassifier(),
            lambda seed: {"max_depth": 1 + seed % 5},
            "the trees differ in their parameters",
        ),
        (
            sklearn.tree.DecisionTreeClassifier(),
            lambda seed: {"random_state": np.random.RandomState(seed)},
            "a tree's random_state is not an integer",
        ),
    ],
)
def test_a_subclass_of_the_base_forest_gets_upstream_trees(tree, change, reason):
    with config_context(target_offload="auto"):
        ours, expected, calls = with_patch_and_without(
            lambda: OwnForest(tree, change).fit(*classification_data())
        )
    assert_same_trees(ours, expected)
    assert calls == [("sklearn", reason)] if reason else calls[0][0] != "sklearn"
