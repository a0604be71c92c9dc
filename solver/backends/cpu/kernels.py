"""Point functions compiled into loops over the grid: to write fields, to reduce them, and to accumulate averages."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from solver.backends.cpu.shared_fluxes import Sharing
from solver.backends.cpu.source import KernelSource, fill_halo, halo_arguments
from solver.backends.cpu.thread_pool import ThreadPool
from solver.backends.mpi.exchange import Exchange
from solver.grid.grid import Grid
from solver.grid.halo import Halo
from solver.grid.stencil import Stencils
from surrogate_net.arrays import Array, aligned_zeros
from surrogate_net.codegen.python import block
from surrogate_net.symbolic.expr import ZERO, Expr, call, variable


class Sweep:
    """Sets each field in `results` to its expression. `arguments` names the fields and numbers of a call.

    The fields in `halos` get their halo cells filled, by the rules given with the call. One in `only_if`
    is skipped when that argument is 0. The `shared` expressions are worked out once for each cell; see `sharing`.
    """

    def __init__(
        self,
        name: str,
        stencils: Stencils,
        pool: ThreadPool,
        arguments: Sequence[str],
        results: Mapping[str, Expr],
        halos: Sequence[str] = (),
        only_if: Mapping[str, str] | None = None,
        shared: Sequence[Expr] = (),
        precision: str | None = None,
    ) -> None:
        self._pool, self._exchange, self._filled = pool, Exchange(stencils.grid), list(map(arguments.index, halos))
        source = KernelSource(stencils, precision or stencils.grid.precision)
        sharing = Sharing(stencils, source, list(results.values()), shared)
        buffers = [aligned_zeros(sharing.room, source.precision) for _ in range(pool.size)]
        lines, values = source.packs(sharing.results, [name for name in results if name not in (only_if or ())])
        # A field may be updated in place, so all is read before anything is written.
        lines += [f"{target}_value = {value}" for target, value in zip(results, values, strict=True)]
        for target in results:
            store = [f"store({target}, n, {target}_value)"]
            lines += block(f"if {only_if[target]}", store) if only_if and target in only_if else store
        body = sharing.loops(source.over_row(lines), [fill_halo(target) for target in halos])
        arguments = [*arguments, *(part for target in halos for part in halo_arguments(target))]
        self._routine = source.routine(name, {"shared": buffers}, arguments, body)

    def __call__(self, *arguments: Array | float, halos: Sequence[Halo] = ()) -> None:
        self._pool.run(self._routine, *arguments, *(part for halo in halos for part in halo.arguments))
        self._exchange.after(self._pool, (cast(Array, arguments[n]) for n in self._filled))


class Reduction:
    """The means over the grid of some expressions, and the largest values of others, which must be ≥ 0.

    Each plane is summed by itself and the planes in order, so no result depends on the number of threads.
    """

    def __init__(
        self,
        name: str,
        stencils: Stencils,
        pool: ThreadPool,
        arguments: Sequence[str],
        means: Sequence[Expr],
        maxima: Sequence[Expr],
    ) -> None:
        self._pool, self._grid, self._means = pool, stencils.grid, len(means)
        source = KernelSource(stencils, self._grid.precision)
        lanes, names = source.lanes, [f"total{n}" for n in range(len(means) + len(maxima))]
        in_row = call("less", ZERO, source.line(np.ones(self._grid.shape[2]), self._grid.order[2]))
        updates = [
            call("add" if n < len(means) else "max_or_first", variable(names[n]), call("select", in_row, value, ZERO))
            for n, value in enumerate((*means, *maxima))
        ]
        lines, values = source.packs(updates)
        body = [
            *(f"{total} = spread({self._grid.precision}(0), {lanes})" for total in names),
            *source.over_plane(lines + [f"{total} = {value}" for total, value in zip(names, values, strict=True)]),
            *(f"store(totals, ({n} * planes + k) * {lanes}, {total})" for n, total in enumerate(names)),
        ]
        body = block("for k in range(first, last)", body)
        self._totals = np.zeros((len(names), self._grid.shape[0] * lanes))
        self._routine = source.routine(name, {"totals": self._totals.ravel()}, arguments, body)

    def __call__(self, *arguments: Array) -> list[float]:
        self.start(*arguments)
        return self.results()

    def start(self, *arguments: Array) -> None:
        self._pool.run(self._routine, *arguments)

    def results(self) -> list[float]:
        self._pool.finish()
        ranks, maxima = self._grid.ranks, self._totals[self._means :].max(axis=1)
        with np.errstate(all="ignore"):
            means = ranks.sum(self._totals[: self._means].sum(axis=1)) / self._grid.whole.count
        return [*means.tolist(), *(ranks.max(maxima).tolist() if len(maxima) else ())]


def empty_sums(grid: Grid, count: int, over_rows: bool) -> Array:
    """They lie alike on every device, as a checkpoint holds them."""
    planes, rows, _, _, pitch, _ = grid.layout.tolist()
    return grid.device.array(np.zeros((planes, 1 if over_rows else rows, count, pitch)))


class Accumulation:
    """Running sums of expressions in float64, at each cell or, with `over_rows`, summed over each plane's rows."""

    def __init__(
        self,
        name: str,
        stencils: Stencils,
        pool: ThreadPool,
        arguments: Sequence[str],
        values: Sequence[Expr],
        over_rows: bool,
    ) -> None:
        self._pool, self._grid = pool, stencils.grid
        source = KernelSource(stencils, self._grid.precision)
        lines, texts = source.packs(values)
        lines.append(f"m = {len(values)} * pitch * ({'k' if over_rows else 'k * rows + j'}) + i")
        for n, text in enumerate(texts):
            place = f"sums, m + {n} * pitch"
            lines.append(f"store({place}, load({place}, {source.lanes}) + convert({text}, weight) * weight)")
        body = block("for k in range(first, last)", source.over_plane(lines))
        self.sums = empty_sums(self._grid, len(values), over_rows)
        self._routine = source.routine(name, {"sums": self.sums.ravel()}, ["weight", *arguments], body)

    def add(self, weight: float, *arguments: Array) -> None:
        self._pool.run(self._routine, weight, *arguments)

    def whole_sums(self) -> Array:
        """Indexed [plane, row, expression, column], with the rows of other blocks added if rows are summed."""
        sums, grid = np.asarray(self.sums)[..., : self._grid.shape[2]], self._grid
        return grid.tiling.group(grid.order[1:2]).sum(sums) if sums.shape[1] == 1 else sums

    def restore(self, whole_sums: Array) -> None:
        sums, grid = np.zeros(self.sums.shape), self._grid
        if whole_sums.shape[1] > 1 or not grid.window[grid.order[1]].start:
            sums[..., : grid.shape[2]] = whole_sums
        self.sums[:] = sums

    def totals(self) -> Array:
        """Indexed [expression, x, y, z]."""
        cells = np.moveaxis(self.whole_sums(), 2, 0)
        return cells.transpose(0, *(1 + np.argsort(self._grid.order)))
