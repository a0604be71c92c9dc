"""Halo cells, which take their values from the opposite side of the periodic box."""

from __future__ import annotations

from surrogate_net.arrays import Array
from surrogate_net.codegen.runtime import at, kernel, loop, point


@point
def _copy(field: Array, target: int, source: int, count: int) -> None:
    to, values = field[target:], field[source:]
    for n in range(count):
        to[n] = values[n]


@loop
def fill_plane(field: Array, k: int, layout: Array) -> None:
    """Fill every halo cell that mirrors plane k, corners too. Call it while the plane is still in cache."""
    planes, rows, columns, plane, pitch = layout[0], layout[1], layout[2], layout[3], layout[4]
    first = layout[5] + k * plane
    for row in range(first, first + rows * pitch, pitch):
        field[at(row - 1)] = field[at(row + columns - 1)]
        field[at(row + columns)] = field[at(row)]
    first -= 1
    if rows > 1:
        _copy(field, first + rows * pitch, first, columns + 2)
        first -= pitch
        _copy(field, first, first + rows * pitch, columns + 2)
    if k == 0:
        _copy(field, first + planes * plane, first, plane)
    if k == planes - 1:
        _copy(field, first - planes * plane, first, plane)


@kernel
def fill(field: Array, first: int, last: int, layout: Array) -> None:
    for k in range(first, last):
        fill_plane(field, k, layout)
