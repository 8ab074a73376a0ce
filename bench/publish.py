"""Turns --json results into the Markdown tables of docs/performance.md, and draws the chart.

Where files have the same workload, the last one counts.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from bench import chart, report
from bench.libraries import LIBRARIES, SKLEARN
from bench.runner import Run, WorkloadResult

COLUMNS = [
    "Workload",
    "scikit-learn",
    "Fastest peer",
    "Ours",
    "Ratio",
    "Target",
    "Memory, ours / scikit-learn's",
    "Lower bound",
]


def format_time(run: Run | None) -> str:
    if run is None:
        return ""
    if run.seconds is None:
        return "failed"
    iterations = f" ({run.iterations})" if run.iterations else ""
    return report.format_seconds(run.seconds) + iterations


def format_memory(*runs: Run | None) -> str:
    sizes = (report.format_megabytes(run.extra_bytes if run else None) for run in runs)
    return f"{' / '.join(sizes)} MB"


def cells_of(result: WorkloadResult) -> list[str]:
    sklearn, peer = result.run_of(SKLEARN), result.fastest_peer
    return [
        result.workload,
        format_time(sklearn),
        f"{format_time(peer)}, {LIBRARIES[peer.library].title}" if peer else "",
        format_time(result.ours),
        report.format_ratio(result.ratio) if result.ratio else "",
        f"{result.goal:g}{report.TIMES}",
        format_memory(result.ours, sklearn),
        report.format_lower_bound(result),
    ]


def format_table(results: list[WorkloadResult]) -> str:
    rows = [COLUMNS, *map(cells_of, results)]
    filled = [column for column in zip(*rows, strict=True) if any(column[1:])]
    heading, *body = (f"| {' | '.join(row)} |" for row in zip(*filled, strict=True))
    return "\n".join([heading, "|---" * len(filled) + "|", *body])


def caveats(result: WorkloadResult) -> list[str]:
    """What the table's cells cannot show: failures, other answers, and calls left to sklearn."""
    found = []
    for run in result.runs:
        who = f"{result.workload}: {LIBRARIES[run.library].title}"
        if run.failure:
            found.append(f"{who} failed ({run.failure}).")
        if run.agrees is False:
            found.append(f"{who} differs from scikit-learn ({run.agreement}).")
        if run.device == "sklearn":
            found.append(f"{who} fell back to scikit-learn.")
    return found


def format_section(results: list[WorkloadResult], summary: str | None) -> str:
    notes = [
        caveat for result in results for caveat in caveats(result)
    ] + report.lower_bound_statements(results)
    parts = [format_table(results), summary, "\n".join(f"- {note}" for note in notes)]
    return "\n\n".join(filter(None, parts))


def format_markdown(setups: list[dict[str, Any]], results: list[WorkloadResult]) -> str:
    machines = (". ".join(filter(None, report.format_machine(setup))) + "." for setup in setups)
    sections, rest = list(dict.fromkeys(machines)), results
    for suite in report.SUMMARISED_SUITES:
        if members := report.results_of(suite, results):
            sections.append(format_section(members, report.format_summary(suite, results)))
            rest = [result for result in rest if result not in members]
    return "\n\n".join([*sections, format_section(rest, None)] if rest else sections)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench publish", description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, help="files that --json wrote")
    parser.add_argument(
        "--chart",
        type=Path,
        default=Path(__file__).parent.parent / "docs" / "speed.svg",
        help="an .svg or .png file; default: docs/speed.svg",
    )
    options = parser.parse_args(arguments)
    try:
        setups = [json.loads(path.read_text()) for path in options.results]
        latest = {result.workload: result for setup in setups for result in report.from_json(setup)}
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"cannot read the results: {error}")
    results = list(latest.values())
    print(format_markdown(setups, results))
    chart.draw(results, options.chart)
    return 0
