"""Bodies on a GPU. Each point keeps its own share of the force until that is asked for."""

from collections.abc import Sequence

import numpy as np
from numba import cuda

from solver.backends.cpu.bodies import slowed
from solver.backends.cuda.gpu import Gpu, Launch
from solver.backends.cuda.halo import Filling
from solver.backends.cuda.totals import Totals
from solver.grid.backend import PointDrag, Points
from solver.grid.fields import Field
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


class CudaPointDrag(PointDrag):
    def __init__(self, gpu: Gpu, velocity: Sequence[Field], bodies: Sequence[Sequence[Points]]) -> None:
        self._velocity, self._fill, self._kernels, self._totals = velocity, Filling(gpu, velocity[0].grid, 3), [], []
        self._bodies, self._drags = bodies, []
        for points in bodies:
            counts = [len(found.indices) for found in points]
            *columns, applied = zip(*points, strict=True)
            tables = list(map(gpu.array, [np.cumsum([0, *counts]), np.array(applied), *map(np.concatenate, columns)]))
            self._drags.append(tables[3])
            self._totals.append(totals := Totals(gpu, 3, 0, longest := max(counts)))
            self._kernels.append(Launch(gpu, slow_down, (longest, 3), longest, *tables, totals.parts))

    def refresh(self) -> None:
        for drag, points in zip(self._drags, self._bodies, strict=True):
            drag[:] = np.concatenate([found.drag for found in points])

    def removed(self) -> Array:
        return np.reshape([totals()[0] for totals in self._totals], (-1, 3))

    def clear(self) -> None:
        for totals in self._totals:
            totals.parts.clear()

    def apply(self, span: float, weight: float) -> None:
        for kernel in self._kernels:
            kernel(*(u.memory for u in self._velocity), span, weight)
        self._fill.fields(self._velocity)
