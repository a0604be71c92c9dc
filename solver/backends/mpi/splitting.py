"""How a grid is cut for its ranks: across the planes for slabs, and across the rows too for pencils."""

from solver.grid.grid import AXIS_NAMES, Grid
from solver.grid.ranks import Ranks
from solver.grid.tiling import Tiling
from surrogate_net.errors import InputError

_LEAST_CELLS = 2  # across a block
_HALO_LAYERS = 5  # that a stage sends each way


def _tiling(grid: Grid, ranks: Ranks, split: tuple[int, int]) -> Tiling:
    counts = dict(zip(grid.order, (*split, 1), strict=True))
    return Tiling(ranks, tuple(counts[axis] for axis in range(3)), grid.order)


def _fits(grid: Grid, tiling: Tiling) -> bool:
    """The solves need whole lines, so their tilings must leave each rank a cell too."""
    (slow, middle, _), cells = grid.order, grid.cells
    by_rows = tiling.whole_along(middle, cells)
    lines = by_rows, by_rows.whole_along(slow, cells), tiling.whole_along(slow, cells)
    least = max(_LEAST_CELLS, grid.halo_depth)
    thick = all(count == 1 or n >= least * count for n, count in zip(cells, tiling.counts, strict=True))
    return thick and all(n >= count for one in lines for n, count in zip(cells, one.counts, strict=True))


def block_of(grid: Grid, ranks: Ranks, implicit: bool) -> Grid:
    """This rank's block. Unless the user chose, the split is the one that sends least."""

    def traffic(split: tuple[int, int]) -> float:
        """In fields a stage, each way. A cut across the rows also keeps kernels from sharing a pass."""
        moved = 1 + 3 * implicit, 1.5
        return sum(m + _HALO_LAYERS * n / cells for m, n, cells in zip(moved, split, grid.shape, strict=False) if n > 1)

    if ranks.split and (min(ranks.split) < 1 or ranks.split[0] * ranks.split[1] != ranks.size):
        raise InputError("the split {}x{} does not match the number of ranks, {}".format(*ranks.split, ranks.size))
    if ranks.size == 1:
        return grid
    every = [(n, ranks.size // n) for n in range(1, ranks.size + 1) if ranks.size % n == 0]
    splits = [split for split in ([ranks.split] if ranks.split else every) if _fits(grid, _tiling(grid, ranks, split))]
    if not splits:
        first, second = (AXIS_NAMES[axis] for axis in grid.order[:2])
        wish = "{}x{}".format(*ranks.split) if ranks.split else ranks.size
        raise InputError(
            f"grid.cells = {list(grid.cells)} cannot be cut for {wish} ranks. The cuts go across {first} and then "
            f"{second}, and each block needs {_LEAST_CELLS} cells between them; use fewer ranks, or another split"
        )
    return grid.block(_tiling(grid, ranks, min(splits, key=traffic)))
