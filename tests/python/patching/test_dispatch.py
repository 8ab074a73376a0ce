"""A call runs on the named target or raises, and every call reports where it ran."""

import pickle

import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster
from numpy.testing import assert_array_equal

from sklearnpatch import OffloadError, config_context, devices, profile
from sklearnpatch.cluster import DBSCAN, KMeans
from sklearnpatch.tree import DecisionTreeClassifier

DEVICE = "opencl:cpu:0"
SIX_LABELS = [0, 0, 0, 1, 1, -1]


@pytest.mark.parametrize("method", ["fit", "fit_predict"])
@pytest.mark.parametrize("target", ["cpu", DEVICE])
def test_named_target_computes_and_is_logged_once(six_points, log, target, method):
    model = DBSCAN(eps=3, min_samples=2)
    with config_context(target_offload=target), profile() as report:
        getattr(model, method)(six_points)

    assert_array_equal(model.labels_, SIX_LABELS)
    assert [(call.device, call.reason) for call in report.calls] == [(target, "requested")]
    [line] = log.messages
    assert line.startswith(f"sklearn.cluster.DBSCAN.{method}: running accelerated version on ")
    assert f"[{target}, " in line


def test_kmeans_methods_report_the_device_that_did_the_bulk(three_blobs):
    model = KMeans(3, random_state=0)
    with config_context(target_offload=DEVICE), profile() as report:
        model.fit_transform(three_blobs)
        model.predict(three_blobs)
        model.score(three_blobs)
        model.transform(three_blobs)
    assert [call.device for call in report.calls] == [DEVICE, DEVICE, DEVICE, "cpu"]


def test_auto_keeps_a_small_call_on_the_native_cpu(six_points):
    with profile() as report:
        DBSCAN().fit(six_points)
    assert [call.device for call in report.calls] == ["cpu"]


@pytest.mark.parametrize("target", ["gpu:99", "opencl:cpu:99"])
@pytest.mark.parametrize("model", [DBSCAN(), KMeans(2)], ids=["DBSCAN", "KMeans"])
def test_missing_device_raises_and_lists_what_exists(six_points, model, target):
    with config_context(target_offload=target), pytest.raises(OffloadError) as error:
        model.fit(six_points)
    assert target in str(error.value)
    assert DEVICE in str(error.value)


def test_missing_device_with_host_fallback_uses_the_cpu_and_says_why(six_points, log):
    with config_context(target_offload="gpu:99", allow_fallback_to_host=True):
        labels = DBSCAN(eps=3, min_samples=2).fit_predict(six_points)
    assert_array_equal(labels, SIX_LABELS)
    [line] = log.messages
    assert "running accelerated version on CPU [cpu, " in line
    assert "gpu:99" in line


@pytest.mark.parametrize(
    ("variable", "missing"), [("ACCEL_OPENCL_LOADER", "loader"), ("OCL_ICD_VENDORS", "platform")]
)
def test_machine_without_opencl(run_code, tmp_path, variable, missing):
    nothing = tmp_path / "libOpenCL.so.1" if missing == "loader" else tmp_path
    process = run_code(
        """
        import numpy as np
        from sklearnpatch import OffloadError, devices, set_config
        from sklearnpatch.cluster import DBSCAN

        X = np.array([[1, 2], [2, 2], [2, 3], [8, 7], [8, 8], [25, 80]], dtype=np.float32)
        print([device.filter_string for device in devices()])
        set_config(target_offload="opencl:gpu:0")
        try:
            DBSCAN(eps=3, min_samples=2).fit(X)
        except OffloadError as error:
            print(repr(error))
        set_config(target_offload="gpu:0", allow_fallback_to_host=True)
        print(DBSCAN(eps=3, min_samples=2).fit_predict(X).tolist())
        """,
        SKLEARNPATCH_VERBOSE="INFO",
        OCL_ICD_FILENAMES="",
        **{variable: nothing},
    )
    listed, error, labels = process.stdout.splitlines()
    assert listed == "['cpu']"
    assert "opencl:gpu:0" in error
    assert missing in error
    assert labels == str(SIX_LABELS)
    [line] = process.stderr.splitlines()
    assert "on CPU [cpu, " in line
    assert "gpu:0" in line


