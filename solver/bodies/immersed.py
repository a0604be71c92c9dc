"""Bodies on the grid, by direct forcing with a sharp wall.

Velocity points inside a body are set to 0 before each projection. For a point just outside, the stencil takes that
0 to lie a whole cell away, while the wall is only δ away. The missing viscous drag, ν (1/δ − 1/h) u / h for each such
neighbour, is applied implicitly. The force on the body is the momentum that all this removes.
"""

from __future__ import annotations

from typing import NamedTuple

import numba
import numpy as np

from solver.bodies.shapes import Shape, shape_of
from solver.kernels.grid import AXES, AXIS_NAMES, Grid
from solver.kernels.halo import Halo
from solver.setup.case import Case
from surrogate_net.arrays import Array
from surrogate_net.codegen.runtime import at, kernel
from surrogate_net.errors import InputError
from surrogate_net.files import reading

_BISECTIONS = 9


class _Points(NamedTuple):
    """Of one velocity component, in and beside one body."""

    indices: Array
    drag: Array  # per unit of time; infinite inside
    volumes: Array


@numba.njit(inline="always")  # which lets a GPU's kernel use it too
def slowed(before: float, drag: float, span: float) -> float:
    return 0.0 if drag == np.inf else before / (1 + span * drag)


@kernel
def _slow_down(field: Array, indices: Array, drag: Array, volumes: Array, span: float) -> float:
    removed = 0.0
    for n in range(len(indices)):
        before = field[at(indices[n])]
        after = slowed(before, drag[n], span)
        field[at(indices[n])] = after
        removed += volumes[n] * (before - after)
    return removed


def _mesh(lines: list[Array]) -> Array:
    return np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)


def _points(shape: Shape, block: Grid, component: int, viscosity: float) -> _Points:
    grid = block.whole
    lines, cut = grid.positions(component), [a for a in AXES[: shape.dimensions] if not grid.is_flat(a)]
    window = [
        np.arange(len(line))[max(own.start - 1, 0) : own.stop + 1]
        for line, own in zip(lines, block.window, strict=True)
    ]
    for axis in cut:
        first, last = np.searchsorted(lines[axis], shape.bounds[:, axis])
        window[axis] = window[axis][(window[axis] >= first - 2) & (window[axis] < last + 2)]
    if min(map(len, window)) == 0:
        return _Points(np.zeros(0, np.intp), np.zeros(0), np.zeros(0))
    places = _mesh([lines[a][window[a] if a in cut else slice(1)] for a in AXES])
    solid = shape.contains(places.reshape(-1, 3)).reshape(places.shape[:-1])
    sizes = [(grid.gaps(a)[:-1] if a == component else grid.widths(a))[window[a]] for a in AXES]
    drag = np.where(solid, np.inf, 0.0)
    for axis in cut:
        for near, far in ((slice(1, None), slice(-1)), (slice(-1), slice(1, None))):
            here, there = ((slice(None),) * axis + (part,) for part in (near, far))
            links = ~solid[here] & solid[there]
            start, step = places[here][links], (places[there] - places[here])[links]
            share = np.full(len(start), 0.5)
            for halving in range(2, _BISECTIONS + 2):
                share += np.where(shape.contains(start + share[:, None] * step), -1, 1) / 2**halving
            size = np.broadcast_to(grid.along(axis, sizes[axis]), solid.shape)[here][links]
            drag[here][links] += viscosity * (1 / share - 1) / (np.abs(step[:, axis]) * size)
    drag = np.broadcast_to(drag, [len(part) for part in window])
    cells = np.nonzero(drag)
    own, nodes = block.own_nodes([window[a][cells[a]] for a in AXES])
    indices = block.indices(nodes)
    kept = own[order := np.argsort(indices)]
    return _Points(indices[order], drag[cells][kept], np.prod([sizes[a][cells[a]] for a in AXES], axis=0)[kept])


