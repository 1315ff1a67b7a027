"""Council weights fitted to the ballots themselves, with no model."""

import dataclasses
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from scipy.special import ndtr, stdtrit

from cwfast._kernels.compile import Floats, Ints
from cwfast._support import checks
from cwfast._support.checks import Seed
from cwfast._support.records import Record
from cwfast.council import explanations
from cwfast.council.optimal import TIES
from cwfast.council.real_ballots import Products, scaled_margins
from cwfast.data.clusters import number_clusters
from cwfast.data.labels import by_label
from cwfast.data.sample import Labels, Sample, require_clear_sizes
from cwfast.estimation.ballots import require_sample
from cwfast.models import sampling

if TYPE_CHECKING:
    import pandas as pd

    from cwfast._support.report import Report

MOST_GROUPS = 200
_COLUMNS = ("weight", "low", "high", "share", "share_low", "share_high")
_FOLDS = 10
_BALLOTS_PER_GROUP = 3  # with fewer, fitted weights follow the noise
_RESAMPLES = 1000
_RESAMPLES_AT_A_TIME = 100  # which share one pass over the products of the bundles
_MOST_BUNDLES = 500  # more ballots or clusters are resampled in random bundles
_TINY_SHARE = 0.05  # of the population, below which a group may be left out
_MAX_LEFT_OUT_SHARE = 0.1  # of the population, in all such groups together
_MIN_ABSENCE_RATE = 0.05  # of such a group


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class EmpiricalWeights(Record):
    """The result of `empirical_weights`. Arrays have an entry per group, and NaN for no figure.

    Attributes
    ----------
    groups : tuple
    weight, low, high, share, share_low, share_high : numpy.ndarray
        The weights and their shares of the total, each with its interval.
    deficit, held_out_deficit : float
        The mean squared gap on the ballots that were fitted, and on ballots that were held out.
    rules : dict
        The held-out deficit of these weights, "empirical", and of the others at their best scale.
    ballots, incomplete : int
        The ballots that were used, and those left out because a weighted group cast no vote.
    note : str
        What was left out, why a figure is missing, and where a bias ranks a small group above a
        larger one.
    left_out : tuple
        The groups that never voted, or are tiny and often absent. Their figures are NaN.
    """

    groups: Labels
    weight: Floats
    low: Floats
    high: Floats
    share: Floats
    share_low: Floats
    share_high: Floats
    deficit: float
    held_out_deficit: float
    rules: dict[str, float]
    ballots: int
    incomplete: int
    note: str
    left_out: Labels = ()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.weight, dtype)

    @property
    def best_rule(self) -> str | None:
        """The rule with the least held-out deficit. In a tie it is the simplest."""
        least = min(self.rules.values(), default=0.0)
        return next(
            (rule for rule in reversed(self.rules) if self.rules[rule] <= least * (1 + 1e-9)), None
        )

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each group."""
        import pandas as pd

        return pd.DataFrame(
            {"group": list(self.groups)} | {name: getattr(self, name) for name in _COLUMNS}
        )

    def summary(self) -> "Report":
        """Return the weights and each rule's held-out deficit, as text or HTML."""
        import pandas as pd

        from cwfast._support.report import report

        if not self.rules:
            return report([f"There are no empirical weights. {self.note}"])
        return report(
            [
                f"Empirical weights, fitted to {self.ballots:,} ballots with no model. {self.note}",
                self.to_frame(),
                pd.DataFrame(
                    {"rule": list(self.rules), "held_out_deficit": list(self.rules.values())}
                ),
                f"On held-out ballots the {self.best_rule} weights do best.",
            ]
        )

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _per_group(values: Any, name: str, labels: Labels, groups: Ints) -> Floats:
    """Return the entries of ``groups``. Those of the others may be NaN."""
    array = checks.numbers(by_label(values, name, labels), name)
    if array.size != 1 and array.shape != (len(labels),):
        raise ValueError(f"{name} has shape {array.shape}, for {len(labels)} groups")
    return checks.finite(np.broadcast_to(array.ravel(), len(labels))[groups], name)


def _sizes(sample: Sample, population: Any, labels: Labels, groups: Ints) -> Floats:
    if population is not None:
        return checks.sizes(_per_group(population, "population", labels, groups), "population")
    if groups.size < len(labels):
        labels = tuple(labels[index] for index in groups)
        sample = sample.select(groups=labels)
    require_clear_sizes(sample)
    _, seen, voters = np.broadcast_arrays(*sample._rows)
    voters = voters[seen.any(axis=1)]
    if (varied := np.ptp(voters, axis=0) > 0).any():
        raise ValueError(
            f"N varied by ballot in group {labels[varied.argmax()]!r}; pass population="
        )
    return voters[0].astype(float)


