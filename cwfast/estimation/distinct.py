"""The distinct ballots of each group, so that equal ones are evaluated once."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cwfast._kernels.compile import Floats, Ints
from cwfast.estimation.ballots import Ballots

Triples = tuple[Floats, Floats, Floats]  # margins, K and N
_EXACT = 2**53  # below which every whole number is a float


def _keys(ballots: Ballots, signed: bool) -> tuple[Floats, Callable[[Floats, Ints], Triples]]:
    """Number the ballots so that a group's sort as (N, K, margin) does. Also return the way back.

    The numbers are of shape (groups, ballots), and inf for a ballot that is not used.
    """
    (margin, seen, voters), totals = ballots.tables(), ballots.totals
    margin = margin if signed else abs(margin)
    least = margin.min()
    bases = int(margin.max() - least + 1), int((totals.most_seen - totals.least_seen).max() + 1)
    sizes = int((totals.most_voters - totals.least_voters).max() + 1)
    if bases[1] == sizes == 1:
        keys = margin

        def read(keys: Floats, group: Ints) -> Triples:
            return keys, totals.least_seen[group], totals.least_voters[group]

    elif bases[0] * bases[1] * sizes < _EXACT:
        keys = seen - totals.least_seen
        if sizes > 1:
            keys += (voters - totals.least_voters) * bases[1]
        keys = keys * bases[0] + (margin - least)

        def read(keys: Floats, group: Ints) -> Triples:
            law, size = np.divmod(keys.astype(np.int64), bases[0])
            n, k = np.divmod(law, bases[1])
            return size + least, k + totals.least_seen[group], n + totals.least_voters[group]

    else:
        triples = np.reshape([margin, seen, voters], (3, -1))
        order = np.lexsort(triples)
        triples, keys = triples.take(order, axis=1), np.empty(margin.shape)
        is_new = np.append(True, (triples[:, 1:] != triples[:, :-1]).any(axis=0))
        keys.flat[order] = is_new.cumsum() - 1

        def read(keys: Floats, group: Ints) -> Triples:
            size, k, n = triples.take(np.flatnonzero(is_new)[keys.astype(np.int64)], axis=1)
            return size, k, n

    if (ballots.count < len(keys)).any():
        keys = np.where(seen >= 2, keys, np.inf)
    return keys.T, read


class DistinctBallots:
    """Distinct (group, N, K, |Σ|), sorted so that those with one law are neighbours.

    With ``signed``, it is Σ in place of |Σ|.
    """

    def __init__(self, ballots: Ballots, *, signed: bool = False) -> None:
        self._keys, read = _keys(ballots, signed)
        keys = self._keys.copy()
        keys.sort()
        is_new = np.ones(keys.shape, bool)
        np.not_equal(keys[:, 1:], keys[:, :-1], out=is_new[:, 1:])
        places = np.flatnonzero(is_new)
        group, count = places // keys.shape[1], np.diff(places, append=keys.size)
        keys = keys.take(places)
        if not (used := keys < np.inf).all():
            keys, group, count = keys[used], group[used], count[used]
        self.margin, self.observed, self.population = read(keys, group)
        self.group, self.lengths = group, np.bincount(group)
        self.count: Floats = count.astype(float)
        self._starts = self.lengths.cumsum() - self.lengths

    def starts_of_laws(self) -> Ints:
        """Return the first entry of each (group, N, K)."""
        is_new = np.zeros(self.group.size, bool)
        is_new[self._starts] = True
        for sizes in (self.observed, self.population):
            is_new[1:] |= sizes[1:] != sizes[:-1]
        return np.flatnonzero(is_new)

    @cached_property
    def _entry_of_ballot(self) -> Ints:
        """Of shape (ballots, groups), and -1 for a ballot that is not used."""
        order, entries = self._keys.argsort(), np.full(self._keys.shape, -1)
        is_used = np.arange(order.shape[1]) < self.total(np.ones(1))[:, np.newaxis]
        entries[is_used.nonzero()[0], order[is_used]] = np.arange(self.count.size).repeat(
            self.count.astype(np.int64)
        )
        return entries.T.copy()

    def of_groups(self, groups: Ints) -> tuple[Ints, Ints, Ints]:
        """Return the entries of some groups in a row, and where each group's start and how many."""
        lengths = self.lengths[groups]
        starts = lengths.cumsum() - lengths
        entries = np.arange(lengths.sum()) + np.repeat(self._starts[groups] - starts, lengths)
        return entries, starts, lengths

    def total(self, values: NDArray[Any]) -> Floats:
        """Add up a value per entry over each group's ballots."""
        return np.add.reduceat(values * self.count, self._starts)

    def centred(self, values: Floats) -> Floats:
        return values - (self.total(values) / self.total(np.ones(1)))[self.group]

    def by_ballot(self, values: Floats) -> Floats:
        """Spread a value per entry over (ballots, groups), with 0 for a ballot that is not used."""
        return np.append(values, 0.0)[self._entry_of_ballot]

    @property
    def excess(self) -> Floats:
        return self.margin**2 - self.observed % 2

    @property
    def shortfall(self) -> Floats:
        return (self.observed - self.margin) * (self.observed + self.margin)

    def typical_ballot(self) -> tuple[Floats, Floats, Floats]:
        """Return a K for each group, and an excess and shortfall with its pair correlation."""
        pairs = self.total(self.observed * (self.observed - 1))
        k = np.rint(0.5 + np.sqrt(0.25 + pairs / self.total(np.ones(1))))
        excess = k - k % 2 + k * (k - 1) * self.total(self.margin**2 - self.observed) / pairs
        return k, np.maximum(excess, 0.0), k * (k - 1) * self.total(self.shortfall) / pairs
