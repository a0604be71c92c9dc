"""What a model computes, in NumPy and as expressions: the oracle for every compiled form."""
