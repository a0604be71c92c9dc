"""The two linear solves of a stage, from small dense matrices along each axis."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from solver.grid.fields import Field
from solver.grid.grid import AXES, Grid
from surrogate_net.arrays import Array


def _along(axis: int, matrix: Array, values: Array) -> Array:
    return np.moveaxis(np.tensordot(matrix, values, (1, axis)), 0, axis)


def _modes(grid: Grid, axis: int) -> tuple[Array, Array]:
    """The eigenvalues of −∂², with 0 first, and its eigenvectors V, which have Vᵀ diag(widths) V = 1."""
    cells = np.eye(grid.cells[axis])
    differences = cells - np.roll(cells, 1, axis=0)  # across each cell's lower face
    if axis in grid.bounded:
        differences[0] = 0  # nothing passes the ends
    stiffness = differences.T @ (differences / grid.gaps(axis)[:-1, None])
    values, vectors = scipy.linalg.eigh(stiffness, np.diag(grid.widths(axis)))
    return np.append(0, values[1:]), vectors


class Poisson:
    """In the eigenvectors of all three axes, the Laplacian is diagonal. The solution has mean 0."""

    def __init__(self, potential: Field) -> None:
        self._potential, self._grid = potential, potential.grid
        eigenvalues, self._vectors = zip(*(_modes(self._grid, axis) for axis in AXES), strict=True)
        self._eigenvalues = np.array(sum(np.ix_(*eigenvalues)))
        self._eigenvalues[0, 0, 0] = np.inf

    def __call__(self) -> bool:
        values = self._grid.view(self._potential).astype(np.float64)
        if not np.isfinite(values).all():
            return False
        for axis, vectors in enumerate(self._vectors):
            values = _along(axis, vectors.T * self._grid.widths(axis), values)
        values /= -self._eigenvalues
        for axis, vectors in enumerate(self._vectors):
            values = _along(axis, vectors, values)
        self._potential.put(values)
        self._potential.fill_halo()
        return True


def implicit_diffusion(diffusivity: float, fields: Sequence[Field], weight: float) -> None:
    """Solves for the change δ of each field f: (1 − weight · ν ∂²) δ = weight · ν ∂²f, where δ is 0 on fixed faces."""
    grid = fields[0].grid
    axis, count = grid.order[0], grid.shape[0]
    for u in fields:
        on_faces = u.boundary.sign(axis, 0) == 0
        # From the cells of a line, and one halo cell at each end, to the second derivative at those cells.
        widths, gaps = grid.widths(axis, halo=True), grid.gaps(axis)
        steps, sizes = (widths[:-1], gaps[:-1]) if on_faces else (gaps, widths[1:-1])
        second = np.diff(np.diff(np.eye(count + 2), axis=0) / steps[:, None], axis=0) / sizes[:, None]
        second *= weight * diffusivity
        if on_faces:
            second[0] = 0  # this value lies on the face
        extension = np.eye(count + 2, count, -1)
        extension[0, 0], extension[-1, -1] = u.boundary.sign(axis, 0), u.boundary.sign(axis, 1)

        step = np.array(grid.step(axis))
        below, above = grid.view(u, tuple(-step)).take([0], axis), grid.view(u, tuple(step)).take([-1], axis)
        line = np.concatenate([below, grid.view(u), above], axis)
        u.put(grid.view(u) + _along(axis, np.linalg.solve(np.eye(count) - second @ extension, second), line))
        u.fill_halo()
