"""Bad input gets scikit-learn's exception or warning, word for word, and leaves no trace."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.cluster
from numpy.testing import assert_array_equal

import sklearnpatch.cluster
from sklearnpatch import config_context

GOOD = np.random.default_rng(0).normal(size=(20, 3))


def good_but(value, dtype=np.float64):
    X = GOOD.astype(dtype)
    X[-1, -1] = value
    return X


BAD_DATA = {
    "nan": good_but(np.nan),
    "nan-float32": good_but(np.nan, np.float32),
    "nan-fortran": np.asfortranarray(good_but(np.nan)),
    "nan-list": good_but(np.nan).tolist(),
    "nan-csr": scipy.sparse.csr_array(good_but(np.nan)),
    "nan-one-row": good_but(np.nan)[-1:],
    "nan-narrow": good_but(np.nan)[:, 1:],
    "infinity": good_but(np.inf),
    "minus-infinity-float32": good_but(-np.inf, np.float32),
    "no-rows": np.empty((0, 3)),
    "no-columns": np.empty((20, 0)),
    "1-d": GOOD[0],
    "3-d": GOOD[None],
    "scalar": 1.0,
    "none": None,
    "complex": GOOD * 1j,
    "text": np.full((20, 3), "a"),
    "ragged": [[1.0, 2.0], [3.0]],
    "matrix": GOOD.view(np.matrix),
}
BAD_WEIGHTS = {
    "short": np.ones(19),
    "2-d": np.ones((20, 2)),
    "nan": good_but(np.nan)[:, -1],
    "text": ["a"] * 20,
}


def each(cases):
    return pytest.mark.parametrize("bad", cases.values(), ids=cases.keys())


def assert_raises_as_upstream(action):
    """`action` takes the module to find the classes in."""
    with pytest.raises((ValueError, TypeError, AttributeError)) as expected:
        action(sklearn.cluster)
    for target in ("auto", "cpu", "opencl:cpu:0"):
        with config_context(target_offload=target), pytest.raises(expected.type) as raised:
            action(sklearnpatch.cluster)
        assert raised.type is expected.type
        assert str(raised.value) == str(expected.value)


@each(BAD_DATA)
@pytest.mark.parametrize("init", ["k-means++", "random", GOOD[:2], lambda X, k, **_: X[:k]])
def test_kmeans_fit_data(bad, init):
    assert_raises_as_upstream(lambda cluster: cluster.KMeans(2, init=init).fit(bad))


@each(BAD_DATA | {"narrow": GOOD[:, :2]})
@pytest.mark.parametrize("method", ["predict", "transform", "score"])
def test_fitted_kmeans_data(bad, method):
    assert_raises_as_upstream(lambda cluster: getattr(cluster.KMeans(2).fit(GOOD), method)(bad))


@each(BAD_DATA)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_dbscan_data(bad, metric):
    assert_raises_as_upstream(lambda cluster: cluster.DBSCAN(metric=metric).fit(bad))


@pytest.mark.parametrize("method", ["predict", "transform", "score"])
def test_unfitted_kmeans(method):
    assert_raises_as_upstream(lambda cluster: getattr(cluster.KMeans(), method)(GOOD))


def test_other_feature_names():
    fitted_on, given = (pd.DataFrame(GOOD, columns=list(names)) for names in ("abc", "abd"))
    assert_raises_as_upstream(lambda cluster: cluster.KMeans(2).fit(fitted_on).predict(given))


def test_sparse_matrix_with_64_bit_indices():
    X = scipy.sparse.csr_array(GOOD)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    assert_raises_as_upstream(lambda cluster: cluster.KMeans(2).fit(X))


@each(BAD_WEIGHTS)
def test_weights(bad):
    assert_raises_as_upstream(lambda cluster: cluster.DBSCAN().fit(GOOD, sample_weight=bad))
    assert_raises_as_upstream(lambda cluster: cluster.KMeans(2).fit(GOOD, sample_weight=bad))
    assert_raises_as_upstream(lambda cluster: cluster.KMeans(2).fit(GOOD).score(GOOD, None, bad))


@pytest.mark.filterwarnings("ignore:invalid value encountered in divide")
@pytest.mark.parametrize(
    ("init", "weights"),
    [
        ("k-means++", [-1] + [1] * 19),
        ("k-means++", [0] * 20),
        ("random", [-1] + [1] * 19),
        ("random", [1] + [0] * 19),
    ],
)
def test_weights_that_cannot_be_drawn_from(init, weights):
    assert_raises_as_upstream(lambda cluster: cluster.KMeans(2, init=init).fit(GOOD, None, weights))


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_clusters": 0},
        {"n_clusters": 21},
        {"n_clusters": 2.5},
        {"max_iter": 0},
        {"n_init": 0},
        {"tol": -1},
        {"algorithm": "full"},
        {"random_state": -1},
        {"init": "best"},
        {"init": GOOD[:3]},
        {"init": GOOD[:8, :2]},
        {"init": good_but(np.nan)[-8:]},
        {"init": lambda X, k, random_state: X[:3]},
        {"init": lambda X, k, random_state: X[:k] * np.nan},
    ],
    ids=lambda parameters: next(iter(parameters)),
)
def test_kmeans_parameters(parameters):
    assert_raises_as_upstream(lambda cluster: cluster.KMeans(**parameters).fit(GOOD))


@pytest.mark.parametrize(
    "parameters",
    [
        {"eps": 0},
        {"eps": np.nan},
        {"min_samples": 0},
        {"leaf_size": 0},
        {"n_jobs": 0},
        {"p": 0},
        {"metric": "far"},
        {"metric": "haversine"},
        {"metric": "haversine", "algorithm": "brute"},
        {"metric": "haversine", "algorithm": "kd_tree"},
        {"metric": "cosine", "algorithm": "ball_tree"},
        {"metric": "canberra", "algorithm": "kd_tree"},
        {"metric": "minkowski"},
        {"metric": "minkowski", "p": 0.5, "algorithm": "kd_tree"},
        {"metric": "minkowski", "metric_params": {"p": "two"}},
    ],
    ids=str,
)
def test_dbscan_parameters(parameters):
    assert_raises_as_upstream(lambda cluster: cluster.DBSCAN(**parameters).fit(GOOD))


WARNED_ABOUT = {
    "duplicates": lambda cluster: cluster.KMeans(3).fit(np.repeat(GOOD[:2], 5, axis=0)),
    "elkan-one-cluster": lambda cluster: cluster.KMeans(1, algorithm="elkan").fit(GOOD),
    "runs-from-one-start": lambda cluster: cluster.KMeans(2, init=GOOD[:2], n_init=3).fit(GOOD),
    "names-lost": lambda cluster: (
        cluster.KMeans(2).fit(pd.DataFrame(GOOD, columns=list("abc"))).predict(GOOD)
    ),
    "two-powers": lambda cluster: cluster.DBSCAN(
        metric="minkowski", p=2, metric_params={"p": 3}
    ).fit(GOOD),
    "not-a-metric": lambda cluster: cluster.DBSCAN(metric="minkowski", p=0.5).fit(GOOD),
}


@pytest.mark.parametrize("action", WARNED_ABOUT.values(), ids=WARNED_ABOUT.keys())
def test_warnings(action):
    def warned(cluster):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            action(cluster)
        return [(warning.category, str(warning.message)) for warning in caught]

    assert warned(sklearnpatch.cluster) == warned(sklearn.cluster) != []


@pytest.mark.parametrize("cls", [sklearnpatch.cluster.DBSCAN, sklearnpatch.cluster.KMeans])
def test_failed_fit_leaves_the_estimator_as_it_was(cls):
    narrower_with_nan = good_but(np.nan)[:, 1:]
    model = cls()
    with pytest.raises(ValueError, match="NaN"):
        model.fit(narrower_with_nan)
    assert vars(model) == vars(cls())

    labels = model.fit_predict(GOOD)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(narrower_with_nan)
    assert model.n_features_in_ == 3
    assert_array_equal(model.labels_, labels)
