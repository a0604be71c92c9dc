"""The stress on the walls of the box, and the wall model that sets it where the grid cannot resolve it."""

import math
from functools import cache

import numpy as np

from solver.case.case import Case
from solver.grid.backend import Backend
from solver.grid.grid import AXES, VELOCITY, Grid
from solver.physics.bodies.crossings import Contains, lattice
from solver.physics.bodies.immersed import Bodies
from solver.physics.modelled_bodies import ModelledBodies
from solver.physics.wall_law import WallLaw, wall_law_of
from solver.physics.wall_model import (
    HIGHEST_MATCHING,
    SLOWEST_FIRST,
    UNRESOLVED_CELLS,
    Elements,
    WallModel,
    require_roughness,
)
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError

Wall = tuple[int, int]  # its axis and side

_LOWEST_IN_A_CHANNEL = 0.25  # of the depth


def heights_above(grid: Grid, axis: int, side: int) -> Array:
    """Of the centres, starting from that face."""
    return np.abs(grid.whole.centres(axis) - grid.whole.edges(axis)[-side])[:: 1 - 2 * side]


def channel_axis(case: Case) -> int | None:
    """The axis across a plane channel: two walls or a wall and a slip face, the others periodic, and no bodies."""
    walls, faces = case.boundaries.of_kind("wall"), case.boundaries.of_kind("wall", "slip")
    is_channel = walls and len(faces) == 2 and len(case.boundaries.of_kind("periodic")) == 4 and not case.bodies
    return walls[0][0] if is_channel else None


def depth(case: Case, axis: int, side: int) -> float:
    """From a wall to the middle of the box, if another wall faces it, and else to the far side."""
    return case.grid.size[axis] / (2 if case.boundaries.face(axis, 1 - side).kind == "wall" else 1)


def matching_layer(case: Case, grid: Grid, axis: int, side: int) -> int:
    """How many cells from the first the wall model reads the velocity."""
    heights, deepest = heights_above(grid, axis, side), depth(case, axis, side)
    if wanted := case.boundaries.face(axis, side).model_height:
        if not heights[0] / 2 <= wanted <= deepest:  # the nearest centre is taken, so a rounded height will do
            raise InputError(
                f"boundaries.{case.boundaries.name(axis, side)}.model_height = {wanted:g} must lie between the first "
                f"cell's centre, {heights[0]:.4g} from the wall, and the flow's depth of {deepest:g}"
            )
        return int(np.argmin(np.abs(heights - wanted)))
    sizes = [float(np.median(grid.whole.widths(other))) for other in grid.active_axes if other != axis]
    resolved = UNRESOLVED_CELLS * math.prod(sizes) ** (1 / len(sizes))
    if (case.forcing.bulk_velocity or case.forcing.pressure_gradient) and channel_axis(case) is not None:
        resolved = max(resolved, _LOWEST_IN_A_CHANNEL * deepest)  # the boundary layer fills the depth
    layer = max(int(np.searchsorted(heights, resolved * (1 - 1e-9))), UNRESOLVED_CELLS)
    return min(layer, max(int(np.searchsorted(heights, HIGHEST_MATCHING * deepest)) - 1, 0))


