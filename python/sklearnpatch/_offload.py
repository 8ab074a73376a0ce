"""What every accelerated method shares: run natively or fall back, then log and profile it once.

An adapter is a function with the signature of the method that it replaces. It computes through
`run`, and raises UnsupportedError for what the kernels cannot do.
"""

import functools
import logging
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from . import _config, _profile, _stock
from ._calls import STOCK_DEVICE, Outcome, UserCall, thread
from ._errors import OffloadError, UnsupportedError
from ._inputs import binding_view
from ._limits import limits_of
from ._log import logger
from ._text import format_duration
from ._threads import thread_limits

Function = Callable[..., Any]
Result = TypeVar("Result")


class Method(NamedTuple):
    """How to accelerate one method of an estimator."""

    name: str
    adapter: Function | None = None
    """None keeps stock's code, where that only calls other accelerated methods."""
    fits: bool = False
    """Whether it changes the estimator, and so must be undone when it fails."""
    owns_helpers: bool = False
    """Whether its calls on other estimators, such as a forest's own trees, are part of it."""
    leaves_alone: Callable[[Any], bool] | None = None
    """Picks out the parts of unpatched estimators, which keep stock's code and log nothing."""


def accelerate(name: str, method: Method, stock: Function) -> Function:
    """Return the replacement for `stock`, with its signature. `name` is what the log calls it."""
    attempt = undone_on_failure if method.fits else lambda function: function
    adapter = attempt(method.adapter) if method.adapter else None
    fallback = attempt(stock)
    check_sizes = limits_of(name).check

    def compute(call: UserCall, self: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        reason = None
        try:
            check_sizes(self, args[0] if args else kwargs.get("X"))
            if adapter is not None:
                return adapter(self, *args, **kwargs)
        except UnsupportedError as unsupported:
            reason = str(unsupported)
        if reason is not None:
            _fall_back(call, reason)
        return fallback(self, *args, **kwargs)

    @functools.wraps(stock)
    def accelerated(self: Any, *args: Any, **kwargs: Any) -> Any:
        outer = thread.call
        if outer is not None and outer.fell_back:
            return stock(self, *args, **kwargs)
        if method.leaves_alone is not None and method.leaves_alone(self):
            return stock(self, *args, **kwargs)
        if outer is not None and (outer.estimator is self or outer.owns_helpers):
            return compute(outer, self, args, kwargs)

        call = UserCall(name, self, method.owns_helpers)
        started = time.perf_counter()
        try:
            thread.call = call
            result = compute(call, self, args, kwargs)
        finally:
            thread.call = outer
        _report(call, time.perf_counter() - started)
        return result

    return accelerated


def run(
    function: Callable[..., tuple[tuple[str, str, str], Result]],
    X: Any,
    /,
    n_jobs: int | None = None,
    preparatory: bool = False,
    **arguments: Any,
) -> Result:
    """Call a computation of the binding on X, a float array or CSR matrix, and note where it ran.

    Of several computations in one call, the one reported is the first that is not preparatory.
    """
    settings = (
        _config.current.target,
        _config.current.allow_fallback_to_host,
        thread_limits(thread.threads or n_jobs, _openmp_limit()),
        thread.abandoned or threading.current_thread() is threading.main_thread(),
        logger.isEnabledFor(logging.INFO),
        logger.debug if logger.isEnabledFor(logging.DEBUG) else None,
        None if preparatory else thread.shard,
    )
    (device, description, reason), result = function(settings, binding_view(X), **arguments)
    call = thread.call
    if call is not None and (call.outcome is None or call.outcome.preparatory):
        call.outcome = Outcome(device, reason, description, X.shape, X.dtype, preparatory)
    return result


def _openmp_limit() -> int:
    return _stock.openmp_threads(None, False) if _stock.openmp_enabled() else sys.maxsize


def refuse_overrides(estimator: Any, stock_class: type, steps: tuple[str, ...]) -> None:
    """Leave a subclass to stock if it overrides a step that the adapter would not call."""
    for step in steps:
        if getattr(type(estimator), step) is not getattr(stock_class, step):
            raise UnsupportedError(f"{type(estimator).__name__} overrides {step}")


def undone_on_failure(fit: Function) -> Function:
    def attempt(estimator: Any, /, *args: Any, **kwargs: Any) -> Any:
        state = vars(estimator)
        before = state.copy()
        try:
            return fit(estimator, *args, **kwargs)
        except BaseException:
            state.clear()
            state.update(before)
            raise

    return attempt


def _fall_back(call: UserCall, reason: str) -> None:
    config = _config.current
    if config.target != "auto" and not config.allow_fallback_to_host:
        reason = reason.removeprefix(f"{config.target}: ")
        raise OffloadError(
            f"{call.name} cannot run on {config.target!r}: {reason}. To let it run elsewhere, set "
            "allow_fallback_to_host=True or target_offload='auto'."
        )
    call.outcome = Outcome(STOCK_DEVICE, reason)
    logger.info("%s: fallback to original Scikit-learn (%s)", call.name, reason)


def _report(call: UserCall, seconds: float) -> None:
    outcome = call.outcome
    if outcome is None:  # A subclass replaced every method that computes.
        return
    _profile.record(call.name, outcome.device, outcome.reason, seconds)
    if not call.fell_back and logger.isEnabledFor(logging.INFO):
        logger.info(
            "%s: running accelerated version on %s (%s) %s %s, %s",
            call.name,
            outcome.description,
            outcome.reason,
            "x".join(map(str, outcome.shape)),
            outcome.dtype,
            format_duration(seconds),
        )
