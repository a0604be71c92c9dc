"""The points of an inflow face at which each velocity component is set, and the walls and bodies around them."""

from collections.abc import Sequence

import numpy as np

from solver.case.case import Case
from solver.case.values import formula_in
from solver.grid.grid import AXES, AXIS_NAMES, Grid
from solver.physics.bodies.crossings import Contains, crossing
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.symbolic.evaluate import evaluate


class FacePoints:
    """One component's, over the whole face. Arrays are indexed [row, column], which run along `along`."""

    def __init__(
        self, case: Case, grid: Grid, face: tuple[int, int], component: int, in_solid: Contains | None
    ) -> None:
        self.grid, self.component, self._in_solid = grid, component, in_solid
        self.axis, self.side = face
        # A periodic axis goes along the columns, since eddies are then likely to be alike all along a row.
        self.along = sorted({*AXES} - {self.axis}, key=lambda axis: (axis not in grid.bounded, grid.is_flat(axis)))
        positions = grid.face_positions(*face, component)
        self.lines, self.widths = [positions[a] for a in self.along], [grid.widths(a) for a in self.along]
        self.shape = len(self.lines[0]), len(self.lines[1])
        self._places = np.stack([self.from_box(line) for line in np.ix_(*positions)], axis=-1)
        self._walls = [wall for wall in case.boundaries.of_kind("wall") if wall[0] != self.axis]
        self._is_covered = self._solid(self._places)
        self.is_open = ~self._is_covered
        if component in self.along and (component, 0) in case.boundaries.of_kind("wall", "slip"):
            self.is_open &= self._places[..., component] > grid.edges(component)[0]

    def _solid(self, places: Array) -> Array:
        found = self._in_solid(places.reshape(-1, 3)) if self._in_solid else np.zeros(places.size // 3, bool)
        return found.reshape(places.shape[:-1])

    def from_box(self, values: Array) -> Array:
        """Of values that broadcast over the face's [x, y, z]."""
        return np.broadcast_to(values.transpose(self.axis, *self.along)[0], self.shape)

    def to_box(self, values: Array) -> Array:
        return values[None].transpose(np.argsort([self.axis, *self.along]))

    def evaluated(self, formula: str | float, time: float = 0.0) -> Array:
        """0 where the face is not open."""
        arguments = [*np.moveaxis(self._places, -1, 0), np.float64(time)]
        with np.errstate(all="ignore"):
            (values,) = evaluate([formula_in(str(formula), "xyzt")], arguments.__getitem__)
        return np.where(self.is_open, values, 0.0)

    def require(self, holds: Array, complaint: str) -> None:
        """At every open point."""
        if (fails := self.is_open & ~holds).any():
            place = ", ".join(f"{AXIS_NAMES[a]} = {self._places[fails][0, a]:.4g}" for a in sorted(self.along))
            raise InputError(f"{complaint} at {place}")

    def spread(self, lines: Sequence[Array]) -> list[Array]:
        """Values along the rows and along the columns, each over the whole face."""
        return [np.broadcast_to(line, self.shape) for line in np.ix_(*lines)]

    def cell_widths(self) -> Array:
        """Along each of the face's axes that is not flat: [axis, row, column]."""
        return np.array(
            [w for a, w in zip(self.along, self.spread(self.widths), strict=True) if not self.grid.is_flat(a)]
        )

    def _outline(self) -> Array:
        """Where the lines between neighbouring points enter a body: rows of x, y and z."""
        inner, outer = [], []
        for direction in (0, 1):
            places, covered = self._places.swapaxes(0, direction), self._is_covered.swapaxes(0, direction)
            for one, other in ((np.s_[1:], np.s_[:-1]), (np.s_[:-1], np.s_[1:])):
                enters = covered[one] & ~covered[other]
                inner.append(places[one][enters])
                outer.append(places[other][enters])
        inside, outside = np.vstack(inner), np.vstack(outer)
        shares = crossing(self._solid, outside, inside - outside) if len(inside) else np.zeros(0)
        return outside + shares[:, None] * (inside - outside)

    def wall_distance(self) -> Array:
        """Within the face, to the nearest wall or body. It is infinite if there is none."""
        import scipy.spatial

        grid, distance = self.grid, np.full(self.shape, np.inf)
        for axis, side in self._walls:
            distance = np.minimum(distance, np.abs(self._places[..., axis] - grid.edges(axis)[-side]))
        if len(outline := self._outline()):
            periods = [0 if axis in grid.bounded else grid.size[axis] for axis in AXES]
            tree = scipy.spatial.KDTree(outline - grid.origin, boxsize=periods)
            distance = np.minimum(distance, tree.query(self._places - grid.origin)[0])
        return np.where(self.is_open, distance, 0.0)
