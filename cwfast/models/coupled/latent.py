"""The density of the latent z, and the groups' laws at the nodes that stand for it.

The log density is of the size of N, and is needed to 1e-12. So it is measured from an *anchor* in
each well. An anchor also serves its mirror image, whose weight then differs only by the field.
"""

import math
from typing import NamedTuple

import numpy as np

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.law import latent_nodes, shifted
from cwfast._support import blocks
from cwfast.models.coupled.search import STEP, Cells, Found, search

_ANCHOR_REACH = 256  # steps; the error at a distance d is about 1e-16·d²
_ROUGH = -16  # as the order of a sum: good to about 1e-5, which is plenty for a search
_UNMIRRORED = np.ones(1)
_LOG_NORMAL = math.log(2 * math.pi) / 2


class Anchors(NamedTuple):
    """Each array has a row for each anchor of each model, as (models × anchors, ...)."""

    position: Floats
    level: Floats  # of the weight at the centre, relative to that of the model's first anchor


class Placed(NamedTuple):
    """Points, as seen from their anchors."""

    anchor: Ints
    sign: Floats  # -1 where the anchor serves the point's mirror image
    steps: Floats


class Laws(NamedTuple):
    """The groups given z, with a row for each point."""

    level: Floats  # the log density, but for a constant of each model
    figures: Floats  # (points, figures, groups), named in `shifted`
    log_units: Floats  # that constant, for each anchor


class LatentGrid(NamedTuple):
    """The mixture that stands for each model. If ``folded``, each node has a mirror image too."""

    nodes: Cells
    probability: Floats  # of a node and its image together
    figures: Floats  # as in `Laws`
    anchors: Anchors
    log_total: Floats  # of exp(level), for each model
    log_partition: Floats
    folded: bool
    evaluation_count: int  # of the search

    @property
    def is_fine(self) -> bool:
        """Whether the nodes serve any function of the votes, and not only the smooth ones."""
        return all(width == STEP for width in self.nodes.widths.tolist())


