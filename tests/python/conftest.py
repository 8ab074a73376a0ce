"""Shared fixtures. Nothing here patches scikit-learn unless a test asks for `patched`."""

import fcntl
import logging
import os
import pickle
import subprocess
import sys
import textwrap

import numpy as np
import pytest

# The tests state their own settings. This comes first because the package reads one at import.
for variable in ("ACCEL_TARGET", "ACCEL_VERBOSE", "ACCEL_NUM_THREADS", "SKLEARNPATCH_VERBOSE"):
    os.environ.pop(variable, None)
os.environ["ACCEL_CACHE_DIR"] = os.environ.get("ACCEL_TEST_CACHE_DIR", os.devnull)

import sklearnpatch  # noqa: E402
from installation import Installation  # noqa: E402
from run_modes import CPU  # noqa: E402


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The first of pytest-xdist's workers to ask builds it for all."""
    folder = tmp_path_factory.getbasetemp()
    folder = (folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "installed"
    folder.mkdir(exist_ok=True)
    with (folder / "installation.pickle").open("a+b") as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        record.seek(0)
        if pickled := record.read():
            return pickle.loads(pickled)
        installation = Installation(folder, "enabled")
        pickle.dump(installation, record)
        return installation


@pytest.fixture(scope="session")
def serve(installed):
    """Run examples/serve.c on a model file and on the text of some rows."""
    program = installed.compile("serve")

    def run(path, rows="", *options):
        return subprocess.run(
            [program, path, *options],
            input=rows,
            env={"LD_LIBRARY_PATH": str(installed.libraries)},
            capture_output=True,
            encoding="utf-8",
            timeout=60,
            check=False,
        )

    return run


@pytest.fixture
def unpatch_afterwards():
    yield
    sklearnpatch.unpatch_sklearn()


@pytest.fixture
def patched(unpatch_afterwards):
    sklearnpatch.patch_sklearn(verbose=False)


@pytest.fixture
def on_cpu():
    """Make a call that would fall back to scikit-learn raise instead."""
    with CPU.active():
        yield


@pytest.fixture
def six_points():
    """With eps=3 and min_samples=2, DBSCAN labels them 0, 0, 0, 1, 1, -1."""
    return np.array([[1, 2], [2, 2], [2, 3], [8, 7], [8, 8], [25, 80]], dtype=np.float32)


@pytest.fixture
def three_blobs():
    generator = np.random.default_rng(0)
    return generator.normal(size=(300, 4)) + 6 * generator.integers(3, size=(300, 1))


@pytest.fixture
def log(caplog):
    """pytest's `caplog`, with the package's INFO lines switched on."""
    caplog.set_level(logging.INFO, logger="sklearnpatch")
    return caplog


@pytest.fixture
def debug_log(caplog):
    caplog.set_level(logging.DEBUG, logger="sklearnpatch")
    return caplog


@pytest.fixture
def run_python():
    """Run a fresh interpreter with these arguments and extra environment variables."""

    def run(*arguments, status=0, cwd=None, timeout=120, **environment):
        process = subprocess.run(
            [sys.executable, *map(str, arguments)],
            env=os.environ | {name: str(value) for name, value in environment.items()},
            cwd=cwd,
            capture_output=True,
            text=True,
            timeout=timeout,
            check=False,
        )
        assert process.returncode == status, process.stdout + process.stderr
        return process

    return run


@pytest.fixture
def run_code(run_python):
    """Like `run_python`, for indented source text."""
    return lambda code, *arguments, **options: run_python(
        "-c", textwrap.dedent(code), *arguments, **options
    )


@pytest.fixture
def peak_growth(run_code):
    """The bytes that the code `work` adds to a fresh interpreter's peak memory, after `setup`.

    `ru_maxrss` would not do. It starts at the parent's peak, which hides any growth below that.
    """
    read_peak = "peaks.append(int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]))"

    def measure(setup, work, **options):
        parts = ["peaks = []", setup, read_peak, work, read_peak, "print(peaks[1] - peaks[0])"]
        return 1024 * int(run_code("\n".join(map(textwrap.dedent, parts)), **options).stdout)

    return measure
