"""What the lead learns of a worker before giving it any rows."""

import os
import socket
from pathlib import Path
from typing import NamedTuple

import sklearn

from sklearnpatch import _native

from .agent import Job, Site

# Drivers renumber their cards by these, so workers that differ in them count their turns apart.
_CARD_FILTERS = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK")


class Survey(NamedTuple):
    versions: str
    threads: int
    free_memory: int
    target: str | None
    cards: tuple[str | None, ...]
    """Equal for workers that see the same GPUs under the same numbers."""


def versions() -> str:
    return f"sklearnpatch {_native.VERSION} and scikit-learn {sklearn.__version__}"


def require_versions(name: str, found: str, clients: str) -> None:
    if found != clients:
        raise RuntimeError(f"{name} has {found}, but the client {clients}")


def survey(job: Job) -> Survey:
    return survey_of(job.member.site)


def survey_of(site: Site) -> Survey:
    return Survey(
        versions(),
        site.threads or _native.usable_cores(),
        site.free_memory(),
        os.environ.get("ACCEL_TARGET") or None,
        (_machine(), *map(os.environ.get, _CARD_FILTERS)),
    )


def _machine() -> str:
    """Containers on one host differ in their names, but share its kernel."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text()
    except OSError:
        return socket.gethostname()
