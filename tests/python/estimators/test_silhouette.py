"""The silhouette, against its float64 definition and scikit-learn."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import make_scorer, silhouette_samples, silhouette_score
from sklearn.model_selection import GridSearchCV

import sklearnpatch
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
from run_modes import cpu_modes
from sparse_cases import KINDS, STORAGES, dense_rows, snapshot, stored_as
from tree_cases import pick

pytestmark = pytest.mark.usefixtures("on_cpu", "patched")
X, LABELS = blobs(200, 4)
upstream_samples = inspect.unwrap(silhouette_samples)


def definition(D, labels):
    members = labels[:, None] == np.unique(labels)
    sums, sizes = D @ members, members.sum(axis=0)
    with np.errstate(invalid="ignore"):
        own = sums[members] / (members @ sizes - 1)
        nearest = np.where(members, np.inf, sums / sizes).min(axis=1)
        return np.nan_to_num((nearest - own) / np.maximum(own, nearest))


def some_labels(random, D):
    """From two clusters to nearly one for each row: at random, or around some of the rows."""
    rows = len(D)
    count = min(pick(random, 2, 3, 10, rows // 2 + 1, rows), rows - 1)
    seeds = random.permutation(rows)[:count]
    labels = pick(random, D[:, seeds].argmin(axis=1), random.integers(count, size=rows))
    labels[seeds] = np.arange(count)
    return labels


@examples(400)
@given(problems(), SEEDS)
def test_the_coefficients_are_the_true_ones(problem, seed):
    X = problem.make().astype(float)
    D = problem.distances(X)
    labels = some_labels(np.random.default_rng(seed), D)
    expected = definition(D, labels)
    assert_allclose(silhouette_samples(D, labels, metric="precomputed"), expected, 0, 1e-9)
    found = silhouette_samples(X, labels, metric=problem.metric, **problem.parameters)
    # A cosine distance that is nearly 0 is mostly rounding, in the definition too.
    if problem.metric != "cosine" or (D + np.eye(len(D))).min() > 1e-6:
        assert_allclose(found, expected, 0, 1e-9)


@examples(80)
@given(SEEDS, st.sampled_from(KINDS), st.sampled_from(SPARSE_METRICS))
def test_sparse_rows_give_the_true_coefficients(seed, kind, metric):
    random = np.random.default_rng(seed)
    X = dense_rows(random, kind, *pick(random, (12, 3), (70, 8), (300, 200)))
    D = distances(X, metric)
    labels = some_labels(random, D)
    found = silhouette_samples(sparse.csr_array(X), labels, metric=metric)
    if metric != "cosine" or kind != "mixed":
        assert_allclose(found, definition(D, labels), 0, 1e-9)


@pytest.mark.parametrize("clusters", [3, 150])
def test_rows_of_zeros_are_at_cosine_distance_one(clusters):
    rows, labels = X * (np.arange(len(X)) % 7 > 0)[:, None], np.arange(len(X)) % clusters
    expected = upstream_samples(rows, labels, metric="cosine")
    assert_allclose(silhouette_samples(rows, labels, metric="cosine"), expected, 0, 1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_equal_rows_score_zero(metric):
    assert silhouette_score(np.full((200, 9), 0.1), LABELS, metric=metric) == 0


@pytest.mark.parametrize(
    ("metric", "form"),
    [(name, np.asarray) for name in (*METRICS, "l1", "l2", "cityblock", "precomputed")]
    + [(name, sparse.csr_array) for name in (*SPARSE_METRICS, "precomputed")],
)
@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_the_result_and_its_type_are_scikit_learns(metric, dtype, form):
    rows, parameters = rows_for(metric, len(X))
    rows = form((10 * (distances(rows) if metric == "precomputed" else rows)).astype(dtype))
    expected = upstream_samples(rows, LABELS, metric=metric, **parameters)
    found = silhouette_samples(rows, LABELS, metric=metric, **parameters)
    assert found.dtype == expected.dtype
    assert_allclose(found, expected, 0, 1e-4 if dtype == "float32" else 1e-9)


def test_a_distance_that_a_graph_lacks_counts_as_zero():
    graph = symmetric_graph(distances(X), 30)
    expected = upstream_samples(graph, LABELS, metric="precomputed")
    assert_allclose(silhouette_samples(graph, LABELS, metric="precomputed"), expected, 0, 1e-12)


@pytest.mark.parametrize("storage", STORAGES)
def test_every_sparse_storage_gives_the_dense_result(storage):
    rows = np.round(X) * (X > 0)
    stored = stored_as(storage, rows)
    before = snapshot(stored)
    for options in ({}, {"sample_size": 50, "random_state": 0}):
        assert silhouette_score(stored, LABELS, **options) == pytest.approx(
            silhouette_score(rows, LABELS, **options), abs=1e-12
        )
    assert snapshot(stored) == before


def test_frames_and_text_labels_give_the_clean_result():
    names = pd.Series(np.array(list("edcba"))[LABELS])
    assert_allclose(
        silhouette_samples(pd.DataFrame(X), names), definition(distances(X), LABELS), 0, 1e-12
    )


@pytest.mark.parametrize("metric", ["euclidean", "precomputed", "canberra"])
def test_a_sample_is_drawn_as_scikit_learn_draws_it(metric):
    rows, generator, replica = distances(X), np.random.RandomState(1), np.random.RandomState(1)
    with sklearnpatch.config_context(target_offload="auto"), sklearnpatch.profile() as report:
        found = silhouette_score(
            rows, LABELS, metric=metric, sample_size=60, random_state=generator
        )
    sklearnpatch.unpatch_sklearn()
    expected = silhouette_score(rows, LABELS, metric=metric, sample_size=60, random_state=replica)
    assert type(found) is float
    assert found == pytest.approx(expected, abs=1e-9)
    assert generator.rand() == replica.rand()
    assert [call.device for call in report.calls] == ["sklearn" if metric == "canberra" else "cpu"]


@pytest.mark.parametrize("columns", [3, 20])
def test_threads_change_no_bit_and_instruction_sets_only_the_last(columns):
    rows, labels = blobs(7000, columns)
    expected = silhouette_samples(rows, labels)
    for mode in cpu_modes():
        with mode.active():
            assert_allclose(
                silhouette_samples(rows, labels),
                expected,
                0,
                1e-13 * ("ACCEL_ISA" in mode.environment),
            )


def score_of(model, rows, _=None):
    return silhouette_score(rows, model.predict(rows))


@pytest.mark.parametrize(
    "scoring", [score_of, make_scorer(silhouette_score)], ids=["function", "scorer"]
)
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_search_that_scores_by_it_is_accelerated(scoring, n_jobs):
    search = GridSearchCV(
        KMeans(random_state=0), {"n_clusters": [2, 5]}, scoring=scoring, cv=2, n_jobs=n_jobs
    )
    with sklearnpatch.profile() as report:
        search.fit(X, X)
    scored = [
        call.device for call in report.calls if call.name == "sklearn.metrics.silhouette_score"
    ]
    assert scored == ["cpu"] * 4


def test_the_functions_stay_the_same_objects_and_unpatching_reaches_them():
    assert pickle.loads(pickle.dumps(silhouette_score)) is silhouette_score
    sklearnpatch.unpatch_sklearn("silhouette_samples")
    with sklearnpatch.profile() as report:
        assert_array_equal(silhouette_samples(X, LABELS), upstream_samples(X, LABELS))
        silhouette_score(X, LABELS)
    assert [call.name for call in report.calls] == ["sklearn.metrics.silhouette_score"]


@pytest.mark.parametrize(
    ("rows", "labels", "metric"),
    [
        (X, np.zeros(len(X)), "euclidean"),
        (X, np.arange(len(X)), "euclidean"),
        (X, LABELS[1:], "euclidean"),
        (X * np.nan, LABELS, "euclidean"),
        (X, LABELS, "haversine"),
        (X * 0, LABELS, "precomputed"),
        (-distances(X), LABELS, "precomputed"),
        (distances(X) + 1e-9, LABELS, "precomputed"),
    ],
)
def test_bad_input_raises_scikit_learns_error(rows, labels, metric):
    with pytest.raises(ValueError, match=r"\w") as expected:
        upstream_samples(rows, labels, metric=metric)
    with pytest.raises(type(expected.value)) as found:
        silhouette_score(rows, labels, metric=metric)
    assert str(found.value) == str(expected.value)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_sparse_rows_with_a_large_column_that_all_have(metric):
    rows = np.where(X > 0, X, 0)
    rows[:, 1] = 1e6 + LABELS
    found = silhouette_samples(sparse.csr_array(rows), LABELS, metric=metric)
    assert_allclose(found, silhouette_samples(rows, LABELS, metric=metric), atol=1e-9)
