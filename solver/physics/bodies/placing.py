"""A body in the box: whether the grid can hold it, and what becomes of the parts that lie past the faces."""

import math
from itertools import product

import numpy as np

from solver.case.bodies import BodyKeys
from solver.grid.grid import AXIS_NAMES, Grid
from solver.physics.bodies.base import Shape
from solver.physics.bodies.crossings import in_box
from solver.physics.bodies.formula import Formula
from solver.physics.bodies.shapes import shape_of
from solver.physics.bodies.union import distances
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError

_ROUNDING = 1e-6  # of the box's size


class Wrapped(Shape):
    """A shape that crosses or touches a face of the box.

    What leaves through a periodic face comes back through the opposite one. A bounded face cuts the shape off, and so
    do both faces of a periodic axis if it reaches both.
    """

    def __init__(self, shape: Shape, grid: Grid) -> None:
        self._shape, self._grid, self.dimensions = shape, grid, shape.dimensions
        box, slack = _box(grid, shape), _ROUNDING * np.array(grid.size[: shape.dimensions])
        self.bounds, self._kept, shifts = np.clip(shape.bounds, *box), box + np.outer([-1, 1], slack), []
        for axis, (low, high) in enumerate(shape.bounds.T):
            (start, end), period = box[:, axis] + [slack[axis], -slack[axis]], grid.size[axis]
            if axis in grid.bounded or (low <= start and high >= end) or (start < low and high < end):
                shifts.append([0.0])
                continue
            periods = range(math.floor((low - end) / period), math.ceil((high - start) / period) + 1)
            shifts.append([n * period for n in periods])
            self.bounds[:, axis], self._kept[:, axis] = box[:, axis], (-np.inf, np.inf)
        self._shifts = np.array(list(product(*shifts)))
        self.length, self.area = shape.reference_within(self._kept)

    def contains(self, points: Array) -> Array:
        points, (low, high) = in_box(self._grid, points[:, : self.dimensions]), self._shape.reach
        inside = np.zeros(len(points), bool)
        for shift in self._shifts:
            near = ~inside & np.all((points + shift >= low) & (points + shift <= high), axis=1)
            inside[near] = self._shape.contains(points[near] + shift)
        return inside

    def surface(self) -> Array:
        points, (low, high) = self._shape.surface(), self._kept
        return in_box(self._grid, points[np.all((points >= low) & (points <= high), axis=1)])


def _box(grid: Grid, shape: Shape) -> Array:
    return np.column_stack([grid.edges(axis)[[0, -1]] for axis in range(shape.dimensions)])


def _require_thickness(shape: Shape, grid: Grid) -> None:
    trial = np.random.default_rng(0).uniform(shape.bounds[0], shape.bounds[1], (4000, shape.dimensions))
    inside = trial[shape.contains(trial)]
    depths = distances(shape.surface(), inside) if len(inside) else np.zeros(1)
    middle = inside[depths.argmax()] if len(inside) else shape.bounds.mean(axis=0)
    cell = min(np.interp(middle[axis], grid.centres(axis), grid.widths(axis)) for axis in shape.axes)
    if 2 * depths.max() < cell:
        raise InputError(
            f"it is {2 * depths.max():.3g} thick, thinner than the cells there ({cell:.3g}); refine the grid"
        )


def _require_overlap(shape: Shape, grid: Grid) -> None:
    """A body that is far larger than the box is most likely in other units."""
    for axis, ((low, high), (start, end)) in enumerate(zip(shape.bounds.T, _box(grid, shape).T, strict=True)):
        spans = f"it spans {AXIS_NAMES[axis]} = {low:g} to {high:g}"
        if high <= start or low >= end:
            raise InputError(f"{spans}, outside the domain's {start:g} to {end:g}")
        if axis not in grid.bounded and high - low > 2 * (end - start) and (low > start or high < end):
            raise InputError(f"{spans}, so it would wrap more than twice round the domain's {start:g} to {end:g}")


def placed(keys: BodyKeys, grid: Grid) -> Shape:
    if flat := [axis for axis in keys.axes if grid.is_flat(axis)]:
        raise InputError(f"it varies along {AXIS_NAMES[flat[0]]}, where the grid has one cell")
    if keys.inside:
        return Formula(keys, grid)
    _require_overlap(shape := shape_of(keys), grid)
    _require_thickness(shape, grid)
    # It may stand on a bounded face as it is.
    slack = [_ROUNDING * grid.size[axis] * (1 if axis in grid.bounded else -1) for axis in shape.axes]
    (low, high), (start, end) = shape.bounds, _box(grid, shape)
    return Wrapped(shape, grid) if np.any((low < start - slack) | (high > end + slack)) else shape
