"""Run a script or a module as `__main__`, as the interpreter would.

Unlike under `runpy`, it stays `__main__` afterwards, for its threads, executors and exit handlers.
"""

import builtins
import importlib.util
import pkgutil
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader, SourcelessFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple


class Program(NamedTuple):
    module: ModuleType
    code: CodeType
    first_argument: str

    def run(self, arguments: list[str]) -> None:
        sys.argv = [self.first_argument, *arguments]
        sys.modules["__main__"] = self.module
        exec(self.code, vars(self.module))


def from_script(script: str) -> Program | None:
    """Load a script, or the `__main__.py` of a folder or zip file. Return None if it has none."""
    path = str(Path(script).absolute())
    importer = pkgutil.get_importer(path)
    if importer is not None:
        sys.path[: 0 if sys.flags.safe_path else 1] = [path]
        return _from_spec(importer.find_spec("__main__"), script)
    if not sys.flags.safe_path:
        sys.path[0] = str(Path(script).resolve().parent)
    loader: Any
    if path.endswith(".pyc"):
        loader = SourcelessFileLoader("__main__", path)
        code = loader.get_code("__main__")
    else:
        loader = SourceFileLoader("__main__", path)
        code = compile(Path(path).read_bytes(), path, "exec", dont_inherit=True)
    return Program(_main_module(path, loader, None), code, script)


def from_module(name: str) -> Program | None:
    """Load a module, which imports its parent packages. Return None if there is no such module."""
    try:
        spec = importlib.util.find_spec(name)
        if spec is not None and spec.submodule_search_locations is not None:
            spec = importlib.util.find_spec(f"{name}.__main__")
    except (ImportError, ValueError):
        return None
    return _from_spec(spec, None)


def _from_spec(spec: ModuleSpec | None, first_argument: str | None) -> Program | None:
    get_code = getattr(spec.loader, "get_code", None) if spec else None
    if spec is None or get_code is None or (code := get_code(spec.name)) is None:
        return None
    origin = str(spec.origin)
    return Program(_main_module(origin, spec.loader, spec), code, first_argument or origin)


def _main_module(path: str, loader: object, spec: ModuleSpec | None) -> ModuleType:
    module = ModuleType("__main__")
    vars(module).update(
        __builtins__=builtins,
        __cached__=spec and spec.cached,
        __file__=path,
        __loader__=loader,
        __package__=spec and spec.parent,
        __spec__=spec,
    )
    return module
