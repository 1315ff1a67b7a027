"""Ballots that are known only by how often each |Σ| came up, which is all that zero field needs."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from cwfast._kernels.compile import Floats
from cwfast._kernels.inference.totals import Totals
from cwfast.data.sample import Sample
from cwfast.estimation.ballots import Ballots


@dataclasses.dataclass(frozen=True)
class Histograms(Ballots):
    """Groups with one K, one N and one number of ballots. ``sample`` has each |Σ| once."""

    counts: Floats  # (groups, the sample's ballots)

    @classmethod
    def of_counts(
        cls, sizes: Floats, counts: Floats, population: int, observed: int
    ) -> "Histograms":
        """``observed`` must be at least 2."""
        sample = Sample.from_margins(sizes, population, observed=observed)
        parts = np.array([sizes**2 - observed % 2, (observed - sizes) * (observed + sizes)])
        ballots, sums = counts.sum(axis=1), parts @ counts.T
        nearer = sums.argmin(axis=0)  # the end of the range from which Σ² keeps more digits
        deviations = parts[nearer] - (sums.min(axis=0) / ballots)[:, np.newaxis]
        spread = np.vecdot(counts, deviations**2)
        limits = np.outer([observed, observed, population, population], np.ones(len(counts)))
        totals = Totals(ballots, sums[0], sums[1], spread, *limits)
        return cls(sample, np.arange(len(counts)), totals, 1, counts)

    def select(self, chosen: NDArray[np.bool_]) -> Ballots:
        if (some := super().select(chosen)) is self:
            return self
        return Histograms(**vars(some), counts=self.counts[chosen])

    def tables(self) -> list[Floats]:
        sizes, groups = self.sample.margins, len(self.counts)
        margins = np.tile(sizes, groups).repeat(self.counts.ravel().astype(np.int64))
        return list(
            np.broadcast_arrays(margins.reshape(groups, -1).T, self.observed, self.population)
        )
