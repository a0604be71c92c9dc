"""A staggered grid, and how its fields lie in memory.

Pressure and viscosity sit at cell centres, and each velocity component on the cell's lower face:

          ┌──── v[i, j+1] ────┐
          │                   │
       u[i, j]    p[i, j]   u[i+1, j]
          │                   │
          └───── v[i, j] ─────┘

A field is one flat array of planes, rows and columns, with one layer of halo cells around it. Each row
starts on a cache line and is padded, so that a loop over whole packs may run past its end.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import as_strided

from surrogate_net.arrays import Array, aligned_zeros

AXES = (0, 1, 2)
AXIS_NAMES = "xyz"
VELOCITY = ("u", "v", "w")
Offset = tuple[int, int, int]

PACK_LIMIT = 16  # the widest pack that a grid loop may use
_CACHE_LINE, _PAGE = 64, 4096


@dataclass(frozen=True)
class Grid:
    cells: tuple[int, int, int]
    size: tuple[float, float, float]
    precision: str = "float64"

    @property
    def count(self) -> int:
        return math.prod(self.cells)

    def is_flat(self, axis: int) -> bool:
        """Nothing varies along an axis of one cell, which makes the flow two-dimensional."""
        return self.cells[axis] == 1

    def spacing(self, axis: int) -> float:
        return self.size[axis] / self.cells[axis]

    def faces(self, axis: int) -> Array:
        """The coordinate of each cell's lower face."""
        return np.arange(self.cells[axis]) * self.spacing(axis)

    def centres(self, axis: int) -> Array:
        return self.faces(axis) + self.spacing(axis) / 2

    @cached_property
    def order(self) -> tuple[int, int, int]:
        """The axes along which planes, rows and columns are counted. A flat axis goes in the middle."""
        middle = next((axis for axis in AXES if self.is_flat(axis)), 1)
        fast, slow = (axis for axis in AXES if axis != middle)
        return slow, middle, fast

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of planes, rows and columns."""
        slow, middle, fast = self.order
        return self.cells[slow], self.cells[middle], self.cells[fast]

    @cached_property
    def layout(self) -> Array:
        """For compiled code: planes, rows, columns, the strides of planes and rows, and the first cell."""
        planes, rows, columns = self.shape
        line = _CACHE_LINE // np.dtype(self.precision).itemsize
        pitch = -(-columns // PACK_LIMIT) * PACK_LIMIT + line
        halo_rows = rows > 1
        plane = (rows + 2 * halo_rows) * pitch
        return np.array([planes, rows, columns, plane, pitch, line + plane + halo_rows * pitch])

    @cached_property
    def strides(self) -> Array:
        """From one cell to the next along x, y and z, in elements."""
        strides = np.zeros(3, np.intp)
        strides[list(self.order)] = *self.layout[3:5], 1
        return strides * np.greater(self.cells, 1)

    @property
    def field_bytes(self) -> int:
        planes, _, _, plane, _, origin = self.layout.tolist()
        # Fields start at different places in a page, or loads from one would wait on stores to another.
        return -(-(origin + (planes + 1) * plane) * np.dtype(self.precision).itemsize // _PAGE) * _PAGE + 320

    def zeros(self, fields: int) -> list[Array]:
        length = self.field_bytes // np.dtype(self.precision).itemsize
        return list(aligned_zeros(fields * length, self.precision).reshape(fields, length))

    def view(self, field: Array, offset: Offset = (0, 0, 0)) -> Array:
        """The cells of a field, indexed [x, y, z], or their neighbours at `offset`."""
        first = self.layout[5] + self.strides @ offset
        return as_strided(field[first:], self.cells, tuple(self.strides * field.itemsize))