class Walls:
    def __init__(self, case: Case, backend: Backend, bodies: Bodies) -> None:
        self._grid = grid = backend.grid
        self._velocity, self._viscosity = backend.fields.each(VELOCITY), case.fluid.viscosity
        self._eddy_viscosity, self._layer = backend.fields["nu_t"].boundary, cache(grid.layer_indices)
        self.faces = case.boundaries.of_kind("wall")
        self._areas = {axis: grid.face_areas(axis) / grid.whole.face_areas(axis).sum() for axis, _ in self.faces}
        self.first_heights = {wall: float(heights_above(grid, *wall)[0]) for wall in self.faces}
        self.layers = {
            wall: matching_layer(case, grid, *wall) for wall in self.faces if case.boundaries.face(*wall).model
        }
        self._moving = [wall for wall in self.layers if case.boundaries.face(*wall).velocity != ("0",) * 3]
        self.on_bodies = ModelledBodies(case, bodies, grid) if bodies.modelled else None
        self.law: WallModel | None = None
        self.rows: dict[Wall, slice] = {}  # of each modelled face among the law's elements; the bodies' come last
        if law := wall_law_of(case):
            parts = [self._elements(case, *wall, bodies.contains) for wall in self.layers]
            parts += [self.on_bodies.elements] if self.on_bodies else []
            apertures = bodies.apertures.shares if bodies.apertures else None
            self.law = WallModel(law, case.closure.mode, parts, backend, apertures)
            self.rows = dict(zip(self.layers, self.law.rows, strict=False))

    def _elements(self, case: Case, axis: int, side: int, in_solid: Contains) -> Elements:
        """One for each of the block's cells on a wall. Under a body, the velocity is read half way across the gap."""
        grid, layer, lines = self._grid, self.layers[axis, side], self._grid.positions(None)
        heights, roughness = heights_above(grid, axis, side), case.boundaries.face(axis, side).roughness
        require_roughness(f"boundaries.{case.boundaries.name(axis, side)}", roughness, heights[layer])
        lines[axis] = grid.whole.centres(axis)[:: 1 - 2 * side][: 2 * layer + 1]
        points = lattice(lines)
        solid = in_solid(points.reshape(-1, 3)).reshape(points.shape[:-1])
        layers = np.where(solid.any(axis), solid.argmax(axis) // 2, layer).ravel()
        ones = np.ones(len(layers) if grid.has_face(axis, side) else 0)
        firsts, normal = points.take(0, axis).reshape(-1, 3)[: len(ones)], (1 - 2 * side) * np.eye(3)[axis]
        matching = heights[layers][: len(ones)]
        return Elements(
            firsts, np.outer(ones, normal), heights[0] * ones, matching, (roughness or 0) * ones, SLOWEST_FIRST * ones
        )

    def _slip(self, axis: int, side: int, indices: Array) -> Array:
        """The two components along a wall and relative to it, at the centres of those cells."""
        slip = np.empty((2, *indices.shape))
        for component, i in zip(slip, (i for i in AXES if i != axis), strict=True):
            u = self._velocity[i]
            component[:] = (u[indices] + u[indices + self._grid.strides[i]]) / 2 - u.boundary.get(axis, side)
        return slip

    def model(self) -> None:
        """Give each modelled face the eddy viscosity, and each modelled body the drag, that carries the law's stress.

        That viscosity is negative where the first cell is too fast.
        """
        if self.law is None:
            return
        grid = self._grid
        self.law.update(
            (self.rows[wall], np.array([u.boundary.get(*wall).ravel() for u in self._velocity]))
            for wall in self._moving
            if grid.has_face(*wall)
        )
        for (axis, side), rows in self.rows.items():
            if grid.has_face(axis, side):
                values = self.law.factors[rows] * self.first_heights[axis, side] - self._viscosity
                values = np.maximum(values, -self._viscosity / 2).reshape(self._layer(axis, 0).shape)
                self._eddy_viscosity.set(axis, side, values)
        if self.on_bodies:
            self.on_bodies.apply(self.law.factors[self.law.rows[-1]])

    def follow_restored_state(self) -> None:
        """The law's results, and with them the drag of bodies, follow from the velocity. No checkpoint holds them."""
        self.model()

    def use(self, law: WallLaw, mode: str) -> None:
        """The flow's own law, in another mode or with another surrogate."""
        assert self.law is not None
        self.law.use(law, mode)
        self.model()

    def stress(self, axis: int, side: int) -> Array:
        """The two components of the stress over the density, on the block's part of a wall."""
        viscosity = self._viscosity + self._eddy_viscosity.get(axis, side)
        return viscosity * self._slip(axis, side, self._layer(axis, -side)) / self.first_heights[axis, side]

    def shear(self) -> float:
        """The size of each wall's mean stress, over the density; averaged over the walls."""
        means = np.zeros((len(self.faces), 2))
        for mean, (axis, side) in zip(means, self.faces, strict=True):
            if self._grid.has_face(axis, side):
                mean[:] = (self.stress(axis, side) * self._areas[axis]).sum(axis=(1, 2, 3))
        return float(np.hypot(*self._grid.ranks.sum(means).T).mean())

    def friction_velocities(self) -> dict[Wall, float]:
        """u_τ of each wall, from the mean size of its stress."""
        means = [
            (np.hypot(*self.stress(*wall)) * self._areas[wall[0]]).sum() if self._grid.has_face(*wall) else 0.0
            for wall in self.faces
        ]
        return dict(zip(self.faces, np.sqrt(self._grid.ranks.sum(means)).tolist(), strict=True))
