"""The maximum of a joint likelihood, and the errors of whatever follows from it."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.inference.cuts import allowed_deviance
from cwfast._support import checks
from cwfast.estimation.joint.boundary import way_out
from cwfast.estimation.joint.continuation import climb
from cwfast.estimation.joint.joint_likelihood import JointLikelihood
from cwfast.estimation.joint.newton import Ascent
from cwfast.estimation.joint.structure import Structure
from cwfast.estimation.rule import cuts_for, pvalue_of
from cwfast.models.coupled import CoupledGroups

KINDS = ("robust", "wald")
_EXACT_ENOUGH = 1e-11  # of the log-likelihood, for the difference of log weights to serve


class Errors(NamedTuple):
    model_stderr: Floats
    dispersion: Floats
    hidden: Floats  # further variance, over the model's, that the curvature at the top misses
    units: int  # ballots or clusters

    def stderr(self, kind: str = "robust") -> Floats:
        """Return the model's standard error, or the sandwich one if robust and that is larger."""
        if checks.choice(kind, "kind", KINDS) == "wald":
            return self.model_stderr
        sandwich = self.dispersion * (self.units - 1) / self.units + self.hidden
        return self.model_stderr * np.sqrt(np.maximum(sandwich, 1.0))

    def half_width(self, level: float, kind: str) -> Floats:
        cuts = cuts_for(checks.choice(kind, "kind", KINDS), checks.level(level), self.units - 1.0)
        dispersion = self.dispersion + self.hidden if kind == "robust" else 0.0
        return self.model_stderr * np.sqrt(allowed_deviance(cuts, dispersion, False))


