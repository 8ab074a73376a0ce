"""The wheel, the sdist and the repository, each installed in a fresh environment as a user would.

All three come from the last commit, and pip needs its index.
"""

import platform
import re
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from installation import exported_symbols, run
from paths import ROOT
from run_modes import DEVICE
from sklearnpatch import _native

pytestmark = pytest.mark.slow

LOADERS = ("libOpenCL.so.1", "libze_loader.so.1", "libclblast.so.1")
BUNDLED = ("libhwloc.so.15", "libtbbmalloc.so.2", "libudev.so.1")
HEADERS = ("CL/cl.h", "CL/opencl.h", "clblast_c.h", "level_zero/ze_api.h")
OLDEST_PYTHON = shutil.which("python3.11", path="/usr/bin")


class Environment:
    """A virtual environment, used from a folder that holds nothing of the checkout but the tour."""

    def __init__(self, folder, requirement, python=sys.executable, **environment):
        self.folder = folder
        self.executable = folder / "venv" / "bin" / "python"
        run(python, "-m", "venv", folder / "venv")
        install = ("-m", "pip", "install", "--no-compile", "--no-cache-dir")
        self.python(*install, requirement, "pillow", **environment)
        shutil.copy(ROOT / "examples" / "tour.py", folder)

    def python(self, *arguments, **options):
        return run(self.executable, *arguments, cwd=self.folder, PYTHONPATH="", **options)

    def check_tour(self, **environment):
        """Return the devices that the tour lists."""
        tour = self.python("tour.py", SKLEARNPATCH_VERBOSE="INFO", **environment)
        devices, results = tour.stdout.split("\n\n")[:2]
        rows = results.splitlines()[1:]
        assert len(rows) >= 8
        assert all(re.search(r"x  (cpu|\S+:gpu:\d) +yes", row) for row in rows), results
        assert tour.stderr.count(".fit: running accelerated version") >= len(rows)
        assert "fallback" not in tour.stderr
        return [line.split()[0] for line in devices.splitlines()[1:]]


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    made = run(ROOT / "scripts" / "dist", tmp_path_factory.mktemp("dist")).stdout
    return dict(zip(("sdist", "wheel"), map(Path, made.splitlines()), strict=True))


@pytest.fixture(scope="module")
def from_wheel(dist, tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("wheel"), dist["wheel"])


def test_the_wheel_runs_the_tour_and_finds_a_device(from_wheel):
    assert {"cpu", DEVICE} <= set(from_wheel.check_tour())
    code = "from sklearn.cluster import DBSCAN; DBSCAN().fit([[0.0]])"
    (from_wheel.folder / "mine.py").write_text(code)
    assert (
        DEVICE
        in from_wheel.python("-m", "sklearnpatch", "-v", "--target", DEVICE, "mine.py").stderr
    )


def test_the_wheel_runs_the_tour_where_no_loader_or_system_library_opens(from_wheel, tmp_path):
    # The dynamic linker takes the first file of a name, and fails if that is no library.
    for name in LOADERS + BUNDLED:
        (tmp_path / name).touch()
        opening = f"import ctypes; ctypes.CDLL({name!r})"
        assert (
            "OSError"
            in from_wheel.python("-c", opening, check=False, LD_LIBRARY_PATH=tmp_path).stderr
        )
    assert from_wheel.check_tour(LD_LIBRARY_PATH=tmp_path) == ["cpu"]

    command = ("-m", "sklearnpatch", "--target", "gpu", "tour.py")
    refusal = from_wheel.python(*command, check=False, LD_LIBRARY_PATH=tmp_path).stderr
    assert re.search("OffloadError: .*no OpenCL loader", refusal)
    assert ("no Level Zero loader" in refusal) == (platform.machine() == "x86_64")


def test_the_wheel_calls_its_own_hwloc_and_tbbmalloc(from_wheel):
    # What is mapped proves nothing: tbbmalloc opens its own usual name, and so any system copy.
    (binding,) = from_wheel.folder.glob("venv/lib/*/site-packages/sklearnpatch/_native.abi3.so")
    trace = from_wheel.python("-c", f"import ctypes; ctypes.CDLL('{binding}')", LD_DEBUG="bindings")
    for symbol in ("hwloc_topology_load", "scalable_aligned_malloc"):
        (library,) = re.findall(rf"_native\S+ \[0\] to (\S+) .*`{symbol}'", trace.stderr)
        assert Path(library).resolve().parent == binding.parents[1].resolve() / "sklearnpatch.libs"


