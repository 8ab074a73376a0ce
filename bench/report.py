"""Formats the results as a table, and as JSON."""

import dataclasses
import importlib.metadata
import platform
import re
import statistics
from pathlib import Path
from typing import Any

from bench import lower_bounds
from bench.device_work import DeviceWork
from bench.libraries import LIBRARIES
from bench.peaks import Peaks
from bench.runner import Run, Settings, WorkloadResult
from bench.workloads import SUITES

ROW = "{:<28} {:<9} {:>10} {:>5} {:>9}  {:<28} {}"
SUMMARISED_SUITES = ("fits", "real")
TIMES = "\N{MULTIPLICATION SIGN}"


def describe_setup(settings: Settings, peaks: Peaks | None) -> dict[str, Any]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = {}
    for library in LIBRARIES.values():
        for distribution in importlib.metadata.distributions(name=library.distribution):
            versions[library.distribution] = distribution.version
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
            ROW.format("workload", "library", "time", "iter", "extra MB", "as sklearn?", "ratio"),
        ]
    )


def format_seconds(seconds: float) -> str:
    value, unit = (seconds, "s") if seconds >= 0.9995 else (seconds * 1e3, "ms")
    return f"{value:.0f} {unit}" if value >= 99.95 else f"{value:#.3g} {unit}"


def format_ratio(ratio: float) -> str:
    return f"{ratio:.{0 if ratio >= 9.995 else 2}f}{TIMES}"


def format_megabytes(size: int | None) -> str:
    return "?" if size is None else f"{size / 1e6:.1f}"


def format_lower_bound(result: WorkloadResult) -> str:
    if not (result.lower_bound and result.ours and result.ours.seconds):
        return ""
    mistake = ", over our time: WRONG formula or peaks" * (result.lower_bound > result.ours.seconds)
    return f"{format_seconds(result.lower_bound)}{mistake}"


def format_outcome(result: WorkloadResult) -> str:
    if result.ours is None:
        return ""
    where = f"on {result.ours.device}" + (
        f", lower bound {format_lower_bound(result)}" if result.lower_bound else ""
    )
    if result.ratio is None or result.fastest_peer is None:
        return where
    outcome = "met" if result.ratio >= result.goal else "MISSED"
    peer = result.fastest_peer.library
    return f"{result.ratio:.2f}x {peer}, target {result.goal:g}x {outcome}, {where}"


def format_run(result: WorkloadResult, run: Run) -> str:
    workload = result.workload if run is result.runs[0] else ""
    if run.seconds is None:
        return f"{workload:<28} {run.library:<9} failed: {run.failure}"
    remark = "too slow to repeat" if run.repeats_skipped else ""
    return ROW.format(
        workload,
        run.library,
        f"{run.seconds:.3f} s " if run.seconds >= 0.1 else f"{run.seconds * 1e3:.3f} ms",
        run.iterations or "",
        format_megabytes(run.extra_bytes),
        "" if run.agrees is None else f"{'yes' if run.agrees else 'NO'}: {run.agreement}",
        format_outcome(result) if run is result.ours else remark,
    ).rstrip()


def format_result(result: WorkloadResult) -> str:
    lines = [format_run(result, run) for run in result.runs]
    if result.ours and result.ours.device_work:
        lines.append(f"{'':<28} {DeviceWork(**result.ours.device_work)}")
    return "\n".join(lines)


def results_of(suite: str, results: list[WorkloadResult]) -> list[WorkloadResult]:
    by_name = {result.workload: result for result in results}
    names = (workload.name for workload in SUITES[suite].workloads)
    return [by_name[name] for name in names if name in by_name]


def format_summary(suite: str, results: list[WorkloadResult]) -> str | None:
    """None unless each of the suite's workloads has a ratio, since a part could flatter."""
    ratios = {
        result.workload: result.ratio for result in results_of(suite, results) if result.ratio
    }
    if len(ratios) < len(SUITES[suite].workloads):
        return None
    worst = min(ratios, key=ratios.__getitem__)
    return (
        f"Over the {len(ratios)} workloads of `{suite}`, the ratios' geometric mean is "
        f"{statistics.geometric_mean(ratios.values()):.2f}, "
        f"and the least is {ratios[worst]:.2f} ({worst})."
    )


def lower_bound_statements(results: list[WorkloadResult]) -> list[str]:
    names = [result.workload for result in results if result.lower_bound]
    return [f"Lower bound of {statement}" for statement in lower_bounds.statements(names)]


def format_ending(results: list[WorkloadResult]) -> list[str]:
    summaries = (format_summary(suite, results) for suite in SUMMARISED_SUITES)
    return [*lower_bound_statements(results), *filter(None, summaries)]


def as_json(setup: dict[str, Any], results: list[WorkloadResult]) -> dict[str, Any]:
    return setup | {
        "results": [dataclasses.asdict(result) | {"ratio": result.ratio} for result in results]
    }


def from_json(stored: dict[str, Any]) -> list[WorkloadResult]:
    return [
        WorkloadResult(
            result["workload"],
            result["goal"],
            [Run(**run) for run in result["runs"]],
            result.get("lower_bound"),
        )
        for result in stored["results"]
    ]
