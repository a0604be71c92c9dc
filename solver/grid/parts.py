"""Arrays of which each rank holds a part, on their way to and from files. The first rank writes, a piece at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from solver.grid.grid import Grid
from solver.grid.ranks import Ranks
from solver.grid.tiling import Holding, Window, moving
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError

_PIECES_PER_RANK = 8


@dataclass(frozen=True)
class Part:
    """`values` lie at `window` in an array of this `shape`. This rank answers for those at `own`, if any."""

    values: Array
    shape: tuple[int, ...]
    window: Window
    own: Window | None

    @classmethod
    def of(
        cls, grid: Grid, values: Array, axes: Sequence[int | None] = (), face: tuple[int, int] | None = None
    ) -> Part:
        """The first dimensions of `values` run along these `axes` of the block, with or without the halo.

        Along any other axis of the grid all the ranks have the same values, unless those lie on a `face` across it.
        """
        shape, window, own = [], [], []
        for count, axis in zip(values.shape, [*axes, *[None] * values.ndim], strict=False):
            if axis is None or not grid.is_cut(axis):
                start, stop, whole, halo = 0, count, count, 0
            else:
                (start, stop, _), whole = grid.window[axis].indices(grid.whole.cells[axis]), grid.whole.cells[axis]
                halo = (count - grid.cells[axis]) // 2
            shape.append(whole + 2 * halo)
            window.append(slice(start, stop + 2 * halo))
            own.append(slice(start + halo * (start > 0), stop + halo * (1 + (stop == whole))))
        others = (axis for axis in grid.order if axis not in axes)
        answers = all(
            grid.has_face(*face) if face and axis == face[0] else not grid.window[axis].start for axis in others
        )
        return cls(values, tuple(shape), tuple(window), tuple(own) if answers else None)

    def taken_from(self, saved: Mapping[str, Array], name: str) -> Array:
        """The same part of a whole array that was saved."""
        if name not in saved or saved[name].shape != self.shape:
            raise InputError(f"the checkpoint has no {name!r} that fits this case; start a new run with initial.run")
        return saved[name][self.window]

    def pieces(self, ranks: Ranks) -> Iterator[tuple[Window, Array]]:
        """The whole array in C's order, for the first rank. The others get nothing, but must iterate too."""
        source = Holding(ranks.each(self.own), self.values, [side.start for side in self.window])
        long = next((n for n, count in enumerate(self.shape) if count > 1), 0)
        step = -(-self.shape[long] // (_PIECES_PER_RANK * ranks.size)) or 1
        for start in range(0, self.shape[long], step):
            limits = [
                (start, min(start + step, count)) if n == long else (0, count) for n, count in enumerate(self.shape)
            ]
            window = tuple(slice(*ends) for ends in limits)
            piece = np.empty([(high - low) * ranks.is_first for low, high in limits], self.values.dtype)
            target = Holding([window, *[None] * (ranks.size - 1)], piece, [low for low, _ in limits])
            moving(ranks, source, target, range(piece.ndim))()
            if ranks.is_first:
                yield window, piece

    def send(self, ranks: Ranks) -> None:
        """What the others do while the first takes the pieces."""
        list(self.pieces(ranks))
