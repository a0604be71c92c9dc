"""The wall model on bodies.

Each wall beside a velocity point is an element, whose area is that of the point's face towards it times the normal's
component that way. Over all directions these areas sum to the true one, however the surface lies on the grid. The
law's stress on an element acts as a drag on its point.
"""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from solver.case.case import Case
from solver.grid.grid import AXES, Grid
from solver.physics.bodies.apertures import cells_at
from solver.physics.bodies.crossings import Contains, crossing, normals, repeating
from solver.physics.bodies.forcing import Contacts
from solver.physics.bodies.immersed import Bodies
from solver.physics.wall_model import HIGHEST_MATCHING, SLOWEST_FIRST, UNRESOLVED_CELLS, Elements, require_roughness
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_PROBES = 12  # along a normal, for the next wall


def _resolved_heights(grid: Grid, sizes: Array, normal: Array) -> Array:
    """As on a face: the centre of the fourth cell, or three of the cells' sizes along the wall if that is more."""
    active = grid.active_axes
    across = np.linalg.norm(sizes * normal, axis=1)
    along = (sizes[:, active].prod(axis=1) / across) ** (1 / (len(active) - 1))
    return np.maximum((UNRESOLVED_CELLS + 0.5) * across, UNRESOLVED_CELLS * along)


def _clear_distances(is_blocked: Contains, points: Array, rays: Array) -> Array:
    """The share of each ray from the surface that runs through fluid, or infinity if all of it does."""
    found, clear = np.full(len(points), np.inf), np.arange(len(points))
    for probe in range(1, _PROBES + 1):
        steps = rays[clear] / _PROBES
        hit = is_blocked(ends := points[clear] + probe * steps)
        found[clear[hit]] = (probe - 1 + crossing(is_blocked, (ends - steps)[hit], steps[hit])) / _PROBES
        clear = clear[~hit]
    return found


class ModelledBodies:
    """The elements of this rank's block, component after component."""

    def __init__(self, case: Case, bodies: Bodies, grid: Grid) -> None:
        self._case, self._grid, self._drag = case, grid, bodies.drag
        self._contains = repeating(bodies.contains, grid.whole)
        walls = Contacts(*map(np.concatenate, zip(*(wetted.walls for wetted in bodies.modelled), strict=True)))
        self.bodies, shares = (np.concatenate([wetted[n] for wetted in bodies.modelled]) for n in (1, 2))
        self.components = np.repeat(AXES, [len(wetted.bodies) for wetted in bodies.modelled])
        axes, sides = np.divmod(walls.directions, 2)
        steps = np.eye(3)[axes] * ((2 * sides - 1) * walls.gaps)[:, None]
        self.cells = cells_at(grid, walls.indices)
        self.elements = self._elements(walls, steps)

        facing = np.abs(np.take_along_axis(self.elements.normals, axes[:, None], 1)[:, 0])
        self.areas = shares * facing * walls.volumes / walls.widths
        self._per_factor = shares * facing / walls.widths
        self._targets = [
            (
                points.drag,
                *self._feeding(points.indices, points.drag, np.where(self.components == i, walls.indices, -1)),
            )
            for body in bodies.points
            for i, points in enumerate(body)
        ]

    def _elements(self, walls: Contacts, steps: Array) -> Elements:
        grid, nodes = self._grid, self.cells
        sizes = np.column_stack([grid.widths(axis)[nodes[axis]] for axis in AXES])
        centres = np.column_stack([grid.centres(axis)[nodes[axis]] for axis in AXES])
        firsts = centres - np.eye(3)[self.components] * sizes / 2
        normal = normals(self._contains, firsts + walls.fractions[:, None] * steps, steps)
        first_heights = -walls.fractions * np.sum(steps * normal, axis=1)
        given, roughness = (
            np.array([getattr(keys, key) or 0.0 for keys in self._case.bodies])[self.bodies]
            for key in ("model_height", "roughness")
        )
        heights = np.where(given, given, _resolved_heights(grid, sizes, normal))
        for number, keys in enumerate(self._case.bodies):
            if keys.model:
                own = self.bodies == number
                self._check(number, heights[own], np.linalg.norm(sizes * normal, axis=1)[own])
        most = np.where(given, 0.5, HIGHEST_MATCHING / 2)  # of the gap to the next wall
        rays, on_wall = (heights / most)[:, None] * normal, firsts - first_heights[:, None] * normal
        to_wall = _clear_distances(lambda points: self._contains(points) | self._is_past("wall", points), on_wall, rays)
        to_mirror = _clear_distances(partial(self._is_past, "slip"), on_wall, rays / 2)  # half way to its own image
        heights *= np.minimum(np.minimum(to_wall, to_mirror), 1)
        heights = np.maximum(heights, first_heights)
        slowest = np.minimum(SLOWEST_FIRST, first_heights / heights)  # so that a linear profile gets its whole stress
        return Elements(firsts, normal, first_heights, heights, roughness, slowest)

    def _check(self, number: int, heights: Array, cells: Array) -> None:
        keys, ranks = self._case.bodies[number], self._grid.ranks
        if not (self._case.fluid.viscosity or keys.roughness):
            raise InputError(f"bodies.{number}: a wall model needs a viscosity above 0, or a `roughness`")
        cell, lowest = float(ranks.max(cells.max(initial=0))), -float(ranks.max(-heights.min(initial=np.inf)))
        if keys.model_height and keys.model_height < cell:
            raise InputError(
                f"bodies.{number}.model_height = {keys.model_height:g} must be at least the size of the cells across "
                f"its surface, {cell:.4g}"
            )
        require_roughness(f"bodies.{number}", keys.roughness, lowest)

    def _is_past(self, kind: str, points: Array) -> Array:
        """Whether each lies beyond a face of that kind."""
        past = np.zeros(len(points), bool)
        for axis, side in self._case.boundaries.of_kind(kind):
            past |= (2 * side - 1) * (points[:, axis] - self._grid.whole.edges(axis)[-side]) > 0
        return past

    @staticmethod
    def _feeding(points: Array, drag: Array, walls: Array) -> tuple[Array, Array, csr_array]:
        """Which of the points have such walls, their drag without those, and the matrix that sums each one's walls."""
        from scipy.sparse import csr_array

        fed, feeding = np.flatnonzero(np.isin(points, walls)), np.flatnonzero(np.isin(walls, points))
        fed = fed[np.argsort(points[fed])]
        places = np.searchsorted(points[fed], walls[feeding])
        return fed, drag[fed], csr_array((np.ones(len(feeding)), (places, feeding)), (len(fed), len(walls)))

    def apply(self, factors: Array) -> None:
        """Set the drag from each element's friction factor."""
        added = factors * self._per_factor
        for drag, fed, without, summing in self._targets:
            drag[fed] = without + summing @ added
        self._drag.refresh()
