"""Races as a table, and as JSON."""

import dataclasses
import importlib.metadata
import platform
import re
import statistics
from pathlib import Path
from typing import Any

from bench import floors
from bench.contenders import CONTENDERS
from bench.device_work import DeviceWork
from bench.peaks import Peaks
from bench.race import Entry, Race, Settings
from bench.workloads import SUITES

ROW = "{:<28} {:<9} {:>10} {:>5} {:>9}  {:<28} {}"
SUMMARISED_SUITES = ("fits", "real")
TIMES = "\N{MULTIPLICATION SIGN}"


def describe_setup(settings: Settings, peaks: Peaks | None) -> dict[str, Any]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = {}
    for contender in CONTENDERS.values():
        for distribution in importlib.metadata.distributions(name=contender.distribution):
            versions[contender.distribution] = distribution.version
    return {
        "processor": model[1] if model else platform.machine(),
        "threads": settings.threads,
        "target": settings.target,
        "repeats": settings.repeats,
        "versions": versions,
        "peaks": dataclasses.asdict(peaks) if peaks else None,
    }


def format_machine(setup: dict[str, Any]) -> list[str]:
    return [
        "{processor}, {threads} threads, target {target}, best of {repeats}".format(**setup),
        ", ".join(f"{name} {version}" for name, version in setup["versions"].items()),
        *([str(Peaks(**setup["peaks"]))] if setup.get("peaks") else []),
    ]


def format_heading(setup: dict[str, Any]) -> str:
    return "\n".join(
        [
            *format_machine(setup),
            "",
            ROW.format("workload", "contender", "time", "iter", "extra MB", "as sklearn?", "ratio"),
        ]
    )


def format_seconds(seconds: float) -> str:
    value, unit = (seconds, "s") if seconds >= 0.9995 else (seconds * 1e3, "ms")
    return f"{value:.0f} {unit}" if value >= 99.95 else f"{value:#.3g} {unit}"


def format_ratio(ratio: float) -> str:
    return f"{ratio:.{0 if ratio >= 9.995 else 2}f}{TIMES}"


def format_megabytes(size: int | None) -> str:
    return "?" if size is None else f"{size / 1e6:.1f}"


def format_floor(race: Race) -> str:
    if not (race.floor and race.ours and race.ours.seconds):
        return ""
    mistake = ", over our time: WRONG formula or peaks" * (race.floor > race.ours.seconds)
    return f"{format_seconds(race.floor)}{mistake}"


def format_standing(race: Race) -> str:
    if race.ours is None:
        return ""
    where = f"on {race.ours.device}" + (f", floor {format_floor(race)}" if race.floor else "")
    if race.ratio is None or race.fastest_peer is None:
        return where
    outcome = "met" if race.ratio >= race.goal else "MISSED"
    peer = race.fastest_peer.contender
    return f"{race.ratio:.2f}x {peer}, target {race.goal:g}x {outcome}, {where}"


def format_entry(race: Race, entry: Entry) -> str:
    workload = race.workload if entry is race.entries[0] else ""
    if entry.seconds is None:
        return f"{workload:<28} {entry.contender:<9} failed: {entry.failure}"
    remark = "too slow to repeat" if entry.cut_short else ""
    return ROW.format(
        workload,
        entry.contender,
        f"{entry.seconds:.3f} s " if entry.seconds >= 0.1 else f"{entry.seconds * 1e3:.3f} ms",
        entry.iterations or "",
        format_megabytes(entry.extra_bytes),
        "" if entry.agrees is None else f"{'yes' if entry.agrees else 'NO'}: {entry.agreement}",
        format_standing(race) if entry is race.ours else remark,
    ).rstrip()


def format_race(race: Race) -> str:
    lines = [format_entry(race, entry) for entry in race.entries]
    if race.ours and race.ours.device_work:
        lines.append(f"{'':<28} {DeviceWork(**race.ours.device_work)}")
    return "\n".join(lines)


def races_of(suite: str, races: list[Race]) -> list[Race]:
    by_name = {race.workload: race for race in races}
    names = (workload.name for workload in SUITES[suite].workloads)
    return [by_name[name] for name in names if name in by_name]


def format_summary(suite: str, races: list[Race]) -> str | None:
    """None unless each of the suite's workloads has a ratio, since a part could flatter."""
    ratios = {race.workload: race.ratio for race in races_of(suite, races) if race.ratio}
    if len(ratios) < len(SUITES[suite].workloads):
        return None
    worst = min(ratios, key=ratios.__getitem__)
    return (
        f"Over the {len(ratios)} workloads of `{suite}`, the ratios' geometric mean is "
        f"{statistics.geometric_mean(ratios.values()):.2f}, "
        f"and the least is {ratios[worst]:.2f} ({worst})."
    )


def floor_statements(races: list[Race]) -> list[str]:
    raced = [race.workload for race in races if race.floor]
    return [f"Floor of {statement}" for statement in floors.statements(raced)]


def format_ending(races: list[Race]) -> list[str]:
    summaries = (format_summary(suite, races) for suite in SUMMARISED_SUITES)
    return [*floor_statements(races), *filter(None, summaries)]


def as_json(setup: dict[str, Any], races: list[Race]) -> dict[str, Any]:
    return setup | {"races": [dataclasses.asdict(race) | {"ratio": race.ratio} for race in races]}


def from_json(results: dict[str, Any]) -> list[Race]:
    return [
        Race(
            race["workload"],
            race["goal"],
            [Entry(**entry) for entry in race["entries"]],
            race.get("floor"),
        )
        for race in results["races"]
    ]
