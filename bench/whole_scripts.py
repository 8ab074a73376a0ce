"""Runs each script in bench/scripts unchanged, with and without `python -m sklearnpatch`.

A time is that of the whole process, imports included. Each script prints its results as lines of
"name: number", and the exit status is 1 if the two runs' results differ by more than 2%.
"""

import argparse
import math
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from bench import script_files
from bench.options import add_folder_options, folders_of, positive
from bench.report import format_seconds

SCRIPTS = {path.stem: path for path in sorted(Path(__file__).with_name("scripts").glob("*.py"))}
PATCHED = ["-m", "sklearnpatch"]
# k-means and regression trees can reach another, equally good, result.
TOLERANCE = 0.02
ROW = "{:<14} {:>12} {:>9} {:>7}  {}"


class ScriptRun(NamedTuple):
    seconds: float
    results: dict[str, float]
    errors: str


def run_script(script: Path, folder: Path, options: list[str]) -> ScriptRun:
    started = time.perf_counter()
    command = [sys.executable, *options, str(script.resolve())]
    process = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - started
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{process.stderr}")
    lines = (line.rpartition(": ") for line in process.stdout.splitlines())
    return ScriptRun(seconds, {name: float(value) for name, _, value in lines}, process.stderr)


def compare_results(found: dict[str, float], expected: dict[str, float]) -> tuple[bool, str]:
    if not expected or found.keys() != expected.keys():
        return False, "other results were printed"
    errors = {
        name: 0 if found[name] == value else abs(found[name] / value - 1) if value else math.inf
        for name, value in expected.items()
    }
    if beyond := [name for name, error in errors.items() if not error <= TOLERANCE]:
        return False, f"{beyond[0]} is {found[beyond[0]]:g}, not {expected[beyond[0]]:g}"
    worst = max(errors.values())
    return True, f"within {worst:.0e}" if worst else "equal"


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench scripts", description=__doc__)
    add = parser.add_argument
    add("scripts", nargs="*", help=f"some of {', '.join(SCRIPTS)}; default: all")
    add("--repeats", type=positive, default=2, help="the best time counts; default: 2")
    add("--profile", action="store_true", help="also run each with --profile, and show that")
    add_folder_options(parser)
    options = parser.parse_args(arguments)
    if unknown := set(options.scripts) - set(SCRIPTS):
        parser.error(f"there is no script {unknown.pop()!r}")

    print(ROW.format("script", "scikit-learn", "patched", "ratio", "results"), flush=True)
    ratios, all_agree = [], True
    for name in options.scripts or SCRIPTS:
        script = SCRIPTS[name]
        folder = script_files.prepare(script, folders_of(options))
        commands = [[], PATCHED] + [[*PATCHED, "--profile"]] * options.profile
        rounds = [[run_script(script, folder, c) for c in commands] for _ in range(options.repeats)]
        plain, patched, *profiled = (
            min(runs, key=lambda run: run.seconds) for runs in zip(*rounds, strict=True)
        )
        agrees, detail = compare_results(patched.results, plain.results)
        all_agree &= agrees
        ratios.append(plain.seconds / patched.seconds)
        times = format_seconds(plain.seconds), format_seconds(patched.seconds)
        print(ROW.format(name, *times, f"{ratios[-1]:.2f}x", detail), flush=True)
        for run in profiled:
            print(f"\nWith --profile: {format_seconds(run.seconds)}\n\n{run.errors}", flush=True)
    print(f"\nThe ratios' geometric mean is {statistics.geometric_mean(ratios):.2f}.")
    return int(not all_agree)
