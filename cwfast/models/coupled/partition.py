"""Partition coupled groups into independent blocks, and choose the factors of each."""

from collections.abc import Iterator

import numpy as np

from cwfast._kernels.compile import Floats, Ints
from cwfast.models.coupled.block import LinkedGroups
from cwfast.models.coupled.factors import (
    MOST_FACTORS,
    Factors,
    aligned,
    balance_pair,
    factorise,
    split,
    split_by_loadings,
)

MAX_DENSE_GROUPS = 1000  # up to which J is formed from its factors, and searched for fewer


def _factorise_matrix(coupling: Floats, known: Factors | None) -> Iterator[tuple[Ints, Factors]]:
    for columns in split(coupling):
        matrix = coupling[np.ix_(columns, columns)] if columns.size < len(coupling) else coupling
        if np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal()):
            yield columns, Factors(matrix.diagonal(), np.empty((columns.size, 0)))
        else:
            yield columns, factorise(matrix, known.of(columns) if known else None)


def _split_factors(known: Factors) -> Iterator[tuple[Ints, Factors]]:
    for columns in split_by_loadings(known.loadings):
        factors = known.of(columns)
        if (np.count_nonzero(factors.loadings, axis=0) <= 1).all():
            yield columns, Factors(factors.diagonal, np.empty((columns.size, 0)))
        elif factors.rank <= 1 or (
            factors.rank <= MOST_FACTORS and columns.size > MAX_DENSE_GROUPS
        ):
            yield columns, aligned(factors)
        else:
            for indices, reduced in _factorise_matrix(factors.coupling, factors):
                yield columns[indices], reduced


def find_blocks(
    coupling: Floats | Factors, known: Factors | None, *per_group: Floats
) -> list[LinkedGroups]:
    """Return the blocks of J. ``per_group`` holds each group's N, h and K."""
    if isinstance(coupling, Factors):
        factorised = _split_factors(coupling)
    else:
        factorised = _factorise_matrix(coupling, known)
    blocks = []
    for columns, factors in factorised:
        if factors.rank > MOST_FACTORS:
            raise ValueError(
                f"the coupling of these {columns.size} groups needs {factors.rank} factors, and "
                f"the limit is {MOST_FACTORS}, which serves any {MOST_FACTORS + 1} groups; for "
                f"more, give at most {MOST_FACTORS} factors to CoupledGroups.from_factors"
            )
        is_whole = columns.size == len(per_group[0])
        values = per_group if is_whole else tuple(row[columns] for row in per_group)
        block = LinkedGroups(columns, factors, *values)
        if columns.size == 2 and not block.can_locate_modes():
            block = LinkedGroups(columns, balance_pair(factors.coupling, values[0]), *values)
        blocks.append(block)
    return blocks
