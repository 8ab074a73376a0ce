"""Measures how our time and memory grow from n rows to 10 n, against each algorithm's complexity.

Memory is the peak resident size that the call adds, and should be linear. Larger data misses the
caches more, so only growth of over twice the expected is too fast; the exit status is then 1.
"""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from bench.sweep import options
from bench.sweep.models import Call, Model
from bench.sweep.tables import Layout, Table
from bench.sweep.worker import Request, Runner, Timing, Worker

FACTOR = 10
TOLERANCE = 2
MIN_SECONDS = 0.2
SMALLEST_BYTES = 1 << 20  # The allocator's free lists hide anything less.
COSTS: dict[str, Callable[[int], float]] = {
    "n": lambda n: n,
    "n log n": lambda n: n * math.log(n),
    "n^2": lambda n: n * n,
}
TABLE_KINDS = ("clusters", "duplicates", "sorted", "dense")


@dataclass(frozen=True)
class Trial:
    model: Model
    method: str
    layout: Layout
    cost: str

    def __str__(self) -> str:
        return f"{self.model}.{self.method} {self.layout}"


def trials(
    estimator: str,
    costs: dict[str, str],
    shape: tuple[int, int],
    kinds: tuple[str, ...] = TABLE_KINDS,
    **parameters: Any,
) -> Iterator[Trial]:
    for kind in kinds:
        for method, cost in costs.items():
            yield Trial(Model(estimator, parameters), method, Layout(*shape, kind, "float64"), cost)


def all_trials() -> Iterator[Trial]:
    """A query has as many rows as the fit. Parameters that the sweep would vary by size are set."""
    narrow, table, wide = (30_000, 3), (20_000, 10), (3000, 100)
    yield from trials("DBSCAN", {"fit": "n log n"}, narrow, eps=0.1)
    yield from trials("DBSCAN", {"fit": "n log n"}, table, ("duplicates", "dense"), eps=0.1)
    yield from trials("DBSCAN", {"fit": "n^2"}, wide, ("noise",))
    yield from trials("KMeans", {"fit": "n", "predict": "n"}, table, max_iter=5)
    searches = {"fit": "n log n", "kneighbors": "n log n"}
    yield from trials("NearestNeighbors", searches, narrow)
    yield from trials("NearestNeighbors", {"radius_neighbors": "n log n"}, narrow, ("noise",))
    yield from trials("NearestNeighbors", {"kneighbors": "n^2"}, wide, ("noise",))
    grown = {"fit": "n log n", "predict": "n log n"}
    yield from trials("DecisionTreeRegressor", grown, table, max_depth=None)
    for forest in ("RandomForestClassifier", "ExtraTreesClassifier"):
        yield from trials(forest, grown, table, max_depth=None, n_estimators=4)
    linear = {"fit": "n", "predict": "n"}
    yield from trials("GradientBoostingRegressor", linear, table, n_estimators=20)
    yield from trials("HistGradientBoostingClassifier", linear, table, max_iter=20)


def measure(trial: Trial, rows: int, clock: str) -> Timing:
    table = Table(replace(trial.layout, rows=rows))
    call = Call(trial.method, None if trial.method == "fit" else rows)
    with Worker(Runner(table, True, clock)) as worker:
        first = worker.time(Request(trial.model, call, 0, with_memory=True))
        again = worker.time(Request(trial.model, call, MIN_SECONDS))
    return replace(first, seconds=min(first.seconds, again.seconds))


def report(trial: Trial, clock: str) -> bool:
    """Print one line, and return whether the growth is too fast."""
    rows, cost = trial.layout.rows, COSTS[trial.cost]
    small, large = measure(trial, rows, clock), measure(trial, FACTOR * rows, clock)
    needed, slowing = cost(FACTOR * rows) / cost(rows), large.seconds / small.seconds
    before, after = (max(t.extra_bytes or 0, SMALLEST_BYTES) for t in (small, large))
    too_fast = slowing > TOLERANCE * needed or after / before > TOLERANCE * FACTOR
    print(
        f"{small.seconds * 1e3:>8.1f} {large.seconds * 1e3:>8.1f} {slowing:>6.1f}x "
        f"{trial.cost:>8} {needed:>5.1f}x {before / 1e6:>7.1f} {after / 1e6:>8.1f} "
        f"{after / before:>6.1f}x  {trial}{'  TOO FAST' if too_fast else ''}",
        flush=True,
    )
    return too_fast


def main(arguments: list[str]) -> int:
    chosen = options.parse(options.create_parser("growth", __doc__), arguments)
    wanted = [trial for trial in all_trials() if re.search(chosen.pattern, str(trial))]
    if chosen.list:
        print(*wanted, sep="\n")
        return 0
    print("   n, ms  10n, ms  growth           needs   n, MB  10n, MB  growth  call, table at n")
    return int(sum(report(trial, chosen.clock) for trial in wanted) > 0)
