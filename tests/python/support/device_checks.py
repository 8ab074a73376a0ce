"""One check of each device operation, at any size. Each runs in a mode, and asserts its result."""

import contextlib
import logging
import re
import types

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster as upstream_cluster
from sklearn import ensemble as upstream_ensemble
from sklearn import neighbors as upstream_neighbors
from sklearn.metrics import pairwise_distances

from run_modes import CPU
from sklearnpatch import cluster, ensemble, neighbors
from sklearnpatch.tree import DecisionTreeClassifier

COUNTS = re.compile(
    r"(?P<waits>\d+) waits \((?P<staging_waits>\d+) for a staging buffer\), "
    r"sent (?P<sent>\d+) bytes, fetched (?P<fetched>\d+) bytes, (?P<launches>\d+) launches"
)


@contextlib.contextmanager
def device_counts():
    """Yield the sums of the DEBUG log's counts, over the device calls in the block."""
    counts = types.SimpleNamespace(calls=0, **dict.fromkeys(COUNTS.groupindex, 0))

    class Adder(logging.Handler):
        def emit(self, record):
            if found := COUNTS.search(record.getMessage()):
                counts.calls += 1
                for name, value in found.groupdict().items():
                    vars(counts)[name] += int(value)

    logger, adder = logging.getLogger("sklearnpatch"), Adder()
    level = logger.level
    logger.setLevel(logging.DEBUG)
    logger.addHandler(adder)
    try:
        yield counts
    finally:
        logger.removeHandler(adder)
        logger.setLevel(level)
    assert counts.calls, "nothing ran on a device"


def table(rows, columns):
    """Overlapping groups, and each row's group."""
    random = np.random.default_rng(0)
    groups = random.integers(5, size=rows)
    return random.normal(size=(5, columns))[groups] + random.normal(size=(rows, columns)), groups


def check_kmeans(mode, rows, columns, k=35, init="k-means++"):
    X, _ = table(rows, columns)
    parameters = {"n_clusters": k, "init": init, "n_init": 1, "max_iter": 2, "random_state": 0}
    with mode.active():
        ours = cluster.KMeans(**parameters).fit(X)
    expected = upstream_cluster.KMeans(**parameters).fit(X)
    assert_array_equal(ours.labels_, expected.labels_)
    assert_allclose(ours.cluster_centers_, expected.cluster_centers_, atol=1e-12)


