"""OPTICS, against its float64 definition and scikit-learn."""

import warnings

import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from awkward_data import SEEDS, examples
from distance_cases import (
    METRICS,
    SPARSE_METRICS,
    blobs,
    distances,
    problems,
    rows_for,
    symmetric_graph,
)
from run_modes import every_mode
from sklearnpatch import profile
from sklearnpatch.cluster import OPTICS
from sparse_cases import KINDS, dense_rows, snapshot
from tree_cases import pick

pytestmark = [
    pytest.mark.usefixtures("on_cpu"),
    pytest.mark.filterwarnings("ignore:All reachability"),
]
RESULTS = ("ordering_", "predecessor_", "labels_", "cluster_hierarchy_")


def assert_follows_definition(model, D, atol=0.0):
    """Replay the model's ordering. Each row must be a least reachable one when its turn comes."""
    close = {"rtol": 1e-13, "atol": 2e-15 + atol}
    cores = np.sort(D)[:, model.min_samples - 1]
    cores[cores > model.max_eps] = np.inf
    assert_allclose(model.core_distances_, cores, **close)
    assert sorted(model.ordering_) == list(range(len(D)))
    offered = np.where(model.max_eps < D, np.inf, np.maximum(D, cores[:, None]))
    steps = offered[model.ordering_][:, model.ordering_]
    best = np.vstack([np.full(len(D), np.inf), np.minimum.accumulate(steps)[:-1]])
    assert_allclose(model.reachability_[model.ordering_], best.diagonal(), **close)
    best[np.tril_indices(len(D), -1)] = np.inf
    assert_allclose(best.min(axis=1), best.diagonal(), **close)
    reached = np.flatnonzero(model.predecessor_ >= 0)
    assert_array_equal(reached, np.flatnonzero(np.isfinite(model.reachability_)))
    assert_allclose(
        offered[model.predecessor_[reached], reached], model.reachability_[reached], **close
    )


def radius_between(D, share):
    """A max_eps that no distance is close to, or infinity."""
    values = np.unique(D)
    gaps = np.flatnonzero(np.diff(values) > 1e-6 * values[1:] + 1e-12)
    return values[gaps[int(share * len(gaps))] :][:2].mean() if share and len(gaps) else np.inf


@examples(300)
@given(problems(), st.sampled_from([2, 5, 20]), st.sampled_from([0, 0, 0.02, 0.3]))
def test_the_ordering_is_a_true_one(problem, min_samples, share):
    X = problem.make()
    D = problem.distances(X)
    model = OPTICS(
        min_samples=min(min_samples, len(X)),
        max_eps=radius_between(D, share),
        metric=problem.metric,
        **problem.parameters,
    )
    assert_follows_definition(model.fit(X), D)
    assert_follows_definition(model.set_params(metric="precomputed").fit(D), D)


@examples(60)
@given(SEEDS, st.sampled_from(KINDS), st.sampled_from(SPARSE_METRICS))
def test_the_ordering_of_sparse_rows_is_a_true_one(seed, kind, metric):
    random = np.random.default_rng(seed)
    X = dense_rows(random, kind, *pick(random, (12, 3), (70, 8), (300, 200)))
    D = distances(X, metric)
    model = OPTICS(metric=metric, max_eps=radius_between(D, pick(random, 0, 0.2)))
    assert_follows_definition(model.fit(sparse.csr_array(X)), D, 1e-14)


@examples(300)
@given(problems(["euclidean"], 8), SEEDS)
def test_the_same_ordering_gives_scikit_learns_clusters(problem, seed):
    random, X = np.random.default_rng(seed), problem.make()
    options = {
        "min_samples": pick(random, 2, 3, 7, 0.05),
        "min_cluster_size": pick(random, None, 2, 0.1),
        "xi": pick(random, 0.0, 0.001, 0.02, 0.05, 0.3),
        "predecessor_correction": pick(random, True, False),
    }
    max_eps = radius_between(problem.distances(X), pick(random, 0, 0.05))
    model = OPTICS(max_eps=max_eps, **options).fit(X)
    with np.errstate(all="ignore"):
        labels, clusters = sklearn.cluster.cluster_optics_xi(
            reachability=model.reachability_,
            predecessor=model.predecessor_,
            ordering=model.ordering_,
            **options,
        )
    assert_array_equal(model.labels_, labels, strict=True)
    assert_array_equal(model.cluster_hierarchy_, clusters, strict=True)


