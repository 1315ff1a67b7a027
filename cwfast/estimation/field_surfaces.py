"""The likelihood of β and a constant field."""

from abc import abstractmethod
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.inference import field_ballots, field_means
from cwfast._kernels.inference.field_totals import FieldTotals, field_totals, is_one_well
from cwfast._kernels.law.centred import Derivatives
from cwfast._support import blocks
from cwfast.estimation.ascent import Summit, dot
from cwfast.estimation.ballots import Ballots
from cwfast.estimation.distinct import DistinctBallots
from cwfast.estimation.surface import Local, Place, Surface
from cwfast.models.small_groups import suits_short_sums

_PLAIN_STEPS = 10
_DRIFTING = 1e-4  # of the smooth scale: a last step this long was on its way to infinity


class FieldSurface(Surface):
    least: Floats  # each group's least margin
    most: Floats
    _moments: tuple[Floats, Floats, Floats]  # the mean and the variance of S, for a typical N

    def mean_field_guess(self, *, in_two_wells: bool = False) -> Floats:
        args, workers = (*self._moments, in_two_wells), self.ballots.workers
        return np.array(blocks.fill(field_means.inversions, *args, workers=workers))

    @cached_property
    def _one_well(self) -> Floats:
        """The mean vote m, and the h + β·m at which a single well has that mean."""
        mean, _, population = self._moments
        share = mean / population
        return np.array([share, np.arctanh(share * (1 - 1e-15))])

    @cached_property
    def _two_wells(self) -> Floats:
        return self.mean_field_guess(in_two_wells=True)

    def starts_with(self, parameter: int, value: Floats, groups: Ints) -> list[Floats]:
        share, pull = self._one_well[:, groups]
        # A field against the ballots is best resisted by a β far below 0.
        resisting = -abs(value) / np.maximum(abs(share), self.ballots.observed[groups] ** -0.5)
        beta = np.where(value * share > 0, (pull - value) / share, resisting)
        one_well, two_wells = np.array([beta, pull - value * share]), self._two_wells[:, groups]
        if parameter == 0 or (value * share > 0).all():
            return [one_well, two_wells]
        tied = np.array([-2 * abs(value) * self.ballots.population[groups], value])
        return [one_well, two_wells, tied]

    @abstractmethod
    def _is_frozen(self, summit: Summit) -> NDArray[np.bool_]:
        """Tell where the likelihood rises all the way to β = -inf."""

    @abstractmethod
    def _frozen_field(self, summit: Summit) -> Floats:
        """Return the field's limit there."""

    def estimates(self, summit: Summit) -> Floats:
        """Return the summit, with the limit or NaN where no finite point is the best."""
        estimates = summit.point.copy()
        beta, field = estimates
        if (is_frozen := self._is_frozen(summit)).any():
            beta[is_frozen], field[is_frozen] = -np.inf, self._frozen_field(summit)[is_frozen]
        if (unanimous := (self.ballots.totals.shortfall == 0).nonzero()[0]).size:
            most = self.most[unanimous]
            one_way, fitted = self.least[unanimous] * most > 0, summit.point[1, unanimous]
            beta[unanimous] = np.where(one_way, np.nan, np.inf)
            field[unanimous] = np.where(one_way, np.copysign(np.inf, most), fitted)
        return estimates


def _local(terms: Floats) -> Local:
    return Local(terms[0], terms[1:3], terms[3:].reshape(2, 2, terms.shape[1]))


class WholeSurface(FieldSurface):
    """For groups with one N, all of it seen. It is concave, and needs only two means."""

    def __init__(self, ballots: Ballots, *, framed: bool = True) -> None:
        margins, seen, _ = ballots.sample._rows
        if ballots.columns.size < margins.shape[1]:
            margins, seen = margins.take(ballots.columns, 1), seen.take(ballots.columns, 1)
        n, count = ballots.population, ballots.count
        rows = np.empty((len(FieldTotals._fields), n.size))
        field_totals(margins, seen, count, ballots.totals.excess, n, framed, rows)
        self._totals = totals = FieldTotals(*rows)
        super().__init__(ballots, totals.centre / n)
        self.least, self.most = totals.least, totals.most
        self._moments = totals.mean, totals.variance, n
        self._arguments = n, count, totals.centre, totals.anchor, totals.energy, totals.margin
        self._is_framed = framed

    def _ascend(self, point: Floats, groups: Ints, steps: int) -> Place:
        reached, terms = np.empty(point.shape), np.empty((7, groups.size))
        start, groups = np.ascontiguousarray(point), np.ascontiguousarray(groups)
        args = start, groups, *self._arguments, steps, reached, terms
        blocks.run(field_means.ascents, groups.size, *args, workers=self.ballots.workers)
        return Place(reached, _local(terms))

    def at(self, point: Floats, groups: Ints) -> Local:
        if self._is_framed or not suits_short_sums(groups.size, self.ballots.population):
            return self._ascend(point, groups, 0).local
        (n, count, _, *means), terms = self._arguments, np.empty((7, groups.size))
        args = np.ascontiguousarray(point), groups, n[0], count, *means, terms
        blocks.run(field_means.short_terms, groups.size, *args, workers=self.ballots.workers)
        local, (left,) = _local(terms), np.isnan(terms[2]).nonzero()
        if left.size:
            local.put(left, self._ascend(point[:, left], groups[left], 0).local)
        return local

    def starts(self) -> list[Place]:
        return [self._ascend(self.mean_field_guess(), self.groups, _PLAIN_STEPS)]

    def residuals(self, point: Floats, direction: Floats) -> Floats:
        (margin, seen, _), totals = self.ballots.tables(), self._totals
        d = margin - totals.anchor
        energy = d * (d + 2 * (totals.anchor - totals.centre)) / (2 * self.ballots.population)
        along = direction[0] * (energy - totals.energy) + direction[1] * (d - totals.margin)
        return along * (seen >= 2)

    def spread(self, point: Floats, direction: Floats) -> Floats:
        totals, a, b = self._totals, direction[0], direction[1]
        mixed = b * totals.mixed_scatter
        squares = a * (a * totals.energy_scatter + mixed + mixed) + b * b * totals.margin_scatter
        return np.maximum(squares, 0.0)

    def _is_frozen(self, summit: Summit) -> NDArray[np.bool_]:
        return self.most - self.least <= 2

    def _frozen_field(self, summit: Summit) -> Floats:
        middle = self.least + self.most
        balanced = np.where(self.most == 0, np.nan, summit.point[1])  # ties suit every field
        return np.where(middle == 0, balanced, np.copysign(np.inf, middle))