def _get_min_ballots(group_count: int) -> int:
    return max(_BALLOTS_PER_GROUP * group_count, _FOLDS)


def _select_groups(is_absent: NDArray[np.bool_], sizes: Floats) -> NDArray[np.bool_]:
    """Tell which groups to keep, given ``is_absent`` of shape (ballots, groups).

    Tiny groups are left out, most absences per member first, until the complete ballots are enough
    for a fit and at least half of the most that this can give. All are kept if no fit comes of
    that.
    """
    shares, rates = sizes / sizes.sum(), is_absent[~is_absent.all(axis=1)].mean(axis=0)
    candidates = np.flatnonzero((shares < _TINY_SHARE) & (rates >= _MIN_ABSENCE_RATE))
    candidates = candidates[np.argsort(-rates[candidates] / shares[candidates], kind="stable")]
    candidates = candidates[shares[candidates].cumsum() <= _MAX_LEFT_OUT_SHARE]
    # A ballot is complete once the last candidate that missed it has been left out.
    rank = np.full(sizes.size, candidates.size + 1)
    rank[candidates] = np.arange(1, candidates.size + 1)
    last_ranks = np.broadcast_to(rank, is_absent.shape).max(axis=1, where=is_absent, initial=0)
    complete = np.bincount(last_ranks, minlength=candidates.size + 2).cumsum()[:-1]
    required = [_get_min_ballots(sizes.size - count) for count in range(complete.size)]
    return rank > np.argmax(complete >= np.maximum(required, complete[-1] / 2))


def _why_not(groups: int, ballots: int, units: int) -> str:
    if groups > MOST_GROUPS:
        return f"They are fitted for at most {MOST_GROUPS} groups, and there are {groups:,}."
    if ballots < (least := _get_min_ballots(groups)):
        return (
            f"There are too few ballots on which every group voted: {ballots:,}, "
            f"and {groups} groups need {least}."
        )
    return f"There are too few clusters: {units}, and it takes {_FOLDS}." * (units < _FOLDS)


def _bundles(margins: Floats, units: Ints, ties: str, rng: np.random.Generator) -> Products:
    """Return the products of each ballot or cluster, in random order."""
    bundle = rng.permutation(units.max() + 1)[units] % _MOST_BUNDLES
    order = np.argsort(bundle.astype(np.int16), kind="stable")  # by radix, in linear time
    parts = np.split(margins[order], np.flatnonzero(np.diff(bundle[order])) + 1)
    return Products(*map(np.array, zip(*(Products.of(part, ties) for part in parts), strict=True)))


def _held_out(bundles: Products, own: Floats, others: Mapping[str, Floats]) -> dict[str, float]:
    gaps, fold = np.zeros(1 + len(others)), np.arange(len(bundles.ballots)) % _FOLDS
    for k in range(_FOLDS):
        training, held = (bundles.total(chosen.astype(float)) for chosen in (fold != k, fold == k))
        rules = training.least_squares(own), *map(training.best_scale, others.values())
        gaps += [held.squared_gaps(weights) for weights in rules]
    return dict(zip(["empirical", *others], (gaps / bundles.ballots.sum()).tolist(), strict=True))


def _intervals(bundles: Products, own: Floats, level: float, rng: np.random.Generator) -> Floats:
    """Return the ends for the weights and for their shares, as (ends, 2, groups)."""
    count, ballots = len(bundles.ballots), bundles.ballots.sum()
    times = rng.multinomial(count, np.full(count, 1 / count), _RESAMPLES).astype(float)
    weights = np.array(
        [
            Products(*each).least_squares(own)
            for some in np.array_split(times, _RESAMPLES // _RESAMPLES_AT_A_TIME)
            for each in zip(*bundles.total(some), strict=True)
        ]
    )
    # Plain percentiles are too narrow for few units. Widen them as Student's t widens z.
    tail = ndtr(
        stdtrit(count - 1, (1 - level) / 2)
        * math.sqrt(count / (count - 1) * ballots / (ballots - own.size))
    )
    return np.quantile([weights, _shares(weights)], [tail, 1 - tail], axis=1)


def _shares(weights: Floats) -> Floats:
    return weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-300)