class JointSolution:
    """Errors are worked out along ``root``: independent directions, one standard error long."""

    def __init__(
        self,
        likelihood: JointLikelihood,
        has_field: bool,
        factors: int | None,
        clusters: Ints | None = None,
    ) -> None:
        self.likelihood, self.clusters = likelihood, clusters
        self.ballots = len(likelihood.margins)
        self.units = self.ballots if clusters is None else int(clusters.max()) + 1
        self._way_out = way_out(likelihood, has_field)
        self._is_extreme = bool(np.count_nonzero(self._way_out))
        if self._is_extreme:  # rounding would hide a climb towards infinity
            self.structure = Structure(likelihood.margins.shape[1], has_field, factors)
            point = likelihood.at(self.structure, np.zeros(self.structure.size))
            axes = np.eye(self.structure.size)
            ascent = Ascent(point._replace(value=np.nan), "unbounded", axes, axes)
        else:
            self.structure, ascent = climb(likelihood, has_field, factors)
        self.point, self.outcome, self.root, self._loose = ascent
        # Whether the value is the greatest, or else the limit that the likelihood rises to.
        self._has_top = self.outcome not in ("astray", "unfinished") and not self._is_extreme
        self.table = self.structure.table(self.point.vector)
        self._slopes = self.structure.slopes(self.point.vector).reshape(len(self.root), -1)

    def model(self, population: Floats, vector: Floats | None = None) -> CoupledGroups:
        vector = self.point.vector if vector is None else vector
        table = self.structure.table(vector)
        if not self.structure.factors:
            return CoupledGroups(table[:, :-1], population, table[:, -1])
        factors = self.structure.factorised(vector, table)
        return CoupledGroups.from_factors(*factors, population, table[:, -1])

    @cached_property
    def log_likelihood(self) -> float:
        likelihood, value = self.likelihood, self.point.value
        if self.point.rounding <= _EXACT_ENOUGH * abs(value) or self.outcome != "converged":
            return float(value)
        if not (likelihood.observed == likelihood.population.clip(1)).all():
            return float(value)
        return sum(
            self.model(voters).logpmf(likelihood.margins[likelihood.model_of == k]).sum()
            for k, voters in enumerate(likelihood.models.population)
        )

    def by_unit(self, values: Floats) -> Floats:
        """Add up the ballots of each cluster."""
        if self.clusters is None:
            return values
        totals = np.zeros((self.units, *values.shape[1:]))
        np.add.at(totals, self.clusters, values)
        return totals

    @cached_property
    def _scores(self) -> Floats:
        """A row for each ballot. Under the model, the sum of their squares is the identity."""
        residuals = self.likelihood.residuals(self.point).reshape(self.ballots, -1)
        return residuals.dot(self._slopes.T).dot(self.root)

    @cached_property
    def _spread(self) -> Floats:
        """The ballots' own covariance of the total score."""
        scores = self.by_unit(self._scores)
        return scores.T.dot(scores) * (self.units / (self.units - 1) if self.units > 1 else np.nan)

    @cached_property
    def _one_sided(self) -> Floats:
        """Rows: the directions in which the model overstates what the ballots know.

        A well that no ballot fell into is a wall for the likelihood. Next to it, the information
        is huge although the other side is wide open. The ballots' scores show that by varying far
        less than chance would allow, and their variance is then the information to go by.
        """
        scores = self._scores
        by_chance = 0.7 * (1 - math.sqrt(scores.shape[1] / self.ballots))
        if np.linalg.eigvalsh(scores.T.dot(scores))[0] > by_chance**2:  # far cheaper, and usual
            return scores[:0]
        _, sizes, axes = np.linalg.svd(scores, full_matrices=False)
        # No wall is steeper than N. Below that, the ballots of small groups merely repeat.
        is_wall = (sizes < by_chance) & (sizes > 0.01 / self.likelihood.population.max())
        return axes[is_wall] / sizes[is_wall, np.newaxis]

    def errors(self, changes: Floats) -> Errors:
        """Take the change of some quantities along each direction of `root`, as rows."""
        flat, shape = changes.reshape(len(changes), -1), changes.shape[1:]
        variance = (flat * flat).sum(axis=0).reshape(shape)
        sandwich = (self._spread.dot(flat) * flat).sum(axis=0).reshape(shape)
        hidden = (self._one_sided.dot(flat) ** 2).sum(axis=0).reshape(shape)
        unit = np.where(variance, variance, 1.0)
        return Errors(np.sqrt(variance), sandwich / unit, hidden / unit, self.units)

    @cached_property
    def _changes(self) -> Floats:
        return self.root.T.dot(self._slopes).reshape(-1, *self.table.shape)

    @cached_property
    def estimate(self) -> Floats:
        """The table, with ±inf where it runs off, and NaN where it is not determined."""
        if self._is_extreme:
            estimate = np.where(self._way_out, np.copysign(np.inf, self._way_out), np.nan)
            estimate[:, -1] = estimate[:, -1] if self.structure.has_field else 0.0
            return estimate
        estimate = self.table.copy()
        for number, way in enumerate(self._loose.T):
            moves = (way @ self._slopes).reshape(estimate.shape)
            is_loose = (abs(moves) > 1e-3 * abs(moves).max()) & np.isfinite(estimate)
            runs_off = self.outcome == "unbounded" and not number
            estimate[is_loose] = np.copysign(np.inf, moves[is_loose]) if runs_off else np.nan
        return estimate

    @cached_property
    def table_errors(self) -> Errors:
        """Only an estimate that is a maximum has errors."""
        found = self.errors(self._changes)
        if self.structure.factors:  # a product of loadings near 0 varies more than its slopes show
            variances = self.structure.loadings((self.root**2).sum(axis=1))
            further = variances @ variances.T * (1 - np.eye(len(variances)))
            found.hidden[:, :-1] += further / np.maximum(found.model_stderr[:, :-1], 1e-100) ** 2
        if self.outcome == "converged":
            return found
        is_known = np.isfinite(self.estimate) & self._has_top
        stderr, dispersion, hidden = np.where(is_known, found[:3], np.nan)
        return Errors(stderr, dispersion, hidden, self.units)

    @cached_property
    def independent(self) -> "JointSolution":
        """The best fit with J diagonal."""
        return JointSolution(self.likelihood, self.structure.has_field, 0)

    def test_independence(self, kind: str) -> tuple[float, float, int]:
        """Return the deviance, its p-value and its degrees of freedom.

        With factors the loadings have no slope at 0, so the freedom is taken as that of a full J,
        whose deviance is at least as large.
        """
        pairs, kind = np.triu_indices(len(self.table), 1), checks.choice(kind, "kind", KINDS)
        freedom = pairs[0].size
        if not (self._has_top and self.independent._has_top):
            return np.nan, np.nan, freedom
        deviance = max(2 * (self.log_likelihood - self.independent.log_likelihood), 0.0)
        # Rao and Scott's correction: the mean dispersion over the directions that are tested.
        axes, sizes, _ = np.linalg.svd(self._changes[:, *pairs], full_matrices=False)
        tested = axes[:, sizes > 1e-12 * sizes[0]]
        dispersion = max(np.trace(tested.T @ self._spread @ tested) / max(tested.shape[1], 1), 1e-9)
        # The rule is for one degree of freedom, so pass it the deviances with the same tails.
        tails = chdtrc(freedom, deviance / np.array([1.0, dispersion]))
        plain, scaled = chdtri(1, tails.clip(1e-300, 1 - 1e-16))
        others = np.array([plain / scaled]), np.array([self.units - 1.0]), np.array([False])
        return deviance, pvalue_of(np.array([plain]), kind, *others).item(), freedom
