"""Histogram boosting on one worker and on two, against peers on two."""

import argparse
import re
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bench import datasets
from bench.cluster.setup import BUILD, logged_lines

TEST_ROWS = 100_000
PEER_SETTINGS = {"learning_rate": 0.1, "max_bin": 255, "random_state": 0}
XGBOOST_SETTINGS = PEER_SETTINGS | {
    "tree_method": "hist",
    "grow_policy": "lossguide",
    "max_leaves": 31,
    "max_depth": 0,
}
SIZES = {"kB": 1e3, "MB": 1e6, "GB": 1e9}

Predictor = Callable[[Any], Any]


class Timing(NamedTuple):
    seconds: float
    predictions: Any
    lines: list[str]


Measure = Callable[[str, int, Any, int, int], Timing]
"""Takes the library, the workers, the table (test rows first, label last), rounds and repeats."""


def best_of(repeats: int, fit: Callable[[], Predictor], table: Any) -> Timing:
    timings = []
    for _ in range(repeats):
        with logged_lines() as lines:
            started = time.perf_counter()
            predict = fit()
            seconds = time.perf_counter() - started
        timings.append(Timing(seconds, predict(table[:TEST_ROWS, :-1]), lines))
    return min(timings, key=lambda timing: timing.seconds)


def describe_traffic(lines: list[str], rounds: int) -> str:
    found = re.search(r"(\d+) exchanges, ([\d.]+) (\w+) sent", "\n".join(lines))
    assert found
    exchanges, sent = int(found[1]) / rounds, float(found[2]) * SIZES[found[3]] / rounds
    return f"each round: {exchanges:.1f} exchanges, {sent / 1e6:.2f} MB sent by a worker"


def compare(
    arguments: list[str], command: str, about: str, targets: dict[str, float], measure: Measure
) -> int:
    """`targets` are the speed-ups wanted of ours on two workers: over one, and each peer on two."""
    parser = argparse.ArgumentParser(prog=f"scripts/bench {command}", description=about)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=2, help="the best time counts")
    parser.add_argument("--peers", nargs="*", choices=list(targets)[1:], default=list(targets)[1:])
    options = parser.parse_args(arguments)
    folders = datasets.Folders(BUILD / "bench-data", datasets.DEBIAN_FASHION_FOLDER)
    table = datasets.load(datasets.classes(options.rows + TEST_ROWS, 28, 14).cached(folders))

    timings = {}
    for name, workers in [("ours", 1), ("ours", 2), *((peer, 2) for peer in options.peers)]:
        try:
            timing = timings[name, workers] = measure(
                name, workers, table, options.rounds, options.repeats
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
    print(describe_traffic(pair.lines, options.rounds))
    for (name, workers), timing in timings.items():
        ratio, target = timing.seconds / pair.seconds, targets[name]
        print(f"ours on 2 is {ratio:.2f}x {name} on {workers} (target {target}x)")
    return int(not np.array_equal(pair.predictions, timings["ours", 1].predictions))
