"""The binding raises MemoryError, and leaks nothing, whichever of Python's allocations fails."""

from pathlib import Path

import pytest

from sklearnpatch import _native


@pytest.mark.slow
def test_every_computation_survives_each_failed_allocation(run_python):
    pytest.importorskip("_testcapi", reason="this Python was built without its test modules")
    starved = set(run_python(Path(__file__).with_name("binding_shortage.py")).stdout.split())
    families = ("kmeans_", "dbscan", "index_", "columns_", "forest_", "ensemble_", "boosting_")
    assert starved >= {name for name in vars(_native) if name.startswith(families)} | {"devices"}
