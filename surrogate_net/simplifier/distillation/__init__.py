"""Training a smaller chain of dense layers to stand in for those of a network."""
