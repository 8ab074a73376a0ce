"""Runs every kernel under Oclgrind, which reports races, uninitialised values and bad accesses.

Oclgrind 21.10 loses track of what is initialised in optimised code, in a buffer that gets a freed
one's address, and in one that is filled by several copies. So the kernels are built unoptimised,
each case has a process of its own, and the forest has one tree.

Given a word, it runs only the cases whose check has that word in its name.
"""

import ctypes
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import device_checks as checks
from run_modes import CPU, DEVICE, GPU_KERNELS, ON_DEVICE, Mode, small_buffers, small_memory
from sklearnpatch._sklearn.release import RELEASE

KERNELS = Path(__file__).parents[2] / "libaccel/opencl/kernels"
SIMULATOR = {
    "ACCEL_OPENCL_LOADER": "/usr/lib/oclgrind/liboclgrind-rt.so",
    "ACCEL_TEST_DEVICE": "opencl:cpu:0",
    "OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable",
    "OCLGRIND_DATA_RACES": "1",
    "OCLGRIND_UNIFORM_WRITES": "1",
    "OCLGRIND_UNINITIALIZED": "1",
    "OCLGRIND_MAX_ERRORS": "10",
    # These name each kernel that ran. So would Oclgrind's instruction counter, but it overruns an
    # array when work-groups call different functions.
    "ACCEL_DEVICE_PROFILE": "1",
    "SKLEARNPATCH_VERBOSE": "DEBUG",
}


def cases():
    """Rows and columns leave panels, groups and chunks partly filled."""
    boost = partial(checks.check_boosting, max_iter=1, max_leaf_nodes=3, max_bins=8)
    for shape in (ON_DEVICE, GPU_KERNELS):
        yield partial(boost, shape, 4600 if shape is GPU_KERNELS else 1200, 5)
        yield partial(
            boost, Mode(DEVICE, shape.environment | small_memory(12_000).environment), 900, 3
        )
    yield partial(checks.check_boosting_loss, GPU_KERNELS, 150, "log_loss")
    yield partial(checks.check_boosting_loss, small_buffers(4000), 150, "absolute_error")
    yield partial(checks.check_kmeans, GPU_KERNELS, 270, 2, k=2)
    yield partial(checks.check_kmeans, GPU_KERNELS, 70, 17, k=65, init="random")
    yield partial(checks.check_kmeans_ties, GPU_KERNELS, 40)
    yield partial(checks.check_kmeans_ties, small_memory(4000), 90)  # ten whole pages
    metrics = [{"metric": name} for name in ("euclidean", "manhattan", "chebyshev")]
    metrics += [{"metric": "minkowski", "p": 3}]
    for shape, metric in ((ON_DEVICE, {}), *((GPU_KERNELS, metric) for metric in metrics)):
        columns = 18 if metric in ({}, metrics[0]) else 3
        yield partial(checks.check_dbscan, shape, 50, columns, **metric)
        yield partial(checks.check_neighbors, shape, 70, columns, queries=33, **metric)
    yield partial(checks.check_neighbors, ON_DEVICE, 300, 2, queries=3)  # in two rounds
    yield partial(checks.check_radius_neighbors, GPU_KERNELS, 140, 2, queries=9)
    ties = checks.check_dbscan_ties
    yield partial(ties, GPU_KERNELS, 70, 2, metric="minkowski", p=3)  # the host refines
    yield partial(ties, GPU_KERNELS, 70, 2, weighted=True, metric="cosine", eps=1e-7, min_samples=2)
    yield partial(ties, GPU_KERNELS, 230, 8)  # in slices
    yield partial(ties, ON_DEVICE, 2050, 48)  # projected, in buckets, with two levels of boxes
    clblast = Mode(DEVICE, {"ACCEL_DEVICE_PRODUCTS": "clblast"})
    yield partial(checks.check_neighbors, clblast, 70, 5, queries=33)
    yield partial(checks.check_forest, ON_DEVICE, 300, 4, CPU, n_estimators=1, max_depth=3)
    yield partial(checks.check_prediction, GPU_KERNELS, 140, "tree", "predict")
    yield partial(checks.check_prediction, GPU_KERNELS, 70, "boosting", "predict_proba")
    for method in ("predict_proba", "apply"):
        yield partial(checks.check_prediction, small_memory(2400), 20, "forest", method)
    for kind in ("RandomForestRegressor", "ExtraTreesRegressor") if RELEASE >= (1, 10) else ():
        yield partial(checks.check_categorical_trees, ON_DEVICE, 100, kind)


def declared_kernels():
    text = "".join(source.read_text() for source in KERNELS.glob("*.cl"))
    text = re.sub(r"#define KERNEL .*", "", text)
    expanded = subprocess.check_output(
        ["cc", "-E", "-DIS_CPU_DEVICE", "-x", "c", "-"], input=text, text=True
    )
    return set(re.findall(r"\bKERNEL\s+void\s+(\w+)", expanded))


def simulate(index, case):
    """Return the kernels that a case launched, and what went wrong."""
    with tempfile.NamedTemporaryFile("r") as log:
        child = subprocess.run(
            [sys.executable, __file__, str(index)],
            env=os.environ | SIMULATOR | {"OCLGRIND_LOG": log.name},
            capture_output=True,
            text=True,
            check=False,
        )
        findings = log.read()
    launched = re.findall(r"kernel (\w+) took", child.stderr)
    failed = findings or child.returncode
    return (
        launched,
        f"{case} exited with {child.returncode}:\n{findings}{child.stderr}\n" if failed else "",
    )


def run_case(index):
    list(cases())[index]()
    # Left to exit(), CLBlast releases its programs into memory that Oclgrind has already freed.
    ctypes.CDLL("libclblast.so.1").CLBlastClearCache()


def main(word=""):
    chosen = [(index, case) for index, case in enumerate(cases()) if word in case.func.__name__]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        launches, faults = zip(*pool.map(lambda pair: simulate(*pair), chosen), strict=True)
    launched = set().union(*launches)
    idle = set() if word else declared_kernels() - launched
    if any(faults) or idle or not launched:
        sys.exit(f"{''.join(faults)}Never launched: {sorted(idle)}")
    print(f"Oclgrind found nothing in {len(launched)} kernels: {', '.join(sorted(launched))}")


if __name__ == "__main__":
    if len(sys.argv) > 1 and sys.argv[1].isdigit():
        run_case(int(sys.argv[1]))
    else:
        main(*sys.argv[1:])
