"""Fields at fixed points between their stored values, wherever among the ranks those lie."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from solver.grid.fields import Field
from solver.grid.grid import AXES, Grid
from surrogate_net.arrays import Array

_NEGLIGIBLE = 1e-9


class Weights(NamedTuple):
    """An entry for each stored value that a point uses."""

    points: Array
    nodes: Array  # (3, entries), in the whole grid
    weights: Array


def stored_line(grid: Grid, component: int | None, axis: int) -> Array:
    """The coordinates of a field in the whole grid, with the upper bounded face if it is stored there."""
    on_faces = axis == component and axis in grid.bounded
    return grid.whole.edges(axis) if on_faces else grid.whole.positions(component)[axis]


def _neighbours(grid: Grid, component: int | None, axis: int, places: Array) -> list[tuple[Array, Array]]:
    """The node below and the one above, each with its weight. Beyond the last node, its value holds."""
    line = stored_line(grid, component, axis)
    if axis in grid.bounded:
        position = np.interp(places, line, np.arange(len(line)))
    else:
        period = grid.size[axis]
        position = np.interp((places - line[0]) % period, np.append(line - line[0], period), np.arange(len(line) + 1))
    below = position.astype(np.intp)
    return [(below % len(line), below + 1 - position), ((below + 1) % len(line), position - below)]


def trilinear(grid: Grid, component: int | None, points: Array) -> Weights:
    """For a velocity component, or a field at the centres, at rows of x, y and z."""
    found = []
    for corner in product(*(_neighbours(grid, component, axis, points[:, axis]) for axis in AXES)):
        nodes, factors = zip(*corner, strict=True)
        used = np.flatnonzero((weights := np.prod(factors, axis=0)) > _NEGLIGIBLE)
        found.append((used, np.array(nodes)[:, used], weights[used]))
    return Weights(*(np.concatenate(column, axis=-1) for column in zip(*found, strict=True)))


class Interpolation:
    """Each of `columns` names a field by its place in `fields`. All ranks must call this, each for its own points.

    Stored values are fetched before they are weighted, so no bit of the result depends on the split among ranks.
    """

    def __init__(self, fields: Sequence[Field], columns: Sequence[tuple[int, Weights]], length: int) -> None:
        from scipy.sparse import csr_array

        self._fields, self._length, grid = fields, length, fields[0].grid
        ranks, shape = grid.ranks, (len(fields), *(count + 1 for count in grid.whole.cells))
        keys = [np.ravel_multi_index((np.full(len(w.points), field), *w.nodes), shape) for field, w in columns]
        wanted, places = np.unique(np.concatenate(keys), return_inverse=True)
        rows = np.concatenate([column * length + w.points for column, (_, w) in enumerate(columns)])
        weights = np.concatenate([w.weights for _, w in columns])
        self._matrix = csr_array((weights, (rows, places)), (len(columns) * length, len(wanted)))

        def held_by(rank: int, keys: Array) -> Array:
            window, nodes = grid.tiling.window(grid.whole.cells, rank), np.unravel_index(keys, shape)[1:]
            cells = (np.minimum(line, count - 1) for line, count in zip(nodes, grid.whole.cells, strict=True))
            return np.all([(side.start <= n) & (n < side.stop) for side, n in zip(window, cells, strict=True)], axis=0)

        sources = [np.flatnonzero(held_by(rank, wanted)) for rank in range(ranks.size)]
        is_own = held_by(ranks.rank, wanted)
        asked = [keys[held_by(ranks.rank, keys)] for keys in ranks.each(wanted[~is_own])]
        asked[ranks.rank] = wanted[is_own]
        read = np.unique(np.concatenate(asked))
        field, *nodes = np.unravel_index(read, shape)
        indices = grid.indices([line - side.start for line, side in zip(nodes, grid.window, strict=True)])
        self._indices = [indices[field == number] for number in range(len(fields))]
        self._sent, self._order = np.searchsorted(read, np.concatenate(asked)), np.argsort(np.concatenate(sources))
        self._outbox, self._inbox = np.empty(len(self._sent)), np.empty(len(wanted))
        self._transfer = ranks.transfer(_messages(self._outbox, asked), _messages(self._inbox, sources))
        self._is_alone = ranks.size == 1

    def __call__(self, instead: Sequence[Array] = ()) -> Array:
        """Indexed [column, point], in float64. Arrays that are laid out as the fields are may stand in for them."""
        fields: Sequence[Field | Array] = instead or self._fields
        values = np.concatenate(
            [f[indices] for f, indices in zip(fields, self._indices, strict=True)], dtype=np.float64
        )
        if not self._is_alone:
            self._outbox[:] = values[self._sent]
            self._transfer()
            values = self._inbox[self._order]
        return (self._matrix @ values).reshape(-1, self._length)


def _messages(box: Array, parts: list[Array]) -> list[tuple[int, Array]]:
    """A stretch of the box for each rank whose part is not empty."""
    stretches = np.split(box, np.cumsum([len(part) for part in parts])[:-1])
    return [(rank, stretch) for rank, stretch in enumerate(stretches) if len(stretch)]
