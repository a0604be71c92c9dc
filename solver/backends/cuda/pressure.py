"""The pressure solve on a GPU. Each transform moves all the planes between the potential and a spare field."""

import math
from functools import partial
from typing import Any

import numpy as np

from solver.backends.cuda import tridiagonal
from solver.backends.cuda.gpu import Gpu, Launch, Matrices, Step
from solver.backends.cuda.source import CudaSource
from solver.backends.laplacian import Eigenbasis, cyclic_coefficients, diagonalised, factorised, wave_eigenvalues
from solver.backends.source import CELL_INDEX
from solver.grid.fields import Field
from solver.grid.grid import Grid
from solver.grid.stencil import Stencils
from surrogate_net.arrays import Array


def _matrix(gpu: Gpu, values: Array) -> Matrices:
    return Matrices(gpu.array(values).memory, len(values), len(values), len(values))


class _Transforms:
    """Fourier's along the axes in `_waves`. cuFFT has no cosine transform, and a GPU multiplies matrices fast.

    `eigenvalues` is indexed [row, column], as the modes lie in a plane. A round trip multiplies by `gain`.
    """

    def __init__(self, gpu: Gpu, grid: Grid) -> None:
        self._gpu, self._grid, (_, middle, fast) = gpu, grid, grid.order
        plain = [axis for axis in (fast, middle) if axis in grid.active_axes and grid.is_plain(axis)]
        self._waves = plain if fast in plain else []
        others = [axis for axis in (fast, middle) if axis in grid.active_axes and axis not in self._waves]
        self._bases, lines = {axis: Eigenbasis.of(grid, axis) for axis in others}, []
        for axis in (middle, fast):
            count = grid.cells[axis]
            # Real and imaginary parts alternate along a row.
            modes = np.arange(count // 2 + 1).repeat(2) if axis == fast in self._waves else np.arange(count)
            waves = wave_eigenvalues(modes, count, grid.spacing(axis))
            lines.append(self._bases[axis].eigenvalues if axis in others else waves)
        self.eigenvalues, self.gain = np.add.outer(lines[0], lines[1]), math.prod(grid.cells[a] for a in self._waves)

    def _planes(self, values: Any, as_one: bool) -> Matrices:
        """As one tall matrix, they include the halo rows between them."""
        planes, rows, _, plane, pitch, origin = self._grid.layout.tolist()
        memory, width = values.memory[origin:], self.eigenvalues.shape[1]
        if as_one:
            return Matrices(memory, (planes - 1) * plane // pitch + rows, width, pitch)
        return Matrices(memory, rows, width, pitch, planes, plane)

    def _fourier(self, here: Array, there: Array) -> tuple[Step, Step]:
        by_rows = self._grid.order[1] not in self._waves
        values, modes = (self._planes(one, by_rows) for one in (here, there))
        if by_rows:
            values, modes = (m._replace(rows=1, number=m.rows, stride=m.pitch) for m in (values, modes))
        return self._gpu.fourier(values._replace(columns=self._grid.shape[2]), modes)

    def _product(self, axis: int, matrix: Array, here: Array, there: Array) -> Step:
        along_rows = axis == self._grid.order[2]
        given, out = (self._planes(one, along_rows) for one in (here, there))
        if along_rows:
            return self._gpu.product(given, _matrix(self._gpu, matrix.T), out)
        return self._gpu.product(_matrix(self._gpu, matrix), given, out)

    def between(self, here: Array, there: Array) -> tuple[list[Step], list[Step]]:
        """What transforms `here`, and what takes it back. After an odd number of steps, the modes are `there`."""
        pairs = []
        if self._waves:
            pairs.append(self._fourier(here, there))
            here, there = there, here
        for axis, (_, forward, backward) in self._bases.items():
            pairs.append((self._product(axis, forward, here, there), self._product(axis, backward, there, here)))
            here, there = there, here
        return [step for step, _ in pairs], [step for _, step in reversed(pairs)]


def _by_eigenvectors(gpu: Gpu, grid: Grid, transforms: _Transforms, modes: Any, spare: Any) -> list[Step]:
    planes, rows, columns, plane, pitch, origin = grid.layout.tolist()
    basis, factors = diagonalised(grid, transforms.eigenvalues, transforms.gain)
    inverse, source = np.zeros(grid.field_length, grid.precision), CudaSource(gpu, Stencils(grid, 0))
    grid.view(inverse)[:] = factors.transpose(np.argsort(grid.order))
    scale = source.kernel("scaling", {"inverse": gpu.array(inverse)}, ["phi"], [CELL_INDEX, "phi[n] *= inverse[n]"])
    here, there = (Matrices(one.memory[origin:], planes, (rows - 1) * pitch + columns, plane) for one in (modes, spare))
    return [
        gpu.product(_matrix(gpu, basis.forward), here, there),
        partial(scale, spare),
        gpu.product(_matrix(gpu, basis.backward), there, here),
    ]


def _across_planes(gpu: Gpu, grid: Grid, transforms: _Transforms, modes: Array, spare: Array) -> list[Step]:
    slow, eigenvalues = grid.order[0], transforms.eigenvalues
    layout, threads = (grid.shape[0], *eigenvalues.shape, *grid.layout[3:]), (eigenvalues.size,)
    if slow in grid.bounded:
        pivots = np.zeros((grid.shape[0], *eigenvalues.shape), grid.precision)
        factors = gpu.array(factorised(grid, eigenvalues, transforms.gain, pivots))
        return [
            Launch(gpu, tridiagonal.thomas, threads, *layout, 0, factors, gpu.array(pivots), eigenvalues.size, 1, modes)
        ]
    if slow in grid.stretched:
        return _by_eigenvectors(gpu, grid, transforms, modes, spare)
    square = grid.spacing(slow) ** 2
    tables = cyclic_coefficients(square * eigenvalues, grid.shape[0], square / transforms.gain)
    return [Launch(gpu, tridiagonal.cyclic, threads, *layout, gpu.array(tables), modes)]


class CudaPoisson:
    def __init__(self, gpu: Gpu, potential: Field) -> None:
        self._potential, grid = potential, potential.grid
        transforms, fields = _Transforms(gpu, grid), [potential.memory, gpu.zeros(grid.field_length, grid.precision)]
        there, back = transforms.between(*fields)
        self._steps = there + _across_planes(gpu, grid, transforms, *fields[:: -1 if len(there) % 2 else 1]) + back

    def __call__(self) -> bool:
        for step in self._steps:
            step()
        self._potential.fill_halo()
        return math.isfinite(self._potential.memory[self._potential.grid.layout[5]])  # it depends on every cell
