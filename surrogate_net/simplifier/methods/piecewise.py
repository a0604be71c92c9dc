"""Piecewise polynomials for a network of few inputs, cut as finely as the network needs and the samples deserve.

Errors are in tolerances. A block's mass is its share of the samples.
"""

import math
from itertools import product

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core import pieces
from surrogate_net.core.table import MAX_CELLS, Table
from surrogate_net.network.surrogate import fallback_cost
from surrogate_net.simplifier.bodies import answers, seconds_per_row
from surrogate_net.simplifier.methods.block_tree import BlockTree, Boxes
from surrogate_net.simplifier.methods.blocks import BlockFitter, Blocks, Limits, joined
from surrogate_net.simplifier.pool import CandidatePool
from surrogate_net.simplifier.probing import PROBE_LIMIT

_CELLS = (100, 700, 1500)  # of the first grid, for one, two and more inputs that vary
# The RMS error on the samples, that of a block at first, and the largest error in a block.
_AIM, _FIRST_LIMIT, _LARGEST = 0.93, 1.6, 0.8 * PROBE_LIMIT
_LEAST_GROWTH, _MOST_GROWTH = 1.25, 3000  # of a cell's blocks in a round
_SMOOTH = 0.6  # the share of the error that one more degree leaves
_MARGIN = 1.8  # by which new blocks are meant to be within the limits
_FEW_PIECES, _FEW_NUMBERS = 5000, 150_000  # with more, a plainer form would miss the cache
_WORTH_SAVING = 2  # multiply-adds
_LEVEL_MARGIN = 3  # times its cost that a level must promise to save, since a round gains less than it hopes
_MANY_BLOCKS = 12_000  # to fit in one round; a further level would need fewer
_SAMPLES, _CHECKED_ROWS, _ATTEMPTS, _SPIKES, _MENDED = 100_000, 20_000, 4, 100, 2000
_DEGREES = ("linear", "quadratic", "cubic")


def propose(pool: CandidatePool) -> None:
    """For each degree, the most adaptive form. If that needs few pieces, then forms that read fewer rows."""
    if pool.problem.network.inputs > pieces.MAX_INPUTS:
        return
    grid, budget = None, pool.problem.budget
    for degree in range(1, pieces.MAX_POWER + 1):
        if not (search := _Search(pool, degree, has_slabs=True)).could_win(0):
            return
        grid, left = search.first_grid() if grid is None else grid, budget.left
        if degree < pieces.MAX_POWER and search.is_outdone(_Search(pool, degree + 1, has_slabs=True), grid):
            continue
        if not search.could_win(1) or 0 < search.run(grid) < _FEW_PIECES:
            _ = _Search(pool, degree, has_slabs=False).run(None) or _Search(pool, degree, has_slabs=False).run(grid)
        if budget.left < left / 3:  # a higher degree would take about as long
            return


