"""The ways of running a call that must not change its result."""

import contextlib
import functools
import os
from dataclasses import dataclass, field

import pytest

from sklearnpatch import config_context
from sklearnpatch.cluster import DBSCAN

DEVICE = os.environ.get("ACCEL_TEST_DEVICE", "opencl:cpu:0")
needs_short_launches = pytest.mark.skipif(
    ":cpu:" not in DEVICE, reason="its input is sized for a CPU device's launches"
)


@dataclass(frozen=True)
class Mode:
    target: str = "cpu"
    environment: dict[str, str] = field(default_factory=dict)

    def __str__(self):
        return ",".join([self.target, *(f"{k}={v}" for k, v in self.environment.items())])

    @contextlib.contextmanager
    def active(self):
        """Threads may enter a mode at once only if it has no variables.

        `mock.patch.dict` would empty and refill the whole environment, which crashes a driver's
        thread that is in getenv().
        """
        with (
            pytest.MonkeyPatch.context() as patch,
            config_context(target_offload=self.target, allow_fallback_to_host=False),
        ):
            for name, value in self.environment.items():
                patch.setenv(name, value)
            yield


CPU = Mode()
ON_DEVICE = Mode(DEVICE)
ROUTES = [
    Mode(DEVICE, {"ACCEL_DEVICE_PRODUCTS": route})
    for route in (("tile", "clblast") if DEVICE.startswith("opencl") else ("tile",))
]
TARGETS = [CPU, ON_DEVICE]
GPU_KERNELS = Mode(DEVICE, {"ACCEL_DEVICE_KERNELS": "gpu"})
EMULATED_FLOAT64 = Mode(DEVICE, GPU_KERNELS.environment | {"ACCEL_DEVICE_FLOAT64": "emulated"})

each_target = pytest.mark.parametrize("mode", TARGETS, ids=str)


def small_buffers(largest):
    return Mode(DEVICE, {"ACCEL_DEVICE_MAX_BUFFER": str(largest)})


def small_memory(total):
    return Mode(DEVICE, {"ACCEL_DEVICE_MAX_MEMORY": str(total)})


def is_available(mode):
    try:
        with mode.active():
            DBSCAN().fit([[0.0]])
    except (ValueError, RuntimeError) as error:
        if "ACCEL_ISA" not in str(error):
            raise
        return False
    return True


@functools.cache
def cpu_modes():
    """Each thread count, and each instruction set that this processor has."""
    threads = [Mode("cpu", {"ACCEL_NUM_THREADS": count}) for count in ("1", "2", "5")]
    instruction_sets = (
        "baseline",
        "avx2",
        "avx512",
        "neon",
        "avx2_vnni",
        "avx512_vnni",
        "neon_dotprod",
    )
    baseline, *wider = (Mode("cpu", {"ACCEL_ISA": isa}) for isa in instruction_sets)
    return (*threads, baseline, *filter(is_available, wider))


def every_mode():
    return (*cpu_modes(), ON_DEVICE, GPU_KERNELS)
