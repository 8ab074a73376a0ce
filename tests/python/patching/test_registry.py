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
