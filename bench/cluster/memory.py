"""Histogram boosting on float64 data of twice the size of two workers' memory limits together."""

import argparse
import time

import dask.array as da
from sklearn.ensemble import HistGradientBoostingClassifier

import sklearnpatch.dask
from bench.cluster.setup import cluster_of
from bench.measure import status_bytes

WORKERS = 2
PARTITION_BYTES = 32e6


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench memory", description=__doc__)
    parser.add_argument("--limit", type=float, default=1.5e9, help="a worker's, in bytes")
    parser.add_argument("--columns", type=int, default=28)
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args(arguments)
    row_bytes = 8 * options.columns
    rows = -int(-2 * WORKERS * options.limit // row_bytes)
    X = da.random.default_rng(0).random(
        (rows, options.columns), chunks=(int(PARTITION_BYTES // row_bytes), -1)
    )
    model = HistGradientBoostingClassifier(max_iter=options.rounds, early_stopping=False)
    with cluster_of(WORKERS, options.limit) as client:
        before = client.run(status_bytes, "VmHWM")
        started = time.perf_counter()
        sklearnpatch.dask.fit(model, X, X[:, 0] * X[:, 1] > X[:, 2])
        seconds = time.perf_counter() - started
        after = client.run(status_bytes, "VmHWM")
    peaks = " and ".join(f"{peak / 1e9:.2f}" for peak in after.values())
    print(
        f"{rows}x{options.columns} float64 ({X.nbytes / 1e9:.1f} GB), {model.n_iter_} rounds: "
        f"{seconds:.1f} s; the workers peaked at {peaks} GB, of {options.limit / 1e9:g} GB each"
    )
    return int(before.keys() != after.keys())
