"""The one rule behind every interval, test and coverage: a deviance against a cut."""

from typing import Any, NamedTuple

from cwfast._kernels.compile import inline


class Cuts(NamedTuple):
    """For one kind of interval at one level; see `estimation.rule`."""

    plain: float
    at_bound: float
    student: Any  # the cut per unit of dispersion; 0 unless the interval is robust


@inline
def allowed_deviance(cuts: Cuts, dispersion: Any, at_bound: Any) -> Any:
    """Return the larger of the model's cut and the ballots' own, or NaN if that is unknown.

    It is plain arithmetic, so that NumPy arrays, compiled code and the GPU all run this one.
    """
    model, own = cuts.plain + at_bound * (cuts.at_bound - cuts.plain), dispersion * cuts.student
    return 0.5 * (model + own + abs(model - own))
