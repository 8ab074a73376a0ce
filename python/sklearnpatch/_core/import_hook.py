"""Run a function once a package has been imported, or a class used, without causing either."""

import contextlib
import sys
import threading
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NamedTuple


def when_imported(
    package: str, action: Callable[[], None], in_import: Callable[[], None] | None = None
) -> None:
    """Run `action` now if the top-level package is loaded, or else as its import ends.

    That import still holds the package's lock then. `in_import`, if given, runs there instead.
    """
    watcher = _Watcher(package, in_import or action)
    if package in sys.modules:
        action()
    elif watcher not in sys.meta_path:
        sys.meta_path.insert(0, watcher)


def before_first_use(kind: type, action: Callable[[], None]) -> None:
    """Run `action` before any attribute of an instance is read, until one run of it has ended.

    Threads that arrive together each run it. The class must not define `__getattribute__`.
    """
    running: set[int] = set()

    def run_and_get(instance: object, name: str) -> Any:
        thread = threading.get_ident()
        if thread not in running:
            running.add(thread)
            try:
                action()
            finally:
                running.remove(thread)
            with contextlib.suppress(AttributeError):
                del kind.__getattribute__
        return super(kind, instance).__getattribute__(name)  # type: ignore[arg-type]

    kind.__getattribute__ = run_and_get  # type: ignore[assignment,method-assign]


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
            # A new list, since other threads may be going through the old one.
            sys.meta_path = [finder for finder in sys.meta_path if finder != self.watcher]
            self.watcher.action()
