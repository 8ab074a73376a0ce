"""Runs every kernel under Oclgrind, which reports races, uninitialised values and bad accesses."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
SIMULATOR = {
    "ACCEL_OPENCL_LOADER": "/usr/lib/oclgrind/liboclgrind-rt.so",
    "ACCEL_TEST_DEVICE": "opencl:cpu:0",
    # Oclgrind 21.10 cannot track values through the `freeze` instructions of optimised code.
    "OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable",
    "OCLGRIND_DATA_RACES": "1",
    "OCLGRIND_UNIFORM_WRITES": "1",
    "OCLGRIND_UNINITIALIZED": "1",
    "OCLGRIND_INST_COUNTS": "1",  # which names each kernel that ran
    "OCLGRIND_MAX_ERRORS": "20",
    "PYTHONPATH": str(ROOT / "tests/python"),
}


def launch_kernels():
    """Rows and columns leave panels, groups and chunks partly filled."""
    import device_checks as checks
    from run_modes import DEVICE, GPU_KERNELS, ON_DEVICE, Mode, small_memory

    for mode in (ON_DEVICE, GPU_KERNELS):
        checks.check_kmeans(mode, 70, 18, k=33)
        checks.check_boosting(mode, 2500, 9, max_iter=1, max_leaf_nodes=3, max_bins=20)
        streaming = Mode(DEVICE, mode.environment | small_memory(12_000).environment)
        checks.check_boosting(streaming, 500, 3, max_iter=1, max_leaf_nodes=3, max_bins=8)
    metrics = [{"metric": name} for name in ("euclidean", "manhattan", "chebyshev")]
    metrics += [{"metric": "minkowski", "p": 3}]
    for mode, metric in ((ON_DEVICE, {}), *((GPU_KERNELS, metric) for metric in metrics)):
        checks.check_dbscan(mode, 70, 18, **metric)
        checks.check_neighbors(mode, 100, 18, queries=33, **metric)
    checks.check_neighbors(Mode(DEVICE, {"ACCEL_DEVICE_PRODUCTS": "clblast"}), 70, 5, queries=33)
    # With one tree each copy starts a buffer. Oclgrind forgets what an earlier copy initialised.
    checks.check_forest(ON_DEVICE, 300, 4, n_estimators=1, max_depth=3)


def declared_kernels():
    sources = sorted((ROOT / "libaccel/opencl/kernels").glob("*.cl"))
    text = "".join(source.read_text() for source in sources)
    expanded = subprocess.check_output(["cc", "-E", "-x", "c", "-"], input=text, text=True)
    return set(re.findall(r"\b(?:KERNEL|__kernel \S+ 1, 1\)\)\)) void (\w+)", expanded))


def main():
    with tempfile.NamedTemporaryFile("r") as log:
        environment = os.environ | SIMULATOR | {"OCLGRIND_LOG": log.name}
        child = subprocess.run(
            [sys.executable, __file__, "launch"],
            env=environment,
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        )
        findings = log.read()
    declared = declared_kernels()
    idle = declared - set(re.findall(r"executed for kernel '(\w+)'", child.stdout))
    if findings or idle or child.returncode or not declared:
        sys.exit(f"{findings}\nExit status {child.returncode}; never launched: {sorted(idle)}")
    print(f"Oclgrind found nothing in {len(declared)} kernels.")


if __name__ == "__main__":
    launch_kernels() if sys.argv[1:] == ["launch"] else main()
