"""Optimal council weights estimated from a fit of coupled groups, by the delta method."""

import warnings

import numpy as np

from cwfast._kernels.compile import Floats
from cwfast.council.estimated import Weights
from cwfast.council.explanations import explain_model_weights
from cwfast.council.optimal import NOT_UNIQUE, council_of
from cwfast.data.sample import Labels
from cwfast.estimation.joint.joint_inference import JointSolution

_STEP = 0.01  # standard errors, for the slopes


def estimate_joint_weights(
    found: JointSolution, groups: Labels, population: Floats, level: float, kind: str, ties: str
) -> Weights:
    def at(change: Floats | float) -> tuple[Floats, bool]:
        model = found.model(population, found.point.vector + change)
        weights, is_unique = council_of(model, ties, "weights").optimum()
        return np.array([weights, weights / weights.sum()]), is_unique

    found.table_errors.half_width(level, kind)  # refuses bad arguments before the long part
    estimate, is_unique = at(0.0)
    if not is_unique:
        warnings.warn(NOT_UNIQUE, stacklevel=3)
    changes = [(at(step)[0] - at(-step)[0]) / (2 * _STEP) for step in _STEP * found.root.T]
    errors = found.errors(np.array(changes))
    reach = errors.half_width(level, kind)
    columns = np.stack([estimate, errors.stderr(kind), estimate - reach, estimate + reach], axis=1)
    note = explain_model_weights(found.model(population), estimate[0], ties, groups)
    return Weights(groups, *columns.reshape(8, -1), note=note)
