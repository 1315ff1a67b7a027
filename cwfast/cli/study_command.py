"""``cwfast study``."""

import sys
import warnings
from argparse import ArgumentParser, Namespace
from functools import partial
from typing import Any

import cwfast as cw
from cwfast.cli.command import Command, Result, add_intervals, add_model, add_observed, add_seed
from cwfast.estimation.methods import METHODS


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    numbers: dict[str, Any] = {"type": float, "nargs": "+"}
    add_model(parser, "(a list makes a grid)", required=False)
    add("--ballots", **numbers, help="in one sample")
    add_observed(parser)
    add("--field", **numbers, help="the true bias towards yes (default 0)")
    add("--null", **numbers, metavar="BETA", help="a value to test, for size and power")
    add("--cells", metavar="FILE", help="a table with a cell in each row, and any of these columns")
    add("--methods", nargs="+", choices=list(METHODS), default=["mle"])
    add("--replicates", type=float, default=1000)
    add_intervals(parser)
    add("--keep", action="store_true", help="keep every estimate, for the median and quantiles")
    add("--checkpoint", metavar="FOLDER", help="save finished blocks, and resume from them")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add_seed(parser)
    add("saved", nargs="?", metavar="FOLDER", help="print this saved study, and run nothing")
    add("--against", metavar="COLUMN", help="what --plot draws against (default: one that varies)")


def _load(args: Namespace) -> "cw.StudyResult":
    parser = ArgumentParser()
    add_options(parser)
    for name, default in vars(parser.parse_args([])).items():
        if name not in ("saved", "against") and getattr(args, name) != default:
            raise ValueError(
                f"--{name} does not apply to a saved study; to run one on, pass --checkpoint"
            )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        result = cw.load_study(args.saved)
    for warning in caught:
        print(f"cwfast: {warning.message}", file=sys.stderr)
    return result


def _draw(result: "cw.StudyResult", against: str | None, ax: Any) -> None:
    frame = result.to_frame()
    draw: Any = cw.plots.convergence
    order = ["ballots", "population", "observed", "beta", "field"]
    if "null" in frame:
        draw, order = cw.plots.power, ["beta", "null", *order]
    varying = [name for name in order if name in frame and frame[name].nunique() > 1]
    draw(result, against or [*varying, "ballots"][0], ax=ax)


def run(args: Namespace) -> Result:
    from cwfast.studies.cell_file import read_cells
    from cwfast.studies.cells import AXES

    if args.saved:
        result = _load(args)
    else:
        names = (
            *AXES,
            "methods",
            "replicates",
            "level",
            "kind",
            "keep",
            "workers",
            "checkpoint",
            "device",
        )
        options = {name: getattr(args, name) for name in names}
        result = cw.study(cells=args.cells and read_cells(args.cells), rng=args.seed, **options)
    return Result(result.to_frame, result.summary, partial(_draw, result, args.against))


COMMAND = Command(
    "Simulate the estimators over a grid or a file of cells, or print a saved study.",
    "--beta 0.5 1.5 --population 1000 --ballots 16 100 --replicates 1e5 --seed 1",
    add_options,
    run,
)
