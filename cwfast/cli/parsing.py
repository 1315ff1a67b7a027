"""From words to arguments, and from the library's options back to words."""

import argparse
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from cwfast import __version__
from cwfast._support.advice import Option, OptionError
from cwfast.cli import output
from cwfast.cli.command import Command


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(
            formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **settings
        )

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}; see {self.prog} --help\n")


def parse(commands: Mapping[str, Command], words: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="cwfast",
        description="The Curie-Weiss model of voting: cohesion, council weights and simulation.",
        epilog="example:\n  cwfast weights examples/simulated-council.csv",
    )
    parser.add_argument("--version", action="version", version=f"cwfast {__version__}")
    choices = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in commands.items():
        example = f"example:\n  cwfast {name} {command.example}"
        sub = choices.add_parser(
            name, help=command.purpose, description=command.purpose, epilog=example
        )
        command.add_options(sub)
        if command.formats:
            output.add_options(sub, command.formats)

    # argparse takes -1e3, -inf and -1=no for options, but not after a space, which is then removed.
    padded = {word: f" {word}" for word in words if re.match(r"-(\.?\d|inf)", word)}
    typed = {spaced: word for word, spaced in padded.items()}

    def restore(value: Any) -> Any:
        return list(map(restore, value)) if isinstance(value, list) else typed.get(value, value)

    args = parser.parse_args([padded.get(word, word) for word in words])
    return argparse.Namespace(**{name: restore(value) for name, value in vars(args).items()})


def in_command_terms(error: BaseException, args: argparse.Namespace) -> str:
    """Return an error's message, with the options that it carries as the command spells them."""

    def spell(option: Option) -> str:
        if option.name not in args:
            return str(option)
        flag = option.name.replace("_", "-")
        if option.value is None or isinstance(option.value, bool):
            return f"--no-{flag}" if option.value is False else f"--{flag}"
        values = option.value if isinstance(option.value, list | tuple) else [option.value]
        return f"--{flag} {shlex.join(map(str, values))}"

    return error.spelled(spell) if isinstance(error, OptionError) else str(error)
