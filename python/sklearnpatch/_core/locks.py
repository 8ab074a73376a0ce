"""A lock that a forked child can take, whichever of its parent's threads held it."""

import os
import threading


class ForkSafeLock:
    """Reentrant. It is never freed, so make one only for a module."""

    def __init__(self) -> None:
        self._renew()
        os.register_at_fork(after_in_child=self._renew)

    def _renew(self) -> None:
        self.lock = threading.RLock()
