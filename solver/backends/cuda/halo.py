"""Halo cells on a GPU, which also holds the rules and the faces' own values."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numba import cuda

from solver.backends.cuda.launching import Kernel, gpu_of
from solver.grid.grid import Grid
from solver.grid.halo import Halo, next_layer
from surrogate_net.arrays import Array

_AT_ONCE = 4  # fields in a launch
_SUMMING_THREADS = 256


# fmt: off
def fill(
    count: int, planes: int, rows: int, columns: int, plane: int, pitch: int, origin: int,
    field0: Array, rules0: Array, values0: Array, field1: Array, rules1: Array, values1: Array,
    field2: Array, rules2: Array, values2: Array, field3: Array, rules3: Array, values3: Array,
) -> None:
    # fmt: on
    """A thread sets two opposite cells. At an edge or corner, it follows the rules back to a cell that none sets."""
    m, number = cuda.grid(2)
    extra = 1 if rows > 1 else 0
    in_planes, in_rows = (rows + 2 * extra) * (columns + 2), extra * planes * (columns + 2)
    if number >= count or m >= in_planes + in_rows + planes * rows:
        return
    field = (field0, field1, field2, field3)[number]
    rules, values = (rules0, rules1, rules2, rules3)[number], (values0, values1, values2, values3)[number]
    for side in range(2):
        if m < in_planes:
            k, j, i = rules[4 * side], m // (columns + 2) - extra, m % (columns + 2) - 1
        elif m < in_planes + in_rows:
            k, j, i = (m - in_planes) // (columns + 2), rules[8 + 4 * side], (m - in_planes) % (columns + 2) - 1
        else:
            k, j, i = (m - in_planes - in_rows) // rows, (m - in_planes - in_rows) % rows, rules[16 + 4 * side]
        target, known, sign = origin + k * plane + j * pitch + i, 0.0, 1.0
        for place in range(3):
            layer = (k, j, i)[place]
            rule = 8 * place + 4 * (layer > 0)  # which holds the target, the source, the sign and the first value
            if layer == rules[rule] and (place != 1 or extra) and (place != 2 or j >= 0):
                if rules[rule + 3] >= 0:
                    slow, fast = (j, i) if place == 0 else (k, i) if place == 1 else (k, j)
                    width = (rows if place == 2 else columns) + 2
                    known += sign * values[rules[rule + 3] + (slow + 1) * width + fast + 1]
                sign, source = sign * rules[rule + 2], rules[rule + 1]
                k, j, i = (source, j, i) if place == 0 else (k, source, i) if place == 1 else (k, j, source)
        field[target] = known + sign * field[origin + k * plane + j * pitch + i] if sign else known


def integrate(start: int, size: int, threads: int, areas: Array, parts: Array, values: Array) -> None:
    first = cuda.grid(1)
    if first < threads:
        total = 0.0
        for m in range(first, size, threads):
            total += areas[m] * values[start + m]
        parts[first] = total


def blend(start: int, size: int, places: Array, values: Array, field: Array, share: float, amount: float) -> None:
    m = cuda.grid(1)
    if m < size:
        taken = share * field[places[m]] if share else 0.0
        values[start + m] = (1 - share) * values[start + m] + taken - amount


class Filling:
    """Fills the halos of `count` fields."""

    def __init__(self, grid: Grid, count: int) -> None:
        (planes, rows, columns), extra = grid.shape, grid.shape[1] > 1
        threads = (rows + 2 * extra + extra * planes) * (columns + 2) + planes * rows
        counts = [min(_AT_ONCE, count - first) for first in range(0, count, _AT_ONCE)]
        self._kernels = [Kernel(gpu_of(grid), fill, (threads, n), n, *grid.layout) for n in counts]

    def __call__(self, fields: Sequence[Any], halos: Sequence[Halo]) -> None:
        parts = [part for field, halo in zip(fields, halos, strict=True) for part in (field, *halo.arguments)]
        parts += parts[:3] * (-len(fields) % _AT_ONCE)
        for n, kernel in enumerate(self._kernels):
            kernel(*parts[3 * _AT_ONCE * n : 3 * _AT_ONCE * (n + 1)])


class CudaHalo(Halo):
    def __init__(self, grid: Grid) -> None:
        super().__init__(grid)
        self._gpu, self._rules = gpu_of(grid), grid.device.array(self.rules)
        self._integrals: dict[tuple[int, int], tuple[Kernel, Array]] = {}
        self._blends: dict[tuple[int, int], Kernel] = {}

    @property
    def arguments(self) -> tuple[Array, Array]:
        return self._rules, self.values

    def fix(self, axis: int, side: int, on_face: bool) -> None:
        super().fix(axis, side, on_face)
        self._rules[:] = self.rules

    def integral(self, axis: int, side: int, areas: Array) -> float:
        if (axis, side) not in self._integrals:
            size, start = self._size(axis), self._stretch(axis, side).start
            self._inner(axis, stored := np.zeros(size))[:] = areas
            parts = self._gpu.zeros(threads := min(size, _SUMMING_THREADS))
            kernel = Kernel(self._gpu, integrate, (threads,), start, size, threads, self._gpu.array(stored), parts)
            self._integrals[axis, side] = kernel, parts
        kernel, parts = self._integrals[axis, side]
        kernel(self.values)
        return float(parts.copy().sum())

    def _blend(self, axis: int, side: int) -> Kernel:
        if (axis, side) not in self._blends:
            size, start = self._size(axis), self._stretch(axis, side).start
            places = self._stored(axis, self._grid.layer_indices(axis, next_layer(side)), "int64")
            self._blends[axis, side] = Kernel(self._gpu, blend, (size,), start, size, self._gpu.array(places))
        return self._blends[axis, side]

    def relax(self, axis: int, side: int, field: Array, share: float) -> None:
        self._blend(axis, side)(self.values, field, share, 0.0)

    def lower(self, axis: int, side: int, amount: float) -> None:
        self._blend(axis, side)(self.values, self.values, 0.0, amount)

    @cached_property
    def _filling(self) -> Filling:
        return Filling(self._grid, 1)

    def fill(self, field: Array, first: int = 0, last: int | None = None) -> None:
        """All the planes, whichever are asked for."""
        self._filling([field], [self])
