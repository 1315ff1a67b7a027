"""Run the blocks of any cell on the CPU: draw, apply each method by its quickest path, tally."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from cwfast._kernels.study.tallies import TALLIES
from cwfast._support.blocks import stop_if_cancelled
from cwfast.models.interface import Model
from cwfast.studies.cells import Cell
from cwfast.studies.design import Design, Function, Settings
from cwfast.studies.drawing import CellDraws
from cwfast.studies.general import Answers, apply_built_in
from cwfast.studies.outcomes import NOTHING, Outcome
from cwfast.studies.schedule import Block, cut
from cwfast.studies.tabulated import TabulatedJob
from cwfast.studies.user_methods import UserMethod, apply_function


@dataclasses.dataclass(frozen=True)
class CellJob:
    """All that a worker needs to know to run blocks of one cell."""

    cell: Cell
    model: Model
    stream: int
    settings: Settings
    functions: Mapping[int, Function]
    targets: list[float | None]  # of each row
    tabulated_indices: list[int]  # of the methods that ``tabulated`` applies
    tabulated: TabulatedJob | None

    @classmethod
    def of(cls, design: Design, stream: int, functions: Mapping[int, Function]) -> "CellJob":
        indices = list(design.get_tabulated_methods(stream))
        return cls(
            design.cells[stream],
            design.model(stream),
            stream,
            design.settings,
            functions,
            design.get_row_targets(stream),
            indices,
            TabulatedJob.from_design(design, range(stream, stream + 1)) if indices else None,
        )

    @cached_property
    def draws(self) -> CellDraws:
        return CellDraws(self.model, self.cell.ballots, self.settings.key_words, self.stream)

    def run(self, blocks: Sequence[Block]) -> list[Outcome]:
        return [self._run_block(block) for block in blocks]

    def _run_block(self, block: Block) -> Outcome:
        rows = self.settings.rows(sum(self.model.shape))
        outcome = Outcome(
            np.zeros((len(rows), TALLIES)), np.empty((len(rows), block.size * self.settings.keep))
        )
        if self.tabulated is not None:
            (tabulated,) = self.tabulated.run([block])
            outcome.tallies[self.tabulated_indices] = tabulated.tallies
            outcome.estimates[self.tabulated_indices] = tabulated.estimates
        general = {
            m: method
            for m, method in self.settings.looked_up.items()
            if m not in self.tabulated_indices
        }
        sheet = _Sheet(self, block, outcome)
        general_rows = [row for row, (m, _) in enumerate(rows) if m in general]
        draws, methods = self.draws, list(general.values())
        targets = [self.targets[row] for row in general_rows[: max(sum(self.model.shape), 1)]]
        for part in cut(block.first, block.end, draws.batches.built_in_size) if methods else ():
            stop_if_cancelled()
            results = apply_built_in(methods, draws, part, targets, self.cell.null, self.settings)
            for row, answers in zip(general_rows, results, strict=True):
                sheet.enter(row, part, answers)
        witness, used_rng = [NOTHING], False
        for m, function in self.functions.items():
            row = rows.index((m, None))
            method = UserMethod(
                self.settings.methods[m], function, self.targets[row], self.settings.level
            )
            for part in draws.batches.within(block.first, block.end):
                stop_if_cancelled()
                is_first = part.start == block.first
                for batch, answers in apply_function(method, draws, part, self.cell, is_first):
                    sheet.enter(row, batch.replicates, answers)
                    used_rng |= "rng" in vars(batch)
                    witness.append(answers.sums)
        is_short = draws.batches.around(block.end).start != block.end
        return sheet.close()._replace(
            witness=np.concatenate(witness), is_provisional=used_rng and is_short
        )


class _Sheet:
    """The answers of a block's rows on the general path, which are tallied at its end."""

    def __init__(self, job: CellJob, block: Block, outcome: Outcome) -> None:
        self._job, self._block, self._outcome = job, block, outcome
        self._answers: dict[int, list[Answers]] = {}

    def enter(self, row: int, replicates: range, answers: Answers) -> None:
        earlier = self._answers.setdefault(row, [])
        if earlier and earlier[0].names != answers.names:
            raise ValueError(other_keys(self._job.cell))
        earlier.append(answers)
        if self._job.settings.keep:
            start = replicates.start - self._block.first
            self._outcome.estimates[row, start : start + len(replicates)] = (
                np.nan if answers.estimate is None else answers.estimate
            )

    def close(self) -> Outcome:
        tallies = [self._outcome.tallies]
        statistics: list[tuple[int, str]] = []
        for row, entries in self._answers.items():
            answers = Answers.joined(entries)
            self._outcome.tallies[row], *own = answers.tallies(self._job.targets[row])
            tallies += [each[np.newaxis] for each in own]
            statistics += [(row, name) for name in answers.statistics]
        return self._outcome._replace(tallies=np.concatenate(tallies), statistics=tuple(statistics))


def other_keys(cell: Cell) -> str:
    return f"a method must give the same keys on every batch, and did not in the cell {cell}"
