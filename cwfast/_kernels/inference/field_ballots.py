"""The likelihood of β and the field, ballot by ballot: for unseen votes, or an N that varies."""

import math

from cwfast._kernels.compile import Floats, OutFloatRows, at, helper, put, range_kernel
from cwfast._kernels.law.centred import (
    Derivatives,
    Statistics,
    compare,
    place_both_signs,
    statistics,
)
from cwfast._kernels.law.nodes import Nodes, new_nodes
from cwfast._kernels.law.seen import Law, log_hypergeometric, make_law, unseen_well
from cwfast._kernels.law.well import Well, signed_log_weight


@helper
def _summarise(
    well: Well, population: float, centre: float, nodes: Nodes, spare: Nodes
) -> Statistics:
    count = place_both_signs(well, nodes, spare.weight)
    return statistics(well, population, centre, nodes, spare.weight, count)


@helper
def _see(
    law: Law, margin: float, centre: float, nodes: Nodes, spare: Nodes
) -> tuple[float, Statistics]:
    """Return a ballot's log probability, by the rule of `law.seen`, and what it says of S."""
    seen, chance = Statistics(margin, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0), 0.0
    if law.observed < law.population:
        well = unseen_well(law, margin)
        seen = _summarise(well, law.population, centre, nodes, spare)
        yes = 0.5 * (law.observed + well.sign * margin)
        chance = log_hypergeometric(yes, law.observed - yes, well.yes, well.no) + seen.log_mass
    return signed_log_weight(law.whole.well, law.terms, seen.anchor) + chance - law.log_mass, seen


@range_kernel(600, Derivatives)
def ballot_derivatives(
    start: int,
    stop: int,
    beta: Floats,
    field: Floats,
    lean: Floats,
    population: Floats,
    observed: Floats,
    margin: Floats,
    out: OutFloatRows,
) -> None:
    """The centre is ``lean``·N. Neighbours with one law share its sums."""
    nodes, spare = new_nodes(), new_nodes()
    i = start
    while i < stop:
        key = b, h, share, n = at(beta, i), at(field, i), at(lean, i), at(population, i)
        if math.isnan(b + h):  # it would equal no key, not even its own
            raise ValueError("beta and field must be numbers")
        law = make_law(b, n, h, n, nodes)
        whole = _summarise(law.whole.well, n, share * n, nodes, spare)
        while i < stop and key == (at(beta, i), at(field, i), at(lean, i), at(population, i)):
            part = Law(law.whole, law.terms, law.log_mass, n, h, at(observed, i))
            value, seen = _see(part, at(margin, i), share * n, nodes, spare)
            put(out, i, compare(value, seen, whole, n, share * n))
            i += 1
