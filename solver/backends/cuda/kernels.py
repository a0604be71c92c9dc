"""Point functions as GPU kernels: to write fields, to reduce them, and to accumulate averages."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from solver.backends.cpu.kernels import Accumulation, Reduction, Sweep, empty_sums
from solver.backends.cpu.source import CELL_INDEX
from solver.backends.cpu.thread_pool import ThreadPool
from solver.backends.cuda.halo import Filling
from solver.backends.cuda.launching import gpu_of
from solver.backends.cuda.source import CudaSource
from solver.backends.cuda.totals import Totals
from solver.grid.halo import Halo
from solver.grid.stencil import Stencils
from surrogate_net.arrays import Array
from surrogate_net.codegen.python import block
from surrogate_net.symbolic.expr import Expr

REDUCING_THREADS = 2**17  # enough to fill a large card


class CudaSweep(Sweep):
    def __init__(
        self,
        name: str,
        stencils: Stencils,
        pool: ThreadPool,
        arguments: Sequence[str],
        results: Mapping[str, Expr],
        halos: Sequence[str] = (),
        only_if: Mapping[str, str] | None = None,
        shared: Sequence[Expr] = (),  # each thread works out its own
    ) -> None:
        source = CudaSource(stencils, stencils.grid.precision)
        lines, values = source.packs(list(results.values()))
        for target, value in zip(results, values, strict=True):
            store = [f"{target}[n] = {value}"]
            lines += block(f"if {only_if[target]}", store) if only_if and target in only_if else store
        self._kernel = source.kernel(name, {}, arguments, [CELL_INDEX, *lines])
        self._filled, self._fill = [arguments.index(target) for target in halos], Filling(stencils.grid, len(halos))

    def __call__(self, *arguments: Array | float, halos: Sequence[Halo] = ()) -> None:
        self._kernel(*arguments)
        self._fill([arguments[place] for place in self._filled], halos)


class CudaReduction(Reduction):
    """A thread takes one row and column of several planes, and sums in float64."""

    def __init__(
        self,
        name: str,
        stencils: Stencils,
        pool: ThreadPool,
        arguments: Sequence[str],
        means: Sequence[Expr],
        maxima: Sequence[Expr],
    ) -> None:
        self._grid, (planes, rows, columns) = stencils.grid, stencils.grid.shape
        deep = min(planes, -(-REDUCING_THREADS // (rows * columns)))
        self._rows = Totals(gpu_of(self._grid), len(means), len(maxima), deep * rows * columns)
        source = CudaSource(stencils, self._grid.precision)
        lines, values = source.packs([*means, *maxima])
        names = [f"total{n}" for n in range(len(values))]
        for n, (total, value) in enumerate(zip(names, values, strict=True)):
            update = f"{total} + value" if n < len(means) else f"cuda.selp({total} < value, value, {total})"
            lines += [f"value = float64({value})", f"{total} = {update}"]
        body = [
            f"share, {', '.join(names)} = k{', 0.0' * len(names)}",
            *block("for k in range(share * planes // deep, (share + 1) * planes // deep)", [CELL_INDEX, *lines]),
            *(f"totals[(({n} * deep + share) * rows + j) * columns + i] = {total}" for n, total in enumerate(names)),
        ]
        self._kernel = source.kernel(name, {"totals": self._rows.parts}, arguments, body, (columns, rows, deep))

    def start(self, *arguments: Array) -> None:
        self._kernel(*arguments)

    def results(self) -> list[float]:
        sums, maxima = self._rows()
        return [*(sums / self._grid.count).tolist(), *maxima.tolist()]


class CudaAccumulation(Accumulation):
    def __init__(
        self,
        name: str,
        stencils: Stencils,
        pool: ThreadPool,
        arguments: Sequence[str],
        values: Sequence[Expr],
        over_rows: bool,
    ) -> None:
        self._grid, source = stencils.grid, CudaSource(stencils, stencils.grid.precision)
        self.sums = empty_sums(self._grid, len(values), over_rows)
        lines, texts = source.packs(values)
        lines += [f"total{n} += {text}" for n, text in enumerate(texts)]
        body = [
            f"m = {len(values)} * pitch * (k * high + j) + i",
            *(f"total{n} = float64(0)" for n in range(len(values))),
            *block("for j in range(j, rows, high)", [CELL_INDEX, *lines]),
            *(f"sums[m + {n} * pitch] += weight * total{n}" for n in range(len(values))),
        ]
        extents = self._grid.shape[2], self.sums.shape[1], self._grid.shape[0]
        self._kernel = source.kernel(name, {"sums": self.sums}, ["weight", *arguments], body, extents)

    def add(self, weight: float, *arguments: Array) -> None:
        self._kernel(weight, *arguments)
