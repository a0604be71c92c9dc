"""The pressure solve on a GPU. Each transform moves all the planes between the potential and a spare field."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from solver.backends.cpu import cyclic_tridiagonal
from solver.backends.cpu.kernels import Sweep
from solver.backends.cpu.modes import Eigenbasis, wave_eigenvalues
from solver.backends.cpu.thread_pool import ThreadPool
from solver.backends.cpu.tridiagonal import diagonalised, factorised
from solver.backends.cuda import tridiagonal
from solver.backends.cuda.kernels import CudaSweep
from solver.backends.cuda.launching import Kernel, gpu_of
from solver.grid.grid import Grid
from solver.grid.halo import Halo
from solver.grid.stencil import Stencils, field
from solver.physics.pressure import Poisson
from surrogate_net.arrays import Array

Step = Callable[[], object]


class Matrices(NamedTuple):
    """A `number` of them, `stride` elements apart, each with its rows `pitch` apart."""

    memory: Any
    rows: int
    columns: int
    pitch: int
    number: int = 1
    stride: int = 0


def _matrix(grid: Grid, values: Array) -> Matrices:
    return Matrices(gpu_of(grid).array(values).memory, len(values), len(values), len(values))


class _Transforms:
    """Fourier's along the axes in `_waves`. cuFFT has no cosine transform, and a GPU multiplies matrices fast.

    `eigenvalues` is indexed [row, column], as the modes lie in a plane. A round trip multiplies by `gain`.
    """

    def __init__(self, grid: Grid) -> None:
        self._grid, (_, middle, fast) = grid, grid.order
        plain = [axis for axis in (fast, middle) if axis in grid.active_axes and grid.is_plain(axis)]
        self._waves = plain if fast in plain else []
        others = [axis for axis in (fast, middle) if axis in grid.active_axes and axis not in self._waves]
        self._bases, lines = {axis: Eigenbasis.of(grid, axis) for axis in others}, []
        for axis in (middle, fast):
            count = grid.cells[axis]
            # Real and imaginary parts alternate along a row.
            modes = np.arange(count // 2 + 1).repeat(2) if axis == fast in self._waves else np.arange(count)
            waves = wave_eigenvalues(modes, count, grid.spacing(axis))
            tridiagonal.append(self._bases[axis].eigenvalues if axis in others else waves)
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
        return gpu_of(self._grid).fourier(values._replace(columns=self._grid.shape[2]), modes)

    def _product(self, axis: int, matrix: Array, here: Array, there: Array) -> Step:
        grid, along_rows = self._grid, axis == self._grid.order[2]
        given, out = (self._planes(one, along_rows) for one in (here, there))
        if along_rows:
            return gpu_of(grid).product(given, _matrix(grid, matrix.T), out)
        return gpu_of(grid).product(_matrix(grid, matrix), given, out)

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


def _by_eigenvectors(grid: Grid, pool: ThreadPool, transforms: _Transforms, modes: Any, spare: Any) -> list[Step]:
    planes, rows, columns, plane, pitch, origin = grid.layout.tolist()
    basis, factors = diagonalised(grid, transforms.eigenvalues, transforms.gain)
    (inverse,), gpu = grid.zeros(1), gpu_of(grid)
    grid.put(inverse, factors.transpose(np.argsort(grid.order)))
    scale = CudaSweep("scaling", Stencils(grid, 0), pool, ["phi", "inverse"], {"phi": field("phi") * field("inverse")})
    here, there = (Matrices(one.memory[origin:], planes, (rows - 1) * pitch + columns, plane) for one in (modes, spare))
    return [
        gpu.product(_matrix(grid, basis.forward), here, there),
        partial(scale, spare, inverse),
        gpu.product(_matrix(grid, basis.backward), there, here),
    ]


def _across_planes(grid: Grid, pool: ThreadPool, transforms: _Transforms, modes: Array, spare: Array) -> list[Step]:
    gpu, slow, eigenvalues = gpu_of(grid), grid.order[0], transforms.eigenvalues
    layout, threads = (grid.shape[0], *eigenvalues.shape, *grid.layout[3:]), (eigenvalues.size,)
    if slow in grid.bounded:
        pivots = np.zeros((grid.shape[0], *eigenvalues.shape), grid.precision)
        factors = gpu.array(factorised(grid, eigenvalues, transforms.gain, pivots))
        return [
            Kernel(gpu, tridiagonal.thomas, threads, *layout, 0, factors, gpu.array(pivots), eigenvalues.size, 1, modes)
        ]
    if slow in grid.stretched:
        return _by_eigenvectors(grid, pool, transforms, modes, spare)
    square = grid.spacing(slow) ** 2
    tables = cyclic_tridiagonal.coefficients(square * eigenvalues, grid.shape[0], square / transforms.gain)
    return [Kernel(gpu, tridiagonal.ring, threads, *layout, gpu.array(tables), modes)]


class CudaPoisson(Poisson):
    def __init__(self, grid: Grid, pool: ThreadPool, source: Sweep, potential: Array, halo: Halo) -> None:
        self._source, self._potential, self._halo, self._first = source, potential, halo, grid.layout[5]
        transforms, fields = _Transforms(grid), [potential, *grid.zeros(1)]
        there, back = transforms.between(*fields)
        self._steps = there + _across_planes(grid, pool, transforms, *fields[:: -1 if len(there) % 2 else 1]) + back

    def solve(self, vector: list[Array]) -> bool:
        self._source(*vector, self._potential)
        for step in self._steps:
            step()
        self._halo.fill(self._potential)
        return math.isfinite(self._potential[self._first])  # each cell's φ depends on all the others
