"""Histogram boosting on one and two Dask workers, against xgboost.dask and lightgbm.dask.

The rows are persisted on the workers first. Each time is that of a whole `fit`.
"""

import argparse
import importlib
import re
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from distributed import wait
from sklearn.ensemble import HistGradientBoostingClassifier

import sklearnpatch.dask
from bench import datasets
from bench.cluster.setup import BUILD, cluster_of, logged_lines

PARTITIONS = 16
TEST_ROWS = 100_000
PEER_SETTINGS = {"learning_rate": 0.1, "max_bin": 255, "n_jobs": 1, "random_state": 0}
SIZES = {"kB": 1e3, "MB": 1e6, "GB": 1e9}

Predictor = Callable[[Any], Any]


def fit_ours(X: Any, y: Any, rounds: int) -> Predictor:
    model = HistGradientBoostingClassifier(max_iter=rounds, early_stopping=False, random_state=0)
    predict: Predictor = sklearnpatch.dask.fit(model, X, y).predict
    return predict


def fit_xgboost(X: Any, y: Any, rounds: int) -> Predictor:
    model = importlib.import_module("xgboost.dask").DaskXGBClassifier(
        n_estimators=rounds,
        tree_method="hist",
        grow_policy="lossguide",
        max_leaves=31,
        max_depth=0,
        **PEER_SETTINGS,
    )
    booster = model.fit(X, y).get_booster()
    return lambda rows: booster.inplace_predict(rows) > 0.5


def fit_lightgbm(X: Any, y: Any, rounds: int) -> Predictor:
    model = importlib.import_module("lightgbm.dask").DaskLGBMClassifier(
        n_estimators=rounds, num_leaves=31, tree_learner="data", verbose=-1, **PEER_SETTINGS
    )
    booster = model.fit(X, y).booster_
    return lambda rows: booster.predict(rows) > 0.5


CONTENDERS = {"ours": fit_ours, "xgboost": fit_xgboost, "lightgbm": fit_lightgbm}


class Timing(NamedTuple):
    seconds: float
    predictions: Any
    lines: list[str]


def spread(client: Any, values: Any) -> Any:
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
    """In a cluster of its own, after a small fit has made the workers' imports."""
    fit, timings = CONTENDERS[name], []
    with cluster_of(workers) as client:
        fit(spread(client, table[:2000, :-1]), spread(client, table[:2000, -1]), 2)
        X, y = spread(client, table[TEST_ROWS:, :-1]), spread(client, table[TEST_ROWS:, -1])
        for _ in range(repeats):
            with logged_lines() as lines:
                started = time.perf_counter()
                predict = fit(X, y, rounds)
                seconds = time.perf_counter() - started
            timings.append(Timing(seconds, predict(table[:TEST_ROWS, :-1]), lines))
    return min(timings, key=lambda timing: timing.seconds)


def describe_traffic(lines: list[str], rounds: int) -> str:
    found = re.search(r"(\d+) exchanges, ([\d.]+) (\w+) sent", "\n".join(lines))
    assert found
    exchanges, sent = int(found[1]) / rounds, float(found[2]) * SIZES[found[3]] / rounds
    return f"each round: {exchanges:.1f} exchanges, {sent / 1e6:.2f} MB sent by a worker"


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench cluster", description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=2, help="the best time counts")
    parser.add_argument(
        "--peers", nargs="*", choices=list(CONTENDERS)[1:], default=list(CONTENDERS)[1:]
    )
    chosen = parser.parse_args(arguments)
    folders = datasets.Folders(BUILD / "bench-data", datasets.DEBIAN_FASHION_FOLDER)
    table = datasets.load(datasets.classes(chosen.rows + TEST_ROWS, 28, 14).cached(folders))

    timings = {}
    for name, workers in [("ours", 1), ("ours", 2), *((peer, 2) for peer in chosen.peers)]:
        try:
            timing = timings[name, workers] = measure(
                name, workers, table, chosen.rounds, chosen.repeats
            )
        except Exception as error:
            if name == "ours":
                raise
            print(f"{name} on {workers}: failed, {error!r}")
            continue
        accuracy = np.mean(timing.predictions == table[:TEST_ROWS, -1])
        print(f"{name} on {workers}: {timing.seconds:.2f} s, held-out accuracy {accuracy:.4f}")
        print(
            *(f"    {line}" for line in timing.lines if "exchanges" in line), sep="\n", flush=True
        )

    pair = timings.pop(("ours", 2))
    print(describe_traffic(pair.lines, chosen.rounds))
    for (name, workers), timing in timings.items():
        ratio, target = timing.seconds / pair.seconds, 1.6 if name == "ours" else 1.5
        print(f"ours on 2 is {ratio:.2f}x {name} on {workers} (target {target}x)")
    return int(not np.array_equal(pair.predictions, timings["ours", 1].predictions))
