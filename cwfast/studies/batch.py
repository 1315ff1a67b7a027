"""What a user's method is given."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cwfast._kernels.compile import Floats
from cwfast.data.sample import Sample
from cwfast.studies.cells import Cell
from cwfast.studies.drawing import CellDraws

MOST_VOTES = 2**25  # in a batch of more than one replicate


class TooManyVotes(BaseException):
    """Leaves a user's function, to call it again on shorter batches. It is not an error."""


class Batch:
    """Some replicates of one cell of a study. Its arrays are the function's own, to change at will.

    Attributes
    ----------
    cell : Cell
        It has ``beta``, ``population``, ``observed``, ``ballots``, ``field``, ``null``, and any
        other column of ``cells``.
    replicates : range
        Their numbers. ``len(batch)`` is how many there are.
    """

    def __init__(self, cell: Cell, draws: CellDraws, replicates: range) -> None:
        self.cell, self.replicates, self._draws = cell, replicates, draws

    def __len__(self) -> int:
        return len(self.replicates)

    def __repr__(self) -> str:
        return f"replicates {self.replicates[0]} to {self.replicates[-1]} of the cell {self.cell}"

    @cached_property
    def margins(self) -> Floats:
        """float64, of shape (replicates, ballots), or (replicates, ballots, groups)."""
        return self._draws.margins(self.replicates)

    @cached_property
    def votes(self) -> NDArray[np.int8]:
        """int8 ±1, of shape (replicates, ballots, voters), with any groups side by side."""
        if len(self) > 1 and len(self) * self._draws.votes_per_replicate > MOST_VOTES:
            raise TooManyVotes
        return self._draws.votes(self.replicates)

    @cached_property
    def sample(self) -> Sample:
        """The ballots for `cwfast.fit`: a group for each replicate, or for its groups in turn."""
        return self._draws.sample(self._draws.margins(self.replicates))

    @cached_property
    def rng(self) -> np.random.Generator:
        """Random numbers for the function, which the study's seed fixes."""
        return self._draws.function_generator(self.replicates)
