"""The public functions that read and change our settings together with scikit-learn's."""

import difflib
import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearnpatch import _native
from sklearnpatch._core.config import applied, current


def _sklearn() -> Any:
    """Import scikit-learn lazily, so that workers that do not use it never load it."""
    return importlib.import_module("sklearn")


def get_config() -> dict[str, Any]:
    """Return this thread's settings, scikit-learn's included."""
    return {
        **_sklearn().get_config(),
        "target_offload": current.target,
        "allow_fallback_to_host": current.allow_fallback_to_host,
    }


def set_config(
    *,
    target_offload: str | None = None,
    allow_fallback_to_host: bool | None = None,
    **sklearn_settings: Any,
) -> None:
    """Change this thread's settings. None leaves a setting as it is.

    Parameters
    ----------
    target_offload
        "auto", "cpu", "gpu", "gpu:N", or a filter string from `devices()`. The default is
        ACCEL_TARGET, or else "auto". With any target but "auto", a call runs there or
        raises `OffloadError`.
    allow_fallback_to_host
        Whether a call that cannot run on that target runs on the CPU instead, in libaccel or else
        in scikit-learn. The log says why.
    **sklearn_settings
        Passed to `sklearn.set_config`.
    """
    _check_names(sklearn_settings)
    if target_offload is not None:
        _check_target(target_offload)
    if allow_fallback_to_host not in (None, True, False):
        raise TypeError(f"allow_fallback_to_host must be a bool, not {allow_fallback_to_host!r}")

    _sklearn().set_config(**sklearn_settings)
    if target_offload is not None:
        current.chosen_target = target_offload
    if allow_fallback_to_host is not None:
        current.allow_fallback_to_host = bool(allow_fallback_to_host)


@contextmanager
def config_context(
    *,
    target_offload: str | None = None,
    allow_fallback_to_host: bool | None = None,
    **sklearn_settings: Any,
) -> Iterator[None]:
    """Apply `set_config` for the length of a `with` block."""
    with _sklearn().config_context(), applied():
        set_config(
            target_offload=target_offload,
            allow_fallback_to_host=allow_fallback_to_host,
            **sklearn_settings,
        )
        yield


def _check_target(target: object) -> None:
    if not isinstance(target, str):
        raise TypeError(f"target_offload must be a string such as 'gpu:0', not {target!r}")
    _native.check_target(target)


def _check_names(settings: dict[str, Any]) -> None:
    known = get_config()
    for name in settings:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1, cutoff=0.5)
            hint = f"did you mean {close[0]!r}?" if close else f"there are {', '.join(known)}"
            raise TypeError(f"unknown setting {name!r}: {hint}")
