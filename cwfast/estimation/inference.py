"""From a method's profiles to standard errors, intervals, tests and coverage, written once."""

import copy
import dataclasses
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.inference.cuts import allowed_deviance
from cwfast._support import checks
from cwfast._support.advice import Option, OptionError
from cwfast._support.progress import with_progress
from cwfast.estimation import KINDS
from cwfast.estimation.ballots import Ballots
from cwfast.estimation.methods.base import Method, ProfiledGroups
from cwfast.models.interface import MarginLaw


class Solution:
    """A method applied to every group of a sample. ``solution["beta"]`` is an `Inference`."""

    def __init__(
        self, ballots: Ballots, method: Method, clusters: Ints | None = None, *, shown: bool = False
    ) -> None:
        self.ballots, self.method, self.clusters = ballots, method, clusters
        usable = ballots.select(ballots.count > 0)
        portions = method.portions(usable) if usable.count.size else []
        self._shows_progress = shown and len(portions) > 1
        self.parts = [part for some in self.in_turn(portions, "Fit") for part in method.solve(some)]
        self.units = ballots.count  # that are independent: ballots, or clusters of them
        if clusters is not None:
            _, seen, _ = ballots.tables()
            self.units = (self.by_unit((seen >= 2).astype(float)) > 0).sum(axis=0, dtype=float)

    def __getitem__(self, parameter: str) -> "Inference":
        if parameter in ("field", "spread") and parameter not in self.method.parameters:
            kind = "constant" if parameter == "field" else "random"
            raise ValueError(
                f"method={self.method.name!r} has no {parameter}: fit with field={kind!r} for one"
            )
        return Inference(self, checks.choice(parameter, "parameter", self.method.parameters))

    def in_turn[T](self, items: list[T], task: str) -> Iterable[T]:
        return with_progress(items, task) if self._shows_progress else items

    def by_unit(self, values: Floats) -> Floats:
        """Add up rows, one for each ballot, within the clusters."""
        if self.clusters is None:
            return values
        order = np.argsort(self.clusters, kind="stable")
        return np.add.reduceat(
            values[order], np.flatnonzero(np.diff(self.clusters[order], prepend=-1))
        )

    @cached_property
    def likelihood(self) -> "Solution":
        """The same ballots under maximum likelihood, which some tests and intervals need."""
        method = self.method.likelihood
        return self if method == self.method else Solution(self.ballots, method, self.clusters)

    def correlation(self) -> Floats:
        """Return that of the estimates under the model, as (parameters, parameters, groups)."""
        found = [self[name] for name in self.method.parameters]
        size = len(found)
        if size == 1:
            return np.ones((1, 1, self.units.size))
        # How far each parameter follows each other one: their covariance over the other's variance.
        slopes = np.array([each.gather(lambda p, _: p.tangent, (size,)) for each in found])
        product = (slopes * slopes.swapaxes(0, 1)).clip(0, 1)
        return np.sign(slopes + slopes.swapaxes(0, 1)) * np.sqrt(product)

    def directions(self) -> list["Inference"]:
        """Return, for each of several parameters, the inference with those before it held.

        Their errors are independent under the model, so their effects add in quadrature.
        """
        given = copy.copy(self)
        given.parts = [
            ProfiledGroups(
                some, {name: cast(Any, each).given_earlier() for name, each in profiles.items()}
            )
            for some, profiles in self.parts
        ]
        return [given[name] for name in self.method.parameters]

    def fitted_law(self, groups: Any, population: Any, observed: Any) -> MarginLaw:
        """Return the exact model behind the estimates of some groups, at given sizes."""
        values = {name: self[name].fitted[groups] for name in self.method.parameters}
        return self.method.model(values, population, observed)


def _no_guarantee(condition: str) -> OptionError:
    robust, likelihood, guaranteed = (
        Option("kind", kind) for kind in ("robust", "likelihood", "guaranteed")
    )
    return OptionError(
        guaranteed, f" holds only where {condition}; use ", robust, " or ", likelihood
    )


