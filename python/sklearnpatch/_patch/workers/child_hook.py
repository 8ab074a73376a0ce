"""An import hook that applies the parent's state in a spawned child, once the child needs it.

Importing this package would double an idle child's start-up time. So the child is sent this file's
source, which must import only what `multiprocessing` has already loaded.
"""

import importlib.util
import multiprocessing.spawn
import pickle
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

TYPE_CHECKING = False  # The child may not have loaded `typing`.
if TYPE_CHECKING:
    from typing import Any

KEY = "sklearnpatch"
"""Our key in the preparation data that `multiprocessing` sends to a child."""
_PACKAGE = "sklearnpatch"
_TRIGGERS = (_PACKAGE, "sklearn", "joblib")


class ChildHook:
    """Unpickling this installs a hook, which unpickles `state` on any import of `_TRIGGERS`."""

    def __init__(self, source: str, state: bytes, search_path: list[str]) -> None:
        self.source, self.state, self.search_path = source, state, search_path

    def __reduce__(self) -> "tuple[Any, ...]":
        namespace = {"__name__": __name__, "fields": vars(self)}
        return exec, (f"{self.source}\nChildHook(**fields).install()", namespace)

    def install(self) -> None:
        if not sys.modules.keys().isdisjoint(_TRIGGERS):  # A fork server has preloaded one.
            multiprocessing.spawn.prepare({"sys_path": self.search_path})
            pickle.loads(self.state)
            return
        sys.meta_path.insert(0, self)
        prepare = multiprocessing.spawn.get_preparation_data

        def prepare_with_hook(*args: "Any", **kwargs: "Any") -> "dict[str, Any]":
            return {**prepare(*args, **kwargs), KEY: self}

        multiprocessing.spawn.get_preparation_data = prepare_with_hook

    def find_spec(self, name: str, path: "Any", target: "Any" = None) -> ModuleSpec | None:
        """Only wrap the loader, because this runs under the interpreter's global import lock."""
        if name not in _TRIGGERS:
            return None
        for finder in [finder for finder in sys.meta_path if finder is not self]:
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                spec.loader = spec.loader and _Loader(spec.loader, self)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """Applies the state as sklearnpatch's import ends. The other triggers import sklearnpatch."""

    def __init__(self, loader: "Any", hook: ChildHook) -> None:
        self.loader, self.hook = loader, hook

    def __getattr__(self, name: str) -> "Any":
        return getattr(self.loader, name)

    def create_module(self, spec: ModuleSpec) -> "Any":
        if spec.name != _PACKAGE:
            importlib.import_module(_PACKAGE)
            # The state has added import hooks, which must see this import too.
            found = importlib.util.find_spec(spec.name)
            spec.loader = found.loader if found else self.loader
        return self.loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self.loader
        if module.__spec__ is not None:
            module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        if self.hook in sys.meta_path:
            pickle.loads(self.hook.state)
            # Make a new list, since other threads may be iterating over the old one.
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self.hook]
