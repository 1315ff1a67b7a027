"""The probability of ballots under a random field, with its score and information."""

import math

import numpy as np

from cwfast._kernels.compile import Floats, OutFloatRows, OutFloats, at, helper, put, range_kernel
from cwfast._kernels.inference.field_integrand import (
    SUMS,
    Marginal,
    Task,
    add,
    apply_rule,
    clear,
    finish,
    in_field,
)
from cwfast._kernels.inference.field_panels import TOLERANCE, Space, new_space, sum_panels
from cwfast._kernels.law.centred import Statistics, compare, place_both_signs, reweigh, statistics
from cwfast._kernels.law.seen import log_hypergeometric
from cwfast._kernels.law.well import expand, find_well, signed_log_weight
from cwfast._kernels.numeric.elementary import HALF_LN_2PI, log

_PLACES, _PLAIN_WEIGHTS = np.polynomial.hermite_e.hermegauss(8)
_WEIGHTS = _PLAIN_WEIGHTS * np.exp(_PLACES**2 / 2)
_BELL_FROM = 2000.0  # voters. Fewer seldom give a bell, and their ballots share panels anyway
_KEPT = 4096  # margins of the whole group
STAIRCASE = -1 / 8  # below this β/N, a rising field moves the margin one step at a time


@helper
def _own_field(beta: float, n: float, k: float, margin: float) -> tuple[float, float]:
    """Return the field that gives a large group the ballot's mean vote, and its variance."""
    share = margin / (k + 1.0)
    gap = 1.0 - share * share
    stiffness = min(max(1.0 / gap - beta, 1e-30), 1e100)
    field = 0.5 * log((k + 1.0 + margin) / (k + 1.0 - margin)) - beta * share
    return field, stiffness * (1.0 / n + stiffness * gap * (1.0 / k - 1.0 / n))


