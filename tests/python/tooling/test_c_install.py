"""The installed C library, used as a C programmer would use it."""

import re

import pytest

from installation import Installation, exported_symbols, run
from paths import ROOT
from run_modes import DEVICE
from sklearnpatch import _native


@pytest.mark.parametrize("target", ["cpu", DEVICE])
def test_the_example_runs_on_its_target(installed, target):
    result = installed.run_example(target)
    dbscan, kmeans = result.stdout.splitlines()
    assert dbscan == f"DBSCAN on {target}: labels 0 0 0 1 1 -1"
    assert kmeans.startswith(f"k-means on {target}: inertia 1.833,")
    assert result.stderr == ""


@pytest.mark.parametrize("target", ["opencl:gpu:99", "gpuu"])
def test_the_example_explains_a_target_that_it_cannot_use(installed, target):
    result = installed.run_example(target, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert target in result.stderr


def test_accel_info_lists_the_version_and_the_devices(installed):
    info = installed.info()
    assert installed.pkg_config("--modversion").strip() in info
    assert DEVICE in info


def test_exports_exactly_the_listed_symbols_which_its_headers_declare(installed):
    listed = (ROOT / "libaccel" / "exported-symbols.txt").read_text().split()
    headers = sorted((installed.prefix / "include").rglob("*.h"))
    assert [header.name for header in headers] == ["accel.h", "accel_interop.h"]
    text = "".join(header.read_text() for header in headers)
    declared = re.findall(r"^ACCEL_API [^(]*\b(accel_\w+)\(", text, re.MULTILINE)
    assert exported_symbols(installed.libraries / "libaccel.so") == listed == sorted(declared)


def test_the_binding_keeps_its_copy_of_the_library_private():
    # threadpoolctl recognises the binding by the second symbol.
    assert exported_symbols(_native.__file__) == ["PyInit__native", "sklearnpatch_version"]


def test_has_a_versioned_soname_and_needs_no_loader(installed):
    dynamic = run("readelf", "--dynamic", installed.libraries / "libaccel.so").stdout
    assert re.search(r"\(SONAME\).*\[libaccel\.so\.\d", dynamic)
    assert "libOpenCL" not in dynamic
    assert "libze" not in dynamic


@pytest.mark.slow
def test_a_build_without_the_optional_libraries_works_and_says_so(tmp_path):
    bare = Installation(tmp_path, "disabled")
    assert "labels 0 0 0 1 1 -1" in bare.run_example("cpu").stdout
    assert re.search(r"buil[dt]", bare.run_example(DEVICE, check=False).stderr)
    info = bare.info()
    assert DEVICE not in info
    assert all(library in info.lower() for library in ("opencl", "hwloc", "tbbmalloc"))
    for reason in ("built without OpenCL", "built without Level Zero"):
        assert reason in info
        assert reason in bare.run_example("gpu", check=False).stderr
