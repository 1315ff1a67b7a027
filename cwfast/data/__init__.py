"""Ballots as users hold them, reduced to a `Sample`."""
