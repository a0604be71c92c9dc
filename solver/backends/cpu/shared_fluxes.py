"""Values that neighbouring cells share, such as the flux through the face between them, worked out once.

A shared expression reads no cell above its own, and the results use it at their own cell and at the next one along any
axis. One that is used in the next plane is worked out a plane ahead, and kept in a circular buffer of rows.
The others are worked out a row ahead, and kept for two rows.
"""

from collections.abc import Sequence

from solver.backends.cpu.source import CpuSource
from solver.backends.source import CELL_INDEX
from solver.grid.stencil import Stencils
from surrogate_net.codegen.python import block
from surrogate_net.symbolic.expr import Expr, substitute, variable, walk


class SharedFluxes:
    """`results` read the shared values from the kernel's argument `shared`, which needs `room` for each thread."""

    def __init__(self, s: Stencils, source: CpuSource, results: list[Expr], shared: Sequence[Expr]) -> None:
        self._source, (slow, middle, fast), used = source, s.grid.order, set(walk(results))
        shared = [value for value in dict.fromkeys(shared) if value in used and value.args]
        self._planes = [value for value in shared if s.shift(value, slow, 1) in used - {value}]
        self._rows = [value for value in shared if value not in self._planes]
        self.room = (len(self._planes) * (s.grid.shape[1] + 3) + 2 * len(self._rows)) * int(s.grid.layout[4])
        reading = {}
        for value in shared:
            for axis in (slow, middle, fast, None):  # the cell's own comes last, and so counts along a flat axis
                place = self._place(value, int(axis == slow), int(axis == middle)) + " + 1" * (axis == fast)
                moved = value if axis is None else s.shift(value, axis, 1)
                reading[moved] = variable(f"load(shared, {place}, {source.lanes})")
        self.results = substitute(results, reading)

    def _place(self, value: Expr, planes: int = 0, rows: int = 0) -> str:
        if value in self._rows:
            return f"((j + {rows} & 1) * {len(self._rows)} + {self._rows.index(value)}) * pitch + i"
        row, first = f"start{planes} + j + {rows}", 2 * len(self._rows) + self._planes.index(value)
        return f"(({row} - ring * ({row} >= ring)) * {len(self._planes)} + {first}) * pitch + i"

    def _storing(self, values: list[Expr]) -> list[str]:
        lines, texts = self._source.statements(values)
        lines += [f"s{n} = {text}" for n, text in enumerate(texts)]
        lines += [f"store(shared, {self._place(value, planes=1)}, s{n})" for n, value in enumerate(values)]
        return block(f"for i in range(0, columns + 1, {self._source.lanes})", [CELL_INDEX, *lines]) if values else []

    def loops(self, row: list[str], after_plane: list[str]) -> list[str]:
        """Over a kernel's planes, around the lines that deal with row j of plane k."""
        if not self.room:
            return block("for k in range(first, last)", block("for j in range(rows)", row) + after_plane)
        update = ["k = layer", *self._storing(self._rows), "j -= lead", *block("if j >= 0", row)]
        rows = ["k, j = layer + 1, ahead", *self._storing(self._planes), *block("if layer >= first", update)]
        plane = block("for ahead in range(rows + lead)", rows) + block("if layer >= first", ["k = layer", *after_plane])
        plane.insert(0, "start0, start1 = -2 * layer % ring, -2 * (layer + 1) % ring")
        return ["lead, ring = int(rows > 1), rows + 3", *block("for layer in range(first - 1 + follows, last)", plane)]
