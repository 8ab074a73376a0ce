"""Awkward training sets and parameters for trees, and the checks that their tests share."""

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.datasets import make_classification

import sklearnpatch.ensemble
import sklearnpatch.tree
from run_modes import CPU, every_mode, small_buffers
from sklearnpatch._sklearn.release import RELEASE

FEATURE_KINDS = ["continuous", "integers", "close", "rare", "missing", "heavy tails", "constants"]
NODE_FIELDS = (
    *("max_depth", "children_left", "children_right", "feature", "threshold"),
    *("n_node_samples", "weighted_n_node_samples", "impurity", "value"),
)

BEFORE_1_9, BEFORE_1_10 = RELEASE < (1, 9), RELEASE < (1, 10)
needs_categories = pytest.mark.skipif(BEFORE_1_10, reason="trees take categories from 1.10")


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def both_classes(name):
    """Return our class of this name, and scikit-learn's."""
    module = "tree" if name.startswith("Decision") else "ensemble"
    return [getattr(getattr(package, module), name) for package in (sklearnpatch, sklearn)]


def fit_both(name, X, y, weights=None, n_estimators=5, **parameters):
    trees = {} if name.startswith("Decision") else {"n_estimators": n_estimators}
    parameters = {"random_state": 0, **trees, **parameters}
    return [kind(**parameters).fit(X, y, weights) for kind in both_classes(name)]


def classification_data(rows=600, classes=3, **others):
    return make_classification(
        rows, 12, n_informative=8, n_classes=classes, flip_y=0.1, random_state=0, **others
    )


def features(random, kind, rows, columns):
    """Return X, and a signal that depends on its first and last columns."""
    X = random.normal(size=(rows, columns))
    signal = X[:, 0] + np.abs(X[:, -1])
    if kind == "integers":
        X = np.round(X * pick(random, 0.5, 2, 30))
    elif kind == "close":
        X *= pick(random, 1e-7, 1e-6, 1e-4)
    elif kind == "rare":
        X[:, ::2] = X[:, ::2] > 1.5
    elif kind == "missing":
        X = pick(random, X, np.round(X))
        X[random.random(X.shape) < pick(random, 0.01, 0.3, 0.9)] = np.nan
    elif kind == "heavy tails":
        X = np.sinh(8 * X)
    elif kind == "constants":
        X[:, 1:-1] = 3
    return X.astype(np.float32), signal


def labels(random, signal, classes, outputs=1):
    noise = random.normal(size=(len(signal), outputs)) * pick(random, 0.1, 1, 5)
    y = (np.abs(signal[:, None] * classes / 2 + noise) % classes).astype(int)
    return y[:, 0] if outputs == 1 else y


def limits(random):
    return {
        "min_samples_leaf": pick(random, 1, 1, 2, 7, 0.02),
        "min_samples_split": pick(random, 2, 2, 9, 0.05),
        "max_leaf_nodes": pick(random, None, None, 5, 40),
        "max_depth": pick(random, None, None, 4),
        "min_weight_fraction_leaf": pick(random, 0, 0, 0, 0.05),
    }


def classifier_parameters(random, seed):
    return limits(random) | {
        "criterion": pick(random, "gini", "gini", "entropy"),
        "max_features": pick(random, "sqrt", None, 1),
        "min_impurity_decrease": pick(random, 0, 0, 0, 0.003),
        "ccp_alpha": pick(random, 0, 0, 0, 0.002),
        "random_state": seed,
    }


def forest_parameters(random, seed, criterion):
    return limits(random) | {
        "n_estimators": pick(random, 1, 3),
        "bootstrap": pick(random, False, True),
        "criterion": criterion,
        "random_state": seed,
    }


def trees_of(model):
    return [tree.tree_ for tree in np.ravel(getattr(model, "estimators_", [model]))]


def assert_same_trees(model, expected):
    for tree, other in zip(trees_of(model), trees_of(expected), strict=True):
        for field in NODE_FIELDS:
            assert_array_equal(getattr(tree, field), getattr(other, field), err_msg=field)
        nodes, other_nodes = (structure.__getstate__()["nodes"] for structure in (tree, other))
        # A regressor's leaves do not keep the splits that best-first growth found but did not make.
        compared = (tree.feature >= 0) | is_classifier(model)
        for field in nodes.dtype.names:
            assert_array_equal(nodes[field][compared], other_nodes[field][compared], err_msg=field)


def assert_same_trees_in_every_mode(fit):
    with CPU.active():
        expected = fit()
    for mode in (*every_mode(), small_buffers(300_000)):
        with mode.active():
            assert_same_trees(fit(), expected)


def node_rows(tree, X, weights):
    """Yield each node with the rows of positive weight that reach it."""
    pending = [(0, np.flatnonzero(weights))]
    while pending:
        node, rows = pending.pop()
        yield node, rows
        if tree.feature[node] >= 0:
            values = X[rows, tree.feature[node]].astype(np.float64)
            missing_left = bool(tree.missing_go_to_left[node])
            left = np.where(np.isnan(values), missing_left, values <= tree.threshold[node])
            pending += [(tree.children_left[node], rows[left])]
            pending += [(tree.children_right[node], rows[~left])]


