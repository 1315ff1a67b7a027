"""The likelihood of β and the field, for samplers and optimisers that are not ours."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cwfast._kernels.compile import Floats
from cwfast._support import blocks, checks
from cwfast.data.sample import Sample, by_label
from cwfast.estimation.ballots import Ballots, require_sample
from cwfast.estimation.field_surfaces import BallotSurface, WholeSurface, surfaces_of
from cwfast.estimation.surface import Local, Surface
from cwfast.models.curie_weiss import CurieWeiss


def _constant(surface: Surface) -> Floats:
    """Return what a surface leaves out of its values, from a point at which nothing cancels."""
    if not isinstance(surface, WholeSurface):
        return np.zeros(surface.groups.size)
    point, ballots = surface.mean_field_guess(), surface.ballots
    margin, seen, _ = ballots.tables()
    beta, population, field = np.array([point[0], ballots.population, point[1]])[..., np.newaxis]
    each = CurieWeiss(beta, population, field).logpmf(margin.T, workers=ballots.workers)
    return each.sum(axis=1, where=seen.T >= 2) - surface.at(point, surface.groups).value


class Likelihood:
    """The exact likelihood of each group's ballots, as a function of β and the field.

    ``beta`` and ``field`` broadcast with each other and with the groups, which are the last axis.
    With all votes seen and one N, a call's cost does not depend on the number of ballots. As in
    `fit`, a ballot with fewer than two of a group's votes is left out.

    Parameters
    ----------
    sample : Sample
    workers : int, optional
        The number of threads; by default all usable cores.

    Examples
    --------
    >>> likelihood = cw.Likelihood(cw.Sample.from_margins([3, -1, 5, 1], 5))
    >>> likelihood.log([0.0, 0.5], field=0.2).round(4)
    array([-6.4457, -6.0978])
    >>> likelihood.score(0.5).shape, likelihood.information(0.5).shape
    ((2,), (2, 2))
    """

    def __init__(self, sample: Sample, *, workers: int | None = None) -> None:
        require_sample(sample)
        blocks.check_workers(workers)
        ballots = Ballots.of(sample, workers)
        self._labels, self._ballots = sample.groups, ballots.select(ballots.count > 0)
        surfaces = surfaces_of(self._ballots, framed=False)
        self._parts = [(surface, _constant(surface)) for surface in surfaces]

    @cached_property
    def _ballot_by_ballot(self) -> list[tuple[Any, Floats]]:
        """For an infinite β, at which the means do not tell whether a ballot is impossible."""
        surfaces = [BallotSurface(self._ballots, framed=False)] if self._parts else []
        return [(surface, _constant(surface)) for surface in surfaces]

    def _at(self, beta: ArrayLike, field: ArrayLike) -> Local:
        """Evaluate, with the parameters on the first axes and the arguments' shape after them."""
        b = checks.reals(by_label(beta, "beta", self._labels), "beta")
        h = checks.finite(by_label(field, "field", self._labels), "field")
        groups = np.empty(() if self._labels is None else len(self._labels))
        shape = checks.common_shape(beta=b, field=h, groups=groups)
        points = np.empty((2, *shape))
        points[0], points[1] = b, h
        points = points.reshape(2, -1, groups.size)
        rows = points.shape[1]
        result = Local(*(np.zeros((2,) * axes + points.shape[1:]) for axes in range(3)))
        parts = self._parts if np.isfinite(b).all() else self._ballot_by_ballot
        for surface, constant in parts if rows else []:
            columns = slice(None) if surface.groups.size == groups.size else surface.ballots.columns
            asked = np.empty((rows, surface.groups.size), np.int64)
            asked[:] = surface.groups
            local = surface.at(points[..., columns].reshape(2, -1), asked.ravel())
            result.put(columns, Local(*(x.reshape(*x.shape[:-1], rows, -1) for x in local)))
            result.value[:, columns] += constant
        return Local(*(x.reshape(x.shape[:-2] + shape) for x in result))

    def log(self, beta: ArrayLike, field: ArrayLike = 0.0) -> Any:
        """Return the log probability of the margins, binomial coefficients included."""
        return self._at(beta, field).value[()]

    def score(self, beta: ArrayLike, field: ArrayLike = 0.0) -> Floats:
        """Return the derivatives of `log` in β and in the field, along a last axis of length 2."""
        return np.moveaxis(self._at(beta, field).score, 0, -1)

    def information(self, beta: ArrayLike, field: ArrayLike = 0.0) -> Floats:
        """Return the observed information, minus the Hessian of `log`, along the last two axes."""
        return np.moveaxis(self._at(beta, field).information, (0, 1), (-2, -1))
