"""The share of each velocity point's face that the bodies with a wall model leave open."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from solver.grid.backend import Points
from solver.grid.fields import Field
from solver.grid.grid import AXES, Grid
from solver.physics.bodies.crossings import Contains
from surrogate_net.arrays import Array

_NARROWEST = 0.15  # a narrower face is closed, since the projection's lag would disturb it
_CORNERS = 0.499 * np.array(list(product((-1, 1), repeat=2)))
# A Fibonacci lattice on the face, no two of whose points share a coordinate.
_SAMPLES = (np.outer(np.arange(55), [1, 34]) % 55 + 0.5) / 55 - 0.5


def cells_at(grid: Grid, indices: Array) -> list[Array]:
    """The inverse of `Grid.indices`."""
    plane, pitch, first = grid.layout[3:]
    planes, rest = np.divmod(indices - first, plane)
    return [(planes, *np.divmod(rest, pitch))[grid.order.index(axis)] for axis in AXES]


def places_and_sizes(grid: Grid, component: int, indices: Array) -> tuple[Array, Array]:
    """Rows of the coordinates of those points, and of the sizes of their cells."""
    cells, lines = cells_at(grid, indices), grid.positions(component)
    places, sizes = ([values[axis][cells[axis]] for axis in AXES] for values in (lines, list(map(grid.widths, AXES))))
    return np.column_stack(places), np.column_stack(sizes)


def _open_shares(contains: Contains, grid: Grid, component: int, indices: Array) -> Array:
    """A point in the fluid stays open."""
    places, sizes = places_and_sizes(grid, component, indices)

    def in_fluid(offsets: Array, some: slice | Array) -> Array:
        steps = np.insert(offsets, component, 0, axis=1)
        return np.mean([~contains(places[some] + step * sizes[some]) for step in steps], axis=0)

    is_outside, shares = ~contains(places), in_fluid(_CORNERS, slice(None))
    cut = np.flatnonzero(shares != is_outside)
    shares[cut] = in_fluid(_SAMPLES, cut)
    return np.where(is_outside, np.maximum(shares, _NARROWEST), shares * (shares >= _NARROWEST))


class _Covered(NamedTuple):
    """The part of some open points' control volumes that lies in one body."""

    indices: Array
    volumes: Array
    gaps: Array  # across which the pressure differs


class Apertures:
    """Of the block. Making them opens the bodies' points whose faces are not closed, in place.

    `points` is indexed [body][component]. Within a body that has no model, `plain`, points stay as they are.
    """

    def __init__(
        self,
        grid: Grid,
        points: Sequence[Sequence[Points]],
        numbers: Sequence[int],
        modelled: Contains,
        plain: Contains,
    ) -> None:
        self._grid, self.shares = grid, np.ones((3, grid.field_length), grid.precision)  # as fields are stored
        for i, shares in enumerate(self.shares):
            near = np.unique(np.concatenate([points[number][i].indices for number in numbers]))
            near = near[~plain(places_and_sizes(grid, i, near)[0])]
            shares[near] = _open_shares(modelled, grid, i, near)
        self._covered = [[self._opened(i, own) for i, own in enumerate(body)] for body in points]

    def _opened(self, i: int, points: Points) -> _Covered:
        shares = self.shares[i][points.indices].astype(float)
        cut = np.flatnonzero((shares > 0) & (shares < 1))
        indices, volumes = points.indices[cut], points.volumes[cut] * (1 - shares[cut])
        points.drag[cut[np.isinf(points.drag[cut])]] = 0
        points.volumes[cut] /= shares[cut]  # since the point stores that share of the velocity
        return _Covered(indices, volumes, self._grid.gaps(i)[cells_at(self._grid, indices)[i]])

    def put_inverses(self, fields: Sequence[Field]) -> None:
        for field, shares in zip(fields, self.shares, strict=True):
            field.put(self._grid.view(np.divide(1, shares, out=np.zeros_like(shares), where=shares > 0)))
            field.fill_halo()

    def covered_volumes(self, component: int) -> Array:
        """Each body's, in the control volumes of open points."""
        return np.array([body[component].volumes.sum() for body in self._covered])

    def pressure_forces(self, pressure: Field) -> Array:
        """(bodies, 3): on those volumes."""
        forces = np.zeros((len(self._covered), 3))
        for (number, i), _ in np.ndenumerate(forces):
            indices, volumes, gaps = self._covered[number][i]
            drops = pressure[indices - self._grid.strides[i]].astype(float) - pressure[indices]
            forces[number, i] = np.sum(volumes * drops / gaps)
        return forces
