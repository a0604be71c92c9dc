"""A box cut into one block for each rank, and values moved from one such tiling to another."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from solver.grid.ranks import ALONE, Message, Ranks, Transfer
from surrogate_net.arrays import Array

Window = tuple[slice, ...]


class Holding(NamedTuple):
    """Each rank's window on an array. This rank's `values` cover its own, and their first entry lies at `corner`."""

    windows: Sequence[Window | None]
    values: Array
    corner: Sequence[int]


def moving(ranks: Ranks, source: Holding, target: Holding, order: Sequence[int]) -> Transfer:
    """What fills every window of `target` from those of `source`. Along the last axis in `order`, values lie close."""

    def messages(own: Holding, other: Holding) -> list[Message]:
        found, mine = [], own.windows[ranks.rank]
        for rank, theirs in enumerate(other.windows):
            if mine and theirs:
                sides = zip(mine, theirs, own.corner, strict=True)
                common = tuple(slice(max(a.start, b.start) - n, min(a.stop, b.stop) - n) for a, b, n in sides)
                if all(side.start < side.stop for side in common):
                    found.append((rank, own.values[common].transpose(order)))
        return found

    return ranks.transfer(messages(source, target), messages(target, source))


@dataclass(frozen=True)
class Tiling:
    """So many blocks along x, y and z, whose sizes differ by at most a cell. Ranks count through them in `order`."""

    ranks: Ranks = ALONE
    counts: tuple[int, ...] = (1, 1, 1)
    order: tuple[int, ...] = (0, 1, 2)

    def _stride(self, axis: int) -> int:
        return math.prod(self.counts[later] for later in self.order[self.order.index(axis) + 1 :])

    def place(self, axis: int, rank: int | None = None) -> int:
        return (self.ranks.rank if rank is None else rank) // self._stride(axis) % self.counts[axis]

    def neighbour(self, axis: int, side: int) -> int:
        """The rank below or above, around the box."""
        place = self.place(axis)
        return self.ranks.rank + ((place + 2 * side - 1) % self.counts[axis] - place) * self._stride(axis)

    def window(self, shape: Sequence[int], rank: int | None = None) -> Window:
        places = (self.place(axis, rank) for axis in range(3))
        sides = zip(shape, places, self.counts, strict=True)
        return tuple(slice(n * place // count, n * (place + 1) // count) for n, place, count in sides)

    def windows(self, shape: Sequence[int]) -> list[Window]:
        return [self.window(shape, rank) for rank in range(self.ranks.size)]

    def group(self, axes: Collection[int]) -> Ranks:
        """The ranks whose blocks lie in line with this one's along `axes`."""
        if not (axes := tuple(axis for axis in self.order if axis in axes and self.counts[axis] > 1)):
            return ALONE
        first = self.ranks.rank - sum(self.place(axis) * self._stride(axis) for axis in axes)
        return self.ranks.group((self.counts, axes), first)

    def joined(self, values: Array, axes: Collection[int]) -> Array:
        """Values indexed [..., x, y, z], made whole along `axes`."""
        for axis in (axis for axis in axes if self.counts[axis] > 1):
            values = np.concatenate(self.group([axis]).each(values), axis - 3)
        return values

    def whole_along(self, axis: int, cells: Sequence[int]) -> Tiling:
        """With the cuts across `axis` moved to the next axis that has the cells for them, or else the most."""
        place, count = self.order.index(axis), self.counts[axis]
        others = self.order[place + 1 :] + self.order[:place]
        other = max(others, key=lambda a: min(cells[a] / (self.counts[a] * count), 1))
        counts = (1 if a == axis else n * count if a == other else n for a, n in enumerate(self.counts))
        return replace(self, counts=tuple(counts))

    def _moved(self, values: Array, shape: Sequence[int], to: Tiling) -> Array:
        out = np.empty([side.stop - side.start for side in to.window(shape)], values.dtype)
        source, target = (
            Holding(tiling.windows(shape), held, [side.start for side in tiling.window(shape)])
            for tiling, held in ((self, values), (to, out))
        )
        moving(self.ranks, source, target, range(3))()
        return out

    def along(self, axis: int, function: Callable[[Array], Array], values: Array, cells: Sequence[int]) -> Array:
        """This rank's block of what `function` makes of whole lines along `axis`. `cells` counts along the cut axes."""
        if self.counts[axis] == 1:
            return function(values)
        shape = [whole if count > 1 else n for whole, count, n in zip(cells, self.counts, values.shape, strict=True)]
        lines = self.whole_along(axis, shape)
        result = function(self._moved(values, shape, lines))
        shape[axis] = result.shape[axis]
        return lines._moved(result, shape, self)
