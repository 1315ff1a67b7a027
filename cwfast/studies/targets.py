"""The values of β against which a study measures errors and coverage."""

import math

import numpy as np

from cwfast._kernels.compile import Floats
from cwfast.models.coupled import CoupledGroups
from cwfast.models.coupled.marginal import CoupledMargin
from cwfast.models.curie_weiss import CurieWeiss
from cwfast.models.interface import Model
from cwfast.models.mixture import Mixture
from cwfast.models.random_field import RandomField


def _get_model_beta(model: Model) -> Floats | float:
    """Return the β of each group of ``model``, or NaN for a group that has no single β."""
    match model:
        case CurieWeiss() | RandomField():
            return model.beta
        case CoupledGroups():
            return np.diagonal(model.coupling)
        case CoupledMargin():
            return model.groups.coupling[model.index, model.index]
        case Mixture():
            betas = model.components.beta[model.probabilities > 0]
            return np.where((betas == betas[0]).all(axis=0), betas[0], np.nan)
    return math.nan


def find_targets(truth: Model, cell_beta: float | None) -> tuple[float | None, ...]:
    """Return a target for each group: the β of ``truth`` if it has one, or else ``cell_beta``."""
    betas = np.broadcast_to(_get_model_beta(truth), truth.shape).ravel().tolist()
    return tuple(cell_beta if math.isnan(beta) else beta for beta in betas)