@helper
def _sum_bell(task: Task, space: Space, sums: OutFloats) -> bool:
    """Use Hermite's rule if the integrand is a lone bell, and tell whether it is."""
    n, nodes, mirror = task.population, space.nodes, space.spare.weight
    own, variance = _own_field(task.beta, n, task.observed, task.margin)
    if not (task.beta > STAIRCASE * n and abs(own) < 1e100):
        return False
    z, is_whole = (own - task.field) * task.spread / (task.spread**2 + variance), task.observed == n
    for attempt in range(6):
        field = task.field + task.spread * z
        found = in_field(task, field, nodes, space.spare)
        curvature = 1.0 + task.spread**2 * found.margin_information
        step = (task.spread * found.margin_score - z) / curvature
        if attempt == 5 or not curvature > 0.0:
            return False
        if step * step * curvature < 0.01:
            break
        z += step
    scale = 1.0 / math.sqrt(curvature)
    has_corner = task.beta >= 1.0 - 30.0 / math.sqrt(n)
    is_clear_of_corner = abs(field) > 10.0 * task.spread * scale or not has_corner
    # With unseen votes, a ballot that is unlikely here may be far likelier in a distant field.
    is_alone = found.margin_information > 8.0 if is_whole else found.value - 0.5 * z * z > -25.0
    if not (is_clear_of_corner and is_alone):
        return False
    if is_whole:  # tilt one set of nodes, so that the field is rounded only once
        well = find_well(task.beta, n, field, 0.0, 0.0)
        count, tilted = place_both_signs(well, nodes, mirror), 0.0
        weight = signed_log_weight(well, expand(well), task.margin)
        seen = Statistics(task.margin, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
        for i in range(len(_PLACES)):
            tilt = task.spread * (step + scale * _PLACES[i])
            reweigh(well, task.centre, 0.0, tilt - tilted, nodes, mirror, count)
            law, tilted = statistics(well, n, task.centre, nodes, mirror, count), tilt
            value = weight + tilt * (task.margin - law.anchor) - law.log_mass
            put(space.rows, i, compare(value, seen, law, n, task.centre))
    else:
        for i in range(len(_PLACES)):
            moved = field + task.spread * (step + scale * _PLACES[i])
            put(space.rows, i, in_field(task, moved, nodes, space.spare))
    rule = apply_rule(task, space.rows, _PLACES, _WEIGHTS, z + step, scale)
    if not abs(rule.rise) + abs(rule.stretch) < 10.0 * TOLERANCE * rule.terms[0]:
        return False
    add(sums, rule.level, rule.terms)
    return True


@helper
def _integrate(task: Task, lean: float, law: float, space: Space, sums: OutFloats) -> Marginal:
    clear(sums)
    may_be_bell = task.population >= _BELL_FROM or task.observed < task.population
    if not (may_be_bell and _sum_bell(task, space, sums)):
        sum_panels(task, law, space, sums)
    return finish(
        sums, -HALF_LN_2PI, task.centre / task.population - lean if task.moves_density else 0.0
    )


@helper
def _task(
    beta: float, field: float, spread: float, lean: float, n: float, k: float, margin: float
) -> Task:
    """Choose the form of the derivatives, by the most that a ballot can say about the field."""
    spans_two_wells = beta > 1.0 and abs(field) < 8.0 * spread
    information = n * n if spans_two_wells else k / (1.0 + max(-beta, 0.0) * k / n)
    moves_density = spread * spread * information > 0.01
    # Where both wells count, only a centre between them keeps the energy's variance small.
    own, variance = _own_field(beta, n, k, abs(margin))
    is_at_corner = beta > 1.0 and own < 12.0 * math.sqrt(variance)
    centre = (0.0 if is_at_corner else margin * (n / k)) if moves_density else lean * n
    return Task(beta, field, spread, n, k, margin, centre, moves_density)


@helper
def _has_few_outcomes(beta: float, n: float, k: float) -> bool:
    """Tell whether to sum over the unseen votes' margins outside the integral."""
    return k < n and (n <= 256.0 or n - k <= (1e5 if beta < STAIRCASE * n else 64.0))


def _cost(
    beta: Floats, field: Floats, spread: Floats, lean: Floats, n: Floats, k: Floats, *_: object
) -> float:
    has_many_steps = (beta < STAIRCASE * n) & (spread * n > -100.0 * beta)
    if (has_many_steps & (k < n)).any():
        return 1e9
    return 5e4 if (k < n - 64).any() else 4e3


@range_kernel(_cost, Marginal)
def marginals(
    start: int,
    stop: int,
    beta: Floats,
    field: Floats,
    spread: Floats,
    lean: Floats,
    population: Floats,
    observed: Floats,
    margin: Floats,
    out: OutFloatRows,
) -> None:
    """Derivatives in β hold field + ``lean``·β. Neighbours with one law share their work."""
    space, sums, mixed = new_space(), np.empty(SUMS), np.empty(SUMS)
    kept, kept_law = np.empty((len(out) + 1, _KEPT)), np.zeros(_KEPT)
    last, law = (math.nan, 0.0, 0.0, 0.0, 0.0), 0.0
    for i in range(start, stop):
        key = b, h, sd, share, n = (
            at(beta, i),
            at(field, i),
            at(spread, i),
            at(lean, i),
            at(population, i),
        )
        if math.isnan(b + h + sd):
            raise ValueError("beta, field and spread must be numbers")
        last, law = key, law + (key != last)
        k, s = at(observed, i), at(margin, i)
        if not _has_few_outcomes(b, n, k):
            put(out, i, _integrate(_task(b, h, sd, share, n, k, s), share, law, space, sums))
            continue
        clear(mixed)
        yes = 0.5 * (k + s)
        for more in range(int(n - k) + 1):
            j, total = int(yes + more) % _KEPT, 2.0 * (yes + more) - n
            if kept_law[j] != law or kept[-1, j] != total:
                put(
                    kept,
                    j,
                    _integrate(_task(b, h, sd, share, n, n, total), share, law, space, sums),
                )
                kept_law[j], kept[-1, j] = law, total
            if kept[0, j] > -math.inf:
                x, y, w = kept[1, j], kept[2, j], kept[3, j]
                terms = (
                    1.0, x, y, w, kept[4, j] - x * x, kept[5, j] - x * y, kept[6, j] - x * w,
                    kept[7, j] - y * y, kept[8, j] - y * w, kept[9, j] - w * w,
                )  # fmt: skip
                add(
                    mixed,
                    kept[0, j] + log_hypergeometric(yes, k - yes, float(more), n - k - more),
                    terms,
                )
        put(out, i, finish(mixed, 0.0, 0.0))
