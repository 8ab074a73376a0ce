"""The binding raises MemoryError, and leaks nothing, whichever of Python's allocations fails."""

import pytest

from paths import SUPPORT
from sklearnpatch import _native


@pytest.mark.slow
def test_every_computation_survives_each_failed_allocation(run_python):
    pytest.importorskip("_testcapi", reason="this Python was built without its test modules")
    failed_in = set(run_python(SUPPORT / "binding_out_of_memory.py").stdout.split())
    families = ("kmeans_", "dbscan", "index_", "columns_", "forest_", "ensemble_", "boosting_")
    families += ("hdbscan_", "optics", "silhouette", "minibatch_", "knn_impute")
    assert failed_in >= {name for name in vars(_native) if name.startswith(families)} | {"devices"}
