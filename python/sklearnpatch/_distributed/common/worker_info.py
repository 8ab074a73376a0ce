"""A worker's versions and resources, which the coordinator collects before it assigns rows."""

import os
import socket
from pathlib import Path
from typing import NamedTuple

import sklearn

from sklearnpatch import _native

from .agent import Job

# These renumber the GPUs, so workers that differ in them are assigned GPUs separately.
_GPU_FILTER_VARIABLES = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK")


class WorkerInfo(NamedTuple):
    versions: str = ""
    """Empty until the worker has reported."""
    threads: int = 0
    free_memory: int = 0
    target: str | None = None
    """The worker's ACCEL_TARGET."""
    visible_gpus: tuple[str | None, ...] = ()
    """Equal for workers that see the same GPUs under the same numbers."""


def versions() -> str:
    return f"sklearnpatch {_native.VERSION} and scikit-learn {sklearn.__version__}"


def require_versions(name: str, found: str, expected: str) -> None:
    if found != expected:
        raise RuntimeError(f"{name} has {found}, but the client {expected}")


def report_info(job: Job) -> WorkerInfo:
    host = job.agent.host
    return WorkerInfo(
        versions(),
        host.threads or _native.usable_cores(),
        host.free_memory(),
        os.environ.get("ACCEL_TARGET") or None,
        (_machine(), *map(os.environ.get, _GPU_FILTER_VARIABLES)),
    )


def _machine() -> str:
    """Identify the machine by its kernel, since its containers have different host names."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text()
    except OSError:
        return socket.gethostname()
