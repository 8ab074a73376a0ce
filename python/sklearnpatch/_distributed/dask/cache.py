"""Keeps spilled partitions between fits.

An entry is named SOURCE-READING-VERSION.partition. The three parts are digests of its files' paths,
of how they were read and encoded, and of their version stamps. It holds the spill, then a pickle of
the `LoadedPartition`, then that pickle's length and checksum.
"""

import hashlib
import os
import pickle
import struct
import zlib
from contextlib import suppress
from pathlib import Path

from ..common.agent import Job
from ..common.dataset import LoadedPartition
from ..common.errors import SpillLostError
from ..common.spill import disk_error

_SUFFIX = ".partition"
_TRAILER = struct.Struct("<QI")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def list_entries(_: Job, folder: str) -> set[str]:
    """Return the SOURCE-READING part of each entry's name."""
    return {path.name.rpartition("-")[0] for path in Path(folder).glob(f"*{_SUFFIX}")}


def find(folder: Path, name: str) -> LoadedPartition | None:
    """Return the entry, or None if it is missing or damaged."""
    path = folder / f"{name}{_SUFFIX}"
    try:
        with path.open("rb") as file:
            file.seek(-_TRAILER.size, os.SEEK_END)
            length, checksum = _TRAILER.unpack(file.read())
            file.seek(-_TRAILER.size - length, os.SEEK_END)
            pickled = file.read(length)
        if zlib.crc32(pickled) != checksum:
            return None
        loaded: LoadedPartition = pickle.loads(pickled)
        if loaded.spill is None:
            return loaded._replace(was_cached=True)
        spill, checksum = loaded.spill._replace(path=str(path)), 0
        for block in spill.blocks():
            checksum = zlib.crc32(block.data, checksum)
    except (OSError, ValueError, OverflowError, SpillLostError):
        return None
    return loaded._replace(spill=spill, was_cached=True) if checksum == spill.checksum else None


def store(folder: Path, name: str, loaded: LoadedPartition, own_folder: Path) -> LoadedPartition:
    """Move a spill into the cache atomically, and remove entries for its files' other versions."""
    path = folder / f"{name}{_SUFFIX}"
    temporary = Path(loaded.spill.path) if loaded.spill else own_folder / name
    pickled = pickle.dumps(loaded)
    try:
        with temporary.open("ab") as file:
            file.write(pickled + _TRAILER.pack(len(pickled), zlib.crc32(pickled)))
        temporary.replace(path)
    except OSError as error:
        raise disk_error(error, own_folder, len(pickled)) from None
    source, _, version = name.split("-")
    for other in folder.glob(f"{source}-*{_SUFFIX}"):
        if not other.stem.endswith(version):
            with suppress(OSError):
                other.unlink()
    return loaded._replace(spill=loaded.spill and loaded.spill._replace(path=str(path)))
