"""Rejection sampling of the latent z, where its grid has too many nodes to list."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cwfast._kernels.compile import Floats
from cwfast.models.coupled import search

_BOUND_MARGIN = 0.1  # added to each bound on the log density
_MIN_ACCEPTANCE_RATE = 0.3

LogDensity = Callable[[Floats], Floats]  # of points, as rows


class Envelope(NamedTuple):
    """A piecewise constant bound on a density. Each array has a row for each cell."""

    middles: Floats
    widths: Floats
    log_densities: Floats  # at the middles
    increases: Floats  # bounds on the increase of the log density within the cell, along each axis

    @property
    def log_bounds(self) -> Floats:
        return self.log_densities + self.increases.sum(axis=1) + _BOUND_MARGIN

    @property
    def relative_volumes(self) -> Floats:
        return (self.widths / self.widths[0]).prod(axis=1)

    def propose_points(
        self, log_density: LogDensity, proposal_count: int, rng: np.random.Generator
    ) -> tuple[Floats, NDArray[np.bool_]]:
        """Return ``proposal_count`` points, and which of them are accepted as draws."""
        log_bounds = self.log_bounds
        weights = np.exp(log_bounds - log_bounds.max()) * self.relative_volumes
        cell = rng.choice(len(weights), proposal_count, p=weights / weights.sum())
        offsets = rng.uniform(-0.5, 0.5, (proposal_count, self.middles.shape[1]))
        points = self.middles[cell] + self.widths[cell] * offsets
        return points, log_bounds[cell] - log_density(points) < rng.exponential(size=proposal_count)


def build_envelope(log_density: LogDensity, middles: Floats, widths: Floats) -> Envelope:
    """Bound the density on the cells with these ``middles`` and ``widths``."""
    cells = search.Cells(np.zeros(len(middles), np.int64), middles, widths)
    log_densities, axes = log_density(middles), np.arange(middles.shape[1])
    increases, _ = search.slopes(lambda _, z: log_density(z), cells, log_densities, axes)
    return Envelope(middles, np.broadcast_to(widths, middles.shape), log_densities, increases)


def refine_envelope(log_density: LogDensity, envelope: Envelope) -> Envelope:
    """Halve the cells whose bounds are loosest, until `_MIN_ACCEPTANCE_RATE` is reached."""
    while True:
        log_values = np.array([envelope.log_bounds, envelope.log_densities])
        bounds, masses = np.exp(log_values - log_values.max()) * envelope.relative_volumes
        if masses.sum() >= _MIN_ACCEPTANCE_RATE * bounds.sum():
            return envelope
        # While the acceptance rate is too low, the cell with the most excess is above this.
        is_split = bounds - masses >= masses.sum() / len(masses)
        search.require_size(len(bounds) + int(is_split.sum()), envelope.middles.shape[1])
        middles, widths, _, increases = (rows[is_split] for rows in envelope)
        is_halved = np.arange(widths.shape[1]) == increases.argmax(axis=1, keepdims=True)
        offsets = is_halved * widths / 4
        halves = build_envelope(
            log_density,
            np.concatenate([middles - offsets, middles + offsets]),
            np.tile(widths - 2 * offsets, (2, 1)),
        )
        envelope = Envelope._make(
            np.concatenate([rows[~is_split], new_rows])
            for rows, new_rows in zip(envelope, halves, strict=True)
        )
