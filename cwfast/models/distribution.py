"""Probabilities and quantiles at many points, for any law of one margin.

Where the points of one law are crowded, they are read from a table along its lattice.
"""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cwfast._kernels.compile import Floats
from cwfast._kernels.law import lattice as kernels
from cwfast._support import checks

if TYPE_CHECKING:
    from cwfast.models.interface import MarginLaw

BELOW, ABOVE = range(2)
FAINT = 1e-280  # a sum of probabilities below this may have lost terms to underflow
_LONGEST_TABLE = 2**24
_SET_UP = 25e3  # nanoseconds for any table
_SCAN = 0.5  # nanoseconds a point, to find the least and the greatest


class Costs(NamedTuple):
    """A law's rough times in nanoseconds. They decide where a table pays."""

    entry: float  # of a table
    mass: float
    tail: float
    quantile: float


def _points(s: ArrayLike) -> NDArray[Any]:
    """Check margins. Those in an int64 array need no check, and a table reads them as they are."""
    return s if type(s) is np.ndarray and s.dtype == np.int64 else checks.reals(s, "s")


def _may_pay(law: "MarginLaw", points: NDArray[Any], each: float) -> bool:
    return points.size * each > 2 * _SET_UP and math.prod(law.shape) == 1


def _lattice(law: "MarginLaw", least: float, most: float, budget: float) -> Floats | None:
    """Return the margins that span a range, with one to spare at each end, unless too dear."""
    observed = np.asarray(law.observed).item()
    first, last = (
        math.floor((min(max(s, -observed), observed) + observed) / 2) for s in (least, most)
    )
    if _SET_UP + (last - first) * law._costs.entry > budget or last - first > _LONGEST_TABLE:
        return None
    return np.arange(2.0 * first - observed - 2, 2.0 * last - observed + 3, 2)


def _lattice_over(law: "MarginLaw", s: NDArray[Any], each: float, ends: float) -> Floats | None:
    """Span some margins, or the support if that costs less than finding and closing their range."""
    whole = _lattice(law, -math.inf, math.inf, min(_SET_UP + _SCAN * s.size + ends, each * s.size))
    return _lattice(law, s.min(), s.max(), each * s.size - ends) if whole is None else whole


def _read(law: "MarginLaw", table: Floats, first: float, s: NDArray[Any], exact: bool) -> Floats:
    out, bits = np.empty(s.size), s.ravel().view(np.int64)
    kernels.read_lattice(table, int(first), bits, s.dtype.kind == "f", exact, out)
    return out.reshape(np.broadcast_shapes(law.shape, s.shape))


def _tails(law: "MarginLaw", lattice: Floats, workers: int | None) -> tuple[Floats, list[float]]:
    """Accumulate each tail from its exact value at the end where it is least. Return those too."""
    most = np.asarray(law.observed).item()
    ends = [
        law._log_tail(np.array(s), side, workers).item() if -most <= s < most else -math.inf
        for side, s in ((BELOW, lattice[0]), (ABOVE, lattice[-1]))
    ]
    tails = np.empty((2, lattice.size))
    kernels.accumulate_tails(*map(math.exp, ends), law._table(lattice, False, workers), tails)
    return tails, ends


def log_tails_along(law: "MarginLaw", lattice: Floats, side: int, workers: int | None) -> Floats:
    """Return one side's log tails at consecutive margins."""
    tails, ends = _tails(law, lattice, workers)
    own, other = tails[side], tails[1 - side]
    with np.errstate(divide="ignore"):
        levels = np.log1p(-other, out=np.log(own), where=other < 0.5)
    if faint := np.count_nonzero(own < FAINT):  # at one end; there, sum the logarithms
        outwards = levels if side == BELOW else levels[::-1]
        margins = lattice[1:faint] if side == BELOW else lattice[lattice.size - faint + 1 :]
        terms = law._table(margins, True, workers) if margins.size else margins
        terms = np.append(ends[side], terms if side == BELOW else terms[::-1])
        np.logaddexp.accumulate(terms, out=outwards[:faint])
    return levels


def mass(law: "MarginLaw", s: ArrayLike, log: bool, workers: int | None) -> Any:
    points, lattice = _points(s), None
    if _may_pay(law, points, law._costs.mass):
        lattice = _lattice_over(law, points, law._costs.mass, 0.0)
    if lattice is None:
        levels = law._log_pmf(points.astype(float, copy=False), workers)
        return levels if log else np.exp(levels)
    table = law._table(lattice, log, workers)
    table[0] = -np.inf if log else 0.0  # this spare entry serves the points off the lattice
    return _read(law, table, lattice[0], points, True)


def tail(law: "MarginLaw", s: ArrayLike, side: int, log: bool, workers: int | None) -> Any:
    points, lattice = _points(s), None
    if _may_pay(law, points, each := law._costs.tail):
        lattice = _lattice_over(law, points, each, 2 * each)
    if lattice is None:
        levels = law._log_tail(points.astype(float, copy=False), side, workers)
        return levels if log else np.exp(levels)
    table = (
        log_tails_along(law, lattice, side, workers)
        if log
        else _tails(law, lattice, workers)[0][side]
    )
    return _read(law, table, lattice[0], points, False)


def quantile(law: "MarginLaw", q: ArrayLike, side: int, workers: int | None) -> Any:
    """``q`` is the chance on one ``side`` of the quantile."""
    chances, costs, lattice = checks.within(q, "q", 0.0, 1.0), law._costs, None
    if _may_pay(law, chances, costs.quantile) and (inner := _inner_range(chances))[0] > FAINT:
        budget, closing = costs.quantile * chances.size, 2 * (costs.quantile + costs.tail)
        lattice = _lattice(law, -math.inf, math.inf, min(_SET_UP + closing, budget))
        if lattice is None and budget > 2 * closing:
            ends = law._quantile(inner, side, workers)
            lattice = _lattice(law, ends.min(), ends.max(), budget - closing)
    if lattice is None:
        return law._quantile(chances, side, workers)
    tails, _ = _tails(law, lattice, workers)
    if error := law._table_error:  # eased, so that ppf(cdf(s)) is s whichever way the cdf was found
        tails *= [[1 + error], [1 - error]]
    flat, out = chances.ravel(), np.empty(chances.size)
    if kernels.search_lattice(*tails, int(lattice[0]), flat, side == ABOVE, out):
        for special in (0.0, 0.5, 1.0):  # the ends of the support, or the middle of a flat trough
            if (chosen := flat == special).any():
                out[chosen] = law._quantile(np.array(special), side, workers).item()
    return out.reshape(np.broadcast_shapes(law.shape, chances.shape))


def _inner_range(q: Floats) -> Floats:
    """Return the least and the greatest of the chances that are neither 0 nor 1."""
    least, most = checks.extremes(q)
    if least == 0 or most == 1:
        least, most = checks.extremes(np.where((q > 0) & (q < 1), q, 0.5))
    return np.array([least, most])
