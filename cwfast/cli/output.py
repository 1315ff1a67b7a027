"""Tables and pictures, written whole or not at all."""

import io
import json
import math
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cwfast._support.atomic import replacing
from cwfast.cli.command import Command

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def add_options(parser: ArgumentParser, formats: tuple[str, ...]) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--format", choices=formats, help=f"by default that of --output's ending, or {formats[0]}")
    add("--output", metavar="FILE", help="write there instead of printing")
    add("--plot", metavar="FILE", help="also draw a picture, such as out.png")
    add("--workers", type=int, help="threads (default: all cores)")


def _as_text(cell: Any) -> Any:
    """Keep a spreadsheet from running a label as a formula."""
    is_formula = isinstance(cell, str) and (
        cell.startswith(_FORMULA_STARTS) or cell.lstrip().startswith(_FORMULA_STARTS)
    )
    return f"'{cell}" if is_formula else cell


def to_csv(frame: "pd.DataFrame") -> str:
    labels = frame.select_dtypes(exclude=["number", "bool"])
    safe = frame.assign(**{name: labels[name].map(_as_text) for name in labels})
    return safe.rename(columns=_as_text).to_csv(index=False, lineterminator="\n")


def _as_json(cell: Any) -> Any:
    if isinstance(cell, float) and not math.isfinite(cell):
        return None if math.isnan(cell) else str(cell)
    return cell


def to_json(frame: "pd.DataFrame") -> str:
    """Return a list of rows, with null for NaN and the strings "inf" and "-inf"."""
    rows = (
        {name: _as_json(cell) for name, cell in row.items()} for row in frame.to_dict("records")
    )
    return (
        "[\n" + ",\n".join(json.dumps(row, allow_nan=False, default=str) for row in rows) + "\n]\n"
    )


def write(text: str, path: str | None) -> None:
    if path is None:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a locale's encoding would lose labels
            sys.stdout.reconfigure(encoding="utf-8")
        sys.stdout.write(text)
        sys.stdout.flush()
    else:
        with replacing(Path(path)) as file:
            file.write(text.encode())


def picture_saver(path: str) -> Callable[[Callable[[Any], Any]], None]:
    """Check now that a picture can be made, and return what draws and saves it later."""
    from cwfast import plots  # noqa: F401  (names the extra if it is missing)

    from matplotlib.figure import Figure  # isort: skip

    figure, ending = Figure(figsize=(7, 4.5), layout="constrained"), Path(path).suffix[1:].lower()
    if ending not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"--plot {path} must end in a picture format, such as .png, .svg or .pdf")

    def save(draw: Callable[[Any], Any]) -> None:
        draw(figure.subplots())
        with replacing(Path(path)) as file:
            figure.savefig(file, format=ending, dpi=150)

    return save


def _check_destinations(args: Namespace) -> None:
    """Refuse, before the work, a file that could not be written or that would replace another."""
    given = vars(args)
    read = [
        *given.get("source", ()),
        *(given.get("members") or ()),
        given.get("size_file"),
        given.get("cells"),
    ]
    taken = [Path(path).expanduser().resolve() for path in read if path]
    for path in map(Path, filter(None, (args.output, args.plot))):
        if path.resolve() in taken:
            raise ValueError(f"{path} is named twice, and would be overwritten")
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise ValueError(
                f"could not write {path}: "
                f"{'it is a folder' if path.is_dir() else 'its folder does not exist'}"
            )
        taken.append(path.resolve())
    if args.output and Path(args.output).suffix.lower() in (".xlsx", ".xls", ".parquet"):
        raise ValueError(f"--output {args.output} would not be in that format; use .csv or .json")


def deliver(command: Command, args: Namespace) -> int:
    """Run a command, write what the arguments ask for, and return the exit status."""
    save_picture = None
    if command.formats:
        _check_destinations(args)
        save_picture = args.plot and picture_saver(args.plot)
    if (result := command.run(args)) is None:
        return 0
    ending = Path(args.output or "").suffix[1:].lower()
    form = args.format or (ending if ending in ("csv", "json") else command.formats[0])
    if form == "table":
        write(result.text() + "\n", args.output)
    else:
        write((to_csv if form == "csv" else to_json)(result.frame()), args.output)
    if save_picture:
        save_picture(result.draw)
    return result.status
