"""Learning a network's edges from a table."""
