"""Sentences on missing and negative weights, and on a small group's rank above a large one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cwfast._kernels.compile import Floats, Ints
from cwfast._support.lists import join_names
from cwfast.data.sample import Sample
from cwfast.models.interface import Model

_MIN_BIAS = 0.25  # the mean margin, in standard deviations of the margin
_MIN_BIAS_Z = 3.5  # and in its standard errors, where it is estimated
_MAX_CANDIDATES = 100  # the heaviest groups that outweigh a larger one are examined
_READ_AS_COHESION = (
    "A fit without a field reads that as cohesion; field='constant' (--field constant on the "
    "command line) tells them apart."
)
_INTERCEPT = (
    "A delegate who mostly votes one way acts as the regression's intercept, so its weight carries "
    "the bias of the whole population and does not measure its group."
)
_DEPENDENT = (
    "Where groups depend on each other, a weight corrects for what the other delegates' votes "
    "already say."
)

# Each gives the groups' mean margins, their standard deviations, and the ballots behind them.
type GetMoments = Callable[[], tuple[Floats, Floats, Any]]


def describe_silent_groups(labels: Sequence[Any], has_voted: NDArray[np.bool_]) -> str:
    names = [labels[index] for index in np.flatnonzero(~has_voted).tolist()]
    return f"Left out, since they never voted: {join_names(names)}." if names else ""


def _find_outranking_groups(sizes: Floats, weights: Floats) -> Ints:
    """Return the groups that have more weight than some larger group, in linear memory."""
    order = np.argsort(sizes)
    minimum_from = np.append(np.fmin.accumulate(weights[order][::-1])[::-1], np.inf)
    is_outranking = weights[order] > minimum_from[sizes[order].searchsorted(sizes[order], "right")]
    return order[is_outranking]


def _describe_inversions(
    labels: Sequence[Any], sizes: Floats, weights: Floats, get_moments: GetMoments
) -> str:
    """Name groups that outweigh a larger one whose margin varies more, where either is biased."""
    if not (candidates := _find_outranking_groups(sizes, weights)).size:
        return ""
    mean, deviation, ballot_count = get_moments()
    is_biased = abs(mean) > deviation * np.maximum(_MIN_BIAS, _MIN_BIAS_Z / np.sqrt(ballot_count))
    if not is_biased.any():
        return ""
    pairs = []
    for small in candidates[np.argsort(-weights[candidates])[:_MAX_CANDIDATES]].tolist():
        is_outranked = (sizes > sizes[small]) & (weights < weights[small])
        is_outranked &= (deviation >= deviation[small]) & (is_biased | is_biased[small])
        if is_outranked.any():
            large = int(np.where(is_outranked, sizes, 0).argmax())
            biased = small if is_biased[small] else large
            side = "yes" if mean[biased] > 0 else "no"
            pairs.append(
                f"{labels[small]} above {labels[large]} ({labels[biased]} leans to {side})"
            )
    return f"A bias ranks a smaller group above a larger one: {join_names(pairs)}." * bool(pairs)


def _explain_weights(
    labels: Sequence[Any],
    sizes: Floats,
    weights: Floats,
    get_moments: GetMoments,
    bias_cause: str,
    negative_causes: Sequence[str] = (_INTERCEPT,),
) -> str:
    sentences = []
    if negative := [labels[index] for index in np.flatnonzero(weights < 0).tolist()]:
        sentences += [
            f"The weight of {join_names(negative)} is negative: the weights are the coefficients "
            "of a regression of the popular margin on the delegates' votes. empirical_weights "
            "keeps them at 0 or above.",
            *negative_causes,
        ]
    if inversions := _describe_inversions(labels, sizes, weights, get_moments):
        sentences += [inversions, bias_cause]
    return " ".join(dict.fromkeys(sentences))


def explain_estimated_weights(
    sample: Sample, sizes: Floats, weights: Floats, has_field: bool
) -> str:
    """Explain the weights of a fit of independent groups."""

    def get_moments() -> tuple[Floats, Floats, Floats]:
        margins, observed, _ = sample._rows
        shares = margins / np.maximum(observed, 1)
        count = np.maximum((observed > 0).mean(axis=0) * sample.ballots, 1)
        mean = shares.sum(axis=0) / count
        variance = np.einsum("bg,bg->g", shares, shares) / count - mean**2
        return sizes * mean, sizes * np.sqrt(variance.clip(0)), count

    cause = _INTERCEPT if has_field else _READ_AS_COHESION
    return _explain_weights(sample.groups or ("all",), sizes, weights, get_moments, cause)


def explain_empirical_weights(
    labels: Sequence[Any], sizes: Floats, weights: Floats, margins: Floats
) -> str:
    """Explain weights that were fitted to ``margins``, of shape (ballots, groups)."""

    def get_moments() -> tuple[Floats, Floats, int]:
        return margins.mean(axis=0), margins.std(axis=0), len(margins)

    return _explain_weights(labels, sizes, weights, get_moments, _INTERCEPT)


def explain_model_weights(
    model: Model, weights: Floats, ties: str, labels: Sequence[Any] | None
) -> str:
    """Explain the optimal ``weights`` of one council."""
    is_biased = not model.is_symmetric
    if not (is_biased or (weights < 0).any()):
        return ""
    causes = [_INTERCEPT] if is_biased or ties == "no" else []
    if model._independent() is None:
        causes.append(_DEPENDENT)
    return _explain_weights(
        labels or [f"group {index}" for index in range(weights.size)],
        model.population,
        weights,
        lambda: (model.mean(), model.std(), np.inf),
        _INTERCEPT,
        causes,
    )
