"""Each group's log-likelihood and its derivatives, summed over ballots with unseen votes."""

import math
from functools import cached_property, lru_cache

import numpy as np

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.inference import shared_law
from cwfast._kernels.inference.shared_law import NODES, BallotSums, Panels
from cwfast._kernels.law import score
from cwfast._kernels.law.score import Score
from cwfast._support import blocks, interpolation
from cwfast.estimation import statistic
from cwfast.estimation.ballots import Ballots
from cwfast.estimation.distinct import DistinctBallots
from cwfast.estimation.histograms import Histograms

_BALLOTS_AT_A_TIME = 2**18
_MANY_GROUPS, _MANY_BALLOTS = 64, 4096  # from either, nodes cost less than sorting the ballots
_EXACT_RUN = 32  # sizes, up to which each is a node
_TOLERANCE = 2e-11  # of a series, against the size of its function
_FROZEN_ROUNDING = 1e-4  # below β = -N, the derivatives at a probe differ by rounding up to this
_REACH = 40.0  # of a piece, in standard errors of one ballot
_PIECE_COST = 3  # in passes over the nodes: a piece has 24 points, and a fit comes back 8 times


class DirectSums:
    """Evaluates each distinct ballot of each group."""

    def __init__(self, ballots: Ballots) -> None:
        self._ballots = ballots

    @cached_property
    def distinct(self) -> DistinctBallots:
        return DistinctBallots(self._ballots)

    def each(self, beta: Floats, chosen: Ints | slice = slice(None)) -> Score:
        """Evaluate some of the distinct ballots."""
        distinct = self.distinct
        args = beta, distinct.population[chosen], distinct.observed[chosen], distinct.margin[chosen]
        return blocks.fill(score.scores, *args, workers=self._ballots.workers)

    def at(self, beta: Floats, groups: Ints) -> BallotSums:
        sums, distinct = np.empty((len(BallotSums._fields), groups.size)), self.distinct
        calls = 1 + int(distinct.lengths[groups].sum()) // _BALLOTS_AT_A_TIME
        step = max(-(-groups.size // calls), 1)
        for part in (slice(first, first + step) for first in range(0, groups.size, step)):
            chosen, starts, lengths = distinct.of_groups(groups[part])
            each = self.each(np.repeat(beta[part], lengths), chosen)
            weighted = np.array([*each, each.value**2]) * distinct.count[chosen]
            sums[:, part] = np.add.reduceat(weighted, starts, axis=1)
        return BallotSums(*sums)

    def on_grid(self, grid: Floats) -> BallotSums:
        """Evaluate (points, groups), where a column may repeat its last point."""
        is_new = np.diff(grid, axis=0, prepend=-np.inf) > 0
        sums = np.empty((len(BallotSums._fields), *grid.shape))
        sums[:, is_new] = self.at(grid[is_new], is_new.nonzero()[1])
        return BallotSums(*sums[:, is_new.cumsum(axis=0) - 1, np.arange(grid.shape[1])])

    @cached_property
    def guess(self) -> Floats:
        """The moment estimate of a typical ballot."""
        ballots = self._ballots
        if ballots.is_uniform.all():
            observed, (excess, shortfall) = ballots.observed, ballots.mean_square()
        else:
            observed, excess, shortfall = self.distinct.typical_ballot()
        return statistic.moment_estimate(excess, shortfall, ballots.population, observed, 1)


class _Nodes:
    """The sizes of margin that stand for all in a range, and their law as a function of β.

    A log probability is smooth in the size except at a tie and at unanimity, so the panels are
    octaves of the distance from the nearer one.
    """

    def __init__(self, population: float, observed: float, least: int, end: int) -> None:
        self._population, self._observed = population, observed
        self._series: dict[tuple[int, int], Floats] = {}
        self.gap = 2.0 ** math.floor(math.log2(2 / math.sqrt(population)))
        # A score is a difference of two means, which rounding blurs where K ≪ N.
        self._tolerance = _TOLERANCE * max(min(population / observed, 1e6) / 1e4, 1)
        starts, sizes, factors, probes = [least], [], [], []
        while (start := starts[-1]) < end:
            reach = min(start, (int(observed) // 2 - start) // 2)
            starts.append(stop := min(start + max(reach, _EXACT_RUN), end))
            nodes = np.arange(min(stop - start, _EXACT_RUN), dtype=float)
            if stop - start > _EXACT_RUN:  # Chebyshev's points, moved apart onto the lattice
                spare = (stop - start - NODES) * (1 - np.cos(np.linspace(0, np.pi, NODES))) / 2
                nodes = np.rint(spare) + np.arange(NODES)
                below, above = nodes[NODES // 2 - 1 : NODES // 2 + 1]
                probes.append(start + above - 1 - (above - below) // 3)
            apart = (nodes[:, np.newaxis] - nodes) / (stop - start) + np.eye(nodes.size)
            sizes.append(start + nodes)
            factors.append(1 / apart.prod(axis=1))
        first_nodes = np.cumsum([0, *map(len, sizes)])
        self.panels = Panels(
            np.array(starts), first_nodes, np.concatenate(sizes), np.concatenate(factors)
        )
        self.count, self.span = int(first_nodes[-1]), end - least
        self._margins = 2 * np.concatenate([*sizes, probes]) + observed % 2
        self._probe_weights = self.weigh(
            self._margins[np.newaxis, self.count :].astype(np.int64), np.arange(len(probes))
        )

    def weigh(self, margins: Ints, columns: Ints) -> Floats:
        """Return the weight that the ballots of each column put on each node."""
        weights = np.zeros((columns.size, self.count))

        def add(start: int, stop: int) -> None:
            shared_law.weigh_nodes(start, stop, margins, columns, self.panels, weights)

        blocks.share_out(add, len(margins), 5.0 * columns.size, 1)
        return weights

    def _evaluate(self, beta: Floats) -> tuple[Floats, Floats]:
        """Return `Score`'s fields as (3, β, nodes), NaN if a probe is missed, and their sizes."""
        n, k = np.array([[self._population], [self._observed]])
        args = beta.repeat(self._margins.size), n, k, np.tile(self._margins, beta.size)
        each = blocks.fill(score.scores, *args, workers=1)
        values = np.array(each).reshape(len(each), beta.size, -1)
        nodes, probes = values[..., : self.count], values[..., self.count :]
        sizes = abs(nodes).max(axis=2, keepdims=True) + 1e-300
        # A log probability's error is absolute.
        sizes[0] = 1 + abs(nodes[0]).min(axis=1, keepdims=True)
        allowed = self._tolerance * sizes
        is_frozen = beta < -self._population
        allowed[1:, is_frozen] = _FROZEN_ROUNDING * sizes[1:, is_frozen]
        with np.errstate(invalid="ignore"):
            is_missed = (abs(nodes @ self._probe_weights.T - probes) > allowed).any(axis=(0, 2))
        return np.where(is_missed[:, np.newaxis], np.nan, nodes), sizes

    def at(self, beta: Floats) -> Floats:
        return self._evaluate(beta)[0]

    def series(self, key: int, bits: int) -> Floats:
        """Return (3, nodes, terms) for a piece of β; NaN where the series does not die out."""
        if (key, bits) not in self._series:
            values, sizes = self._evaluate(interpolation.piece_points(key, 1.0, self.gap, bits))
            unit = sizes.max(axis=1, keepdims=True)
            rows = (values / unit).transpose(0, 2, 1).reshape(-1, values.shape[1])
            series = interpolation.fit_piece(rows, self._tolerance)
            self._series[key, bits] = series.reshape(len(values), self.count, -1) * unit
        return self._series[key, bits]


_nodes_for = lru_cache(maxsize=8)(_Nodes)


def _nodes_over(sizes: Ints, population: float, observed: float) -> _Nodes:
    """Return nodes for some values of |Σ|. Their range is rounded, so that like samples share."""
    least, most = int(sizes.min()) >> 1, int(sizes.max()) >> 1
    unit = 1 << max((most - least).bit_length() - 2, 0)
    end = min(most - most % unit + unit, int(observed) // 2 + 1)
    return _nodes_for(population, observed, least - least % unit, end)


def _weighed_nodes(ballots: Ballots) -> tuple[_Nodes, Floats]:
    """Return nodes for all the ballots, and the weight that each group puts on each."""
    law = ballots.population.item(0), ballots.observed.item(0)
    margins = ballots.sample._rows.margins
    if isinstance(ballots, Histograms):
        is_drawn = ballots.counts.any(axis=0)
        sizes = margins[is_drawn].reshape(1, -1)
        nodes = _nodes_over(sizes, *law)
        return nodes, ballots.counts[:, is_drawn] @ nodes.weigh(sizes, np.arange(sizes.size))
    used = margins if margins.shape[1] == ballots.columns.size else margins[:, ballots.columns]
    nodes = _nodes_over(abs(used), *law)
    return nodes, nodes.weigh(margins, ballots.columns)


class SharedSums(DirectSums):
    """For many groups or ballots with one K and N: the nodes' law is tabulated once.

    Whatever the tables cannot give to their tolerance is evaluated directly.
    """

    def __init__(self, ballots: Ballots) -> None:
        super().__init__(ballots)
        self._nodes, self._weights = _weighed_nodes(ballots)
        # Where a ballot says much, an octave of β would span too many digits of its probability.
        n, k, middle = ballots.population[:1], ballots.observed[:1], self.guess.size // 2
        typical = np.partition(self.guess, middle)[[middle]].clip(-n, 50)
        law = statistic.moments(typical, n, k)
        reach = (abs(typical - 1) + self._nodes.gap) * law.slope / np.sqrt(law.variance + 1e-300)
        self._bits = int(math.log2(max(reach.item() / _REACH, 1)))

    def _for_all(self, beta: Floats, groups: Ints | None = None) -> Floats:
        """Return (4, β, groups), where every group is asked at each β."""
        if groups is not None and 4 * groups.size > len(self._weights):
            return self._for_all(beta)[..., groups]  # which is quicker than copying their weights
        log_pmf, value, information = self._nodes.at(beta)
        weights = (self._weights if groups is None else self._weights[groups]).T
        is_ruled_out = log_pmf == -np.inf
        terms = np.vstack([np.where(is_ruled_out, 0.0, log_pmf), value, information, value**2])
        with np.errstate(invalid="ignore"):
            sums = (terms @ weights).reshape(len(BallotSums._fields), beta.size, -1)
        if is_ruled_out.any():
            sums[:, is_ruled_out @ abs(weights) > 0] = -np.inf
        return sums

    def _completed(self, sums: Floats, beta: Floats, groups: Ints) -> Floats:
        if (missing := np.isnan(sums).any(axis=0)).any():
            chosen = np.bincount(groups[missing], minlength=len(self._weights)) > 0
            direct = DirectSums(self._ballots.select(chosen))
            sums[:, missing] = direct.at(beta[missing], (chosen.cumsum() - 1)[groups[missing]])
        return sums

    def at(self, beta: Floats, groups: Ints) -> BallotSums:
        sums, nodes = np.full((len(BallotSums._fields), groups.size), np.nan), self._nodes
        keys, places = interpolation.pieces_of(beta, 1.0, nodes.gap, self._bits)
        order = np.argsort(keys, kind="stable")
        ends = np.flatnonzero(np.diff(keys[order])) + 1
        for asked in np.split(order, ends) if order.size else ():
            some, direct_cost = beta[asked], asked.size * min(self._ballots.count[0], nodes.span)
            if some.min() == some.max() and direct_cost >= nodes.count:
                sums[:, asked] = self._for_all(some[:1], groups[asked])[:, 0]
            # Below -N a summit is told from -inf by the last digits of its height.
            elif (
                some.min() > -self._ballots.population[0]
                and direct_cost >= _PIECE_COST * nodes.count
            ):
                series = nodes.series(keys[asked[0]], self._bits)
                args = places[asked], groups[asked], self._weights, series
                sums[:, asked] = blocks.fill(
                    shared_law.sum_nodes, *args, workers=self._ballots.workers
                )
            elif self._ballots.count[0] >= _MANY_BALLOTS:
                for i in asked:
                    sums[:, i] = self._for_all(beta[i : i + 1], groups[i : i + 1]).ravel()
        return BallotSums(*self._completed(sums, beta, groups))

    def on_grid(self, grid: Floats) -> BallotSums:
        sums = self._for_all(grid[:, 0].copy())
        groups = np.tile(np.arange(grid.shape[1]), len(grid))
        completed = self._completed(sums.reshape(len(sums), -1), grid.ravel(), groups)
        return BallotSums(*completed.reshape(sums.shape))


def sums_for(ballots: Ballots) -> DirectSums:
    totals = ballots.totals
    is_shared = (
        (ballots.columns.size >= _MANY_GROUPS or ballots.count[0] >= _MANY_BALLOTS)
        and totals.least_seen.min() == totals.most_seen.max()
        and totals.least_voters.min() == totals.most_voters.max()
        and (isinstance(ballots, Histograms) or totals.ballots.min() == ballots.sample.ballots)
    )
    return SharedSums(ballots) if is_shared else DirectSums(ballots)
