"""Trees with criterion="absolute_error", against its definition and scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import tree_cases as cases
from awkward_data import SEEDS, examples
from run_modes import ON_DEVICE
from sklearnpatch import OffloadError, ensemble, tree
from sklearnpatch._sklearn.release import RELEASE
from tree_cases import assert_same_trees, pick

pytestmark = pytest.mark.usefixtures("on_cpu")
KINDS = st.sampled_from([k for k in cases.FEATURE_KINDS if k != "missing" or not cases.BEFORE_1_9])


def error_about(y, weights, centres):
    return (weights[:, None] * np.abs(y - centres)).sum()


def least_error(y, weights):
    """Some target is a weighted median, so every one is tried."""
    return (weights[:, None, None] * np.abs(y[:, None] - y)).sum(axis=0).min(axis=0).sum()


def split_error(y, weights, left):
    return least_error(y[left], weights[left]) + least_error(y[~left], weights[~left])


def least_split_error(X, y, weights, min_rows):
    errors = [np.inf]
    for column in X.T:
        for missing in {np.inf, -np.inf if np.isnan(column).any() else np.inf}:
            values = np.where(np.isnan(column), np.float32(missing), column)
            distinct = np.unique(values)
            for threshold in distinct[:-1][distinct[1:] > distinct[:-1] + np.float32(1e-7)]:
                left = values <= threshold
                if min(left.sum(), (~left).sum()) >= min_rows:
                    errors.append(split_error(y, weights, left))
    return min(errors)


@examples(80)
@given(SEEDS, KINDS, st.sampled_from([2, 3, 9, 45]))
def test_values_are_medians_and_splits_are_best(seed, kind, rows):
    random = np.random.default_rng(seed)
    X, signal = cases.features(random, kind, rows, pick(random, 1, 3))
    y = cases.awkward_targets(random, "absolute_error", signal)
    weights, min_rows = cases.awkward_weights(random, rows) * 1.0, pick(random, 1, 1, 3)
    stored = X if kind == "missing" else pick(random, X, sparse.csc_array(X))
    model = tree.DecisionTreeRegressor(criterion="absolute_error", min_samples_leaf=min_rows)
    structure = model.set_params(random_state=seed).fit(stored, y, weights).tree_
    for node, own in cases.node_rows(structure, X, weights):
        targets, w = y[own], weights[own]
        error = least_error(targets, w)
        slack = 1e-12 * error + 1e-15 * w.sum() * np.abs(targets).max()
        assert error_about(targets, w, structure.value[node].ravel()) <= error + slack
        assert_allclose(structure.impurity[node] * w.sum() * y.shape[1], error, atol=slack)
        best = least_split_error(X[own], targets, w, min_rows)
        if structure.feature[node] < 0:
            assert best == np.inf or structure.impurity[node] < 1e-9
            continue
        values = X[own, structure.feature[node]].astype(np.float64)
        missing_left = bool(structure.missing_go_to_left[node])
        left = np.where(np.isnan(values), missing_left, values <= structure.threshold[node])
        assert split_error(targets, w, left) <= best + slack


@pytest.mark.skipif(RELEASE < (1, 8), reason="scikit-learn then misses some best weighted splits")
@examples(60)
@given(SEEDS, st.sampled_from(["DecisionTree", "RandomForest", "ExtraTrees"]), KINDS)
def test_errors_of_whole_numbers_are_upstreams(seed, name, kind):
    """Equal splits are common, and rounding orders scikit-learn's, so only stumps are compared."""
    random = np.random.default_rng(seed)
    X, signal = cases.features(random, kind, pick(random, 10, 200, 900), 5)
    y = np.round(20 * signal + random.normal(size=len(X)))
    options = {
        "criterion": "absolute_error",
        "max_depth": 1,
        "max_features": 3,
        "min_samples_leaf": pick(random, 1, 4),
        "min_impurity_decrease": pick(random, 0, 0.51),
        "monotonic_cst": None if kind == "missing" else pick(random, None, [1, 0, -1, 1, -1]),
    }
    weights = pick(random, None, random.integers(1, 4, len(X)))
    models = cases.fit_both(f"{name}Regressor", X, y, weights, random_state=seed, **options)
    for own, other in zip(*map(cases.trees_of, models), strict=True):
        assert own.node_count == other.node_count
        assert own.value[0] == other.value[0]
        errors = [t.impurity * t.weighted_n_node_samples for t in (own, other)]
        assert_allclose(*([each[0], each[1:].sum()] for each in errors), rtol=1e-12)


def test_a_forest_follows_its_monotonic_constraints():
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 2))
    y = np.sin(3 * X[:, 0]) + X[:, 0] - X[:, 1] + random.normal(size=300)
    model = ensemble.RandomForestRegressor(5, criterion="absolute_error", monotonic_cst=[1, -1])
    base = model.set_params(random_state=0).fit(X, y).predict(X)
    assert np.corrcoef(base, y)[0, 1] > 0.6
    for step in ([0.3, 0], [0, -0.3]):
        assert (model.predict(X + step) >= base).all()


def test_a_median_between_equal_halves_is_their_midpoint():
    X, y = np.zeros((6, 1)), np.array([9.0, 1, 2, 4, 0, 7])
    model = tree.DecisionTreeRegressor(criterion="absolute_error")
    for weight in (1, 0.1):
        assert model.fit(X, y, np.full(6, weight)).predict(X[:1]) == 3


def test_threads_change_nothing():
    X, signal = cases.features(np.random.default_rng(0), "continuous", 9000, 3)
    forests = (
        ensemble.RandomForestRegressor(1, criterion="absolute_error", n_jobs=jobs, random_state=0)
        for jobs in (1, 3)
    )
    assert_same_trees(*(forest.fit(X, signal) for forest in forests))


def test_a_device_refuses_it():
    model = tree.DecisionTreeRegressor(criterion="absolute_error")
    with ON_DEVICE.active(), pytest.raises(OffloadError, match="absolute error runs only on cpu"):
        model.fit([[0.0], [1.0]], [0, 1])
