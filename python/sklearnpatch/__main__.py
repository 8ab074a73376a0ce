"""python -m sklearnpatch: run an unchanged program with scikit-learn patched."""

import argparse
import logging
import multiprocessing.util
import os
import sys
from contextlib import ExitStack
from pathlib import Path

from . import _native, devices, patch_sklearn, profile
from ._core.log import log_to_stderr
from ._core.text import format_table
from ._patch.program import from_module, from_script

_USAGE = """\
%(prog)s [-v] [--target T] [--profile] (script.py | -m module) [args]
       %(prog)s --devices"""


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m sklearnpatch",
        usage=_USAGE,
        description="Run a script or a module with scikit-learn accelerated.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("script", nargs="?", help="the script to run; what follows it is its own")
    add("-m", dest="module", metavar="module", help="the module to run, in place of a script")
    add("-v", "--verbose", action="count", default=0, help="log each call; twice for details")
    add("--target", metavar="T", help="auto, cpu, gpu, gpu:N, or a target that --devices lists")
    add("--profile", action="store_true", help="print where the time went, at the end")
    add("--devices", action="store_true", help="list the devices and exit")
    return parser


def _count_own_arguments(arguments: list[str]) -> int:
    """Count the arguments up to the script's or module's name. The rest are the program's."""
    previous = ""
    for count, argument in enumerate(arguments, start=1):
        is_operand = not argument.startswith("-") and previous != "--target"
        if is_operand or (argument.startswith("-m") and argument != "-m"):
            return count
        previous = argument
    return len(arguments)


def _device_table() -> str:
    rows = [
        (
            device.filter_string,
            device.name,
            device.vendor,
            f"{device.memory / 2**30:.1f} GiB",
            "yes" if device.fp64 else "no",
            device.driver + (f" (unusable: {device.unusable})" if device.unusable else ""),
        )
        for device in devices()
    ]
    header = ("target", "name", "vendor", "memory", "float64", "driver")
    return format_table([header, *rows], right_aligned=(3,))


def _profile_until_exit() -> None:
    """Start a profile, and print it once the program's own threads and processes have ended."""
    recording = ExitStack()
    report = recording.enter_context(profile())

    def finish() -> None:
        recording.close()
        print(report, file=sys.stderr)

    # A negative priority runs after the children are joined, and only in this process.
    multiprocessing.util.Finalize(None, finish, exitpriority=-1)


def main(arguments: list[str]) -> None:
    parser = _make_parser()
    own_count = _count_own_arguments(arguments)
    options = parser.parse_args(arguments[:own_count])
    if options.devices:
        print(_device_table())
        return
    if options.script is None and options.module is None:
        parser.error("give a script, -m module, or --devices")
    if options.script is not None and not Path(options.script).exists():
        parser.error(f"cannot open {options.script!r}: no such file")
    if options.target is not None:
        try:
            _native.check_target(options.target)
        except ValueError as error:
            parser.error(str(error))
        # Unlike set_config, the environment also reaches the program's other threads.
        os.environ["ACCEL_TARGET"] = options.target
    if options.verbose:
        log_to_stderr(logging.INFO if options.verbose == 1 else logging.DEBUG)

    patch_sklearn(verbose=False)
    # Finding a module runs its parent packages, so this comes after the patch.
    if options.script is None:
        program, missing = from_module(options.module), f"no module named {options.module!r}"
    else:
        program, missing = from_script(options.script), f"no __main__ in {options.script!r}"
    if program is None:
        parser.error(missing)
    if options.profile:
        _profile_until_exit()
    program.run(arguments[own_count:])


if __name__ == "__main__":
    main(sys.argv[1:])
