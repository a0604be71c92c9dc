"""The plain back end on NumPy and SciPy. Read it first: the others are tested against it."""
