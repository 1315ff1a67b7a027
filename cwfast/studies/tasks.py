"""Assign a study's blocks to jobs. Small cells share one, which spares Python's time for each."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from cwfast.studies.design import Design, Function
from cwfast.studies.outcomes import Outcome
from cwfast.studies.schedule import Block, estimate_replicate_cost
from cwfast.studies.tabulated import TabulatedJob
from cwfast.studies.work import CellJob

# Costs are in draws, of about 2 ns.
_SETUP_COST = 2**16
_MIN_GROUP_COST = 2**22
_MAX_GROUP_COST = 2**25
_GROUP_COUNT = 32  # of a study that is short enough


class Job(Protocol):
    def run(self, blocks: Sequence[Block]) -> list[Outcome]: ...


class Task(NamedTuple):
    job: Job
    blocks: Sequence[Block]

    def run(self) -> list[Outcome]:
        return self.job.run(self.blocks)


def _group_cells(design: Design, max_cost: float) -> list[range]:
    """Return each cell's group: consecutive cells that one `TabulatedJob` can run, or it alone."""
    replicates = design.settings.replicates
    groups: list[range] = []
    cost, previous_kind = 0.0, None
    for stream in range(len(design.cells) + 1):
        kind, cell_cost = None, 0
        if stream < len(design.cells) and design.is_tabulated(stream):
            kind = design.is_subset(stream)
            cell_cost = _SETUP_COST + replicates * estimate_replicate_cost(design, stream)
        size = stream - len(groups)
        cost += cell_cost
        if kind is None or kind != previous_kind or cost > max_cost:
            groups += [range(len(groups), stream)] * size
            cost = cell_cost
        previous_kind = kind
    return groups


def list_tasks(
    design: Design, functions: Mapping[int, Function], blocks: Iterable[Block]
) -> Iterator[Task]:
    """Yield the tasks that run ``blocks`` in order. Their jobs depend on the design alone."""
    first_cost = design.settings.replicates * design.cells[0].ballots + _SETUP_COST
    max_cost = first_cost * len(design.cells) / _GROUP_COUNT
    groups = _group_cells(design, min(max(max_cost, _MIN_GROUP_COST), _MAX_GROUP_COST))
    for streams, group_blocks in itertools.groupby(blocks, lambda block: groups[block.stream]):
        job: Job
        if design.is_tabulated(streams.start):
            job = TabulatedJob.from_design(design, streams)
        else:
            job = CellJob.of(design, streams.start, functions)
        if len(streams) > 1:
            yield Task(job, list(group_blocks))
        else:
            yield from (Task(job, [block]) for block in group_blocks)
