"""A whole closure as source code for other solvers."""