def _check(shape: Shape, grid: Grid) -> None:
    import scipy.spatial

    axes = AXES[: shape.dimensions]
    if flat := [a for a in axes if grid.is_flat(a)]:
        raise InputError(f"it varies along {AXIS_NAMES[flat[0]]}, where the grid has one cell")
    for axis in axes:
        (low, high), (start, end) = shape.bounds[:, axis], grid.edges(axis)[[0, -1]]
        # It may stand on a wall, but cannot cross a face or touch a periodic one.
        slack = 1e-6 * grid.size[axis] * (1 if axis in grid.bounded else -1)
        if low < start - slack or high > end + slack:
            raise InputError(
                f"it spans {AXIS_NAMES[axis]} = {low:g} to {high:g}, outside the domain's {start:g} to {end:g}"
            )
    trial = np.random.default_rng(0).uniform(shape.bounds[0], shape.bounds[1], (4000, shape.dimensions))
    inside = trial[shape.contains(trial)]
    depths = scipy.spatial.KDTree(shape.surface()).query(inside)[0] if len(inside) else np.zeros(1)
    middle = inside[depths.argmax()] if len(inside) else shape.bounds.mean(axis=0)
    cell = min(np.interp(middle[axis], grid.centres(axis), grid.widths(axis)) for axis in axes)
    if 2 * depths.max() < cell:
        raise InputError(
            f"it is {2 * depths.max():.3g} thick, thinner than the cells there ({cell:.3g}); refine the grid"
        )


class Bodies:
    def __init__(self, case: Case, grid: Grid, halos: list[Halo]) -> None:
        self._grid, self._halos, self._forces = grid, halos, np.zeros((len(case.bodies), 3))
        self.shapes: list[Shape] = []
        self._points: list[list[_Points]] = []
        for number, keys in enumerate(case.bodies):
            with reading(f"bodies.{number} ({keys.shape})"):
                _check(shape := shape_of(keys), grid.whole)
                points = [_points(shape, grid, i, case.fluid.viscosity) for i in AXES]
                if not all(grid.ranks.any(np.isinf(found.drag).any()) for found in points):
                    raise InputError("it is thinner than a cell, and falls between the grid's points; refine the grid")
            self.shapes.append(shape)
            self._points.append(points)
        ends = [found.indices[[0, -1]] for body in self._points for found in body if len(found.indices)]
        planes = (np.array(ends) - grid.layout[5]) // grid.layout[3]
        self._planes = (int(planes.min()), int(planes.max()) + 1) if ends else (0, 0)

    @property
    def forces(self) -> Array:
        """(bodies, 3): the mean force over the density in the last step."""
        return self._grid.ranks.sum(self._forces) if self.shapes else self._forces

    def clear_forces(self) -> None:
        self._forces.fill(0)

    def hold(self, velocity: list[Array], span: float, step: float = 0.0) -> None:
        """Apply the bodies for a time `span`, which is a part of `step`."""
        for i in AXES if self.shapes else ():
            for force, points in zip(self._forces, self._points, strict=True):
                removed = _slow_down(velocity[i], *points[i], span)
                force[i] += removed / step if step else 0.0
            self._halos[i].fill(velocity[i], *self._planes)

    @property
    def area(self) -> float:
        """That the force coefficients refer to: the first body's."""
        return self.shapes[0].area * (self._grid.size[2] if self.shapes[0].dimensions == 2 else 1)

    def contains(self, points: Array) -> Array:
        """Whether each row of x, y and z lies in a body or on its surface."""
        inside = np.zeros(len(points), bool)
        for shape in self.shapes:
            own, slack = points[:, : shape.dimensions], 1e-4 * np.ptp(shape.bounds, axis=0)
            near = np.all((own >= shape.bounds[0] - slack) & (own <= shape.bounds[1] + slack), axis=1)
            inside[near] |= shape.contains(points[near])
        return inside

    def solid(self, component: int | None) -> Array:
        """Whether each of the block's points of a velocity component, or each centre, lies in a body: [x, y, z]."""
        dimensions = max((shape.dimensions for shape in self.shapes), default=0)
        places = _mesh(
            [line[: None if a < dimensions else 1] for a, line in enumerate(self._grid.positions(component))]
        )
        return np.broadcast_to(self.contains(places.reshape(-1, 3)).reshape(places.shape[:-1]), self._grid.cells)

    def distance(self) -> Array:
        """From each cell's centre to the nearest body, and 0 within one; indexed [x, y, z]."""
        import scipy.spatial

        found = np.full(self._grid.cells, np.inf)
        for shape in self.shapes:
            places = _mesh([self._grid.centres(a)[: None if a < shape.dimensions else 1] for a in AXES])
            points = places.reshape(-1, 3)[:, : shape.dimensions]
            distance = scipy.spatial.KDTree(shape.surface()).query(points, eps=0.01)[0]
            near = np.flatnonzero(np.all((points >= shape.bounds[0]) & (points <= shape.bounds[1]), axis=1))
            if len(near):
                distance[near[shape.contains(points[near])]] = 0
            np.minimum(found, distance.reshape(places.shape[:-1]), out=found)
        return found
