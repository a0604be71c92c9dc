"""Proved bounds on the difference between a network and its surrogate."""