class _Search:
    """Rounds in which cells with blocks that err too much are cut more finely, and fitted again.

    With slabs, a block that is not worth that becomes a gap, and the blocks may become the cells of a further level.
    """

    def __init__(self, pool: CandidatePool, degree: int, has_slabs: bool) -> None:
        problem, box = pool.problem, pool.problem.prober.widest
        self._pool, self._problem, self._degree, self._has_slabs = pool, problem, degree, has_slabs
        self._varies = np.ptp(problem.samples, axis=0) > 0
        powers = product(*(range(degree + 1 if varies else 1) for varies in self._varies))
        self._terms = [term for term in powers if sum(term) <= degree]
        self._width = len(self._terms) * problem.network.outputs
        self._most_pieces = pieces.MAX_NUMBERS // pieces.padded(self._width)
        corners = box.inputs_at(np.array(list(product(*zip(box.low, box.high, strict=True)))))
        self._low, self._high = corners.min(axis=0), corners.max(axis=0)
        # Off centre, so that an input with a few even values does not lie on faces, where rounding picks the block.
        self._high += 0.0137 * (self._high - problem.samples.max(axis=0)).clip(0)
        self._limit, self._aim = _FIRST_LIMIT, _AIM
        samples = np.clip(problem.samples[:_SAMPLES], self._low, self._high)
        self._tree = BlockTree(self._low, self._high, samples, problem.seed)

    def could_win(self, levels: int) -> bool:
        """With so many rows to read before the piece's own."""
        return self._width <= pieces.MAX_TERMS and self._pool.could_win(self._cost(levels))

    def _cost(self, levels: int) -> float:
        return pieces.least_cost(len(self._low), levels, len(self._terms), self._problem.network.outputs)

    def _trial(self, grid: Array) -> tuple[Array, Blocks]:
        """The masses of a grid's cells that have samples, and one polynomial in each."""
        cells = self._tree.blocks(grid[None])
        cells, fitter = cells.rows(cells.masses > 0.01 / grid.prod()), BlockFitter(self._problem, self._terms, False)
        return cells.masses, fitter.fit(
            cells.corners, cells.sizes, (_FIRST_LIMIT, _LARGEST), np.ones(len(cells.masses))
        )

    def _typical_excess(self, grid: Array) -> float:
        masses, blocks = self._trial(grid)
        return float(np.quantile(blocks.excess((_FIRST_LIMIT, _LARGEST)), 0.5, weights=masses, method="inverted_cdf"))

    def is_outdone(self, higher: _Search, grid: Array) -> bool:
        """Whether this degree would need too many pieces, where the network is smooth enough for a higher one."""
        excess = self._typical_excess(grid)
        needed = grid.prod() * (_MARGIN * excess) ** (self._varies.sum() / (self._degree + 1))
        return (
            needed > self._most_pieces / 2 and higher.could_win(2) and higher._typical_excess(grid) < _SMOOTH * excess
        )

    def first_grid(self) -> Array:
        """Refined along the input that bends most where the samples are, until it has enough cells."""
        grid = np.where(self._varies, 2, 1)
        while self._varies.any() and grid.prod() < _CELLS[min(int(self._varies.sum()), len(_CELLS)) - 1]:
            masses, blocks = self._trial(grid)
            # Cells that bend far more than others will be cut on their own, and so count for little more.
            bends = blocks.bends / (blocks.bends.sum(axis=1, keepdims=True) + 1e-30) ** 0.75
            axis = np.argmax((masses @ bends + 1e-30) * self._varies)
            grid[axis] = math.ceil(1.35 * grid[axis])
        return np.minimum(grid, pieces.MAX_CUTS)

    def run(self, grid: Array | None) -> int:
        """The number of pieces, or 0 if they did not meet the tolerance. Without a `grid`, the blocks are one."""
        if not self.could_win(self._has_slabs or grid is not None):
            return 0
        self._allowance, self._fitter = (
            self._problem.budget.left,
            BlockFitter(self._problem, self._terms, self._has_slabs),
        )
        # The least mass that is worth a block. It is lowered if time remains.
        self._least_mass = self._fitter.seconds_per_block / self._allowance if self._has_slabs else 1e-30
        self._splits = np.ones((1, len(self._low)), int) if grid is None else grid[None]
        self._boxes = self._tree.blocks(self._splits)
        self._blocks = self._fitted(self._boxes, np.ones(len(self._boxes.masses), bool))
        if grid is not None:
            self._deepen()
        for attempt in range(_ATTEMPTS):
            rounds = sum(1 for _ in iter(self._refine, False))
            if not self._is_hopeful():
                return 0
            if rounds or not attempt:
                self._check()
            if self._estimated_error() > self._aim or self._fallback_cost() > _WORTH_SAVING:
                self._least_mass /= 2.5
        return self._enter() if self._is_hopeful() else 0

    def _fitted(self, boxes: Boxes, wanted: Array) -> Blocks:
        most_slabs = boxes.masses / (0.3 * self._least_mass) * wanted
        return self._fitter.fit(boxes.corners, boxes.sizes, (self._limit, _LARGEST), np.maximum(most_slabs, wanted))

    def _deepen(self) -> None:
        self._tree.deepen(self._splits, self._boxes)
        fitted = self._blocks.slabs > 0
        self._splits = np.tile(fitted[:, None], len(self._low)).astype(int)
        self._boxes = self._boxes._replace(owners=np.arange(len(fitted))).rows(fitted)
        self._blocks = self._blocks.rows(fitted)

    def _estimated_error(self) -> float:
        """A block that errs too much is taken to end up well within the limit."""
        squares = np.where(self._blocks.largest[:, None] < PROBE_LIMIT, self._blocks.squares, (self._limit / 2) ** 2)
        return float(np.sqrt(self._boxes.masses @ squares).max())

    def _gap_mass(self) -> float:
        return max(1 - float(self._boxes.masses @ (self._blocks.largest < PROBE_LIMIT)), 0)

    def _fallback_cost(self, mended: float = 0) -> float:
        return fallback_cost(self._problem.network, max(self._gap_mass() - mended, 0))

    def _levels(self) -> int:
        return len(self._tree.levels) - int(self._splits.max() == 1) + int(self._blocks.slabs.max(initial=0) > 1)

    def _is_hopeful(self) -> bool:
        """Gaps need slabs."""
        is_whole = self._gap_mass() < 0.6 if self._has_slabs else np.all(self._blocks.largest < PROBE_LIMIT)
        return (
            bool(is_whole)
            and self._cost(self._levels()) + self._fallback_cost(self._gap_mass() / 2) < self._pool.best_cost
        )

    def _could_close_gaps(self) -> bool:
        """Enough to win, if they shrink in proportion to the time or the pieces that are spent on them."""
        used = max(1 - self._problem.budget.left / self._allowance, self._blocks.slabs.sum() / self._most_pieces)
        least = self._cost(self._levels()) + self._fallback_cost(self._gap_mass() * (1 - used))
        return not self._has_slabs or least < self._pool.best_cost

    def _refine(self) -> bool:
        """One round, if any is needed and can be afforded."""
        if not self._blocks.slabs.any() or not self.could_win(self._levels()) or not self._could_close_gaps():
            return False
        if is_rough := (error := self._estimated_error()) > self._aim:
            self._lower_limit(min(1.6 * (1 - (self._aim / error) ** 2) + 0.05, 0.95))
        limits, owners = (self._limit if is_rough else np.inf, _LARGEST), self._boxes.owners
        finer, gains = self._finer(limits, owners, self._splits)
        if not self._has_slabs:
            count = np.where(gains[:, None] > 0, finer, self._splits).prod(axis=1).sum()
            return count <= min(MAX_CELLS, _FEW_NUMBERS / self._width) and self._recut(finer, gains)
        if self._splits.max() > 1 and len(self._tree.levels) < pieces.MAX_LEVELS and self.could_win(self._levels() + 1):
            deeper = self._finer(limits, np.arange(len(owners)), np.ones_like(self._boxes.sizes, int))
            is_dear = finer[gains > 0].prod(axis=1).sum() > _MANY_BLOCKS
            saving = self._fallback_cost(0 if is_dear else gains.sum()) - self._fallback_cost(deeper[1].sum())
            if (is_dear and is_rough) or saving > _LEVEL_MARGIN * pieces.level_cost(len(self._low)):
                self._deepen()
                finer, gains = deeper
        return self._recut(finer, gains)

    def _lower_limit(self, share: float) -> None:
        """Until the blocks above it have this share of the squared error."""
        squares = self._blocks.squares.max(axis=1) * (self._blocks.largest < PROBE_LIMIT)
        order = np.argsort(-squares)
        shares = np.cumsum((self._boxes.masses * squares)[order])
        found = math.sqrt(squares[order[np.searchsorted(shares, share * shares[-1])]])
        self._limit = float(np.clip(0.99 * found, self._limit / 2, self._limit))

    def _finer(self, limits: Limits, owners: Array, splits: Array) -> tuple[Array, Array]:
        """For each cell, the splits that its failing blocks call for, and their mass if that is worth the work."""
        fails = np.flatnonzero((self._blocks.excess(limits) > 1) & (self._blocks.slabs > 0))
        blocks, owners, masses, count = self._blocks.rows(fails), owners[fails], self._boxes.masses[fails], len(splits)
        # Error goes as the root of the bends, and as a power of the blocks' size. Growth is by its logarithm.
        excess = np.maximum(blocks.excess((self._limit, _LARGEST)) * blocks.lasting, 1)
        bends = (blocks.bends + 1e-30) / (blocks.bends.max(axis=1, keepdims=True) + 1e-30)
        growth = np.log(np.maximum(_MARGIN * excess[:, None] * np.sqrt(bends), 1)) / (self._degree + 1) * self._varies
        gains = np.bincount(owners, masses, count)
        growth = np.column_stack([np.bincount(owners, masses * each, count) for each in growth.T])
        growth = growth / (gains[:, None] + 1e-300)
        wanted, worth = (
            growth.sum(axis=1) + 1e-9,
            np.log(gains / self._least_mass / splits.prod(axis=1).clip(1) + 1e-300),
        )
        growth *= np.clip(np.minimum(worth, math.log(_MOST_GROWTH)) / wanted, 1e-9, 1)[:, None]
        least = np.ceil(_LEAST_GROWTH * splits) * (growth == growth.max(axis=1, keepdims=True)) * self._varies
        finer = np.maximum(np.floor(np.exp(growth) * splits + 0.6), least).clip(max=pieces.MAX_CUTS).astype(int)
        return finer, gains * np.any(finer > splits, axis=1) * (worth > wanted / 2 - 0.5)

    def _recut(self, finer: Array, gains: Array) -> bool:
        """The cells that gain most for their blocks go first, as far as there is room and time."""
        counts, taken = (
            finer.prod(axis=1),
            sum(map(len, self._tree.levels)) + len(self._splits) + len(self._blocks.slabs),
        )
        order = np.argsort(-gains / np.maximum(counts, 1), kind="stable")
        order = order[gains[order] > 0]
        order = order[np.cumsum(counts[order]) < (pieces.MAX_BLOCKS - taken) / 2]
        boxes = self._tree.blocks(finer * np.isin(np.arange(len(finer)), order)[:, None])
        wanted = boxes.masses >= 0.3 * self._least_mass
        room = (self._most_pieces - self._blocks.slabs.sum()) / (2 if self._has_slabs else 1)
        affordable = min(0.6 * self._problem.budget.left / self._fitter.seconds_per_block, room)
        order = order[np.cumsum(np.bincount(boxes.owners, wanted, len(finer))[order]) < affordable]
        if not len(order) or (self._has_slabs and gains[order].sum() < 1e-5):
            return False
        is_new, is_kept = np.isin(boxes.owners, order), ~np.isin(self._boxes.owners, order)
        blocks = joined([self._blocks.rows(is_kept), self._fitted(boxes.rows(is_new), wanted[is_new])])
        boxes = joined([self._boxes.rows(is_kept), boxes.rows(is_new)])
        self._splits[order], in_order = finer[order], np.argsort(boxes.owners, kind="stable")
        self._boxes, self._blocks = boxes.rows(in_order), blocks.rows(in_order)
        return True

    def _check(self) -> None:
        """Search the blocks for larger errors, and correct the aim by the error on the samples."""
        problem, table, x = self._problem, self._pieces().table(), self._problem.samples[:_CHECKED_ROWS]
        self._probe(table)
        self._fitter.climb(self._blocks, self._boxes.corners, self._boxes.sizes, table)
        errors = np.minimum(problem.errors(table.predict(x), problem.exact(x)) / problem.tolerance, PROBE_LIMIT)
        error = np.sqrt(np.mean((errors * table.in_range(x)[:, None]) ** 2, axis=0)).max()
        self._aim = _AIM * (self._estimated_error() + 1e-9) / (error + 1e-9)

    def _probe(self, table: Table) -> None:
        """The guard's own probes find spikes that a block's few points miss. A gap costs less than a guard's cell."""
        for x, y in (self._problem.prober.near, self._problem.prober.anywhere):
            self._note_spikes(table, x, y, _SPIKES)

    def _note_spikes(self, table: Table, x: Array, y: Array, most: int) -> None:
        problem, boxes = self._problem, self._boxes
        problem.budget.spend(len(x) * seconds_per_row(table))
        predicted, in_range = answers(table, x)
        errors = problem.errors(predicted, y).max(axis=1) * in_range / problem.tolerance
        rows = np.flatnonzero(errors > _LARGEST)
        for row in rows[np.argsort(-errors[rows], kind="stable")[:most]][::-1]:
            inside = np.abs((x[row] - boxes.corners) / boxes.sizes - 0.5).max(axis=1) < 0.5 + 1e-6
            found = inside & (self._blocks.largest < errors[row])
            self._blocks.largest[found], self._blocks.worst[found, 0] = errors[row], x[row]
            self._blocks.is_climbed[found] = False

    def _mend(self, x: Array) -> None:
        """Cut the blocks that hold a proof's counterexamples more finely, which costs less than their gaps."""
        self._problem.budget.ensure(self._allowance / 2)
        self._note_spikes(self._pieces().table(), x, self._problem.exact(x), _MENDED)
        if sum(1 for _ in iter(self._refine, False)):
            self._check()
            self._enter()

    def _pieces(self) -> pieces.Pieces:
        blocks, network = self._blocks, self._problem.network
        slabs = blocks.slabs * (blocks.largest < PROBE_LIMIT)
        order = np.argsort(-self._boxes.masses / blocks.slabs.clip(1), kind="stable")
        slabs[order[np.cumsum(slabs[order]) > self._most_pieces]] = 0
        numbers = np.concatenate([np.zeros((0, len(self._terms), network.outputs)), *blocks.coefficients[slabs > 0]])
        numbers = np.clip(numbers, -1e36, 1e36).astype(np.float32).astype(np.float64)
        grid, *levels = *self._tree.levels, self._splits.copy()  # which a later round changes in place
        normals = blocks.normals * (slabs > 1)[:, None]
        if levels and levels[-1].max() == 1:  # the last level would cut nothing
            slabs, normals = (_spread(each, levels[-1][:, 0] > 0) for each in (slabs, normals))
            levels.pop()
        cells = tuple(grid[0].tolist())
        return pieces.Pieces(self._low, self._high, cells, levels, slabs, normals, self._terms, numbers)

    def _enter(self) -> int:
        found, blocks = self._pieces(), self._blocks.rows(self._blocks.largest < PROBE_LIMIT)
        count = len(found.coefficients)
        description = f"{count:,} {_DEGREES[self._degree - 1]} piece{'s' if count > 1 else ''}"
        suspects = blocks.worst[blocks.largest > _LARGEST, 0]
        return count if self._pool.enter("piecewise", description, found.table(), suspects, self._mend).guard else 0


def _spread(values: Array, places: Array) -> Array:
    spread = np.zeros((len(places), *values.shape[1:]), values.dtype)
    spread[places] = values
    return spread
