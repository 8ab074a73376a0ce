"""A temporary folder that a later fit removes if its process was killed."""

import fcntl
import os
import shutil
import socket
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path


class ScratchFolder:
    """Locked by its owner. A new one removes those of the same machine that are not locked.

    Locks may not be visible on other machines, so folder names include a hash of the host name.
    """

    def __init__(self, parent: Path) -> None:
        prefix = f"sklearnpatch-{zlib.crc32(socket.gethostname().encode()):08x}-"
        parent.mkdir(parents=True, exist_ok=True)
        for other in parent.glob(f"{prefix}*"):
            with suppress(OSError):
                descriptor = _lock(other)
                shutil.rmtree(other, ignore_errors=True)
                os.close(descriptor)
        # Add the prefix only after locking, so that no other fit removes the folder.
        unlocked = Path(tempfile.mkdtemp(prefix="new-", dir=parent))
        self._descriptor: int | None = None
        with suppress(OSError):  # Some mounted stores have no locks.
            self._descriptor = _lock(unlocked)
        is_locked = self._descriptor is not None
        self.path = unlocked.rename(parent / f"{prefix}{unlocked.name}") if is_locked else unlocked

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        if self._descriptor is not None:
            os.close(self._descriptor)


def _lock(folder: Path) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