class BallotSurface(FieldSurface):
    """For any ballots: a sum over the distinct ones. With unseen votes it need not be concave."""

    def __init__(self, ballots: Ballots, *, framed: bool = True) -> None:
        self._distinct = distinct = DistinctBallots(ballots, signed=True)
        margin = distinct.margin
        seen, total = distinct.observed, distinct.total
        _, starts, _ = distinct.of_groups(np.arange(ballots.count.size))
        self.least, self.most = (end.reduceat(margin, starts) for end in (np.minimum, np.maximum))
        # The mean and the variance of S for one N. To first order, Σ has the variance of K
        # independent votes, and K²/N² of what S has beyond that of N.
        m = total(margin) / total(seen)
        n = np.rint(total(seen**2) / total(seen**2 / distinct.population))
        beyond = total((margin - seen * m[distinct.group]) ** 2) - total(seen) * (1 - m * m)
        variance = np.maximum(n * (1 - m * m) + n * n * beyond / total(seen**2), 0.0)
        self._moments = n * m, np.maximum(variance, 0.1 * n * (1 - m * m)), n
        # A poll's noise swamps that variance, so there go by the ballots' sides.
        is_one_sided_poll = (self.least * self.most > 0) & (n > 10 * ballots.observed)
        leans = framed & (is_one_well(*self._moments) | is_one_sided_poll)
        super().__init__(ballots, np.where(leans, m, 0.0))

    def _each(self, point: Floats, groups: Ints) -> tuple[Derivatives, Ints, Ints]:
        distinct = self._distinct
        chosen, starts, lengths = distinct.of_groups(groups)
        laws = (np.repeat(values, lengths) for values in (*point, self.lean[groups]))
        args = (
            *laws,
            distinct.population[chosen],
            distinct.observed[chosen],
            distinct.margin[chosen],
        )
        kernel = field_ballots.ballot_derivatives
        return blocks.fill(kernel, *args, workers=self.ballots.workers), chosen, starts

    def at(self, point: Floats, groups: Ints) -> Local:
        each, chosen, starts = self._each(point, groups)
        terms = np.add.reduceat(np.array(each) * self._distinct.count[chosen], starts, axis=1)
        return Local(terms[0], terms[1:3], terms[[[3, 4], [4, 5]]])

    def starts(self) -> list[Place]:
        points = [self.mean_field_guess()]
        if (self._distinct.observed < self._distinct.population).any():
            points.append(self._one_well * [[0], [1]])  # the fit at β = 0
        return [Place(point, self.at(point, self.groups)) for point in points]

    def residuals(self, point: Floats, direction: Floats) -> Floats:
        each, distinct = self._each(point, self.groups)[0], self._distinct
        along = dot(direction[:, distinct.group], np.array(each[1:3]))
        return distinct.by_ballot(distinct.centred(along))

    def _is_frozen(self, summit: Summit) -> NDArray[np.bool_]:
        return summit.drift[0] < -_DRIFTING

    def _frozen_field(self, summit: Summit) -> Floats:
        field = summit.point[1]
        is_growing = summit.drift[1] * np.sign(field) > _DRIFTING
        return np.where(is_growing, np.copysign(np.inf, field), field)


def surfaces_of(ballots: Ballots, *, framed: bool = True) -> list[FieldSurface]:
    """Give each group the quickest surface that suits its ballots."""
    complete = ballots.is_complete
    plan = (complete, WholeSurface), (~complete, BallotSurface)
    return [kind(ballots.select(chosen), framed=framed) for chosen, kind in plan if chosen.any()]
