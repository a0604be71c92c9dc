"""Halo cells on a GPU, which also holds the rules and the faces' own values."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numba import cuda

from solver.backends.cuda.gpu import Gpu, Launch
from solver.grid.fields import Field
from solver.grid.grid import Grid
from solver.grid.halo import LAYERS, NO_VALUES, RULE_LENGTH, SIGN, SOURCE, SOURCE_STEP, TARGET, VALUES, Halo, next_layer
from surrogate_net.arrays import Array

_AT_ONCE = 4  # fields in a launch
_SUMMING_THREADS = 256


# fmt: off
def fill(
    count: int, depth: int, planes: int, rows: int, columns: int, plane: int, pitch: int, origin: int,
    field0: Array, rules0: Array, values0: Array, field1: Array, rules1: Array, values1: Array,
    field2: Array, rules2: Array, values2: Array, field3: Array, rules3: Array, values3: Array,
) -> None:
    # fmt: on
    """A thread sets the halo cells at both ends of a line. It follows the rules back to a cell that none sets."""
    m, number = cuda.grid(2)
    extra, length = depth if rows > 1 else 0, columns + 2 * depth
    in_planes, in_rows = (rows + 2 * extra) * length, planes * length if rows > 1 else 0
    if number >= count or m >= in_planes + in_rows + planes * rows:
        return
    field = (field0, field1, field2, field3)[number]
    rules, values = (rules0, rules1, rules2, rules3)[number], (values0, values1, values2, values3)[number]
    across = 0 if m < in_planes else 1 if m < in_planes + in_rows else 2
    for side in range(2):
        own = (2 * across + side) * RULE_LENGTH
        for n in range(rules[own + LAYERS]):
            layer = rules[own + TARGET] + (2 * side - 1) * n
            if across == 0:
                k, j, i = layer, m // length - extra, m % length - depth
            elif across == 1:
                k, j, i = (m - in_planes) // length, layer, (m - in_planes) % length - depth
            else:
                k, j, i = (m - in_planes - in_rows) // rows, (m - in_planes - in_rows) % rows, layer
            target, known, sign = origin + k * plane + j * pitch + i, 0.0, 1.0
            for place in range(3):
                layer = (k, j, i)[place]
                rule = (2 * place + (layer > 0)) * RULE_LENGTH
                beyond = layer - rules[rule + TARGET] if layer > 0 else rules[rule + TARGET] - layer
                if 0 <= beyond < rules[rule + LAYERS]:
                    if rules[rule + VALUES] != NO_VALUES:
                        slow, fast = (j, i) if place == 0 else (k, i) if place == 1 else (k, j)
                        width = rows + 2 * depth if place == 2 else length
                        known += sign * values[rules[rule + VALUES] + (slow + depth) * width + fast + depth]
                    sign, source = sign * rules[rule + SIGN], rules[rule + SOURCE] + rules[rule + SOURCE_STEP] * beyond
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

    def __init__(self, gpu: Gpu, grid: Grid, count: int) -> None:
        (planes, rows, columns), depth = grid.shape, grid.halo_depth
        threads = (rows + 2 * depth + planes if rows > 1 else 1) * (columns + 2 * depth) + planes * rows
        counts = [min(_AT_ONCE, count - first) for first in range(0, count, _AT_ONCE)]
        self._kernels = [Launch(gpu, fill, (threads, n), n, depth, *grid.layout) for n in counts]

    def fields(self, fields: Sequence[Field]) -> None:
        self([field.memory for field in fields], [field.halo for field in fields])

    def __call__(self, fields: Sequence[Any], halos: Sequence[Any]) -> None:
        parts = [part for field, halo in zip(fields, halos, strict=True) for part in (field, halo.table, halo.values)]
        parts += parts[:3] * (-len(fields) % _AT_ONCE)
        for n, kernel in enumerate(self._kernels):
            kernel(*parts[3 * _AT_ONCE * n : 3 * _AT_ONCE * (n + 1)])


class CudaHalo(Halo):
    def __init__(self, gpu: Gpu, grid: Grid) -> None:
        super().__init__(grid, gpu.array, lambda: None)
        self._gpu, self.table = gpu, gpu.array(self.rules)
        self._integrals: dict[tuple[int, int], tuple[Launch, Array]] = {}
        self._blends: dict[tuple[int, int], Launch] = {}

    def fix(self, axis: int, side: int, on_face: bool) -> None:
        super().fix(axis, side, on_face)
        self.table[:] = self.rules

    def integral(self, axis: int, side: int, areas: Array) -> float:
        if (axis, side) not in self._integrals:
            size, start = self._size(axis), self._stretch(axis, side).start
            self._inner(axis, stored := np.zeros(size))[:] = areas
            parts = self._gpu.zeros(threads := min(size, _SUMMING_THREADS))
            kernel = Launch(self._gpu, integrate, (threads,), start, size, threads, self._gpu.array(stored), parts)
            self._integrals[axis, side] = kernel, parts
        kernel, parts = self._integrals[axis, side]
        kernel(self.values)
        return float(parts.copy().sum())

    def _blend(self, axis: int, side: int) -> Launch:
        self._read.pop((axis, side), None)
        if (axis, side) not in self._blends:
            size, start = self._size(axis), self._stretch(axis, side).start
            places = self._stored(axis, self._grid.layer_indices(axis, next_layer(side)), "int64")
            self._blends[axis, side] = Launch(self._gpu, blend, (size,), start, size, self._gpu.array(places))
        return self._blends[axis, side]

    def relax(self, axis: int, side: int, field: Field, share: float) -> None:
        self._blend(axis, side)(self.values, field.memory, share, 0.0)

    def lower(self, axis: int, side: int, amount: float) -> None:
        self._blend(axis, side)(self.values, self.values, 0.0, amount)

    @cached_property
    def _filling(self) -> Filling:
        return Filling(self._gpu, self._grid, 1)

    def fill(self, memory: Any) -> None:
        self._filling([memory], [self])
