"""Samples one thread's stack, to find which scikit-learn calls its time goes to."""

import _thread
import os
import sys
import threading
import time
from array import array
from types import FrameType

_INTERVAL_SECONDS = 0.01
# These mostly call other estimators, so the call that they make is named, if there is one.
_META_MODULES = tuple(
    f"sklearn.{name}"
    for name in ("compose", "model_selection", "multiclass", "multioutput", "pipeline")
)
_HELPER_MODULES = ("sklearn.base", "sklearn.externals", "sklearn.utils")


class Sampler:
    """Samples the thread that made it, from a thread of its own, until it is stopped."""

    def __init__(self) -> None:
        self.times = array("d")
        self.names: list[str | None] = []
        """For each time, the call that was running. None outside scikit-learn."""
        self._watched, self._process = threading.get_ident(), os.getpid()
        self._running, self._sampling = threading.Lock(), threading.Lock()
        self._running.acquire()
        self._sampling.acquire()
        # Not a threading.Thread, since a script may join all of those.
        _thread.start_new_thread(self._run, ())

    def stop(self) -> None:
        self._running.release()
        # A forked child has no such thread to wait for.
        if os.getpid() == self._process:
            self._sampling.acquire()

    def _run(self) -> None:
        try:
            while not self._running.acquire(timeout=_INTERVAL_SECONDS):
                now = time.time()
                name = _running_call(sys._current_frames().get(self._watched))
                self.names.append(name and sys.intern(name))
                self.times.append(now)
        finally:
            self._sampling.release()


def _running_call(innermost: FrameType | None) -> str | None:
    """Name the outermost public call into scikit-learn, looking inside pipelines and searches."""
    frames = []
    while innermost is not None:
        frames.append(innermost)
        innermost = innermost.f_back
    name = None
    for frame in reversed(frames):
        found = _public_name(frame)
        # A helper counts only if the user called it, as does a call within one module or class.
        if not found or (name and found.startswith(_HELPER_MODULES)):
            continue
        if name and found.rpartition(".")[0] == name.rpartition(".")[0]:
            continue
        name = found
        if not name.startswith(_META_MODULES):
            break
    return name


def _public_name(frame: FrameType) -> str | None:
    module, code = str(frame.f_globals.get("__name__")), frame.f_code
    if not module.startswith("sklearn.") or code.co_name.startswith("_") or "<" in code.co_qualname:
        return None
    name = code.co_name
    if code.co_varnames[:1] == ("self",):
        kind = type(frame.f_locals.get("self"))
        if kind.__name__.startswith("_") or not hasattr(kind, "get_params"):
            return None
        module, name = kind.__module__, f"{kind.__name__}.{name}"
    return f"{module.partition('._')[0]}.{name}"
