"""On awkward problems, classifiers are sklearn's trees, and every other split is a best one."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tree_cases as cases
from awkward_data import SEEDS, examples
from run_modes import CPU, each_target
from sklearnpatch import ensemble
from tree_cases import (
    assert_same_trees,
    assert_same_trees_in_every_mode,
    awkward_targets,
    awkward_weights,
    pick,
)

# Before 1.9, X with NaN falls back to scikit-learn.
KINDS = st.sampled_from([k for k in cases.FEATURE_KINDS if k != "missing" or not cases.BEFORE_1_9])
ROWS = st.sampled_from([2, 5, 31, 32, 33, 100, 400, 1500, 4000])
CLASSIFIERS = st.sampled_from(["RandomForest", "ExtraTrees", "DecisionTree"])

pytestmark = pytest.mark.filterwarnings("ignore:The number of unique classes")


@each_target
@examples(150)
@given(SEEDS, CLASSIFIERS, KINDS, ROWS)
def test_classifiers_match_upstream_node_for_node(mode, seed, name, kind, rows):
    random = np.random.default_rng(seed)
    columns = pick(random, 1, 3, 8, 20, 150 if rows <= 400 else 5)
    classes, outputs = pick(random, 2, 2, 3, 7, 40), pick(random, 1, 1, 1, 2)
    X, signal = cases.features(random, kind, rows, columns)
    y = cases.labels(random, signal, classes, outputs)
    weights = pick(random, None, cases.integer_weights(random, rows))
    if cases.BEFORE_1_9 and weights is not None and rows <= 5:
        weights += 1  # Its bootstrap ignores weights, and a tree that has none is left to sklearn.
    parameters = cases.classifier_parameters(random, seed)
    if outputs == 1 and len(set(y)) == 2:
        parameters["monotonic_cst"] = pick(random, None, random.integers(-1, 2, columns))
    with mode.active():
        models = cases.fit_both(f"{name}Classifier", X, y, weights, n_estimators=3, **parameters)
    assert_same_trees(*models)


@each_target
@examples(60)
@given(SEEDS, st.sampled_from(["squared_error", "poisson", "gini", "entropy"]), KINDS, ROWS)
def test_every_split_is_a_best_one(mode, seed, criterion, kind, rows):
    random = np.random.default_rng(seed)
    X, signal = cases.features(random, kind, rows, pick(random, 1, 3, 6))
    with mode.active():
        cases.assert_splits_are_best(random, criterion, X, signal, X)


@examples(25)
@given(SEEDS, st.sampled_from(["squared_error", "poisson", "gini", "entropy"]), KINDS)
def test_one_model_on_any_threads_instruction_set_and_device(seed, criterion, kind):
    random = np.random.default_rng(seed)
    rows = pick(random, 20, 300, 6000)
    X, signal = cases.features(random, kind, rows, pick(random, 2, 12))
    weights = awkward_weights(random, rows)
    if criterion in ("gini", "entropy"):
        estimator, y = ensemble.RandomForestClassifier, cases.labels(random, signal, 5)
    else:
        estimator, y = ensemble.RandomForestRegressor, awkward_targets(random, criterion, signal)
    parameters = cases.forest_parameters(random, seed, criterion)
    assert_same_trees_in_every_mode(lambda: estimator(**parameters).fit(X, np.squeeze(y), weights))


@examples(30)
@given(SEEDS, st.sampled_from(["RandomForest", "ExtraTrees"]), st.sampled_from([None, 20]))
def test_regressors_follow_their_monotonic_constraints(seed, name, leaves):
    random = np.random.default_rng(seed)
    X = random.normal(size=(400, 3))
    y = np.sin(3 * X[:, 0]) + X[:, 0] - X[:, 1] + random.normal(size=400)
    ours = getattr(ensemble, f"{name}Regressor")
    with CPU.active():
        model = ours(3, monotonic_cst=[1, -1, 0], max_leaf_nodes=leaves, random_state=seed)
        base = model.fit(X, y).predict(X)
        assert np.corrcoef(base, y)[0, 1] > 0.4
        for step in ([0.3, 0, 0], [0, -0.3, 0]):
            assert (model.predict(X + step) >= base).all()
