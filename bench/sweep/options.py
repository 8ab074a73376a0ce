"""The options that `sweep` and `growth` share."""

import argparse
import os
import re
import sys

from bench.runner import THREAD_LIMITS
from bench.sweep.worker import CLOCKS


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def create_parser(command: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m bench {command}", description=description)
    cores = len(os.sched_getaffinity(0))
    add = parser.add_argument
    add("pattern", nargs="?", type=pattern, default="", help="a regular expression for the calls")
    add("--list", action="store_true", help="show the chosen calls, and stop")
    add(
        "--threads",
        type=int,
        choices=range(1, cores + 1),
        default=cores,
        metavar="N",
        help="default: all cores",
    )
    add("--clock", choices=CLOCKS, default="wall", help="cpu suits a busy machine; default: wall")
    return parser


def parse(parser: argparse.ArgumentParser, arguments: list[str]) -> argparse.Namespace:
    """Libraries read their thread limits as they load, so the command restarts to set those."""
    chosen = parser.parse_args(arguments)
    if chosen.clock == "cpu" and chosen.threads > 1:
        parser.error("--clock cpu needs --threads 1")
    limits = dict.fromkeys(THREAD_LIMITS, str(chosen.threads))
    if not limits.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | limits)
    return chosen
