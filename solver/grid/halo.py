"""Halo cells. On each face of the box, one layer is set to sign · (another layer) + (the face's own values)."""

from __future__ import annotations

import copy
import math
from functools import cache, cached_property
from typing import Any

import numpy as np

from solver.backends.mpi.exchange import Exchange
from solver.grid.grid import AXES, Grid
from surrogate_net.arrays import Array
from surrogate_net.codegen.runtime import addressed, invoke, kernel, load, loop, point, store

_RULE = 4  # its length
_TARGET, _SOURCE, _SIGN, _VALUES = range(_RULE)
_NO_VALUES = -1


def _applying(lanes: int) -> Any:
    @point
    def apply(
        field: Any, first: int, step: int, count: int, across: int, table: Any, rule: int, values: Any, skip: int
    ) -> None:
        """A rule, to `count` cells `step` apart. `first` is in layer 0, and the layers are `across` apart."""
        target, source = first + table[rule + _TARGET] * across, first + table[rule + _SOURCE] * across
        sign, start = table[rule + _SIGN], table[rule + _VALUES]
        for begin in range(0, count, lanes):
            n = begin if lanes == 1 else min(begin, count - lanes)
            value = load(field, source + n * step, lanes)
            if start != _NO_VALUES:
                given = load(values, start + skip + n, lanes)
                value = given - value if sign else given
            store(field, target + n * step, value)

    return apply


_down_column, _along_row = _applying(1), _applying(4)  # a row has at least two cells, and two in its halo


def _fill(field: Any, k: int, layout: Any, table: Any, values: Any) -> None:
    """The table starts with a rule for each side of the planes, then of the rows, then of the columns."""
    rows, length, plane, pitch, origin = layout[1], layout[2] + 2, layout[3], layout[4], layout[5]
    first, extra = origin + k * plane, 1 if rows > 1 else 0
    for rule in range(4 * _RULE, 6 * _RULE, _RULE):
        _down_column(field, first, pitch, rows, 1, table, rule, values, (k + 1) * (rows + 2) + 1)
    for rule in range(2 * _RULE, (2 + 2 * extra) * _RULE, _RULE):
        _along_row(field, first - 1, 1, length, pitch, table, rule, values, (k + 1) * length)
    for rule in range(0, 2 * _RULE, _RULE):
        if k == table[rule + _SOURCE]:
            for j in range(-extra, rows + extra):
                _along_row(field, origin + j * pitch - 1, 1, length, plane, table, rule, values, (j + 1) * length)


@cache
def _compiled_fill(precision: str) -> Any:
    real, whole = f"CPointer({precision})", "CPointer(intp)"
    return addressed(f"void({real}, intp, {whole}, {whole}, {real})")(_fill)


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


def next_layer(side: int) -> int:
    """The stored layer beside a face, for a field that is stored on that face."""
    return -1 if side else 1


