"""Bodies on a GPU. Each point keeps its own share of the force until that is asked for."""

from __future__ import annotations

import numpy as np
from numba import cuda

from solver.backends.cuda.halo import Filling
from solver.backends.cuda.launching import Kernel, gpu_of
from solver.backends.cuda.totals import Totals
from solver.case.case import Case
from solver.grid.grid import Grid
from solver.grid.halo import Halo
from solver.physics.bodies.immersed import Bodies, slowed
from surrogate_net.arrays import Array


# fmt: off
def slow_down(
    longest: int, ends: Array, applied: Array, indices: Array, drag: Array, volumes: Array, forces: Array,
    u: Array, v: Array, w: Array, span: float, rate: float,
) -> None:
    # fmt: on
    m, component = cuda.grid(2)
    if component < 3 and m < ends[component + 1] - ends[component]:
        field, n = (u, v, w)[component], ends[component] + m
        before = field[indices[n]]
        after = slowed(before, drag[n], span)
        if m < applied[component]:
            field[indices[n]] = after
        forces[component * longest + m] += rate * volumes[n] * (before - after)


class CudaBodies(Bodies):
    def __init__(self, case: Case, grid: Grid, halos: list[Halo]) -> None:
        super().__init__(case, grid, halos)
        gpu, self._fill, self._kernels, self._totals = gpu_of(grid), Filling(grid, 3), [], []
        for points in self._points:
            counts = [len(found.indices) for found in points]
            *columns, applied = zip(*points, strict=True)
            tables = map(gpu.array, [np.cumsum([0, *counts]), np.array(applied), *map(np.concatenate, columns)])
            self._totals.append(totals := Totals(gpu, 3, 0, longest := max(counts)))
            self._kernels.append(Kernel(gpu, slow_down, (longest, 3), longest, *tables, totals.parts))

    @property
    def forces(self) -> Array:
        return np.reshape([totals()[0] for totals in self._totals], (-1, 3))

    def clear_forces(self) -> None:
        for totals in self._totals:
            totals.parts.clear()

    def hold(self, velocity: list[Array], span: float, step: float = 0.0) -> None:
        if self._openings:
            self._openings.balance(self._halos)
        for kernel in self._kernels:
            kernel(*velocity, span, 1 / step if step else 0.0)
        if self._kernels:
            self._fill(velocity, self._halos)
