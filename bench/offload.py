"""Times sklearnpatch on a device against its own CPU kernels, and searches against PyTorch too.

The first call sends everything; a later one may find its model on the device. Times include copies,
but not compiling. The host's share is its own time in the device's call, over the CPU's time. The
exit status is 1 if a call failed, or if its results are not the CPU's, bit for bit.
"""

import importlib
import importlib.util
import logging
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import joblib

import sklearnpatch
from bench import datasets
from bench.device_work import DeviceWork, measure_device_work
from bench.libraries import OURS
from bench.logs import listening
from bench.measure import best_seconds, timed, warmed_up
from bench.options import create_shared_parser, parse
from bench.report import format_seconds
from bench.worker import print_rows
from bench.workloads import Workload

Call = Callable[[], Any]

# A longer search is timed on the CPU with only some of its queries, and that time is scaled up.
MAX_CPU_TERMS = 2e12
TORCH_DISTANCES = 1 << 28  # in each block of queries
KERNEL_LINE = re.compile(r"kernel (\w+) took ([\d.]+) ms in (\d+) runs")
ROW = "{:<22} {:>10} {:>10} {:>10} {:>8} {:>11}  {}"


@dataclass(frozen=True)
class Comparison:
    cpu_seconds: float
    first: DeviceWork
    later: DeviceWork
    seconds: float
    agrees: bool


def on_target(target: str, call: Call) -> Call:
    def run() -> Any:
        with sklearnpatch.config_context(target_offload=target):
            return call()

    return run


def split_search(workload: Workload, data: Path) -> tuple[Any, Any]:
    X = datasets.load(data)
    split = X.shape[0] - min(workload.query_rows or 0, X.shape[0] // 2)
    return X[:split], X[split:]


def compare(
    model: Any, call: Call, search: tuple[Any, Any] | None, target: str, repeats: int
) -> Comparison:
    """`search` is the rows and the queries of a call of `kneighbors`."""
    cpu_call, share, compared = call, 1.0, None
    if search and (terms := search[0].size * len(search[1])) > MAX_CPU_TERMS:
        share = MAX_CPU_TERMS / terms
        compared = int(share * len(search[1]))
        cpu_call = partial(model.kneighbors, search[1][:compared])

    first, found = measure_device_work(on_target(target, call))
    found = joblib.hash(tuple(part[:compared] for part in found) if compared else found)
    calls = [measure_device_work(on_target(target, call))[0] for _ in range(repeats)]
    later = min(calls, key=lambda work: work.host_seconds)
    seconds = best_seconds(on_target(target, call), *(work.seconds for work in calls))
    cpu_seconds, expected = timed(on_target("cpu", cpu_call))
    agrees = found == joblib.hash(expected)
    cpu_seconds = best_seconds(on_target("cpu", cpu_call), cpu_seconds) / share
    return Comparison(cpu_seconds, first, later, seconds, agrees)


def time_torch(rows: Any, queries: Any, k: int) -> float | None:
    """A float32 product and top-k, with the rows already on the card. Its result is not exact."""
    if not importlib.util.find_spec("torch"):
        return None
    torch = importlib.import_module("torch")
    if not torch.accelerator.is_available():
        return None
    device = torch.accelerator.current_accelerator()
    on_card = torch.from_numpy(rows).to(device)
    squares = (on_card * on_card).sum(dim=1)

    def search() -> Any:
        blocks = torch.from_numpy(queries).to(device).split(max(1, TORCH_DISTANCES // len(rows)))
        nearest = [
            torch.addmm(squares, block, on_card.T, alpha=-2).topk(k, largest=False).indices
            for block in blocks
        ]
        return torch.cat(nearest).cpu()

    search()
    return best_seconds(search)


def profile_kernels(call: Call) -> list[str]:
    """Each kernel's time when the host waits for every launch, longest first."""
    totals: dict[str, tuple[float, int]] = {}

    def add(message: str) -> None:
        if found := KERNEL_LINE.search(message):
            milliseconds, runs = totals.get(found[1], (0, 0))
            totals[found[1]] = milliseconds + float(found[2]), runs + int(found[3])

    with mock.patch.dict(os.environ, ACCEL_DEVICE_PROFILE="1"), listening(logging.DEBUG, add):
        call()
    ordered = sorted(totals.items(), key=lambda item: item[1], reverse=True)
    return [f"{name}: {time:.1f} ms in {runs} launches" for name, (time, runs) in ordered]


def format_comparison(name: str, found: Comparison) -> str:
    return ROW.format(
        name,
        *map(format_seconds, (found.cpu_seconds, found.first.seconds, found.seconds)),
        f"{found.cpu_seconds / found.seconds:.2f}x",
        f"{found.later.host_seconds / found.cpu_seconds:.3f}",
        "the same" if found.agrees else "DIFFERENT",
    )


def main(arguments: list[str]) -> int:
    parser = create_shared_parser("python -m bench offload", __doc__, ["gpu"])
    parser.add_argument("--target", default="gpu:0", help="the device; default: gpu:0")
    parser.add_argument("--profile", action="store_true", help="also time each kernel")
    options, chosen = parse(parser, arguments)
    os.environ["ACCEL_NUM_THREADS"] = str(options.threads)
    failed = []

    def describe(workload: Workload, data: Path) -> str:
        # A model that is only queried is fitted on the CPU.
        on_device = workload.searches or workload.method == "fit"
        warm_up = partial(warmed_up, OURS, workload, data)
        model, call = on_target(options.target if on_device else "cpu", warm_up)()
        search = split_search(workload, data) if workload.method == "kneighbors" else None
        found = compare(model, call, search, options.target, options.repeats)
        lines = [
            format_comparison(workload.name, found),
            f"first: {found.first}",
            f"later: {found.later}",
        ]
        if search and (seconds := time_torch(*search, model.n_neighbors)):
            lines.append(f"PyTorch: {format_seconds(seconds)}, {seconds / found.seconds:.2f}x ours")
        if options.profile:
            lines += profile_kernels(on_target(options.target, call))
        if not found.agrees:
            failed.append(workload.name)
        return "\n    ".join(lines)

    def describe_or_fail(workload: Workload, data: Path) -> str:
        try:
            return describe(workload, data)
        except sklearnpatch.OffloadError as error:
            failed.append(workload.name)
            return f"{workload.name:<22} failed: {error}"

    print(f"{options.target} against {options.threads} CPU threads.\n")
    print(ROW.format("workload", "CPU", "first call", "later", "speed-up", "host share", "results"))
    return print_rows(chosen, options.folders, describe_or_fail) or int(bool(failed))
