"""Expressions as GPU kernels: to write fields, to reduce them, and to accumulate averages."""

from collections.abc import Sequence

from solver.backends.cuda.gpu import Gpu
from solver.backends.cuda.halo import Filling
from solver.backends.cuda.source import CudaSource
from solver.backends.cuda.totals import Totals
from solver.backends.source import CELL_INDEX
from solver.grid.backend import Accumulation, Assignments, Backend, Kernel, Reduction
from solver.grid.fields import Field
from surrogate_net.codegen.python import block
from surrogate_net.symbolic.expr import Expr

REDUCING_THREADS = 2**17  # enough to fill a large card


class CudaKernel(Kernel):
    """Each thread works out its own shared fluxes."""

    def __init__(self, backend: Backend, gpu: Gpu, assignments: Assignments) -> None:
        super().__init__(backend, assignments)
        (name, results, only_if, _, _), source = assignments, CudaSource(gpu, backend.stencils)
        lines, values = source.statements(list(results.values()))
        for target, value in zip(results, values, strict=True):
            store = [f"{target}[n] = {value}"]
            lines += block(f"if {only_if[target]}", store) if target in only_if else store
        self._launch = source.kernel(name, {}, self.parameters, [CELL_INDEX, *lines])
        self._fill = Filling(gpu, backend.grid, len(self.filled))

    def __call__(self, **given: Field | float) -> None:
        self._launch(*self._arguments(given))
        self._fill.fields(self._named(self.filled, given))


class CudaReduction(Reduction):
    """A thread takes one row and column of several planes, and sums in float64."""

    def __init__(self, backend: Backend, gpu: Gpu, name: str, means: Sequence[Expr], maxima: Sequence[Expr]) -> None:
        super().__init__(backend, [*means, *maxima])
        self._grid, (planes, rows, columns) = backend.grid, backend.grid.shape
        deep = min(planes, -(-REDUCING_THREADS // (rows * columns)))
        self._rows = Totals(gpu, len(means), len(maxima), deep * rows * columns)
        source = CudaSource(gpu, backend.stencils)
        lines, values = source.statements([*means, *maxima])
        names = [f"total{n}" for n in range(len(values))]
        for n, (total, value) in enumerate(zip(names, values, strict=True)):
            update = f"{total} + value" if n < len(means) else f"cuda.selp({total} < value, value, {total})"
            lines += [f"value = float64({value})", f"{total} = {update}"]
        body = [
            f"share, {', '.join(names)} = k{', 0.0' * len(names)}",
            *block("for k in range(share * planes // deep, (share + 1) * planes // deep)", [CELL_INDEX, *lines]),
            *(f"totals[(({n} * deep + share) * rows + j) * columns + i] = {total}" for n, total in enumerate(names)),
        ]
        self._launch = source.kernel(name, {"totals": self._rows.parts}, self.parameters, body, (columns, rows, deep))

    def start(self, **numbers: float) -> None:
        self._launch(*self._arguments(numbers))

    def results(self) -> list[float]:
        sums, maxima = self._rows()
        return [*(sums / self._grid.count).tolist(), *maxima.tolist()]


class CudaAccumulation(Accumulation):
    def __init__(self, backend: Backend, gpu: Gpu, values: Sequence[Expr], over_rows: bool) -> None:
        super().__init__(backend, values, over_rows)
        source = CudaSource(gpu, backend.stencils)
        lines, texts = source.statements(values)
        lines += [f"total{n} += {text}" for n, text in enumerate(texts)]
        body = [
            f"m = {len(values)} * pitch * (k * high + j) + i",
            *(f"total{n} = float64(0)" for n in range(len(values))),
            *block("for j in range(j, rows, high)", [CELL_INDEX, *lines]),
            *(f"sums[m + {n} * pitch] += weight * total{n}" for n in range(len(values))),
        ]
        extents = self._grid.shape[2], self.sums.shape[1], self._grid.shape[0]
        self._launch = source.kernel("averages", {"sums": self.sums}, ["weight", *self.parameters], body, extents)

    def add(self, weight: float, **given: Field | float) -> None:
        self._launch(weight, *self._arguments(given))
