"""Times sklearnpatch on one thread and on several, with their calls interleaved.

The serial share is the call's time outside loops that threads shared, over the one-thread time. The
processes' speed-up is the gain in throughput from running as many one-thread processes at once: the
most that the machine allows. Extra memory that grows with the threads shows per-thread copies.
"""

import os
import statistics
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from bench.options import create_shared_parser, parse
from bench.report import format_megabytes, format_seconds
from bench.worker import Timing, print_rows, start_worker, time_round
from bench.workloads import Workload

GOAL = 0.9  # of the processes' speed-up
SERIAL_GOAL = 0.02
MANY_THREADS = 64
ROW = "{:<26} {:>9} {:>11}  {:<12} {:<15} {:<13} {:>12} {:>14}"


@dataclass(frozen=True)
class Scaling:
    threads: int
    alone: float
    threaded: Timing
    together: float  # the mean of `threads` processes with one thread each
    extra_bytes: int | None
    extra_bytes_of_many: int | None

    @property
    def speed_up(self) -> float:
        return self.alone / self.threaded.seconds

    @property
    def process_speed_up(self) -> float:
        return self.threads * self.alone / self.together

    @property
    def serial_share(self) -> float:
        return (self.threaded.seconds - self.threaded.shared_seconds) / self.alone


def measure(workload: Workload, data: Path, threads: int, repeats: int) -> Scaling:
    with start_worker(workload, data, threads, threads=MANY_THREADS) as oversubscribed:
        extra_bytes_of_many = oversubscribed.read_reply()
    with ExitStack() as stack:
        singles = [stack.enter_context(start_worker(workload, data, 1, n)) for n in range(threads)]
        threaded = stack.enter_context(start_worker(workload, data, threads))
        extra_bytes, *_ = [worker.read_reply() for worker in (*singles, threaded)]
        alone, shared, together = [], [], []
        for _ in range(repeats):
            alone += [timing.seconds for timing in time_round(singles[:1])]
            shared += time_round([threaded])
            together.append(statistics.mean(timing.seconds for timing in time_round(singles)))
    return Scaling(
        threads, min(alone), min(shared), min(together), extra_bytes, extra_bytes_of_many
    )


def format_heading(threads: int, repeats: int) -> str:
    goals = f"{GOAL:g} of the speed-up with processes, a serial share under {SERIAL_GOAL:.0%}"
    times = "1 thread", f"{threads} threads"
    gains = "speed-up", "with processes", "serial share"
    memory = "MB, 1 thread", f"MB, {MANY_THREADS} threads"
    heading = ROW.format("workload", *times, *gains, *memory)
    return f"Best of {repeats}. Targets: {goals}.\n\n{heading}"


def format_scaling(name: str, scaling: Scaling) -> str:
    too_slow = scaling.speed_up < GOAL * scaling.process_speed_up
    too_serial = scaling.serial_share >= SERIAL_GOAL
    return ROW.format(
        name,
        format_seconds(scaling.alone),
        format_seconds(scaling.threaded.seconds),
        f"{scaling.speed_up:.2f}x{' MISSED' * too_slow}",
        f"{scaling.process_speed_up:.2f}x",
        f"{scaling.serial_share:.1%}{' MISSED' * too_serial}",
        format_megabytes(scaling.extra_bytes),
        format_megabytes(scaling.extra_bytes_of_many),
    )


def main(arguments: list[str]) -> int:
    parser = create_shared_parser("python -m bench threads", __doc__, ["fits", "gbdt-exact"], 2)
    options, chosen = parse(parser, arguments)
    cores = len(os.sched_getaffinity(0))
    if not 2 <= options.threads <= cores:
        parser.error(f"--threads must be at least 2, and at most the usable cores ({cores})")

    def measure_row(workload: Workload, data: Path) -> str:
        scaling = measure(workload, data, options.threads, options.repeats)
        return format_scaling(workload.name, scaling)

    print(format_heading(options.threads, options.repeats), flush=True)
    return print_rows(chosen, options.folders, measure_row)
