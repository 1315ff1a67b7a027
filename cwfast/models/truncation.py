"""Check that the margins which a mean leaves out, as too improbable, do not change it."""

import sys

import numpy as np

from cwfast._kernels.compile import Floats
from cwfast.models.sums import (
    LEAST_LOG_PMF,
    LEAST_PMF,
    MIN_PROBED_LOG_PMF,
    LogPmf,
    Probes,
    Sum,
    Term,
    sum_table,
)

RELATIVE_TOLERANCE = 1e-12  # of the mean absolute value
_UNDERFLOW_THRESHOLD = 1e-300
_PROBE_COUNT = 64


def _try_magnitudes(term: Term, margins: Floats) -> Floats | None:
    """Return |``term``| at improbable ``margins``, or None if it raises there.

    The function need not be defined there. NaN counts as 0, and an overflow as the largest float.
    """
    magnitudes = np.empty(margins.size)
    try:
        with np.errstate(all="ignore"):
            magnitudes[:] = abs(term(margins))
    except (ArithmeticError, LookupError, ValueError):
        return None
    return np.minimum(np.fmax(magnitudes, 0.0), sys.float_info.max)


def estimate_maximum(term: Term, margins: Floats) -> float:
    """Return the largest |``term``| at ``margins``, or inf if it raises at one of them."""
    magnitudes = _try_magnitudes(term, margins)
    return np.inf if magnitudes is None else magnitudes.max()


def sum_and_probe_table(term: Term, pmf: Floats, margins: Floats, logpmf: LogPmf) -> Sum:
    """Return the mean of ``term`` from a table, with probes if the omitted terms could matter."""
    total, absolute_total = sum_table(term, pmf, margins)
    if pmf.min() <= LEAST_PMF:  # probe evenly, and on both sides of each cut-off
        is_summed = pmf > LEAST_PMF
        (edges,) = (is_summed[1:] != is_summed[:-1]).nonzero()
        evenly = np.arange(0, margins.size, margins.size // _PROBE_COUNT + 1)
        probed = margins[np.concatenate([evenly, edges, edges + 1])]
        bound = estimate_maximum(term, probed) * LEAST_PMF * margins.size
        if bound > RELATIVE_TOLERANCE * absolute_total:
            probed = np.unique(probed)
            probes = Probes(probed, np.maximum(logpmf(probed), MIN_PROBED_LOG_PMF))
            return Sum(total, absolute_total, probes)
    return Sum(total, absolute_total, None)


def check_truncation(term: Term, result: Sum) -> float:
    """Return the mean in ``result``, unless its probes show that the omitted terms matter."""
    if result.probes is None:
        return result.total
    margins, log_pmf = result.probes
    (indices,) = ((log_pmf <= LEAST_LOG_PMF) & (log_pmf > MIN_PROBED_LOG_PMF)).nonzero()
    indices, magnitudes = indices[np.argsort(-log_pmf[indices])], None
    while indices.size and (magnitudes := _try_magnitudes(term, margins[indices])) is None:
        indices = indices[: indices.size // 2]  # the function raised, so try the more probable half
    if magnitudes is None:
        return result.total
    # In two factors, since the probability itself may underflow.
    terms = magnitudes * LEAST_PMF * np.exp(log_pmf[indices] - LEAST_LOG_PMF)
    # A probe stands for the margins up to its neighbours, or as far as ln P changes by 1.
    after, before = np.minimum(indices + 1, margins.size - 1), np.maximum(indices - 1, 0)
    changes = np.maximum(abs(log_pmf[after] - log_pmf[before]), 2.0)
    omitted = terms @ np.maximum((margins[after] - margins[before]) / (2 * changes), 1.0)
    if omitted > max(RELATIVE_TOLERANCE * result.absolute_total, _UNDERFLOW_THRESHOLD):
        margin = margins[indices[terms.argmax()]]
        raise ValueError(
            "expect leaves out margins with a probability below 1e-304, but function is large "
            f"enough there to change the mean, as at margin {margin:.0f}; "
            "pass log=True, with a function that returns logarithms"
        )
    return result.total
