"""``cwfast sample``."""

from argparse import ArgumentParser, Namespace

import numpy as np

import cwfast as cw
from cwfast.cli.command import Command, Result, add_model, add_observed, add_seed


def add_options(parser: ArgumentParser) -> None:
    add_model(parser, "of each group")
    parser.add_argument("--ballots", type=float, required=True)
    add_observed(parser)
    parser.add_argument("--field", type=float, nargs="+", default=[0.0])
    parser.add_argument("--votes", action="store_true", help="write every vote instead of counts")
    add_seed(parser)


def run(args: Namespace) -> Result:
    import pandas as pd

    from cwfast._support import checks

    model = cw.CurieWeiss(args.beta, args.population, args.field, observed=args.observed)
    count, (groups,) = checks.count(args.ballots, "ballots"), model.shape
    rows = count * (int(model.observed.sum(dtype=float)) if args.votes else groups)
    checks.fits_in_memory(500 * rows, f"writing {rows:,} rows")
    group = np.repeat(np.arange(groups), model.observed if args.votes else 1)
    columns = {
        "ballot": np.arange(1, count + 1).repeat(group.size),
        "group": np.tile(group + 1, count),
    }
    if args.votes:
        votes = model.sample_votes(count, rng=args.seed, workers=args.workers)
        columns |= {"voter": np.tile(np.arange(1, group.size + 1), count), "choice": votes.ravel()}
    else:
        margins = model.sample_margins(count, rng=args.seed, dtype=np.int64, workers=args.workers)
        yes = (margins + model.observed) // 2
        columns |= {"yes": yes.ravel(), "no": (model.observed - yes).ravel()}
    frame = pd.DataFrame(columns | {"population": np.tile(model.population[group], count)})
    return Result(lambda: frame, str, lambda ax: cw.plots.margin_law(model, ax=ax))


COMMAND = Command(
    "Draw ballots, in a form that fit reads.",
    "--beta 0.5 1.2 --population 101 --ballots 200 --seed 1 --output drawn.csv",
    add_options,
    run,
    ("csv", "json"),
)