def check_kmeans_ties(mode, rows):
    """Weighted float32 rows, many of which are equally near two centres."""
    X = np.tile(np.arange(10, dtype=np.float32), (3, rows // 10)).T
    weights = 1 + np.arange(len(X)) % 3
    fits = []
    for each in (mode, CPU):
        with each.active():
            fits.append(cluster.KMeans(3, max_iter=1, random_state=1).fit(X, sample_weight=weights))
    assert_array_equal(fits[0].labels_, fits[1].labels_)
    assert fits[0].inertia_ == fits[1].inertia_


def check_dbscan(mode, rows, columns, **metric):
    X, _ = table(rows, columns)
    distances = pairwise_distances(X[:31], X, **metric)
    eps = 1.001 * np.median(np.sort(distances)[:, 4])
    with mode.active():
        ours = cluster.DBSCAN(eps, **metric).fit(X)
    expected = upstream_cluster.DBSCAN(eps, algorithm="kd_tree", **metric).fit(X)
    assert 0 < len(expected.core_sample_indices_) < rows
    assert_array_equal(ours.core_sample_indices_, expected.core_sample_indices_)
    assert_array_equal(ours.labels_, expected.labels_)


def check_dbscan_ties(mode, rows, columns, weighted=False, **parameters):
    """Rows on a line, with repeats and gaps, whose neighbours lie at exactly eps."""
    random = np.random.default_rng(0)
    X = np.ones((rows, columns), np.float32)
    X[:, -1] = random.integers(rows, size=rows)
    weights = random.normal(1, 1, rows) if weighted else None
    models = []
    for each in (mode, CPU):
        with each.active():
            model = cluster.DBSCAN(**{"eps": 1, "min_samples": 4, **parameters})
            models.append(model.fit(X, sample_weight=weights))
    ours, expected = models
    assert 0 < len(expected.core_sample_indices_) < rows
    assert_array_equal(ours.core_sample_indices_, expected.core_sample_indices_)
    assert_array_equal(ours.labels_, expected.labels_)


def check_neighbors(mode, rows, columns, queries=70, **metric):
    X, Q = np.split(table(rows + queries, columns)[0], [rows])
    with mode.active():
        ours = neighbors.NearestNeighbors(**metric).fit(X).kneighbors(Q)
    expected = (
        upstream_neighbors.NearestNeighbors(algorithm="kd_tree", **metric).fit(X).kneighbors(Q)
    )
    assert_array_equal(ours[1], expected[1])


def check_radius_neighbors(mode, rows, columns, queries=70):
    X, Q = np.split(table(rows + queries, columns)[0], [rows])
    distances = pairwise_distances(Q, X)
    radius = 1.001 * np.quantile(distances, 0.1)
    with mode.active():
        graph = neighbors.NearestNeighbors(radius=radius).fit(X).radius_neighbors_graph(Q)
    assert_array_equal(graph.toarray(), distances <= radius)


def check_forest(mode, rows, columns, apply_mode=None, **parameters):
    X, y = table(rows, columns)
    parameters = {"n_estimators": 2, "random_state": 0, **parameters}
    with mode.active():
        ours = ensemble.RandomForestClassifier(**parameters).fit(X, y)
    with (apply_mode or mode).active():
        leaves = ours.apply(X)
    expected = upstream_ensemble.RandomForestClassifier(**parameters).fit(X, y)
    for tree, upstream_tree in zip(ours, expected, strict=True):
        assert_array_equal(tree.tree_.threshold, upstream_tree.tree_.threshold)
    assert_array_equal(leaves, expected.apply(X))


def check_prediction(mode, rows, kind, method):
    """The models are fitted on the CPU. Histogram boosting has float64 splits, and categories."""
    X, groups = table(rows, 35)
    X[:, 1] = 3 * groups
    X[::9, :2] = np.nan
    model = {
        "tree": DecisionTreeClassifier(max_depth=3),
        "forest": ensemble.RandomForestClassifier(3, max_depth=3),
        "boosting": ensemble.HistGradientBoostingClassifier(
            max_iter=2, min_samples_leaf=5, categorical_features=[1]
        ),
    }[kind]
    with CPU.active():
        model.set_params(random_state=0).fit(X, groups % 3)
        expected = getattr(model, method)(X)
    with mode.active():
        assert_array_equal(getattr(model, method)(X), expected)


def check_categorical_trees(mode, rows, kind):
    """Prediction by bitset, or by hash for extra trees. It needs scikit-learn 1.10."""
    X, y = table(rows, 3)
    X[:, 1:] = np.rint(8 * X[:, 1:])
    X[::9, 1] = np.nan
    parameters = {"max_depth": 4, "categorical_features": [1, 2], "random_state": 0}
    fitted = getattr(upstream_ensemble, kind)(1, **parameters).fit(X[::2], y[::2])
    ours = getattr(ensemble, kind)()
    vars(ours).update(vars(fitted))
    with mode.active():
        leaves = ours.apply(X)
    assert_array_equal(leaves, fitted.apply(X))


def check_boosting_loss(mode, rows, loss):
    """The log loss has three classes, whose trees are grown together."""
    X, groups = table(rows, 2)
    kind = "Classifier" if loss == "log_loss" else "Regressor"
    scores = []
    for each in (mode, CPU):
        model = getattr(ensemble, f"HistGradientBoosting{kind}")(
            loss=loss, max_iter=1, max_leaf_nodes=4, max_bins=8, early_stopping=True, random_state=0
        )
        with each.active():
            scores.append(model.fit(X, groups % 3).validation_score_)
    assert_array_equal(*scores)


def check_boosting(mode, rows, columns, **parameters):
    """With NaN, categories, validation rows, and weights of both signs and many sizes."""
    X, groups = table(rows, columns)
    random = np.random.default_rng(1)
    y = X[:, -1] + groups % 2 + random.normal(size=rows)
    X[:, 0] = groups
    X[random.random(X.shape) < 0.05] = np.nan
    weights = 10 ** random.uniform(-3, 3, rows) - 0.01
    parameters = {
        "max_iter": 2,
        "max_leaf_nodes": 6,
        "early_stopping": True,
        "categorical_features": [0],
        "random_state": 0,
        **parameters,
    }
    models = []
    for each in (mode, CPU):
        with each.active():
            model = ensemble.HistGradientBoostingRegressor(**parameters)
            models.append(model.fit(X, y, sample_weight=weights))
    ours, expected = models
    assert_array_equal(ours.validation_score_, expected.validation_score_)
    for (tree,), (host_tree,) in zip(ours._predictors, expected._predictors, strict=True):
        assert len(tree.nodes) > 3
        assert tree.nodes.tobytes() == host_tree.nodes.tobytes()
