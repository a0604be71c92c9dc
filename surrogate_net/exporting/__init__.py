"""Source code that takes a network or a surrogate into other programs."""
