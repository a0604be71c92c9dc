"""Expressions compiled into loops over the grid: to write fields, to reduce them, and to accumulate averages."""

from collections.abc import Sequence

import numpy as np

from solver.backends.cpu.queue import Queue
from solver.backends.cpu.shared_fluxes import SharedFluxes
from solver.backends.cpu.source import CpuSource, fill_halo, halo_parameters
from solver.grid.backend import Accumulation, Assignments, Backend, Kernel, Reduction
from solver.grid.fields import Field
from surrogate_net.arrays import aligned_zeros
from surrogate_net.codegen.python import block
from surrogate_net.symbolic.expr import ZERO, Expr, call, variable


class CpuKernel(Kernel):
    def __init__(self, backend: Backend, queue: Queue, assignments: Assignments, precision: str | None = None) -> None:
        super().__init__(backend, assignments)
        self._queue, (name, results, only_if, shared, _) = queue, assignments
        source = CpuSource(backend.stencils, precision or backend.grid.precision)
        sharing = SharedFluxes(backend.stencils, source, list(results.values()), shared)
        buffers = [aligned_zeros(sharing.room, source.precision) for _ in range(queue.pool.size)]
        lines, values = source.statements(sharing.results, [name for name in results if name not in only_if])
        # A field may be updated in place, so all is read before anything is written.
        lines += [f"{target}_value = {value}" for target, value in zip(results, values, strict=True)]
        for target in results:
            store = [f"store({target}, n, {target}_value)"]
            lines += block(f"if {only_if[target]}", store) if target in only_if else store
        body = sharing.loops(source.over_row(lines), list(map(fill_halo, self.filled)))
        parameters = [*self.parameters, *halo_parameters(self.filled)]
        self.routine = source.routine(name, {"shared": buffers}, parameters, body)

    def __call__(self, **given: Field | float) -> None:
        self._queue.run(self.routine, self._arguments(given), self._named(self.filled, given), self.reach)


class CpuReduction(Reduction):
    """Each plane is summed by itself and the planes in order, so no result depends on the number of threads."""

    def __init__(
        self, backend: Backend, queue: Queue, name: str, means: Sequence[Expr], maxima: Sequence[Expr]
    ) -> None:
        super().__init__(backend, [*means, *maxima])
        self._pool, self._grid, self._means = queue.pool, backend.grid, len(means)
        source = CpuSource(backend.stencils, self._grid.precision)
        lanes, names = source.lanes, [f"total{n}" for n in range(len(means) + len(maxima))]
        in_row = call("less", ZERO, source.line(np.ones(self._grid.shape[2]), self._grid.order[2]))
        updates = [
            call("add" if n < len(means) else "max_or_first", variable(names[n]), call("select", in_row, value, ZERO))
            for n, value in enumerate((*means, *maxima))
        ]
        lines, values = source.statements(updates)
        body = [
            *(f"{total} = broadcast({self._grid.precision}(0), {lanes})" for total in names),
            *source.over_plane(lines + [f"{total} = {value}" for total, value in zip(names, values, strict=True)]),
            *(f"store(totals, ({n} * planes + k) * {lanes}, {total})" for n, total in enumerate(names)),
        ]
        body = block("for k in range(first, last)", body)
        self._totals = np.zeros((len(names), self._grid.shape[0] * lanes))
        self.routine = source.routine(name, {"totals": self._totals.ravel()}, self.parameters, body)

    def start(self, **numbers: float) -> None:
        self._pool.run(self.routine, *self._arguments(numbers), reach=self.reach)

    def results(self) -> list[float]:
        self._pool.finish()
        ranks, maxima = self._grid.ranks, self._totals[self._means :].max(axis=1)
        with np.errstate(all="ignore"):
            means = ranks.sum(self._totals[: self._means].sum(axis=1)) / self._grid.whole.count
        return [*means.tolist(), *(ranks.max(maxima).tolist() if len(maxima) else ())]


class CpuAccumulation(Accumulation):
    def __init__(self, backend: Backend, queue: Queue, values: Sequence[Expr], over_rows: bool) -> None:
        super().__init__(backend, values, over_rows)
        self._pool, source = queue.pool, CpuSource(backend.stencils, self._grid.precision)
        lines, texts = source.statements(values)
        lines.append(f"m = {len(values)} * pitch * ({'k' if over_rows else 'k * rows + j'}) + i")
        for n, text in enumerate(texts):
            place = f"sums, m + {n} * pitch"
            lines.append(f"store({place}, load({place}, {source.lanes}) + convert({text}, weight) * weight)")
        body = block("for k in range(first, last)", source.over_plane(lines))
        self._routine = source.routine("averages", {"sums": self.sums.ravel()}, ["weight", *self.parameters], body)

    def add(self, weight: float, **given: Field | float) -> None:
        self._pool.run(self._routine, weight, *self._arguments(given), reach=self.reach)
        self._pool.finish()  # or a step's time would include it
