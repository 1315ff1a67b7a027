"""Many independent samples from Curie-Weiss laws, each named by its stream and its number."""

from typing import TypeGuard

import numpy as np

from cwfast._kernels.compile import Floats, Ints, Words
from cwfast._kernels.random import replicates
from cwfast._kernels.random.draws import Layout
from cwfast._kernels.random.replicates import (
    BALLOTS,
    FIRST,
    HISTOGRAM_START,
    HISTOGRAM_STOP,
    OFFSET,
    PLAN,
    SIZE,
    STATE,
    SamplePlans,
    SampleTotals,
    Stretch,
    get_plan,
)
from cwfast._support import blocks
from cwfast.models.curie_weiss import CurieWeiss
from cwfast.models.interface import Model
from cwfast.models.sampling import build_packed_plans

MAX_BALLOTS = 10**9
DRAWS_PER_BINOMIAL = 16  # as fixed as the streams: it decides which draws a seed gives
_BALLOTS_PER_CALL = 2**24  # a multiple of the strands
_NO_COUNTS = np.empty((0, 0))


def _count_histogram_bins(plans: SamplePlans) -> Ints:
    """Return the number of margins in each plan's histogram; 0 if it draws ballot by ballot."""
    return plans.details[:, HISTOGRAM_STOP] - plans.details[:, HISTOGRAM_START]


def estimate_sample_costs(plans: SamplePlans) -> Ints:
    """Return the time that one replicate of each plan takes, in draws."""
    bins = _count_histogram_bins(plans)
    return np.where(bins, bins * DRAWS_PER_BINOMIAL, plans.details[:, BALLOTS])


def _plan_histogram(model: CurieWeiss, layout: Layout, tilt: float) -> tuple[Floats, Floats]:
    """Return the ``margins`` and ``chances`` of a `SamplePlan`."""
    pivot = layout.first + 2.0 * layout.peak
    margins = np.arange(layout.first, min(layout.first + 2 * layout.bins, model.observed + 1), 2.0)
    log_weights = model.logpmf(margins, workers=1) + tilt * (margins - pivot) * (margins + pivot)
    weights = np.exp(log_weights - log_weights.max()) * (1 + (margins > 0))
    order = np.argsort(abs(margins - pivot), kind="stable")  # so that the ballots run out early
    order = order[weights[order] > 0]
    return margins[order], weights[order] / weights[order][::-1].cumsum()[::-1]


def plan_samples(parameters: Floats, ballots: Ints, tilt: float = 0.0) -> SamplePlans:
    """Prepare samples of ``ballots`` from each column (β, N, h, K) of ``parameters``.

    Either all have K = N or none has. A subset's law, at zero field, may be tilted by exp(tilt·Σ²).
    """
    _, population, _, observed = parameters
    is_subset = bool(observed[0] < population[0])
    packed = build_packed_plans(list(parameters), is_subset, 2.0**62, tilt, 1)
    layout = Layout(*packed.details.T)
    has_histogram = ballots >= DRAWS_PER_BINOMIAL * layout.bins
    has_histogram &= (layout.width_bits == 0) & (layout.is_symmetric == 1)
    histograms = [np.empty((2, 0))]
    lengths = np.zeros(ballots.size, np.int64)
    for index in np.flatnonzero(has_histogram):
        model = CurieWeiss(*parameters[:3, index], observed=observed[index])
        histograms.append(np.array(_plan_histogram(model, Layout(*packed.details[index]), tilt)))
        lengths[index] = histograms[-1].shape[1]
    stops = lengths.cumsum()
    columns = packed.details, ballots, observed.astype(np.int64), packed.starts
    details = np.column_stack([*columns, stops - lengths, stops])
    return SamplePlans(details, packed.tables, packed.levels, *np.concatenate(histograms, axis=1))


def plan_one_model(model: CurieWeiss, ballots: int, tilt: float = 0.0) -> SamplePlans:
    parameters = np.array(model._parameters.arrays).reshape(4, 1)
    return plan_samples(parameters, np.array([ballots]), tilt)


def has_sample_plan(model: Model) -> TypeGuard[CurieWeiss]:
    """Tell whether `plan_samples` takes a model. Any other is drawn through `sample_margins`."""
    return isinstance(model, CurieWeiss) and not model.shape


def fill_totals(plans: SamplePlans, key: Words, segments: Ints, out: SampleTotals) -> None:
    """Draw the replicates of ``segments``, whose columns `replicates` names."""
    generators, sums = np.empty(STATE, np.uint64), np.empty(STATE)
    is_histogram = _count_histogram_bins(plans)[segments[:, PLAN]] > 0
    is_long = ~is_histogram & (plans.details[segments[:, PLAN], BALLOTS] > _BALLOTS_PER_CALL)
    if is_histogram.any():
        replicates.sum_histograms(key, plans, segments[is_histogram], _NO_COUNTS, out)
    if (short_segments := segments[~(is_histogram | is_long)]).size:
        stretch = Stretch(0, _BALLOTS_PER_CALL, generators, sums)
        replicates.sum_samples(key, plans, short_segments, stretch, out)
    for segment in segments[is_long]:
        single = segment[np.newaxis].copy()
        single[0, SIZE] = 1
        for _ in range(segment[SIZE]):
            for begin in range(0, plans.details[segment[PLAN], BALLOTS], _BALLOTS_PER_CALL):
                blocks.stop_if_cancelled()
                stretch = Stretch(begin, begin + _BALLOTS_PER_CALL, generators, sums)
                replicates.sum_samples(key, plans, single, stretch, out)
            single[0, [FIRST, OFFSET]] += 1


def _prepare_segment(stream: int, first: int, count: int) -> tuple[Ints, SampleTotals]:
    return np.array([[0, stream, first, count, 0]]), SampleTotals(*np.empty((3, count)))


def draw_totals(
    plans: SamplePlans, key: Words, stream: int, first: int, count: int
) -> SampleTotals:
    """Draw ``count`` replicates of the first plan, from the replicate ``first`` on."""
    segments, totals = _prepare_segment(stream, first, count)
    fill_totals(plans, key, segments, totals)
    return totals


def draw_histograms(plans: SamplePlans, key: Words, stream: int, first: int, count: int) -> Floats:
    """Return how many of each replicate's ballots have each of the only plan's margins."""
    counts = np.zeros((count, len(plans.margins)))
    segments, totals = _prepare_segment(stream, first, count)
    replicates.sum_histograms(key, plans, segments, counts, totals)
    return counts


def draw_samples(plans: SamplePlans, key: Words, stream: int, first: int, count: int) -> Floats:
    """Return the margins behind `draw_totals`, a row for each replicate of the only plan.

    Those of a histogram have neither their signs nor an order.
    """
    if not len(plans.margins):
        plan = get_plan(plans, 0)
        margins = np.empty((count, plan.ballots))
        replicates.keep_samples(key, stream, first, plan, margins)
        return margins
    counts = draw_histograms(plans, key, stream, first, count)
    return np.tile(plans.margins, count).repeat(counts.ravel().astype(np.int64)).reshape(count, -1)
