"""Times sklearnpatch in this environment and in another, with their calls interleaved.

The other may hold another release of sklearnpatch or of scikit-learn. Both run this checkout's
workloads, on the same data.
"""

import os
from contextlib import ExitStack
from pathlib import Path

from bench import datasets
from bench.options import create_shared_parser, parse, positive
from bench.report import format_seconds
from bench.worker import WorkerError, start_worker, time_round
from bench.workloads import Workload

GOAL = 1.05
ROW = "{:<26} {:>9} {:>9}  {}"


def best_times(
    workload: Workload, data: Path, other: str, threads: int, repeats: int
) -> tuple[float, float]:
    """Return the best time in this environment, and in the other."""
    with ExitStack() as stack:
        workers = []
        for python in (None, other):
            workers.append(
                stack.enter_context(start_worker(workload, data, threads, python=python))
            )
            workers[-1].read_reply()
        rounds = [[time_round([worker])[0].seconds for worker in workers] for _ in range(repeats)]
    here, there = map(min, zip(*rounds, strict=True))
    return here, there


def main(arguments: list[str]) -> int:
    parser = create_shared_parser("python -m bench against", __doc__, ["main"])
    add = parser.add_argument
    add("--python", required=True, help="the other environment's interpreter")
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="default: all cores")
    options, chosen = parse(parser, arguments)

    print(f"Best of {options.repeats}. Target: at most {GOAL}x the other's time.\n")
    print(ROW.format("workload", "here", "other", "here / other"), flush=True)
    failed = False
    for _, workload in chosen:
        try:
            data = workload.data.cached(datasets.Folders(options.cache, options.fashion))
            here, there = best_times(
                workload, data, options.python, options.threads, options.repeats
            )
        except (WorkerError, OSError, *datasets.UNAVAILABLE) as error:
            print(f"{workload.name:<26} failed: {error}", flush=True)
            failed = True
        else:
            ratio = f"{here / there:.2f}x{' MISSED' * (here > GOAL * there)}"
            times = map(format_seconds, (here, there))
            print(ROW.format(workload.name, *times, ratio), flush=True)
    return int(failed)
