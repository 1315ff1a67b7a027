"""Numba code only: scalars and flat arrays go in, ``out`` arrays are filled."""