class Latent:
    """Models of one shape, with a row for each. A group may have no voters.

    ``groups`` holds their b, N and h, as (3, models, groups). ``pulls`` is L/√N, the field per
    unit of z, as (models, groups, factors).
    """

    def __init__(self, groups: Floats, pulls: Floats, workers: int | None = None) -> None:
        self.groups, self.pulls, self.workers = groups, np.ascontiguousarray(pulls), workers
        voters = groups[shifted.POPULATION]
        # The most that Lᵀ(S/√N), the mean of z given the votes, can be along each axis.
        reaches = voters[:, np.newaxis] @ abs(pulls)
        self.reach = reaches[0, 0] if len(pulls) == 1 else reaches.max(axis=(0, 1))
        # Whether a well can lie too far from 0 to be measured from there.
        self._is_far = math.hypot(*self.reach.tolist()) > _ANCHOR_REACH * STEP / 2
        # How unlikely a well must be to leave a variance as it is: it can add N² against N.
        self.depth = 30.0 + math.log(max(voters.item(voters.argmax()), 1.0))

    @classmethod
    def of(
        cls,
        beta: Floats,
        population: Floats,
        field: Floats,
        pulls: Floats,
        workers: int | None = None,
    ) -> "Latent":
        """Return a batch of one model."""
        return cls(np.array([beta, population, field])[:, np.newaxis], pulls[np.newaxis], workers)

    def _nearest(self, position: Floats, owner: Ints, points: Floats) -> tuple[Placed, Floats]:
        """Place points at the nearest of some anchors, and return their squared distances too."""
        placed = Placed(np.empty_like(owner), np.empty(len(owner)), np.empty(points.shape))
        distances, points = np.empty(len(owner)), np.ascontiguousarray(points)
        latent_nodes.nearest_bases(self.groups, position, owner, points, *placed, distances)
        return placed, distances

    def laws(self, anchors: Anchors, owner: Ints, points: Floats, order: int = 0) -> Laws:
        """Return the density at points, and the groups' moments up to an order."""
        if len(anchors.level) == len(self.pulls) and not np.count_nonzero(anchors.position):
            placed = Placed(owner, _UNMIRRORED, np.ascontiguousarray(points))
        else:
            placed, _ = self._nearest(anchors.position, owner, points)
        return self._laws(anchors, placed, order)

    def _laws(self, anchors: Anchors, placed: Placed, order: int = 0) -> Laws:
        count, figures = len(placed.anchor), shifted.SHIFT + order if order > 0 else 0
        log_units, level = np.zeros(len(anchors.level)), anchors.level[placed.anchor]
        out = np.zeros((count, figures, self.groups.shape[2]))
        are_close = order > 0 or not self._is_far  # moments are for nodes, which lie in wells
        arguments = self.groups, self.pulls, anchors.position, *placed, float(order), are_close
        blocks.run(
            shifted.shifted_laws, count, *arguments, log_units, level, out, workers=self.workers
        )
        return Laws(level, out, log_units)

    def log_pmfs(self, solution: LatentGrid, margins: Floats) -> Floats:
        """Return ln P(S) for ballots of the only model, with all of their votes seen.

        P(S) = p(S, z)/p(z | S) at any z, and z given S is normal. So take the nearest anchor.
        """
        (position, level), voters = solution.anchors, self.groups[shifted.POPULATION].max()
        means = np.minimum(np.maximum(margins, -voters), voters) @ self.pulls[0]
        placed, _ = self._nearest(position, np.zeros(len(margins), np.int64), means)
        levels = (level + (position.shape[1] * _LOG_NORMAL - solution.log_total))[placed.anchor]
        levels += np.einsum("pa,pa->p", placed.steps, placed.steps) / 2
        ballots = placed.anchor, placed.sign, np.ascontiguousarray(margins), levels
        arguments = self.groups, self.pulls, position, *ballots
        blocks.run(shifted.add_log_weights, len(margins), *arguments, workers=self.workers)
        return np.minimum(levels, 0.0)

    def _anchor_wells(self, found: Found) -> Anchors:
        """Anchor each model at its best seed, then at the best that is far from all anchors."""
        seeds, levels, positions = found.seeds, found.seed_levels, []
        far, starts = (_ANCHOR_REACH * max(found.nodes.widths)) ** 2, seeds.starts()
        while levels.max() > -np.inf:
            positions.append(seeds.middle[np.lexsort((-levels, seeds.owner))[starts]])
            _, distances = self._nearest(positions[-1], seeds.owner, seeds.middle)
            levels = np.where(distances > far, levels, -np.inf)
        first, each = Anchors(positions[0], np.zeros(len(starts))), len(positions)
        if each == 1:
            return first
        position = np.stack(positions, axis=1).reshape(len(starts) * each, -1)
        rows = np.arange(len(position))
        in_place = Placed(rows, _UNMIRRORED, np.zeros(position.shape))
        own = self._laws(Anchors(position, np.zeros(rows.size)), in_place)
        levels = (self.laws(first, rows // each, position).level - own.level).reshape(-1, each)
        return Anchors(position, (levels - levels[:, :1]).ravel())

    def select_anchors(self, found: Found) -> Anchors:
        """Return anchors from which the density is accurate in the cells that were ``found``."""
        return self._anchor_wells(found) if self._is_far else self._get_origin_anchors()

    def _get_origin_anchors(self) -> Anchors:
        models, _, factors = self.pulls.shape
        return Anchors(np.zeros((models, factors)), np.zeros(models))

    def solve(
        self,
        *,
        depth: float = 0.0,
        smooth: bool = True,
        may_fold: bool = True,
        order: int = 2,
        anchors: Anchors | None = None,
        max_evaluations: float = math.inf,
    ) -> LatentGrid:
        """Find each model's mixture, down to at least ``depth``, and on ``anchors`` if given."""
        models, groups, factors = self.pulls.shape
        folded = may_fold and factors > 0 and not np.count_nonzero(self.groups[shifted.FIELD])
        depth = max(depth, self.depth)
        rough = anchors or self._get_origin_anchors()

        def levels_at(owner: Ints, points: Floats) -> Floats:
            return self.laws(rough, owner, points, _ROUGH).level

        arguments = levels_at, models, self.reach, depth, groups
        found = search(*arguments, folded=folded, smooth=smooth, max_evaluations=max_evaluations)
        anchors = anchors or self.select_anchors(found)
        owner, points = found.nodes.owner.copy(), found.nodes.middle.copy()
        levels, figures, log_units = self.laws(anchors, owner, points, order)
        log_total, widths = np.empty(models), found.nodes.widths
        volume = math.prod(widths.tolist()) * (1.0 + folded)
        kept = latent_nodes.keep_likely(owner, points, levels, figures, depth, volume, log_total)
        nodes = Cells(owner[:kept], points[:kept], widths)
        log_z = log_units[:: len(log_units) // models] + (log_total - factors * _LOG_NORMAL)
        return LatentGrid(
            nodes,
            levels[:kept],
            figures[:kept],
            anchors,
            log_total,
            log_z,
            folded,
            found.evaluation_count,
        )
