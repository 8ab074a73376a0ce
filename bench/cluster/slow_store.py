"""Local files behind the latency and the bandwidth of a remote store."""

import time
from typing import Any

from fsspec.implementations.local import LocalFileSystem
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

LATENCY_SECONDS = 0.05
STREAM_BYTES_PER_SECOND = 50e6

_local = LocalFileSystem()
_fetched: list[int] = []


def take_fetched_bytes() -> int:
    """Return the bytes that this process has fetched since the last call."""
    total = sum(_fetched)
    _fetched.clear()
    return total


class _SlowFile(AbstractBufferedFile):  # type: ignore[misc]
    def _fetch_range(self, start: int, end: int) -> bytes:
        data: bytes = _local.cat_file(self.path, start, end)
        _fetched.append(len(data))
        time.sleep(LATENCY_SECONDS + len(data) / STREAM_BYTES_PER_SECOND)
        return data


class SlowStore(AbstractFileSystem):  # type: ignore[misc]
    """Delays each request. With `is_slow=False` it does not, so only parsing takes time."""

    protocol = "slow"
    root_marker = "/"

    def __init__(self, is_slow: bool = True, **options: Any) -> None:
        super().__init__(**options)
        self._is_slow = is_slow

    def ls(self, path: str, detail: bool = True, **_: Any) -> Any:
        time.sleep(LATENCY_SECONDS * self._is_slow)
        return _local.ls(self._strip_protocol(path), detail)

    def info(self, path: str, **_: Any) -> Any:
        time.sleep(LATENCY_SECONDS * self._is_slow)
        return _local.info(self._strip_protocol(path))

    def _open(self, path: str, mode: str = "rb", **_: Any) -> Any:
        return _SlowFile(self, path, mode) if self._is_slow else _local.open(path, mode)
