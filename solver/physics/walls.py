"""The stress on the walls of the box, and the wall model that sets it where the grid cannot resolve it."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from solver.case.case import Case
from solver.grid.fields import Field
from solver.grid.grid import AXES, Grid
from solver.physics.prescribed import InSolid
from solver.physics.wall_law import wall_viscosity
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError

Wall = tuple[int, int]  # its axis and side

# Eddies are not resolved within about three cells of a wall, in any direction, so the mean speed is wrong there.
_UNRESOLVED_CELLS = 3
# Shares of the depth. A logarithmic profile has its mean speed at 1/e, so friction depends least on the closure there.
_LOWEST_IN_A_CHANNEL, _HIGHEST = 0.25, 1 / math.e


class _Matching(NamedTuple):
    """Where the wall model reads the velocity, for each of the block's cells along a wall."""

    heights: Array
    indices: Array  # in a field
    is_own: Array  # whether that place lies in this block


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
    resolved = _UNRESOLVED_CELLS * math.prod(sizes) ** (1 / len(sizes))
    if (case.forcing.bulk_velocity or case.forcing.pressure_gradient) and channel_axis(case) is not None:
        resolved = max(resolved, _LOWEST_IN_A_CHANNEL * deepest)  # the boundary layer fills the depth
    layer = max(int(np.searchsorted(heights, resolved * (1 - 1e-9))), _UNRESOLVED_CELLS)
    return min(layer, max(int(np.searchsorted(heights, _HIGHEST * deepest)) - 1, 0))


class Walls:
    def __init__(self, case: Case, velocity: list[Field], eddy_viscosity: Field, in_solid: InSolid) -> None:
        self._grid = grid = eddy_viscosity.grid
        self._velocity, self._viscosity = velocity, case.fluid.viscosity
        self._eddy_viscosity, self._layer = eddy_viscosity.boundary, cache(grid.layer_indices)
        self.faces = case.boundaries.of_kind("wall")
        self._areas = {axis: grid.face_areas(axis) / grid.whole.face_areas(axis).sum() for axis, _ in self.faces}
        self.first_heights = {wall: float(heights_above(grid, *wall)[0]) for wall in self.faces}
        self.layers = {
            wall: matching_layer(case, grid, *wall) for wall in self.faces if case.boundaries.face(*wall).model
        }
        self._matching = {wall: self._matched(*wall, layer, in_solid) for wall, layer in self.layers.items()}

    def _matched(self, axis: int, side: int, layer: int, in_solid: InSolid) -> _Matching:
        """Under a body, the velocity is read half way across the gap."""
        grid, lines = self._grid, self._grid.positions(None)
        lines[axis] = grid.whole.centres(axis)[:: 1 - 2 * side][: 2 * layer + 1]
        points = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)
        solid = in_solid(points.reshape(-1, 3)).reshape(points.shape[:-1])
        layers = np.where(solid.any(axis, keepdims=True), solid.argmax(axis, keepdims=True) // 2, layer)
        cells = (grid.whole.cells[axis] - 1 - layers if side else layers) - grid.window[axis].start
        is_own = (cells >= 0) & (cells < grid.cells[axis])
        indices = self._layer(axis, 0) + is_own * cells * grid.strides[axis]
        return _Matching(heights_above(grid, axis, side)[layers], indices, is_own)

    def _slip(self, axis: int, side: int, indices: Array) -> Array:
        """The two components along a wall and relative to it, at the centres of those cells."""
        slip = np.empty((2, *indices.shape))
        for component, i in zip(slip, (i for i in AXES if i != axis), strict=True):
            u = self._velocity[i]
            component[:] = (u[indices] + u[indices + self._grid.strides[i]]) / 2 - u.boundary.get(axis, side)
        return slip

    def model(self) -> None:
        """Give each modelled wall the eddy viscosity with which it carries the stress of the law of the wall."""
        for (axis, side), matching in self._matching.items():
            first = self._slip(axis, side, self._layer(axis, -side))
            matched = self._slip(axis, side, matching.indices)
            if self._grid.is_cut(axis):
                matched = self._grid.tiling.group([axis]).sum(matched * matching.is_own)
            values = wall_viscosity(first, self.first_heights[axis, side], matched, matching.heights, self._viscosity)
            self._eddy_viscosity.set(axis, side, values)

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
