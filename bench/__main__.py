"""Benchmarks sklearnpatch against its peers: scikit-learn and other libraries.

The ratio is the fastest peer's time over ours. The exit status is 1 if ours failed or disagreed
with sklearn; a missed target is only shown. The command `scripts` times whole scripts, `sweep` and
`growth` vary the size of the data and `threads` the threads, `offload` compares a device with the
CPU, `against` compares with another environment, `startup` times the import, `cluster`, `storage`
and `memory` fit on Dask, `spark` on Spark, `cluster-model` projects a fit to many workers, and
`publish` makes tables and a chart from --json; each has a --help.
`scripts/bench kernels` times the CPU kernels one by one.
"""

import argparse
import importlib
import json
import sys
from pathlib import Path

from bench import lower_bounds, report
from bench.libraries import LIBRARIES, OURS, SKLEARN
from bench.options import create_shared_parser, parse, positive
from bench.runner import Settings, compare_libraries, measure_peaks

COMMANDS = {
    "scripts": "bench.whole_scripts",
    "sweep": "bench.sweep.compare",
    "growth": "bench.sweep.growth",
    "threads": "bench.threads",
    "offload": "bench.offload",
    "against": "bench.against",
    "publish": "bench.publish",
    "startup": "bench.startup",
    "cluster": "bench.cluster.scaling",
    "cluster-model": "bench.cluster.model",
    "storage": "bench.cluster.storage",
    "memory": "bench.cluster.memory",
    "spark": "bench.cluster.spark",
}


def library_list(text: str) -> list[str]:
    names = text.split(",")
    if not set(names) <= set(LIBRARIES):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(LIBRARIES)}")
    return names


def create_parser() -> argparse.ArgumentParser:
    parser = create_shared_parser("python -m bench", __doc__, ["main"])
    add = parser.add_argument
    add(
        "--libraries",
        type=library_list,
        help=f"some of {','.join(LIBRARIES)}; default: all, but sklearn,ours for small, other",
    )
    add("--target", default="auto", help="where ours runs, such as cpu or gpu:0; default: auto")
    add("--timeout", type=positive, default=1800, help="seconds for each process; default: 1800")
    add("--json", type=Path, help="also write the figures to this file")
    return parser


def main() -> int:
    if sys.argv[1:] and sys.argv[1] in COMMANDS:
        return int(importlib.import_module(COMMANDS[sys.argv[1]]).main(sys.argv[2:]))
    options, chosen = parse(create_parser(), sys.argv[1:])
    settings = Settings(
        options.target, options.threads, options.repeats, options.timeout, options.folders
    )
    has_bounds = any(workload.name in lower_bounds.BOUNDED_WORKLOADS for _, workload in chosen)
    peaks = measure_peaks(settings.threads) if has_bounds else None
    setup = report.describe_setup(settings, peaks)
    print(report.format_heading(setup), flush=True)
    results = []
    for suite, workload in chosen:
        libraries = options.libraries or (
            [SKLEARN, OURS] if suite.sklearn_only else list(LIBRARIES)
        )
        results.append(compare_libraries(workload, libraries, settings).with_lower_bound(peaks))
        print(report.format_result(results[-1]), flush=True)
        if options.json:
            options.json.write_text(json.dumps(report.as_json(setup, results), indent=2) + "\n")
    if ending := report.format_ending(results):
        print("", *ending, sep="\n")
    ours = [finished.ours for finished in results if finished.ours]
    return int(any(run.failure or run.agrees is False for run in ours))


if __name__ == "__main__":
    sys.exit(main())
