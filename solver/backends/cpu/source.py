"""The source of a CPU kernel: a `Routine` that works on planes first to last − 1, in SIMD vectors along each row."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from solver.backends.cpu import halo
from solver.backends.cpu.routine import Routine
from solver.backends.source import CELL_INDEX, LAYOUT, KernelSource, cell_name
from solver.grid.grid import MAX_LANES
from solver.grid.stencil import Argument, Cell, Stencils
from surrogate_net.codegen.python import NumbaPrinter, block
from surrogate_net.codegen.runtime import register_lanes
from surrogate_net.symbolic.expr import Expr, call, rewrite, substitute, variable, variables

_FETCHED_AHEAD = 1024  # bytes


def grid_lanes(precision: str) -> int:
    return min(register_lanes(precision), MAX_LANES)


def halo_parameters(targets: Iterable[str]) -> list[str]:
    return [f"{target}_{part}" for target in targets for part in ("rules", "values")]


def fill_halo(target: str) -> str:
    return f"fill_plane({target}, k, layout, {', '.join(halo_parameters([target]))})"


class CpuSource(KernelSource):
    def __init__(self, stencils: Stencils, precision: str, libm: bool = False) -> None:
        super().__init__(stencils, precision)
        self._printer, self.lanes = NumbaPrinter(precision, libm), grid_lanes(precision)

    def _line_at(self, start: str) -> Expr:
        if start.endswith("i"):
            return variable(f"load(lines, {start}, {self.lanes})")
        return variable(f"broadcast(lines[at({start})], {self.lanes})")

    def _leaf(self, key: Cell | Argument | str) -> str:
        if not isinstance(key, Cell):
            return key if isinstance(key, str) else key.name
        return f"load({key.field}, {self._index(key)}, {self.lanes})"

    def _on_vectors(self, node: Expr) -> Expr | None:
        """A choice needs a mask, which the comparison of a constant with a single number would not give."""
        if node.op != "less" or not node.args[0].is_constant:
            return None
        key = node.args[1].value
        if isinstance(key, Argument) or (isinstance(key, str) and key.isidentifier()):
            return call("less", node.args[0], variable(self._printer.broadcast(self._leaf(key), self.lanes)))
        return None

    def _fetching(self, keys: Iterable[object]) -> list[str]:
        """Ask early for each field's foremost row. A processor follows too few streams by itself."""
        (slow, middle, _), foremost = self._stencils.grid.order, {}
        for cell in sorted(
            (key for key in keys if isinstance(key, Cell)), key=lambda c: (c.offset[slow], c.offset[middle])
        ):
            foremost[cell.field] = cell
        ahead = _FETCHED_AHEAD // np.dtype(self._stencils.grid.precision).itemsize
        return [f"prefetch({name}, {self._index(cell)} + {ahead})" for name, cell in foremost.items()]

    def statements(
        self, roots: Sequence[Expr], written: Iterable[str] = (), names: Mapping[Expr, str] | None = None
    ) -> tuple[list[str], list[str]]:
        """The lines that must come first, and the text of each root as a vector. Parts in `names` get a line each."""
        folded, names = rewrite(self._fold(roots), self._on_vectors), names or {}
        labels = {variable(key): cell_name(key) for key in variables(folded) if isinstance(key, Cell)}
        labels |= zip(substitute(list(names), self._folded), names.values(), strict=True)
        lines, values = self._printer.vectors(folded, self._leaf, self.lanes, labels)
        values = [f"broadcast({v}, {self.lanes})" if v[0] == "c" and v[1:].isdigit() else v for v in values]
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
        if self._lines:
            head.append(f"line_length = max(planes, rows, columns) + {MAX_LANES}")
        grid, (numbers, lines), printer = self._stencils.grid, self._tables(), self._printer
        title = f"The {name} kernel, in {self.precision}."
        imports = ["from solver.backends.cpu.halo import fill_plane", *imports]

        def module(function: str, more: list[str]) -> str:
            return printer.module(title, [function], [*imports, *more])

        fixed = {"layout": grid.layout, "numbers": numbers, "lines": lines.ravel(), **fixed}
        return Routine(name, grid.shape[0], fixed, arguments, head + body, module, [halo])
