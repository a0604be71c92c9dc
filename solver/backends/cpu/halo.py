"""Filling halo cells, a plane at a time."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from solver.backends.mpi.exchange import Exchange
from solver.grid.grid import Grid
from solver.grid.halo import LAYERS, NO_VALUES, RULE_LENGTH, SIGN, SOURCE, SOURCE_STEP, TARGET, VALUES, Halo
from surrogate_net.arrays import Array
from surrogate_net.codegen.runtime import cfunc, invoke, kernel, load, loop, point, store

_DEPTH = 6 * RULE_LENGTH  # its place in a halo's table, after the rules


def _applying(lanes: int) -> Any:
    @point
    def apply(
        field: Any,
        first: int,
        step: int,
        count: int,
        across: int,
        table: Any,
        face: int,
        layer: int,
        values: Any,
        skip: int,
    ) -> None:
        """One layer of a face's rule, to `count` cells `step` apart from `first`. The layers are `across` apart."""
        rule = face * RULE_LENGTH
        target = first + (table[rule + TARGET] + (2 * (face & 1) - 1) * layer) * across
        source = first + (table[rule + SOURCE] + table[rule + SOURCE_STEP] * layer) * across
        sign, start = table[rule + SIGN], table[rule + VALUES]
        for begin in range(0, count, lanes):
            n = begin if lanes == 1 else min(begin, count - lanes)
            value = load(field, source + n * step, lanes)
            if start != NO_VALUES:
                given = load(values, start + skip + n, lanes)
                value = given - value if sign else given
            store(field, target + n * step, value)

    return apply


_down_column, _along_row = _applying(1), _applying(4)  # a row has at least two cells, and two in its halo


def _fill(field: Any, k: int, layout: Any, table: Any, values: Any) -> None:
    """Faces 0 and 1 end the planes, 2 and 3 the rows, and 4 and 5 the columns."""
    depth, rows, plane, pitch, origin = table[_DEPTH], layout[1], layout[3], layout[4], layout[5]
    first, length, extra = origin + k * plane, layout[2] + 2 * depth, depth if rows > 1 else 0
    for face in range(4, 6):
        for layer in range(table[face * RULE_LENGTH + LAYERS]):
            skip = (k + depth) * (rows + 2 * depth) + depth
            _down_column(field, first, pitch, rows, 1, table, face, layer, values, skip)
    for face in range(2, 4):
        for layer in range(table[face * RULE_LENGTH + LAYERS]):
            _along_row(field, first - depth, 1, length, pitch, table, face, layer, values, (k + depth) * length)
    for face in range(2):
        rule = face * RULE_LENGTH
        for layer in range(table[rule + LAYERS]):
            if k == table[rule + SOURCE] + table[rule + SOURCE_STEP] * layer:
                for j in range(-extra, rows + extra):
                    start = origin + j * pitch - depth
                    _along_row(field, start, 1, length, plane, table, face, layer, values, (j + depth) * length)


@cache
def _compiled_fill(precision: str) -> Any:
    real, whole = f"CPointer({precision})", "CPointer(intp)"
    return cfunc(f"void({real}, intp, {whole}, {whole}, {real})")(_fill)


@loop
def fill_plane(field: Array, k: int, layout: Array, table: Array, values: Array) -> None:
    """Fill every halo cell that follows from plane k, corners too. Call it while the plane is still in cache.

    The table ends with the address of `_fill`, which spares compiling that within each kernel.
    """
    invoke(table[-1], (field.ctypes.data, k, layout.ctypes.data, table.ctypes.data, values.ctypes.data))


@kernel
def fill_planes(field: Array, first: int, last: int, layout: Array, table: Array, values: Array) -> None:
    for k in range(first, last):
        fill_plane(field, k, layout, table, values)


class CpuHalo(Halo):
    def __init__(self, grid: Grid, wait: Callable[[], None], exchange: Exchange) -> None:
        super().__init__(grid, np.asarray, wait)
        self.table = np.append(self.rules, [grid.halo_depth, _compiled_fill(grid.precision).address])
        self.rules, self._exchange = self.table[:_DEPTH].reshape(self.rules.shape), exchange

    def fill(self, memory: Array, first: int = 0, last: int | None = None) -> None:
        """From the planes `first` to `last` − 1, or from all."""
        fill_planes(
            memory, first, self._grid.shape[0] if last is None else last, self._grid.layout, self.table, self.values
        )
        self._exchange([memory])
