"""Read the checkpoints of cwfast 0.1. Their files are never changed: new blocks go beside them."""

from pathlib import Path
from typing import Any

import numpy as np

from cwfast._kernels.study.tallies import CENTRE
from cwfast.estimation.cases import Cases
from cwfast.studies.design import Design
from cwfast.studies.outcomes import Outcome
from cwfast.studies.schedule import Block
from cwfast.studies.stored_form import digest_of, pad_tallies, read_arrays

_CELL = ("beta", "population", "observed", "ballots")  # stored by position


def upgraded_study(header: dict[str, Any]) -> dict[str, Any]:
    study = header["study"]
    cells = [dict(zip(_CELL, values, strict=True)) for values in study["cells"]]
    return study | {
        "cells": cells,
        "methods": [[name, name] for name in study["methods"]],
        "groups": None,
    }


class Format1Blocks:
    def __init__(self, folder: Path, header: dict[str, Any], design: Design) -> None:
        self._folder, self._design = folder, design
        self._digest = digest_of([header["study"], header["block_sizes"]])
        present = {int(path.stem[6:]) for path in folder.glob("block-" + "[0-9]" * 8 + ".npz")}
        total, start, self.numbers = header["study"]["replicates"], 0, dict[Block, int]()
        for stream, size in enumerate(header["block_sizes"]):
            firsts = range(0, total, size)
            for number in range(start, min(start + len(firsts), max(present, default=-1) + 1)):
                if number in present:
                    first = firsts[number - start]
                    self.numbers[Block(stream, first, min(size, total - first))] = number
            start += len(firsts)

    def read(self, block: Block) -> Outcome | None:
        """Its tallies end at the fourth power, and are about each estimator's limit."""
        number, cell = self.numbers[block], self._design.cells[block.stream]
        arrays = read_arrays(self._folder / f"block-{number:08d}.npz", f"{self._digest}-{number}")
        if arrays is None:
            return None
        tallies = pad_tallies(arrays["tallies"])
        n, k = np.array([[cell.population], [cell.observed]], float)
        for row, method in self._design.settings.looked_up.items():
            limit = method.limit(Cases(np.array([cell.beta]), n, k, (), True, 1)).item()
            tallies[row, CENTRE] = limit - cell.beta if np.isfinite(limit) else 0.0
        return Outcome(tallies, arrays["estimates"])

    def has_other_coverage(self, block: Block) -> bool:
        """Tell whether 0.1 counted a cell's coverage otherwise, so that it cannot be mixed in.

        It did for the papers' estimators: their guaranteed interval was none, and a β below all
        their estimates could count as covered.
        """
        cell, settings = self._design.cells[block.stream], self._design.settings
        n, k = np.array([[cell.population], [cell.observed]], float)
        for method in settings.looked_up.values():
            of_t = method.through_mean_square(True)
            if of_t and settings.kind != "wald" and (estimator := of_t.estimator(n, k, 1)).form:
                _, (excess, _) = estimator.covering_range(np.array([cell.beta]))
                if settings.kind == "guaranteed" or excess < 0:
                    return True
        return False
