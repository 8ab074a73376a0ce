"""Races as a table, and as JSON."""

import dataclasses
import importlib.metadata
import platform
import re
from pathlib import Path
from typing import Any

from bench.contenders import CONTENDERS
from bench.device_work import DeviceWork
from bench.race import Entry, Race, Settings

ROW = "{:<28} {:<9} {:>10} {:>5} {:>9}  {:<28} {}"


def describe_setup(settings: Settings) -> dict[str, Any]:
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
    }


def format_heading(setup: dict[str, Any]) -> str:
    return "\n".join(
        [
            "{processor}, {threads} threads, target {target}, best of {repeats}".format(**setup),
            ", ".join(f"{name} {version}" for name, version in setup["versions"].items()),
            "",
            ROW.format("workload", "contender", "time", "iter", "extra MB", "as stock?", "ratio"),
        ]
    )


def format_standing(race: Race) -> str:
    if race.ours is None:
        return ""
    where = f"on {race.ours.device}"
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
        "?" if entry.extra_bytes is None else f"{entry.extra_bytes / 1e6:.1f}",
        "" if entry.agrees is None else f"{'yes' if entry.agrees else 'NO'}: {entry.agreement}",
        format_standing(race) if entry is race.ours else remark,
    ).rstrip()


def format_race(race: Race) -> str:
    lines = [format_entry(race, entry) for entry in race.entries]
    if race.ours and race.ours.device_work:
        lines.append(f"{'':<28} {DeviceWork(**race.ours.device_work)}")
    return "\n".join(lines)


def as_json(setup: dict[str, Any], races: list[Race]) -> dict[str, Any]:
    return setup | {"races": [dataclasses.asdict(race) | {"ratio": race.ratio} for race in races]}
