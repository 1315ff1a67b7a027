"""The law of the margin: weights, sums, tails and their inverses."""
