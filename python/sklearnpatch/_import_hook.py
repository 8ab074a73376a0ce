"""Run a function once a package has been imported, without importing it."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NamedTuple


def when_imported(package: str, action: Callable[[], None]) -> None:
    """Run `action` now if the top-level package is loaded, or else as its import ends."""
    watcher = _Watcher(package, action)
    if package in sys.modules:
        action()
    elif watcher not in sys.meta_path:
        sys.meta_path.insert(0, watcher)


class _Watcher(NamedTuple):
    package: str
    action: Callable[[], None]

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != self.package:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                spec.loader = spec.loader and _WatchedLoader(spec.loader, self)  # type: ignore[assignment]
                return spec
        return None


class _WatchedLoader:
    def __init__(self, loader: Any, watcher: _Watcher) -> None:
        self.loader, self.watcher = loader, watcher

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self.loader
        if module.__spec__ is not None:
            module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        if self.watcher in sys.meta_path:
            sys.meta_path.remove(self.watcher)
            self.watcher.action()
