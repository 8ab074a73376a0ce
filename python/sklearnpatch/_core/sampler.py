"""Samples one thread's stack, to find which scikit-learn calls its time goes to."""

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
        self._watched = threading.get_ident()
        self._running = threading.Lock()
        self._running.acquire()
        self._thread = threading.Thread(target=self._run, name="sklearnpatch-profile", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._running.release()
        self._thread.join()

    def _run(self) -> None:
        while not self._running.acquire(timeout=_INTERVAL_SECONDS):
            now = time.time()
            name = _running_call(sys._current_frames().get(self._watched))
            self.names.append(name and sys.intern(name))
            self.times.append(now)


def _running_call(innermost: FrameType | None) -> str | None:
    """Name the outermost public call into scikit-learn, looking inside pipelines and searches."""
    frames = []
    while innermost is not None:
        frames.append(innermost)
        innermost = innermost.f_back
    name = None
    for frame in reversed(frames):
        if found := _public_name(frame):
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
    if module.startswith(_HELPER_MODULES):
        return None
    return f"{module.partition('._')[0]}.{name}"
