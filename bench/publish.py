"""Turns races' JSON into the Markdown tables of docs/performance.md, and draws the chart.

Where files have the same workload, the last one counts.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from bench import chart, report
from bench.contenders import CONTENDERS, SKLEARN
from bench.race import Entry, Race

COLUMNS = [
    "Workload",
    "scikit-learn",
    "Fastest peer",
    "Ours",
    "Ratio",
    "Target",
    "Memory, ours / scikit-learn's",
    "Floor",
]


def format_time(entry: Entry | None) -> str:
    if entry is None:
        return ""
    if entry.seconds is None:
        return "failed"
    iterations = f" ({entry.iterations})" if entry.iterations else ""
    return report.format_seconds(entry.seconds) + iterations


def format_memory(*entries: Entry | None) -> str:
    sizes = (report.format_megabytes(entry.extra_bytes if entry else None) for entry in entries)
    return f"{' / '.join(sizes)} MB"


def cells_of(race: Race) -> list[str]:
    sklearn, peer = race.entry_of(SKLEARN), race.fastest_peer
    return [
        race.workload,
        format_time(sklearn),
        f"{format_time(peer)}, {CONTENDERS[peer.contender].title}" if peer else "",
        format_time(race.ours),
        report.format_ratio(race.ratio) if race.ratio else "",
        f"{race.goal:g}{report.TIMES}",
        format_memory(race.ours, sklearn),
        report.format_floor(race),
    ]


def format_table(races: list[Race]) -> str:
    rows = [COLUMNS, *map(cells_of, races)]
    filled = [column for column in zip(*rows, strict=True) if any(column[1:])]
    heading, *body = (f"| {' | '.join(row)} |" for row in zip(*filled, strict=True))
    return "\n".join([heading, "|---" * len(filled) + "|", *body])


def caveats(race: Race) -> list[str]:
    """What the table's cells cannot show: failures, other answers, and calls left to sklearn."""
    found = []
    for entry in race.entries:
        who = f"{race.workload}: {CONTENDERS[entry.contender].title}"
        if entry.failure:
            found.append(f"{who} failed ({entry.failure}).")
        if entry.agrees is False:
            found.append(f"{who} differs from scikit-learn ({entry.agreement}).")
        if entry.device == "sklearn":
            found.append(f"{who} fell back to scikit-learn.")
    return found


def format_section(races: list[Race], summary: str | None) -> str:
    notes = [caveat for race in races for caveat in caveats(race)] + report.floor_statements(races)
    parts = [format_table(races), summary, "\n".join(f"- {note}" for note in notes)]
    return "\n\n".join(filter(None, parts))


def format_markdown(setups: list[dict[str, Any]], races: list[Race]) -> str:
    machines = (". ".join(filter(None, report.format_machine(setup))) + "." for setup in setups)
    sections, rest = list(dict.fromkeys(machines)), races
    for suite in report.SUMMARISED_SUITES:
        if members := report.races_of(suite, races):
            sections.append(format_section(members, report.format_summary(suite, races)))
            rest = [race for race in rest if race not in members]
    return "\n\n".join([*sections, format_section(rest, None)] if rest else sections)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench publish", description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, help="files from the race's --json")
    parser.add_argument(
        "--chart",
        type=Path,
        default=Path(__file__).parent.parent / "docs" / "speed.svg",
        help="an .svg or .png file; default: docs/speed.svg",
    )
    options = parser.parse_args(arguments)
    try:
        setups = [json.loads(path.read_text()) for path in options.results]
        latest = {race.workload: race for setup in setups for race in report.from_json(setup)}
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"cannot read the results: {error}")
    races = list(latest.values())
    print(format_markdown(setups, races))
    chart.draw(races, options.chart)
    return 0
