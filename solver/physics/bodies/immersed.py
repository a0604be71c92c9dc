"""Bodies on the grid, by direct forcing with a sharp wall.

Velocity points inside a body are set to 0 before each projection. For a point just outside, the stencil takes that
0 to lie a whole cell away, while the wall is only δ away. The missing viscous drag, ν (1/δ − 1/h) u / h for each such
neighbour, is applied implicitly. The force on the body is the momentum that all this removes.
"""

import numpy as np

from solver.case.case import Case
from solver.grid.backend import Backend
from solver.grid.grid import AXES, AXIS_NAMES, VELOCITY, Grid
from solver.physics.bodies.base import Shape
from solver.physics.bodies.forcing import Contacts, contacts, united
from solver.physics.bodies.passages import open_passages
from solver.physics.bodies.shapes import shape_of
from solver.physics.bodies.union import BodyUnion, distances
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import reading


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
    depths = distances(shape.surface(), inside) if len(inside) else np.zeros(1)
    middle = inside[depths.argmax()] if len(inside) else shape.bounds.mean(axis=0)
    cell = min(np.interp(middle[axis], grid.centres(axis), grid.widths(axis)) for axis in axes)
    if 2 * depths.max() < cell:
        raise InputError(
            f"it is {2 * depths.max():.3g} thick, thinner than the cells there ({cell:.3g}); refine the grid"
        )


class Bodies(BodyUnion):
    def __init__(self, case: Case, backend: Backend) -> None:
        super().__init__(grid := backend.grid)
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
