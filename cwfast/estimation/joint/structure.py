"""Which entries of the table are free, and how a vector of parameters gives them."""

from functools import cached_property

import numpy as np

from cwfast._kernels.compile import Floats
from cwfast.models.coupled.factors import Factors, aligned, factorise, with_diagonal
from cwfast.models.coupled.groups import MAX_COUPLING

_MOST_LINK = 100.0
_MOST_LOADING = 10.0  # squared, over the largest entry of J


def largest(vector: Floats) -> float:
    """Return the largest size of an entry. For a few of them, NumPy's maximum is the slower."""
    return max(map(abs, vector.tolist()))


class Structure:
    """The entries of J, or its diagonal and the loadings of ``factors``; and then the fields.

    Turning the loadings changes nothing. So factor a has none on the groups ``pivots[:a]``.

    Ballots in a well pin down each group's total field, which is linear in the table but not in the
    loadings. So a link J_ij carries ``carry[i, :, j]`` times itself into J_ii and h_i, to keep
    that total. The likelihood's narrow valley is then straight.
    """

    def __init__(
        self,
        groups: int,
        has_field: bool,
        factors: int | None,
        pivots: tuple[int, ...] = (0, 1),
        carry: Floats | None = None,
    ) -> None:
        self.groups, self.has_field, self.factors = groups, has_field, factors
        self.pivots = pivots
        self.carry = np.zeros((groups, 2, groups)) if carry is None else carry
        self._entries = [
            (i, j)
            for i in range(groups)
            for j in range(i, groups + has_field)
            if factors is None or j in (i, groups)
        ]
        self._free = np.ones((groups, factors or 0), bool)
        for factor in range(1, factors or 0):
            self._free[list(pivots[:factor]), factor] = False
        self.size = len(self._entries) + int(np.count_nonzero(self._free))

    @cached_property
    def _linear(self) -> Floats:
        slopes = np.zeros((len(self._entries), self.groups, self.groups + 1))
        for number, (i, j) in enumerate(self._entries):
            slopes[number, i, j] = 1.0
            if j < self.groups:
                slopes[number, j, i] = 1.0
        return slopes

    def _from_links(self, products: Floats) -> Floats:
        """Return the tables that have these entries off the diagonal, with what those carry."""
        tables, own = np.zeros((*products.shape[:-1], self.groups + 1)), range(self.groups)
        tables[..., :-1] = products * (1 - np.eye(self.groups))
        carried = np.einsum("iaj,...ij->a...i", self.carry, tables[..., :-1])
        tables[..., own, own], tables[..., -1] = carried
        return tables

    def vector(self, table: Floats, loadings: Floats) -> Floats:
        rest = table - self._from_links(loadings @ loadings.T)
        return np.append([rest[entry] for entry in self._entries], loadings[self._free])

    def loadings(self, vector: Floats) -> Floats:
        loadings = np.zeros(self._free.shape)
        loadings[self._free] = vector[len(self._entries) :]
        return loadings

    def table(self, vector: Floats) -> Floats:
        linear = self._linear.reshape(len(self._entries), -1)
        table = vector[: len(linear)].dot(linear).reshape(self.groups, -1)
        if self.factors:
            loadings = self.loadings(vector)
            table += self._from_links(loadings @ loadings.T)
        return table

    def is_astray(self, vector: Floats) -> bool:
        """Tell whether the parameters have grown past sense, where each step is also costly."""
        if largest(vector) < _MOST_LOADING**0.5 / 2:  # too small for either test
            return False
        table, squares = abs(self.table(vector)), (self.loadings(vector) ** 2).sum(axis=1)
        if squares.max() > _MOST_LOADING * max(table[:, :-1].max(), 2.0):
            return True
        return bool(table.max() > MAX_COUPLING or np.triu(table[:, :-1], 1).max() > _MOST_LINK)

    def factorised(self, vector: Floats, table: Floats) -> Factors:
        """Return the factors of a vector's coupling, given its table."""
        coupling = table[:, :-1]
        if self.factors is None:
            return factorise(coupling)
        return aligned(with_diagonal(coupling.diagonal(), self.loadings(vector)))

    def slopes(self, vector: Floats) -> Floats:
        """Return the derivative of the table in each parameter."""
        if not self.factors:
            return self._linear
        (group, factor), loadings = self._free.nonzero(), self.loadings(vector)
        slopes, each = np.zeros((group.size, self.groups, self.groups)), np.arange(group.size)
        slopes[each, group] = slopes[each, :, group] = loadings.T[factor]
        return np.concatenate([self._linear, self._from_links(slopes)])

    def bend(self, gradient: Floats) -> Floats:
        """Return the part of a Hessian that comes from the table's own second derivatives."""
        bend, first = np.zeros((self.size, self.size)), len(self._entries)
        if self.factors:
            group, factor = self._free.nonzero()
            own = np.array([gradient.diagonal(), gradient[:, -1]])
            links = gradient[:, :-1] + np.einsum("ai,iaj->ij", own, self.carry)
            pairs = (links + links.T)[np.ix_(group, group)]
            is_product = np.equal.outer(factor, factor) & np.not_equal.outer(group, group)
            bend[first:, first:] = pairs * is_product
        return bend