def chebyshev(a, b):
    return np.abs(a - b).max()


UNSUPPORTED_DBSCAN = [
    ({"metric": chebyshev}, np.asarray, "metric is a callable"),
    ({"metric": "canberra"}, np.asarray, "metric is 'canberra'"),
    (
        {"metric": "minkowski", "p": 3, "metric_params": {"w": np.array([1.0, 2.0])}},
        np.asarray,
        "metric_params has 'w'",
    ),
    ({"metric": lambda a, b: abs(a - b).sum()}, scipy.sparse.csr_array, "metric is a callable"),
]


@pytest.mark.parametrize(("parameters", "convert", "reason"), UNSUPPORTED_DBSCAN)
@pytest.mark.parametrize(
    "config", [{}, {"target_offload": DEVICE, "allow_fallback_to_host": True}], ids=["auto", "host"]
)
def test_unsupported_call_falls_back_to_upstream(
    six_points, log, config, parameters, convert, reason
):
    X = convert(six_points)
    with config_context(**config), profile() as report:
        labels = DBSCAN(3, min_samples=2, **parameters).fit_predict(X)

    assert_array_equal(
        labels, sklearn.cluster.DBSCAN(3, min_samples=2, **parameters).fit_predict(X)
    )
    assert log.messages == [
        f"sklearn.cluster.DBSCAN.fit_predict: fallback to original Scikit-learn ({reason})"
    ]
    assert [(call.device, call.reason) for call in report.calls] == [("sklearn", reason)]


@pytest.mark.parametrize(("parameters", "convert", "reason"), UNSUPPORTED_DBSCAN)
@pytest.mark.parametrize("target", ["cpu", DEVICE])
def test_unsupported_call_raises_on_a_named_target(six_points, target, parameters, convert, reason):
    with config_context(target_offload=target), pytest.raises(OffloadError, match=reason):
        DBSCAN(**parameters).fit(convert(six_points))


def test_csr_kmeans_on_a_device_raises_or_moves_to_the_cpu(three_blobs):
    X = scipy.sparse.csr_array(three_blobs)
    with config_context(target_offload=DEVICE):
        with pytest.raises(OffloadError, match=DEVICE):
            KMeans(3).fit(X)
        with config_context(allow_fallback_to_host=True), profile() as report:
            KMeans(3).fit(X)
    assert [call.device for call in report.calls] == ["cpu"]


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:Number of distinct clusters")
def test_fallback_that_the_kernels_decide_rewinds_the_random_state(three_blobs):
    too_large_to_square = three_blobs * 1e160
    our_state, upstream_state = np.random.RandomState(0), np.random.RandomState(0)
    with profile() as report:
        ours = KMeans(3, init="random", random_state=our_state)
        ours.fit_transform(too_large_to_square)
    upstream = sklearn.cluster.KMeans(3, init="random", random_state=upstream_state)
    upstream.fit(too_large_to_square)

    assert [call.device for call in report.calls] == ["sklearn"]
    assert_array_equal(ours.cluster_centers_, upstream.cluster_centers_)
    assert our_state.random_sample() == upstream_state.random_sample()


def test_devices_start_with_the_cpu_and_each_is_a_target(six_points):
    listed = devices()
    assert listed[0].filter_string == "cpu"
    assert listed[0].fp64 is True
    assert DEVICE in [device.filter_string for device in listed]
    for device in listed:
        assert device.name
        assert device.memory > 0
        with config_context(target_offload=device.filter_string), profile() as report:
            DBSCAN().fit(six_points)
        assert report.calls[0].device == device.filter_string


def test_offload_error_crosses_processes_under_its_public_name():
    data = pickle.dumps(OffloadError("no GPU"))
    assert b"_core" not in data
    assert pickle.loads(data).args == ("no GPU",)


@pytest.mark.parametrize("estimator", [KMeans(2), DecisionTreeClassifier()], ids=str)
def test_a_malformed_variable_is_an_error_and_never_a_fallback(estimator, monkeypatch):
    monkeypatch.setenv("ACCEL_ISA", "nonsense")
    with profile() as calls, pytest.raises(ValueError, match="ACCEL_ISA is 'nonsense'"):
        estimator.fit([[0.0], [1.0], [2.0]], [0, 1, 1])
    assert not calls.calls
