"""The optimal weights beside the usual rules, under the model and on real ballots."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.data.council_sums import add_votes
from cwfast._support import checks
from cwfast._support.checks import Seed
from cwfast._support.records import Record
from cwfast.council.explanations import explain_model_weights
from cwfast.council.optimal import NOT_UNIQUE, council_of
from cwfast.council.real_ballots import scaled_margins
from cwfast.data.sample import Sample
from cwfast.estimation.ballots import require_sample
from cwfast.estimation.dependence import dependence_of
from cwfast.models import sampling
from cwfast.models.interface import Model

if TYPE_CHECKING:
    import pandas as pd

    from cwfast._support.report import Report

RULES = ("optimal", "equal", "square root", "proportional")
_MARGINS_AT_A_TIME = 2**21
_LEAST_GROUPS_AT_A_TIME = 32


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Comparison(Record):
    """The result of `compare_weights`.

    Attributes
    ----------
    weights : dict
        Each rule's weights, at the scale that minimises its deficit.
    columns : dict
        The table of `to_frame`.
    correlation : float or None
        The mean correlation between two groups' margins, over the real ballots that both voted on.
    independent : bool or None
        False if the real ballots show that the groups are not independent, and None if they cannot
        tell.
    verdict : str
        That in words, with the most dependent pair of groups. It also says why an optimal weight
        is negative, and where a bias ranks a small group above a larger one.
    unique : bool
        False if other weights are as good as the optimal ones, which the verdict then says too.
    """

    weights: dict[str, Floats]
    columns: dict[str, Any]
    correlation: float | None = None
    independent: bool | None = None
    verdict: str = ""
    unique: bool = True

    def to_frame(self) -> "pd.DataFrame":
        """Return a row per rule.

        ``deficit`` is exact. ``contradiction`` is the simulated chance that the council decides
        against a popular majority. Real ballots add ``realised_deficit`` and
        ``realised_contradiction``.
        """
        import pandas as pd

        return pd.DataFrame(self.columns)

    def summary(self) -> "Report":
        """Return the table and the verdict, as text or HTML."""
        from cwfast._support.report import report

        return report([self.to_frame(), self.verdict])

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def compare_weights(
    model: Model,
    sample: Sample | None = None,
    *,
    ties: str = "coin",
    draws: int = 100_000,
    rng: Seed = None,
    workers: int | None = None,
) -> Comparison:
    """Compare the optimal weights with equal, square-root and proportional ones.

    Parameters
    ----------
    model : CurieWeiss, CoupledGroups or Mixture
        One council, of shape (groups,).
    sample : Sample, optional
        Real ballots of the same groups. The realised figures are of those on which every group
        voted, with each margin scaled to the model's population.
    ties : {"coin", "no"}, optional
        How a tie is settled, in a group and in the council.
    draws : int, optional
        The number of ballots to simulate.
    rng, workers : optional
        As in `CurieWeiss.sample_margins`.

    Examples
    --------
    >>> council = cw.CurieWeiss([0.5, 0.9, 1.2], [10**6, 10**5, 10**4])
    >>> cw.compare_weights(council, rng=1).to_frame().rule.tolist()
    ['optimal', 'equal', 'square root', 'proportional']
    """
    council, draws = council_of(model, ties, "compare_weights"), checks.count(draws, "draws")
    if len(model.shape) != 1:
        raise ValueError(f"model must be one council, of shape (groups,), got shape {model.shape}")
    sizes = model.population.astype(float)
    shapes = np.array([np.ones_like(sizes), np.sqrt(sizes), sizes])
    scales = council.best_scales(shapes)
    optimum, unique = council.optimum()
    weights = np.vstack([optimum, scales[:, np.newaxis] * shapes])

    randomness = sampling.generator(rng)
    chance = _simulate(model, weights, ties, draws, randomness, workers) / draws
    columns = {
        "rule": RULES,
        "deficit": council.deficit(weights),
        "contradiction": chance,
        "contradiction_se": np.sqrt(chance * (1 - chance) / draws),
    }
    by_rule = dict(zip(RULES, weights, strict=True))
    if sample is not None:
        _require_same_groups(sample, sizes)
    labels = None if sample is None else sample.groups
    explanation = explain_model_weights(model, optimum, ties, labels)
    remark = " ".join(filter(None, ["" if unique else NOT_UNIQUE, explanation]))
    if sample is None:
        return Comparison(by_rule, columns, verdict=remark, unique=unique)

    (real, _), dependence = scaled_margins(sample, sizes), dependence_of(sample)
    sentences = [remark]
    if model._independent() is not None:
        sentences.append(dependence.verdict)
        if dependence.independent is False:
            sentences.append("The weights are optimal only for independent groups.")
    if len(real):
        sums = np.zeros((1 + len(RULES), len(real)))
        _add_groups(np.sign(real).astype(np.int64, order="C"), weights, ties, randomness, sums)
        sums[0] = real.sum(axis=1)
        columns["realised_deficit"] = ((sums[0] - sums[1:]) ** 2).mean(axis=1)
        columns["realised_contradiction"] = _contradictions(sums, weights, ties) / len(real)
    if len(real) < sample.ballots:
        sentences.append(
            f"The realised figures need ballots on which every group voted: there are "
            f"{len(real):,} of {sample.ballots:,}."
        )
    verdict = " ".join(filter(None, sentences))
    return Comparison(
        by_rule, columns, dependence.mean_correlation, dependence.independent, verdict, unique
    )


def _add_groups(
    margins: Ints, weights: Floats, ties: str, rng: np.random.Generator, sums: Floats
) -> None:
    """Add to the rows of ``sums``: each ballot's popular margin, and its sum by each rule."""
    tosses = margins.size - np.count_nonzero(margins) if ties == "coin" else 0
    add_votes(margins, np.ascontiguousarray(weights), rng.integers(2, size=tosses), sums)


