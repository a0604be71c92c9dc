"""Grids, and the generator that turns point functions into threaded, vectorised loops over them."""
