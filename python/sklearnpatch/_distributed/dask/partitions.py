"""Dask collections, as one lazy (X, y, weights) for each partition."""

import math
import re
import sys
from contextlib import suppress
from functools import partial
from itertools import chain, pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask._task_spec import GraphNode
from dask.core import get_dependencies
from distributed import futures_of

_UNORDERED_STEPS = ("DiskShuffle", "P2PShuffle", "HashJoinP2P")
_UNORDERED_KEYS = re.compile("zpartd|shuffle-transfer|hash-join-transfer")


def is_frame(value: Any) -> bool:
    """Return whether it is a Dask frame or series, without importing pandas."""
    frames = sys.modules.get("dask.dataframe")
    return frames is not None and isinstance(value, frames.DataFrame | frames.Series)


def require_table(name: str, X: Any) -> Any:
    """Return X, with whole rows in each partition."""
    if not isinstance(X, da.Array) and not is_frame(X):
        raise TypeError(f"{name} must be a Dask array or DataFrame, not {type(X).__name__}")
    if X.ndim != 2:
        raise ValueError(f"{name} must have 2 dimensions, not {X.ndim}")
    return _whole_rows(X)


def _whole_rows(collection: Any) -> Any:
    has_split_rows = (
        isinstance(collection, da.Array) and collection.ndim == 2 and collection.numblocks[1] > 1
    )
    return collection.rechunk({1: -1}) if has_split_rows else collection


def known_shape(X: Any) -> tuple[int, int] | None:
    return X.shape if isinstance(X, da.Array) and not math.isnan(math.prod(X.shape)) else None


def _checked_target(X: Any, name: str, target: Any) -> Any:
    if not isinstance(target, da.Array) and not is_frame(target):
        raise TypeError(f"{name} must be an array or a frame, not {type(target).__name__}")
    if target.ndim not in (1, 2):
        raise ValueError(f"{name} must have 1 or 2 dimensions, not {target.ndim}")
    shuffles = _shuffles(X)
    if _shuffles(target) != shuffles or (shuffles and target.npartitions != X.npartitions):
        raise ValueError(
            f"{name} and its rows do not come from the same shuffle, so they would not line up. "
            "Give both as columns of one frame, or persist that frame before taking them apart"
        )
    return _whole_rows(target)


def _shuffles(collection: Any) -> set[str]:
    """Return the shuffles yet to be computed whose row order may differ between runs."""
    if is_frame(collection):
        steps = collection.expr.lower_completely().walk()
        return {step._name for step in steps if type(step).__name__ in _UNORDERED_STEPS}
    names = {str(key[0] if isinstance(key, tuple) else key) for key in collection.dask}
    return set(filter(_UNORDERED_KEYS.search, names))


def _pack(pattern: str, *parts: Any) -> tuple[Any, ...]:
    """Return the parts as a tuple. `pattern` has a letter for each, and a dash for each None."""
    given = iter(parts)
    return tuple(None if letter == "-" else next(given) for letter in pattern)


def joined(parts: list[Any]) -> Any:
    """Concatenate arrays, frames or series. Empty ones are skipped, as they may have any type."""
    parts = [part for part in parts if part.shape[0]] or parts[:1] or [np.empty(0)]
    if not hasattr(parts[0], "iloc"):
        return np.concatenate(parts)
    from dask.dataframe.dispatch import concat

    return concat(parts, uniform=True, ignore_order=True)


def split(X: Any, targets: dict[str, Any]) -> list[Any]:
    """Return a Delayed for each partition. A target that is not a Dask collection comes as None.

    Frames are optimised together, and so are arrays, so what each kind shares is read once.
    """
    lazy = {n: _checked_target(X, n, t) for n, t in targets.items() if dask.is_dask_collection(t)}
    pattern = "X" + "".join("t" if name in lazy else "-" for name in targets)
    collections = [X, *lazy.values()]
    if all(map(is_frame, collections)) and len({c.npartitions for c in collections}) == 1:
        return _split_frames(pattern, collections)
    arrays = iter(dask.optimize(*(c for c in collections if not is_frame(c))))
    rows, *others = (
        list(c.to_delayed(optimize_graph=False))
        if is_frame(c)
        else list(next(arrays).to_delayed(optimize_graph=False).ravel())
        for c in collections
    )
    pack = dask.delayed(_pack, pure=True)
    groups = (_regrouped(parts, len(rows)) for parts in others)
    return [pack(pattern, *parts) for parts in zip(rows, *groups, strict=True)]


def _regrouped(parts: list[Any], count: int) -> list[Any]:
    """Regroup a target into `count` partitions. The client joins them, so sizes may differ."""
    if len(parts) == count:
        return parts
    bounds = [len(parts) * i // count for i in range(count + 1)]
    return [dask.delayed(joined, pure=False)(parts[a:b]) for a, b in pairwise(bounds)]


def _split_frames(pattern: str, frames: list[Any]) -> list[Any]:
    import pandas as pd
    from dask.dataframe import map_partitions

    packed = map_partitions(
        partial(_pack, pattern),
        *frames,
        meta=pd.Series(dtype=object),
        align_dataframes=False,
        enforce_metadata=False,
        transform_divisions=False,
    )
    # Dask's optimiser fails on some pairs of frames, or leaves out some of their tasks.
    with suppress(Exception):
        graph = graph_of(parts := list(packed.to_delayed()))
        if all(
            key in graph for task in graph.values() for key in getattr(task, "dependencies", ())
        ):
            return parts
    return list(packed.to_delayed(optimize_graph=False))


def separate_graphs(partitions: list[Any]) -> list[dict[Any, Any]] | None:
    """Return each partition's own graph; or None if tasks are shared, annotated or persisted."""
    graph = graph_of(partitions)
    is_annotated = any(getattr(layer, "annotations", None) for layer in _layers(partitions))
    if is_annotated or futures_of(list(graph.values())):
        return None
    seen: set[Any] = set()
    graphs = []
    for partition in partitions:
        own, waiting = {}, [partition.key]
        while waiting:
            key = waiting.pop()
            if key not in own:
                if key in seen or key not in graph:
                    return None
                own[key] = graph[key]
                # Only a node itself lists the futures among its dependencies.
                is_node = isinstance(own[key], GraphNode)
                waiting.extend(own[key].dependencies if is_node else get_dependencies(graph, key))
        seen.update(own)
        graphs.append(own)
    return graphs


def graph_of(partitions: list[Any]) -> dict[Any, Any]:
    return {key: task for layer in _layers(partitions) for key, task in layer.items()}


def _layers(partitions: list[Any]) -> list[Any]:
    """Return the graphs' distinct layers."""
    graphs = (partition.dask for partition in partitions)
    layers = (getattr(graph, "layers", {None: graph}).values() for graph in graphs)
    return list({id(layer): layer for layer in chain.from_iterable(layers)}.values())
