"""The dynamic coefficient's means on a GPU. Axis by axis, they replace the first layer of their own fields."""

from __future__ import annotations

from numba import cuda

from solver.backends.cpu.source import CELL_INDEX
from solver.backends.cuda.launching import Kernel, gpu_of
from solver.backends.cuda.source import CudaSource
from solver.grid.stencil import Stencils
from solver.physics.closures.dynamic import MeanRatio, coefficient
from surrogate_net.arrays import Array
from surrogate_net.symbolic.expr import variable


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


class CudaMeanRatio(MeanRatio):
    def __init__(self, s: Stencils, axes: tuple[int, ...]) -> None:
        grid, gpu, left, self._means = s.grid, gpu_of(s.grid), list(s.grid.shape), []
        for place, axis in enumerate(grid.order):
            if axis in axes:
                left[place], weights = 1, gpu.array(grid.widths(axis) / grid.size[axis])
                along, extents = (grid.cells[axis], grid.strides[axis], weights), tuple(left[::-1])
                self._means.append(Kernel(gpu, average, extents, *extents, *grid.layout[3:], *along))
        terms = zip(grid.order, ("k * plane", "j * pitch", "i"), strict=True)
        mean = " + ".join(["origin", *(term for axis, term in terms if axis not in axes)])
        source = CudaSource(s, grid.precision)
        lines, (value,) = source.packs([coefficient(variable(f"above[{mean}]"), variable(f"below[{mean}]"))])
        body = [CELL_INDEX, *lines, f"out[n] = {value}"]
        self._ratio = source.kernel("coefficient", {}, ["above", "below", "out"], body)

    def __call__(self, above: Array, below: Array, out: Array) -> None:
        for mean in self._means:
            mean(above, below)
        self._ratio(above, below, out)