def assert_same_fit(X, **parameters):
    ours, theirs = (kind(**parameters).fit(X) for kind in (OPTICS, sklearn.cluster.OPTICS))
    assert vars(ours).keys() == vars(theirs).keys()
    assert theirs.labels_.max() > 0
    for name in vars(theirs).keys() & RESULTS:
        assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    assert_allclose(ours.core_distances_, theirs.core_distances_, 1e-10, 2e-15)
    assert_allclose(ours.reachability_, theirs.reachability_, 1e-10, 2e-15)


# With the other two, scikit-learn measures one pair in two ways, whose rounding then breaks ties.
@pytest.mark.parametrize(
    "metric", [name for name in METRICS if name not in ("euclidean", "cosine")]
)
def test_the_fit_is_scikit_learns(metric):
    X, parameters = rows_for(metric, 250)
    assert_same_fit(X, metric=metric, **parameters)


@pytest.mark.parametrize(
    "options", [{}, {"max_eps": 1.0}, {"cluster_method": "dbscan", "eps": 0.7}]
)
def test_the_default_metric_and_precomputed_distances_give_scikit_learns_fit(options):
    X, _ = blobs(250, 3)
    assert_same_fit(X, **options)
    assert_same_fit(distances(X), metric="precomputed", **options)
    graph = symmetric_graph(distances(X), 12)
    before = snapshot(graph)
    with warnings.catch_warnings(action="ignore"):
        assert_same_fit(graph, metric="precomputed", **options)
    assert snapshot(graph) == before


def test_ties_go_to_the_lowest_row_as_in_scikit_learn():
    with np.errstate(divide="ignore"):
        assert_same_fit(np.round(blobs(250)[0]), p=1)


@pytest.mark.parametrize("columns", [2, 20])
def test_every_mode_gives_one_result(columns):
    X = np.round(blobs(1500, columns)[0] * 3)
    expected = OPTICS().fit(X)
    for mode in every_mode():
        with mode.active(), profile() as report:
            found = OPTICS().fit(X)
        assert [call.device for call in report.calls] == [mode.target]
        for name in (*RESULTS, "reachability_", "core_distances_"):
            assert_array_equal(getattr(found, name), getattr(expected, name), str(mode))


def test_memory_keeps_the_ordering(tmp_path):
    X, _ = blobs(200)
    first, second = (OPTICS(memory=str(tmp_path), xi=xi).fit(X) for xi in (0.05, 0.2))
    assert len(list(tmp_path.rglob("output.pkl"))) == 1
    assert_array_equal(first.labels_, OPTICS().fit(X).labels_)
    assert_array_equal(second.labels_, OPTICS(xi=0.2).fit(X).labels_)


def test_a_small_max_eps_warns():
    with pytest.warns(UserWarning, match="All reachability values are inf"):
        assert (OPTICS(max_eps=1e-9).fit(blobs(50)[0]).labels_ == -1).all()


SQUARE = distances(blobs(30)[0])


@pytest.mark.parametrize(
    ("X", "parameters"),
    [
        (SQUARE[:3], {}),
        (SQUARE * np.nan, {}),
        (SQUARE, {"min_cluster_size": 31}),
        (SQUARE, {"metric": "haversine"}),
        (SQUARE, {"metric": "cosine", "algorithm": "kd_tree"}),
        (SQUARE, {"cluster_method": "dbscan", "eps": 9, "max_eps": 8}),
        (SQUARE[:20], {"metric": "precomputed"}),
        (-SQUARE, {"metric": "precomputed"}),
        (sparse.eye_array(30, format="csr"), {"metric": "precomputed"}),
    ],
)
def test_bad_input_raises_scikit_learns_error(X, parameters):
    with pytest.raises(ValueError, match=r"\w") as expected:
        sklearn.cluster.OPTICS(**parameters).fit(X)
    model = OPTICS(**parameters)
    with pytest.raises(type(expected.value)) as found:
        model.fit(X)
    assert str(found.value) == str(expected.value)
    assert vars(model).keys() == model.get_params().keys()


@pytest.mark.parametrize("metric", ["manhattan", "minkowski"])
def test_rows_on_a_line_with_long_gaps_get_scikit_learns_ordering(metric):
    random = np.random.default_rng(0)
    X = random.permutation(np.unique(np.round(np.exp(random.uniform(0, 11, 900)))))[:, None]
    ours, theirs = (kind(metric=metric).fit(X) for kind in (OPTICS, sklearn.cluster.OPTICS))
    for name in ("ordering_", "predecessor_", "reachability_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name))
