"""A council's deficit on real ballots, as a quadratic form in the weights."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from cwfast._kernels.compile import Floats, Ints
from cwfast.data.sample import Sample

_SINGULAR = 1e-11  # of the largest eigenvalue: the entries are whole numbers, so less is rounding
_PULL = 1e-9  # towards the groups' own margins, which only decides between equally good weights


def scaled_margins(
    sample: Sample, sizes: Floats, groups: Ints | slice = slice(None)
) -> tuple[Floats, NDArray[np.bool_]]:
    """Return the ballots on which all ``groups`` voted, scaled to ``sizes``, and which they are."""
    margins, observed = (rows[:, groups] for rows in np.broadcast_arrays(*sample._rows)[:2])
    complete = np.all(observed > 0, axis=1)
    return margins[complete] * (sizes / observed[complete]), complete


class Products(NamedTuple):
    """Sums over some ballots, of the delegates' votes χ and the popular margin S.

    Any first axis is that of several sets of ballots.
    """

    agreement: Floats  # χχᵀ
    support: Floats  # χS
    square: Any  # S²
    ballots: Any

    @classmethod
    def of(cls, margins: Floats, ties: str) -> "Products":
        """A tossed coin counts with its mean, 0, and with its square, 1."""
        votes = np.where(margins == 0, -1.0 * (ties == "no"), np.sign(margins))
        agreement, popular = votes.T @ votes, margins.sum(axis=1)
        np.fill_diagonal(agreement, len(margins))
        return cls(agreement, popular @ votes, popular @ popular, len(margins))

    def total(self, counts: Floats) -> "Products":
        """Add up the sets, each taken a number of times."""
        return Products(*(np.tensordot(counts, each, 1) for each in self))

    def squared_gaps(self, weights: Floats) -> float:
        gaps = self.square - 2 * self.support @ weights + weights @ self.agreement @ weights
        return max(float(gaps), 0.0)

    def best_scale(self, weights: Floats) -> Floats:
        return (
            weights
            * max(float(self.support @ weights), 0.0)
            / max(float(weights @ self.agreement @ weights), 1e-300)
        )

    def undetermined(self) -> NDArray[np.bool_]:
        """Tell which delegates' votes follow from the others' on all these ballots."""
        values, vectors = np.linalg.eigh(self.agreement)
        return (vectors[:, values < _SINGULAR * values[-1]] ** 2).sum(axis=1) > 1e-9

    def least_squares(self, own: Floats) -> Floats:
        """Return the best weights from 0 up. Of equally good ones, the nearest to ``own``."""
        values, vectors = np.linalg.eigh(self.agreement)
        is_free = values < _SINGULAR * values[-1]
        roots = np.sqrt(np.where(is_free, _PULL * values[-1], values))
        target = np.where(is_free, roots * (own @ vectors), self.support @ vectors / roots)
        unit = own.max() or 1.0  # the solver's tolerance is absolute in some versions
        return (
            unit * nnls(roots[:, np.newaxis] * vectors.T, target / unit, maxiter=100 * own.size)[0]
        )
