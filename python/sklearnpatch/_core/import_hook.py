"""Hooks that run a function after a package is imported, or before a class is first used."""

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

    In the second case the package's import lock is still held, and `in_import`, if given, runs in
    place of `action`.
    """
    hook = _PostImportFinder(package, in_import or action)
    if package in sys.modules:
        action()
    elif hook not in sys.meta_path:
        sys.meta_path.insert(0, hook)


def before_first_use(kind: type, action: Callable[[], None]) -> None:
    """Run `action` before the first read of any attribute of any instance of the class.

    The hook is removed once `action` has returned, so threads that arrive before then each run it.
    The class must not define `__getattribute__`.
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


class _PostImportFinder(NamedTuple):
    """Finds the package through the finders that follow it, and wraps the loader."""

    package: str
    action: Callable[[], None]

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != self.package:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                spec.loader = spec.loader and _PostImportLoader(spec.loader, self)  # type: ignore[assignment]
                return spec
        return None


class _PostImportLoader:
    """Runs the real loader, removes the hook, and then runs its action."""

    def __init__(self, loader: Any, hook: _PostImportFinder) -> None:
        self.loader, self.hook = loader, hook

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self.loader
        if module.__spec__ is not None:
            module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        if self.hook in sys.meta_path:
            # Make a new list, since other threads may be iterating over the old one.
            sys.meta_path = [finder for finder in sys.meta_path if finder != self.hook]
            self.hook.action()
