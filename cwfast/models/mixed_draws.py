"""Exact draws from a mixture, with the plans of its components kept between calls."""

from functools import cached_property

import numpy as np

from cwfast._kernels.compile import Floats, Ints, Words
from cwfast._kernels.random import draws, listed, mixed
from cwfast._support import blocks
from cwfast.models import sampling
from cwfast.models.parameters import Parameters
from cwfast.models.small_groups import blended_table

_KEPT_BYTES = 2**27
_LISTED_FROM_ANY, _MOST_LISTED = 1024, 2**20  # voters; as fixed as the streams
_NEVER = 2.0**-64
_NONE = np.empty(0, np.int64)


def is_listed(laws: Parameters, ballots: int) -> bool:
    """Tell whether a group's draws repay adding its components up into one table."""
    most = min(max(ballots, _LISTED_FROM_ANY), _MOST_LISTED)
    return not laws.is_subset and bool(laws.population.max() <= most)


class MixtureSampler:
    """Draws of ``components``, which has a row of groups for each of the ``probabilities``."""

    def __init__(self, components: Parameters, probabilities: Floats) -> None:
        self._components, self._probabilities = components, probabilities
        self._rows = [
            np.broadcast_to(array, components.shape).reshape(probabilities.size, -1)
            for array in components.arrays
        ]
        sizes = sampling.least_plan_bytes(self._rows[-1][0], components.is_subset)
        self._at_a_time = max(int(_KEPT_BYTES // sizes.sum()), 1)  # components
        self._kept: sampling.PackedPlans | None = None

    @cached_property
    def _choice(self) -> tuple[Floats, Ints]:
        cumulative = self._probabilities.cumsum()
        cumulative /= cumulative[-1]
        cells = max(4096, 2 ** cumulative.size.bit_length())
        return cumulative, cumulative.searchsorted(np.arange(cells) / cells)

    @cached_property
    def _listed(self) -> tuple[Words, Ints]:
        """One alias table for the whole law of one group, and the margins of its slots."""
        voters = self._rows[-1].item(0)
        margins, least = np.arange(-voters, voters + 1, 2), _NEVER / self._probabilities.size
        chances = blended_table(self._components, self._probabilities, margins, 1, least)
        (likely,) = (chances > _NEVER).nonzero()
        table = np.empty(2 ** (likely.size - 1).bit_length(), np.uint64)
        listed.plan_listed(chances[likely], table)
        return table, margins[likely].astype(np.int64)

    def _plans(self, components: Ints | slice, workers: int | None) -> sampling.PackedPlans:
        flat = [rows[components].ravel() for rows in self._rows]
        return sampling.build_packed_plans(flat, self._components.is_subset, 1, 0.0, workers)

    def _fill(
        self,
        plans: sampling.PackedPlans,
        chosen: Ints,
        out: Ints,
        rng: np.random.Generator,
        workers: int | None,
    ) -> None:
        pieces, key = -(-len(out) // mixed.BLOCK), sampling.new_key(rng)
        blocks.run(
            mixed.draw_mixed, pieces, key, chosen, *self._choice, *plans, out, workers=workers
        )

    def draw(self, out: Ints, rng: np.random.Generator, workers: int | None) -> None:
        """Fill margins of shape (ballots, groups)."""
        if not out.size:
            return
        if out.shape[1] == 1 and is_listed(self._components, len(out)):
            pieces, key = -(-len(out) // draws.BLOCK), sampling.new_key(rng)
            blocks.run(listed.draw_listed, pieces, key, *self._listed, out.ravel(), workers=workers)
            return
        if self._probabilities.size <= self._at_a_time:
            self._kept = self._kept or self._plans(slice(None), workers)
            self._fill(self._kept, _NONE, out, rng, workers)
            return
        # Too many to keep: plan only the components that come up, and shuffle their ballots.
        counts = rng.multinomial(len(out), self._probabilities)
        used, places, done = np.flatnonzero(counts), rng.permutation(len(out)), 0
        for batch in np.split(used, range(self._at_a_time, used.size, self._at_a_time)):
            chosen = np.repeat(np.arange(batch.size), counts[batch])
            margins = np.empty((chosen.size, out.shape[1]), np.int64)
            self._fill(self._plans(batch, workers), chosen, margins, rng, workers)
            out[places[done : done + chosen.size]] = margins
            done += chosen.size
