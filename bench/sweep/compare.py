"""Times ours against scikit-learn on 100 to 100,000 rows of 2 to 1,000 columns.

The pattern `cliff` selects the unusual inputs and calls, some of which are larger.

A call is too slow if it takes both 10% and 0.1 ms longer than scikit-learn's, and the exit status
is then 1. A ratio is scikit-learn's time over ours; ">" marks one where scikit-learn was stopped.
Calls that the results file already holds are not timed again.
"""

import argparse
import itertools
import math
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import sklearnpatch
from bench.sweep import cliffs, grid, options, results, sparse, spatial, variants
from bench.sweep.grid import Case
from bench.sweep.models import Call
from bench.sweep.results import Result
from bench.sweep.tables import Table
from bench.sweep.worker import Request, Runner, Worker

MIN_SECONDS = 0.003
SKLEARN_TIMEOUT_FACTOR = 1.5  # scikit-learn is stopped at this many times ours, plus these seconds:
SKLEARN_TIMEOUT_SECONDS = 0.2
CLOSE_RATIO = 1.25
COLD_SECONDS = 0.1
CLOSE_ROUNDS = 4
MAX_ROUNDS = 40  # for a call that seems too slow
MAX_SECONDS = 3  # after which no third round starts


def all_cases() -> list[Case]:
    """Cases on one table are adjacent, and small tables come first."""
    cases = [
        case for module in (grid, cliffs, sparse, spatial, variants) for case in module.all_cases()
    ]
    return sorted(cases, key=lambda case: (case.layout.rows * case.layout.columns, case.layout))


def compare(case: Case, call: Call, ours: Worker, sklearn: Worker) -> Result:
    """Time the two sides alternately, for more rounds if they are close. The best times count."""
    result = Result(case.name(call), math.inf, math.inf, sklearn_stopped=False)
    request = Request(case.model, call, MIN_SECONDS)
    for rounds in range(1, MAX_ROUNDS + 1):
        result = replace(result, ours=min(result.ours, ours.time(request).seconds))
        limit = SKLEARN_TIMEOUT_FACTOR * result.ours + SKLEARN_TIMEOUT_SECONDS
        theirs = sklearn.time(replace(request, limit=limit))
        if theirs.seconds < result.sklearn:
            result = replace(result, sklearn=theirs.seconds, sklearn_stopped=theirs.stopped)
        # A first call is cold, which only matters if it is short.
        if result.ratio >= CLOSE_RATIO and (rounds > 1 or result.sklearn > COLD_SECONDS):
            break
        if rounds >= CLOSE_ROUNDS and not result.too_slow:
            break
        if rounds > 1 and rounds * (result.ours + result.sklearn) > MAX_SECONDS:
            break
    return result


def measure(cases: list[Case], clock: str, deadline: float) -> Iterator[Result]:
    for layout, group in itertools.groupby(cases, lambda case: case.layout):
        table, on_table = Table(layout), list(group)
        # Fill the table's caches before the fork, so that both workers inherit them.
        for case in on_table:
            case.model.create(table)
        if any(call.rows for case in on_table for call in case.calls):
            _ = table.queries
        with (
            Worker(Runner(table, True, clock)) as ours,
            Worker(Runner(table, False, clock)) as sklearn,
        ):
            for case in on_table:
                for call in case.calls:
                    yield compare(case, call, ours, sklearn)
                if time.monotonic() > deadline:
                    return


def create_parser() -> argparse.ArgumentParser:
    parser = options.create_parser("sweep", __doc__)
    add = parser.add_argument
    add("--results", type=Path, help="default: build/sweep-THREADS-CLOCK.jsonl")
    add("--seconds", type=float, default=math.inf, help="start no new case after this long")
    add("--again", type=float, default=0, metavar="RATIO", help="repeat calls that were below this")
    return parser


def main(arguments: list[str]) -> int:
    chosen = options.parse(create_parser(), arguments)
    build = Path(__file__).parents[2] / "build"
    path = chosen.results or build / f"sweep-{chosen.threads}-{chosen.clock}.jsonl"
    known = results.load(path)

    names: list[str] = []
    pending = []
    for case in all_cases():
        calls = {case.name(c): c for c in case.calls if re.search(chosen.pattern, case.name(c))}
        names += calls
        due = [
            c for name, c in calls.items() if name not in known or known[name].ratio < chosen.again
        ]
        if due:
            pending.append(replace(case, calls=due))
    if chosen.list:
        print(*names, sep="\n")
        return 0

    # The workers inherit the imports that patching makes.
    sklearnpatch.patch_sklearn(verbose=False)
    sklearnpatch.unpatch_sklearn()
    print(results.HEADING, flush=True)
    for result in measure(pending, chosen.clock, time.monotonic() + chosen.seconds):
        results.append(path, result)
        known[result.name] = result
        print(result, flush=True)
    found = [known[name] for name in names if name in known]
    print(f"\n{results.summarise(found)}\n{len(found)} of {len(names)} calls are in {path}")
    return int(any(result.too_slow for result in found))
