"""``cwfast validate``."""

from argparse import ArgumentParser, Namespace

import cwfast as cw
from cwfast.cli.command import Command, Result, add_seed


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--full", action="store_true", help="simulate ten times as much")
    add_seed(parser, 0)


def run(args: Namespace) -> Result:
    result = cw.validate(quick=not args.full, rng=args.seed, workers=args.workers)
    return Result(
        result.to_frame,
        result.summary,
        lambda ax: cw.plots.validation(result, ax=ax),
        int(not result.passed),
    )


COMMAND = Command("Check each result of the two papers.", "--full", add_options, run)
