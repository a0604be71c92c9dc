"""What bodies and modelled walls exchange with a scalar: the cells beside them gain supply − uptake · c.

A cell whose centre lies in a body is solid, and nothing diffuses through its faces. A fluid cell beside it is linked to
the surface instead, which lies a distance δ from its centre. A value c_b there gives the flux κ (c_b − c) / δ.
"""

from typing import NamedTuple

import numpy as np

from solver.case.scalars import ScalarKeys
from solver.grid.grid import AXES, Grid
from solver.physics.bodies.union import BodyUnion
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.symbolic.evaluate import evaluate
from surrogate_net.symbolic.expr import ZERO, Expr

_BISECTIONS = 12
_INSIDE_UPTAKE = 1e18  # which sets a solid cell to its body's value in any step
_DIRECTIONS = 96  # in which a surface is felt for its normal


class Links(NamedTuple):
    """Of the block's fluid cells with their solid neighbours on one side."""

    axis: int
    side: int
    cells: tuple[Array, ...]
    points: Array  # on the surface
    distances: Array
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
        self.solid = bodies.solid(None)
        self.links = [self._links(axis, side) for axis in grid.active_axes for side in (0, 1)]

    def _wrapped(self, points: Array) -> Array:
        grid = self._grid
        inside = grid.origin + (points - grid.origin) % grid.size
        return np.where([axis in grid.bounded for axis in AXES], points, inside)

    def _contains(self, points: Array) -> Array:
        return self._bodies.contains(self._wrapped(points.reshape(-1, 3))).reshape(points.shape[:-1])

    def _owners(self, points: Array) -> Array:
        """The first body that contains each."""
        owners, points = np.zeros(len(points), int), self._wrapped(points)
        for number, shape in list(enumerate(self._bodies.shapes))[::-1] if self.count > 1 else ():
            owners[shape.contains(points)] = number
        return owners

    def _centres(self, cells: tuple[Array, ...]) -> Array:
        return np.column_stack([self._grid.centres(axis)[cells[axis]] for axis in AXES])

    def _links(self, axis: int, side: int) -> Links:
        grid, way = self._grid, 2 * side - 1
        gaps = grid.gaps(axis)[side:][: grid.cells[axis]]
        beside, end = np.roll(self.solid, -way, axis), (slice(None),) * axis + (-side,)
        lines = grid.positions(None)
        lines[axis] = lines[axis][[-side]] + way * gaps[-side]
        beyond = self._contains(np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)).squeeze(axis)
        beside[end] = beyond & (not grid.has_face(axis, side))
        cells = np.nonzero(beside & ~self.solid)
        start, gap = self._centres(cells), gaps[cells[axis]]
        step, share = np.outer(way * gap, grid.step(axis)), np.ones(len(gap))  # which stays in the solid
        for halving in range(1, _BISECTIONS + 1):
            share -= self._contains(start + (share - 0.5**halving)[:, None] * step) * 0.5**halving
        owners = self._owners(start + share[:, None] * step)
        share -= 0.5 ** (_BISECTIONS + 1)
        return Links(axis, side, cells, self._wrapped(start + share[:, None] * step), share * gap, owners)

    def _normal_shares(self, links: Links, kept: Array) -> Array:
        """|n| along the links' axis. The faces' areas, weighted by it, add up to the surface's own."""
        grid, turn = self._grid, np.arange(_DIRECTIONS) + 0.5
        if len(grid.active_axes) == 3:  # half of a Fibonacci lattice on the sphere
            height, angle = turn / _DIRECTIONS, turn * np.pi * (3 - 5**0.5)
        else:
            height, angle = 0 * turn, turn * np.pi / _DIRECTIONS
        around = np.column_stack(
            [np.sqrt(1 - height**2) * np.cos(angle), np.sqrt(1 - height**2) * np.sin(angle), height]
        )
        directions = np.zeros((_DIRECTIONS, 3))
        directions[:, grid.active_axes] = around[:, : len(grid.active_axes)]
        radius = 0.05 * grid.widths(links.axis)[links.cells[links.axis][kept]][:, None]
        points, normals = links.points[kept], np.zeros((np.count_nonzero(kept), 3))
        for direction in (*directions, *-directions):
            normals += np.outer(self._contains(points + radius * direction), direction)
        return np.abs(normals[:, links.axis]) / (np.linalg.norm(normals, axis=1) + 1e-300)

    def exchange(self, links: Links, keys: ScalarKeys) -> tuple[Array, Array]:
        """For each link, the flux into the fluid as supply − uptake · c, per unit area of the cell's face."""
        supply, uptake = np.zeros((2, len(links.bodies)))
        for number in range(self.count):
            condition, own = keys.on_body(number), links.bodies == number
            values = finite_values(condition.formula, list(links.points[own].T), "the formula")
            if condition.is_value:
                uptake[own] = keys.diffusivity / links.distances[own]
                supply[own] = uptake[own] * values
            elif condition.formula is not ZERO:
                supply[own] = values * self._normal_shares(links, own)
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
