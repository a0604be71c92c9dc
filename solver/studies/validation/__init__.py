"""The shipped cases against published results."""
