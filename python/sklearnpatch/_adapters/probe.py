"""Compare an adapter with an untested release of scikit-learn, on a few tiny fits."""

import functools
import inspect
import warnings
from collections.abc import Iterator, Mapping
from numbers import Number
from typing import Any

import numpy as np
import sklearn
from scipy.sparse import issparse

from sklearnpatch._core import config
from sklearnpatch._core.calls import thread, unaccelerated
from sklearnpatch._core.registry import Record

from . import probe_cases
from .offload import Function, Method
from .probe_cases import Case

# scikit-learn's boosting rounds its gradients to float32.
_TOLERANCE = 1e-5


def first_difference(
    record: Record, methods: tuple[Method, ...], originals: Mapping[str, Function]
) -> str | None:
    """Describe the first result in which the adapter and scikit-learn differ, or return None.

    This runs on the CPU, logs nothing, and leaves NumPy's global generator alone.
    """
    adapters = {m.name: _wrap_like(originals[m.name], m.adapter) for m in methods if m.adapter}
    shard, thread.shard = thread.shard, None
    try:
        with (
            unaccelerated(),
            warnings.catch_warnings(action="ignore"),
            np.errstate(all="ignore"),
            sklearn.config_context(transform_output="default", enable_metadata_routing=False),
            config.applied(config.Settings("cpu", False, None)),
        ):
            for case in getattr(probe_cases, record.probe)(record.upstream):
                theirs = dict(_results(record, originals, case))
                ours = dict(_results(record, {**originals, **adapters}, case))
                for name in theirs | ours:
                    if name not in theirs.keys() & ours.keys() or not _agree(
                        ours[name], theirs[name]
                    ):
                        return f"its {name} differs from ours on a small test"
    except MemoryError:
        raise
    except Exception as error:  # noqa: BLE001 (any failure means that the release has changed)
        return f"a small test of it failed with {type(error).__name__}: {error}"
    finally:
        thread.shard = shard
    return None


def _wrap_like(original: Function, adapter: Function) -> Function:
    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        return adapter(*args, **kwargs)

    return method


def _results(
    record: Record, methods: Mapping[str, Function], case: Case
) -> Iterator[tuple[str, Any]]:
    """Yield the name and value of each fitted attribute, and of each method's result."""
    if not isinstance(record.upstream, type):
        yield "result", methods[record.name](case.X, **case.parameters, **case.arguments)
        return
    kind = type(record.name, (record.upstream,), {})
    for name, method in methods.items():
        setattr(kind, name, method)
    if hasattr(kind, "fit"):
        estimator = kind(**case.parameters).fit(case.X, case.y, **case.arguments)
    else:
        estimator = kind(case.X, **case.parameters)
    for name, value in vars(estimator).items():
        # `partial_fit` changes arrays in place.
        yield name, value.copy() if isinstance(value, np.ndarray) else value
    for name in methods:
        if name.startswith(("_", "fit")):
            continue
        if name in case.calls:
            arguments = case.calls[name]
        elif "y" in inspect.signature(methods[name]).parameters:
            arguments = case.X, case.y
        else:
            arguments = (case.queries,)
        result = getattr(estimator, name)(*arguments)
        yield name, list(result) if inspect.isgenerator(result) else result


def _agree(ours: Any, theirs: Any) -> bool:
    """Compare numbers and text. Other objects, such as trees, are checked by their predictions."""
    if issparse(theirs):
        return issparse(ours) and _agree(ours.toarray(), theirs.toarray())
    is_array = isinstance(theirs, np.ndarray)
    if isinstance(theirs, list | tuple) or (is_array and theirs.dtype == object):
        return len(ours) == len(theirs) and all(map(_agree, ours, theirs))
    if isinstance(theirs, Number | np.bool_) or (is_array and theirs.dtype.kind in "biuf"):
        return np.shape(ours) == np.shape(theirs) and np.allclose(
            ours, theirs, _TOLERANCE, _TOLERANCE, equal_nan=True
        )
    return ours == theirs if isinstance(theirs, str | None) else True
