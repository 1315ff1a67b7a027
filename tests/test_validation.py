"""The validation suite passes, and fails when what it checks is made wrong in either direction."""

import numpy as np
import pytest

import cwfast as cw
from cwfast import validation
from cwfast.theory import kolmogorov

BOUNDS = [
    (cw.rates, "bound", "estimate in a closed set"),
    (cw.rates, "range_bound", "estimate outside"),
    (cw.rates, "deviation_bound", "or more from β"),
    (cw.rates, "set_bound", "for three groups"),
    (cw.rates, "weight_bound", "weight in a closed set"),
    (cw.theory, "equivalence_bound", "at high temperature"),
    (cw.theory, "equivalence_bound", "at low temperature"),
]
FIGURES = [
    (cw.theory, "variance", "stated spread"),
    (cw.theory, "limit", "nears its normal law"),
    (cw.theory, "distance", "distance from the normal"),
    (cw.theory, "relaxation_time", "relaxation time"),
    (cw.theory, "hitting_time", "leave a well"),
    (cw.theory, "large_n_correlation", "without falling"),
    (cw.theory, "statistic_stderr", "T has the standard error"),
]


def outcomes(monkeypatch, words):
    """Run the claims with these words, each with the one on its bound's value that follows it."""
    claims = validation.CLAIMS
    chosen = [
        claim
        for before, claim in zip([claims[-1], *claims], claims, strict=False)
        if words in claim.statement
        or (words in before.statement and "that bound" in claim.statement)
    ]
    assert chosen
    with monkeypatch.context() as patch:
        patch.setattr(validation, "CLAIMS", chosen)
        return cw.validate()


def test_every_claim_of_the_papers():
    result = cw.validate()
    assert result.passed, result
    assert result.to_frame().query("form == 'printed'").verdict.tolist() == ["fails"] * 14


@pytest.mark.parametrize(("module", "name", "words"), BOUNDS)
@pytest.mark.parametrize(
    "change", [lambda x: x / 20, lambda x: x / 1.01, lambda x: x * 1.01, lambda x: 1.0]
)
def test_a_bound_that_is_too_tight_or_vacuous_fails(module, name, words, change, monkeypatch):
    right = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args, **options: change(right(*args, **options)))
    assert not outcomes(monkeypatch, words).passed


@pytest.mark.parametrize(("module", "name", "words"), FIGURES)
@pytest.mark.parametrize("factor", [1 / 1.2, 1.2])
def test_a_figure_that_is_too_small_or_too_large_fails(module, name, words, factor, monkeypatch):
    right = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args, **options: factor * right(*args, **options))
    assert set(outcomes(monkeypatch, words).to_frame().verdict) == {"fails"}


@pytest.mark.parametrize("factor", [0.8, 1.2])
def test_a_limit_law_of_the_wrong_width_fails(factor, monkeypatch):
    def wrong(*args, right=kolmogorov.limits_of):
        return right(*args)._replace(scale=np.multiply(right(*args).scale, factor))

    monkeypatch.setattr(kolmogorov, "limits_of", wrong)
    assert set(outcomes(monkeypatch, "distance from").to_frame().verdict) == {"fails"}
