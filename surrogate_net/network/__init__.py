"""Feed-forward networks in NumPy: the oracle for every compiled form, and their training."""
