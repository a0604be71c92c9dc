"""The incompressible flow equations on a staggered grid, and their integration in time."""
