"""The plugin that runs scikit-learn's tests ignores a failure only if it happens unpatched too."""

import pytest

from paths import ROOT

pytestmark = pytest.mark.slow

TESTS = """
import pytest
from sklearn.cluster import DBSCAN
from sklearnpatch import sklearn_is_patched

@pytest.mark.parametrize("metric", ["l1", "l2", "canberra"])
def test_clusters(metric):
    DBSCAN(metric=metric).fit([[0.0], [1.0]])

@pytest.mark.parametrize("form", ["a b::c[0]"])
def test_broken_anyway(form):
    assert False

def test_broken_by_the_patch():
    assert not sklearn_is_patched()
"""


@pytest.mark.parametrize(("selection", "status"), [("test", 1), ("not by_the_patch", 0)])
def test_status_and_counts_from_workers(run_python, tmp_path, selection, status):
    (tmp_path / "test_some.py").write_text(TESTS)
    options = ["-c", "tests/upstream/pytest.ini", "-p", "tests.upstream.plugin", "-n", "1"]
    options += ["--rootdir", tmp_path, "-k", selection]
    report = run_python("-m", "pytest", *options, tmp_path, status=status, cwd=ROOT).stdout
    assert "2 calls ran natively" in report
    assert "1 metric is 'canberra'" in report
    assert "do not count\n        1 test_some.py::test_broken_anyway\n" in report
    assert ("test_broken_by_the_patch passes unpatched" in report) == bool(status)
