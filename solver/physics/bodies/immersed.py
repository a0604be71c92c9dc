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
                touching.append([contacts(shape, grid, i, case.fluid.viscosity) for i in AXES])
                if not all(grid.ranks.any(found.inside.any()) for found in touching[-1]):
                    raise InputError("it is thinner than a cell, and falls between the grid's points; refine the grid")
            self.shapes.append(shape)
        if self.shapes and not grid.ranks.any(not self.solid(None).all()):
            raise InputError("bodies: they fill the whole box; check their sizes and units")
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
