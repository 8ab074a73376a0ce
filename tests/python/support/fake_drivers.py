"""Processes whose GPU is one of the drivers of tests/fake_drivers."""

import contextlib
import ctypes
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

from paths import ROOT

BUILD = ROOT / "build" / "main"
DRIVERS = BUILD / "tests" / "fake_drivers"
NO_LOADERS = {"ACCEL_OPENCL_LOADER": os.devnull, "ACCEL_LEVEL_ZERO_LOADER": os.devnull}

needs_fake_drivers = pytest.mark.skipif(
    not (DRIVERS / "level_zero_driver.so").exists(), reason="scripts/test builds the fake drivers"
)


@dataclass(frozen=True)
class FakeDriver:
    target: str
    library: Path
    variables: dict[str, str]

    def __str__(self):
        return self.library.stem

    @property
    def harness(self):
        """tests/fake_drivers/harness.h, in the process that uses this driver."""
        library = ctypes.CDLL(str(self.library))
        library.harness_fail.restype = ctypes.c_bool
        return library

    @contextlib.contextmanager
    def failing(self, step, skip=0):
        self.harness.harness_fail(step.encode(), skip)
        try:
            yield
        finally:
            never_reached = self.harness.harness_fail(b"", -1)
        assert not never_reached, step

    def steps(self, step):
        return self.harness.harness_steps(step.encode())


LEVEL_ZERO = FakeDriver(
    "level_zero:gpu:0",
    DRIVERS / "level_zero_driver.so",
    {
        "ACCEL_LEVEL_ZERO_LOADER": "",
        "ZE_ENABLE_ALT_DRIVERS": str(DRIVERS / "level_zero_driver.so"),
        "ZE_ENABLE_VALIDATION_LAYER": "1",
        "ZE_ENABLE_PARAMETER_VALIDATION": "1",
    },
)
OPENCL = FakeDriver(
    "opencl:gpu:0",
    DRIVERS / "opencl_shim.so",
    {"ACCEL_OPENCL_LOADER": str(DRIVERS / "opencl_shim.so")},
)


def showing_as_dev(folder):
    """The environment in which libaccel's search of /dev finds this folder instead."""
    return {"LD_PRELOAD": str(DRIVERS / "device_files.so"), "TEST_DEV": str(folder)}


def add_render_node(folder):
    node = folder / "dri" / "renderD128"
    node.parent.mkdir()
    node.touch()
    return node


@contextlib.contextmanager
def worker(**variables):
    """Yield a function that makes a call in one new process, which has only the drivers given."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with mock.patch.dict(os.environ, NO_LOADERS | variables):
            pool.submit(int).result()
        yield lambda function, *arguments: pool.submit(function, *arguments).result(timeout=300)