@dataclasses.dataclass(frozen=True)
class Inference:
    """One parameter of every group, as flat arrays with NaN where a group has no estimate."""

    solution: Solution
    parameter: str

    def gather(self, read: Callable[[Any, Ints], Any], rows: tuple[int, ...] = ()) -> Floats:
        """Collect ``read(profile, its groups)`` from the parts."""
        values = np.empty((*rows, self.solution.units.size))
        values.fill(np.nan)
        for ballots, profiles in self.solution.in_turn(self.solution.parts, self.parameter):
            where = ... if ballots is self.solution.ballots else (..., ballots.columns)
            values[where] = read(profiles[self.parameter], ballots.columns)
        return values

    @cached_property
    def estimate(self) -> Floats:
        return self.gather(lambda profile, _: profile.estimate)

    @cached_property
    def fitted(self) -> Floats:
        return self.gather(lambda profile, _: profile.fitted)

    @cached_property
    def model_stderr(self) -> Floats:
        return self.gather(lambda profile, _: profile.model_stderr)

    @cached_property
    def at_bound(self) -> NDArray[np.bool_]:
        return self.gather(lambda profile, _: profile.at_bound) == 1

    @cached_property
    def near_bound(self) -> NDArray[np.bool_]:
        """Where the cut is Chernoff's."""
        return self.gather(lambda profile, _: getattr(profile, "near_bound", profile.at_bound)) == 1

    @cached_property
    def dispersion(self) -> Floats:
        solution, units = self.solution, self.solution.units
        if solution.clusters is None:
            spread = self.gather(lambda profile, _: profile.spread)
        else:
            spread = self.gather(
                lambda profile, _: (solution.by_unit(profile.residuals()) ** 2).sum(axis=0)
            )
        model_spread = self.gather(lambda profile, _: profile.model_spread)
        with np.errstate(all="ignore"):
            ratio = spread / model_spread * units / (units - 1)
        return np.where((units > 1) & ~self.at_bound, ratio, np.nan)

    @cached_property
    def stderr(self) -> Floats:
        units = self.solution.units
        sandwich = self.dispersion * (units - 1) / np.maximum(units, 1)
        widened = self.model_stderr * np.sqrt(np.maximum(sandwich, 1.0))
        return np.where(np.isinf(self.estimate) & (units > 1), np.inf, widened)

    def behind(self, kind: str) -> "Inference":
        """Return the inference whose deviance a kind of interval cuts.

        Chernoff's bound holds for the likelihood of β with all votes seen, whatever the method.
        """
        if checks.choice(kind, "kind", KINDS) != "guaranteed":
            return self
        _, seen, voters = self.solution.ballots.sample._rows
        if ((seen < voters) & (seen >= 2)).any():
            raise _no_guarantee("all votes are seen, and this sample has unseen votes")
        if self.solution.method.parameters != ("beta",):
            raise _no_guarantee("β alone is estimated, not with a field")
        return self.solution.likelihood[self.parameter]

    def _own_dispersion(self, kind: str) -> Floats:
        return np.where(self.at_bound | (kind != "robust"), 0.0, self.dispersion)

    def _cut(self, level: float, kind: str) -> Floats:
        from cwfast.estimation.rule import cuts_for  # SciPy loads only once it is needed

        cuts = cuts_for(kind, checks.level(level), self.solution.units - 1)
        return allowed_deviance(cuts, self._own_dispersion(kind), self.near_bound)

    @property
    def _wald_stderr(self) -> Floats:
        return np.where(np.isinf(self.estimate), np.nan, self.model_stderr)

    def deviance(self, value: Floats, kind: str = "likelihood") -> Floats:
        """Return the statistic that an interval of this kind compares with its cut."""
        each = np.broadcast_to(value, self.estimate.shape)
        if kind == "wald":
            with np.errstate(all="ignore"):
                error, stderr = self.estimate - each, self._wald_stderr
                return np.where((error == 0) & (stderr == 0), 0.0, error / stderr) ** 2
        return self.behind(kind).gather(lambda profile, groups: profile.deviance(each[groups]))

    def interval(self, level: float, kind: str) -> Floats:
        """Return the lower and the upper ends of the values that `covers` accepts."""
        behind = self.behind(kind)
        cut = behind._cut(level, kind)
        if kind == "wald":
            return self.estimate + np.outer([-1, 1], self._wald_stderr * np.sqrt(cut))
        return behind.gather(lambda profile, groups: profile.interval(cut[groups]), (2,))

    def covers(self, value: Floats, level: float, kind: str) -> NDArray[np.bool_]:
        """Tell whether the interval holds a value, without finding its ends."""
        behind = self.behind(kind)
        return behind.deviance(value, kind) <= behind._cut(level, kind)

    def test(self, value: Floats, kind: str) -> tuple[Floats, Floats]:
        """Return the deviance, and 1 less the level at which the interval just holds the value."""
        from cwfast.estimation.rule import pvalue_of

        behind = self.behind(kind)
        deviance, freedom = behind.deviance(value, kind), self.solution.units - 1
        return deviance, pvalue_of(
            deviance, kind, behind._own_dispersion(kind), freedom, behind.near_bound
        )
