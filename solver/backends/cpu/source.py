"""The parts that every generated grid kernel shares: its arguments, its loads and its tables of metrics.

A kernel is a `Routine`, and works on planes first to last − 1. Within it, k, j and i count planes, rows and
columns, and n is the index of that cell in a field.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from solver.backends.cpu.routine import Routine
from solver.grid import halo
from solver.grid.grid import MAX_LANES
from solver.grid.stencil import Along, Argument, Cell, Setting, Stencils
from surrogate_net.arrays import Array
from surrogate_net.codegen.python import NumbaPrinter, block
from surrogate_net.codegen.runtime import register_lanes
from surrogate_net.symbolic.evaluate import evaluate
from surrogate_net.symbolic.expr import Expr, substitute, variable, variables, walk

LAYOUT = ("planes", "rows", "columns", "plane", "pitch", "origin")
CELL_INDEX = "n = origin + k * plane + j * pitch + i"
_FETCHED_AHEAD = 1024  # bytes


def grid_lanes(precision: str) -> int:
    return min(register_lanes(precision), MAX_LANES)


def halo_arguments(target: str) -> tuple[str, str]:
    return f"{target}_rules", f"{target}_values"


def fill_halo(target: str) -> str:
    return f"fill_plane({target}, k, layout, {', '.join(halo_arguments(target))})"


class KernelSource:
    """Arithmetic is in `precision`, which may differ from that of the fields."""

    def __init__(self, stencils: Stencils, precision: str, libm: bool = False) -> None:
        self._stencils, self.precision = stencils, precision
        self._printer = NumbaPrinter(precision, libm)
        self.lanes = grid_lanes(precision)
        self._numbers: list[float] = []
        self._lines: list[Array] = []
        self._folded: dict[Expr, Expr] = {}

    def line(self, values: Array, axis: int) -> Expr:
        """A variable that takes one of `values` for each cell along `axis`."""
        self._lines.append(values)
        return self._line_at(f"{len(self._lines) - 1} * line_length + {'kji'[self._stencils.grid.order.index(axis)]}")

    def _line_at(self, start: str) -> Expr:
        if start.endswith("i"):
            return variable(f"load(lines, {start}, {self.lanes})")
        return variable(f"spread(lines[at({start})], {self.lanes})")

    def _fold(self, roots: Sequence[Expr]) -> list[Expr]:
        """Work out now whatever depends only on the settings and on the place along one axis."""
        axes: dict[Expr, set[int]] = {}  # of the nodes that can be worked out
        for node in walk(roots):
            if isinstance(node.value, Along):
                axes[node] = {node.value.axis}
            elif node.op != "variable" or isinstance(node.value, Setting):
                along = set().union(*(axes.get(arg, {0, 1}) for arg in node.args))
                if len(along) < 2:
                    axes[node] = along
        for node in (*roots, *(arg for user in walk(roots) if user not in axes for arg in user.args)):
            if node in axes and not node.is_constant and node not in self._folded:
                with np.errstate(all="ignore"):
                    (values,) = evaluate([node], partial(self._stencils.fixed_value, beyond=1))
                if axes[node]:
                    self._folded[node] = self.line(values, *axes[node])
                else:
                    self._folded[node] = variable(f"c{len(self._numbers)}")
                    self._numbers.append(values)
        return substitute(roots, self._folded)

    def _leaf(self, key: Cell | Argument | str) -> str:
        if not isinstance(key, Cell):
            return key if isinstance(key, str) else key.name
        return f"load({key.field}, {self._index(key)}, {self.lanes})"

    def _index(self, key: Cell) -> str:
        steps = zip(("plane", "pitch", "1"), (key.offset[axis] for axis in self._stencils.grid.order), strict=True)
        return "n" + "".join(f" {'+' if cells > 0 else '-'} {stride}" * abs(cells) for stride, cells in steps)

    def _fetching(self, keys: Iterable[object]) -> list[str]:
        """Ask early for each field's foremost row. A processor follows too few streams by itself."""
        (slow, middle, _), foremost = self._stencils.grid.order, {}
        for cell in sorted(
            (key for key in keys if isinstance(key, Cell)), key=lambda c: (c.offset[slow], c.offset[middle])
        ):
            foremost[cell.field] = cell
        ahead = _FETCHED_AHEAD // np.dtype(self._stencils.grid.precision).itemsize
        return [f"prefetch({name}, {self._index(cell)} + {ahead})" for name, cell in foremost.items()]

    def packs(self, roots: Sequence[Expr], written: Iterable[str] = ()) -> tuple[list[str], list[str]]:
        """The lines that must come first, and the text of each root as a pack. Text variables stay text."""
        lines, values = self._printer.packs(self._fold(roots), self._leaf, self.lanes)
        values = [f"spread({v}, {self.lanes})" if v[0] == "c" and v[1:].isdigit() else v for v in values]
        return self._fetching([*variables(roots), *map(Cell, written)]) + lines, values

    def over_row(self, body: list[str]) -> list[str]:
        return block(f"for i in range(0, columns, {self.lanes})", [CELL_INDEX, *body])

    def over_plane(self, body: list[str]) -> list[str]:
        return block("for j in range(rows)", self.over_row(body))

    def routine(
        self,
        name: str,
        fixed: Mapping[str, Any],
        arguments: Sequence[str],
        body: list[str],
        imports: Iterable[str] = (),
    ) -> Routine:
        head = [f"{size} = layout[{n}]" for n, size in enumerate(LAYOUT)] + self._reading_numbers()
        head += [f"line_length = max(planes, rows, columns) + {MAX_LANES}"] * bool(self._lines)
        grid, (numbers, lines), printer = self._stencils.grid, self._tables(), self._printer
        title = f"The {name} kernel, in {self.precision}."
        imports = ["from solver.grid.halo import fill_plane", *imports]

        def module(function: str, more: list[str]) -> str:
            return printer.module(title, [function], [*imports, *more])

        fixed = {"layout": grid.layout, "numbers": numbers, "lines": lines.ravel(), **fixed}
        return Routine(name, grid.shape[0], fixed, arguments, head + body, module, [halo])

    def _reading_numbers(self) -> list[str]:
        return [f"c{n} = numbers[{n}]" for n in range(len(self._numbers))]

    def _tables(self) -> tuple[Array, Array]:
        lines = np.zeros((len(self._lines), max(self._stencils.grid.cells) + MAX_LANES), self.precision)
        for row, values in zip(lines, self._lines, strict=True):
            row[: len(values)] = values
        return np.array(self._numbers, self.precision), lines
