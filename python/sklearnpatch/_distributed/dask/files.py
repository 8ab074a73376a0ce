"""Finds the files that a partition's tasks read, and tells whether they have changed."""

import io
import pickle
import sys
from types import BuiltinFunctionType, FunctionType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from dask._task_spec import Task
from dask.core import istask
from fsspec import AbstractFileSystem
from fsspec.core import OpenFile

# The names that stores give to a file's version or modification time.
_VERSION_FIELDS = {
    *("etag", "generation", "versionid", "md5hash", "content-md5", "sha", "digest"),
    *("mtime", "modified", "lastmodified", "last_modified", "last-modified", "modificationtime"),
    *("updated", "created"),
}
_KNOWN_PACKAGES = {
    *("dask", "fsspec", "numpy", "pandas", "pyarrow", "sklearnpatch", "toolz", "cytoolz"),
    *("cloudpickle", *sys.stdlib_module_names),
}


class File(NamedTuple):
    store: Any
    """An fsspec or a PyArrow file system."""
    path: str

    def version_stamp(self) -> str | None:
        """Return text that changes whenever the file does, or None if the store offers none."""
        if isinstance(self.store, AbstractFileSystem):
            self.store.invalidate_cache()
            details = self.store.info(self.path)
            size = details.get("size")
        else:
            info = self.store.get_file_info(self.path)
            details, size = {"mtime": info.mtime_ns}, info.size
        version = sorted(
            f"{k}={v}" for k, v in details.items() if v and k.lower() in _VERSION_FIELDS
        )
        return f"{size} {version}" if version else None


class _Finder(cloudpickle.Pickler):  # type: ignore[misc]
    """Collects a graph's files and tasks. Pickling visits them all, however they are fused."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.files: list[File] = []
        self.stores: list[Any] = []
        self.parquet_paths: list[str] = []
        self.tasks: list[Any] = []
        self.packages: set[str] = set()

    def persistent_id(self, value: Any) -> int | None:
        """Returns 0 to stop the pickler from looking inside the value."""
        if type(value) is Task:
            self.tasks.append(value)
        elif isinstance(value, FunctionType | BuiltinFunctionType | type):
            self.packages.add((value.__module__ or "builtins").partition(".")[0])
        if isinstance(value, OpenFile):  # CSV, JSON and text
            self.files.append(File(value.fs, value.path))
        elif isinstance(value, AbstractFileSystem):
            self.stores.append(value)
        elif type(value) is dict and type(value.get("piece")) is tuple:  # Parquet
            self.parquet_paths.append(value["piece"][0])
        elif type(value).__name__ == "FragmentWrapper":  # Parquet, with filesystem="arrow"
            self.files.append(File(value.fragment.filesystem, value.fragment.path))
        elif not isinstance(value, np.ndarray) and type(value).__name__ not in (
            "DataFrame",
            "Series",
        ):
            return None
        return 0


def _inspect(value: Any) -> _Finder | None:
    finder = _Finder()
    try:
        finder.dump(value)
    except (TypeError, pickle.PicklingError):  # With no cluster, tasks need not pickle.
        return None
    return finder


def files_of(graph: Any) -> list[File]:
    """Return the files that Dask's own readers open in this graph."""
    finder = _inspect(graph)
    if finder is None:
        return []
    stores = finder.stores
    is_one_store = stores and all(store == stores[0] for store in stores)
    files = finder.files + [File(stores[0], path) for path in finder.parquet_paths if is_one_store]
    return list({file.path: file for file in files}.values())


def depends_only_on_files(graph: dict[Any, Any]) -> bool:
    """Return whether the graph's result can change only if the files of `files_of` do.

    That is not so if it calls other packages' code, which may be edited or read something else, or
    if one of its first tasks has no known file.
    """
    finder = _inspect(graph)
    if finder is None or not finder.packages <= _KNOWN_PACKAGES:
        return False
    is_legacy = any(type(task) is tuple and istask(task) for task in graph.values())
    first_steps = (task for task in finder.tasks if not task.dependencies)
    return not is_legacy and all(map(files_of, first_steps))
