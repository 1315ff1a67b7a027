"""The council of independent groups, in closed form."""

from typing import Any, NamedTuple

import numpy as np

from cwfast._kernels.compile import Floats
from cwfast.council.delegates import NEVER, Delegates


class Terms(NamedTuple):
    """The best weights are slope + give·Σ bias/(exp(scale) + Σ stiffness)."""

    give: Floats
    stiffness: Floats
    bias: Floats

    @classmethod
    def of(cls, groups: Delegates, scale: Floats | float) -> "Terms":
        give = groups.lean * np.exp(scale - groups.log_spread)
        return cls(give, groups.lean * give, groups.margin - groups.lean * groups.slope)


class IndependentCouncil(NamedTuple):
    """The deficit as a sum of squares, which never cancels. The groups are the last axis."""

    groups: Delegates

    @property
    def shape(self) -> tuple[int, ...]:
        return self.groups.margin.shape

    def optimum(self) -> tuple[Floats, bool]:
        """Solve E[χχᵀ] w = E[χS] by the Sherman-Morrison formula, and say if the answer is unique.

        The slopes leave a bias, and the delegates whose votes vary least are the cheapest to
        cancel it with. Their spreads can underflow, so they are taken relative to the least.
        """
        log_spread = self.groups.log_spread
        least = log_spread.min(axis=-1, keepdims=True, initial=0.0)
        give, stiffness, bias = Terms.of(self.groups, least)
        give *= _total(bias) / (np.exp(least) + _total(stiffness))
        # Two constants can trade weight.
        is_unique = least.min(initial=0.0) > NEVER or (_total(log_spread <= NEVER) < 2).all()
        return self.groups.slope + give, bool(is_unique)

    def best_scales(self, weights: Floats) -> Floats:
        """Return the factor by which each row of weights has the least deficit."""
        groups, lean = self.groups, weights @ self.groups.lean
        product = weights @ (groups.spread * groups.slope) + lean * groups.margin.sum()
        square = weights**2 @ groups.spread + lean**2
        return np.divide(product, square, out=np.zeros_like(square), where=square > 0)

    def deficit(self, weights: Floats) -> Floats:
        groups = self.groups
        squares = (weights - groups.slope) ** 2
        if not (groups.lean.any() or groups.margin.any()):  # spreads of 1
            return groups.residual.sum(axis=-1) + squares.sum(axis=-1)
        own = groups.residual + groups.spread * squares
        return own.sum(axis=-1) + (groups.margin - groups.lean * weights).sum(axis=-1) ** 2


def _total(values: Any) -> Any:
    return np.add.reduce(values, axis=-1, keepdims=True)
