"""Histogram boosting on one and two Dask workers, against xgboost.dask and lightgbm.dask.

The rows are persisted on the workers first. Each time is that of a whole `fit`.
"""

import importlib
from typing import Any

import dask.array as da
import numpy as np
from distributed import wait
from sklearn.ensemble import HistGradientBoostingClassifier

import sklearnpatch.dask
from bench.cluster.comparison import (
    PEER_SETTINGS,
    TEST_ROWS,
    XGBOOST_SETTINGS,
    Predictor,
    Timing,
    best_of,
    compare,
)
from bench.cluster.setup import cluster_of

PARTITIONS = 16


def fit_ours(X: Any, y: Any, rounds: int) -> Predictor:
    model = HistGradientBoostingClassifier(max_iter=rounds, early_stopping=False, random_state=0)
    predict: Predictor = sklearnpatch.dask.fit(model, X, y).predict
    return predict


def fit_xgboost(X: Any, y: Any, rounds: int) -> Predictor:
    model = importlib.import_module("xgboost.dask").DaskXGBClassifier(
        n_estimators=rounds, n_jobs=1, **XGBOOST_SETTINGS
    )
    booster = model.fit(X, y).get_booster()
    return lambda rows: booster.inplace_predict(rows) > 0.5


def fit_lightgbm(X: Any, y: Any, rounds: int) -> Predictor:
    model = importlib.import_module("lightgbm.dask").DaskLGBMClassifier(
        n_estimators=rounds,
        num_leaves=31,
        tree_learner="data",
        verbose=-1,
        n_jobs=1,
        **PEER_SETTINGS,
    )
    booster = model.fit(X, y).booster_
    return lambda rows: booster.predict(rows) > 0.5


FITS = {"ours": fit_ours, "xgboost": fit_xgboost, "lightgbm": fit_lightgbm}


def spread(client: Any, values: Any) -> Any:
    """Return a Dask array whose partitions are persisted evenly on the workers."""
    workers = sorted(client.nthreads())
    parts = np.array_split(values, PARTITIONS)
    futures = [
        client.scatter(np.ascontiguousarray(part), workers=[workers[i % len(workers)]], hash=False)
        for i, part in enumerate(parts)
    ]
    chunks = [da.from_delayed(f, p.shape, p.dtype) for f, p in zip(futures, parts, strict=True)]
    whole = da.concatenate(chunks).persist()
    wait(whole)
    return whole


def measure(name: str, workers: int, table: Any, rounds: int, repeats: int) -> Timing:
    """Time one library on a new cluster, after a small fit has warmed up the workers."""
    fit = FITS[name]
    with cluster_of(workers) as client:
        fit(spread(client, table[:2000, :-1]), spread(client, table[:2000, -1]), 2)
        X, y = spread(client, table[TEST_ROWS:, :-1]), spread(client, table[TEST_ROWS:, -1])
        return best_of(repeats, lambda: fit(X, y, rounds), table)


def main(arguments: list[str]) -> int:
    targets = {"ours": 1.7, "xgboost": 2.5, "lightgbm": 2.5}
    return compare(arguments, "cluster", __doc__, targets, measure)
