"""HDBSCAN, against the float64 definition of its spanning tree and against scikit-learn."""

import pickle

import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from sklearn.cluster._hdbscan._tree import (
    _condense_tree,
    _do_labelling,
    labelling_at_cut,
    tree_to_labels,
)
from sklearn.metrics import adjusted_rand_score

import awkward_data
from awkward_data import SEEDS, examples, grid, low_rank
from distance_cases import (
    METRICS,
    SPARSE_METRICS,
    blobs,
    distances,
    problems,
    rows_for,
    symmetric_graph,
)
from run_modes import ON_DEVICE, every_mode
from sklearnpatch import OffloadError, cluster, config_context, patch_sklearn, profile
from sparse_cases import KINDS, dense_rows, snapshot
from tree_cases import pick

pytestmark = pytest.mark.usefixtures("on_cpu")


def fit(X, kind=cluster.HDBSCAN, **parameters):
    return kind(**{"copy": True} | parameters).fit(X)


def upstream(X, **parameters):
    return fit(X, sklearn.cluster.HDBSCAN, **parameters)


def assert_links(model, D, min_samples, alpha=1.0, atol=0.0):
    """Every pair of rows merges at the height at which single linkage merges it."""
    cores = np.sort(D)[:, min_samples - 1]
    reachability = np.maximum(D / alpha, np.maximum.outer(cores, cores))
    expected = hierarchy.linkage(reachability[np.triu_indices(len(D), 1)], "single")
    found = np.array(model._single_linkage_tree_.tolist())
    assert_allclose(found[:, 2], expected[:, 2], 1e-13, atol)
    assert_allclose(hierarchy.cophenet(found), hierarchy.cophenet(expected), 1e-13, atol)


@examples(400)
@given(problems(), st.sampled_from([1, 2, 5, 12, 40]), st.sampled_from([1, 1, 0.6, 2.5]))
def test_the_tree_is_the_true_one(problem, min_samples, alpha):
    X = problem.make()
    min_samples, alpha = min(min_samples, len(X)), 1 if problem.metric == "cosine" else alpha
    model = fit(
        X,
        min_samples=min_samples,
        alpha=alpha,
        metric=problem.metric,
        metric_params=problem.parameters,
    )
    assert_links(
        model, problem.distances(X), min_samples, alpha, 1e-15 * (problem.metric == "cosine")
    )


@examples(80)
@given(SEEDS, st.sampled_from(KINDS), st.sampled_from(SPARSE_METRICS))
def test_the_tree_of_sparse_rows_is_the_true_one(seed, kind, metric):
    random = np.random.default_rng(seed)
    X = dense_rows(random, kind, *pick(random, (12, 3), (70, 8), (300, 200)))
    min_samples = pick(random, 1, 3, 10)
    model = fit(sparse.csr_array(X), min_samples=min_samples, metric=metric)
    assert_links(model, distances(X, metric), min_samples, atol=1e-14 * (metric == "cosine"))


@examples(60)
@given(problems(), st.sampled_from([1, 3, 12]))
def test_the_tree_of_precomputed_distances_is_the_true_one(problem, min_samples):
    D = problem.distances(problem.make())
    D, min_samples = np.minimum(D, D.T), min(min_samples, len(D))
    given_matrix = D.copy()
    assert_links(
        fit(given_matrix, min_samples=min_samples, metric="precomputed", copy=False), D, min_samples
    )
    assert_array_equal(given_matrix, D)


def far_groups(random, rows, columns):
    """All the distances between two groups round to the same number."""
    X = random.normal(size=(rows, columns))
    X[:, 0] = 1e15 * random.integers(4, size=rows)
    return X


@pytest.mark.parametrize(
    ("make", "rows", "columns"),
    [
        (far_groups, 1500, 3),
        (far_groups, 1500, 20),
        (far_groups, 600, 60),
        (grid, 1500, 4),
        (grid, 600, 60),
        (awkward_data.blobs, 4200, 48),
        (low_rank, 4200, 48),
    ],
)
def test_searches_find_the_edges_that_a_scan_of_all_the_distances_does(make, rows, columns):
    X = make(np.random.default_rng(0), rows, columns)
    expected = fit(distances(X), metric="precomputed")._single_linkage_tree_
    assert_array_equal(fit(X, algorithm="brute")._single_linkage_tree_, expected)