class Halo:
    """The rules for one field: periodic, and with no slope across the faces of a bounded axis until `fix` is called."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self.values = grid, grid.device.array(np.zeros(0, grid.precision))
        self.rules = np.zeros((3, 2, _RULE), np.intp)
        for place, axis in enumerate(grid.order):
            count = grid.cells[axis]
            sources = (0, count - 1) if axis in grid.bounded else (count - 1, 0)
            self.rules[place] = [(-1, sources[0], 1, _NO_VALUES), (count, sources[1], 1, _NO_VALUES)]
        self._table = np.append(self.rules, _compiled_fill(grid.precision).address)
        self._applied, self._exchange = self._table[:-1].reshape(self.rules.shape), Exchange(grid)
        self._apply()

    def _apply(self) -> None:
        """Where another block lies beyond, the rule does nothing. Every rank still keeps values for each face."""
        self._applied[:] = self.rules
        for place, axis in enumerate(self._grid.order):
            for side in (side for side in (0, 1) if self._grid.is_cut(axis) and not self._grid.has_face(axis, side)):
                self._applied[place, side] = -1, -1, 1, _NO_VALUES

    @property
    def arguments(self) -> tuple[Array, Array]:
        return self._table, self.values

    def rule(self, axis: int, side: int) -> Array:
        return self.rules[self._grid.order.index(axis), side]

    def sign(self, axis: int, side: int) -> int:
        return int(self.rule(axis, side)[_SIGN])

    def fix(self, axis: int, side: int, on_face: bool) -> None:
        """Let the field take given values on this face, 0 at first. It is stored there, or half a cell away."""
        rule = self.rule(axis, side)
        rule[_TARGET] += on_face and side == 0
        rule[_SIGN], rule[_VALUES] = 0 if on_face else -1, len(self.values)
        size = self._size(axis)
        self.values = self._grid.device.array(np.append(self.values, np.zeros(size, self.values.dtype)))
        self._apply()

    @property
    def fixed(self) -> list[tuple[int, int]]:
        return [(axis, side) for axis in AXES for side in (0, 1) if self.rule(axis, side)[_VALUES] != _NO_VALUES]

    @cached_property
    def _places(self) -> list[Array]:
        """Where a face's values lie among those stored for it, indexed [axis][x, y, z]."""
        return [self._inner(axis, np.arange(self._size(axis))).copy("K") for axis in AXES]

    def _size(self, axis: int) -> int:
        return math.prod(self._grid.cells[other] + 2 for other in AXES if other != axis)

    def _stretch(self, axis: int, side: int) -> slice:
        """Where a face's values lie among the others."""
        start = int(self.rule(axis, side)[_VALUES])
        return slice(start, start + self._size(axis))

    def _padded(self, axis: int, stored: Array) -> Array:
        """A face's values with their own halo, indexed [x, y, z]."""
        shape = [1 if other == axis else self._grid.cells[other] + 2 for other in self._grid.order]
        return stored.reshape(shape).transpose(np.argsort(self._grid.order))

    def _inner(self, axis: int, stored: Array) -> Array:
        return self._padded(axis, stored)[tuple(slice(None) if other == axis else slice(1, -1) for other in AXES)]

    def _stored(self, axis: int, values: Array | float, precision: str) -> Array:
        """Values on a face as they are stored, with their own halo filled."""
        stored = np.empty(self._size(axis), precision)
        self._inner(axis, stored)[:] = values
        padded = self._padded(axis, stored)
        for other in {*AXES} - {axis}:
            layers = padded.swapaxes(0, other)
            layers[0], layers[-1] = layers[[1, -2] if other in self._grid.bounded else [-2, 1]]
        return stored

    def get(self, axis: int, side: int) -> Array:
        return self.values[self._stretch(axis, side)][self._places[axis]] / (1 - self.sign(axis, side))

    def set(self, axis: int, side: int, values: Array | float) -> None:
        """The values on a fixed face, indexed [x, y, z] with one entry along `axis`."""
        stored = self._stored(axis, (1 - self.sign(axis, side)) * values, self._grid.precision)
        self.values[self._stretch(axis, side)] = stored

    def integral(self, axis: int, side: int, areas: Array) -> float:
        """Over the block's part of a face on which the field is stored. `areas` must be the same in each call."""
        return float(np.sum(areas * self.get(axis, side)))

    def relax(self, axis: int, side: int, field: Array, share: float) -> None:
        """Move the values on such a face by a share of the way to the field's next layer."""
        inner = self._grid.layer(field, axis, next_layer(side))
        self.set(axis, side, (1 - share) * self.get(axis, side) + share * inner)

    def lower(self, axis: int, side: int, amount: float) -> None:
        self.set(axis, side, self.get(axis, side) - amount)

    def with_zeros(self) -> Halo:
        """The same rules, for a rate of change."""
        halo = copy.copy(self)
        halo.values = self._grid.device.array(np.zeros(len(self.values), self._grid.precision))
        return halo

    def fill(self, field: Array, first: int = 0, last: int | None = None) -> None:
        fill_planes(field, first, self._grid.shape[0] if last is None else last, self._grid.layout, *self.arguments)
        self._exchange([field])
