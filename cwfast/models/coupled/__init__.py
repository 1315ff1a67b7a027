"""Interacting groups, as a mixture over a latent normal variable z.

With J = diag(b) + L Lᵀ, the groups given z are independent Curie-Weiss laws with the couplings b,
in the fields h + (L z)/√N.
"""

from cwfast.models.coupled.groups import CoupledGroups

__all__ = ["CoupledGroups"]
