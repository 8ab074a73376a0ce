"""The records, and the one package that knows scikit-learn's private names."""

import ast
import pickle
import pkgutil

import pytest

from paths import ROOT
from sklearnpatch._adapters.compatibility import compatibility_of
from sklearnpatch._core import registry
from sklearnpatch._sklearn.release import RELEASE

SOURCE = ROOT / "python" / "sklearnpatch"


@pytest.mark.parametrize("record", registry.RECORDS, ids=repr)
def test_what_a_record_refers_to_exists(record):
    assert pickle.loads(pickle.dumps(record)) is record
    for package, reference in [
        ("_adapters", record.adapter),
        ("_adapters", record.export),
        ("_distributed.common", record.distributed_fit),
        ("_sklearn", record.base),
    ]:
        assert reference is None or registry.load(package, reference)


@pytest.mark.skipif(RELEASE < (1, 10), reason="older releases lack some helpers")
def test_the_helpers_that_adapters_bypass_exist():
    methods = [method for record in registry.RECORDS for method in compatibility_of(record).methods]
    paths = {path for method in methods for path in method.bypasses}
    assert len(paths) > 30
    assert all(map(pkgutil.resolve_name, paths))


def test_only_one_package_imports_private_names_or_asks_for_the_release():
    offences = []
    for path in SOURCE.rglob("*.py"):
        if "_sklearn" in path.parts or path.name == "compatibility.py":
            continue
        for node in ast.walk(ast.parse(path.read_text())):
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            for alias in node.names:
                name = ".".join(filter(None, [getattr(node, "module", None), alias.name]))
                if alias.name == "RELEASE" or (name.startswith("sklearn.") and "._" in name):
                    offences.append(f"{path.name}: {name}")
    assert offences == []


def test_a_function_is_patched_from_a_record_too(run_code):
    process = run_code(
        """
        import numpy as np, pytest, sklearn.cluster, sklearnpatch
        from sklearnpatch import _native
        from sklearnpatch._core import registry
        from sklearnpatch._adapters.kmeans import methods
        from sklearnpatch._core.errors import UnsupportedError
        from sklearnpatch._adapters.offload import Method, run

        def argmin(X, Y, *, axis=1, metric="euclidean", metric_kwargs=None):
            if metric != "euclidean":
                raise UnsupportedError(f"metric is {metric!r}")
            labels = np.empty(len(X), np.int32)
            run(_native.kmeans_predict, X, centers=Y, labels=labels)
            return labels

        name = "pairwise_distances_argmin"
        methods.ARGMIN = (Method(name, argmin),)
        record = registry.Record(f"sklearn.metrics:{name}", "kmeans.methods:ARGMIN", (), "", "")
        registry.RECORDS.append(record)
        original, X = record.upstream, np.eye(3)

        sklearnpatch.patch_sklearn(name, verbose=False)
        assert sklearnpatch.sklearn_is_patched(name)
        with sklearnpatch.profile() as report:
            print(sklearn.metrics.pairwise_distances_argmin(X, X[::-1]))
            print(sklearn.metrics.pairwise.pairwise_distances_argmin(X, Y=X, metric="l1"))
        print(*(f"{call.name} {call.device}" for call in report.calls), sep="\\n")
        sklearnpatch.unpatch_sklearn()
        assert record.upstream is original is sklearn.metrics.pairwise.pairwise_distances_argmin
        """
    )
    name = "sklearn.metrics.pairwise_distances_argmin"
    assert process.stdout.splitlines() == ["[2 1 0]", "[0 1 2]", f"{name} cpu", f"{name} sklearn"]
