"""The format of the messages between tasks: JSON, then arrays in NumPy's format.

A message can hold only the types listed here, and can name only the jobs listed here. So unlike a
pickle, it cannot make its reader run other code.
"""

import builtins
import io
import json
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sklearnpatch._adapters.hist_boosting.bins import Binning
from sklearnpatch._adapters.hist_boosting.labels import PartitionLabels
from sklearnpatch._core import calls, config
from sklearnpatch._core import errors as core_errors
from sklearnpatch._sklearn import hist_model as sk_hist_model
from sklearnpatch._sklearn import tree_layout as sk_tree_layout

from ..common import agent, boosting_shard, collective, dataset, encoding, errors, forest, kmeans
from ..common.process_group import RankInfo, run_rank
from ..common.spill import Spill, send_rows
from ..common.worker_info import WorkerInfo, report_info
from .chunks import await_loading

_JOBS = report_info, await_loading, send_rows, run_rank
_RANK_JOBS = boosting_shard.fit_shard, kmeans.fit_shard, forest.grow_trees
_NAMED_TUPLES = (
    *(agent.Request, agent.Reply, agent.Event, WorkerInfo, RankInfo, Binning, PartitionLabels),
    *(config.Settings, calls.Outcome, dataset.LoadedPartition, encoding.SchemaSample, Spill),
    *(boosting_shard.FitParams, boosting_shard.ShardData, boosting_shard.Round, forest.Rows),
)
_TREE_STRUCTURE = sk_tree_layout.private.structure
_ERRORS = {
    name: kind
    for module in (builtins, core_errors, errors)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and issubclass(kind, Exception) and not issubclass(kind, UnicodeError)
}


def _instance(kind: type, attributes: dict[str, Any]) -> Any:
    made: Any = object.__new__(kind)
    vars(made).update(attributes)
    return made


def _bit_generator(state: dict[str, Any]) -> Any:
    kinds = {kind.__name__: kind for kind in np.random.BitGenerator.__subclasses__()}
    made = kinds[state["bit_generator"]]()
    made.state = state
    return made


def _tree(arguments: tuple[Any, ...], state: dict[str, Any]) -> Any:
    made = _TREE_STRUCTURE(*arguments)
    made.__setstate__(state)
    return made


def _error_parts(error: BaseException) -> tuple[Any, ...]:
    """An exception goes as its nearest listed class."""
    kind = next((k for k in type(error).__mro__ if k in _ERRORS.values()), RuntimeError)
    arguments = (
        list(error.args) if issubclass(kind, errors.RetryableError | OSError) else [str(error)]
    )
    return kind.__name__, arguments, getattr(error, "__notes__", [])


def _error(name: str, arguments: list[str], notes: list[str]) -> BaseException:
    error = _ERRORS[name](*arguments)
    error.__notes__ = notes
    return error


_Form = tuple[Callable[[Any], Iterable[Any]], Callable[..., Any]]
"""How to take a value apart, and how to make it from its parts."""
# The first that a value is an instance of applies.
_FORMS: dict[type, _Form] = {
    **{kind: (tuple, kind) for kind in _NAMED_TUPLES},
    **{kind: (tuple, partial(lambda k, *items: k(items), kind)) for kind in (tuple, list, set)},
    **{kind: (lambda data: [np.frombuffer(data, np.uint8)], kind) for kind in (bytes, bytearray)},
    dict: (dict.items, lambda *items: dict(items)),
    slice: (lambda s: (s.start, s.stop, s.step), slice),
    partial: (lambda p: (p.func, p.keywords), lambda job, keywords: partial(job, **keywords)),
    BaseException: (_error_parts, _error),
    np.dtype: (lambda dtype: [dtype.str], np.dtype),
    np.generic: (lambda scalar: [np.asarray(scalar)], lambda array: array[()]),
    np.ndarray: (
        lambda a: (a.shape, *a.flat),
        lambda shape, *items: np.array(items, object).reshape(shape),
    ),
    pd.Series: (lambda s: (s.to_numpy(), None, str(s.dtype)), pd.Series),
    pd.DataFrame: (pd.DataFrame.items, lambda *columns: pd.DataFrame(dict(columns))),
    np.random.BitGenerator: (lambda bits: [bits.state], _bit_generator),
    np.random.Generator: (lambda generator: [generator.bit_generator], np.random.Generator),
    np.random.RandomState: (lambda generator: [generator._bit_generator], np.random.RandomState),
    _TREE_STRUCTURE: (lambda t: t.__reduce__()[1:], _tree),
}


class Codec:
    """Every task has the estimator, so its classes are allowed, and its parameters go by number."""

    def __init__(self, estimator: Any) -> None:
        given = (value for name, value in vars(estimator).items() if not name.endswith("_"))
        self._constants = *_JOBS, *_RANK_JOBS, *agent.EventKind, *given
        self._numbers = {id(value): number for number, value in enumerate(self._constants)}
        tree = getattr(estimator, "estimator", estimator)
        plain = collective.WorkerMetrics, sk_hist_model.hist_predictor, type(estimator), type(tree)
        forms = _FORMS | {kind: (lambda v: [vars(v)], partial(_instance, kind)) for kind in plain}
        self._kinds, self._forms = list(forms), list(forms.values())

    def encode(self, value: Any) -> bytes:
        arrays = io.BytesIO()

        def outline(value: Any) -> Any:
            if value is None or type(value) in (bool, int, float, str):
                return value
            if id(value) in self._numbers:
                return ["constant", self._numbers[id(value)]]
            if isinstance(value, np.ndarray) and not value.dtype.hasobject:
                np.lib.format.write_array(arrays, value, allow_pickle=False)
                return ["array"]
            for number, kind in enumerate(self._kinds):
                if isinstance(value, kind):
                    return [number, *map(outline, self._forms[number][0](value))]
            raise TypeError(f"a {type(value).__name__} cannot be sent between Spark's tasks")

        return b"\n".join([json.dumps(outline(value)).encode(), arrays.getbuffer()])

    def decode(self, data: bytes) -> Any:
        file = io.BytesIO(data)

        def value_of(outline: Any) -> Any:
            match outline:
                case ["constant", number]:
                    return self._constants[number]
                case ["array"]:
                    return np.lib.format.read_array(file, allow_pickle=False)
                case [number, *parts]:
                    return self._forms[number][1](*map(value_of, parts))
            return outline

        return value_of(json.loads(file.readline()))
