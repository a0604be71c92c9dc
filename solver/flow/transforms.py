"""Transforms within the planes, to modes in which the Laplacian is diagonal.

They are Fourier where an axis is periodic and uniform, and cosine where it is bounded and uniform. Along a stretched
axis, or a short one, the transform is a product with the matrix of the Laplacian's eigenvectors.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pyfftw
from numpy.lib.stride_tricks import as_strided

from solver.kernels.grid import SHORT_AXIS, Grid
from solver.kernels.team import one_blas_thread
from surrogate_net.arrays import Array

Step = Callable[[], object]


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
    def of(cls, grid: Grid, axis: int) -> Eigenbasis:
        (below, above), root, one = couplings(grid, axis), np.sqrt(grid.widths(axis)), np.eye(grid.cells[axis])
        matrix = np.diag(below + above) - below[:, None] * np.roll(one, -1, 1) - above[:, None] * np.roll(one, 1, 1)
        with one_blas_thread():
            values, vectors = np.linalg.eigh(root[:, None] * matrix / root)
        values[0] = 0
        forward, backward = (
            np.ascontiguousarray(m, grid.precision) for m in (vectors.T * root, vectors / root[:, None])
        )
        return cls(values, forward, backward)


def _plan(source: Array, target: Array, axes: tuple[int, ...], direction: str | list[str]) -> Step:
    """FFTW_MEASURE would choose by timing, and change the last bits between runs."""
    return pyfftw.FFTW(source, target, axes, direction, ["FFTW_ESTIMATE"], threads=1).execute


class Transforms:
    """`eigenvalues` is indexed [row, column], as the modes lie in a plane. A round trip multiplies by `gain`."""

    def __init__(self, grid: Grid) -> None:
        self._grid, (_, middle, fast) = grid, grid.order
        self._kinds = {fast: self._kind(fast), middle: self._kind(middle)}
        if self._kinds[middle] == "fourier" and self._kinds[fast] != "fourier":
            self._kinds[middle] = "matrix"
        self._bases = {axis: Eigenbasis.of(grid, axis) for axis, kind in self._kinds.items() if kind == "matrix"}
        self.uses_blas, self.gain, lines = bool(self._bases), 1, []
        for axis in (middle, fast):
            count, kind = grid.cells[axis], self._kinds[axis]
            # Real and imaginary parts alternate along a row.
            modes = np.arange(count // 2 + 1).repeat(2) if (axis, kind) == (fast, "fourier") else np.arange(count)
            period = {"fourier": count, "cosine": 2 * count}.get(kind, 1)
            sines = (2 * np.sin(np.pi * modes / period) / grid.spacing(axis)) ** 2
            lines.append(self._bases[axis].eigenvalues if kind == "matrix" else sines)
            self.gain *= period
        self.eigenvalues = np.add.outer(lines[0], lines[1])

    def _kind(self, axis: int) -> str:
        grid = self._grid
        if grid.is_flat(axis):
            return "none"
        if axis in grid.stretched or (axis in grid.bounded and grid.cells[axis] <= SHORT_AXIS):
            return "matrix"
        return "cosine" if axis in grid.bounded else "fourier"

    def steps(self, field: Array, first: int, last: int) -> tuple[list[Step], list[Step]]:
        """What transforms planes first to last − 1 of the field in place, and what takes them back."""
        _, rows, columns, plane, pitch, origin = self._grid.layout.tolist()
        _, middle, fast = self._grid.order
        start, count = field[origin + first * plane :][: (last - first) * plane], last - first
        strides = [n * start.itemsize for n in (plane, pitch)]
        values = as_strided(start, (count, rows, columns), (*strides, start.itemsize))
        forward: list[Step] = []
        backward: list[Step] = []
        if self._kinds[fast] == "fourier":
            pairs, axes = start.view(np.result_type(start, 1j)), (1, 2) if self._kinds[middle] == "fourier" else (2,)
            modes = as_strided(pairs, (count, rows, columns // 2 + 1), (*strides, pairs.itemsize))
            forward.append(_plan(values, modes, axes, "FFTW_FORWARD"))
            backward.append(_plan(modes, values, axes, "FFTW_BACKWARD"))
            values = as_strided(start, (count, *self.eigenvalues.shape), values.strides)
        for axis, place in ((fast, 2), (middle, 1)):
            if self._kinds[axis] == "cosine":
                forward.append(_plan(values, values, (place,), ["FFTW_REDFT10"]))
                backward.insert(0, _plan(values, values, (place,), ["FFTW_REDFT01"]))
        forward += self._products(values, {axis: basis.forward for axis, basis in self._bases.items()})
        backward[:0] = self._products(values, {axis: basis.backward for axis, basis in self._bases.items()})
        return forward, backward

    def _products(self, values: Array, matrices: dict[int, Array]) -> list[Step]:
        """From the planes to a buffer, and back."""
        if not matrices:
            return []
        (_, middle, fast), (count, rows, columns) = self._grid.order, values.shape
        spacing = values.strides[0] // values.strides[1]  # in rows, from one plane to the next
        buffer = np.zeros((count, spacing, columns), values.dtype)
        there: Step = partial(np.copyto, buffer[:, :rows], values)
        if fast in matrices:
            # One tall product, over the halo rows too, is much faster than one for each plane.
            tall = as_strided(values, ((count - 1) * spacing + rows, columns), values.strides[1:])
            there = partial(np.matmul, tall, matrices[fast].T.copy(), out=buffer.reshape(-1, columns)[: len(tall)])
        if middle in matrices:
            return [there, partial(np.matmul, matrices[middle], buffer[:, :rows], out=values)]
        return [there, partial(np.copyto, values, buffer[:, :rows])]
