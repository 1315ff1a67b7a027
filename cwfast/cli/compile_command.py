"""``cwfast compile``."""

from argparse import ArgumentParser, Namespace

from cwfast.cli.command import Command


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--workers", type=int, help="processes (default: all cores)")


def run(args: Namespace) -> None:
    from cwfast._kernels.compile.loading import compile_all

    print(f"Every kernel is compiled for this CPU, in {compile_all(args.workers)}")


COMMAND = Command("Compile every kernel now, for an image or a cluster.", "", add_options, run, ())
