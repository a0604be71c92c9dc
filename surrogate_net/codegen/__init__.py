"""From networks and formulas to vectorised machine code, by way of generated numba modules."""
