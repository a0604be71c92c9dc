"""A solid that fills the part of the box where a formula in x, y and z is negative."""

import math
from collections.abc import Sequence

import numpy as np

from solver.case.bodies import BodyKeys, inside_formula
from solver.grid.grid import AXES, Grid
from solver.physics.bodies.base import Shape
from solver.physics.bodies.crossings import crossing, into_box
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.symbolic.evaluate import evaluate

_SAMPLES, _MOST_PER_CELL = 1_000_000, 25  # in the box, and along one axis of a cell
_ROUNDING = 1e-10 * np.array([1, 2**0.5, 3**0.5])  # of the box's size, in a direction that no likely wall is along


class Formula(Shape):
    """It is read only within the box, and repeats across periodic faces.

    As a section, its reference length is its extent along y. Otherwise its reference area is its shadow along x.
    """

    def __init__(self, keys: BodyKeys, grid: Grid) -> None:
        self._formula, self._grid = inside_formula(str(keys.inside)), grid
        self._axes = keys.axes
        self.dimensions = 3 if 2 in self._axes else 2
        lines = [self._samples(axis) for axis in AXES]
        solid = self._is_negative(np.ix_(*lines))
        if solid.all() or not solid.any():
            where = "everywhere in the box, which leaves no fluid" if solid.any() else "nowhere in the box"
            raise InputError(f"`inside` is negative {where}")
        surface = np.vstack([self._crossings(lines, solid, axis) for axis in self._axes])
        self._surface, bounds = surface[:, : self.dimensions], np.array([surface.min(axis=0), surface.max(axis=0)])
        for axis, side in np.ndindex(3, 2):
            if solid.take(-side, axis).any():
                bounds[side, axis] = grid.edges(axis)[-side]
        self.bounds = bounds[:, : self.dimensions]
        self.area = self.length = float(np.ptp(bounds[:, 1]))
        if self.dimensions == 3:
            y, z = (np.gradient(lines[a]) if a in self._axes else np.array([grid.size[a]]) for a in (1, 2))
            self.area = float(y @ solid.any(axis=0) @ z)
            self.length = math.sqrt(self.area)

    @property
    def axes(self) -> tuple[int, ...]:
        return self._axes

    @property
    def reach(self) -> Array:
        """All of space, since its bounds come from samples."""
        return np.tile([[-np.inf], [np.inf]], self.dimensions)

    def _samples(self, axis: int) -> Array:
        """An odd number in each cell, so that its centre is among them, and those on the faces of the box."""
        grid = self._grid
        if axis not in self._axes:
            return np.array([grid.origin[axis] + grid.size[axis] / 2])
        affordable = (_SAMPLES / math.prod(grid.cells[a] for a in self._axes)) ** (1 / len(self._axes))
        count = min(2 * int(max(affordable - 1, 0) / 2) + 1, _MOST_PER_CELL)
        inner = grid.faces(axis)[:, None] + np.outer(grid.widths(axis), (np.arange(count) + 0.5) / count)
        return np.concatenate([grid.edges(axis)[:1], inner.ravel(), grid.edges(axis)[-1:]])

    def _crossings(self, lines: list[Array], solid: Array, axis: int) -> Array:
        """The points of the surface on the lines of samples along an axis."""
        nodes = np.nonzero(np.diff(solid, axis=axis))
        lower, upper = (np.column_stack([lines[a][nodes[a] + step * (a == axis)] for a in AXES]) for step in (0, 1))
        fluid, inside = np.where(solid[nodes][:, None], [upper, lower], [lower, upper])
        return fluid + crossing(self.contains, fluid, inside - fluid)[:, None] * (inside - fluid)

    def _is_negative(self, coordinates: Sequence[Array]) -> Array:
        """A point that is on the surface but for rounding counts too."""
        found, grid = np.False_, self._grid
        for nudge in (_ROUNDING * grid.size, -_ROUNDING * grid.size):
            place = [into_box(grid, axis, line + nudge[axis]) for axis, line in enumerate(coordinates)]
            with np.errstate(all="ignore"):
                (values,) = evaluate([self._formula], place.__getitem__)
            if (undefined := np.isnan(values)).any():
                x, y, z = (np.broadcast_to(line, values.shape)[undefined][0] for line in coordinates)
                raise InputError(f"`inside` is not a number at x = {x:.4g}, y = {y:.4g}, z = {z:.4g}")
            found = found | (values < 0)
        return np.asarray(found)

    def contains(self, points: Array) -> Array:
        return self._is_negative(list(points.T))

    def surface(self) -> Array:
        return self._surface
