"""Lazy predictions, one task for each partition."""

from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import get_worker

from ..common.predictor import Predictor, require_method
from . import partitions


def predict_lazily(estimator: Any, method: str, X: Any) -> Any:
    require_method(estimator, method)
    X = partitions.require_table("X", X)
    blocks = X.to_delayed() if partitions.is_frame(X) else X.to_delayed().ravel()
    sizes = [np.nan] * len(blocks) if partitions.is_frame(X) else X.chunks[0]
    predictor = Predictor(estimator, method, lambda: _dummy_rows(X))
    empty = predictor.empty
    # The estimator is one node of the graph, so it goes to each worker once.
    model = dask.delayed(predictor, traverse=False, pure=False)
    results = [dask.delayed(_predict_partition)(model, block) for block in blocks]

    def stacked(parts: list[Any], like: Any) -> Any:
        shaped = zip(parts, sizes, strict=True)
        chunks = [
            da.from_delayed(part, (size, *like.shape[1:]), meta=like) for part, size in shaped
        ]
        return da.concatenate(chunks, allow_unknown_chunksizes=True)

    if isinstance(empty, list):
        return [stacked([result[i] for result in results], like) for i, like in enumerate(empty)]
    return stacked(results, empty)


def _dummy_rows(X: Any) -> Any:
    return X._meta_nonempty if partitions.is_frame(X) else np.ones((1, X.shape[1]), X.dtype)


def _predict_partition(predictor: Predictor, X: Any) -> Any:
    try:
        get_worker()
    except ValueError:
        return predictor.predict(X, threads=None)
    return predictor.predict(X, threads=1)  # Each of a worker's threads has a task of its own.
