"""The space that the bodies fill, on a grid."""

from collections.abc import Iterable

import numpy as np

from solver.grid.grid import AXES, Grid
from solver.physics.bodies.base import Shape
from solver.physics.bodies.crossings import lattice
from surrogate_net.arrays import Array


def distances(surface: Array, points: Array, period: Array | None = None) -> Array:
    """To the nearest point of the surface, within 1%. Along an axis whose period is 0, nothing repeats."""
    import scipy.spatial

    is_outline = surface.shape[1] < 3  # around a surface in space, a plain tree is ten times faster
    tree = scipy.spatial.KDTree(surface, balanced_tree=is_outline, compact_nodes=is_outline, boxsize=period)
    return tree.query(points, eps=0.01)[0]


class BodyUnion:
    def __init__(self, grid: Grid, shapes: Iterable[Shape] = ()) -> None:
        self._grid, self.shapes = grid, list(shapes)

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
            places = lattice([line[near[a] if a in shape.axes else slice(1)] for a, line in enumerate(lines)])
            inside[near] |= shape.contains(places.reshape(-1, 3)).reshape(places.shape[:-1])
        return inside

    def solid(self, component: int | None) -> Array:
        """Whether each of the block's points of a velocity component, or each centre, lies in a body: [x, y, z]."""
        return self._solid_at(self._grid.positions(component))

    def covers(self, axis: int, side: int, component: int | None) -> Array:
        """The same on a face of the box, with one entry along `axis`."""
        return self._solid_at(self._grid.face_positions(axis, side, component))

    def distance(self) -> Array:
        """From each cell's centre to the nearest body, also across periodic faces, and 0 within one: [x, y, z]."""
        grid, fluid = self._grid, ~self.solid(None)
        found, periodic = np.where(fluid, np.inf, 0.0), [axis not in grid.bounded for axis in AXES]
        for axes in map(list, {shape.axes for shape in self.shapes}):
            origin, period = (np.where(periodic, values, 0)[axes] for values in (grid.origin, grid.size))
            surface = np.vstack([shape.surface()[:, axes] for shape in self.shapes if list(shape.axes) == axes])
            surface -= origin
            surface[(surface >= period) & (period > 0)] = 0  # the tree takes no point on an upper periodic face
            wanted = fluid.any(axis=tuple({*AXES} - {*axes}), keepdims=True)
            centres = lattice([grid.centres(a)[: None if a in axes else 1] for a in AXES])
            distance = np.zeros(wanted.shape)
            distance[wanted] = distances(surface, centres[wanted][:, axes] - origin, period if period.any() else None)
            np.minimum(found, distance, out=found)
        return found
