"""A lock that is free in a forked child, even if one of the parent's threads held it."""

import os
import threading


class ForkSafeLock:
    """A reentrant lock. Its fork handler keeps it alive for ever, so use it only as a global."""

    def __init__(self) -> None:
        self._renew()
        os.register_at_fork(after_in_child=self._renew)

    def _renew(self) -> None:
        self.lock = threading.RLock()
