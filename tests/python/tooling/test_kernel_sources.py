"""The kernels mean the same to a GPU's compiler as to those that the other tests use."""

import shutil
import subprocess

import pytest

from paths import ROOT

KERNELS = ROOT / "libaccel" / "opencl" / "kernels"
CLANG = next(filter(None, (shutil.which(f"clang{suffix}") for suffix in ("", "-15"))), None)


@pytest.mark.skipif(not CLANG, reason="needs Clang")
def test_float64_is_not_fused_by_a_compiler_that_fuses_all_it_can():
    source = "".join((KERNELS / name).read_text() for name in ("common.cl", "float64.cl"))
    options = ["-x", "cl", "-cl-std=CL1.2", "-target", "nvptx64-nvidia-nvcl", "-DHAS_FLOAT64=1"]
    command = [CLANG, *options, "-O2", "-ffp-contract=fast", "-S", "-o", "-", "-"]
    ptx = subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout
    assert "mul.f64" in ptx
    assert "fma.rn.f64" not in ptx
