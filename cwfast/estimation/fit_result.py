"""The result of a fit, whatever the method."""

import dataclasses
from collections.abc import Callable
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cwfast._kernels.compile import Floats
from cwfast._support import checks
from cwfast._support.records import Record
from cwfast.data.labels import by_label
from cwfast.data.sample import ATTENDANCE, ONLY_VOTERS, Labels, Sample, require_clear_sizes
from cwfast.estimation.fitted_laws import log_likelihood
from cwfast.estimation.inference import Inference, Solution
from cwfast.estimation.methods.base import OTHER_KIND

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from cwfast._support.report import Report
    from cwfast.council.estimated import Weights
    from cwfast.estimation.hypotheses import HypothesisTest


def _notes(found: Inference) -> NDArray[Any]:
    count, units, beta = found.solution.ballots.count, found.solution.units, found.estimate
    cases = [count == 0, np.isnan(beta), count == 1, units == 1, beta == np.inf, beta == -np.inf]
    index = np.array([*cases, np.ones(count.size, bool)]).argmax(axis=0)
    sample, templates = found.solution.ballots.sample, (*found.solution.method.notes, "")
    if (groups := np.flatnonzero(~np.isfinite(beta))).size:
        _, observed, population = sample._rows
        has_absences = (observed[:, groups] < population[:, groups]).any(axis=0)
        has_absences |= sample.population_rule in (ATTENDANCE, ONLY_VOTERS)
        index[groups] += len(templates) * has_absences
    return _format_notes(templates)[index]


