"""The samples of one cell. Each replicate's is the same, however it is asked for."""

import math

import numpy as np
from numpy.typing import NDArray

from cwfast._kernels.compile import Floats, Words
from cwfast._support import blocks, checks
from cwfast.data.sample import Sample
from cwfast.estimation.ballots import Ballots
from cwfast.estimation.histograms import Histograms
from cwfast.models.interface import Model
from cwfast.models.repeated_samples import (
    draw_histograms,
    draw_samples,
    has_sample_plan,
    plan_one_model,
)
from cwfast.models.sampling import arrange_votes
from cwfast.studies.schedule import Batches

_MARGINS, _VOTES, _FUNCTION = range(3)  # what a generator is for
_VOTES_AT_A_TIME = 2**20  # as fixed as the streams
_BYTES_PER_MARGIN = 64  # with the copies that fitting it takes


class CellDraws:
    def __init__(self, model: Model, ballots: int, key: Words, stream: int) -> None:
        self.model, self.ballots, self.key, self.stream = model, ballots, key, stream
        self.batches = Batches.of(ballots, sum(model.shape))
        self.plan = plan_one_model(model, ballots) if has_sample_plan(model) else None

    def _generator(self, purpose: int, first: int) -> np.random.Generator:
        name = np.random.SeedSequence(
            self.key.view(np.uint32), spawn_key=(self.stream, purpose, first)
        )
        return np.random.Generator(np.random.SFC64(name))

    def function_generator(self, replicates: range) -> np.random.Generator:
        return self._generator(_FUNCTION, replicates.start)

    def _whole_batch(self, batch: range) -> Floats:
        generator, shape = self._generator(_MARGINS, batch.start), (len(batch), self.ballots)
        if self.plan is None:
            margins = self.model.sample_margins(math.prod(shape), rng=generator, workers=1)
            return margins.reshape(*shape, *self.model.shape)
        # A histogram's ballots, in a random order and with random signs, are independent draws.
        sizes = draw_samples(self.plan, self.key, self.stream, batch.start, len(batch))
        generator.permuted(sizes, axis=1, out=sizes)
        return sizes * (2 * generator.integers(2, size=shape, dtype=np.int8) - 1) + 0.0  # never -0

    def _require_room(self, replicates: range) -> None:
        count = len(replicates) * self.ballots * math.prod(self.model.shape)
        checks.fits_in_memory(_BYTES_PER_MARGIN * count, f"holding {count:,} margins")

    def margins(self, replicates: range) -> Floats:
        """Return (replicates, ballots[, groups])."""
        self._require_room(replicates)
        if self.plan is not None and not len(self.plan.margins):
            return draw_samples(self.plan, self.key, self.stream, replicates.start, len(replicates))
        parts = []
        for part in self.batches.within(replicates.start, replicates.stop):
            whole = self.batches.around(part.start)
            parts.append(
                self._whole_batch(whole)[part.start - whole.start : part.stop - whole.start]
            )
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def sample(self, margins: Floats) -> Sample:
        """Return the ballots with a group for each replicate, or for each of its groups in turn."""
        blocks.stop_if_cancelled()
        columns = np.moveaxis(margins, 1, 0).astype(np.int64, order="C").reshape(self.ballots, -1)
        blocks.stop_if_cancelled()
        population, observed = (
            np.tile(sizes, len(margins)) if self.model.shape else sizes
            for sizes in (self.model.population, self.model.observed)
        )
        return Sample.from_margins(columns, population, observed=observed)

    def for_fitting(self, replicates: range, *, signed: bool) -> Ballots:
        """Return the groups of `sample`. Unless they are ``signed``, signs and order may go."""
        plan, model = self.plan, self.model
        if signed or plan is None or not len(plan.margins) or model.observed < 2:
            return Ballots.of(self.sample(self.margins(replicates)), 1)
        self._require_room(replicates)  # a fit may yet have to list the ballots
        counts = draw_histograms(plan, self.key, self.stream, replicates.start, len(replicates))
        return Histograms.of_counts(plan.margins, counts, model.population, model.observed)

    @property
    def votes_per_replicate(self) -> int:
        return self.ballots * int(np.sum(self.model.observed, dtype=float))

    def votes(self, replicates: range) -> NDArray[np.int8]:
        """Arrange the votes of some replicates of one batch, in runs that the seed alone fixes."""
        each, batch = self.votes_per_replicate, self.batches.around(replicates.start)
        checks.fits_in_memory(each * len(replicates), f"{each * len(replicates):,} votes")
        step = max(_VOTES_AT_A_TIME // each, 1)
        start = replicates.start - (replicates.start - batch.start) % step
        runs = range(start, min(replicates.stop + (start - replicates.stop) % step, batch.stop))
        sizes = np.ravel(self.model.observed).astype(np.int64)
        margins = self.margins(runs).reshape(-1, sizes.size).astype(np.int64)
        votes = np.empty((len(margins), sizes.sum()), np.int8)
        for first in runs[::step]:
            rows = slice((first - start) * self.ballots, (first + step - start) * self.ballots)
            arrange_votes(margins[rows], sizes, self._generator(_VOTES, first), votes[rows], 1)
        return votes.reshape(len(runs), self.ballots, -1)[
            replicates.start - start : replicates.stop - start
        ]
