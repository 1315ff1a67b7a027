"""``cwfast fit``."""

from argparse import ArgumentParser, Namespace

import cwfast as cw
from cwfast.cli import voting_file
from cwfast.cli.command import Command, Result
from cwfast.estimation.methods import FIELDS


def add_options(parser: ArgumentParser) -> None:
    voting_file.add_options(parser, [*FIELDS, "compare"])
    add = parser.add_argument_group("coupled groups").add_argument
    add("--coupled", action="store_true", help="fit the groups together, with couplings between")
    add("--factors", type=int, metavar="R", help="common factors; more than four groups need them")


def _check_options(args: Namespace) -> None:
    if args.factors is not None and not args.coupled:
        raise ValueError("--factors needs --coupled")
    if args.coupled and args.field not in ("zero", "constant"):
        raise ValueError(f"--coupled takes --field zero or constant, got {args.field}")
    if (args.coupled or args.field == "compare") and (
        args.method != "mle" or args.alpha is not None
    ):
        option = "--coupled" if args.coupled else "--field compare"
        raise ValueError(
            f"{option} is by maximum likelihood, and takes no other --method or --alpha"
        )


def run(args: Namespace) -> Result:
    _check_options(args)
    sample = voting_file.read(args)
    if args.coupled:
        joint = cw.fit_coupled(sample, field=args.field, factors=args.factors, workers=args.workers)
        return Result(
            lambda: joint.to_frame(args.level, kind=args.kind),
            lambda: joint.summary(args.level, kind=args.kind),
            joint.plot,
            0 if joint.converged else 1,
        )
    if args.field == "compare":
        comparison = cw.compare_fields(sample, workers=args.workers)
        return Result(comparison.to_frame, comparison.summary, comparison.plot)
    fit = voting_file.fit(sample, args)
    return Result(
        lambda: fit.to_frame(args.level, kind=args.kind).join(
            fit.check().drop(columns=["group", "dispersion"])
        ),
        lambda: fit.summary(args.level, kind=args.kind),
        lambda ax: fit.plot(ax, level=args.level, kind=args.kind),
    )


COMMAND = Command(
    "Estimate each group's cohesion from voting files.",
    "examples/simulated-parliament.csv --layout wide --voters rows --group party --voter member",
    add_options,
    run,
)
