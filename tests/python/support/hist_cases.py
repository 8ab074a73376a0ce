"""Problems for histogram boosting, and comparisons of the models that it fits."""

import functools

import numpy as np
import polars as pl
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import ThreadpoolController

import tree_cases
from sklearnpatch import ensemble
from tree_cases import pick

REGRESSION_LOSSES = ["squared_error", "absolute_error", "quantile", "poisson", "gamma"]

needs_polars_categories = pytest.mark.skipif(
    tree_cases.BEFORE_1_9 and not hasattr(pl.DataFrame, "__dataframe__"),
    reason="this scikit-learn finds categories through a protocol that this polars has dropped",
)


def both_classes(kind):
    name = f"HistGradientBoosting{kind}"
    return getattr(ensemble, name), getattr(sklearn.ensemble, name)


@functools.cache
def _thread_pools():
    return ThreadpoolController()


def fit(model, X, y, **arguments):
    """scikit-learn gets one thread, because its OpenMP loops are very slow on a busy machine."""
    if type(model).__module__.startswith("sklearnpatch"):
        return model.fit(X, y, **arguments)
    with _thread_pools().limit(limits=1):
        return model.fit(X, y, **arguments)


def fit_both(kind, X, y, arguments=None, **parameters):
    parameters = {"max_iter": 8, "random_state": 0} | parameters
    return [fit(cls(**parameters), X, y, **arguments or {}) for cls in both_classes(kind)]


def table(rows=1500, columns=11, seed=0):
    """Return X and a positive target."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    signal = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, -1] + 0.3 * random.normal(size=rows)
    return X, np.exp(signal / 3)


def classes_of(y, count):
    return np.searchsorted(np.quantile(y, np.arange(1, count) / count), y)


def random_problem(random, kind, rows):
    """Return the estimator's kind, X, y, the weights and the parameters."""
    columns = pick(random, 1, 3, 8, 9, 37, 70 if rows <= 400 else 5)
    X, signal = tree_cases.features(random, kind, rows, columns)
    X = X.astype(pick(random, np.float32, np.float64))
    X[0] = np.nan_to_num(X[0])  # scikit-learn fails on a column with no value at all.
    parameters = {
        "max_iter": 3,
        "learning_rate": pick(random, 0.1, 1),
        "max_leaf_nodes": pick(random, 31, 2, 7, None if rows <= 400 else 90),
        "max_depth": pick(random, None, None, 1, 4),
        "min_samples_leaf": pick(random, 20, 1, 3),
        "max_bins": pick(random, 255, 255, 2, 16, 100),
        "l2_regularization": pick(random, 0, 0, 2.5),
        "max_features": pick(random, 1.0, 1.0, 0.4),
        "interaction_cst": pick(random, None, None, "pairwise", [{0, columns - 1}]),
        "random_state": int(random.integers(1000)),
    }
    loss, classes = pick(random, *REGRESSION_LOSSES, "log_loss", "log_loss"), pick(random, 2, 2, 5)
    if loss == "log_loss":
        y = tree_cases.labels(random, signal, classes)
    else:
        y = np.exp((signal + random.normal(size=rows)) / 3)
        parameters |= {"loss": loss, "quantile": pick(random, 0.1, 0.5, 0.77)}
    if random.random() < 0.3:
        codes = np.floor(np.abs(signal) * 9) % min(parameters["max_bins"], pick(random, 3, 40))
        X[:, -1] = np.where(np.isnan(X[:, -1]), np.nan, codes)
        # scikit-learn loses the set of a split on a feature that has a single category.
        X[:2, -1] = 0, 1
        parameters["categorical_features"] = [columns - 1]
    elif loss != "log_loss" or classes == 2:
        parameters["monotonic_cst"] = pick(random, None, random.integers(-1, 2, columns))
    weights = pick(random, None, None, random.integers(0, 4, rows), random.uniform(0.1, 9, rows))
    if weights is not None:
        weights[:2] = 1
        # scikit-learn takes a pass over the rows for each weighted edge.
        parameters["max_bins"] = min(parameters["max_bins"], 40)
    return "Classifier" if loss == "log_loss" else "Regressor", X, y, weights, parameters


def trees_of(model):
    return [tree for stage in model._predictors for tree in stage]


def assert_same_bins(model, expected):
    ours, theirs = model._bin_mapper, expected._bin_mapper
    for edges, other in zip(ours.bin_thresholds_, theirs.bin_thresholds_, strict=True):
        assert_array_equal(edges, other)
    assert_array_equal(ours.n_bins_non_missing_, theirs.n_bins_non_missing_, strict=True)


def assert_same_bytes(model, expected):
    for tree, other in zip(trees_of(model), trees_of(expected), strict=True):
        assert tree.nodes.tobytes() == other.nodes.tobytes()
        assert_array_equal(tree.raw_left_cat_bitsets, other.raw_left_cat_bitsets)
    assert_array_equal(model.train_score_, expected.train_score_)
    assert_array_equal(model.validation_score_, expected.validation_score_)


def assert_model_matches_upstream(model, expected):
    """For data without ties."""
    assert_same_bins(model, expected)
    assert vars(model).keys() == vars(expected).keys()
    for tree, other in zip(trees_of(model), trees_of(expected), strict=True):
        for field in tree.nodes.dtype.names:
            assert_allclose(tree.nodes[field], other.nodes[field], 1e-6, 1e-9, err_msg=field)
        assert_array_equal(tree.raw_left_cat_bitsets, other.raw_left_cat_bitsets, strict=True)
    assert_allclose(model.train_score_, expected.train_score_, rtol=1e-9)
    assert_allclose(model.validation_score_, expected.validation_score_, rtol=1e-9)


def _rule(tree, node):
    left = tree.raw_left_cat_bitsets[node["bitset_idx"]].tobytes() if node["is_categorical"] else 0
    return node["feature_idx"], node["num_threshold"], node["missing_go_to_left"], left


def _differs_by_ties(tree, other, tolerance):
    """Assert that two trees on the same gradients differ only by ties; return whether they do."""
    pending, split_alone, rules_differ = [(0, 0)], ([0], [0]), False
    while pending:
        ours, theirs = pending.pop()
        a, b = tree.nodes[ours], other.nodes[theirs]
        assert a["count"] == b["count"]
        # A node is not searched if it was made by the last split.
        if not (a["is_leaf"] or b["is_leaf"]) or min(a["gain"], b["gain"]) >= 0:
            assert abs(a["gain"] - b["gain"]) <= tolerance
        if a["is_leaf"] != b["is_leaf"]:
            split_alone[a["is_leaf"]].append((b if a["is_leaf"] else a)["gain"])
        elif not a["is_leaf"] and _rule(tree, a) != _rule(other, b):
            rules_differ = True
        elif not a["is_leaf"]:
            pending += [(a["left"], b["left"]), (a["right"], b["right"])]
    if rules_differ:
        return True
    assert abs(min(split_alone[0][1:] or [0]) - min(split_alone[1][1:] or [0])) <= tolerance
    if sum(map(len, split_alone)) == 2:
        assert_allclose(tree.nodes["value"], other.nodes["value"], rtol=1e-6, atol=1e-9)
    return sum(map(len, split_alone)) > 2


def assert_splits_match_upstream(model, expected):
    """Each split is scikit-learn's, or tied with it. After a tie, the gradients differ."""
    assert_same_bins(model, expected)
    for tree, other in zip(trees_of(model), trees_of(expected), strict=True):
        if _differs_by_ties(tree, other, 1e-8 * max(other.nodes["gain"].max(), 1e-5)):
            break
