"""Transforms within the planes, in place, to the modes in which the Laplacian is diagonal.

Along the rows' axis, a vector of columns goes through the passes as it lies. Along the columns' axis, a vector of rows
is transposed first. Either way the line stays in the first cache, and no pass ever shuffles lanes.
"""

import numpy as np

from solver.backends.cpu.modes import Modes, Pass
from solver.backends.cpu.passes import address
from solver.backends.cpu.routine import Routine
from solver.backends.cpu.source import CpuSource, grid_lanes
from solver.backends.cpu.thread_pool import ThreadPool
from solver.grid.grid import MAX_LANES, Grid
from solver.grid.stencil import Stencils
from surrogate_net.arrays import Array, aligned_zeros
from surrogate_net.codegen.python import block

_LINE = 0  # the number of the buffer that stands for the line itself; passes between go through 1 and 2


def _body(precision: str) -> list[str]:
    lanes, item = grid_lanes(precision), np.dtype(precision).itemsize

    def transposed(source: str, target: str) -> list[str]:
        """A square of vectors. Rows past the last one stand for the last."""
        loads = [f"x{n} = load_transposed({source}, {n})" for n in range(lanes)]
        return loads + [f"store({target.format(n)}, x{n})" for n in range(lanes)]

    def calls(table: str, line: str, step: str) -> list[str]:
        lines = []
        for n, name in enumerate("ab", 1):
            buffer = f"(scratch.ctypes.data + {table}[c, {n}] * room, {lanes})"
            lines.append(f"{name}, {name}_step = {buffer} if {table}[c, {n}] else (line, {step})")
        lines.append(f"invoke({table}[c, 0], (a, a_step, b, b_step, {table}[c, 3], {table}[c, 4], {table}[c, 5]))")
        return [f"line = {line}", *block(f"for c in range(len({table}))", lines)]

    squares, row = f"for i in range(0, columns, {lanes})", "field, n + i + min({}, height - 1) * pitch"
    fetching = [f"prefetch(field, n + {lanes} * (pitch + i) + {m})" for m in range(0, lanes**2, 64 // item)]
    by_rows = [
        f"n, height = start + j * pitch, min({lanes}, lines - j)",
        *block(squares, fetching + transposed("field, n + i, pitch, height", f"scratch, (i + {{}}) * {lanes}")),
        *calls("fast", "scratch.ctypes.data + 0", str(lanes)),
        *block(squares, transposed(f"scratch, i * {lanes}, {lanes}, {lanes}", row)),
    ]
    sheet = [
        "start = origin + k * plane",
        *block(f"for j in range(0, lines if len(fast) else 0, {lanes})", by_rows),  # first: it reads memory in order
        *block(squares, calls("middle", f"field.ctypes.data + {item} * (start + i)", "pitch")),
    ]
    return [
        f"room = len(scratch) // 3 * {item}",
        "lines, end = (rows, last) if rows > 1 else (last - first, first + 1)  # planes of one row go together",
        *block("for k in range(first, end)", sheet),
    ]


class Transforms:
    """Along the rows' axis and the columns', each of which must be whole in the block unless its modes are NONE."""

    def __init__(self, grid: Grid, pool: ThreadPool, middle: Modes, fast: Modes) -> None:
        self._grid, self._pool, self._weights = grid, pool, list[Array]()
        room = (max(*grid.shape[1:], middle.longest_line, fast.longest_line) + MAX_LANES) * grid_lanes(grid.precision)
        self._scratch = [aligned_zeros(3 * room, grid.precision) for _ in range(pool.size)]
        self._forward = self._routine(middle.forward, fast.forward)
        self._backward = self._routine(middle.backward, fast.backward)

    def _table(self, passes: list[Pass]) -> Array:
        """For each call: its address, the buffers that it reads and writes, its size and count, and its weights."""
        rows, buffers = [], [_LINE, *(1 + n % 2 for n in range(len(passes) - 1)), _LINE]
        for n, calls in enumerate(passes):
            for kind, number, size, count, weights in calls:
                self._weights.append(np.ascontiguousarray(weights, self._grid.precision))
                function = address(kind, number, self._grid.precision)
                rows.append([function, *buffers[n : n + 2], size, count, self._weights[-1].ctypes.data])
        return np.array(rows, np.intp).reshape(-1, 6)

    def _routine(self, middle: list[Pass], fast: list[Pass]) -> Routine:
        grid = self._grid
        fixed = {"middle": self._table(middle), "fast": self._table(fast), "scratch": self._scratch}
        imports = ["from surrogate_net.codegen.runtime import invoke, load_transposed"]
        source = CpuSource(Stencils(grid, 0), grid.precision)
        return source.routine("transform", fixed, ["field"], _body(grid.precision), imports)

    def forward(self, field: Array) -> None:
        self._pool.run(self._forward, field, reach=0)

    def backward(self, field: Array) -> None:
        self._pool.run(self._backward, field, reach=0)
