"""The discrete Laplacian along one axis, in the forms that the solves on CPUs and GPUs use."""

from typing import NamedTuple

import numpy as np

from solver.backends.machine import one_blas_thread
from solver.grid.grid import Grid
from surrogate_net.arrays import Array
from surrogate_net.codegen.runtime import kernel


def couplings(grid: Grid, axis: int) -> tuple[Array, Array]:
    """The Laplacian's weights on the cell below and on the cell above. Nothing passes a bounded face."""
    widths = grid.widths(axis)
    inverse_gaps = 2 / (widths + np.roll(widths, 1))
    inverse_gaps[0] *= axis not in grid.bounded
    return inverse_gaps / widths, np.roll(inverse_gaps, -1) / widths


class Eigenbasis(NamedTuple):
    eigenvalues: Array  # of −∇², with 0 first
    forward: Array
    backward: Array

    @classmethod
    def of(cls, grid: Grid, axis: int, parity: int = 0) -> Eigenbasis:
        """With a `parity` of 1 or −1, the even or the odd modes of a symmetric axis, on its first half."""
        (below, above), root, one = couplings(grid, axis), np.sqrt(grid.widths(axis)), np.eye(grid.cells[axis])
        matrix = np.diag(below + above) - below[:, None] * np.roll(one, -1, 1) - above[:, None] * np.roll(one, 1, 1)
        if parity:
            half = len(root) // 2
            matrix, root = (matrix + parity * matrix[:, ::-1])[:half, :half], root[:half]
        with one_blas_thread():
            values, vectors = np.linalg.eigh(root[:, None] * matrix / root)
        values[0] *= parity < 0
        forward, backward = (
            np.ascontiguousarray(m, grid.precision) for m in (vectors.T * root, vectors / root[:, None])
        )
        return cls(values, forward, backward)


def wave_eigenvalues(numbers: Array, period: int, spacing: float) -> Array:
    return (2 * np.sin(np.pi * numbers / period) / spacing) ** 2


def factorised(grid: Grid, eigenvalues: Array, gain: float, pivots: Array) -> Array:
    """Set `pivots[k]` to plane k's inverse pivots. Returns each plane's links below and above, and its source's factor.

    The mean mode is pinned to 0 in the last plane.
    """
    (below, above), inverse = couplings(grid, grid.order[0]), np.zeros_like(eigenvalues)
    for k in range(len(below)):
        pivot = -below[k] - above[k] - eigenvalues - below[k] * above[k - 1] * inverse
        pivots[k] = inverse = 1 / np.where((eigenvalues == 0) & (above[k] == 0), np.inf, pivot)
    return np.array([below, above, np.full(len(below), 1 / gain)], grid.precision)


def diagonalised(grid: Grid, eigenvalues: Array, gain: float) -> tuple[Eigenbasis, Array]:
    """The modes across the planes, and what each mode of the source is multiplied by."""
    basis = Eigenbasis.of(grid, grid.order[0])
    sums = np.add.outer(basis.eigenvalues, eigenvalues) * gain
    return basis, (-1 / np.where(sums == 0, np.inf, sums)).astype(grid.precision)


def cyclic_coefficients(eigenvalues: Array, planes: int, scale: float) -> Array:
    """For a periodic, uniform axis: r, 1/(1 − rⁿ) and the result's factor, for each λ.

    `tridiagonal` derives them. Where λ is 0, f is only multiplied by `scale`.
    """
    singular = eigenvalues == 0
    ratio = np.where(singular, 0, 2 / (2 + eigenvalues + np.sqrt(eigenvalues * (4 + eigenvalues))))
    with np.errstate(under="ignore"):
        return np.array([ratio, 1 / (1 - ratio**planes), scale * np.where(singular, 1, -ratio)])


def diffusion_couplings(grid: Grid, viscosity: float, signs: Array) -> Array:
    """The weights of ν ∂² across the planes on the point below and on the point above, for a halo with these signs."""
    widths, gaps = grid.whole.widths(axis := grid.order[0], halo=True), grid.whole.gaps(axis)
    if signs[0] == 0:  # the field is stored on the faces
        return viscosity / gaps[:-1] / np.array([widths[:-2], widths[1:-1]])
    return viscosity / widths[1:-1] / np.array([gaps[:-1], gaps[1:]])


@kernel
def factorise_diffusion(couplings: Array, weight: float, signs: Array, tables: Array) -> int:
    """Set the quarters of `tables` to the links below and above, the source's factors, and the inverse pivots.

    Returns the first unknown plane. A halo plane holds sign · (its neighbour) + a known part, and the source's factor
    takes the first of those out again.
    """
    n = couplings.shape[1]
    below, above, scale, inverse = tables[:n], tables[n : 2 * n], tables[2 * n : 3 * n], tables[3 * n :]
    bottom, top = int(signs[0] == 0), n - 1  # a component normal to the wall is known in plane 0
    for k in range(bottom, top + 1):
        below[k], above[k] = -weight * couplings[0, k], -weight * couplings[1, k]
        scale[k] = 1 + below[k] * signs[0] * (k == bottom) + above[k] * signs[1] * (k == top)
        pivot = scale[k] - below[k] - above[k]
        inverse[k] = 1 / (pivot - below[k] * above[k - 1] * inverse[k - 1] if k > bottom else pivot)
    return bottom
