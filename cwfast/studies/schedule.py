"""How a cell's replicates are cut up: into batches, which are fixed, and blocks of work."""

from collections.abc import Iterator
from typing import NamedTuple

from cwfast._kernels.random.streams import LANES
from cwfast.models.repeated_samples import DRAWS_PER_BINOMIAL
from cwfast.studies.design import Design

# These three are as fixed as the streams: they decide which draws a seed gives.
_MARGINS_PER_BATCH = 2**17  # few enough to stay in the processor's cache
_LONGEST_BATCH = 2**12
_FIRST_BATCH = 64  # short, since resuming runs it again to see that the functions are the same

_BLOCKS_PER_CELL = 64
_LEAST_DRAWS, _MOST_DRAWS = 2**22, 2**27  # in a block
_DRAWS_PER_ESTIMATE = 32  # the time of a tabulated one
_BUILT_IN_BATCHES = 16  # that the built-in methods take at a time
_MOST_BATCHES = 128  # in a block


class Block(NamedTuple):
    """Some replicates of one cell."""

    stream: int  # the cell's index
    first: int
    size: int

    @property
    def end(self) -> int:
        return self.first + self.size


def cut(first: int, end: int, step: int) -> Iterator[range]:
    """Cut a range at the multiples of a step."""
    for start in range(first - first % step, end, step):
        yield range(max(start, first), min(start + step, end))


class Batches(NamedTuple):
    """The runs of replicates that are drawn together, and that a user's function sees together."""

    size: int

    @classmethod
    def of(cls, ballots: int, groups: int) -> "Batches":
        most = max(_MARGINS_PER_BATCH // (ballots * max(groups, 1)), 1)
        return cls(min(1 << most.bit_length() - 1, _LONGEST_BATCH))

    @property
    def built_in_size(self) -> int:
        return _BUILT_IN_BATCHES * self.size if self.size > 1 else 1

    def around(self, replicate: int) -> range:
        """Return the whole batch that holds a replicate."""
        start, opening = replicate - replicate % self.size, min(_FIRST_BATCH, self.size)
        return (
            range(opening) if replicate < opening else range(max(start, opening), start + self.size)
        )

    def within(self, first: int, end: int) -> Iterator[range]:
        while first < end:
            yield range(first, first := min(self.around(first).stop, end))


def batches_of(design: Design, stream: int) -> Batches:
    return Batches.of(design.cells[stream].ballots, design.groups[stream])


def first_batch(design: Design, block: Block) -> Block:
    stop = batches_of(design, block.stream).around(block.first).stop
    return block._replace(size=min(stop, block.end) - block.first)


def estimate_replicate_cost(design: Design, stream: int) -> int:
    """Return the time of one replicate of a tabulated cell, in draws."""
    parameters, draws = design.get_parameters(stream), design.cells[stream].ballots
    if parameters.observed < 2**17 and not parameters.field:  # a histogram may be cheaper
        draws = min(draws, DRAWS_PER_BINOMIAL * parameters.observed)
    return draws + _DRAWS_PER_ESTIMATE * len(design.settings.methods)


def _block_size(design: Design, stream: int) -> int:
    """Make blocks long enough to be worth sending, and short enough to share out and to stop."""
    settings = design.settings
    if not design.is_tabulated(stream):
        batches, share = batches_of(design, stream), settings.replicates // _BLOCKS_PER_CELL
        least = batches.size if None in settings.built_in else batches.built_in_size
        return least * min(max(share // least, 1), _MOST_BATCHES * batches.size // least)
    work = estimate_replicate_cost(design, stream)
    size = max(
        min(max(work * settings.replicates // _BLOCKS_PER_CELL, _LEAST_DRAWS), _MOST_DRAWS) // work,
        1,
    )
    return size - size % LANES or size


def blocks_between(design: Design, stream: int, first: int, end: int) -> Iterator[Block]:
    """Cut some of a cell's replicates into blocks.

    A last batch that is cut short is a block by itself, so that a longer run can replace it.
    """
    if first >= end:
        return
    last = end
    if None in design.settings.built_in and end == design.settings.replicates:
        last = max(batches_of(design, stream).around(end).start, first)
    for part in cut(first, last, _block_size(design, stream)) if first < last else ():
        yield Block(stream, part.start, len(part))
    if last < end:
        yield Block(stream, last, end - last)
