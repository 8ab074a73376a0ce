"""What the patch adds to importing the estimators, and to starting a child that uses none."""

import argparse
import statistics
import subprocess
import sys

_PROGRAM = """
import time
start = time.perf_counter()
import sklearn.cluster, sklearn.ensemble, sklearn.neighbors, sklearn.tree
imported = time.perf_counter()
import sklearnpatch
sklearnpatch.patch_sklearn(verbose=False)
print(imported - start, time.perf_counter() - imported)
"""

# The child answers with its resident kilobytes.
_PARENT = """
import multiprocessing, sys, time
if sys.argv[1] == "patched":
    import sklearnpatch
    sklearnpatch.patch_sklearn(verbose=False)
context = multiprocessing.get_context("spawn")
for _ in range(2):  # The first child also starts the resource tracker.
    start = time.perf_counter()
    with context.Pool(1) as pool:
        status = pool.apply(eval, ("open('/proc/self/status').read()",))
        seconds = time.perf_counter() - start
print(seconds, status.partition("VmRSS:")[2].split()[0])
"""


def _columns(repeats: int, *arguments: str) -> list[list[float]]:
    """Run a program in fresh processes, and gather each number that it prints."""
    runs = [
        subprocess.check_output([sys.executable, "-c", *arguments]).split() for _ in range(repeats)
    ]
    return [[float(number) for number in column] for column in zip(*runs, strict=True)]


def _spread(seconds: list[float]) -> str:
    median, lowest, highest = (1e3 * of(seconds) for of in (statistics.median, min, max))
    return f"{median:.0f} ms (from {lowest:.0f} to {highest:.0f})"


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench startup", description=__doc__)
    parser.add_argument("--repeats", type=int, default=9, help="fresh processes to time")
    repeats = max(1, parser.parse_args(arguments).repeats)
    steps = ("scikit-learn's estimators", "sklearnpatch, and the patch")
    for step, seconds in zip(steps, _columns(repeats, _PROGRAM), strict=True):
        print(f"{step}: {_spread(seconds)}")
    for parent in ("unpatched", "patched"):
        seconds, kilobytes = _columns(repeats, _PARENT, parent)
        megabytes = statistics.median(kilobytes) / 1024
        print(f"an idle spawned child, {parent}: {_spread(seconds)}, {megabytes:.0f} MB")
    return 0