def _some_groups(law: Any, chosen: slice) -> Any:
    fields = {each.name: getattr(law, each.name) for each in dataclasses.fields(law) if each.init}
    return dataclasses.replace(
        law, **{name: value[chosen] for name, value in fields.items() if np.ndim(value)}
    )


def _simulate(
    model: Model,
    weights: Floats,
    ties: str,
    draws: int,
    rng: np.random.Generator,
    workers: int | None,
) -> Floats:
    """Count each rule's contradictions.

    Every call for margins plans its groups' samplers, so independent groups are drawn a few at a
    time, for many ballots.
    """
    law, (groups,) = model._independent(), model.shape
    width = max(_MARGINS_AT_A_TIME // draws, _LEAST_GROUPS_AT_A_TIME)
    parts = [(model, weights)]
    if law is not None and width < groups:
        slices = (slice(first, first + width) for first in range(0, groups, width))
        parts = [(_some_groups(law, some), weights[:, some]) for some in slices]
    step, against = max(_MARGINS_AT_A_TIME // parts[0][0].shape[0], 1), np.zeros(len(RULES))
    for first in range(0, draws, step):
        sums = np.zeros((1 + len(RULES), min(step, draws - first)))
        for part, own in parts:
            margins = part.sample_margins(sums.shape[1], rng=rng, dtype=np.int64, workers=workers)
            _add_groups(margins, own, ties, rng, sums)
        against += _contradictions(sums, weights, ties)
    return against


def _contradictions(sums: Floats, weights: Floats, ties: str) -> Floats:
    """Count, for each rule, the ballots on which the council goes against a popular majority."""
    wants_yes, wants_no, count = sums[0] > 0, sums[0] < 0, np.count_nonzero
    counts = []
    for council, rounding in zip(sums[1:], 1e-13 * abs(weights).sum(axis=1), strict=True):
        # With a tie settled as no, and then as yes. A coin gives the mean of the two.
        decisions = [council > rounding, *([council >= -rounding] if ties == "coin" else [])]
        wrong = [count(wants_yes & ~is_yes) + count(wants_no & is_yes) for is_yes in decisions]
        counts.append(sum(wrong) / len(wrong))
    return np.array(counts)


def _require_same_groups(sample: Sample, sizes: Floats) -> None:
    require_sample(sample)
    if (groups := sample._rows.margins.shape[1]) != sizes.size:
        raise ValueError(f"sample has {groups} groups, but the model has {sizes.size}")