def empirical_weights(
    sample: Sample,
    population: ArrayLike | Mapping[Any, int] | None = None,
    *,
    ties: str = "coin",
    level: float = 0.95,
    cluster: ArrayLike | None = None,
    rules: Mapping[str, ArrayLike] | None = None,
    rng: Seed = None,
) -> EmpiricalWeights:
    """Return the weights, none below 0, with the least deficit on a sample's own ballots.

    They assume no model, and no independence of the groups. Groups that never voted are left out
    and named, and so are tiny ones whose absences would cost most of the ballots. Only the ballots
    on which all other groups voted can be used, and the rest are counted. It takes up to 200
    groups, and needs three such ballots for each, ten in all, and ten clusters if there are any.

    Parameters
    ----------
    sample : Sample
    population : array_like or mapping, optional
        The sizes that the margins are scaled to. They are needed where N varied by ballot.
    ties : {"coin", "no"}, optional
        How the delegate of a tied group votes.
    level : float, optional
        Of the bootstrap intervals.
    cluster : array_like, optional
        A label for each ballot; by default the sample's. A cluster is resampled and held out whole.
    rules : mapping, optional
        Other weights by name, to compare beside equal, square-root and proportional ones.
    rng : optional
        For the folds and the bootstrap. The weights do not depend on it.

    Examples
    --------
    >>> margins = cw.CurieWeiss(3.0, [100, 300]).sample_margins(200, rng=1)
    >>> cw.empirical_weights(cw.Sample.from_margins(margins, [100, 300]), rng=1).share.round(2)
    array([0.25, 0.75])
    """
    require_sample(sample)
    labels = sample.groups or ("all",)
    level = checks.level(level)
    randomness = sampling.generator(rng)
    ties = checks.choice(ties, "ties", TIES)
    is_absent = np.broadcast_to(sample._rows.observed == 0, sample._rows.margins.shape)
    has_voted = ~is_absent.all(axis=0)
    groups = np.flatnonzero(has_voted)
    sizes = _sizes(sample, population, labels, groups)
    is_kept = _select_groups(is_absent[:, groups], sizes)
    notes = [explanations.describe_silent_groups(labels, has_voted)]
    if not is_kept.all():
        notes.append(
            f"Left out as tiny and often absent, with {sizes[~is_kept].sum() / sizes.sum():.1%} of "
            f"the population: {', '.join(str(labels[index]) for index in groups[~is_kept])}."
        )
    groups, sizes = groups[is_kept], sizes[is_kept]
    kept_labels = [labels[index] for index in groups]
    others = {
        name: _per_group(weights, f"the rule {name!r}", labels, groups)
        for name, weights in (rules or {}).items()
    }
    if taken := others.keys() & {"empirical", "proportional", "square root", "equal"}:
        raise ValueError(f"rules has the name {taken.pop()!r}, which is that of a usual rule")
    others |= {"proportional": sizes, "square root": np.sqrt(sizes), "equal": np.ones_like(sizes)}
    margins, complete = scaled_margins(sample, sizes, groups)
    clusters = number_clusters(sample, cluster)
    ballots, incomplete = len(margins), sample.ballots - len(margins)
    distinct = units = np.arange(ballots)
    if clusters is not None:
        distinct, units = np.unique(clusters[complete], return_inverse=True)
    notes += [f"Ballots that some group missed are left out ({incomplete:,})."] * bool(incomplete)

    ends, weight = np.full((2, 2, groups.size), np.nan), np.full(groups.size, np.nan)
    deficit, held_out = math.nan, dict[str, float]()
    if reason := _why_not(groups.size, ballots, distinct.size):
        notes.insert(0, reason)
    else:
        bundles, own = _bundles(margins, units, ties, randomness), abs(margins).mean(axis=0)
        everything = bundles.total(np.ones(len(bundles.ballots)))
        weight, held_out = everything.least_squares(own), _held_out(bundles, own, others)
        deficit = everything.squared_gaps(weight) / ballots
        ends = _intervals(bundles, own, level, randomness)
        if (free := everything.undetermined()).any():
            ends[..., free] = np.nan
            names = ", ".join(str(kept_labels[index]) for index in np.flatnonzero(free))
            notes.append(
                f"The delegates of {names} always agree, or follow from each other, so their "
                "weights are not unique and have no interval. "
                "These are the nearest to each one's mean |S|."
            )
        notes.append(explanations.explain_empirical_weights(kept_labels, sizes, weight, margins))
    (low, share_low), (high, share_high) = ends
    columns = np.full((6, len(labels)), np.nan)
    columns[:, groups] = weight, low, high, _shares(weight), share_low, share_high
    return EmpiricalWeights(
        labels,
        **dict(zip(_COLUMNS, columns, strict=True)),
        deficit=deficit,
        held_out_deficit=held_out.get("empirical", math.nan),
        rules=held_out,
        ballots=ballots,
        incomplete=incomplete,
        note=" ".join(filter(None, notes)),
        left_out=tuple(labels[index] for index in np.setdiff1d(range(len(labels)), groups)),
    )
