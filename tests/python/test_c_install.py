"""The installed C library, used as a C programmer would use it."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from run_modes import DEVICE

ROOT = Path(__file__).parents[2]


def run(*command, check=True, **environment):
    result = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


class Installation:
    def __init__(self, folder, features):
        self.prefix, self.example, build = folder / "prefix", folder / "cluster", folder / "build"
        self.libraries = self.prefix / "lib"
        # The distribution's Meson, which is the oldest that has to work.
        meson = shutil.which("meson", path=f"/usr/bin:{os.environ['PATH']}")
        options = [f"--prefix={self.prefix}", "--libdir=lib", f"--auto-features={features}"]
        run(meson, "setup", build, ROOT, "--buildtype=plain", *options)
        run(meson, "install", "-C", build)
        shutil.rmtree(build)

        source, strict = ROOT / "examples" / "cluster.c", ["-Wall", "-Wextra", "-Wpedantic"]
        flags = shlex.split(self.pkg_config("--cflags", "--libs"))
        run("cc", "-std=c11", "-Werror", *strict, source, "-o", self.example, *flags)

    def pkg_config(self, *options):
        folder = str(self.libraries / "pkgconfig")
        return run("pkg-config", *options, "accel", PKG_CONFIG_PATH=folder).stdout

    def run_example(self, target, check=True):
        return run(self.example, target, check=check, LD_LIBRARY_PATH=str(self.libraries))

    def info(self):
        return run(self.prefix / "bin" / "accel-info", LD_LIBRARY_PATH=str(self.libraries)).stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("full"), "enabled")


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


def test_exports_exactly_the_functions_of_its_one_header(installed):
    (header,) = (installed.prefix / "include").rglob("*.h")
    declared = re.findall(r"^ACCEL_API [^(]*\b(accel_\w+)\(", header.read_text(), re.MULTILINE)
    symbols = run("nm", "-D", "--defined-only", installed.libraries / "libaccel.so").stdout
    assert {line.split()[-1] for line in symbols.splitlines()} == set(declared)


def test_has_a_versioned_soname_and_needs_no_opencl_loader(installed):
    dynamic = run("readelf", "--dynamic", installed.libraries / "libaccel.so").stdout
    assert re.search(r"\(SONAME\).*\[libaccel\.so\.\d", dynamic)
    assert "libOpenCL" not in dynamic


def test_a_build_without_the_optional_libraries_works_and_says_so(tmp_path):
    bare = Installation(tmp_path, "disabled")
    assert "labels 0 0 0 1 1 -1" in bare.run_example("cpu").stdout
    assert re.search(r"buil[dt]", bare.run_example(DEVICE, check=False).stderr)
    info = bare.info()
    assert DEVICE not in info
    assert all(library in info.lower() for library in ("opencl", "hwloc", "tbbmalloc"))
