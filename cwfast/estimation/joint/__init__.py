"""Exact maximum likelihood of the couplings between groups.

The parameters are held as a *table*, [J | h], with a row for each group. With x = S/√N, a ballot's
*statistics* are the table [x xᵀ/2 | S], and its log weight is the sum of the two tables' product.
"""

from cwfast.estimation.joint.coupled_fit import CoupledFit
from cwfast.estimation.joint.coupled_fitting import fit_coupled

__all__ = ["CoupledFit", "fit_coupled"]
