"""Code that builds on scikit-learn's estimators, or reads their insides, works as unpatched.

`scripts/test --all` installs these libraries.
"""

import copy
import pkgutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.cluster import BisectingKMeans, KMeans, MiniBatchKMeans
from sklearn.datasets import make_classification
from sklearn.ensemble import AdaBoostClassifier

from every_estimator import NAMES, QUERIES, X, answers, configured, targets_for, upstream_class
from run_modes import CPU
from sklearnpatch import patch_sklearn, profile, unpatch_sklearn

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

TREE_MODELS = [name for name in NAMES if any(word in name for word in ("Tree", "Forest", "Boost"))]
SKEWED_X, SKEWED_Y = make_classification(
    400, 6, n_informative=4, n_classes=3, weights=[0.12, 0.2], flip_y=0.05, random_state=0
)
# Both avoid exact ties, which rounding decides: between two k-means++ candidates that are nearest
# only to each other, and between stumps that each cut off one row.
KMEANS = KMeans(init="random", random_state=0)
STUMPS = AdaBoostClassifier(n_estimators=10)


def upstream_and_patched(work):
    """Return both results, and the methods that ran natively. None may fall back."""
    expected = work()
    patch_sklearn(verbose=False)
    try:
        with CPU.active(), profile() as report:
            result = work()
    finally:
        unpatch_sklearn()
    return expected, result, {call.name.split(".", 2)[2] for call in report.calls}


def assert_same_answers(result, expected):
    assert result.keys() == expected.keys()
    for name in expected:
        assert_allclose(result[name], expected[name], atol=1e-9, err_msg=name, strict=True)


def from_imblearn(path, **parameters):
    model = pkgutil.resolve_name(f"imblearn.{path}")(**parameters)
    return model.set_params(random_state=0) if "random_state" in model.get_params() else model


@pytest.mark.parametrize(
    ("path", "parameters", "native"),
    [
        ("over_sampling.SMOTE", {}, "NearestNeighbors.kneighbors"),
        ("over_sampling.ADASYN", {}, "NearestNeighbors.kneighbors"),
        ("over_sampling.BorderlineSMOTE", {}, "NearestNeighbors.kneighbors"),
        ("over_sampling.SVMSMOTE", {}, "NearestNeighbors.kneighbors"),
        (
            "over_sampling.KMeansSMOTE",
            {
                "kmeans_estimator": KMEANS,
                "cluster_balance_threshold": 0.1,
            },
            "KMeans.fit_predict",
        ),
        ("under_sampling.ClusterCentroids", {"estimator": KMEANS}, "KMeans.fit"),
        (
            "under_sampling.ClusterCentroids",
            {"estimator": KMEANS, "voting": "hard", "sampling_strategy": {2: 10}},
            "NearestNeighbors.kneighbors",
        ),
        ("under_sampling.NearMiss", {"version": 3}, "NearestNeighbors.kneighbors"),
        ("under_sampling.TomekLinks", {}, "NearestNeighbors.kneighbors"),
        ("under_sampling.AllKNN", {}, "NearestNeighbors.kneighbors"),
        ("under_sampling.OneSidedSelection", {}, "KNeighborsClassifier.predict"),
        ("under_sampling.NeighbourhoodCleaningRule", {}, "KNeighborsClassifier.predict"),
        ("under_sampling.InstanceHardnessThreshold", {"cv": 2}, "RandomForestClassifier.fit"),
        ("combine.SMOTEENN", {}, "NearestNeighbors.kneighbors"),
    ],
)
def test_imbalanced_learns_samplers(path, parameters, native):
    sampler = from_imblearn(path, **parameters)
    expected, result, ran = upstream_and_patched(
        lambda: clone(sampler).fit_resample(SKEWED_X, SKEWED_Y)
    )
    assert native in ran
    assert_allclose(result[0], expected[0], atol=1e-12)
    assert_array_equal(result[1], expected[1])


@pytest.mark.parametrize(
    ("name", "parameters", "native"),
    [
        ("BalancedRandomForestClassifier", {}, "RandomForestClassifier.predict_proba"),
        (
            "BalancedRandomForestClassifier",
            {"bootstrap": True, "oob_score": True, "class_weight": "balanced", "n_jobs": 2},
            "RandomForestClassifier.predict_proba",
        ),
        ("BalancedBaggingClassifier", {}, "DecisionTreeClassifier.fit"),
        ("RUSBoostClassifier", {}, "DecisionTreeClassifier.fit"),
        ("EasyEnsembleClassifier", {"estimator": STUMPS}, "DecisionTreeClassifier.fit"),
    ],
)
def test_imbalanced_learns_ensembles(name, parameters, native):
    model = from_imblearn(f"ensemble.{name}", n_estimators=4, **parameters)
    expected, result, ran = upstream_and_patched(
        lambda: answers(clone(model).fit(SKEWED_X, SKEWED_Y), SKEWED_X)
    )
    assert native in ran
    assert_same_answers(result, expected)


