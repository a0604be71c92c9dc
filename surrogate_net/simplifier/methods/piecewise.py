"""Piecewise polynomials for a network of few inputs: each cell of a coarse grid is cut as finely as it needs."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.pieces import MAX_CUTS, MAX_INPUTS, MAX_NUMBERS, MAX_POWER, MAX_TERMS, Pieces, padded
from surrogate_net.core.table import Table
from surrogate_net.simplifier.methods.blocks import BlockFitter, Blocks, joined
from surrogate_net.simplifier.pool import CandidatePool
from surrogate_net.simplifier.probing import PROBE_LIMIT

_CELLS = (100, 700, 1500)  # of the coarse grid, for one, two and more inputs that vary
_GROWTH = 1.4  # of a cell's blocks along an input, in a round
# In tolerances: the RMS error on the samples, that of a block at first, and the largest error in a block.
_AIM, _FIRST_LIMIT, _LARGEST = 0.94, 2.0, 0.75 * PROBE_LIMIT
_TERM_COST, _SLAB_COST = 7, 30
_CHECKED_ROWS = 20_000
_DEGREES = ("linear", "quadratic", "cubic")


def propose(pool: CandidatePool) -> None:
    """For each degree, the most adaptive form. If that can meet the tolerance, then forms that read fewer rows."""
    if pool.problem.network.inputs > MAX_INPUTS:
        return
    cells = None
    for degree in range(1, MAX_POWER + 1):
        if (search := _Search(pool, degree, has_slabs=True)).could_win(slabs=False):
            cells = cells or search.coarse_cells()
            if not search.could_win(slabs=True) or search.run(cells):
                even = (1,) * len(cells)
                if _Search(pool, degree, has_slabs=False).run(cells):
                    _Search(pool, degree, has_slabs=False).run(even)


class _Search:
    """Rounds in which every cell with a block that errs too much is cut into more blocks, and fitted again."""

    def __init__(self, pool: CandidatePool, degree: int, has_slabs: bool) -> None:
        self._pool, self._problem, self._degree, self._has_slabs = pool, pool.problem, degree, has_slabs
        self._varies = np.ptp(pool.problem.samples, axis=0) > 0
        powers = product(*(range(degree + 1 if varies else 1) for varies in self._varies))
        self._terms = [term for term in powers if sum(term) <= degree]
        self._width = len(self._terms) * pool.problem.network.outputs
        self._most = MAX_NUMBERS // padded(self._width)
        self._fitter = BlockFitter(pool.problem, self._terms, has_slabs)
        self._near = pool.problem.prober.near[0]
        self._low, self._high = self._near.min(axis=0), self._near.max(axis=0)

    def could_win(self, slabs: bool) -> bool:
        return self._width <= MAX_TERMS and self._pool.could_win(_TERM_COST * self._width + _SLAB_COST * slabs)

    def coarse_cells(self) -> tuple[int, ...]:
        """An even grid, refined along the input that bends most where the samples are, until it has enough cells."""
        fitter, cells = BlockFitter(self._problem, self._terms, False), np.where(self._varies, 2, 1)
        while self._varies.any() and cells.prod() < _CELLS[min(self._varies.sum(), len(_CELLS)) - 1]:
            used, counts = np.unique(self._cell_of(self._problem.x, cells), return_counts=True)
            blocks = fitter.fit(*self._boxes(used, np.ones((cells.prod(), len(cells)), int), cells), np.ones((1, 2)))
            # Cells that bend far more than others will be cut on their own, and so count for little more.
            bends = blocks.bends / (blocks.bends.sum(axis=1, keepdims=True) + 1e-30) ** 0.75
            axis = np.argmax((counts @ bends + 1e-30) * self._varies)
            cells[axis] = math.ceil(1.25 * cells[axis])
        return tuple(cells.tolist())

    def run(self, cells: tuple[int, ...]) -> bool:
        """Whether it met the tolerance."""
        problem, count = self._problem, math.prod(cells)
        samples, near = (np.bincount(self._cell_of(x, cells), minlength=count) for x in (problem.samples, self._near))
        # Sparse cells may err more, and those far from any sample by any amount.
        density = (samples + 1) * samples.sum() / (samples @ samples)
        limits = np.column_stack([_FIRST_LIMIT * density**-0.3, np.full(count, _LARGEST)])
        limits[near == 0] = np.inf
        allowances = 8 + 6 * self._most * near / near.sum()  # of pieces
        splits, stale = np.ones((count, len(cells)), int), np.ones(count, bool)
        owners, blocks = np.zeros(0, int), None
        while stale.any() and self.could_win(self._has_slabs):
            owners, blocks = self._refitted(owners, blocks, stale, splits, cells, limits)
            table = self._table(cells, splits, blocks)
            error, pieces = self._error(table), np.bincount(owners, blocks.slabs)
            if table.cost > self._pool.best_cost or self._is_hopeless(error, pieces.sum()):
                return False
            for _ in range(8):
                finer = self._finer(splits, blocks, owners, limits[owners], pieces, allowances)
                if (stale := (finer != splits).any(axis=1)).any() or error < _AIM:
                    break
                limits[:, 0] *= np.clip(0.97 * _AIM / error, 0.5, 0.9)
            if error < _AIM and (not stale.any() or problem.budget.left < 0.1 * problem.budget.spent):
                return self._enter(table, blocks)
            splits = finer
        return False

    def _refitted(
        self, owners: Array, blocks: Blocks | None, stale: Array, splits: Array, cells: tuple[int, ...], limits: Array
    ) -> tuple[Array, Blocks]:
        """Each block's cell, and the blocks, with those of the `stale` cells made anew."""
        new, kept = np.repeat(np.flatnonzero(stale), splits[stale].prod(axis=1)), ~stale[owners]
        fitted = self._fitter.fit(*self._boxes(new, splits, cells), limits[new])
        owners = np.concatenate([owners[kept], new])
        order = np.argsort(owners, kind="stable")
        return owners[order], (joined([blocks.rows(kept), fitted]) if blocks else fitted).rows(order)

    def _finer(
        self, splits: Array, blocks: Blocks, owners: Array, limits: Array, pieces: Array, allowances: Array
    ) -> Array:
        """The next round's splits. Without room for all, the cells that have used least of their own go first."""
        fails = blocks.excess(limits) > 1
        bends = np.column_stack([np.bincount(owners, fails * bend) for bend in blocks.bends.T]) * self._varies
        cut = (bends > 0.5 * bends.max(axis=1, keepdims=True)) & (pieces < allowances)[:, None]
        finer = np.where(cut, np.minimum(np.ceil(_GROWTH * splits), MAX_CUTS), splits).astype(int)
        order = np.argsort(pieces / allowances, kind="stable")
        added = np.cumsum((pieces * (finer.prod(axis=1) / splits.prod(axis=1) - 1))[order])
        left_out = order[added > 0.9 * self._most - pieces.sum()]
        finer[left_out] = splits[left_out]
        return finer

    def _is_hopeless(self, error: float, pieces: float) -> bool:
        """Whether the error would be too large with the most pieces allowed, if it fell as a smooth one does."""
        order = (self._degree + 1) / max(self._varies.sum() - self._has_slabs, 1)
        return pieces > self._most or error * (pieces / self._most) ** order > _AIM

    def _error(self, table: Table) -> float:
        problem, x = self._problem, self._problem.samples[:_CHECKED_ROWS]
        errors = np.minimum(problem.errors(table.predict(x), problem.exact(x)) / problem.tolerance, PROBE_LIMIT)
        problem.budget.spend(0.01 + 1e-9 * len(errors) * table.cost)
        return float(np.sqrt(np.mean(errors**2, axis=0)).max())

    def _enter(self, table: Table, blocks: Blocks) -> bool:
        pieces = blocks.slabs.sum()
        description = f"{pieces:,} {_DEGREES[self._degree - 1]} piece{'s' if pieces > 1 else ''}"
        description += f" in {len(blocks.slabs):,} blocks" if pieces > len(blocks.slabs) else ""
        suspects = blocks.worst[blocks.largest > _LARGEST].reshape(-1, len(self._low))
        return self._pool.enter("piecewise", description, table, suspects).guard is not None

    def _cell_of(self, x: Array, cells: Sequence[int] | Array) -> Array:
        places = ((x - self._low) / (self._high - self._low + 1e-300) * cells).astype(int)
        return np.ravel_multi_index(tuple(places.T), tuple(cells), mode="clip")

    def _boxes(self, owners: Array, splits: Array, cells: Sequence[int] | Array) -> tuple[Array, Array]:
        """The lowest corner and the size of each block, given its cell."""
        splits, number = splits[owners], np.arange(len(owners)) - np.searchsorted(owners, owners)
        corners = np.column_stack(np.unravel_index(owners, tuple(cells))) * splits
        for axis in reversed(range(len(cells))):
            number, place = np.divmod(number, splits[:, axis])
            corners[:, axis] += place
        sizes = (self._high - self._low) / cells / splits
        return self._low + corners * sizes, sizes

    def _table(self, cells: tuple[int, ...], splits: Array, blocks: Blocks) -> Table:
        coefficients = np.concatenate(list(blocks.coefficients))
        numbers = np.clip(coefficients, -1e36, 1e36).astype(np.float32).astype(np.float64)
        return Pieces(
            self._low,
            self._high,
            cells,
            [splits][: splits.max() - 1],
            blocks.slabs,
            blocks.normals,
            self._terms,
            numbers,
        ).table()
