"""The files that a partition's tasks read, and whether they have changed."""

import io
import pickle
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from fsspec import AbstractFileSystem
from fsspec.core import OpenFile

# What stores call a file's version, or the time of its last change.
_VERSION_FIELDS = {
    *("etag", "generation", "versionid", "md5hash", "content-md5", "sha", "digest"),
    *("mtime", "modified", "lastmodified", "last_modified", "last-modified", "modificationtime"),
    *("updated", "created"),
}


class File(NamedTuple):
    store: Any
    """An fsspec or a PyArrow file system."""
    path: str

    def stamp(self) -> str | None:
        """Changes whenever the file does. None if its store gives no way to tell."""
        if isinstance(self.store, AbstractFileSystem):
            self.store.invalidate_cache()
            facts = self.store.info(self.path)
            size = facts.get("size")
        else:
            info = self.store.get_file_info(self.path)
            facts, size = {"mtime": info.mtime_ns}, info.size
        version = sorted(f"{k}={v}" for k, v in facts.items() if v and k.lower() in _VERSION_FIELDS)
        return f"{size} {version}" if version else None


class _Finder(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickling visits every object in a graph, however its tasks have been fused."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.files: list[File] = []
        self.stores: list[Any] = []
        self.pieces: list[str] = []

    def persistent_id(self, value: Any) -> int | None:
        """Returns 0 for what need not be looked into."""
        if isinstance(value, OpenFile):  # CSV, JSON and text
            self.files.append(File(value.fs, value.path))
        elif isinstance(value, AbstractFileSystem):
            self.stores.append(value)
        elif type(value) is dict and type(value.get("piece")) is tuple:  # Parquet
            self.pieces.append(value["piece"][0])
        elif type(value).__name__ == "FragmentWrapper":  # Parquet, with filesystem="arrow"
            self.files.append(File(value.fragment.filesystem, value.fragment.path))
        elif not isinstance(value, np.ndarray) and type(value).__name__ not in (
            "DataFrame",
            "Series",
        ):
            return None
        return 0


def files_of(graph: dict[Any, Any]) -> list[File]:
    """Those that Dask's own readers open. Empty unless all are known."""
    finder = _Finder()
    try:
        finder.dump(graph)
    except (TypeError, pickle.PicklingError):  # With no cluster, tasks need not pickle.
        return []
    stores = list({id(store): store for store in finder.stores}.values())
    if finder.pieces and (not stores or any(store != stores[0] for store in stores)):
        return []
    files = finder.files + [File(stores[0], path) for path in finder.pieces]
    return list({file.path: file for file in files}.values())
