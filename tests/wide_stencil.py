"""A term that reads two cells away, as a researcher might write one."""

from solver.physics.equations import U, advective_flux


def advection_with_hyperviscosity(s, i, j):
    """The flux of u_i along j, with a third difference added. It lies between the cells `below` and `below` + 1."""
    below = 0 if i == j else -1
    u = [s.shift(U[i], j, below + step) for step in (-1, 0, 1, 2)]
    return advective_flux(s, i, j) + 0.02 * (u[3] - u[0] - 3 * (u[2] - u[1]))
