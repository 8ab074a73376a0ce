"""Each folder uses only the layers below it. pyproject.toml lists the Python package's layers."""

import ast
import shutil

import pytest

from paths import ROOT

PACKAGE = ROOT / "python" / "sklearnpatch"


@pytest.fixture
def lint_imports(run_python):
    """Check the package that lies in a folder against the contracts, and return the report."""
    pytest.importorskip("importlinter")
    code = "from importlinter.cli import lint_imports_command; lint_imports_command()"
    options = [ROOT / "pyproject.toml", "--no-cache"]
    return lambda folder, status: run_python("-c", code, *options, cwd=folder, status=status).stdout


def test_python_imports_follow_the_layers(lint_imports):
    lint_imports(PACKAGE.parent, status=0)


def test_each_contract_catches_a_wrong_import(lint_imports, tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / PACKAGE.name)
    wrong_imports = {
        "_sklearn": "sklearnpatch._patch.patching",
        "_core": "sklearn",
        "_adapters/trees": "sklearnpatch._adapters.kmeans.methods",
        "_distributed/dask": "sklearnpatch._distributed.spark.driver",
        "_distributed/common": "pyspark",
    }
    for folder, module in wrong_imports.items():
        (copy / folder / "wrong.py").write_text(f"def lazily():\n    import {module}\n")
    report = " ".join(lint_imports(tmp_path, status=1).split())
    assert "Contracts: 0 kept" in report
    for folder, module in wrong_imports.items():
        assert f"{folder.replace('/', '.')}.wrong -> {module}" in report


def test_no_folder_imports_a_public_name_from_the_top_of_the_package():
    """The contracts cannot tell such an import from one of the compiled `_native`."""
    offences = []
    for path in PACKAGE.glob("*/**/*.py"):
        depth = len(path.relative_to(PACKAGE).parts)
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Import(names):
                    wrong = [alias.name for alias in names if alias.name == PACKAGE.name]
                case ast.ImportFrom(module, names, level) if (module, level) in [
                    (PACKAGE.name, 0),
                    (None, depth),
                ]:
                    wrong = [alias.name for alias in names if not alias.name.startswith("_")]
                case _:
                    continue
            offences += [f"{path.relative_to(PACKAGE)}: {name}" for name in wrong]
    assert offences == []
