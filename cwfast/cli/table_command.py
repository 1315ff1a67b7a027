"""``cwfast table``."""

from argparse import ArgumentParser, Namespace

import cwfast as cw
from cwfast.cli.command import Command, Result, add_model


def add_options(parser: ArgumentParser) -> None:
    add_model(parser, "(a list makes a grid)")
    parser.add_argument("--orders", type=int, nargs="+", default=[2, 4])
    parser.add_argument("--field", type=float, default=0.0)


def run(args: Namespace) -> Result:
    from cwfast._support.report import report

    frame = cw.moment_table(
        args.beta, args.population, orders=args.orders, field=args.field, workers=args.workers
    )
    model = cw.CurieWeiss(frame.beta, frame.population, args.field)
    return Result(
        lambda: frame,
        lambda: report([frame], digits=13),
        lambda ax: cw.plots.margin_law(model, ax=ax),
    )


COMMAND = Command(
    "Tabulate the partition function and moments.",
    "--beta 0.5 1 1.5 --population 100 1e15 --orders 2 4",
    add_options,
    run,
)
