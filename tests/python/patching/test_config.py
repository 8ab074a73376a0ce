"""Settings: their scope, their defaults and their mistakes."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import sklearn

from sklearnpatch import config_context, get_config, profile, set_config
from sklearnpatch.cluster import DBSCAN


@pytest.fixture(autouse=True)
def restore_config():
    with config_context():
        yield


def test_defaults_include_those_of_scikit_learn():
    own = {"target_offload": "auto", "allow_fallback_to_host": False}
    assert get_config() == sklearn.get_config() | own


def test_set_config_changes_only_what_it_is_given():
    set_config(target_offload="gpu:0", allow_fallback_to_host=True)
    set_config(working_memory=7)
    assert get_config()["target_offload"] == "gpu:0"
    assert get_config()["allow_fallback_to_host"] is True
    assert sklearn.get_config()["working_memory"] == 7


def test_context_nests_and_is_undone_by_an_exception():
    before = get_config()
    with config_context(target_offload="cpu"):
        with pytest.raises(KeyError), config_context(target_offload="gpu", assume_finite=True):
            raise KeyError
        assert get_config() == before | {"target_offload": "cpu"}
    assert get_config() == before


def test_settings_belong_to_one_thread():
    set_config(target_offload="cpu")
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(get_config).result()["target_offload"] == "auto"
        pool.submit(set_config, target_offload="gpu").result()
    assert get_config()["target_offload"] == "cpu"


def test_default_target_follows_the_environment(monkeypatch, six_points):
    monkeypatch.setenv("ACCEL_TARGET", "opencl:cpu:0")
    assert get_config()["target_offload"] == "opencl:cpu:0"
    with profile() as report:
        with config_context(target_offload="auto"):
            DBSCAN().fit(six_points)
        DBSCAN().fit(six_points)
    assert [call.device for call in report.calls] == ["cpu", "opencl:cpu:0"]


def test_malformed_default_target_fails_only_the_calls_that_use_it(monkeypatch, six_points):
    monkeypatch.setenv("ACCEL_TARGET", "gpuu")
    with pytest.raises(ValueError, match="gpuu"):
        DBSCAN().fit(six_points)
    with config_context(target_offload="cpu"):
        assert len(DBSCAN().fit_predict(six_points)) == 6


def enter_context(**settings):
    with config_context(**settings):
        pass


@pytest.mark.parametrize("apply", [set_config, enter_context])
@pytest.mark.parametrize(
    ("settings", "exception", "message"),
    [
        ({"offload": "gpu:0"}, TypeError, "did you mean 'target_offload'"),
        ({"zzz": 1}, TypeError, "unknown setting 'zzz'.*target_offload"),
        ({"target_offload": "gpuu"}, ValueError, "gpuu"),
        ({"target_offload": "gpu:-1"}, ValueError, "gpu:-1"),
        ({"target_offload": ""}, ValueError, "target"),
        ({"target_offload": "cpu\0"}, ValueError, "null"),
        ({"target_offload": 0}, TypeError, "must be a string"),
        ({"allow_fallback_to_host": "no"}, TypeError, "must be a bool"),
    ],
)
def test_mistake_is_reported_and_changes_nothing(apply, settings, exception, message):
    before = get_config()
    with pytest.raises(exception, match=message):
        apply(**{"target_offload": "cpu", "working_memory": 7} | settings)
    assert get_config() == before
