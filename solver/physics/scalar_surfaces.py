"""What bodies and modelled walls exchange with a scalar: the cells beside them gain supply − uptake · c.

A cell whose centre lies in a body is solid, and nothing diffuses through its faces. A fluid cell beside it is linked to
the surface instead, which lies a distance δ from its centre. A value c_b there gives the flux κ (c_b − c) / δ.
"""

from typing import NamedTuple

import numpy as np

from solver.case.scalars import ScalarKeys
from solver.grid.grid import AXES, Grid
from solver.physics.bodies.crossings import crossing, in_box, lattice, normals, repeating
from solver.physics.bodies.union import BodyUnion
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.symbolic.evaluate import evaluate
from surrogate_net.symbolic.expr import ZERO, Expr

_PAST_THE_SURFACE = 0.002  # of a step, which is more than a crossing's error
_INSIDE_UPTAKE = 1e18  # which sets a solid cell to its body's value in any step


class Links(NamedTuple):
    """Of the block's fluid cells with their solid neighbours on one side."""

    axis: int
    side: int
    cells: tuple[Array, ...]
    points: Array  # on the surface
    steps: Array  # from the fluid cell's centre to the solid one's
    distances: Array  # to the surface
    bodies: Array


def finite_values(formula: Expr, arguments: list[Array], place: str) -> Array:
    with np.errstate(all="ignore"):
        values = evaluate([formula], arguments.__getitem__)[0]
    if not np.all(np.abs(values) < 1e15):  # so that squares fit in float32
        raise InputError(f"{place} is not finite, or exceeds 1e15, somewhere on the grid")
    return np.asarray(values)


class BodySurfaces:
    def __init__(self, grid: Grid, bodies: BodyUnion) -> None:
        self._grid, self._bodies, self.count = grid, bodies, len(bodies.shapes)
        self.solid, self._contains = bodies.solid(None), repeating(bodies.contains, grid)
        self.links = [self._links(axis, side) for axis in grid.active_axes for side in (0, 1)]

    def _owners(self, points: Array) -> Array:
        """The first body that contains each."""
        owners = np.zeros(len(points), int)
        for number, shape in list(enumerate(self._bodies.shapes))[::-1] if self.count > 1 else ():
            owners[repeating(shape.contains, self._grid)(points)] = number
        return owners

    def _centres(self, cells: tuple[Array, ...]) -> Array:
        return np.column_stack([self._grid.centres(axis)[cells[axis]] for axis in AXES])

    def _links(self, axis: int, side: int) -> Links:
        grid, way = self._grid, 2 * side - 1
        gaps, lines = grid.gaps(axis)[side:][: grid.cells[axis]], grid.positions(None)
        lines[axis] = lines[axis][[-side]] + way * gaps[-side]
        beyond = lattice(lines).squeeze(axis)
        beside = np.roll(self.solid, -way, axis)
        is_solid = self._contains(beyond.reshape(-1, 3)).reshape(beyond.shape[:-1])
        np.moveaxis(beside, axis, 0)[-side] = is_solid & (not grid.has_face(axis, side))
        cells = np.nonzero(beside & ~self.solid)
        start, gap = self._centres(cells), gaps[cells[axis]]
        steps = np.outer(way * gap, grid.step(axis))
        share = crossing(self._contains, start, steps)
        within = start + np.minimum(share + _PAST_THE_SURFACE, 1)[:, None] * steps
        return Links(axis, side, cells, start + share[:, None] * steps, steps, share * gap, self._owners(within))

    def exchange(self, links: Links, keys: ScalarKeys) -> tuple[Array, Array]:
        """For each link, the flux into the fluid as supply − uptake · c, per unit area of the cell's face."""
        supply, uptake = np.zeros((2, len(links.bodies)))
        for number in range(self.count):
            condition, own = keys.on_body(number), links.bodies == number
            values = finite_values(condition.formula, list(in_box(self._grid, links.points[own]).T), "the formula")
            if condition.is_value:
                uptake[own] = keys.diffusivity / links.distances[own]
                supply[own] = uptake[own] * values
            elif condition.formula is not ZERO:
                # The faces' areas, each weighted by the normal's share along its axis, add up to the surface's own.
                supply[own] = values * np.abs(
                    normals(self._contains, links.points[own], links.steps[own])[:, links.axis]
                )
        return supply, uptake

    def per_cell(self, exchanges: list[tuple[Array, Array]], keys: ScalarKeys) -> Array:
        """The supply and the uptake per unit volume: [2, x, y, z]. Solid cells keep the value of their body."""
        grid = self._grid
        found = np.zeros((2, *grid.cells))
        for links, exchange in zip(self.links, exchanges, strict=True):
            widths = grid.widths(links.axis)[links.cells[links.axis]]
            for total, part in zip(found, exchange, strict=True):
                total[links.cells] += part / widths
        cells = np.nonzero(self.solid)
        owners = self._owners(centres := self._centres(cells))
        for number in (n for n in range(self.count) if keys.on_body(n).is_value):
            own = tuple(line[owners == number] for line in cells)
            with np.errstate(all="ignore"):  # a formula for the surface may be singular within
                values = evaluate([keys.on_body(number).formula], list(centres[owners == number].T).__getitem__)[0]
            found[0][own], found[1][own] = _INSIDE_UPTAKE * np.nan_to_num(values, posinf=0, neginf=0), _INSIDE_UPTAKE
        return found