TIED_TABLES = {
    "rounded": lambda random: np.round(blobs(1200, spread=8)[0]),
    "grid": lambda random: random.integers(20, size=(1200, 2)),
    "line": lambda random: random.integers(3000, size=(1200, 1)),
    "binary": lambda random: random.integers(2, size=(700, 9)),
    "counts": lambda random: random.poisson(2, size=(900, 20)),
    "far groups": lambda random: (
        random.integers(9, size=(900, 2)) + random.choice([0, 90, 4000], (900, 1))
    ),
}


@pytest.mark.parametrize("table", TIED_TABLES)
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"min_samples": 1},
        {"min_samples": 20, "alpha": 0.7},
        {"min_cluster_size": 25, "metric": "manhattan"},
        {"min_samples": 9, "metric": "chebyshev", "algorithm": "ball_tree"},
        {"min_samples": 20, "algorithm": "brute"},
    ],
    ids=str,
)
def test_tied_distances_give_scikit_learns_tree(table, parameters):
    X = TIED_TABLES[table](np.random.default_rng(0)).astype(float)
    ours, theirs = fit(X, **parameters), upstream(X, **parameters)
    for name in ("_single_linkage_tree_", "labels_", "probabilities_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)


@pytest.mark.parametrize("table", ["rounded", "counts"])
@pytest.mark.parametrize("form", ["sparse rows", "matrix", "graph"])
def test_tied_distances_in_other_forms_give_scikit_learns_tree(table, form):
    X = np.unique(TIED_TABLES[table](np.random.default_rng(0)), axis=0).astype(float)
    given_rows = {
        "sparse rows": sparse.csr_array(X),
        "matrix": distances(X),
        "graph": symmetric_graph(distances(X), 30),
    }[form]
    metric = "euclidean" if form == "sparse rows" else "precomputed"
    ours, theirs = fit(given_rows, metric=metric), upstream(given_rows, metric=metric)
    assert_array_equal(ours._single_linkage_tree_, theirs._single_linkage_tree_, strict=True)


@examples(500)
@given(problems(["euclidean"]), SEEDS)
def test_the_same_tree_gives_scikit_learns_labels_and_probabilities(problem, seed):
    random, X = np.random.default_rng(seed), problem.make()
    tree = fit(X, min_samples=(min_samples := pick(random, 1, 3)))._single_linkage_tree_
    selection = {
        "min_cluster_size": pick(random, 2, 3, 5, 20),
        "cluster_selection_method": pick(random, "eom", "eom", "leaf"),
        "allow_single_cluster": pick(random, False, True),
        "cluster_selection_epsilon": 0.0,
        "max_cluster_size": pick(random, None, None, 15),
    }
    model = fit(X, min_samples=min_samples, **selection)
    try:
        labels, probabilities = tree_to_labels(tree, *selection.values())
    except KeyError:  # It fails if one cluster is allowed, and another than the root is selected.
        assert model.labels_.max() == 0
        return
    assert_array_equal(model.labels_, labels, strict=True)
    assert_array_equal(model.probabilities_, probabilities, strict=True)
    cut, size = random.choice(tree["value"]), pick(random, 1, 2, 5)
    assert_array_equal(
        model.dbscan_clustering(cut, size), labelling_at_cut(tree, cut, size), strict=True
    )


def labels_with_epsilon(linkage, method, single, epsilon):
    """scikit-learn's own search for these clusters raises TypeError with the newest NumPy."""
    tree, root = _condense_tree(linkage, 5), len(linkage) + 1
    parents = {child: parent for parent, child, _, size in tree.tolist() if size > 1}
    births = {root: 0} | {child: value for _, child, value, size in tree.tolist() if size > 1}

    def best_below(node):
        below = [best_below(child) for child in parents if parents[child] == node]
        own, total = tree[tree["parent"] == node], sum(stability for stability, _ in below)
        stability = ((own["value"] - births[node]) * own["cluster_size"]).sum()
        if below and (method == "leaf" or total > stability or (node == root and not single)):
            return total, [cluster for _, clusters in below for cluster in clusters]
        return stability, [node]

    def climb(node):
        while node != root and 1 / births[node] < epsilon and (single or parents[node] != root):
            node = parents[node]
        return node

    selected = {climb(node) for node in best_below(root)[1]}
    numbers = {node: label for label, node in enumerate(sorted(selected))}
    return _do_labelling(tree, selected, numbers, single, epsilon)


@pytest.mark.parametrize("method", ["eom", "leaf"])
@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize("epsilon", [0.15, 0.3, 0.6, 2, 50])
def test_epsilon_merges_the_clusters_that_split_under_it(method, single, epsilon):
    X, _ = blobs(700)
    model = fit(
        X,
        cluster_selection_method=method,
        allow_single_cluster=single,
        cluster_selection_epsilon=epsilon,
    )
    assert_array_equal(
        model.labels_, labels_with_epsilon(model._single_linkage_tree_, method, single, epsilon)
    )


@pytest.mark.parametrize("metric", METRICS)
def test_without_ties_the_fit_is_scikit_learns(metric):
    X, parameters = rows_for(metric, 600)
    options = {"min_samples": 1, "min_cluster_size": 10, "store_centers": "both", "alpha": 1.3}
    ours, theirs = (
        make(X, metric=metric, metric_params=parameters, **options) for make in (fit, upstream)
    )
    assert vars(ours).keys() == vars(theirs).keys()
    assert ours.labels_.max() > 0
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    if metric != "cosine":  # Brute force numbers its clusters in an order of its own.
        assert_array_equal(ours.labels_, theirs.labels_, strict=True)
    order = [ours.labels_[theirs.labels_ == label][0] for label in range(len(theirs.medoids_))]
    assert_allclose(ours.probabilities_, theirs.probabilities_, 1e-8)
    assert_allclose(ours.centroids_[order], theirs.centroids_, 1e-8)
    assert_array_equal(ours.medoids_[order], theirs.medoids_)


@pytest.mark.parametrize(("columns", "size"), [(2, 5), (2, 25), (8, 10)])
def test_labels_differ_from_scikit_learns_no_more_than_shuffling_makes_them(columns, size):
    X, _ = blobs(1500, columns, spread=16 / columns)
    expected = upstream(X, min_cluster_size=size).labels_
    orders = [np.random.default_rng(seed).permutation(len(X)) for seed in range(8)]
    shuffled = [
        adjusted_rand_score(upstream(X[o], min_cluster_size=size).labels_, expected[o])
        for o in orders
    ]
    assert adjusted_rand_score(fit(X, min_cluster_size=size).labels_, expected) >= min(shuffled)


def test_shuffling_the_rows_changes_no_cluster():
    X, _ = blobs(3000)
    order = np.random.default_rng(0).permutation(len(X))
    assert adjusted_rand_score(fit(X).labels_[order], fit(X[order]).labels_) == 1


@pytest.mark.parametrize("columns", [2, 20, 70])
def test_every_mode_gives_one_result(columns):
    X = np.round(blobs(2500, columns)[0] * 3)
    expected = fit(X, store_centers="both")
    for mode in every_mode():
        with mode.active(), profile() as report:
            found = fit(X, store_centers="both")
        assert [call.device for call in report.calls] == [mode.target]
        for name in (
            "_single_linkage_tree_",
            "labels_",
            "probabilities_",
            "centroids_",
            "medoids_",
        ):
            assert_array_equal(getattr(found, name), getattr(expected, name), str(mode))


@pytest.mark.parametrize("storage", ["csr", "lil", "coo"])
def test_a_graph_gives_scikit_learns_tree(storage):
    graph = symmetric_graph(distances(blobs(300)[0]), 8).asformat(storage)
    before = snapshot(graph)
    ours = fit(graph, metric="precomputed", alpha=2)
    assert snapshot(graph) == before
    theirs = upstream(graph, metric="precomputed", alpha=2)
    assert_array_equal(ours._single_linkage_tree_, theirs._single_linkage_tree_)


def test_rows_with_nan_or_infinity_get_scikit_learns_labels():
    X, _ = blobs(300)
    X[[0, 17], 0], X[[5, 299], 1], X[40] = np.nan, np.inf, [np.inf, -np.inf]
    with np.errstate(invalid="ignore"):
        ours, theirs = fit(X, min_samples=1), upstream(X, min_samples=1)
    assert ours.labels_[[0, 5, 17, 40, 299]].tolist() == [-3, -2, -3, -3, -2]
    for name in ("labels_", "probabilities_", "_single_linkage_tree_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    assert_array_equal(ours.dbscan_clustering(0.4), theirs.dbscan_clustering(0.4), strict=True)


@pytest.mark.parametrize("single", [False, True])
def test_equal_rows_give_scikit_learns_labels(single):
    for X in (np.ones((200, 3)), np.repeat([[0.0], [1], [5]], 60, axis=0)):
        ours, theirs = (make(X, allow_single_cluster=single) for make in (fit, upstream))
        assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
        assert_array_equal(ours.labels_ < 0, theirs.labels_ < 0)
        assert_array_equal(ours.probabilities_, theirs.probabilities_)


def test_rows_too_far_off_for_float64_are_noise():
    X, _ = blobs(300)
    labels = fit(np.vstack([X, [[1e200, 0], [-1e300, 1e300]]])).labels_
    assert labels[-2:].tolist() == [-1, -1]
    assert adjusted_rand_score(labels[:-2], fit(X).labels_) == 1


SQUARE = distances(blobs(30)[0])
TWO_PARTS = sparse.block_diag([sparse.csr_array(SQUARE)] * 2, "csr")


@pytest.mark.parametrize(
    ("X", "parameters"),
    [
        (SQUARE[:1], {}),
        (SQUARE[:3], {}),
        (SQUARE, {"metric": "haversine"}),
        (SQUARE, {"metric": "cosine", "algorithm": "kd_tree"}),
        (SQUARE, {"min_cluster_size": 1}),
        (sparse.csr_array(SQUARE), {"algorithm": "ball_tree"}),
        (SQUARE[:20], {"metric": "precomputed"}),
        (np.triu(SQUARE), {"metric": "precomputed"}),
        (SQUARE * np.nan, {"metric": "precomputed"}),
        (SQUARE, {"metric": "precomputed", "store_centers": "both"}),
        (TWO_PARTS, {"metric": "precomputed"}),
        (TWO_PARTS, {"metric": "precomputed", "min_samples": 40}),
    ],
)
def test_bad_input_raises_scikit_learns_error(X, parameters):
    with pytest.raises(ValueError, match=r"\w") as expected:
        upstream(X, **parameters)
    model = cluster.HDBSCAN(copy=True, **parameters)
    with pytest.raises(type(expected.value)) as found:
        model.fit(X)
    assert str(found.value) == str(expected.value)
    assert vars(model).keys() == model.get_params().keys()


@pytest.mark.parametrize("longest", [1.5, 4])
def test_infinite_distances_give_scikit_learns_tree_and_warning(longest):
    D, trees = np.where(longest < SQUARE, np.inf, SQUARE), []
    for make in (fit, upstream):
        with pytest.warns(UserWarning, match="edge weights with value infinity"):
            trees.append(make(D, metric="precomputed", alpha=0.5)._single_linkage_tree_["value"])
    assert_array_equal(*trees)


def test_what_libaccel_lacks_falls_back_with_the_reason():
    with config_context(target_offload="auto"), profile() as report:
        assert_array_equal(
            fit(SQUARE, metric="canberra").labels_, upstream(SQUARE, metric="canberra").labels_
        )
        fit(SQUARE - 1, metric="precomputed")
    assert [call.reason for call in report.calls] == [
        "metric is 'canberra'",
        "X has negative distances",
    ]
    with (
        ON_DEVICE.active(),
        pytest.raises(OffloadError, match="precomputed input runs only on cpu"),
    ):
        fit(SQUARE, metric="precomputed")


def test_a_model_that_scikit_learn_fitted_can_be_cut(unpatch_afterwards):
    model = upstream(blobs(300)[0])
    expected = model.dbscan_clustering(0.5)
    patch_sklearn(verbose=False)
    with profile() as report:
        assert_array_equal(pickle.loads(pickle.dumps(model)).dbscan_clustering(0.5), expected)
    assert [call.device for call in report.calls] == ["cpu"]


@pytest.mark.parametrize("seed", [1, 2])
def test_copies_of_one_row_do_not_form_a_cluster(seed):
    X = np.repeat(np.random.default_rng(seed).normal(size=(300, 2)), 5, axis=0)
    parameters = {"min_samples": 25, "cluster_selection_method": "leaf", "copy": True}
    expected = sklearn.cluster.HDBSCAN(**parameters).fit_predict(X).max()
    assert cluster.HDBSCAN(**parameters).fit_predict(X).max() <= 1.3 * expected


@pytest.mark.parametrize("copies", [30, 400, 3000])
def test_copies_change_the_labels_no_more_than_shuffling_does(copies):
    X = blobs(700)[0]
    X = np.vstack([X, X[np.random.default_rng(0).integers(len(X), size=copies)]])
    expected = upstream(X, min_samples=20).labels_
    orders = [np.random.default_rng(seed).permutation(len(X)) for seed in range(8)]
    shuffled = [
        adjusted_rand_score(upstream(X[o], min_samples=20).labels_, expected[o]) for o in orders
    ]
    assert adjusted_rand_score(fit(X, min_samples=20).labels_, expected) >= min(shuffled)