def side_scores(criterion, sums, weights):
    """Minus each side's weighted impurity, up to a constant. `sums` has a column per output."""
    if criterion in ("gini", "squared_error"):
        return (sums**2).sum(axis=-1) / weights
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = sums * np.log(sums / weights[..., None])
    return np.where(sums > 0, terms, -np.inf if criterion == "poisson" else 0).sum(axis=-1)


def best_score(criterion, X, weighted_y, weights, min_rows=1):
    """Try every split of every column, with missing values on each side."""
    best, count = -np.inf, len(X)
    sizes = np.arange(1, count)
    for column in X.T:
        for missing in (np.inf, -np.inf):
            values = np.where(np.isnan(column), np.float32(missing), column)
            order = np.argsort(values)
            values, sums, w = values[order], weighted_y[order], weights[order]
            scores = side_scores(criterion, sums.cumsum(0)[:-1], w.cumsum()[:-1])
            scores += side_scores(criterion, sums[::-1].cumsum(0)[-2::-1], w[::-1].cumsum()[-2::-1])
            allowed = values[1:] > values[:-1] + np.float32(1e-7)
            allowed &= np.minimum(sizes, count - sizes) >= min_rows
            best = scores[allowed].max(initial=best)
    return best


def integer_weights(random, rows):
    """Some are zero, but never all."""
    return random.integers(0, 4, rows) + (np.arange(rows) == 0)


def awkward_weights(random, rows):
    counts = integer_weights(random, rows)
    spread = 10 ** random.uniform(-4, 4, rows)
    return pick(
        random, np.ones(rows), counts, counts * 2.0**40, random.random(rows), spread * 1e-30
    )


def awkward_targets(random, criterion, signal, outputs=None):
    outputs = outputs or pick(random, 1, 1, 3)
    noisy = signal[:, None] + random.normal(size=(len(signal), outputs)) * pick(random, 0.01, 1, 9)
    if criterion == "poisson":
        y = random.poisson(np.abs(noisy) * pick(random, 0.2, 3, 1000)).astype(float)
        y[0] += 1
        return y
    return pick(random, noisy, np.round(noisy), noisy + 1e9, noisy**7, noisy * 1e30)


def check_node(structure, node, criterion, X, y, weights, min_rows):
    """Assert that a node has the statistics of its rows, and a best split of them."""
    total = weights.sum()
    mean = y[0] + weights @ (y - y[0]) / total
    assert structure.n_node_samples[node] == len(X)
    assert_allclose(structure.weighted_n_node_samples[node], total, rtol=1e-12)
    assert_allclose(structure.value[node].ravel(), mean, rtol=0, atol=1e-12 * np.abs(y).max())
    if criterion == "squared_error":
        y = y - y[0]
        y = y - weights @ y / total
        assert_allclose(structure.impurity[node], (weights @ y**2).mean() / total, rtol=1e-9)
    weighted_y = y * weights[:, None]
    best = best_score(criterion, X, weighted_y, weights, min_rows)
    if structure.feature[node] < 0:
        assert best == -np.inf or not 1e-9 < structure.impurity[node] < np.inf
        return
    values = X[:, structure.feature[node]].astype(np.float64)
    missing_left = bool(structure.missing_go_to_left[node])
    left = np.where(np.isnan(values), missing_left, values <= structure.threshold[node])
    found = sum(
        side_scores(criterion, weighted_y[side].sum(0), weights[side].sum())
        for side in (left, ~left)
    )
    size = (weighted_y * y).sum() if criterion == "squared_error" else 20 * weighted_y.sum()
    assert min(left.sum(), (~left).sum()) >= min_rows
    assert found >= best - 1e-12 * size


def assert_splits_are_best(random, criterion, X, signal, stored):
    """Fit a tree on `stored`, which equals X, with awkward targets and weights, and check it."""
    rows = len(X)
    weights, min_rows = awkward_weights(random, rows), pick(random, 1, 1, 4)
    if criterion == "poisson":
        # scikit-learn's limit on a side's sum is absolute, and the oracle's is zero.
        weights = weights / weights[weights > 0].min()
    if criterion in ("gini", "entropy"):
        estimator, y = (
            sklearnpatch.tree.DecisionTreeClassifier,
            labels(random, signal, pick(random, 2, 9)),
        )
        columns = (y[:, None] == np.unique(y)).astype(float)
    else:
        estimator, y = (
            sklearnpatch.tree.DecisionTreeRegressor,
            awkward_targets(random, criterion, signal),
        )
        columns = y
    model = estimator(
        criterion=criterion, min_samples_leaf=min_rows, random_state=int(random.integers(2**31))
    )
    structure = model.fit(stored, y, weights).tree_
    for node, own in node_rows(structure, X, weights):
        if len(own) > rows / 20 or node % 16 == 0:
            check_node(
                structure, node, criterion, X[own], columns[own], weights[own] * 1.0, min_rows
            )
