"""Mixins, wrappers, replaced helpers and other subclasses behave under the patch as without it."""

import functools
import inspect
import pkgutil
import sys
from unittest import mock

import numpy as np
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.ensemble import (
    ExtraTreesClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
    RandomTreesEmbedding,
)
from sklearn.ensemble._forest import BaseForest, ForestClassifier, ForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import sklearnpatch.ensemble
from every_estimator import (
    LABELS,
    NAMES,
    QUERIES,
    TARGETS,
    X,
    answers,
    configured,
    targets_for,
    upstream_class,
)
from run_modes import CPU
from sklearnpatch import OffloadError, patch_sklearn, profile, sklearn_is_patched, unpatch_sklearn
from tree_cases import needs_categories

pytestmark = pytest.mark.usefixtures("unpatch_afterwards")


def patch():
    patch_sklearn(verbose=False)


def calls_of(function, *arguments):
    with profile() as report:
        function(*arguments)
    return report.calls


def devices_of(function, *arguments):
    return [call.device for call in calls_of(function, *arguments)]


def counting(function, calls, *, named=True):
    def wrapper(*args, **kwargs):
        calls.append(args)
        return function(*args, **kwargs)

    return functools.wraps(function)(wrapper) if named else wrapper


each_kind_of_wrapper = pytest.mark.parametrize("named", [True, False], ids=["wraps", "opaque"])


@pytest.mark.parametrize("name", NAMES)
def test_no_class_gains_an_attribute(name):
    def attributes():
        return [dict(vars(base)) for base in upstream_class(name).__mro__]

    before = attributes()
    patch()
    assert [set(own) for own in attributes()] == [set(own) for own in before]
    unpatch_sklearn()
    assert attributes() == before


class Audit(ForestClassifier):
    def fit(self, X, y, sample_weight=None):
        self.audited_ = len(X)
        return super().fit(X, y, sample_weight)

    def predict(self, X):
        return -super().predict(X)


@pytest.mark.parametrize("module", [sklearn.ensemble, sklearnpatch.ensemble])
def test_a_mixin_after_the_estimator_runs_and_is_accelerated(module):
    class Mine(module.RandomForestClassifier, Audit):
        pass

    expected = -RandomForestClassifier(3, random_state=0).fit(X, LABELS).predict(QUERIES)
    patch()
    with CPU.active(), profile() as report:
        model = Mine(3, random_state=0).fit(X, LABELS)
        assert_array_equal(model.predict(QUERIES), expected)
    assert model.audited_ == len(X)
    assert [call.device for call in report.calls] == ["cpu", "cpu"]


def test_a_mixin_after_our_own_class_runs_without_the_patch():
    class Mine(sklearnpatch.ensemble.RandomForestClassifier, Audit):
        pass

    model = Mine(3)
    [call] = calls_of(model.fit, X, LABELS)
    assert model.audited_ == len(X)
    assert (call.device, call.reason) == (
        "sklearn",
        "fit is wrapped or overridden beneath the patch",
    )


@each_kind_of_wrapper
@pytest.mark.parametrize("owner", [BaseForest, RandomForestClassifier])
def test_a_wrapper_put_on_after_the_patch_runs_once_over_the_kernels(owner, named):
    calls, model = [], RandomForestClassifier(2)
    patch()
    with mock.patch.object(owner, "fit", counting(owner.fit, calls, named=named)):
        patch()
        assert sklearn_is_patched()
        assert devices_of(model.fit, X, LABELS) == ["cpu"]
        unpatch_sklearn()
        assert devices_of(model.fit, X, LABELS) == []
        assert len(calls) == 2
    assert devices_of(model.fit, X, LABELS) == []
    patch()
    assert devices_of(model.fit, X, LABELS) == ["cpu"]


@each_kind_of_wrapper
@pytest.mark.parametrize(
    ("owner", "kind"),
    [
        (KMeans, KMeans),
        (BaseForest, RandomForestClassifier),
        (RandomForestClassifier, RandomForestClassifier),
    ],
)
def test_a_wrapper_put_on_before_the_patch_runs_once_and_the_log_says_why(owner, kind, named):
    calls, model = [], configured(kind)
    wrapper = counting(owner.fit, calls, named=named)
    with mock.patch.object(owner, "fit", wrapper):
        patch()
        [call] = calls_of(model.fit, X, LABELS)
        assert (call.device, len(calls)) == ("sklearn", 1)
        assert "fit is wrapped" in call.reason
        with CPU.active(), pytest.raises(OffloadError, match="fit is wrapped"):
            model.fit(X, LABELS)
        assert devices_of(model.predict, X) == ["cpu"]
        unpatch_sklearn()
        assert vars(owner)["fit"] is wrapper
    patch()
    assert devices_of(model.fit, X, LABELS) == ["cpu"]
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("kind", "method"), [(KNeighborsClassifier, "fit"), (KMeans, "fit_predict")]
)
def test_a_wrapper_on_a_method_that_only_delegates_costs_nothing(kind, method):
    calls = []
    with mock.patch.object(kind, method, counting(getattr(kind, method), calls)):
        patch()
        assert devices_of(getattr(configured(kind), method), X, LABELS) == ["cpu"]
        unpatch_sklearn()
    assert len(calls) == 1


