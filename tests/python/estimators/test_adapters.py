"""What the adapters add to the kernels: input forms, random numbers and printed progress."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal

from awkward_data import reversed_view, unaligned
from sklearnpatch.cluster import DBSCAN, KMeans

# Whole numbers, so that every form holds the same values.
INTEGERS = np.random.default_rng(0).integers(200, size=(120, 3)).astype(np.float64)

pytestmark = pytest.mark.usefixtures("on_cpu")


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


FORMS = {
    "list": np.ndarray.tolist,
    "frame": pd.DataFrame,
    "fortran": np.asfortranarray,
    "every-other-row": lambda X: np.repeat(X, 2, axis=0)[::2],
    "negative-strides": reversed_view,
    "unaligned": unaligned,
    "read-only": read_only,
    "big-endian": lambda X: X.astype(">f8"),
    "uint8": lambda X: X.astype(np.uint8),
    "float16": lambda X: X.astype(np.float16),
    "object": lambda X: X.astype(object),
}
each_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS.keys())


@each_form
def test_kmeans_gives_the_result_of_a_clean_array(form):
    weights = INTEGERS[:, 0] + 1
    clean, model = KMeans(4, random_state=0), KMeans(4, random_state=0)
    assert_array_equal(
        model.fit_transform(form(INTEGERS), sample_weight=np.ravel(form(weights[:, None]))),
        clean.fit_transform(INTEGERS, sample_weight=weights),
    )
    assert_array_equal(model.predict(form(INTEGERS)), clean.labels_)
    assert model.score(form(INTEGERS)) == clean.score(INTEGERS)


@each_form
def test_dbscan_gives_upstream_attributes(form):
    ours = DBSCAN(35).fit(form(INTEGERS))
    upstream = sklearn.cluster.DBSCAN(35).fit(form(INTEGERS))
    assert 0 < len(upstream.components_) < len(INTEGERS)
    for name in ("labels_", "core_sample_indices_", "components_"):
        assert_array_equal(getattr(ours, name), getattr(upstream, name), strict=True)


@pytest.mark.parametrize(
    ("parameters", "X"),
    [
        ({"eps": 1e-9}, INTEGERS.astype(np.float32)),
        ({"metric": "l1"}, INTEGERS > 100),
        ({}, np.broadcast_to(1.0, (9, 4))),
        ({"eps": 35, "min_samples": 10**30}, INTEGERS),
        ({"eps": 35, "metric": "l2", "p": 1}, INTEGERS),
        ({"eps": 35, "metric": "minkowski", "p": 1}, INTEGERS),
        ({"eps": 35, "metric": "minkowski", "metric_params": {"p": 3, "w": None}}, INTEGERS),
        ({"eps": 25, "metric": "minkowski", "metric_params": {"p": np.inf}}, INTEGERS),
    ],
    ids=["no-cores", "bool", "broadcast", "huge-count", "unused-p", "p", "p-in-params", "p-inf"],
)
def test_dbscan_special_cases(parameters, X):
    ours, upstream = DBSCAN(**parameters).fit(X), sklearn.cluster.DBSCAN(**parameters).fit(X)
    assert_array_equal(ours.labels_, upstream.labels_)
    assert_array_equal(ours.components_, upstream.components_, strict=True)


@pytest.mark.parametrize("copy_x", [True, False])
def test_callers_arrays_are_unchanged_and_not_aliased(three_blobs, copy_x):
    given = three_blobs, np.linspace(1, 2, 300), three_blobs[:3].copy()
    X, weights, init = (array.copy() for array in given)

    def overwrite_input(given_X, n_clusters, random_state):
        given_X[-1] = 0
        return given_X[:n_clusters]

    KMeans(3, init=overwrite_input, copy_x=copy_x).fit(X, sample_weight=weights)
    kmeans = KMeans(3, init=init, copy_x=copy_x).fit(X, sample_weight=weights)
    dbscan = DBSCAN(eps=100).fit(X, sample_weight=weights)
    for array, original in zip((X, weights, init), given, strict=True):
        assert_array_equal(array, original)
    assert not np.shares_memory(kmeans.cluster_centers_, init)
    assert not np.shares_memory(dbscan.components_, X)


def test_csr_with_unsorted_and_repeated_entries_is_summed_on_a_copy():
    halves = np.tile(INTEGERS[:, ::-1] / 2, 2).ravel()
    columns = np.tile(np.array([2, 1, 0], dtype=np.int32), 240)
    starts = np.arange(0, 721, 6, dtype=np.int32)
    X = scipy.sparse.csr_array((halves.copy(), columns.copy(), starts), shape=INTEGERS.shape)

    distances = KMeans(4, random_state=0).fit_transform(X)
    assert_allclose(distances, KMeans(4, random_state=0).fit_transform(INTEGERS))
    assert_array_equal(X.data, halves)
    assert_array_equal(X.indices, columns)


@pytest.mark.parametrize(
    ("model", "copies"), [(KMeans(2, max_iter=2), 0), (DBSCAN(eps=100), 1)], ids=repr
)
@pytest.mark.parametrize("step", [1, 2], ids=["contiguous", "strided"])
def test_python_copies_x_only_for_components(model, copies, step):
    X = np.random.default_rng(0).random((2_000 * step, 200))[::step]
    tracemalloc.start()
    try:
        model.fit(X)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < (copies + 0.25) * X.nbytes


def shifted_sample(X, n_clusters, random_state):
    """Its answer depends on whether X is centred."""
    rows = X[random_state.permutation(X.shape[0])[:n_clusters]]
    return 0.5 * (rows.toarray() if scipy.sparse.issparse(rows) else rows)


@pytest.mark.parametrize("init", ["k-means++", "random", shifted_sample])
@pytest.mark.parametrize("weights", [None, np.linspace(1, 3, 300)], ids=["plain", "weighted"])
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_starts_use_the_random_state_as_upstream_does(three_blobs, container, weights, init):
    def fit(cls):
        random_state = np.random.RandomState(0)
        model = cls(5, init=init, n_init=3, max_iter=1, random_state=random_state)
        model.fit(container(three_blobs), sample_weight=weights)
        return model.cluster_centers_, random_state.random_sample()

    (centers, next_draw), (upstream_centers, upstream_draw) = (
        fit(KMeans),
        fit(sklearn.cluster.KMeans),
    )
    assert_allclose(centers, upstream_centers, atol=1e-12)
    assert next_draw == upstream_draw


@pytest.mark.parametrize("fitted", [np.float32, np.float64])
@pytest.mark.parametrize("given", [np.float32, np.float64])
def test_fitted_and_given_types_may_differ(three_blobs, fitted, given):
    ours = KMeans(3, random_state=0).fit(three_blobs.astype(fitted))
    X = three_blobs.astype(given)
    expected = sklearn.metrics.euclidean_distances(X, ours.cluster_centers_)
    assert_allclose(ours.transform(X), expected, rtol=1e-5, strict=True)
    assert_array_equal(ours.predict(X), ours.labels_)


@pytest.mark.parametrize("algorithm", ["lloyd", "elkan"])
@pytest.mark.parametrize("stop", [{"tol": 0}, {"tol": 1e-2}, {"max_iter": 2}], ids=str)
def test_verbose_prints_upstream_lines(three_blobs, capsys, algorithm, stop):
    def printed(cls):
        cls(5, n_init=2, verbose=1, random_state=0, algorithm=algorithm, **stop).fit(three_blobs)
        text, number = capsys.readouterr().out, r"\d+\.\d+(?:e-?\d+)?"
        return re.sub(number, "#", text), [float(match) for match in re.findall(number, text)]

    (words, numbers), (upstream_words, upstream_numbers) = map(
        printed, (KMeans, sklearn.cluster.KMeans)
    )
    assert words == upstream_words
    assert_allclose(numbers, upstream_numbers)
