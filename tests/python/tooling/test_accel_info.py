"""accel-info, the numbering of GPUs, and the reasons for an absent GPU."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from fake_drivers import (
    BUILD,
    DRIVERS,
    LEVEL_ZERO,
    NO_LOADERS,
    OPENCL,
    add_render_node,
    needs_fake_drivers,
    showing_as_dev,
    worker,
)
from installation import run
from sklearnpatch import OffloadError, config_context, devices, profile
from sklearnpatch.cluster import DBSCAN

pytestmark = needs_fake_drivers

ACCEL_INFO = BUILD / "dispatch" / "accel-info"
BOTH = LEVEL_ZERO.variables | OPENCL.variables
NOBODY = 65534


def info(**variables):
    """The JSON report, once it is seen that the plain one says the same."""
    text, data = (run(ACCEL_INFO, *flag, **NO_LOADERS | variables) for flag in ([], ["--json"]))
    assert text.stderr == data.stderr == ""
    report = json.loads(data.stdout)
    for device in report["devices"]:
        assert f"\n{device['filter_string']}\n  name:    {device['name']}\n" in text.stdout
        assert not device["unusable"] or f"\n  unusable: {device['unusable']}\n" in text.stdout
    for problem in filter(None, report["problems"].values()):
        assert f"\n  {problem}\n" in text.stdout
    return report


def gpu_numbers(report):
    return {device["filter_string"]: device["gpu"] for device in report["devices"][1:]}


def test_lists_the_topology_and_each_device():
    report = info(**BOTH)
    assert all(report["features"].values())
    topology = report["topology"]
    assert 1 <= topology["packages"] <= topology["cores"] <= topology["threads"] <= os.cpu_count()
    cpu, level_zero, opencl = report["devices"]
    assert cpu["filter_string"] == "cpu"
    assert (level_zero["memory"], level_zero["fp64"]) == (16 << 30, False)
    assert level_zero["largest_buffer"] < (4 << 30) - 8192
    assert (opencl["name"], opencl["local_memory"]) == ('Test "GPU"', 64 << 10)


def test_refuses_other_arguments():
    result = run(ACCEL_INFO, "--jsno", check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert "usage" in result.stderr


@pytest.mark.parametrize(
    ("identity", "number"),
    [
        ({}, 0),
        ({"TEST_OPENCL_PCI_BUS": "0", "TEST_OPENCL_GIVES_UUID": "1"}, 0),
        ({"TEST_OPENCL_PCI_BUS": "4"}, 1),
    ],
    ids=["same address", "same UUID", "another GPU"],
)
def test_a_gpu_is_listed_under_both_backends_and_numbered_once(identity, number):
    assert gpu_numbers(info(**BOTH, **identity)) == {"level_zero:gpu:0": 0, "opencl:gpu:0": number}


def device_or_error(target):
    try:
        with config_context(target_offload=target), profile() as report:
            DBSCAN().fit([[0.0]])
    except OffloadError as error:
        return str(error)
    return report.calls[0].device


def test_gpu_0_is_the_discrete_gpu_by_opencl():
    with worker(**BOTH, TEST_INTEGRATED_GPU="1") as call:
        assert [device.name for device in call(devices)[1:]] == [
            "Test integrated GPU",
            "Test GPU",
            'Test "GPU"',
        ]
        assert call(device_or_error, "gpu:0") == call(device_or_error, "gpu") == "opencl:gpu:0"
        assert call(device_or_error, "level_zero:gpu:1") == "level_zero:gpu:1"
        assert call(device_or_error, "gpu:1") == "level_zero:gpu:0"
        assert "no device matches 'gpu:2'" in call(device_or_error, "gpu:2")


DEFECTS = [
    ("VERSION", "OpenCL 1.1 Mesa 22.3", "has OpenCL 1.1 Mesa 22.3, and libaccel needs 1.2"),
    ("C_VERSION", "OpenCL C 1.0 ", "has OpenCL C 1.0"),
    ("IS_UNAVAILABLE", "1", "not available"),
    ("LACKS_COMPILER", "1", "no compiler"),
]


@pytest.mark.parametrize(("defect", "value", "reason"), DEFECTS, ids=[d[0] for d in DEFECTS])
def test_an_unusable_device_is_listed_with_the_reason_and_has_no_number(defect, value, reason):
    variables = OPENCL.variables | {f"TEST_OPENCL_FIRST_{defect}": value}
    assert reason in info(**variables)["problems"]["opencl"]

    report = info(**variables, POCL_DEVICES="pthread pthread")
    _, unusable, usable = report["devices"]
    assert reason in unusable["unusable"]
    assert "gpu" not in unusable
    assert (usable["unusable"], usable["gpu"], report["problems"]["opencl"]) == (None, 0, None)


@pytest.mark.parametrize("version", ["OpenCL 1.2 x", "OpenCL 2.0", "OpenCL 1.10 x", "1.1", ""])
def test_other_versions_are_usable(version):
    assert gpu_numbers(info(**OPENCL.variables, TEST_OPENCL_FIRST_VERSION=version)) == {
        "opencl:gpu:0": 0
    }


def test_targets_pass_over_an_unusable_device_unless_they_name_it():
    old = {"TEST_OPENCL_FIRST_VERSION": "OpenCL 1.1 old", "POCL_DEVICES": "pthread pthread"}
    with worker(**OPENCL.variables, **old) as call:
        assert [bool(device.unusable) for device in call(devices)] == [False, True, False]
        assert call(device_or_error, "gpu:0") == "opencl:gpu:1"
        assert "unusable: its driver has OpenCL 1.1 old" in call(device_or_error, "opencl:gpu:0")
        assert 'opencl:gpu:0 (Test "GPU", unusable)' in call(device_or_error, "gpu:1")


def test_a_gpu_that_opencl_cannot_use_runs_through_level_zero():
    report = info(**BOTH, TEST_OPENCL_FIRST_VERSION="OpenCL 1.1 old")
    assert [device.get("gpu") for device in report["devices"]] == [None, 0, None]


def test_explains_missing_loaders_and_device_files(tmp_path):
    problems = info(**showing_as_dev(tmp_path))["problems"]
    assert problems["opencl"].startswith("no OpenCL loader")
    assert problems["level_zero"].startswith("no Level Zero loader")
    assert "no GPU's device file" in problems["device_files"]


def without_drivers(vendors):
    return {
        "ACCEL_OPENCL_LOADER": "",
        "ACCEL_LEVEL_ZERO_LOADER": "",
        "OCL_ICD_VENDORS": str(vendors),
        "OCL_ICD_FILENAMES": "",
        "ZE_ENABLE_ALT_DRIVERS": str(vendors / "nothing.so"),
    }


def test_explains_missing_drivers(tmp_path):
    add_render_node(tmp_path)
    problems = info(**without_drivers(tmp_path), **showing_as_dev(tmp_path))["problems"]
    assert f"no vendor file in {tmp_path}" in problems["opencl"]
    assert "no Level Zero driver" in problems["level_zero"]
    assert problems["device_files"] is None

    (tmp_path / "broken.icd").write_text("nothing.so\n")
    assert "are broken.icd" in info(**without_drivers(tmp_path))["problems"]["opencl"]


def test_explains_what_an_nvidia_container_lacks(tmp_path):
    def problem(**changes):
        variables = without_drivers(tmp_path) | showing_as_dev(tmp_path) | changes
        return info(**variables, LD_LIBRARY_PATH=str(tmp_path))["problems"]["opencl"]

    (tmp_path / "nvidiactl").touch()
    driver = tmp_path / "libnvidia-opencl.so.1"
    driver.touch()  # Being no library, it hides any real one.
    assert "NVIDIA_DRIVER_CAPABILITIES includes compute" in problem()

    shutil.copy(DRIVERS / "device_files.so", driver)
    remedy = f"write the line {driver.name} to {tmp_path}/nvidia.icd"
    assert remedy in problem()
    assert remedy in problem(ACCEL_OPENCL_LOADER=os.devnull)
    (tmp_path / "other.icd").write_text("libpocl.so.2\n")
    assert remedy in problem(**OPENCL.variables), "another vendor's GPU does not hide it"

    (tmp_path / "any.icd").write_text(f"{driver}\n")
    assert "NVIDIA" not in problem()


def test_explains_wsl2(tmp_path):
    variables = without_drivers(tmp_path) | showing_as_dev(tmp_path)
    problems = info(**variables, TEST_KERNEL_RELEASE="6.6.87.2-microsoft-standard-WSL2")["problems"]
    assert "no /dev/dxg" in problems["device_files"]

    (tmp_path / "dxg").touch()
    problems = info(**variables)["problems"]
    assert problems["device_files"] is None
    assert "under WSL2, NVIDIA's driver has no OpenCL" in problems["opencl"]
    assert "nvidia.icd" not in problems["opencl"]
    assert info(**OPENCL.variables, **showing_as_dev(tmp_path))["problems"]["opencl"] is None


@pytest.mark.parametrize("outcome", ["WORKS", "FAILS", "FINDS_NONE"])
def test_level_zero_starts_by_the_deprecated_calls_only_if_it_must(outcome):
    # The fake driver writes to standard error if zeInit is called without need.
    loader = {"ACCEL_LEVEL_ZERO_LOADER": str(DRIVERS / "new_level_zero_loader.so")}
    report = info(**LEVEL_ZERO.variables | loader | {f"TEST_INIT_DRIVERS_{outcome}": "1"})
    assert gpu_numbers(report) == {"level_zero:gpu:0": 0}


def errors_without_privilege():
    devices()
    if os.geteuid() == 0:
        os.setgroups([])
        os.setegid(NOBODY)
        os.seteuid(NOBODY)
    return [device_or_error(target) for target in ("gpu:0", "level_zero:gpu:0")]


def test_offload_error_gives_the_same_reasons_and_a_lack_of_permission():
    # Unlike tmp_path, this can be opened to other users.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        node = add_render_node(folder)
        node.chmod(0o060)
        variables = without_drivers(folder) | showing_as_dev(folder)
        with worker(**variables) as call:
            any_gpu, level_zero = call(errors_without_privilege)
        problems = info(**variables)["problems"]
        refusal = f"no permission on {node} (it is for the group {node.group()})"
    assert all(why in any_gpu for why in (refusal, problems["opencl"], problems["level_zero"]))
    assert all(why in level_zero for why in (refusal, problems["level_zero"]))
    assert "OpenCL" not in level_zero
