"""Fitting and predicting on Dask arrays and frames, with a cluster or without one."""

import os
from contextlib import nullcontext
from typing import Any, TypeVar

try:
    import distributed
    from distributed.utils import thread_state

    from ._distributed.dask.clusters import DaskCluster, OwnProcess
    from ._distributed.dask.predict import predict_lazily
    from ._distributed.dask.source import DaskSource, Table
except ModuleNotFoundError as missing:
    missing.add_note("sklearnpatch.dask needs: pip install 'sklearnpatch[dask]'")
    raise
from ._core import config
from ._distributed.common import fit as _fit
from ._distributed.common.options import Options
from ._distributed.common.worker_pool import WorkerPool

__all__ = ["fit", "predict", "predict_proba"]

_Estimator = TypeVar("_Estimator")
_Path = str | os.PathLike[str]


def fit(
    estimator: _Estimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight_val: Any = None,
    client: Any = None,
    checkpoint: _Path | None = None,
    cache_dir: _Path | None = None,
    streams: int | None = None,
    timeout: float = 600,
    progress: bool = False,
) -> _Estimator:
    """Fit the estimator as its own `fit` would on the rows in partition order, and return it.

    If the fit fails, the estimator is left as it was.

    Parameters
    ----------
    estimator
        Histogram gradient boosting, KMeans, a random forest or extra trees.
    X
        A Dask array or DataFrame.
    y, sample_weight
        Dask collections, or arrays in memory. They are gathered on the client.
    X_val, y_val, sample_weight_val
        For histogram boosting: validation rows, in the same forms.
    client
        The default is the current `distributed.Client`. With none, this process does the fit.
    checkpoint
        For histogram boosting: a file on the client, which keeps the rounds as they finish. A fit
        resumes from it, or refuses it if it was made from other data or parameters.
    cache_dir
        A folder on each worker for its partitions. Those read from files stay there for later fits.
        The default is the worker's scratch folder, where nothing outlasts the fit.
    streams
        How many partitions a worker reads at once. The default is its number of threads, and for
        files at least 4.
    timeout
        The seconds for which the fit may make no progress.
    progress
        Whether to draw a bar on standard error.
    """
    _fit.supported_record(estimator)
    _fit.require_count("streams", streams)
    _fit.require_timeout(timeout)
    client = _current_client() if client is None else client
    if client is not None and not isinstance(client, distributed.Client):
        raise TypeError(f"client must be a distributed.Client, not {type(client).__name__}")
    if client is not None and client.asynchronous:
        raise TypeError("fit waits for its result, so it cannot use an asynchronous client")

    validation = Table(X_val, y_val, sample_weight_val)
    folder = None if cache_dir is None else os.fspath(cache_dir)
    source = DaskSource(Table(X, y, sample_weight), validation, folder, streams)
    has_validation = any(part is not None for part in validation)
    options = Options(checkpoint, progress, has_validation)
    cluster = OwnProcess() if client is None else DaskCluster(client, timeout)
    # A fit that is itself a task gives up its slot, which the partitions' tasks may need.
    with distributed.worker_client() if hasattr(thread_state, "key") else nullcontext():
        pool = WorkerPool(cluster, timeout, config.snapshot(), os.environ.get("ACCEL_TARGET"))
        _fit.fit(estimator, pool, source, options).publish()
    return estimator


def predict(estimator: Any, X: Any) -> Any:
    """Return a lazy Dask array of any fitted estimator's `predict`, with X's partitions."""
    return predict_lazily(estimator, "predict", X)


def predict_proba(estimator: Any, X: Any) -> Any:
    """Like `predict`. For a classifier with several outputs, return a list of arrays."""
    return predict_lazily(estimator, "predict_proba", X)


def _current_client() -> Any:
    try:
        return distributed.get_client()
    except ValueError:
        return None
