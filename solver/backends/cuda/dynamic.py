"""The dynamic coefficient's means on a GPU. Axis by axis, they replace the first layer of their own fields."""

from collections.abc import Sequence

from numba import cuda

from solver.backends.cuda.gpu import Gpu, Launch
from solver.backends.cuda.source import CudaSource
from solver.backends.source import CELL_INDEX
from solver.grid.backend import Backend
from solver.grid.stencil import Cell
from surrogate_net.arrays import Array
from surrogate_net.symbolic.expr import Expr, substitute, variable, variables


# fmt: off
def average(
    wide: int, high: int, deep: int, plane: int, pitch: int, origin: int, count: int, step: int, weights: Array,
    above: Array, below: Array,
) -> None:
    # fmt: on
    i, j, k = cuda.grid(3)
    if i < wide and j < high and k < deep:
        n, first, second = origin + k * plane + j * pitch + i, 0.0, 0.0
        for m in range(count):
            first += weights[m] * above[n + m * step]
            second += weights[m] * below[n + m * step]
        above[n], below[n] = first, second


class KernelOfMeans:
    def __init__(self, backend: Backend, gpu: Gpu, axes: Sequence[int], target: str, value: Expr) -> None:
        grid, left, self._means = backend.grid, list(backend.grid.shape), []
        cells = [key for key in variables([value]) if isinstance(key, Cell)]
        names = [*(cell.field for cell in cells), target]
        self._fields = backend.fields.each(names)
        for place, axis in enumerate(grid.order):
            if axis in axes:
                left[place], weights = 1, gpu.array(grid.widths(axis) / grid.size[axis])
                along, extents = (grid.cells[axis], grid.strides[axis], weights), tuple(left[::-1])
                self._means.append(Launch(gpu, average, extents, *extents, *grid.layout[3:], *along))
        terms = zip(grid.order, ("k * plane", "j * pitch", "i"), strict=True)
        mean = " + ".join(["origin", *(term for axis, term in terms if axis not in axes)])
        source = CudaSource(gpu, backend.stencils)
        means = {variable(cell): variable(f"{cell.field}[{mean}]") for cell in cells}
        lines, (text,) = source.statements(substitute([value], means))
        self._launch = source.kernel("of_means", {}, names, [CELL_INDEX, *lines, f"{target}[n] = {text}"])

    def __call__(self) -> None:
        first, second, target = (field.memory for field in self._fields)
        for mean in self._means:
            mean(first, second)
        self._launch(first, second, target)
