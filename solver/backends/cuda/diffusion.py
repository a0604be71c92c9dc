"""Implicit diffusion on a GPU. All the lines share their pivots, which the host works out for each stage."""

from __future__ import annotations

import numpy as np

from solver.backends.cpu.diffusion import ImplicitDiffusion, factorise
from solver.backends.cpu.thread_pool import ThreadPool
from solver.backends.cuda.halo import Filling
from solver.backends.cuda.launching import Kernel, gpu_of
from solver.backends.cuda.memory import DeviceArray
from solver.backends.cuda.tridiagonal import thomas
from solver.grid.halo import Halo
from solver.grid.stencil import Stencils
from surrogate_net.arrays import Array


class CudaDiffusion(ImplicitDiffusion):
    def __init__(self, stencils: Stencils, pool: ThreadPool, halos: list[Halo]) -> None:
        super().__init__(stencils, pool, halos)
        grid, gpu, (planes, rows, columns) = self._grid, gpu_of(self._grid), self._grid.shape
        # For each component: the links below and above, the source's factors, and the inverse pivots.
        self._host, self._fill, self._kernels = np.zeros((3, 4, planes), grid.precision), Filling(grid, 3), []
        self._tables = gpu.array(self._host)
        for tables, signs in zip(self._tables.memory.reshape(3, -1), self._signs, strict=True):
            factors, pivots = DeviceArray(gpu, tables), DeviceArray(gpu, tables[3 * planes :])
            first = signs[0] == 0
            self._kernels.append(Kernel(gpu, thomas, (rows * columns,), *grid.layout, first, factors, pivots, 1, 0))

    def solve(self, velocity: list[Array], weight: float) -> None:
        for tables, couplings, signs in zip(self._host, self._couplings, self._signs, strict=True):
            bottom = factorise(self._grid.shape[0], couplings, weight, signs, tables)
            tables[3], tables[2] = tables[2], 1
            # A halo plane holds sign · (its neighbour) + a known part, and only that part is wanted.
            tables[2, bottom] -= tables[0, bottom] * signs[0]
            tables[2, -1] -= tables[1, -1] * signs[1]
        self._host[:, :2] *= -1
        self._tables[:] = self._host
        for kernel, u in zip(self._kernels, velocity, strict=True):
            kernel(u)
        self._fill(velocity, self._halos)
