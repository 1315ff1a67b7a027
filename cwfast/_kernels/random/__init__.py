"""Random streams, exact draws and Markov chains."""
