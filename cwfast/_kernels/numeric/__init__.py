"""Elementary functions, the root finder and the interpolant."""
