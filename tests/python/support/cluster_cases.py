"""Rows and comparisons for the tests of fits on Dask and on Spark."""

import pickle
import time

import numpy as np
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from run_modes import CPU
from sklearnpatch import ensemble
from sklearnpatch.cluster import KMeans

REGRESSOR = HistGradientBoostingRegressor(max_iter=5, max_bins=40, random_state=0)
CLASSIFIER = HistGradientBoostingClassifier(max_iter=3, max_bins=40, random_state=0)
STOPPING = {"early_stopping": True, "max_iter": 500, "learning_rate": 0.7, "n_iter_no_change": 2}


def like(model, **changes):
    return clone(model).set_params(**changes)


def table(rows=3000, columns=6, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(rows, columns))
    y = X[:, 0] * X[:, 1] + np.sin(3 * X[:, 2]) + generator.normal(size=rows) / 3
    return X, y


def on_one_machine(model, X, y=None, sample_weight=None, **arguments):
    kind = getattr(ensemble, type(model).__name__, KMeans)
    with CPU.active():
        return kind(**clone(model).get_params(deep=False)).fit(X, y, sample_weight, **arguments)


def assert_same_boosting(model, expected):
    assert model.n_iter_ == expected.n_iter_
    # scikit-learn's scoring leaves this method on the instance.
    assert vars(model).keys() ^ vars(expected).keys() <= {"_raw_predict"}
    for ours, theirs in zip(model._predictors, expected._predictors, strict=True):
        for tree, other in zip(ours, theirs, strict=True):
            assert tree.nodes.tobytes() == other.nodes.tobytes()
            assert_array_equal(tree.raw_left_cat_bitsets, other.raw_left_cat_bitsets)
            assert_array_equal(tree.binned_left_cat_bitsets, other.binned_left_cat_bitsets)
    for name in ("_baseline_prediction", "train_score_", "validation_score_"):
        assert_array_equal(getattr(model, name), getattr(expected, name), strict=True)
    edges = (m._bin_mapper.bin_thresholds_ for m in (model, expected))
    for ours, theirs in zip(*edges, strict=True):
        assert_array_equal(ours, theirs)
    states = [m._feature_subsample_rng.bit_generator.state for m in (model, expected)]
    assert states[0] == states[1]
    if not callable(model.scoring):
        pickle.dumps(model)


def assert_same_kmeans(model, expected):
    assert vars(model).keys() == vars(expected).keys()
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_, strict=True)
    assert_array_equal(model.labels_, expected.labels_, strict=True)
    assert (model.inertia_, model.n_iter_) == (expected.inertia_, expected.n_iter_)


def assert_same_forest(model, expected):
    assert vars(model).keys() == vars(expected).keys()
    for ours, theirs in zip(model.estimators_, expected.estimators_, strict=True):
        assert ours.random_state == theirs.random_state
        for name in ("feature", "threshold", "children_left", "value", "n_node_samples"):
            assert_array_equal(getattr(ours.tree_, name), getattr(theirs.tree_, name))


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
