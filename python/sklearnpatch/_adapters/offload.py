"""What every accelerated method shares: run natively or fall back, then log and profile it once.

An adapter is a function with the signature of the method that it replaces. It computes through
`run`, and raises UnsupportedError for what the kernels cannot do.
"""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from scipy.sparse import issparse

from sklearnpatch import _profile
from sklearnpatch._core import config
from sklearnpatch._core.calls import FALLBACK_DEVICE, Outcome, UserCall, thread
from sklearnpatch._core.errors import OffloadError, UnsupportedError
from sklearnpatch._core.limits import Limits
from sklearnpatch._core.log import logger
from sklearnpatch._core.registry import Record
from sklearnpatch._core.text import format_duration
from sklearnpatch._core.threads import thread_limits
from sklearnpatch._sklearn import common as sk_common
from sklearnpatch._sklearn.inputs import binding_view, canonical, with_fresh_flags
from sklearnpatch._sklearn.names import first_replaced, is_upstream

Function = Callable[..., Any]
Result = TypeVar("Result")


class Method(NamedTuple):
    """How to accelerate one method of an estimator."""

    name: str
    adapter: Function | None = None
    """None for a method that only calls other accelerated ones: it keeps scikit-learn's code."""
    fits: bool = False
    """Whether it changes the estimator, and so must be undone when it fails."""
    includes_nested_calls: bool = False
    """Whether its calls on other estimators, such as a forest's own trees, are part of it."""
    passes_through: Callable[[Any], bool] | None = None
    """If this returns True for the estimator, scikit-learn's code runs, with no log line."""
    bypasses: tuple[str, ...] = ()
    """The helpers, as "module:name", that scikit-learn's method calls and the adapter skips. The
    call falls back while a user has replaced one."""
    limits: Limits | None = None
    """Overrides the record's limits."""
    sorts_sparse_input: bool = False
    """Whether a sparse X is replaced by a `canonical` one, before any other code sees it."""


class Accelerator:
    """Runs one method of one record. `require` raises UnsupportedError to refuse an estimator."""

    def __init__(self, record: Record, method: Method, require: Callable[[Any], None]) -> None:
        self._method, self._require = method, require
        is_fit = method.name.startswith("fit")
        self.limits = method.limits or (record.fit_limits if is_fit else record.query_limits)

    def call(
        self,
        upstream: Function,
        prefix: str,
        estimator: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        """Run the adapter, or else `upstream`, which is what would run without the patch.

        The log names the call "{prefix}.{method}". For a plain function, `estimator` is None.
        """
        method, outer = self._method, thread.call
        if estimator is not None:
            args = (estimator, *args)
        if outer is not None and outer.fell_back:
            return upstream(*args, **kwargs)
        if method.passes_through is not None and method.passes_through(estimator):
            return upstream(*args, **kwargs)
        if outer is not None and (outer.estimator is estimator or outer.includes_nested_calls):
            return self._compute(outer, upstream, estimator, args, kwargs)

        call = UserCall(f"{prefix}.{method.name}", estimator, method.includes_nested_calls)
        started = time.perf_counter()
        try:
            thread.call = call
            result = self._compute(call, upstream, estimator, args, kwargs)
        finally:
            thread.call = outer
        _report(call, time.perf_counter() - started)
        return result

    def _compute(
        self,
        call: UserCall,
        upstream: Function,
        estimator: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        method = self._method
        try:
            self._require(estimator)
            data = args[estimator is not None :]
            self.limits.check(estimator, data[0] if data else kwargs.get("X"))
            if method.sorts_sparse_input and data:
                args = (estimator, canonical(data[0]), *data[1:])
            elif method.sorts_sparse_input and "X" in kwargs:
                kwargs = kwargs | {"X": canonical(kwargs["X"])}
            if adapter := method.adapter:
                _refuse_replaced(method, upstream)
                return (with_rollback(adapter) if method.fits else adapter)(*args, **kwargs)
        except UnsupportedError as unsupported:
            _fall_back(call, unsupported)
        return (with_rollback(upstream) if method.fits else upstream)(*args, **kwargs)


def _refuse_replaced(method: Method, upstream: Function) -> None:
    """Fall back if a user has replaced any code that the adapter would skip."""
    if not is_upstream(upstream):
        raise UnsupportedError(f"{method.name} is wrapped or overridden beneath the patch")
    if replaced := first_replaced(method.bypasses):
        raise UnsupportedError(f"{replaced} has been replaced")


def runs_on_device() -> bool:
    """Whether the user's call has used a device, going by its native calls so far."""
    outcome = thread.call and thread.call.outcome
    return bool(outcome and not outcome.device.startswith("cpu"))


def run(
    function: Callable[..., tuple[tuple[str, str, str], Result]],
    X: Any,
    /,
    n_jobs: int | None = None,
    preparatory: bool = False,
    **arguments: Any,
) -> Result:
    """Call a function of the binding on X, an array or a sparse matrix, and note where it ran.

    If one user call makes several, the log reports the first that is not `preparatory` (a set-up
    step). In a distributed fit, preparatory calls see only the local rows.
    """
    settings = (
        config.current.target,
        config.current.allow_fallback_to_host,
        thread_limits(thread.threads or n_jobs, sk_common.openmp_limit()),
        thread.cancel_flag or threading.current_thread() is threading.main_thread(),
        logger.isEnabledFor(logging.INFO),
        logger.debug if logger.isEnabledFor(logging.DEBUG) else None,
        None if preparatory else thread.shard,
    )
    try:
        ran, result = function(settings, binding_view(X), **arguments)
    except ValueError:
        if not issparse(X) or (fresh := with_fresh_flags(X)).has_canonical_format:
            raise
        ran, result = function(settings, binding_view(fresh), **arguments)
    device, description, reason = ran
    call = thread.call
    if call is not None and (call.outcome is None or call.outcome.preparatory):
        call.outcome = Outcome(device, reason, description, X.shape, X.dtype, preparatory)
    return result


def report_shape(shape: tuple[int, ...]) -> None:
    """Make the log give this shape for the user's call, whose native calls saw only samples."""
    if (call := thread.call) is not None and call.outcome is not None:
        call.outcome = call.outcome._replace(shape=shape)


def refuse_overrides(estimator: Any, steps: tuple[str, ...]) -> None:
    """Fall back if the estimator overrides any of these methods, which the adapter would skip."""
    for step in steps:
        method = getattr(estimator, step, None)
        if method is not None and not is_upstream(getattr(method, "__func__", method)):
            raise UnsupportedError(f"{type(estimator).__name__} overrides {step}")


def with_rollback(fit: Function) -> Function:
    """Wrap a fit so that it restores the estimator's attributes if it raises."""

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


def _fall_back(call: UserCall, unsupported: UnsupportedError) -> None:
    """Note that scikit-learn's own code will run, or raise if the target rules that out."""
    target, reason = config.current.target, str(unsupported)
    if target != "auto" and not config.current.allow_fallback_to_host:
        reason = unsupported.cause if unsupported.device == target else reason
        raise OffloadError(
            f"{call.name} cannot run on {target!r}: {reason}. To let it run elsewhere, set "
            "allow_fallback_to_host=True or target_offload='auto'."
        ) from None
    call.outcome = Outcome(FALLBACK_DEVICE, reason)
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
