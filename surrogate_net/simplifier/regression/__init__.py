"""Symbolic regression: a search for the formulas with the fewest numbers that follow a network."""
