"""The council of groups that depend on each other, as a problem of least squares."""

import numpy as np

from cwfast._kernels.compile import Floats
from cwfast.council.delegates import Delegates, leaning
from cwfast.models.interface import Part

_ALWAYS = 1e-15  # delegates who disagree with a smaller chance are taken always to agree
_CLOSE = 0.99  # the mean product of two votes, above which their difference is summed by itself
_SINGULAR = 1e-11  # for any other rule that their votes always obey


class DependentCouncil:
    """The deficit as ``floor`` + |``target`` - ``design`` @ weights|².

    There is a row for each component of each part, one for each group's variation within the
    components, and one for the bias of the whole.
    """

    def __init__(self, parts: list[Part], ties: str) -> None:
        self.shape = (sum(part.columns.size for part in parts),)
        self._parts = [(part, leaning(part.sides, ties)) for part in parts]
        self._spread, slope, self._own = np.zeros((3, *self.shape))
        self._floor, targets, bias = 0.0, [], 0.0
        for part, groups in self._parts:
            chances, spreads = part.probabilities, groups.spread
            spread = self._spread[part.columns] = chances @ spreads
            moves = spreads * groups.slope
            slope[part.columns] = chances @ moves / np.maximum(spread, 1e-300)
            scatter = spreads * (groups.slope - slope[part.columns]) ** 2
            self._floor += float(chances @ (groups.residual + scatter).sum(axis=1))
            self._own[part.columns] = chances @ (moves + groups.lean * groups.margin)
            margins = groups.margin.sum(axis=1)
            bias += (mean := float(chances @ margins))
            targets.append(np.sqrt(chances) * (margins - mean))
        self._target = np.concatenate([*targets, np.sqrt(self._spread) * slope, [bias]])
        self._identity = np.eye(*self.shape)
        self._design = self._rows(self._identity)

    def _rows(self, basis: Floats) -> Floats:
        """Return the design for sums and differences of delegates, the columns of ``basis``."""
        rows, bias = [], np.zeros(self.shape)
        for part, groups in self._parts:
            leans = _combine(groups, basis[part.columns])
            bias += (mean := part.probabilities @ leans)
            rows.append(np.sqrt(part.probabilities)[:, np.newaxis] * (leans - mean))
        return np.concatenate([*rows, np.sqrt(self._spread)[:, np.newaxis] * basis, [bias]])

    def _differences(self) -> Floats:
        """Return a basis with each delegate less the earlier one whose vote it follows best."""
        groups = np.arange(*self.shape)
        products = self._design.T.dot(self._design) * (groups[:, np.newaxis] < groups)
        if abs(products).max() <= _CLOSE:
            return self._identity
        partner = abs(products).argmax(axis=0)
        closest, basis = products[partner, groups], self._identity.copy()
        basis[partner, groups] -= np.sign(closest) * (abs(closest) > _CLOSE)
        return basis

    def optimum(self) -> tuple[Floats, bool]:
        """Return the best weights, and whether no others are as good.

        Among equally good ones, these are the nearest to each group's own E|S|.
        """
        basis = self._differences()
        rows = self._design if basis is self._identity else self._rows(basis)
        products = rows.T @ rows
        varies = products.diagonal() > 4 * _ALWAYS
        scale = np.where(varies, products.diagonal(), np.inf) ** -0.5
        values, vectors = np.linalg.eigh(products * scale * scale[:, np.newaxis])
        known = values > _SINGULAR
        gradient = scale * ((self._target - self._design @ self._own) @ rows)
        steps = gradient.dot(vectors) / np.where(known, values, np.inf)
        change = basis.dot(scale * vectors.dot(steps))
        if not known.all():
            free = basis @ (np.where(varies, scale, 1.0)[:, np.newaxis] * vectors[:, ~known])
            # Share the change out in proportion to the groups' own weights.
            cost = np.maximum(self._own, 1e-6)[:, np.newaxis] ** -0.5
            change -= free @ np.linalg.lstsq(cost * free, cost[:, 0] * change)[0]
        return self._own + change, bool(known.all())

    def best_scales(self, weights: Floats) -> Floats:
        """Return the factor by which each row of weights has the least deficit."""
        votes = weights @ self._design.T
        square = (votes**2).sum(axis=1)
        cancels = square <= _ALWAYS * (weights**2).sum(axis=1)
        return votes @ self._target / np.where(cancels, np.inf, square)

    def deficit(self, weights: Floats) -> Floats:
        return self._floor + ((self._target - weights @ self._design.T) ** 2).sum(axis=-1)


def _combine(groups: Delegates, basis: Floats) -> Floats:
    """Return E χ @ basis, with each E χ as ±1 and the rest, so that rare dissent is not lost."""
    side = np.where(groups.lean < 0, -1.0, 1.0)
    return side @ basis - (side * groups.spread / (1 + abs(groups.lean))) @ basis
