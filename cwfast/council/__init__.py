"""Two-tier voting: the weights of a council of delegates."""
