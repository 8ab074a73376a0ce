"""Fitted attributes that converters replace, and parameters set after a fit, act as in sklearn."""

import copy
import functools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier

import tree_cases as cases
from run_modes import CPU, Mode

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame({"a": RANDOM.normal(size=60), "b": RANDOM.normal(size=60)})
FRAME["c"] = RANDOM.integers(0, 4, 60).astype(float)
Y = (FRAME.a + FRAME.c % 2 > 0.5).to_numpy(int)
QUERIES = (FRAME, FRAME[:3], pl.DataFrame(FRAME[:3].to_dict("list")))
BOOSTERS = ["HistGradientBoostingClassifier", "HistGradientBoostingRegressor"]
FORESTS = ["DecisionTreeRegressor", "RandomForestClassifier", "ExtraTreesRegressor"]
MODELS = [
    *((name, False) for name in [*FORESTS, *BOOSTERS, "GradientBoostingClassifier"]),
    *((name, True) for name in (BOOSTERS if cases.BEFORE_1_10 else [*FORESTS, *BOOSTERS])),
]

pytestmark = pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")


@functools.cache
def fitted(name, categorical):
    model = cases.both_classes(name)[1]()
    wanted = {"n_estimators": 3, "max_iter": 3, "min_samples_leaf": 2, "random_state": 0}
    wanted |= {"categorical_features": [2]} if categorical else {}
    model.set_params(**{key: wanted[key] for key in wanted.keys() & model.get_params().keys()})
    return model.fit(FRAME, Y)


def assert_predicts_as_upstream(upstream, queries=QUERIES, mode=CPU):
    ours = cases.both_classes(type(upstream).__name__)[0]()
    vars(ours).update(vars(upstream))
    method = "predict_proba" if is_classifier(upstream) else "predict"
    for rows in queries:
        with mode.active():
            found = getattr(ours, method)(rows)
        assert_allclose(found, getattr(upstream, method)(rows), rtol=1e-12, strict=True)


@pytest.mark.parametrize("container", [list, tuple, pd.Index, lambda names: names.astype(str)])
@pytest.mark.parametrize(("name", "categorical"), MODELS)
def test_feature_names_in_another_container(name, categorical, container):
    model = copy.copy(fitted(name, categorical))
    model.feature_names_in_ = container(model.feature_names_in_)
    assert_predicts_as_upstream(model)


@pytest.mark.parametrize(("name", "categorical"), MODELS)
def test_parameters_set_after_the_fit(name, categorical):
    model = copy.copy(fitted(name, categorical))
    changes = {"learning_rate": 0.7, "n_estimators": 1, "max_iter": 1, "max_depth": 1}
    changes |= {"categorical_features": [0], "init": "zero", "max_bins": 2}
    model.set_params(**{key: changes[key] for key in changes.keys() & model.get_params().keys()})
    assert_predicts_as_upstream(model)


@pytest.mark.parametrize("name", BOOSTERS)
@pytest.mark.parametrize("mask", [None, [False, False, True], np.array([True, False, False])])
def test_a_boosters_encoder_keeps_its_own_mask(name, mask):
    model = copy.copy(fitted(name, True))
    model.is_categorical_ = mask
    assert_predicts_as_upstream(model)


@pytest.mark.parametrize("name", BOOSTERS)
def test_a_boosters_encoder_keeps_its_own_names(name):
    model = copy.copy(fitted(name, True))
    model.feature_names_in_ = model.feature_names_in_[::-1]
    assert_predicts_as_upstream(model, [FRAME, FRAME[["c", "b", "a"]], FRAME[["c", "b", "a"]][:3]])


@pytest.mark.parametrize("name", BOOSTERS)
def test_a_booster_without_its_width_or_names(name):
    model = copy.copy(fitted(name, False))
    del model.n_features_in_, model.feature_names_in_
    assert_predicts_as_upstream(model, [FRAME.to_numpy(), FRAME[:3].to_numpy().tolist()])


def test_a_float32_baseline_is_left_to_upstream():
    model = copy.copy(fitted("HistGradientBoostingRegressor", False))
    model._baseline_prediction = model._baseline_prediction.astype(np.float32)
    assert_predicts_as_upstream(model, mode=Mode("auto"))
