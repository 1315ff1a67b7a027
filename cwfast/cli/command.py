"""What a command is, and the options that several of them have."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from cwfast.estimation import KINDS

if TYPE_CHECKING:
    import pandas as pd


class Result(NamedTuple):
    """A table, a report and a picture, each made only if it is asked for."""

    frame: Callable[[], "pd.DataFrame"]
    text: Callable[[], str]
    draw: Callable[[Any], Any]
    status: int = 0


class Command(NamedTuple):
    purpose: str
    example: str  # its arguments
    add_options: Callable[[ArgumentParser], None]
    run: Callable[[Namespace], Result | None]
    formats: tuple[str, ...] = ("table", "csv", "json")  # the default first; none without a result


def add_model(parser: ArgumentParser, each: str, *, required: bool = True) -> None:
    numbers: dict[str, Any] = {"type": float, "nargs": "+", "required": required}
    parser.add_argument("--beta", **numbers, help=f"the coupling {each}")
    parser.add_argument("--population", **numbers, metavar="N", help=f"the voters {each}")


def add_observed(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--observed", type=float, nargs="+", metavar="K", help="votes seen (default: all)"
    )


def add_intervals(parser: ArgumentParser) -> None:
    parser.add_argument("--level", type=float, default=0.95, help="of the intervals (default 0.95)")
    parser.add_argument("--kind", choices=KINDS, default="robust", help="of the intervals")


def add_seed(parser: ArgumentParser, default: int | None = None) -> None:
    parser.add_argument("--seed", type=int, default=default, help="makes the run repeatable")