def test_the_wheel_is_abi3_and_has_a_notice_for_all_that_it_holds(dist, tmp_path):
    assert re.fullmatch(r"sklearnpatch-[\d.]+-cp311-abi3-manylinux.*\.whl", dist["wheel"].name)
    with zipfile.ZipFile(dist["wheel"]) as wheel:
        wheel.extractall(tmp_path)
    assert exported_symbols(tmp_path / "sklearnpatch" / "_native.abi3.so") == exported_symbols(
        _native.__file__
    )
    assert not [path for path in tmp_path.rglob("*") if path.suffix in (".c", ".h", ".pyc")]

    (licences,) = tmp_path.glob("*.dist-info/licenses")
    assert (licences / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    for library in (tmp_path / "sklearnpatch.libs").iterdir():
        notice = (licences / "bundled" / f"{library.name.rsplit('-', 1)[0]}.txt").read_text()
        assert "Copyright" in notice
        for longer in re.findall(r"common-licenses/([\w.-]*\w)", notice):
            assert (licences / "bundled" / longer).stat().st_size > 1000


TYPED_SCRIPT = """
import sklearnpatch

with sklearnpatch.profile() as report:
    reveal_type(report.calls[0].seconds)
reveal_type(sklearnpatch.devices()[0].filter_string)
reveal_type(sklearnpatch.__version__)
sklearnpatch.patch_sklearn(verbose="yes")
"""


def test_a_users_mypy_sees_the_wheels_types(from_wheel):
    (from_wheel.folder / "typed.py").write_text(TYPED_SCRIPT)
    mypy = (sys.executable, "-m", "mypy", "--strict", "--python-executable", from_wheel.executable)
    report = run(*mypy, "typed.py", check=False, cwd=from_wheel.folder).stdout
    assert re.findall(r'Revealed type is "(?:builtins\.)?(\w+)"', report) == ["float", "str", "str"]
    assert re.findall(r"error: .*\[(.*)\]", report) == ["arg-type"]


def test_the_sdist_runs_the_tour(dist, tmp_path):
    with tarfile.open(dist["sdist"]) as sdist:
        assert any(name.endswith("/LICENSE") for name in sdist.getnames())
    assert DEVICE in Environment(tmp_path, dist["sdist"]).check_tour()


@pytest.fixture
def bare_machine(tmp_path):
    """The environment of a build that finds a compiler, but no device API or pkg-config file."""
    folder = tmp_path / "unusable"
    for header in HEADERS:
        (folder / header).parent.mkdir(parents=True, exist_ok=True)
        (folder / header).write_text("#error This machine lacks the header.\n")
    return {"CPATH": str(folder), "PKG_CONFIG_LIBDIR": str(folder), "PKG_CONFIG_PATH": ""}


def test_the_repository_built_with_only_a_compiler_computes_on_a_device(tmp_path, bare_machine):
    installed = Environment(tmp_path, f"git+{ROOT.resolve().as_uri()}", **bare_machine)
    assert DEVICE in installed.check_tour()
    code = "from sklearnpatch.cluster import DBSCAN; DBSCAN().fit([[0.0]])"
    log = installed.python("-c", code, ACCEL_TARGET=DEVICE, SKLEARNPATCH_VERBOSE="INFO").stderr
    assert f"[{DEVICE}, " in log
    (tags,) = tmp_path.glob("venv/lib/*/site-packages/sklearnpatch-*.dist-info/WHEEL")
    assert "Tag: cp311-abi3-" in tags.read_text()


@pytest.mark.skipif(not OLDEST_PYTHON, reason="Python 3.11 is not installed")
def test_the_wheel_runs_the_tour_on_the_oldest_python(dist, tmp_path):
    assert DEVICE in Environment(tmp_path, dist["wheel"], OLDEST_PYTHON).check_tour()