def test_a_wrapper_that_is_not_a_function_runs():
    fit = KMeans.fit
    with mock.patch.object(KMeans, "fit", functools.partialmethod(fit, sample_weight=LABELS == 0)):
        expected = configured(KMeans).fit(X).cluster_centers_
        patch()
        assert_allclose(configured(KMeans).fit(X).cluster_centers_, expected)
        unpatch_sklearn()


def test_a_wrapper_object_over_an_inherited_replacement_stays_accelerated():
    class Wrapper:
        def __init__(self, function):
            self.__wrapped__ = function

        def __get__(self, instance, kind):
            return self.__wrapped__.__get__(instance, kind)

    patch()
    with mock.patch.object(RandomForestClassifier, "fit", Wrapper(BaseForest.fit)):
        assert sklearn_is_patched("RandomForestClassifier")
        patch()
        assert devices_of(RandomForestClassifier(2).fit, X, LABELS) == ["cpu"]


@each_kind_of_wrapper
def test_putting_the_original_back_is_noticed_and_can_be_patched_again(named):
    original = KMeans.fit
    KMeans.fit = counting(original, [], named=named)
    patch()
    KMeans.fit = original
    assert not sklearn_is_patched("KMeans")
    assert sklearn_is_patched("DBSCAN")
    patch()
    assert sklearn_is_patched("KMeans")
    assert devices_of(KMeans(2).fit, X) == ["cpu"]
    unpatch_sklearn()
    assert KMeans.fit is original


def test_our_own_class_stays_accelerated_when_the_original_is_put_back():
    original = BaseForest.fit
    patch()
    BaseForest.fit = original
    assert devices_of(sklearnpatch.ensemble.RandomForestClassifier(2).fit, X, LABELS) == ["cpu"]


def test_a_step_that_is_replaced_on_the_instance_runs():
    patch()
    model = RandomForestRegressor(2).fit(X, TARGETS)
    model._validate_X_predict = lambda rows: np.zeros(rows.shape, np.float32)
    assert len(set(model.predict(QUERIES))) == 1


@needs_categories
def test_a_replaced_encoder_codes_the_rows_to_predict():
    model = DecisionTreeRegressor(categorical_features=[0]).fit(LABELS[:, None], LABELS)
    patch()
    with mock.patch.object(OrdinalEncoder, "transform", lambda _, rows: np.zeros(rows.shape)):
        assert set(model.predict(LABELS[:, None])) == {0}


def test_a_conditional_method_stays_conditional():
    patch()
    assert hasattr(LocalOutlierFactor(novelty=True), "predict")
    assert not hasattr(LocalOutlierFactor(), "predict")


_HIST = "ensemble._hist_gradient_boosting"


@pytest.mark.filterwarnings("ignore:numpy.* is deprecated")
@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize(
    ("name", "helper"),
    [
        ("DBSCAN", "cluster._dbscan:dbscan_inner"),
        ("KMeans", "cluster._kmeans:_kmeans_plusplus"),
        ("KMeans", "cluster._kmeans:_BaseKMeans._init_centroids"),
        ("KMeans", "cluster._kmeans:_labels_inertia_threadpool_limit"),
        ("KNeighborsClassifier", "neighbors._classification:_get_weights"),
        ("KNeighborsRegressor", "neighbors._base:KNeighborsMixin.kneighbors"),
        ("NearestNeighbors", "neighbors._base:NeighborsBase._fit"),
        ("DecisionTreeClassifier", "tree._classes:BaseDecisionTree._fit"),
        ("DecisionTreeRegressor", "tree._classes:DepthFirstTreeBuilder"),
        ("RandomForestClassifier", "tree._classes:BaseDecisionTree._fit"),
        ("RandomForestClassifier", "tree._classes:DecisionTreeClassifier.predict_proba"),
        ("RandomForestRegressor", "ensemble._forest:_accumulate_prediction"),
        ("RandomForestRegressor", "ensemble._base:BaseEnsemble._make_estimator"),
        ("GradientBoostingRegressor", "tree._classes:DecisionTreeRegressor.fit"),
        ("GradientBoostingRegressor", "ensemble._gb:_update_terminal_regions"),
        ("GradientBoostingClassifier", "ensemble._gb:predict_stages"),
        ("HistGradientBoostingRegressor", f"{_HIST}.grower:TreeGrower.grow"),
        ("HistGradientBoostingRegressor", f"{_HIST}.binning:_find_binning_thresholds"),
        ("HistGradientBoostingClassifier", f"{_HIST}.predictor:TreePredictor.predict"),
    ],
)
def test_a_replaced_helper_is_called_as_often_as_without_the_patch(name, helper, when):
    module, _, attribute = f"sklearn.{helper}".partition(":")
    path, _, attribute = attribute.rpartition(".")
    holder, calls = pkgutil.resolve_name(f"{module}:{path}"), []

    def work():
        calls.clear()
        model = configured(upstream_class(name))
        return answers(model.fit(X, targets_for(model))), len(calls)

    def replaced():
        return mock.patch.object(holder, attribute, counting(getattr(holder, attribute), calls))

    with replaced():
        expected, count = work()
    assert count
    if when == "after":
        patch()
    with replaced():
        patch()
        found, patched_count = work()
        unpatch_sklearn()
    assert patched_count == count
    for method, answer in expected.items():
        assert_allclose(found[method], answer, atol=1e-6, err_msg=method)
    patch()
    with CPU.active():
        assert work()[1] == 0


