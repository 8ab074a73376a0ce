"""A partition's rows in a file on its worker, as a matrix in C order, read a block at a time."""

import errno
import os
import tempfile
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearnpatch._core.text import format_bytes

from .agent import Job
from .errors import SpillLostError

BLOCK_BYTES = 4 << 20
MISSING_CODE = -1
_TAG_BYTES = 16


class Spill(NamedTuple):
    path: str
    shape: tuple[int, int]
    dtype: str
    checksum: int
    codes: NDArray[np.float32] | None = None
    """For each of the leading, categorical columns: a table from the file's codes to the fit's.

    The last entry, at MISSING_CODE, is for NaN.
    """
    key: bytes | None = None
    """If set, each block is encrypted with AES-GCM. Its first row's number is its nonce."""

    @property
    def nbytes(self) -> int:
        return self.shape[0] * self.shape[1] * np.dtype(self.dtype).itemsize

    def blocks(self) -> Iterator[NDArray[Any]]:
        rows, columns = self.shape
        step = _block_rows(columns, self.dtype)
        try:
            with Path(self.path).open("rb") as file:
                for first in range(0, rows, step):
                    block = np.empty((min(step, rows - first), columns), self.dtype)
                    if not self._read(file, first, block):
                        raise SpillLostError(self.path)
                    for column, codes in enumerate(() if self.codes is None else self.codes):
                        local_codes = np.nan_to_num(block[:, column], nan=MISSING_CODE)
                        block[:, column] = codes[local_codes.astype(np.intp)]
                    yield block
        except FileNotFoundError:
            raise SpillLostError(self.path) from None

    def _read(self, file: Any, first: int, block: NDArray[Any]) -> bool:
        if self.key is None:
            return bool(file.readinto(block.data) == block.nbytes)
        from cryptography.exceptions import InvalidTag

        with suppress(InvalidTag):
            sealed = file.read(block.nbytes + _TAG_BYTES)
            block.data.cast("B")[:] = _cipher(self.key).decrypt(first.to_bytes(12), sealed, None)
            return True
        return False


def _cipher(key: bytes) -> Any:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    return AESGCM(key)


def _block_rows(columns: int, dtype: Any) -> int:
    return max(1, BLOCK_BYTES // (columns * np.dtype(dtype).itemsize))


def write_spill(folder: Path, values: NDArray[Any], *, encrypts: bool = False) -> Spill:
    """Only the owner can read the file. An encrypted one has a key of its own, never stored."""
    key = os.urandom(32) if encrypts else None
    checksum, step = 0, _block_rows(values.shape[1], values.dtype)
    try:
        descriptor, path = tempfile.mkstemp(".rows", dir=folder)
        with os.fdopen(descriptor, "wb") as file:
            for first in range(0, len(values), step):
                block = np.ascontiguousarray(values[first : first + step]).data.cast("B")
                checksum = zlib.crc32(block, checksum)
                file.write(_cipher(key).encrypt(first.to_bytes(12), block, None) if key else block)
    except OSError as error:
        raise disk_error(error, folder, values.nbytes) from None
    return Spill(path, (len(values), values.shape[1]), values.dtype.name, checksum, key=key)


def disk_error(error: OSError, folder: Path, size: int) -> OSError:
    """Return the error with a message that names the folder and says what to do."""
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    cause = "is full" if is_full else "cannot be written"
    return OSError(
        error.errno,
        f"the cache disk {cause} ({error.strerror}): a partition of {format_bytes(size)} was to go "
        f"under {folder.parent}. Make room there, or give another cache_dir (on Spark, "
        "spark.local.dir)",
    )


def read_blocks(job: Job, spills: Sequence[Spill]) -> Iterator[NDArray[Any]]:
    """Yield the spills' blocks, and count the time as waiting for data."""
    started = time.perf_counter()
    for spill in spills:
        for block in spill.blocks():
            job.agent.metrics.reading += time.perf_counter() - started
            job.note_progress()
            yield block
            started = time.perf_counter()


def find_lost(_: Job, spills: dict[int, Spill]) -> list[int]:
    """Return the partitions whose files are missing or truncated."""

    def is_whole(spill: Spill) -> bool:
        return Path(spill.path).exists() and Path(spill.path).stat().st_size >= spill.nbytes

    return [partition for partition, spill in spills.items() if not is_whole(spill)]


def send_rows(job: Job, wanted: dict[int, tuple[Spill, NDArray[np.int64]]]) -> None:
    """For each partition, send (partition, values of the wanted rows). Rows must ascend."""
    for partition, (spill, rows) in wanted.items():
        first, parts = 0, []
        for block in spill.blocks():
            job.note_progress()
            begin, end = np.searchsorted(rows, [first, first + len(block)])
            parts.append(block[rows[begin:end] - first])
            first += len(block)
        job.send((partition, np.concatenate(parts)))
