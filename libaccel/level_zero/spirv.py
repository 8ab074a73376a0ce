"""Compiles OpenCL C files into one SPIR-V module.

spirv.py CLANG LLVM_SPIRV OUTPUT [--float64] SOURCE...
"""

import subprocess
import sys
from pathlib import Path

clang, translator, output, *sources = (word for word in sys.argv[1:] if word != "--float64")

# Without it, as on a GPU that lacks float64: `double` is an error, and a bare 0.5 is a float.
FLOAT64 = ["-DHAS_FLOAT64=1"] if "--float64" in sys.argv else ["-Xclang", "-cl-ext=-cl_khr_fp64"]

COMPILE = [
    *("-x", "cl", "-cl-std=CL1.2", "-target", "spir64", "-c", "-emit-llvm", "-w"),
    *FLOAT64,
    # LLVM's optimiser makes instructions that SPIR-V lacks, and the driver has its own. At -O0,
    # though, functions would be marked to turn the driver's off too.
    *("-O2", "-Xclang", "-disable-llvm-passes"),
]


def run(*command: str, given: bytes = b"") -> bytes:
    result = subprocess.run(command, input=given, stdout=subprocess.PIPE, check=False)
    if result.returncode:
        sys.exit(f"{command[0]} failed")
    return result.stdout


# The translators of these releases need pointers with types.
release = int(run(clang, "-dumpversion").split(b".")[0])
typed_pointers = ["-Xclang", "-no-opaque-pointers"] if release in (15, 16) else []

text = b"".join(
    f'#line 1 "{Path(source).name}"\n'.encode() + Path(source).read_bytes() for source in sources
)
bitcode = run(clang, *COMPILE, *typed_pointers, "-o", "-", "-", given=text)
Path(output).write_bytes(run(translator, "--spirv-max-version=1.0", "-o", "-", "-", given=bitcode))
