"""Halo cells on a GPU, which also holds the rules and the faces' own values."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numba import cuda

from solver.backends.cuda.gpu import Gpu, Launch
from solver.grid.fields import Field
from solver.grid.grid import AXES, Grid
from solver.grid.halo import Halo, next_layer
from surrogate_net.arrays import Array

_AT_ONCE = 4  # fields in a launch
_SUMMING_THREADS = 256


# fmt: off
def fill(
    count: int, threads: int,
    field0: Array, table0: Array, values0: Array, field1: Array, table1: Array, values1: Array,
    field2: Array, table2: Array, values2: Array, field3: Array, table3: Array, values3: Array,
) -> None:
    # fmt: on
    """A thread sets one halo cell, from its column of `CudaHalo.table`."""
    m, number = cuda.grid(2)
    if number < count and m < threads:
        field, table = (field0, field1, field2, field3)[number], (table0, table1, table2, table3)[number]
        values, total = (values0, values1, values2, values3)[number], 0.0
        for row in range(1, 5):
            entry = table[row * threads + m]
            if entry:
                total += (1 if entry > 0 else -1) * (field if row == 1 else values)[abs(entry) - 1]
        if table[m]:
            field[table[m]] = total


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


def _most_cells(grid: Grid) -> int:
    """That the rules can set: the halo, and the first layer along each axis."""
    cells = np.array(grid.cells)[list(grid.active_axes)]
    return int(np.prod(cells + 2 * grid.halo_depth) - np.prod(cells - 1)) or 1


class Filling:
    """Fills the halos of `count` fields."""

    def __init__(self, gpu: Gpu, grid: Grid, count: int) -> None:
        counts = [min(_AT_ONCE, count - first) for first in range(0, count, _AT_ONCE)]
        self._kernels = [Launch(gpu, fill, (_most_cells(grid), n), n, _most_cells(grid)) for n in counts]

    def fields(self, fields: Sequence[Field]) -> None:
        self([field.memory for field in fields], [field.halo for field in fields])

    def __call__(self, fields: Sequence[Any], halos: Sequence[Any]) -> None:
        parts = [part for field, halo in zip(fields, halos, strict=True) for part in (field, halo.table, halo.values)]
        parts += parts[:3] * (-len(fields) % _AT_ONCE)
        for n, kernel in enumerate(self._kernels):
            kernel(*parts[3 * _AT_ONCE * n : 3 * _AT_ONCE * (n + 1)])


class CudaHalo(Halo):
    def __init__(self, gpu: Gpu, grid: Grid, tables: dict[bytes, Any]) -> None:
        super().__init__(grid, gpu.array, lambda: None)
        self._gpu, self._tables = gpu, tables  # by their rules, which many fields share
        self._integrals: dict[tuple[int, int], tuple[Launch, Array]] = {}
        self._blends: dict[tuple[int, int], Launch] = {}

    @property
    def table(self) -> Any:
        """Rows for the halo cells' indices, their sources, and a face's value for each axis, as ±(1 + index) or 0.

        The rules only copy, negate and add. So applying them to indices shows where each value comes from.
        """
        if (key := self.rules.tobytes()) not in self._tables:
            places = np.arange(1, (size := self._grid.field_length) + 1, dtype="int32" if size < 2**29 else "int64")
            self.apply_rules(probe := places.copy(), np.zeros(len(self.values), int))
            rows = [targets := np.flatnonzero(probe != places), probe[targets]]
            for axis in AXES:
                values = np.zeros(len(self.values), int)
                for stretch in (self._stretch(*face) for face in self.fixed if face[0] == axis):
                    values[stretch] = 1 + np.arange(stretch.start, stretch.stop)
                self.apply_rules(probe := np.zeros(size, places.dtype), values)
                rows.append(probe[targets])
            padded = np.pad(rows, ((0, 0), (0, _most_cells(self._grid) - len(targets))))
            self._tables[key] = self._gpu.array(padded.astype(places.dtype))
        return self._tables[key]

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
