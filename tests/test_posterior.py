"""The manual's NUTS example, against the same posterior summed on a grid."""

import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[1] / "docs" / "field.md"
COMPARE = """
from scipy.special import gammaln, logsumexp, softmax

beta, field = np.meshgrid(np.linspace(0.5, 1.1, 121), np.linspace(-0.02, 0.06, 121))
s = np.arange(-101, 102, 2)
entropy = -gammaln((103 + s) / 2) - gammaln((103 - s) / 2)
log_z = logsumexp(entropy + beta[..., None] * s**2 / 202 + field[..., None] * s, axis=-1)
log = beta * (margins**2).sum() / 202 + field * margins.sum() - len(margins) * log_z
weight = softmax(log - beta**2 / 8 - field**2 / 2)
for name, grid in {"beta": beta, "field": field}.items():
    mean = (weight * grid).sum()
    sd = np.sqrt((weight * (grid - mean) ** 2).sum())
    print((posterior[name].mean() - mean) / sd, posterior[name].std() / sd - 1)
"""


@pytest.mark.slow
def test_the_posterior_by_nuts(python):
    (example,) = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    errors = [float(word) for word in python(example + COMPARE).split()]
    # Four standard errors of a mean of 400 effective draws, in units of the posterior's width.
    assert errors == pytest.approx([0] * 4, abs=0.2)
