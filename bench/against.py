"""Times sklearnpatch in this environment and in another, with their calls interleaved.

The other may hold another release of sklearnpatch or of scikit-learn. Both run this checkout's
workloads, on the same data.
"""

from contextlib import ExitStack
from pathlib import Path

from bench.options import create_shared_parser, parse
from bench.report import format_seconds
from bench.worker import print_rows, start_worker, time_round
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
    parser.add_argument("--python", required=True, help="the other environment's interpreter")
    options, chosen = parse(parser, arguments)

    def measure_row(workload: Workload, data: Path) -> str:
        here, there = best_times(workload, data, options.python, options.threads, options.repeats)
        ratio = f"{here / there:.2f}x{' MISSED' * (here > GOAL * there)}"
        return ROW.format(workload.name, format_seconds(here), format_seconds(there), ratio)

    print(f"Best of {options.repeats}. Target: at most {GOAL}x the other's time.\n")
    print(ROW.format("workload", "here", "other", "here / other"), flush=True)
    return print_rows(chosen, options.folders, measure_row)
