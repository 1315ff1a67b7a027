"""A study's folder: starting it, telling whether it is this study's, and its finished blocks."""

import dataclasses
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from cwfast._kernels.random.streams import STREAM_VERSION
from cwfast._support.atomic import replacing
from cwfast.studies import format_1, stored_form
from cwfast.studies.design import Design
from cwfast.studies.fingerprints import Fingerprint, find_changed_cell, uses_numpy_streams
from cwfast.studies.outcomes import NOTHING, Outcome, answer_alike
from cwfast.studies.schedule import Block, first_batch
from cwfast.studies.stored_form import FORMAT_VERSION

_HEADER, _LOCK, _LONGER = "study.json", ".lock", "replicates-"
_OPTION_OF = {"key": "rng", "groups": "truth"}


def _longest_first(block: Block) -> tuple[int, int, int]:
    return block.stream, block.first, -block.size


class Checkpoint:
    """An existing folder. Its header never changes; an empty file marks each longer run."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, f"the folder {str(folder)!r}"
        if not (folder / _HEADER).is_file():
            raise FileNotFoundError(f"{self.name} holds no study: it has no {_HEADER}")
        try:
            header = json.loads((folder / _HEADER).read_bytes())
            versions = header["format"], header["streams"]
            is_known = versions[0] in range(1, FORMAT_VERSION + 1) and versions[1] == STREAM_VERSION
            if is_known:
                self._study = (
                    format_1.upgraded_study(header) if header["format"] == 1 else header["study"]
                )
                upgraded: dict[str, Any] = stored_form.upgrade_header(header) | {
                    "study": self._study
                }
                self._design = stored_form.design_of(upgraded)
                self.fingerprint = Fingerprint(*(upgraded[name] for name in Fingerprint._fields))
                self._old = (
                    format_1.Format1Blocks(folder, header, self._design)
                    if header["format"] == 1
                    else None
                )
        except (ValueError, KeyError, TypeError, AttributeError):
            raise ValueError(f"{self.name} has a damaged {_HEADER}; use another folder") from None
        if not is_known:
            raise ValueError(
                f"{self.name} has format {versions[0]} and random streams {versions[1]}, and this "
                f"version of cwfast has {FORMAT_VERSION} and {STREAM_VERSION}; upgrade cwfast"
            )
        self._digest = stored_form.digest_of(header)

    @classmethod
    def start_or_join(cls, folder: Path, design: Design, fingerprint: Fingerprint) -> "Checkpoint":
        """If several processes start on one folder, one writes the header and all read it."""
        # Hidden files do not count: partial files, the lock, and those of filelock or the system.
        is_taken = folder.is_file() or any(folder.glob("[!.]*"))
        if not (folder / _HEADER).is_file():  # only now, since a winner's files follow its header
            if is_taken:
                raise ValueError(f"{str(folder)!r} exists and is not a study's checkpoint")
            header = json.dumps(stored_form.new_header(design, fingerprint)).encode()
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / _LOCK):  # the system frees it if its holder is killed
                if not (folder / _HEADER).is_file():
                    with replacing(folder / _HEADER) as file:
                        file.write(header)
            with suppress(OSError):  # with the header in place, the lock guards nothing
                (folder / _LOCK).unlink()
        return cls(folder)

    def stored_design(self) -> Design:
        """Return the design, with the most replicates that were ever asked for."""
        counts = (path.name.removeprefix(_LONGER) for path in self.folder.glob(f"{_LONGER}*"))
        most = max([self._design.settings.replicates, *map(int, filter(str.isdecimal, counts))])
        return dataclasses.replace(
            self._design, settings=dataclasses.replace(self._design.settings, replicates=most)
        )

    def match(self, design: Design, fingerprint: Fingerprint, is_seeded: bool) -> Design:
        """Refuse another study. Return this one, with the stored seed and the stored targets."""
        if not is_seeded:
            settings = dataclasses.replace(design.settings, key=self._design.settings.key)
            design = dataclasses.replace(design, settings=settings)
        asked = stored_form.describe(design)
        asked["replicates"] = min(asked["replicates"], self._study["replicates"])  # more will do
        different = [
            _OPTION_OF.get(name, name)
            for name, value in asked.items()
            if stored_form.digest_of(value) != stored_form.digest_of(self._study[name])
        ]
        if different:
            raise ValueError(
                f"{self.name} belongs to a different study, with other {', '.join(different)}"
            )
        if fingerprint.numpy_streams != self.fingerprint.numpy_streams and uses_numpy_streams(
            design
        ):
            raise ValueError(
                f"{self.name} was started with other random streams than those of NumPy "
                f"{np.__version__}, so its seed now gives other samples; install the NumPy that "
                "started it, or use another folder"
            )
        if (index := find_changed_cell(self.fingerprint, fingerprint)) is not None:
            raise ValueError(
                f"{self.name} belongs to a different study: truth gives another model in "
                f"the cell {design.cells[index]}"
            )
        return dataclasses.replace(design, targets=self._design.targets)

    def ask_for(self, replicates: int) -> None:
        if replicates > self._design.settings.replicates:
            (self.folder / f"{_LONGER}{replicates}").touch()

    def load(self, block: Block) -> Outcome | None:
        """Return a finished block, or None if it is missing or damaged."""
        outcome = stored_form.read_block(self.folder, self._digest, block)
        return (
            self._old.read(block)
            if outcome is None and self._old and block in self._old.numbers
            else outcome
        )

    def finished(self, replicates: int, *, to_add_to: bool) -> Iterator[tuple[Block, Outcome]]:
        """Yield, in order, whole blocks that do not overlap and that a run of this length has."""
        old: Any = self._old
        blocks = set(stored_form.listed_blocks(self.folder))
        blocks.update(
            block
            for block in (old.numbers if old else ())
            if not (to_add_to and old.has_other_coverage(block))
        )
        reached = 0, 0
        for block in sorted(blocks, key=_longest_first):
            if (block.stream, block.first) >= reached and block.end <= replicates:
                outcome = self.load(block)
                if outcome is not None and (
                    block.end == replicates or not (outcome.is_provisional and to_add_to)
                ):
                    reached = block.stream, block.end
                    yield block, outcome

    def witnessed(self, design: Design) -> dict[Block, Outcome]:
        """Return the first stored batch of each cell, and the outcome that has its witness."""
        found: dict[int, tuple[Block, Outcome]] = {}
        for block in sorted(stored_form.listed_blocks(self.folder), key=_longest_first):
            if block.stream not in found and (outcome := self.load(block)) is not None:
                found[block.stream] = (
                    first_batch(design, block),
                    outcome._replace(estimates=NOTHING),
                )
        return dict(found.values())

    def require_alike(self, batch: Block, stored: Outcome, new: Outcome) -> None:
        if not answer_alike(stored, new):
            settings = self._design.settings
            names = [
                repr(name)
                for name, known in zip(settings.methods, settings.built_in, strict=True)
                if not known
            ]
            raise ValueError(
                f"{self.name} belongs to a different study: the function {' or '.join(names)} now "
                f"behaves differently in the cell {self._design.cells[batch.stream]}; use another "
                "folder, and take any random numbers from batch.rng"
            )

    def save(self, block: Block, outcome: Outcome) -> None:
        try:
            with replacing(self.folder / stored_form.file_name(block)) as file:
                stored_form.write_block(file, self._digest, block, outcome)
        except OSError as error:
            advice = "the finished blocks are kept, and the same call resumes from them"
            raise OSError(error.errno, f"{error.strerror}; {advice}") from None
