"""Implicit diffusion on a GPU. All the lines share their pivots, which the host works out for each stage."""

from collections.abc import Sequence

import numpy as np

from solver.backends.cuda.gpu import DeviceArray, Gpu, Launch
from solver.backends.cuda.halo import Filling
from solver.backends.cuda.tridiagonal import thomas
from solver.backends.laplacian import diffusion_couplings, factorise_diffusion
from solver.grid.fields import Field


class CudaDiffusion:
    def __init__(self, gpu: Gpu, fields: Sequence[Field], diffusivity: float) -> None:
        self._grid = grid = fields[0].grid
        self._signs, (planes, rows, columns) = [u.boundary.signs(grid.order[0]) for u in fields], grid.shape
        self._couplings, count = [diffusion_couplings(grid, diffusivity, signs) for signs in self._signs], len(fields)
        # For each field: the links below and above, the source's factors, and the inverse pivots.
        self._host, self._fill, self._kernels = (
            np.zeros((count, 4 * planes), grid.precision),
            Filling(gpu, grid, count),
            [],
        )
        self._tables = gpu.array(self._host)
        for tables, signs in zip(self._tables.memory.reshape(count, -1), self._signs, strict=True):
            factors, pivots = DeviceArray(gpu, tables), DeviceArray(gpu, tables[3 * planes :])
            first = signs[0] == 0
            self._kernels.append(Launch(gpu, thomas, (rows * columns,), *grid.layout, first, factors, pivots, 1, 0))

    def __call__(self, fields: Sequence[Field], weight: float) -> None:
        for tables, couplings, signs in zip(self._host, self._couplings, self._signs, strict=True):
            factorise_diffusion(couplings, weight, signs, tables)
        self._tables[:] = self._host
        for kernel, u in zip(self._kernels, fields, strict=True):
            kernel(u.memory)
        self._fill.fields(fields)
