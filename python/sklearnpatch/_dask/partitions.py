"""Dask collections, as one lazy (X, y, weights) for each partition."""

import math
import sys
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.core import get_dependencies
from dask.task_spec import GraphNode
from distributed import futures_of


def is_frame(value: Any) -> bool:
    """Whether it is a Dask frame or series. Arrays alone need no pandas."""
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
    is_cut = (
        isinstance(collection, da.Array) and collection.ndim == 2 and collection.numblocks[1] > 1
    )
    return collection.rechunk({1: -1}) if is_cut else collection


def known_shape(X: Any) -> tuple[int, int] | None:
    return X.shape if isinstance(X, da.Array) and not math.isnan(math.prod(X.shape)) else None


def _cut_like(X: Any, name: str, target: Any) -> Any:
    """Targets are joined on the client, so only the number of their partitions has to be X's."""
    if not isinstance(target, da.Array) and not is_frame(target):
        raise TypeError(f"{name} must be an array or a frame, not {type(target).__name__}")
    if target.ndim not in (1, 2):
        raise ValueError(f"{name} must have 1 or 2 dimensions, not {target.ndim}")
    target = _whole_rows(target)
    if target.npartitions == X.npartitions:
        return target
    if is_frame(target):
        return target.clear_divisions().repartition(npartitions=X.npartitions)
    if math.isnan(target.shape[0]):
        raise ValueError(
            f"{name} has {target.npartitions} chunks of unknown sizes, but X has {X.npartitions}"
        )
    even = np.diff(np.linspace(0, target.shape[0], X.npartitions + 1).astype(np.int64))
    is_alike = isinstance(X, da.Array) and X.shape[0] == target.shape[0]
    return target.rechunk({0: X.chunks[0] if is_alike else tuple(even.tolist())})


def _pack(places: str, *parts: Any) -> tuple[Any, ...]:
    """`places` has a letter for each part, and a dash for what is not there."""
    given = iter(parts)
    return tuple(None if place == "-" else next(given) for place in places)


def split(X: Any, targets: dict[str, Any]) -> list[Any]:
    """Return a Delayed for each partition. A target that is not a Dask collection comes as None.

    The collections are optimised together, so what they read in common is read once.
    """
    lazy = {
        name: _cut_like(X, name, t) for name, t in targets.items() if dask.is_dask_collection(t)
    }
    places = "X" + "".join("t" if name in lazy else "-" for name in targets)
    collections = [X, *lazy.values()]
    if all(map(is_frame, collections)) and len({c.npartitions for c in collections}) == 1:
        import pandas as pd
        from dask.dataframe import map_partitions

        packed = map_partitions(
            partial(_pack, places),
            *collections,
            meta=pd.Series(dtype=object),
            align_dataframes=False,
            enforce_metadata=False,
            transform_divisions=False,
        )
        return list(packed.to_delayed())
    arrays = iter(dask.optimize(*(c for c in collections if not is_frame(c))))
    columns = [
        c.to_delayed(optimize_graph=False)
        if is_frame(c)
        else next(arrays).to_delayed(optimize_graph=False).ravel()
        for c in collections
    ]
    pack = dask.delayed(_pack, pure=True)
    return [pack(places, *parts) for parts in zip(*columns, strict=True)]


def separate_graphs(partitions: list[Any]) -> list[dict[Any, Any]] | None:
    """Return each partition's own tasks; or None if some are shared, or have been computed."""
    graph: dict[Any, Any] = {}
    layers = {id(layer): layer for p in partitions for layer in _layers(p.dask)}
    for layer in layers.values():
        graph.update(layer)
    if futures_of(list(graph.values())):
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


def _layers(graph: Any) -> Any:
    return graph.layers.values() if hasattr(graph, "layers") else [graph]
