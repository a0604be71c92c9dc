"""Transforms within the planes, in place, to the modes in which the Laplacian is diagonal.

Along the rows' axis, a pack of columns goes through the passes as it lies. Along the columns' axis, a pack of rows is
transposed first. Either way the line stays in the first cache, and no pass ever shuffles lanes.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from solver.flow.modes import Pass, modes_along
from solver.flow.passes import address
from solver.kernels.grid import PACK_LIMIT, Grid
from solver.kernels.source import LAYOUT, grid_lanes
from surrogate_net.arrays import Array, aligned_zeros
from surrogate_net.codegen.cache import load_module
from surrogate_net.codegen.python import NumbaPrinter, block, define

_LINE = 0  # the number of the buffer that stands for the line itself; passes between go through 1 and 2


@cache
def _kernel(precision: str) -> Any:
    lanes, item = grid_lanes(precision), np.dtype(precision).itemsize

    def transposed(source: str, target: str) -> list[str]:
        """A square of packs. Rows past the last one stand for the last."""
        loads = [f"x{n} = load_across({source}, {n})" for n in range(lanes)]
        return loads + [f"store({target.format(n)}, x{n})" for n in range(lanes)]

    def calls(table: str, line: str, step: str) -> list[str]:
        buffers = [
            f"{name}, {name}_step = (scratch.ctypes.data + {table}[c, {n}] * room, {lanes}) if {table}[c, {n}] else (line, {step})"
            for n, name in enumerate("ab", 1)
        ]
        call = f"invoke({table}[c, 0], (a, a_step, b, b_step, {table}[c, 3], {table}[c, 4], {table}[c, 5]))"
        return [f"line = {line}", *block(f"for c in range(len({table}))", [*buffers, call])]

    squares = f"for i in range(0, columns, {lanes})"
    by_rows = [
        f"n, height = start + j * pitch, min({lanes}, lines - j)",
        *block(squares, transposed("field, n + i, pitch, height", f"scratch, (i + {{}}) * {lanes}")),
        *calls("fast", "scratch.ctypes.data + 0", str(lanes)),
        *block(squares, transposed(f"scratch, i * {lanes}, {lanes}, {lanes}", "field, n + i + min({}, height - 1) * pitch")),
    ]
    sheet = [
        "start = origin + k * plane",
        *block(squares, calls("middle", f"field.ctypes.data + {item} * (start + i)", "pitch")),
        *block(f"for j in range(0, lines, {lanes})", by_rows),
    ]
    body = [
        *(f"{size} = layout[{n}]" for n, size in enumerate(LAYOUT)),
        f"room = len(scratch) // 3 * {item}",
        "lines, last = (rows, last) if rows > 1 else (last - first, min(first + 1, last))  # planes of one row go together",
        *block("for k in range(first, last)", sheet),
    ]
    function = define("kernel", "transform", ["field", "first", "last", "layout", "middle", "fast", "scratch"], body)
    imports = ["from surrogate_net.codegen.runtime import invoke, load_across"]
    source = NumbaPrinter(precision).module(f"Transforms within planes, in {precision}.", [function], imports)
    return load_module("transform", source).transform


class Transforms:
    """`eigenvalues` is indexed [row, column], as the modes lie in a plane. A round trip multiplies by `gain`."""

    def __init__(self, grid: Grid, threads: int) -> None:
        self._grid, self._kernel, self._weights = grid, _kernel(grid.precision), list[Array]()
        middle, fast = (modes_along(grid, axis) for axis in grid.order[1:])
        self.eigenvalues, self.gain = np.add.outer(middle.eigenvalues, fast.eigenvalues), middle.gain * fast.gain
        self._forward = self._table(middle.forward), self._table(fast.forward)
        self._backward = self._table(middle.backward), self._table(fast.backward)
        room = (max(grid.shape[1:]) + PACK_LIMIT) * grid_lanes(grid.precision)
        self._scratch = [aligned_zeros(3 * room, grid.precision) for _ in range(threads)]

    def _table(self, passes: list[Pass]) -> Array:
        """For each call: its address, the buffers that it reads and writes, its size and count, and its weights."""
        rows, buffers = [], [_LINE, *(1 + n % 2 for n in range(len(passes) - 1)), _LINE]
        for n, calls in enumerate(passes):
            for kind, number, size, count, weights in calls:
                self._weights.append(np.ascontiguousarray(weights, self._grid.precision))
                function = address(kind, number, self._grid.precision)
                rows.append([function, *buffers[n : n + 2], size, count, self._weights[-1].ctypes.data])
        return np.array(rows, np.intp).reshape(-1, 6)

    def forward(self, field: Array, member: int, first: int, last: int) -> None:
        """Of planes first to last − 1, on the thread numbered `member`."""
        self._kernel(field, first, last, self._grid.layout, *self._forward, self._scratch[member])

    def backward(self, field: Array, member: int, first: int, last: int) -> None:
        self._kernel(field, first, last, self._grid.layout, *self._backward, self._scratch[member])
