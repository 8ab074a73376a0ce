"""Each folder uses only the layers below it.

The C layers are listed here, and the Python package's in pyproject.toml.
"""

import ast
import os
import re
import shutil
from pathlib import Path

import pytest

from paths import ROOT

PACKAGE = ROOT / "python" / "sklearnpatch"

# Each folder of libaccel/, and the others whose headers it may include. All but the first two may
# also include those two.
LIBRARY_LAYERS = {
    "include": [],
    "core": [],
    "spatial": [],
    "model": [],
    "ops": ["spatial", "model"],
    "algorithms/kmeans": ["ops", "spatial"],
    "algorithms/neighbors": ["ops", "spatial"],
    "algorithms/dbscan": ["ops", "spatial", "algorithms/neighbors"],
    "algorithms/hdbscan": ["spatial", "algorithms/neighbors"],
    "algorithms/optics": ["spatial", "algorithms/neighbors"],
    "algorithms/silhouette": ["spatial"],
    "algorithms/exact_trees": ["ops", "model"],
    "algorithms/impute": ["spatial"],
    "algorithms/isolation_forest": ["model", "algorithms/exact_trees"],
    "algorithms/hist_gbdt": ["ops", "model"],
    "algorithms/tree_predict": ["ops", "model"],
    "cpu": ["ops", "spatial", "model"],
    "opencl/runtime": [],
    "opencl/api": ["opencl/runtime"],
    "opencl/ops": ["opencl/runtime", "ops", "spatial", "model"],
    "level_zero": ["opencl/runtime"],
}
PUBLIC = "libaccel/include"
C_LAYERS = {
    **{
        f"libaccel/{folder}": [PUBLIC, "libaccel/core", *(f"libaccel/{name}" for name in others)]
        for folder, others in LIBRARY_LAYERS.items()
    },
    PUBLIC: [],
    "dispatch": ["libaccel"],
    "python/sklearnpatch/_native": [PUBLIC],
    "examples": [PUBLIC],
    "tests/c/api": [PUBLIC, "tests/c/support"],
    "tests/c/support": [PUBLIC],
}
LAYERED_FOLDERS = ["libaccel", *(name for name in C_LAYERS if not name.startswith("libaccel"))]


def included_headers(root, source):
    """The project's headers that a source includes, found as the compiler finds them."""
    text = (root / source).read_text()
    for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', text, re.MULTILINE):
        paths = (Path(os.path.normpath(Path(base, name))) for base in (source.parent, PUBLIC, "."))
        if header := next((path for path in paths if (root / path).is_file()), None):
            yield header


def wrong_includes(root):
    for folder in LAYERED_FOLDERS:
        for path in sorted((root / folder).rglob("*.[ch]")):
            source = path.relative_to(root)
            layer = next((name for name in C_LAYERS if source.is_relative_to(name)), None)
            if layer is None:
                yield f"{source} is in no layer"
                continue
            for header in included_headers(root, source):
                if not any(header.is_relative_to(name) for name in [layer, *C_LAYERS[layer]]):
                    yield f"{source} includes {header}"


def test_c_includes_follow_the_layers():
    assert list(wrong_includes(ROOT)) == []


@pytest.mark.parametrize(
    ("source", "include", "complaint"),
    [
        ("libaccel/cpu/kernels/a.c", '"libaccel/algorithms/kmeans/kmeans.h"', "includes"),
        ("libaccel/algorithms/kmeans/a.h", '"../../cpu/pool.h"', "includes"),
        ("libaccel/core/a.c", '"libaccel/spatial/metric.h"', "includes"),
        ("libaccel/include/a.h", '"libaccel/core/job.h"', "includes"),
        ("python/sklearnpatch/_native/a.c", "<libaccel/core/job.h>", "includes"),
        ("libaccel/algorithms/new/a.c", '"accel.h"', "is in no layer"),
    ],
)
def test_a_wrong_include_is_caught(tmp_path, source, include, complaint):
    shutil.copytree(ROOT / "libaccel", tmp_path / "libaccel")
    (tmp_path / source).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / source).write_text(f"#include {include}\n")
    (found,) = wrong_includes(tmp_path)
    assert found.startswith(f"{source} {complaint}")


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
