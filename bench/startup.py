"""What importing sklearnpatch and patching adds to importing the estimators."""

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


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench startup", description=__doc__)
    parser.add_argument("--repeats", type=int, default=9, help="fresh processes to time")
    command = [sys.executable, "-c", _PROGRAM]
    runs = [
        subprocess.check_output(command).split()
        for _ in range(max(1, parser.parse_args(arguments).repeats))
    ]
    steps = ("scikit-learn's estimators", "sklearnpatch, and the patch")
    for step, column in zip(steps, zip(*runs, strict=True), strict=True):
        times = [1e3 * float(seconds) for seconds in column]
        median, least, most = statistics.median(times), min(times), max(times)
        print(f"{step}: {median:.0f} ms (from {least:.0f} to {most:.0f})")
    return 0
