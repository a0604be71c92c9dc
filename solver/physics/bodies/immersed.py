"""Bodies on the grid, by direct forcing with a sharp wall.

Velocity points inside a body are set to 0 before each projection. For a point just outside, the stencil takes that
0 to lie a whole cell away, while the wall is only δ away. The missing viscous drag, ν (1/δ − 1/h) u / h for each such
neighbour, is applied implicitly. The force on the body is the momentum that all this removes.
"""

import numpy as np

from solver.case.case import Case
from solver.grid.backend import Backend
from solver.grid.grid import AXES, VELOCITY
from solver.physics.bodies.forcing import Contacts, contacts, united
from solver.physics.bodies.passages import open_passages
from solver.physics.bodies.placing import placed
from solver.physics.bodies.union import BodyUnion
from solver.physics.fields import IN_FLUID
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import reading


class Bodies(BodyUnion):
    def __init__(self, case: Case, backend: Backend) -> None:
        super().__init__(grid := backend.grid)
        touching: list[list[Contacts]] = []
        for number, keys in enumerate(case.bodies):
            with reading(f"bodies.{number} ({keys.shape})"):
                shape = placed(keys, grid.whole)
                touching.append([contacts(shape, grid, i) for i in AXES])
                if not all(grid.ranks.any(found.inside.any()) for found in touching[-1]):
                    raise InputError("it is thinner than a cell, and falls between the grid's points; refine the grid")
            self.shapes.append(shape)
        if self.shapes and not grid.ranks.any(not self.solid(None).all()):
            raise InputError("bodies: they fill the whole box; check their sizes and units")
        self._openings = open_passages(case, grid, self)
        numbers = [number for number, keys in enumerate(case.bodies) if keys.model]
        by_component = [united(bodies, grid, case.fluid.viscosity, numbers) for bodies in zip(*touching, strict=True)]
        self.points = list(zip(*(points for points, _ in by_component), strict=True))  # [body][component]
        self.modelled = [wetted for _, wetted in by_component if numbers]
        self._velocity = backend.fields.each(VELOCITY)
        self.drag = backend.point_drag(self._velocity, self.points)
        modelled = BodyUnion(grid, [self.shapes[number] for number in numbers])
        for i, marks in enumerate(backend.fields.each(IN_FLUID if numbers else ())):
            marks.put(~modelled.solid(i))
            marks.fill_halo()
        self._unwetted, self._driven = np.zeros((len(self.shapes), 3)), np.zeros(3)
        for axis in (axis for axis in AXES if self.shapes and axis not in grid.bounded):
            self._unwetted[:, axis] = self._spanning_volumes(axis)

    def _spanning_volumes(self, axis: int) -> list[float]:
        """Each body's volume on the lines along a periodic axis that are solid from end to end.

        A driving force stands for a mean pressure gradient, which meets no surface on such a line.
        """
        grid, spanned = self._grid, np.zeros(self._grid.field_length, bool)
        grid.view(spanned)[:] = grid.tiling.group([axis]).sum(np.sum(~self.solid(axis), axis, keepdims=True)) == 0
        return [float(body[axis].volumes[spanned[body[axis].indices]].sum()) for body in self.points]

    @property
    def forces(self) -> Array:
        """(bodies, 3): the mean force over the density in the last step."""
        if not self.shapes:
            return np.zeros((0, 3))
        return self._grid.ranks.sum(self.drag.removed() - self._unwetted * self._driven)

    def clear_forces(self) -> None:
        self.drag.clear()
        self._driven.fill(0)

    def hold(self, span: float, step: float = 0.0, restart: bool = False, force: Array | float = 0.0) -> None:
        """Apply the bodies for a time `span`, which is a part of `step`. With `restart`, it is the first part.

        `force` is the uniform one that has driven the flow through that time.
        """
        if restart:
            self.clear_forces()
        if self._openings:
            self._openings.balance([u.boundary for u in self._velocity])
            for u in self._velocity:
                u.fill_halo()
        if self.shapes:
            self.drag.apply(span, 1 / step if step else 0.0)
            self._driven += force * (span / step if step else 0.0)
