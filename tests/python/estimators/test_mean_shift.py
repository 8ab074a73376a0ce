"""MeanShift and estimate_bandwidth, against scikit-learn and the float64 definition."""

import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from awkward_data import examples
from distance_cases import blobs, distances, problems
from run_modes import every_mode
from sklearnpatch import patch_sklearn, profile
from sklearnpatch._adapters.neighbors import mean_shift
from sklearnpatch.cluster import MeanShift

pytestmark = pytest.mark.usefixtures("on_cpu")
X, _ = blobs(150, 3)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"bandwidth": 0.8, "cluster_all": False},
        {"bandwidth": 1e-3},
        {"bandwidth": 1.5, "bin_seeding": True, "min_bin_freq": 2},
        {"bandwidth": 2, "max_iter": 0},
        {"bandwidth": 1.2, "max_iter": 2},
        {"bandwidth": 2, "seeds": [*X[:9].tolist(), [99, 99, 99]]},
    ],
    ids=str,
)
def test_the_fit_is_scikit_learns(parameters, monkeypatch):
    monkeypatch.setattr(mean_shift, "_BATCH_ENTRIES", 1)
    ours, theirs = (kind(**parameters).fit(X) for kind in (MeanShift, sklearn.cluster.MeanShift))
    assert vars(ours).keys() == vars(theirs).keys()
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, 1e-9, strict=True)
    assert_array_equal(ours.labels_, theirs.labels_, strict=True)
    assert ours.n_iter_ == theirs.n_iter_


@pytest.mark.parametrize(
    "rows", [np.ones((30, 2)), np.round(X * 99).astype(int), X.astype(np.float32)]
)
def test_equal_rows_and_other_types_give_scikit_learns_fit(rows):
    ours, theirs = MeanShift().fit(rows), sklearn.cluster.MeanShift().fit(rows)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, 1e-5, strict=True)
    assert_array_equal(ours.predict(rows), theirs.labels_)


def test_every_mode_gives_one_result():
    expected = MeanShift(bandwidth=1).fit(X)
    for mode in every_mode():
        with mode.active(), profile() as report:
            assert_array_equal(
                MeanShift(bandwidth=1).fit(X).cluster_centers_, expected.cluster_centers_
            )
        assert [call.device for call in report.calls] == [mode.target]


@examples(60)
@given(problems(["euclidean"], 1), st.sampled_from([0, 0.1, 0.3, 1]))
def test_the_bandwidth_is_the_mean_distance_at_the_quantile(problem, quantile):
    X = problem.make()
    expected = np.sort(distances(X))[:, max(int(len(X) * quantile), 1) - 1].mean()
    assert mean_shift.estimate_bandwidth(X, quantile=quantile) == pytest.approx(expected, 1e-12, 0)


def test_the_bandwidth_of_a_sample_is_scikit_learns(unpatch_afterwards):
    expected = sklearn.cluster.estimate_bandwidth(X, n_samples=40, random_state=3)
    patch_sklearn("estimate_bandwidth", verbose=False)
    with profile() as report:
        assert sklearn.cluster.estimate_bandwidth(X, n_samples=40, random_state=3) == pytest.approx(
            expected, 1e-12
        )
    assert [(call.name, call.device) for call in report.calls] == [
        ("sklearn.cluster.estimate_bandwidth", "cpu")
    ]


def test_seeds_far_from_every_row_are_an_error():
    model = MeanShift(bandwidth=1, seeds=[[99, 99, 99]])
    with pytest.raises(ValueError, match=r"No point was within bandwidth=1\.0+ of any seed"):
        model.fit(X)
    assert not hasattr(model, "n_iter_")
