"""The pressure equation across the planes, for each mode within them: (∂² − λ) φ = f / gain."""

from __future__ import annotations

from typing import Any

import numpy as np

from solver.backends.cpu import cyclic_tridiagonal
from solver.backends.cpu.modes import Modes
from solver.backends.cpu.routine import Routine
from solver.backends.cpu.thread_pool import ThreadPool
from solver.backends.laplacian import cyclic_coefficients, diagonalised, factorised
from solver.backends.machine import one_blas_thread
from solver.grid.grid import Grid
from surrogate_net.arrays import Array
from surrogate_net.codegen.runtime import point, prefetch

STRIP = cyclic_tridiagonal.STRIP


def _in_strips(grid: Grid, eigenvalues: Array, padding: float) -> Array:
    """(strips, STRIP), as a plane lies in memory."""
    _, rows, _, _, pitch, _ = grid.layout.tolist()
    values = np.full(-(-rows * pitch // STRIP) * STRIP, padding)
    values[: rows * pitch].reshape(rows, pitch)[:, : eigenvalues.shape[1]] = eigenvalues
    return values.reshape(-1, STRIP)


def _cyclic_tables(grid: Grid, eigenvalues: Array, gain: float) -> Array:
    square = grid.spacing(grid.order[0]) ** 2
    tables = cyclic_coefficients(_in_strips(grid, square * eigenvalues, 1.0), grid.whole.shape[0], square / gain)
    tables[2] *= _in_strips(grid, np.ones_like(eigenvalues), 0.0)
    return np.ascontiguousarray(tables.swapaxes(0, 1))


class Cyclic:
    """For a periodic, uniform axis."""

    def __init__(self, grid: Grid, pool: ThreadPool, eigenvalues: Array, gain: float) -> None:
        self._pool, tables = pool, _cyclic_tables(grid, eigenvalues, gain)
        scratch = list(np.zeros((pool.size, 2, STRIP)))
        self._routine = Routine.of(
            cyclic_tridiagonal.solve, len(tables), layout=grid.layout, tables=tables, scratch=scratch
        )

    def solve(self, field: Array) -> None:
        self._pool.run(self._routine, field, reach=None)


class DistributedCyclic:
    """The same, with the planes left on their ranks. Each gets two planes of sums from every other."""

    def __init__(self, grid: Grid, pool: ThreadPool, eigenvalues: Array, gain: float) -> None:
        self._grid, self._pool, slow, tables = grid, pool, grid.order[0], _cyclic_tables(grid, eigenvalues, gain)
        planes, count, own = grid.whole.shape[0], grid.tiling.counts[slow], grid.window[slow]
        ends = np.unique([planes, *(window[slow].start for window in grid.tiling.windows(grid.whole.cells))])
        between = np.column_stack([own.start - ends[1:], ends[:-1] - own.stop]) % planes
        with np.errstate(under="ignore"):
            self._weights = tables[:, :1] ** between[:, None, :, None]
        self._shares, self._sums = np.zeros_like(self._weights), np.zeros_like(self._weights[0])
        self._begin, self._end = (
            Routine.of(function, len(tables), layout=grid.layout, tables=tables, sums=self._sums)
            for function in (cyclic_tridiagonal.begin, cyclic_tridiagonal.end)
        )
        sends = [(rank, self._sums) for rank in range(count)]
        self._share = grid.tiling.group([slow]).transfer(sends, list(enumerate(self._shares)))
        self._has_mean = eigenvalues[0, 0] == 0

    @staticmethod
    def suits(grid: Grid) -> bool:
        """With many ranks, bringing whole lines together sends less."""
        slow = grid.order[0]
        return grid.is_plain(slow) and 1 < grid.tiling.counts[slow] ** 2 <= grid.whole.shape[0]

    def solve(self, field: Array) -> None:
        self._pool.run(self._begin, field, reach=None)
        self._pool.finish()
        self._share()
        np.einsum("r...,r...->...", self._weights, self._shares, out=self._sums)
        self._pool.run(self._end, field, reach=None)
        if self._has_mean:
            self._pool.finish()
            grid, slow = self._grid, self._grid.order[0]
            own = grid.view(field).transpose(grid.order)[:, 0, 0]
            line = np.zeros(grid.whole.shape[0])
            line[grid.window[slow]] = own
            line = grid.tiling.group([slow]).sum(line).astype(own.dtype)
            cyclic_tridiagonal.solve_mean(line, 0, 1, len(line))
            own[:] = line[grid.window[slow]]


def thomas(shares_pivots: bool) -> Any:
    """Thomas's algorithm in place on strips `first` to `last` − 1, with pivots for each line or the same for all."""

    @point
    def solve(field: Array, first: int, last: int, layout: Array, bottom: int, factors: Array, pivots: Array) -> None:
        """`factors` has a row each for the links below, the links above and the source's factor.

        `pivots` are inverted, and indexed [strip, plane, line]. The planes from `bottom` on are unknown. Where an end
        has a link, the plane beyond it holds a known value.
        """
        planes, plane, size = layout[0], layout[3], layout[1] * layout[4]
        for strip in range(first, last):
            start, count = layout[5] + strip * STRIP, min(STRIP, size - strip * STRIP)
            for k in range(bottom, planes):
                values, below = field[start + k * plane :], field[start + (k - 1) * plane :]
                link, scale, inverse = factors[0, k], factors[2, k], pivots[0 if shares_pivots else strip, k]
                shared = inverse[0]
                for m in range(0, count, 8):
                    prefetch(values, 2 * plane + m)
                for m in range(count):
                    pivot = shared if shares_pivots else inverse[m]
                    values[m] = (scale * values[m] - (link * below[m] if link else link)) * pivot
            for k in range(planes - 1, bottom - 1, -1):
                values, above = field[start + k * plane :], field[start + (k + 1) * plane :]
                link, inverse = factors[1, k], pivots[0 if shares_pivots else strip, k]
                shared = inverse[0]
                for m in range(count if link else 0):
                    values[m] -= link * (shared if shares_pivots else inverse[m]) * above[m]

    return solve


_own_pivots = thomas(shares_pivots=False)


@point
def _thomas(field: Array, first: int, last: int, layout: Array, factors: Array, pivots: Array) -> None:
    _own_pivots(field, first, last, layout, 0, factors, pivots)


class Bounded:
    """Thomas's algorithm with stored pivots, for a bounded axis."""

    def __init__(self, grid: Grid, pool: ThreadPool, eigenvalues: Array, gain: float) -> None:
        self._pool, eigenvalues = pool, _in_strips(grid, eigenvalues, np.inf)
        eigenvalues = eigenvalues[:, : grid.layout[1] * grid.layout[4]]  # a small plane does not fill a strip
        pivots = np.zeros((len(eigenvalues), grid.shape[0], eigenvalues.shape[1]), grid.precision)
        factors = factorised(grid, eigenvalues, gain, pivots.swapaxes(0, 1))
        self._routine = Routine.of(_thomas, len(pivots), layout=grid.layout, factors=factors, pivots=pivots)

    def solve(self, field: Array) -> None:
        self._pool.run(self._routine, field, reach=None)


class Dense:
    """By eigenvectors, where every axis is periodic and stretched."""

    def __init__(self, grid: Grid, pool: ThreadPool, eigenvalues: Array, gain: float) -> None:
        self._grid, self._pool = grid, pool
        self._basis, self._inverse = diagonalised(grid, eigenvalues, gain)

    def solve(self, field: Array) -> None:
        self._pool.finish()
        values = self._grid.view(field).transpose(self._grid.order)
        with one_blas_thread():
            modes = self._inverse * np.tensordot(self._basis.forward, values, 1)
            values[:] = np.tensordot(self._basis.backward, modes, 1)


def across_planes(
    grid: Grid, pool: ThreadPool, middle: Modes, fast: Modes
) -> Cyclic | DistributedCyclic | Bounded | Dense:
    """For the block's modes, whose eigenvalues are indexed [row, column]. A round trip multiplies by their gain."""
    slow, rows, columns = grid.order[0], *(grid.window[axis] for axis in grid.order[1:])
    plain = DistributedCyclic if grid.is_cut(slow) else Cyclic
    kind = Bounded if slow in grid.bounded else Dense if slow in grid.stretched else plain
    return kind(grid, pool, np.add.outer(middle.eigenvalues[rows], fast.eigenvalues[columns]), middle.gain * fast.gain)
