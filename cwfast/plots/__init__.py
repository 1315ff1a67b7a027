"""Pictures, with Matplotlib. Each function draws on ``ax``, or on a new figure, and returns it."""

from cwfast.plots.of_claims import validation
from cwfast.plots.of_fits import fit, forest, weights
from cwfast.plots.of_groups import coupling
from cwfast.plots.of_models import margin_law, rates
from cwfast.plots.of_studies import convergence, power, qq

__all__ = [
    "convergence",
    "coupling",
    "fit",
    "forest",
    "margin_law",
    "power",
    "qq",
    "rates",
    "validation",
    "weights",
]
