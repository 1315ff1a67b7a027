"""What some replicates of one cell come to, and how two such outcomes add up."""

from typing import NamedTuple

import numpy as np

from cwfast._kernels.compile import Floats
from cwfast._kernels.study.tallies import TALLIES, merge_tallies, tally_all

NOTHING = np.empty(0)
_ONE_PAIR = np.array([0, 2])
_SAME_ANSWERS = 1e-9  # relatively, between two runs of a function


class Outcome(NamedTuple):
    tallies: Floats  # a row for each of the cell's rows, and then for each of the statistics
    estimates: Floats  # a row for each of the cell's rows, without columns unless they are kept
    statistics: tuple[tuple[int, str], ...] = ()  # that functions gave: the row and the name
    witness: Floats = NOTHING  # the sums of what the functions gave on the first batch
    is_provisional: bool = False  # a longer run's batch would get other random numbers


def answer_alike(first: Outcome, second: Outcome) -> bool:
    """Tell whether the functions gave the same on the batch that two outcomes start with."""
    is_alike = first.statistics == second.statistics and first.witness.shape == second.witness.shape
    return is_alike and np.allclose(first.witness, second.witness, rtol=_SAME_ANSWERS, atol=0)


def tallies_of(estimates: Floats, target: Floats | float = 0.0) -> Floats:
    """Tally the errors ``estimates - target`` about their own mean."""
    tallies = np.zeros(TALLIES)
    tally_all(np.ascontiguousarray(estimates), np.ascontiguousarray(target, float), tallies)
    return tallies


def add_tallies(first: Floats, second: Floats) -> Floats:
    parts = np.array([first, second])
    merge_tallies(parts, _ONE_PAIR)
    return parts[0]
