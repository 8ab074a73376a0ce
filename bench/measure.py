"""The process that times one library on one workload. bench.runner starts it."""

import contextlib
import ctypes
import dataclasses
import gc
import importlib
import json
import math
import sys
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from bench import agreement, datasets, device_work, lower_bounds
from bench.datasets import Matrix
from bench.libraries import LIBRARIES, OURS
from bench.workloads import WORKLOADS, Workload

WARM_UP_ROWS = 1000
MIN_SECONDS = 0.3  # a quick call is repeated for this long, since a few timings would be noise


def prepare_search(model: Any, workload: Workload, X: Matrix) -> Callable[[], Any]:
    split = X.shape[0] - min(workload.query_rows or 0, X.shape[0] // 2)
    rows, queries = X[:split], X[split:]
    y = np.random.default_rng(0).integers(10, size=split)
    if workload.times_fit:
        return lambda: getattr(model.fit(rows, y), workload.method)(queries)
    return partial(getattr(model.fit(rows, y), workload.method), queries)


def prepare_trees(model: Any, workload: Workload, table: Matrix) -> Callable[[], Any]:
    # The warm-up has only a part of the table.
    rows, held_out = table.shape[0], workload.query_rows or 0
    split = rows - held_out if rows > held_out else rows // 2
    if sparse.issparse(table):
        X, y = table[:, :-1], table[:, -1].toarray().ravel()
    else:
        X, y = np.ascontiguousarray(table[:, :-1]), np.ascontiguousarray(table[:, -1])
    fit, queries = partial(model.fit, X[:split], y[:split]), X[split:]
    if workload.method == "fit":
        return lambda: agreement.Fitted(fit(), queries, y[split:])
    if workload.method == "score":
        return lambda: agreement.Predicted(fit().predict(queries), y[split:])
    predict = getattr(fit(), workload.method)
    if workload.batch_rows:
        batch = queries[: workload.batch_rows]
        return lambda: (predict(batch), agreement.Fitted(model, queries, y[split:]))[1]
    return lambda: agreement.Predicted(predict(queries), y[split:])


def prepare_call(model: Any, workload: Workload, X: Matrix) -> Callable[[], Any]:
    if workload.searches:
        return prepare_search(model, workload, X)
    if workload.has_trees:
        return prepare_trees(model, workload, X)
    if workload.estimator == "metrics.Silhouette":
        return partial(model.fit, np.ascontiguousarray(X[:, :-1]), X[:, -1].astype(int))
    if workload.method == "fit_transform":
        return partial(model.fit_transform, X)
    if workload.method == "score_samples":
        return lambda: model.fit(X).score_samples(X)
    weights = {}
    if workload.weighted:
        weights["sample_weight"] = np.random.default_rng(0).uniform(0.5, 2, X.shape[0])
    if workload.method == "fit":
        return partial(model.fit, X, **weights)
    # Every library must query the same model, so each fits one whose centres are given rows.
    rows = np.random.default_rng(0).choice(X.shape[0], model.n_clusters, replace=False)
    centers = X[rows] + np.random.default_rng(0).normal(0, 1e-3, X[rows].shape).astype(X.dtype)
    model.set_params(init=centers, n_init=1).fit(centers.repeat(2, axis=0))
    return partial(getattr(model, workload.method), X[: workload.query_rows], **weights)


def status_bytes(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) * 1024


def reset_peak_memory() -> int | None:
    """Returns the resident size, or None where the kernel cannot reset its high-water mark."""
    gc.collect()
    # Freed pages that stayed resident would let the call allocate unseen.
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return None
    return status_bytes("VmRSS")


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    returned = call()
    return time.perf_counter() - started, returned


def first_call(call: Callable[[], Any]) -> tuple[float, Any, int | None]:
    """Also returns the extra memory, which later calls hide by reusing what the allocator kept."""
    resident = reset_peak_memory()
    seconds, returned = timed(call)
    extra_bytes = None if resident is None else max(0, status_bytes("VmHWM") - resident)
    return seconds, returned, extra_bytes


def warmed_up(library: str, workload: Workload, data: Path) -> tuple[Any, Callable[[], Any]]:
    """Returns the model and the call to time, with lazy imports, pools and compilation done."""
    create, X = LIBRARIES[library].create, datasets.load(data)
    rows = WARM_UP_ROWS + 2 * workload.parameters.get("n_neighbors", 0)
    # A prediction's own fit has warmed it up.
    if not (workload.has_trees and workload.method == "predict"):
        prepare_call(create(workload), workload, X[:rows])()
    model = create(workload)
    if workload.same_start:
        model.set_params(**datasets.kmeans_start(data, workload.parameters["n_clusters"]))
    return model, prepare_call(model, workload, X)


def best_seconds(call: Callable[[], Any], *timings: float) -> float:
    """The best of these timings, and of more until they add up to MIN_SECONDS."""
    best, total = min(timings, default=math.inf), sum(timings)
    while total < MIN_SECONDS:
        seconds = timed(call)[0]
        best, total = min(best, seconds), total + seconds
    return best


def serve(job: dict[str, Any], runner: Connection) -> None:
    """Sends the first turn's figures, and then another turn's time for each request."""
    workload, data = WORKLOADS[job["workload"]], Path(job["data"])
    recording: Any = contextlib.nullcontext()
    if job["library"] == OURS:
        sklearnpatch = importlib.import_module("sklearnpatch")
        sklearnpatch.set_config(target_offload=job["target"])
        recording = sklearnpatch.profile()

    model, call = warmed_up(job["library"], workload, data)
    with recording as report:
        seconds, returned, extra_bytes = first_call(call)
    result = agreement.extract(workload, returned, datasets.load(data))
    np.savez(job["result"], **result)
    device = None if report is None else report.calls[-1].device
    offloaded = device not in (None, "cpu", "sklearn")
    work = lower_bounds.count(workload, model, datasets.load(data)) if device == "cpu" else None
    traffic = device_work.measure_device_work(call)[0] if offloaded else None
    runner.send(
        {
            "seconds": best_seconds(call, seconds),
            "extra_bytes": extra_bytes,
            "iterations": int(result["n_iter_"]) if "n_iter_" in result else None,
            "device": device,
            "device_work": dataclasses.asdict(traffic) if traffic else None,
            "work": dataclasses.asdict(work) if work else None,
        }
    )
    while runner.recv():
        runner.send(best_seconds(call))


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    serve(request, Connection(request["connection"]))
