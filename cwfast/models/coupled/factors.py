"""Write J as diag(b) + L Lᵀ with few columns in L. Each column multiplies the cost by about 30."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cwfast._kernels.compile import Floats, Ints

MOST_FACTORS = 3
_ROUNDING = 4 * np.finfo(float).eps


class Factors(NamedTuple):
    beta: Floats  # b
    loadings: Floats  # L, of shape (groups, factors)

    @property
    def rank(self) -> int:
        return self.loadings.shape[1]

    @property
    def coupling(self) -> Floats:
        return np.diag(self.beta) + self.loadings @ self.loadings.T

    @property
    def diagonal(self) -> Floats:
        return self.beta + (self.loadings**2).sum(axis=1)

    def has_eigenvalues_below(self, bound: float) -> bool:
        """Tell whether every eigenvalue of J is below ``bound``, without forming J."""
        if self.beta.max() >= bound:
            return False
        reduced = self.loadings.T / (bound - self.beta) @ self.loadings
        return bool((np.linalg.eigvalsh(reduced) < 1).all())

    def of(self, groups: Ints) -> "Factors":
        rows = self.loadings[groups]
        return Factors(self.beta[groups], rows[:, rows.any(axis=0)])


def with_diagonal(diagonal: Floats, loadings: Floats) -> Factors:
    return Factors(diagonal - (loadings**2).sum(axis=1), loadings)


def _lifted(matrix: Floats) -> Floats:
    """Return a root of a symmetric matrix less its least eigenvalue."""
    values, vectors = np.linalg.eigh(matrix)
    rises = values - values[0]
    kept = rises > _ROUNDING * math.sqrt(len(values)) * abs(values).max()
    return vectors[:, kept] * np.sqrt(rises[kept])


def _one_factor(between: Floats) -> Floats | None:
    """Return the column a with a_i·a_j off the diagonal, if there is one."""
    first = abs(between).max(axis=1).argmax()
    second, third = np.argsort(-abs(between[first]))[:2]
    product = between[first, second] * between[first, third]
    if not product * between[second, third] > 0:
        return None
    size = math.sqrt(product / between[second, third])
    column = between[first] / size
    column[first] = size
    error = abs(np.outer(column, column) - between)
    np.fill_diagonal(error, 0.0)
    fits = (error <= 4 * _ROUNDING * abs(between)).all()
    # A huge loading would cancel against b, and few groups have a better way.
    is_sound = size**2 <= 8 * abs(between).max() or len(between) > MOST_FACTORS + 1
    return column[:, np.newaxis] if fits and is_sound else None


def _of_pair(coupling: Floats) -> Factors:
    (first, link), (_, second) = coupling.tolist()
    size = math.sqrt(abs(link))
    loadings = [[size], [math.copysign(size, link)]] if link else [[], []]
    return Factors(np.array([first - size * size, second - size * size]), np.array(loadings))


def balance_pair(coupling: Floats, population: Floats) -> Factors:
    """Return the factor of two groups with a smaller loading on the larger group.

    With equal loadings, z is √|J_12| wide and |J_12|·N is the size of its log density. Unequal ones
    cost the smaller group's β no more digits than the rounding of J_12 does.
    """
    larger, link = population.argmax(), coupling[0, 1]
    balanced = abs(link) * math.sqrt(population.min() / population.max())
    loading = math.sqrt(min(max(balanced, 1 + abs(coupling[larger, larger])), abs(link)))
    loadings = np.full((2, 1), link / loading)
    loadings[larger] = loading
    return with_diagonal(coupling.diagonal(), loadings)


def _candidates(coupling: Floats) -> Iterator[Floats]:
    between = coupling - np.diag(coupling.diagonal())
    yield _lifted(between)  # the first, since its loadings are small where the couplings are
    if (column := _one_factor(between)) is not None:
        yield column
    if len(coupling) > MOST_FACTORS:
        yield _lifted(coupling)


def factorise(coupling: Floats, known: Factors | None = None) -> Factors:
    """Return the fewest factors that can be found, unless those ``known`` are as few."""
    if known and known.rank <= 1:
        return known
    if len(coupling) == 2:
        return _of_pair(coupling)
    best = known
    for loadings in _candidates(coupling):
        if best is None or loadings.shape[1] < best.rank:
            best = with_diagonal(coupling.diagonal(), loadings)
        if best.rank <= 1:
            break
    assert best is not None
    return aligned(best)


def aligned(factors: Factors) -> Factors:
    """Turn the factors so that a critical direction, along which z is wide, is the first axis."""
    if factors.rank < 2:
        return factors
    beta, loadings = factors
    return Factors(beta, loadings @ principal_axes(beta, loadings))


def principal_axes(beta: Floats, loadings: Floats) -> Floats:
    """Return the axes of the density of z near 0, the widest first."""
    variances = 1 / np.where(beta < 1, 1 - beta, 1.0)  # of S/√N given z; frozen groups count as 1
    return np.linalg.eigh(loadings.T * variances @ loadings)[1][:, ::-1]


def split(coupling: Floats) -> list[Ints]:
    """Return the sets of groups that are independent of each other. Lone groups make up one."""
    if np.count_nonzero(coupling) == coupling.size:
        return [np.arange(len(coupling))]
    linked = (coupling != 0) | np.eye(len(coupling), dtype=bool)
    label = np.arange(len(coupling))
    while (label != (least := np.where(linked, label, len(label)).min(axis=1))).any():
        label = least[least]
    return _group_by_label(np.where(linked.sum(axis=1) == 1, -1, label))


def split_by_loadings(loadings: Floats) -> list[Ints]:
    """Return the sets of `split` without forming J: groups that share a factor are linked."""
    is_shared = (loadings != 0) & (np.count_nonzero(loadings, axis=0) > 1)
    label = np.arange(len(loadings))
    for members in is_shared.T[is_shared.any(axis=0)]:
        label[np.isin(label, label[members])] = label[members].min()
    return _group_by_label(np.where(is_shared.any(axis=1), label, -1))


def _group_by_label(label: Ints) -> list[Ints]:
    return [np.flatnonzero(label == each) for each in np.unique(label)]
