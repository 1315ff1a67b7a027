"""The options with which a command reads and fits voting files."""

import re
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from inspect import signature
from typing import Any

import cwfast as cw
from cwfast.cli.command import add_intervals
from cwfast.estimation.methods import FIELDS, METHODS

SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}


def add_options(parser: ArgumentParser, fields: Sequence[str] = tuple(FIELDS)) -> None:
    parser.add_argument(
        "source", nargs="+", metavar="FILE", help="CSV, TSV, Excel, Parquet, Arrow, Stata or JSON"
    )
    title = "the file (a COLUMN is a header, or a position from 0)"
    add = parser.add_argument_group(title).add_argument
    columns: dict[str, Any] = SEVERAL | {"metavar": "COLUMN"}
    add("--layout", choices=["wide", "long", "counts", "returns", "voteview"])
    add("--voters", choices=["rows", "columns"], help="which way a wide table lies")
    add("--group", **columns, help="each row's group")
    add("--ballot", **columns, help="what identifies a ballot")
    add("--voter", **columns, help="what identifies a voter")
    add("--choice", metavar="COLUMN", help="a long table's votes, or the candidates of returns")
    add("--yes", **columns, help="counts of yes, such as '*-ja'; for returns, entries of --choice")
    add("--no", **columns, help="the same for no")
    add("--count", metavar="COLUMN", help="the numbers of votes in returns")
    add("--candidate", **columns, help="who stands on each line of returns; their lines add up")
    add("--part", **columns, help="what tells apart counts that add up, such as a district")
    add("--ignore", **columns, help="columns that hold no votes")
    add("--cluster", metavar="COLUMN", help="a label within which ballots may be correlated")
    add("--members", **SEVERAL, metavar="FILE", help="a table that gives each voter's group")
    add("--where", **SEVERAL, metavar="COLUMN=ENTRY", help="read only such rows, as in year=201?")
    add("--select-groups", **SEVERAL, metavar="GROUP", help="use only these groups")
    add("--population", **SEVERAL, metavar="N", help="N, GROUP=N ..., a column, 'voters' or 'rows'")
    add(
        "--population-per", **columns, help="whose population a row has: 'group', 'part' or columns"
    )
    add("--codes", **SEVERAL, metavar="CODE=MEANING", help="as in 2=no 9=absent 0=nonmember")
    add("--totals", choices=["drop", "keep"], help="for rows that are the total of others")
    add("--uncontested", choices=["drop", "keep"], help="for returns that lack a side")
    add("--ungrouped", choices=["drop"], help="for rows that have no group")
    add("--thousands", metavar="MARK", help="the mark that parts thousands in counts")
    add("--header", action=BooleanOptionalAction, help="whether the first row is a header")
    add("--skiprows", type=int, metavar="ROWS", help="the number of rows above the header")
    add("--encoding", metavar="NAME")
    add("--separator", metavar="MARK")
    add("--sheet", metavar="NAME")
    add = parser.add_argument_group("the estimate").add_argument
    add("--method", choices=list(METHODS), default="mle")
    add("--field", choices=fields, default="zero", help="the bias towards yes to fit")
    bands: dict[str, Any] = {"nargs": 2, "default": (0.9, 1.1), "metavar": ("B1", "B2")}
    add("--bands", type=float, **bands, help="the critical band")
    add("--alpha", type=float, help="the share seen, for the asymptotic method (default K/N)")
    add_intervals(parser)


def _pairs(words: list[str], option: str) -> dict[str, str]:
    pairs = {name: value for name, _, value in (word.rpartition("=") for word in words)}
    if not all("=" in word for word in words) or len(pairs) < len(set(words)):
        raise ValueError(f"{option} takes NAME=VALUE once for each name, got {' '.join(words)}")
    return pairs


def _read_conditions(words: list[str]) -> dict[str, list[str]]:
    """Read COLUMN=ENTRY ...; a column that is named again gets another entry."""
    conditions: dict[str, list[str]] = {}
    for word in words:
        column, equals, entry = word.partition("=")
        if not equals:
            raise ValueError(f"--where takes COLUMN=ENTRY, got {word}")
        conditions.setdefault(column, []).append(entry)
    return conditions


def read_sizes(words: list[str] | None, option: str) -> Any:
    """Read N, or GROUP=N ..., or a word that the library knows."""
    if words is None:
        return None
    if len(words) == 1 and "=" not in words[0]:
        return (
            float(words[0])
            if re.fullmatch(r"[-+]?[\d._]+(e[-+]?\d+)?", words[0], re.I)
            else words[0]
        )
    try:
        return {group: float(size) for group, size in _pairs(words, option).items()}
    except ValueError:
        raise ValueError(f"{option} takes N or GROUP=N ..., got {' '.join(words)}") from None


def read(args: Namespace) -> "cw.Sample":
    from cwfast._support import checks
    from cwfast.data.reading.keys import find_group_labels

    checks.level(args.level)
    options = {name: getattr(args, name) for name in signature(cw.read_votes).parameters}
    options["population"] = read_sizes(args.population, "--population")
    options["codes"] = args.codes and _pairs(args.codes, "--codes")
    options["separator"] = "\t" if args.separator in ("tab", r"\t") else args.separator
    if args.group and len(args.group) == 1:  # in a list it would be a lone voter's group
        options["group"] = args.group[0]
    options["where"] = args.where and _read_conditions(args.where)
    sample = cw.read_votes(**options)
    if args.select_groups is None:
        return sample
    return sample.select(groups=find_group_labels(args.select_groups, sample.groups))


def fit(sample: "cw.Sample", args: Namespace) -> "cw.Fit":
    return cw.fit(
        sample,
        method=args.method,
        field=args.field,
        bands=args.bands,
        alpha=args.alpha,
        workers=args.workers,
    )
