"""The options that several commands share."""

import argparse
import os
from pathlib import Path

from bench.datasets import DEBIAN_FASHION_FOLDER, Folders
from bench.workloads import SUITES, Suite, Workload, select


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def create_shared_parser(
    prog: str, description: str | None, workloads: list[str], threads: int | None = None
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=prog, description=description)
    add = parser.add_argument
    add(
        "workloads",
        nargs="*",
        default=workloads,
        help=f"suites ({', '.join(SUITES)}), workloads, or patterns like 'kmeans-*'; "
        f"default: {' '.join(workloads)}",
    )
    add("--list", action="store_true", help="show the chosen workloads, and stop")
    add("--repeats", type=positive, default=3, help="the best time counts; default: 3")
    cores = len(os.sched_getaffinity(0))
    add("--threads", type=positive, default=threads or cores, help=f"default: {threads or 'all'}")
    add_folder_options(parser)
    return parser


def add_folder_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--cache",
        type=Path,
        default=Path(__file__).parent.parent / "build" / "bench-data",
        help="the folder of generated data; default: build/bench-data",
    )
    add(
        "--fashion",
        type=Path,
        default=DEBIAN_FASHION_FOLDER,
        help="the folder of Fashion-MNIST's .gz files; default: %(default)s",
    )


def folders_of(options: argparse.Namespace) -> Folders:
    return Folders(options.cache, options.fashion)


def parse(
    parser: argparse.ArgumentParser, arguments: list[str]
) -> tuple[argparse.Namespace, list[tuple[Suite, Workload]]]:
    """Returns the options and the chosen workloads, or ends the program after --list."""
    options = parser.parse_intermixed_args(arguments)
    try:
        chosen = select(options.workloads)
    except ValueError as error:
        parser.error(str(error))
    if options.list:
        for _, workload in chosen:
            print(f"{workload.name:<28} {workload.data.name:<48} {workload.parameters}")
        parser.exit()
    options.folders = folders_of(options)
    return options, chosen