def own_functions(kind):
    """Yield each function that the modules of a class and its trees define, with its holder."""
    has_trees = hasattr(kind, "apply")
    classes = {*kind.__mro__, *(DecisionTreeClassifier.__mro__ if has_trees else ())}
    families = ("cluster", "ensemble", "neighbors", "tree")
    classes = [c for c in classes if c.__module__.partition(".")[2].startswith(families)]
    modules = {c.__module__ for c in classes}
    for holder in (*classes, *map(sys.modules.get, modules)):
        for name, value in list(vars(holder).items()):
            if inspect.isfunction(value) and value.__module__ in modules and name[:2] != "__":
                yield holder, name


@pytest.mark.filterwarnings("ignore:numpy.* is deprecated")
@pytest.mark.parametrize("name", NAMES)
def test_no_replaced_function_of_an_estimators_own_modules_is_skipped(name):
    def count(holder, attribute):
        calls, model = [], configured(upstream_class(name))
        with mock.patch.object(holder, attribute, counting(vars(holder)[attribute], calls)):
            answers(model.fit(X[:80], targets_for(model)[:80]), X[:5])
        return len(calls)

    expected = {location: count(*location) for location in own_functions(upstream_class(name))}
    assert any(expected.values())
    patch()
    assert {location: count(*location) for location in expected} == expected


def test_a_replaced_bootstrap_is_given_each_trees_seed():
    def draw(seed, rows, *_, **__):
        return np.random.default_rng(seed).integers(rows, size=rows)

    def score():
        labels = np.random.default_rng(1).integers(2, size=len(X))
        return RandomForestClassifier(40, oob_score=True, random_state=0).fit(X, labels).oob_score_

    with mock.patch("sklearn.ensemble._forest._generate_sample_indices", draw):
        expected = score()
        patch()
        assert score() == expected
    assert expected < 0.6


class LeafMeans(ForestRegressor):
    """Predicts from the training rows in its trees' leaves, as quantile forests do."""

    def __init__(self, n_estimators=5, random_state=0):
        names = ("random_state",)
        super().__init__(DecisionTreeRegressor(), n_estimators, estimator_params=names)
        self.random_state, self.criterion = random_state, "squared_error"

    def leaf_means(self, X):
        leaves = self.apply(X).T
        pairs = zip(self.estimators_, leaves, strict=True)
        return np.mean([tree.tree_.value[own, 0, 0] for tree, own in pairs], axis=0)


def test_a_subclass_of_the_base_class_is_accelerated_like_the_forest():
    patch()
    with CPU.active(), profile() as report:
        means = LeafMeans().fit(X, TARGETS).leaf_means(QUERIES)
        forest = RandomForestRegressor(5, bootstrap=False, random_state=0).fit(X, TARGETS)
        assert_allclose(means, forest.predict(QUERIES))
    names = [call.name for call in report.calls[:2]]
    assert names == [f"{__name__}.LeafMeans.fit", f"{__name__}.LeafMeans.apply"]


def test_estimators_that_share_a_base_class_with_a_patched_one_stay_unpatched():
    patch_sklearn("RandomForestClassifier", verbose=False)
    with CPU.active(), profile() as report:
        ExtraTreesClassifier(2).fit(X, LABELS).score(X, LABELS)
        RandomTreesEmbedding(2).fit(X)
        LogisticRegression().fit(X, LABELS).score(X, LABELS)
    assert report.calls == []
    patch()
    unpatch_sklearn("RandomForestClassifier")
    assert devices_of(RandomForestClassifier(2).fit, X, LABELS) == []
    assert devices_of(ExtraTreesClassifier(2).fit, X, LABELS) == ["cpu"]
