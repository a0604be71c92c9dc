"""The drag of bodies at their points."""

from collections.abc import Sequence
from typing import cast

import numba
import numpy as np

from solver.backends.cpu.halo import CpuHalo
from solver.grid.backend import PointDrag, Points
from solver.grid.fields import Field
from surrogate_net.arrays import Array
from surrogate_net.codegen.runtime import at, kernel


@numba.njit(inline="always")  # which lets a GPU's kernel use it too
def slowed(before: float, drag: float, span: float) -> float:
    return 0.0 if drag == np.inf else before / (1 + span * drag)


@kernel
def _slow_down(field: Array, indices: Array, drag: Array, volumes: Array, applied: int, span: float) -> float:
    removed = 0.0
    for n in range(len(indices)):
        before = field[at(indices[n])]
        after = slowed(before, drag[n], span)
        if n < applied:
            field[at(indices[n])] = after
        removed += volumes[n] * (before - after)
    return removed


class CpuPointDrag(PointDrag):
    def __init__(self, velocity: Sequence[Field], points: Sequence[Sequence[Points]]) -> None:
        self._velocity, self._points, self._removed = velocity, points, np.zeros((len(points), 3))
        ends = [(own.indices.min(), own.indices.max()) for body in points for own in body if len(own.indices)]
        planes = (np.array(ends) - velocity[0].grid.layout[5]) // velocity[0].grid.layout[3]
        self._planes = (int(planes.min()), int(planes.max()) + 1) if ends else (0, 0)

    def apply(self, span: float, weight: float) -> None:
        for i, u in enumerate(self._velocity):
            values = np.asarray(u)
            for removed, points in zip(self._removed, self._points, strict=True):
                removed[i] += weight * _slow_down(values, *points[i], span)
            cast(CpuHalo, u.halo).fill(values, *self._planes)

    def removed(self) -> Array:
        return self._removed

    def clear(self) -> None:
        self._removed.fill(0)
