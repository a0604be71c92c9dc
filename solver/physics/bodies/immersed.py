"""Bodies on the grid, by direct forcing with a sharp wall.

Velocity points inside a body are set to 0 before each projection. For a point just outside, the stencil takes that
0 to lie a whole cell away, while the wall is only δ away. The missing viscous drag, ν (1/δ − 1/h) u / h for each such
neighbour, is applied implicitly. The force on the body is the momentum that all this removes.
"""

from __future__ import annotations

import numpy as np

from solver.case.case import Case
from solver.grid.backend import Backend
from solver.grid.grid import AXES, AXIS_NAMES, VELOCITY, Grid
from solver.physics.bodies.forcing import Contacts, contacts, lattice, united
from solver.physics.bodies.passages import open_passages
from solver.physics.bodies.shapes import Shape, shape_of
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import reading


def _distances(surface: Array, points: Array, period: Array | None = None) -> Array:
    """To the nearest point of the surface, within 1%. Along an axis whose period is 0, nothing repeats."""
    import scipy.spatial

    is_outline = surface.shape[1] == 2  # around a surface in space, a plain tree is ten times faster
    tree = scipy.spatial.KDTree(surface, balanced_tree=is_outline, compact_nodes=is_outline, boxsize=period)
    return tree.query(points, eps=0.01)[0]


def _check(shape: Shape, grid: Grid) -> None:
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
    depths = _distances(shape.surface(), inside) if len(inside) else np.zeros(1)
    middle = inside[depths.argmax()] if len(inside) else shape.bounds.mean(axis=0)
    cell = min(np.interp(middle[axis], grid.centres(axis), grid.widths(axis)) for axis in axes)
    if 2 * depths.max() < cell:
        raise InputError(
            f"it is {2 * depths.max():.3g} thick, thinner than the cells there ({cell:.3g}); refine the grid"
        )


class Bodies:
    def __init__(self, case: Case, backend: Backend) -> None:
        self._grid = grid = backend.grid
        self.shapes: list[Shape] = []
        touching: list[list[Contacts]] = []
        for number, keys in enumerate(case.bodies):
            with reading(f"bodies.{number} ({keys.shape})"):
                _check(shape := shape_of(keys), grid.whole)
                touching.append([contacts(shape, grid, i, case.fluid.viscosity) for i in AXES])
                if not all(grid.ranks.any(found.inside.any()) for found in touching[-1]):
                    raise InputError("it is thinner than a cell, and falls between the grid's points; refine the grid")
            self.shapes.append(shape)
        self._openings = open_passages(case, grid, self)
        by_component = [united(list(bodies), grid) for bodies in zip(*touching, strict=True)]
        self._velocity = backend.fields.each(VELOCITY)
        self._drag = backend.point_drag(self._velocity, list(zip(*by_component, strict=True)))

    @property
    def forces(self) -> Array:
        """(bodies, 3): the mean force over the density in the last step."""
        return self._grid.ranks.sum(self._drag.removed()) if self.shapes else np.zeros((0, 3))

    def clear_forces(self) -> None:
        self._drag.clear()

    def hold(self, span: float, step: float = 0.0, restart: bool = False) -> None:
        """Apply the bodies for a time `span`, which is a part of `step`. With `restart`, it is the first part."""
        if restart:
            self.clear_forces()
        if self._openings:
            self._openings.balance([u.boundary for u in self._velocity])
            for u in self._velocity:
                u.fill_halo()
        if self.shapes:
            self._drag.apply(span, 1 / step if step else 0.0)

    @property
    def area(self) -> float:
        """That the force coefficients refer to: the first body's."""
        return self.shapes[0].area * (self._grid.size[2] if self.shapes[0].dimensions == 2 else 1)

    def contains(self, points: Array) -> Array:
        """Whether each row of x, y and z lies in a body or on its surface."""
        inside = np.zeros(len(points), bool)
        for shape in self.shapes:
            own, (low, high) = points[:, : shape.dimensions], shape.reach
            near = np.all((own >= low) & (own <= high), axis=1)
            inside[near] |= shape.contains(points[near])
        return inside

    def _solid_at(self, lines: list[Array]) -> Array:
        """The same for the lattice of these rising coordinates: [x, y, z]."""
        inside = np.zeros([len(line) for line in lines], bool)
        for shape in self.shapes:
            near = tuple(slice(*np.searchsorted(lines[axis], ends)) for axis, ends in enumerate(shape.reach.T))
            places = lattice([line[near[a] if a < len(near) else slice(1)] for a, line in enumerate(lines)])
            inside[near] |= shape.contains(places.reshape(-1, 3)).reshape(places.shape[:-1])
        return inside

    def solid(self, component: int | None) -> Array:
        """Whether each of the block's points of a velocity component, or each centre, lies in a body: [x, y, z]."""
        return self._solid_at(self._grid.positions(component))

    def covers(self, axis: int, side: int, component: int | None) -> Array:
        """The same on a face of the box, with one entry along `axis`."""
        lines = self._grid.positions(component)
        lines[axis] = self._grid.whole.edges(axis)[[-side]]
        return self._solid_at(lines)

    def distance(self) -> Array:
        """From each cell's centre to the nearest body, also across periodic faces, and 0 within one: [x, y, z]."""
        grid, fluid = self._grid, ~self.solid(None)
        found, periodic = np.where(fluid, np.inf, 0.0), [axis not in grid.bounded for axis in AXES]
        for dimensions in {shape.dimensions for shape in self.shapes}:
            origin, period = (np.where(periodic, values, 0)[:dimensions] for values in (grid.origin, grid.size))
            surface = np.vstack([shape.surface() for shape in self.shapes if shape.dimensions == dimensions])
            wanted = fluid if dimensions == 3 else fluid.any(axis=2, keepdims=True)
            centres = lattice([grid.centres(a)[: None if a < dimensions else 1] for a in AXES])
            distance = np.zeros(wanted.shape)
            points = centres[wanted][:, :dimensions] - origin
            distance[wanted] = _distances(surface - origin, points, period if period.any() else None)
            np.minimum(found, distance, out=found)
        return found
