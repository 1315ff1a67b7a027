"""Run many cells whose methods depend on T alone, together and without storing a ballot.

This only accelerates `general`. It calls each kernel once for all the cells, so Python takes
little time for each.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.random.replicates import FIRST, OFFSET, PLAN, SIZE, SamplePlans, SampleTotals
from cwfast._kernels.random.streams import LANES
from cwfast._kernels.study.assessment import assess_segments, find_odds_ranges
from cwfast._kernels.study.tallies import TALLIES, merge_tallies
from cwfast._support.blocks import stop_if_cancelled
from cwfast.models.repeated_samples import estimate_sample_costs, fill_totals, plan_samples
from cwfast.studies.assessor import AssessorBuilder, CellArrays
from cwfast.studies.design import Design, Settings
from cwfast.studies.outcomes import Outcome
from cwfast.studies.schedule import Block

_MAX_SEGMENT_SIZE = 2**14
_DRAWS_PER_PASS = 2**24  # between two checks for cancellation
_REPLICATES_PER_PASS = 2**17


@dataclasses.dataclass(frozen=True)
class TabulatedJob:
    """All that a worker needs to know to apply the methods of T in consecutive cells."""

    first_stream: int
    cells: CellArrays
    settings: Settings

    @classmethod
    def from_design(cls, design: Design, streams: range) -> "TabulatedJob":
        rows = []
        for stream in streams:
            cell, law = design.cells[stream], design.get_parameters(stream)
            target = design.get_targets(stream)[0]
            rows.append(
                (law.beta, law.population, law.field, law.observed, cell.ballots, target, cell.null)
            )
        cells = CellArrays(*np.array(rows, float).T.copy())
        return cls(streams.start, cells, design.settings)

    @cached_property
    def plans(self) -> SamplePlans:
        ballots = self.cells.ballots.astype(np.int64)
        return plan_samples(np.array(self.cells[:4]), ballots)

    @cached_property
    def builder(self) -> AssessorBuilder:
        return AssessorBuilder(self.cells, self.settings)

    @cached_property
    def sample_costs(self) -> Ints:
        return estimate_sample_costs(self.plans)

    @cached_property
    def _segment_sizes(self) -> Ints:
        sizes = np.clip(_DRAWS_PER_PASS // self.sample_costs, 1, _MAX_SEGMENT_SIZE)
        return np.where(sizes > LANES, sizes - sizes % LANES, sizes)

    def _split_blocks(self, blocks: Sequence[Block]) -> tuple[Ints, Ints]:
        """Return the segments of ``blocks``, and where each block's start, and then their count."""
        stream, first, size = np.array([*zip(*blocks, strict=True)])
        cell = stream - self.first_stream
        step = self._segment_sizes[cell]
        counts = -(-size // step)
        starts = np.append(0, counts.cumsum())
        segments = np.column_stack([cell, stream, first, size, step]).repeat(counts, axis=0)
        steps = segments[:, OFFSET]
        skipped = (np.arange(starts[-1]) - starts[:-1].repeat(counts)) * steps
        segments[:, FIRST] += skipped
        segments[:, SIZE] = sizes = np.minimum(segments[:, SIZE] - skipped, steps)
        segments[:, OFFSET] = sizes.cumsum() - sizes
        return segments, starts

    def _split_passes(self, segments: Ints) -> Iterator[slice]:
        """Yield runs of segments whose totals are held at one time."""
        shares = np.maximum(self.sample_costs / _DRAWS_PER_PASS, 1 / _REPLICATES_PER_PASS)
        loads = segments[:, SIZE] * shares[segments[:, PLAN]]
        starts = np.flatnonzero(np.diff(np.floor(loads.cumsum() - loads), prepend=-1)).tolist()
        return map(slice, starts, [*starts[1:], len(segments)])

    def _run_pass(self, segments: Ints, tallies: Floats) -> Floats:
        """Fill the segments' ``tallies``, and return their estimates if those are kept."""
        segments = segments.copy()
        segments[:, OFFSET] -= segments[0, OFFSET]
        replicate_count = int(segments[:, SIZE].sum())
        totals = SampleTotals(*np.empty((3, replicate_count)))
        fill_totals(self.plans, self.settings.key_words, segments, totals)
        odds_ranges = np.empty((len(segments), 4))
        find_odds_ranges(segments, totals, self.builder.least_excess, odds_ranges)
        assessor = self.builder.build_assessor(segments[:, PLAN], odds_ranges)
        estimates = np.empty((tallies.shape[1], replicate_count * self.settings.keep))
        assess_segments(segments, totals, assessor, estimates, tallies)
        return estimates

    def run(self, blocks: Sequence[Block]) -> list[Outcome]:
        """Return the outcomes of ascending ``blocks``, with a row for each method of T."""
        segments, starts = self._split_blocks(blocks)
        method_count = len(self.settings.get_mean_square_methods(self.cells.is_subset))
        tallies = np.zeros((len(segments), method_count, TALLIES))
        kept = []
        for rows in self._split_passes(segments):
            stop_if_cancelled()
            kept.append(self._run_pass(segments[rows], tallies[rows]))
        merge_tallies(tallies, starts)
        estimates = kept[0] if len(kept) == 1 else np.concatenate(kept, axis=1)
        offsets = segments[starts[:-1], OFFSET].tolist()
        return [
            Outcome(total, estimates[:, offset : offset + block.size])
            for total, offset, block in zip(tallies[starts[:-1]], offsets, blocks, strict=True)
        ]
