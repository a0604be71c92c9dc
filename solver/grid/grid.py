"""A staggered grid, and how its fields lie in memory.

Pressure and viscosity sit at cell centres, and each velocity component on the cell's lower face:

          ┌──── v[i, j+1] ────┐
          │                   │
       u[i, j]    p[i, j]   u[i+1, j]
          │                   │
          └───── v[i, j] ─────┘

A field is one flat array of planes, rows and columns, with `halo_depth` layers of halo cells around it. Each row
starts on a cache line and is padded, so that a loop over whole SIMD vectors may run past its end. Along a bounded
axis, the component across it has its first value on the lower boundary, and its halo value on the upper one.

On several ranks, each has a grid that is one block of the `whole`. Cells, coordinates and fields are then the block's,
while the size, the origin and the kinds of the axes stay the box's.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import ArrayLike

from solver.grid.ranks import Ranks
from solver.grid.tiling import Tiling, Window
from surrogate_net.arrays import Array

AXES = (0, 1, 2)
AXIS_NAMES = "xyz"
VELOCITY = ("u", "v", "w")
Offset = tuple[int, int, int]

MAX_LANES = 16  # of the widest SIMD vector that a grid loop may use
MAX_HALO_DEPTH = 4  # two rows' halos must fit in the cache line between them
_SHORT_AXIS = 48  # a periodic axis with more cells goes along the rows, where a GPU can transform it
_CACHE_LINE, _PAGE, _BATCH_CELLS = 64, 4096, 4096


@dataclass(frozen=True, eq=False)
class Grid:
    cells: tuple[int, int, int]
    size: tuple[float, float, float]
    precision: str = "float64"
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)
    stretched: Mapping[int, Array] = field(default_factory=dict)  # the edges along each such axis
    bounded: Collection[int] = ()  # the axes that are not periodic
    walled: Collection[int] = ()  # those among them that end in a wall
    halo_depth: int = 1
    tiling: Tiling = field(default_factory=Tiling)
    block_of: Grid | None = None

    def block(self, tiling: Tiling) -> Grid:
        x, y, z = (side.stop - side.start for side in tiling.window(self.whole.cells))
        return replace(self.whole, cells=(x, y, z), tiling=tiling, block_of=self.whole)

    @property
    def whole(self) -> Grid:
        return self.block_of or self

    @property
    def ranks(self) -> Ranks:
        return self.tiling.ranks

    @cached_property
    def window(self) -> Window:
        """Where the cells lie among the whole grid's."""
        return self.tiling.window(self.whole.cells)

    def is_cut(self, axis: int) -> bool:
        return self.tiling.counts[axis] > 1

    def has_face(self, axis: int, side: int) -> bool:
        """Whether the block ends there at a bounded face of the box."""
        return axis in self.bounded and self.tiling.place(axis) == side * (self.tiling.counts[axis] - 1)

    def _own(self, axis: int, line: Array) -> Array:
        """The block's stretch of a line that has an entry for each cell of the whole, and perhaps one or two more."""
        return line[self.window[axis].start :][: len(line) - self.whole.cells[axis] + self.cells[axis]]

    @property
    def count(self) -> int:
        return math.prod(self.cells)

    def is_flat(self, axis: int) -> bool:
        """Nothing varies along an axis of one cell, which makes the flow two-dimensional."""
        return self.whole.cells[axis] == 1

    @property
    def active_axes(self) -> list[int]:
        """The axes that are not flat."""
        return [axis for axis in AXES if not self.is_flat(axis)]

    def is_plain(self, axis: int) -> bool:
        return axis not in self.bounded and axis not in self.stretched

    def spacing(self, axis: int) -> float:
        """The mean width of the cells."""
        return self.size[axis] / self.whole.cells[axis]

    def edges(self, axis: int) -> Array:
        """The coordinates of all the faces, the last one too."""
        uniform = self.origin[axis] + np.arange(self.whole.cells[axis] + 1) * self.spacing(axis)
        return self._own(axis, self.stretched.get(axis, uniform))

    def faces(self, axis: int) -> Array:
        """The coordinate of each cell's lower face."""
        return self.edges(axis)[:-1]

    def centres(self, axis: int) -> Array:
        return self.faces(axis) + self.widths(axis) / 2

    def positions(self, component: int | None) -> list[Array]:
        """The coordinates along each axis at which a velocity component is stored, or the pressure."""
        return [self.faces(axis) if axis == component else self.centres(axis) for axis in AXES]

    def face_positions(self, axis: int, side: int, component: int | None) -> list[Array]:
        """Those on a face of the whole box, with one entry along `axis`."""
        lines = self.positions(component)
        lines[axis] = self.whole.edges(axis)[[-side]]
        return lines

    def widths(self, axis: int, halo: bool = False) -> Array:
        """Past a bounded face, the halo cell is the mirror image of the first cell."""
        edges = self.stretched.get(axis)
        widths = np.full(self.whole.cells[axis], self.spacing(axis)) if edges is None else np.diff(edges)
        return self._own(axis, np.pad(widths, 1, "edge" if axis in self.bounded else "wrap") if halo else widths)

    def gaps(self, axis: int) -> Array:
        """Between the centres on either side of each face, the last one too."""
        widths = self.widths(axis, halo=True)
        return (widths[1:] + widths[:-1]) / 2

    @staticmethod
    def along(axis: int, line: Array) -> Array:
        """The line, shaped to broadcast over [x, y, z]."""
        return line.reshape([-1 if other == axis else 1 for other in AXES])

    def face_areas(self, axis: int) -> Array:
        first, second = (self.along(other, self.widths(other)) for other in AXES if other != axis)
        return first * second

    def mean(self, values: Array, axes: Collection[int] = AXES) -> Array:
        """Of values at the centres, weighted by volume, in float64. The axes stay, with one entry."""
        for axis in (axes := [axis for axis in self.order if axis in axes and values.shape[axis] > 1]):
            if axis in self.stretched:
                values = values * self.along(axis, self.widths(axis) / self.spacing(axis))
            values = values.mean(axis, np.float64, keepdims=True)
        if cut := list(filter(self.is_cut, axes)):
            return self.tiling.group(cut).sum(values * math.prod(self.cells[a] / self.whole.cells[a] for a in cut))
        return values

    @cached_property
    def order(self) -> tuple[int, int, int]:
        """The axes along which planes, rows and columns are counted. A flat axis goes in the middle.

        The planes are stacked along the axis that would be dearest to transform, with walls first.
        """
        if self.block_of:
            return self.block_of.order

        def claim(axis: int) -> tuple[int, ...]:
            bounded, stretched = axis in self.bounded, axis in self.stretched
            walls = stretched and axis in self.walled
            return not self.is_flat(axis), bounded, walls, stretched == bounded, bounded * self.cells[axis], axis

        slow = max(AXES, key=claim)
        fast, middle = (axis for axis in AXES if axis != slow)

        def suits_rows(axis: int) -> tuple[bool, bool, int]:
            mixed = self.is_plain(fast) != self.is_plain(middle)
            long_fourier = self.is_plain(axis) and self.cells[axis] > _SHORT_AXIS
            return not self.is_flat(axis), mixed and long_fourier, mixed * self.cells[axis]

        return (slow, fast, middle) if suits_rows(middle) > suits_rows(fast) else (slow, middle, fast)

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of planes, rows and columns."""
        slow, middle, fast = self.order
        return self.cells[slow], self.cells[middle], self.cells[fast]

    @property
    def batch(self) -> int:
        """So many planes are worth a call, and fit in the cache. Those of one row are transformed in SIMD lanes."""
        _, rows, columns = self.shape
        return -(-_BATCH_CELLS // (rows * columns)) if rows > 1 else MAX_LANES

    @cached_property
    def layout(self) -> Array:
        """For compiled code: planes, rows, columns, the strides of planes and rows, and the first cell."""
        planes, rows, columns = self.shape
        line = _CACHE_LINE // np.dtype(self.precision).itemsize
        pitch = -(-columns // MAX_LANES) * MAX_LANES + line
        halo_rows = self.halo_depth if rows > 1 else 0
        plane = (rows + 2 * halo_rows) * pitch
        return np.array([planes, rows, columns, plane, pitch, line + self.halo_depth * plane + halo_rows * pitch])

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
        return (
            -(-(origin + (planes + self.halo_depth) * plane) * np.dtype(self.precision).itemsize // _PAGE) * _PAGE + 320
        )

    @property
    def field_length(self) -> int:
        return self.field_bytes // np.dtype(self.precision).itemsize

    def view(self, values: ArrayLike, offset: Offset = (0, 0, 0)) -> Array:
        """The cells of a field, indexed [x, y, z], or their neighbours at `offset`. From a GPU, a read-only copy."""
        first, stored = self.layout[5] + self.strides @ offset, np.asarray(values)
        return as_strided(stored[first:], self.cells, tuple(self.strides * stored.itemsize))

    def padded(self, values: Array) -> Array:
        """The same with the halo cells, along each axis that has more than one cell."""
        shape = [count + 2 * self.halo_depth * (count > 1) for count in self.cells]
        first = self.layout[5] - self.halo_depth * self.strides.sum()
        return as_strided(values[first:], shape, tuple(self.strides * values.itemsize))

    @staticmethod
    def put(field: Any, cells: ArrayLike) -> None:
        """Set the cells of a `Field`, on any device."""
        field.put(cells)

    def indices(self, nodes: Sequence[Array]) -> Array:
        """The places in a field of the cells with these x, y and z indices."""
        return self.layout[5] + sum(stride * line for stride, line in zip(self.strides, nodes, strict=True))

    def own_nodes(self, nodes: Sequence[Array]) -> tuple[Array, tuple[Array, ...]]:
        """Of some cells of the whole grid: the numbers of those that lie in this block, and their indices here."""
        local = [line - side.start for line, side in zip(nodes, self.window, strict=True)]
        own = np.flatnonzero(np.all([(line >= 0) & (line < n) for line, n in zip(local, self.cells, strict=True)], 0))
        return own, tuple(line[own] for line in local)

    def own_part(self, values: Array) -> Array:
        """Of values that broadcast over the whole grid's [x, y, z]."""
        return values[tuple(own if n > 1 else slice(None) for own, n in zip(self.window, values.shape, strict=True))]

    def layer_indices(self, axis: int, index: int) -> Array:
        lines = [np.array([index % count]) if a == axis else np.arange(count) for a, count in enumerate(self.cells)]
        return self.indices(np.ix_(*lines))

    @staticmethod
    def step(axis: int | None) -> Offset:
        return int(axis == 0), int(axis == 1), int(axis == 2)
