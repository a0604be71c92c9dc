"""What passes between ranks in a stage: the halo cells between blocks, and fields on their way to whole lines."""

from collections.abc import Callable, Sequence

from solver.grid.grid import Grid
from solver.grid.ranks import Transfer
from solver.grid.tiling import Holding, moving
from surrogate_net.arrays import Array, aligned_zeros


class Exchange:
    """Sets the halo cells that lie in other blocks. Rows go first, so that the planes carry the corners along."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self._transfers = grid, dict[tuple[int, ...], list[Transfer]]()
        self.axes = [axis for axis in grid.order[::-1] if grid.is_cut(axis)]

    def _across(self, axis: int, fields: Sequence[Array]) -> Transfer:
        grid = self._grid
        layers = [grid.padded(values).transpose(grid.order).swapaxes(0, grid.order.index(axis)) for values in fields]
        ranks = {side: grid.tiling.neighbour(axis, side) for side in (0, 1) if not grid.has_face(axis, side)}
        depth = grid.halo_depth
        within, beyond = (slice(depth, 2 * depth), slice(-2 * depth, -depth)), (slice(depth), slice(-depth, None))
        sends = [(ranks[side], own[within[side]]) for side in ranks for own in layers]
        receives = [(ranks[side], own[beyond[side]]) for side in reversed(ranks) for own in layers]
        return grid.ranks.transfer(sends, receives)

    def __call__(self, fields: Sequence[Array]) -> None:
        if self.axes:
            if (key := tuple(map(id, fields))) not in self._transfers:  # which keep the fields alive
                self._transfers[key] = [self._across(axis, fields) for axis in self.axes]
            for transfer in self._transfers[key]:
                transfer()


class Transposition:
    """Fields moved to `grid`, whose blocks are whole along `axis`. If they are already, or it is None, none moves.

    With `ends`, the halo cells beyond the box at either end of the lines go there too. `wait` is
    called before each move.
    """

    def __init__(self, grid: Grid, wait: Callable[[], None], axis: int | None, ends: bool = False) -> None:
        self._source, self._wait, self._ends = grid, wait, axis if ends else None
        self._transfers: dict[int, tuple[Transfer, Transfer]] = {}
        self.moves, self.grid = False, grid
        if axis is not None and grid.is_cut(axis):
            self.moves, self.grid = True, grid.block(grid.tiling.whole_along(axis, grid.whole.cells))
        self._room = aligned_zeros(self.grid.field_length if self.moves else 0, grid.precision)

    def _holding(self, grid: Grid, values: Array, ends: int | None) -> Holding:
        def longer(axis: int, side: slice) -> slice:
            last = side.stop == grid.whole.cells[axis]
            return slice(side.start - (side.start == 0), side.stop + last) if axis == ends else side

        windows = [
            tuple(map(longer, range(3), window, strict=False)) for window in grid.tiling.windows(grid.whole.cells)
        ]
        corner = [side.start - grid.halo_depth * (n > 1) for side, n in zip(grid.window, grid.cells, strict=True)]
        return Holding(windows, grid.padded(values), corner)

    def _transfer(self, values: Array, way: int) -> None:
        if id(values) not in self._transfers:
            sides, ranks, order = ((self._source, values), (self.grid, self._room)), self.grid.ranks, self.grid.order
            there, back = ([self._holding(*side, ends) for side in sides] for ends in (self._ends, None))
            self._transfers[id(values)] = (
                moving(ranks, there[0], there[1], order),
                moving(ranks, back[1], back[0], order),
            )
        self._wait()
        self._transfers[id(values)][way]()

    def there(self, values: Array) -> Array:
        """The field that holds the lines, until the next call."""
        if not self.moves:
            return values
        self._transfer(values, 0)
        return self._room

    def back(self, values: Array) -> None:
        if self.moves:
            self._transfer(values, 1)
