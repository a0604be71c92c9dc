"""What generated kernels share on CPUs and GPUs: their indices, and their tables of numbers and grid metrics.

Within a kernel, k, j and i count planes, rows and columns, and n is the index of that cell in a field.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial

import numpy as np

from solver.grid.grid import MAX_LANES
from solver.grid.stencil import Along, Cell, Setting, Stencils
from surrogate_net.arrays import Array
from surrogate_net.symbolic.evaluate import evaluate
from surrogate_net.symbolic.expr import Expr, call, substitute, variable, walk

LAYOUT = ("planes", "rows", "columns", "plane", "pitch", "origin")
CELL_INDEX = "n = origin + k * plane + j * pitch + i"


def cell_name(key: Cell) -> str:
    """u_p0m is u one cell further along x, and one back along z. A further cell has its count, as in u_p200."""
    letters = ("0pm"[int(np.sign(cells))] + str(abs(cells)) * (abs(cells) > 1) for cells in key.offset)
    return f"{key.field}_{''.join(letters)}"


class KernelSource(ABC):
    """Arithmetic is in `precision`, which may differ from that of the fields."""

    def __init__(self, stencils: Stencils, precision: str) -> None:
        self._stencils, self.precision = stencils, precision
        self._numbers: list[float] = []
        self._lines: list[Array] = []
        self._folded: dict[Expr, Expr] = {}

    @abstractmethod
    def _line_at(self, start: str) -> Expr: ...

    def line(self, values: Array, axis: int) -> Expr:
        """A variable that takes one of `values` for each cell along `axis`."""
        self._lines.append(values)
        return self._line_at(f"{len(self._lines) - 1} * line_length + {'kji'[self._stencils.grid.order.index(axis)]}")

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
                if node.op in ("less", "equal"):  # the tables hold numbers, and a choice needs a comparison
                    self._folded[node] = call("less", 0.5, self._folded[node])
        return substitute(roots, self._folded)

    def _index(self, key: Cell) -> str:
        steps = zip(("plane", "pitch", "1"), (key.offset[axis] for axis in self._stencils.grid.order), strict=True)
        return "n" + "".join(f" {'+' if cells > 0 else '-'} {stride}" * abs(cells) for stride, cells in steps)

    def _reading_numbers(self) -> list[str]:
        return [f"c{n} = numbers[{n}]" for n in range(len(self._numbers))]

    def _tables(self) -> tuple[Array, Array]:
        lines = np.zeros((len(self._lines), max(self._stencils.grid.cells) + MAX_LANES), self.precision)
        for row, values in zip(lines, self._lines, strict=True):
            row[: len(values)] = values
        return np.array(self._numbers, self.precision), lines