@pytest.mark.parametrize("name", NAMES)
def test_a_users_subclass_with_its_own_parameter_and_fit(name):
    base = upstream_class(name)

    class Scaled(base):
        def __init__(self, scale=0.9):
            super().__init__(**configured(base).get_params())
            self.scale = scale

        def fit(self, X, y=None):
            self.rows_seen_ = len(X)
            return super().fit(self.scale * X, y)

    def work():
        model = clone(Scaled())
        assert model.fit(X, targets_for(model)).rows_seen_ == len(X)
        return answers(model)

    expected, result, ran = upstream_and_patched(work)
    assert f"{name}.fit" in ran
    assert_same_answers(result, expected)


def fitted(name, dtype=np.float64):
    """SHAP takes gradient boosting with two classes only."""
    model = configured(upstream_class(name))
    y = targets_for(model)
    return model.fit(X.astype(dtype), y % 2 if is_classifier(model) else y)


@pytest.mark.parametrize("background", [None, X[:30]], ids=["by path", "interventional"])
@pytest.mark.parametrize("name", TREE_MODELS)
def test_shap_reads_the_trees(name, background):
    import shap

    def work():
        # The explainer itself checks that the values add up to the model's output.
        explanation = shap.TreeExplainer(fitted(name), background)(QUERIES)
        return {"values": explanation.values, "base": explanation.base_values}

    expected, result, ran = upstream_and_patched(work)
    assert f"{name}.fit" in ran
    assert_same_answers(result, expected)


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("KNeighborsClassifier", "predict_proba"),
        ("KNeighborsRegressor", "predict"),
        ("KMeans", "transform"),
        ("LocalOutlierFactor", "score_samples"),
    ],
)
def test_shap_probes_any_other_model(name, method):
    import shap

    def work():
        explainer = shap.KernelExplainer(getattr(fitted(name), method), shap.kmeans(X, 5))
        return {"values": explainer.shap_values(QUERIES[:5], silent=True)}

    expected, result, ran = upstream_and_patched(work)
    assert {"KMeans.fit", f"{name}.{method}"} <= ran
    assert_same_answers(result, expected)


@pytest.mark.parametrize(
    ("detector", "arguments", "call"),
    [
        ("iforest.IForest", {"random_state": 0, "max_features": 3}, "IsolationForest.fit"),
        (
            "cblof.CBLOF",
            {"clustering_estimator": MiniBatchKMeans(random_state=0)},
            "MiniBatchKMeans.fit",
        ),
        (
            "cblof.CBLOF",
            {"clustering_estimator": BisectingKMeans(random_state=0), "alpha": 0.7},
            "BisectingKMeans.fit",
        ),
        ("knn.KNN", {}, "NearestNeighbors.kneighbors"),
        ("lof.LOF", {}, "LocalOutlierFactor.fit"),
        ("kde.KDE", {}, "KernelDensity.score_samples"),
    ],
)
def test_pyod_detectors_answer_alike(detector, arguments, call):
    kind = pkgutil.resolve_name(f"pyod.models.{detector}")

    def work():
        model = kind(**copy.deepcopy(arguments)).fit(X)
        scores = {"fitted": model.decision_scores_, "new": model.decision_function(QUERIES)}
        return scores | {"labels": model.predict(QUERIES)}

    expected, result, ran = upstream_and_patched(work)
    assert call in ran
    assert_same_answers(result, expected)


# Unpatched too, skl2onnx cannot convert these, except for radius searches, which then do not run.
NOT_FOR_ONNX = ("Bisecting", "DBSCAN", "HDBSCAN", "KernelDensity", "MeanShift", "OPTICS", "Radius")


@pytest.mark.parametrize("name", [n for n in NAMES if not n.startswith(NOT_FOR_ONNX)])
def test_onnx_models_answer_alike(name):
    # skl2onnx 1.20 cannot be imported beside scikit-learn 1.10. The versions stage runs this too.
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
    import onnxruntime

    queries = QUERIES.astype(np.float32)

    def work():
        model = fitted(name, np.float32)
        if name == "NearestNeighbors":
            model.set_params(radius=None)
        options = {"zipmap": False} if is_classifier(model) else None
        opsets = {"": 17, "ai.onnx.ml": 3} if name == "IsolationForest" else None
        exported = skl2onnx.to_onnx(
            model, queries, options=options, target_opset=opsets
        ).SerializeToString()
        return onnxruntime.InferenceSession(exported).run(None, {"X": queries})

    expected, result, ran = upstream_and_patched(work)
    assert f"{name}.fit" in ran
    for output, other in zip(result, expected, strict=True):
        assert_allclose(output, other, rtol=1e-5, atol=1e-5, strict=True)
