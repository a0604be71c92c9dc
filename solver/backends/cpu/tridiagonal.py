"""The pressure equation across the planes, for each mode within them: (∂² − λ) φ = f / gain."""

import numpy as np

from solver.backends import tridiagonal
from solver.backends.cpu.modes import Modes
from solver.backends.cpu.routine import Routine
from solver.backends.cpu.thread_pool import ThreadPool
from solver.backends.laplacian import cyclic_coefficients, diagonalised, factorised
from solver.backends.machine import one_blas_thread
from solver.grid.grid import Grid
from surrogate_net.arrays import Array
from surrogate_net.codegen.runtime import kernel, load, point, prefetch, store

STRIP = 512  # lines at a time, so that the later sweeps find their planes in cache
AHEAD = 2  # planes

_own_pivots = point(tridiagonal.thomas(prefetch, AHEAD, shares_pivots=False))
_add_up, _solve_mean = point(tridiagonal.cyclic_sums(prefetch, AHEAD)), kernel(tridiagonal.solve_mean)
_recur_16, _recur_8 = (point(tridiagonal.cyclic_recursions(load, store, prefetch, lanes, 0)) for lanes in (16, 8))


@point
def lines_of(layout: Array, strip: int) -> tridiagonal.Lines:
    """Their number is a multiple of 8."""
    return layout[5] + strip * STRIP, min(STRIP, layout[1] * layout[4] - strip * STRIP), layout[0], layout[3]


@point
def _recur(field: Array, lines: tridiagonal.Lines, tables: Array, first: int, sums: Array, is_cold: bool) -> None:
    for m in range(0, lines[1] - 8, 16):
        _recur_16(field, lines, m, tables, first, STRIP, sums, is_cold)
    if lines[1] % 16:
        _recur_8(field, lines, lines[1] - 8, tables, first, STRIP, sums, is_cold)


@point
def _cyclic(field: Array, first: int, last: int, layout: Array, tables: Array, scratch: Array) -> None:
    """Strips first to last − 1 of a whole periodic axis. `tables` is (strips, 3, STRIP), flattened."""
    for strip in range(first, last):
        _add_up(field, lines_of(layout, strip), tables, 3 * STRIP * strip, scratch)
        _recur(field, lines_of(layout, strip), tables, 3 * STRIP * strip, scratch, False)
        if strip == 0 and tables[0] == 0:
            _solve_mean(field, layout[5], layout[0], layout[3])


@point
def _begin(field: Array, first: int, last: int, layout: Array, tables: Array, sums: Array) -> None:
    """For a part of a periodic axis. `sums` is shaped (strips, 2, STRIP)."""
    for strip in range(first, last):
        _add_up(field, lines_of(layout, strip), tables, 3 * STRIP * strip, sums[strip])


@point
def _end(field: Array, first: int, last: int, layout: Array, tables: Array, sums: Array) -> None:
    for strip in range(first, last):
        _recur(field, lines_of(layout, strip), tables, 3 * STRIP * strip, sums[strip], True)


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
        fixed = {"layout": grid.layout, "tables": tables.ravel(), "scratch": list(np.zeros((pool.size, 2, STRIP)))}
        self._routine = Routine.of(_cyclic, len(tables), tridiagonal, **fixed)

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
            Routine.of(function, len(tables), tridiagonal, layout=grid.layout, tables=tables.ravel(), sums=self._sums)
            for function in (_begin, _end)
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
            _solve_mean(line, 0, len(line), 1)
            own[:] = line[grid.window[slow]]


@point
def _thomas(field: Array, first: int, last: int, layout: Array, factors: Array, pivots: Array) -> None:
    """`pivots` are indexed [strip, plane and line]."""
    for strip in range(first, last):
        _own_pivots(field, lines_of(layout, strip), 0, factors, pivots[strip], 0, pivots.shape[1] // layout[0])


class Bounded:
    """Thomas's algorithm with stored pivots, for a bounded axis."""

    def __init__(self, grid: Grid, pool: ThreadPool, eigenvalues: Array, gain: float) -> None:
        self._pool, eigenvalues = pool, _in_strips(grid, eigenvalues, np.inf)
        eigenvalues = eigenvalues[:, : grid.layout[1] * grid.layout[4]]  # a small plane does not fill a strip
        pivots = np.zeros((len(eigenvalues), grid.shape[0], eigenvalues.shape[1]), grid.precision)
        factors = factorised(grid, eigenvalues, gain, pivots.swapaxes(0, 1))
        fixed = {"layout": grid.layout, "factors": factors.ravel(), "pivots": pivots.reshape(len(pivots), -1)}
        self._routine = Routine.of(_thomas, len(pivots), tridiagonal, **fixed)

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
