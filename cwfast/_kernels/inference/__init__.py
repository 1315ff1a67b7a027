"""From totals of ballots to estimates, intervals and rates."""