@cache
def _format_notes(templates: tuple[str, ...]) -> NDArray[Any]:
    """Return the notes for a group in which all voted, followed by those for any other."""
    wordings = "unanimous", "those who voted agreed"
    return np.array(
        [template.format(unanimous=words) for words in wordings for template in templates], object
    )


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Fit(Record):
    """Estimates of β and the field. Each attribute has an entry per group, or is a scalar.

    Attributes
    ----------
    method : str
    groups : tuple or None
        The groups' labels.
    beta : float or numpy.ndarray
        The estimate: inf for a unanimous group, -inf for an evenly split one, NaN for none.
    stderr : float or numpy.ndarray
        The larger of ``model_stderr`` and the sandwich standard error.
    model_stderr : float or numpy.ndarray
        The standard error if the ballots follow the model.
    field, field_stderr : float or numpy.ndarray
        The estimate of the field, and its standard error as in ``stderr``; 0 unless it was fitted.
    spread, spread_stderr : float or numpy.ndarray
        The same for the standard deviation of a random field, of which ``field`` is the mean.
    dispersion : float or numpy.ndarray
        The ballots' variance over the model's; about 1 if they follow it.
    ballots : int or numpy.ndarray
        The number of ballots used: those with two or more of the group's votes.
    regime : str or numpy.ndarray
        "high" temperature, "critical", "low" temperature, or "unknown".
    note : str or numpy.ndarray
        Why a figure is missing or infinite.
    """

    method: str
    groups: Labels | None
    beta: Any
    stderr: Any
    model_stderr: Any
    field: Any
    field_stderr: Any
    spread: Any
    spread_stderr: Any
    dispersion: Any
    ballots: Any
    regime: Any
    note: Any
    _solution: Solution = dataclasses.field(compare=False)

    def __repr__(self) -> str:
        names = ["method", "groups", "beta", "stderr"]
        names += [each for name in self._others for each in (name, f"{name}_stderr")]
        return f"Fit({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"

    @property
    def _others(self) -> tuple[str, ...]:
        """The parameters that were estimated beside β."""
        return self._solution.method.parameters[1:]

    @classmethod
    def _of(cls, solution: Solution) -> "Fit":
        found = solution["beta"]
        groups = solution.ballots.sample.groups
        count = solution.ballots.count
        columns = {
            "beta": found.estimate,
            "stderr": found.stderr,
            "model_stderr": found.model_stderr,
            "dispersion": found.dispersion,
            "ballots": count.astype(np.int64),
            "regime": np.where(
                count > 0, solution.method.regime_of_estimate(found.estimate), "unknown"
            ),
            "note": _notes(found),
            **dict.fromkeys(
                ("field", "field_stderr", "spread", "spread_stderr"), np.zeros(count.size)
            ),
        }
        for name in solution.method.parameters[1:]:
            other = solution[name]
            columns |= {name: other.estimate, f"{name}_stderr": other.stderr}
        values = {name: per_group(column, groups) for name, column in columns.items()}
        return cls(solution.method.name, groups, **values, _solution=solution)

    @property
    def sample(self) -> Sample:
        """The ballots that were fitted."""
        return self._solution.ballots.sample

    @cached_property
    def log_likelihood(self) -> Any:
        """The greatest log probability of the margins used, for a maximum-likelihood method."""
        solution = self._solution
        if solution.method.likelihood != solution.method:
            raise AttributeError(
                f"method={self.method!r} maximises no likelihood; fit with method='mle' for that"
            )
        return per_group(log_likelihood(solution), self.groups)

    @property
    def aic(self) -> Any:
        """Akaike's criterion, 2·parameters - 2·`log_likelihood`. The better model has less."""
        return 2 * len(self._solution.method.parameters) - 2 * self.log_likelihood

    @property
    def model_covariance(self) -> Floats:
        """That of the estimates if the ballots follow the model, along the last two axes.

        It is the inverse of the observed information, and 1 × 1 without a field.
        """
        return self._covariance(lambda found: found.model_stderr)

    @property
    def covariance(self) -> Floats:
        """`model_covariance`, widened so that its standard errors are the robust ones."""
        return self._covariance(lambda found: found.stderr)

    def _covariance(self, error: Callable[[Inference], Floats]) -> Floats:
        solution = self._solution
        errors = np.array([error(solution[name]) for name in solution.method.parameters])
        with np.errstate(invalid="ignore"):
            matrix = np.moveaxis(solution.correlation() * (errors * errors[:, np.newaxis]), -1, 0)
        return matrix[0] if self.groups is None else matrix

    def conf_int(
        self, level: float = 0.95, *, kind: str = "robust", parameter: str = "beta"
    ) -> tuple[Any, Any]:
        """Return the lower and the upper ends of a confidence interval.

        Parameters
        ----------
        level : float, optional
        kind : {"robust", "likelihood", "wald", "guaranteed"}, optional
            "robust" allows for ballots that vary more than the model says, and "likelihood" does
            not. "wald" is the estimate ± z·``model_stderr``, and NaN for an infinite estimate.
            "guaranteed" holds under the model for any number of ballots, if all votes are seen;
            it is that of maximum likelihood, whatever the method.
        parameter : {"beta", "field", "spread"}, optional
            The others are profiled out.
        """
        low, high = self._solution[parameter].interval(level, kind)
        return per_group(low, self.groups), per_group(high, self.groups)

    def _parameters(self) -> dict[str, Floats]:
        solution = self._solution
        values = {name: solution[name].estimate for name in solution.method.parameters}
        if "spread" in values:  # a point far along the ridge stands for the limit
            is_far = np.isinf(values["spread"])
            values = {
                name: np.where(is_far, solution[name].fitted, x) for name, x in values.items()
            }
        return values

    def model(self, *, population: ArrayLike | None = None) -> Any:
        """Return the fitted model. ``population`` is needed where N varied by ballot."""
        solution, values = self._solution, self._parameters()
        missing = np.isnan(values["beta"])
        for name in self._others:
            missing |= ~np.isfinite(values[name])
        if missing.any():
            first, finite = missing.argmax(), "finite " * bool(self._others)
            group = "" if self.groups is None else f" for group {self.groups[first]!r}"
            raise ValueError(f"there is no {finite}estimate{group}: {np.ravel(self.note)[first]}")
        shaped = {name: per_group(value, self.groups) for name, value in values.items()}
        return solution.method.model(
            shaped, per_group(self.population_of(population), self.groups), None
        )

    def population_of(self, population: ArrayLike | None) -> Floats:
        """Return each group's N: as given, or else the one that it had on every ballot."""
        ballots = self._solution.ballots
        if population is not None:
            sizes = checks.sizes(by_label(population, "population", self.groups), "population")
            if sizes.size != 1 and sizes.shape != ballots.count.shape:
                raise ValueError(
                    f"population has shape {sizes.shape}, for {ballots.count.size} groups"
                )
            return np.broadcast_to(sizes.ravel(), ballots.count.shape)
        least, most = ballots.totals.least_voters, ballots.population
        if (varied := least < most).any():
            first = varied.argmax()
            group = "" if self.groups is None else f" in group {self.groups[first]!r}"
            raise ValueError(
                f"N varied by ballot{group}, from {least[first]:.0f} to {most[first]:.0f}; "
                "pass population="
            )
        return np.where(ballots.count > 0, most, self.sample._rows.population.max(axis=0).clip(1))

    def test(
        self,
        beta: ArrayLike | None = None,
        *,
        field: ArrayLike | None = None,
        spread: ArrayLike | None = None,
        kind: str = "robust",
    ) -> "HypothesisTest":
        """Test whether each group has the given β, such as 0 (independence) or 1 (criticality).

        Pass ``field`` or ``spread`` instead to test that, such as 0 (no bias). The test rejects at
        level a exactly where the interval of this ``kind`` at level 1 - a leaves the value out.
        """
        from cwfast.estimation.hypotheses import against_value

        values = {"beta": beta, "field": field, "spread": spread}
        given = {name: x for name, x in values.items() if x is not None}
        if len(given) != 1:
            raise TypeError(
                "test takes a value of either beta or field or spread, and only one of them"
            )
        ((name, value),) = given.items()
        return against_value(self._solution[name], value, kind)

    def test_equal(self, *, kind: str = "robust") -> "HypothesisTest":
        """Test whether all groups that have an estimate have one β.

        ``kind`` is as in `conf_int`. Except for "wald", the test is on the likelihood, whatever the
        method.
        """
        from cwfast.estimation.equality import for_equality

        return for_equality(self._solution["beta"], kind)

    def weights(
        self, *, population: ArrayLike | None = None, level: float = 0.95, kind: str = "robust"
    ) -> "Weights":
        """Estimate the optimal council weights E|S|, with standard errors and intervals.

        With a field they are those of `optimal_weights`, which allow for a delegate who leans one
        way. ``population`` is needed where N varied by ballot. The rest is as in `conf_int`.
        """
        from cwfast.council.estimated import estimate_weights

        if population is None:
            require_clear_sizes(self.sample)
        return estimate_weights(self, self.population_of(population), level, kind)

    def check(self) -> "pd.DataFrame":
        """Compare the ballots with the fitted model.

        Returns
        -------
        pandas.DataFrame
            For each group: the ``dispersion``; the share of ballots ``inside_band``, the central
            95% of the fitted |Σ|; the ``unanimous`` share and the ``unanimous_expected``; the
            share of ``yes_majorities`` among decided ballots, and with a field the
            ``yes_majorities_expected``; ``shape_chi2``, of the ballots in the fitted octiles; the
            ``autocorrelation`` of consecutive ballots; the ``partner``, the other group that it
            depends on most, and their ``correlation``; the ``misfit``, in words; and what was
            ``untested``. A group has passed only if these last two are both empty.
        """
        from cwfast.estimation.diagnostics import Findings

        return Findings.of(self).to_frame()

    def to_frame(self, level: float = 0.95, *, kind: str = "robust") -> "pd.DataFrame":
        """Return a row for each group, with the interval of `conf_int` as ``low`` and ``high``.

        ``population`` and ``observed`` are the largest N and K over the ballots. A fit with a
        field also has ``field``, ``field_stderr``, ``field_model_stderr``, ``field_low``,
        ``field_high``, the same for a ``spread``, ``log_likelihood`` and ``aic``.
        """
        import pandas as pd

        low, high = self.conf_int(level, kind=kind)
        columns = {
            "group": self.labels,
            "beta": self.beta,
            "stderr": self.stderr,
            "model_stderr": self.model_stderr,
            "low": low,
            "high": high,
        }
        for name in self._others:
            found = self._solution[name]
            figures = found.stderr, found.model_stderr, *found.interval(level, kind)
            titles = (f"{name}_{each}" for each in ("stderr", "model_stderr", "low", "high"))
            columns |= {name: found.estimate, **dict(zip(titles, figures, strict=True))}
        if self._others:
            columns |= {"log_likelihood": self.log_likelihood, "aic": self.aic}
        columns |= {
            "dispersion": self.dispersion,
            "regime": self.regime,
            "ballots": self.ballots,
            "population": self.sample._rows.population.max(axis=0),
            "observed": self.sample._rows.observed.max(axis=0),
            "method": self.method,
            "note": [
                note if kind == "robust" else note.removesuffix(OTHER_KIND)
                for note in np.ravel(self.note).tolist()
            ],
        }
        return pd.DataFrame(columns)

    @property
    def labels(self) -> list[Any]:
        """The groups' labels for a table: ``["all"]`` without groups."""
        return ["all"] if self.groups is None else list(self.groups)

    def summary(self, level: float = 0.95, *, kind: str = "robust") -> "Report":
        """Return the estimates, what was assumed and the check of the model, as text or HTML."""
        from cwfast.estimation.diagnostics import Findings
        from cwfast.estimation.summary import summarise

        return summarise(Findings.of(self), level, kind)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        level: float = 0.95,
        kind: str = "robust",
        parameter: str = "beta",
    ) -> "Axes":
        """Draw the groups' intervals or, without groups, the fitted law over the ballots."""
        from cwfast import plots

        if self.groups is None and parameter == "beta":
            return plots.fit(self, ax=ax)
        return plots.forest(self, level=level, kind=kind, parameter=parameter, ax=ax)


def per_group(values: NDArray[Any], groups: Labels | None) -> Any:
    """Return a copy for the user, or the one entry where there are no groups."""
    return values.item() if groups is None else values.copy()
