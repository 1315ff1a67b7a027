"""Interacting groups, which the maximum-likelihood paper (ML) names as its next step."""

from functools import partial

import numpy as np

from cwfast.models.curie_weiss import CurieWeiss
from cwfast.validation import claims
from cwfast.validation.claims import Bench, Claim, Finding

CLAIMS: list[Claim] = []
claim = partial(claims.claim, CLAIMS)


@claim("ML outlook", "weakly coupled groups' S/√N have the covariance (I - J)⁻¹")
def _(bench: Bench) -> Finding:
    # J = diag(β) + L Lᵀ as a mixture over a normal z, which needs only the kernels of one group.
    beta, loadings, sizes = np.array([0.3, 0.1]), np.array([0.5, -0.6]), np.array([1e6, 4e6])
    z = 0.75 * np.arange(-30, 31)
    given = CurieWeiss(beta, sizes, np.outer(z, loadings / np.sqrt(sizes)))
    levels = given.log_partition().sum(axis=1) - z**2 / 2
    chances = np.exp(levels - levels.max())
    measured = np.prod(given.moment(1), axis=1) @ chances / chances.sum() / np.sqrt(sizes.prod())
    limit = np.linalg.inv(np.eye(2) - np.diag(beta) - np.outer(loadings, loadings))[0, 1]
    return Finding(limit, measured, 100 * abs(limit) / sizes.min())  # the rest is of order 1/N
