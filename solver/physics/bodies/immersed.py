"""Bodies on the grid, by direct forcing with a sharp wall.

Velocity points inside a body are set to 0 before each projection. For a point just outside, the stencil takes that
0 to lie a whole cell away, while the wall is only δ away. The missing viscous drag, ν (1/δ − 1/h) u / h for each such
neighbour, is applied implicitly. The force on the body is the momentum that all this removes.
"""

import numpy as np

from solver.case.case import Case
from solver.grid.backend import Backend
from solver.grid.grid import AXES, VELOCITY
from solver.physics.bodies.apertures import Apertures
from solver.physics.bodies.crossings import repeating
from solver.physics.bodies.forcing import Contacts, contacts, united
from solver.physics.bodies.passages import open_passages
from solver.physics.bodies.placing import placed
from solver.physics.bodies.union import BodyUnion
from solver.physics.fields import INVERSE_APERTURES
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
        self._fields, self.apertures = backend.fields, self._cut_cells(numbers) if numbers else None
        self.drag = backend.point_drag(self._velocity, self.points)
        if self.apertures:
            self.apertures.put_inverses(backend.fields.each(INVERSE_APERTURES))
        self._driven, self._has_stepped = np.zeros(3), False
        self._uncounted = np.transpose([self._uncounted_volumes(axis) for axis in AXES]) if self.shapes else 0.0

    def _cut_cells(self, numbers: list[int]) -> Apertures:
        kinds = ([shape for n, shape in enumerate(self.shapes) if (n in numbers) == wanted] for wanted in (True, False))
        modelled, plain = (repeating(BodyUnion(self._grid, shapes).contains, self._grid.whole) for shapes in kinds)
        return Apertures(self._grid, self.points, numbers, modelled, plain)

    def blocked(self, component: int) -> Array:
        """The share of the face of each of the block's points that is closed: [x, y, z]."""
        if self.apertures is None:
            return self.solid(component).astype(np.float32)
        shares = self._grid.view(self.apertures.shares[component])
        return np.where(shares < 1, 1 - shares, self.solid(component))

    def _uncounted_volumes(self, axis: int) -> Array:
        """For each body, the volume on which a driving force acts, beyond that of the points which are held at rest.

        That force stands for a mean pressure gradient. So it acts on what is covered of cut cells, but not on what is
        solid from end to end of a periodic axis, where it meets no surface.
        """
        grid, spanned = self._grid, np.zeros(self._grid.field_length, np.float32)
        if axis not in grid.bounded:
            least = self.blocked(axis).min(axis, keepdims=True)
            grid.view(spanned)[:] = -grid.tiling.group([axis]).max(-least)
        if self.apertures is None:
            return -np.array([body[axis].volumes @ spanned[body[axis].indices] for body in self.points])
        spanned *= np.where(shares := self.apertures.shares[axis], shares, 1)  # as `volumes` were divided
        held = [body[axis].volumes @ spanned[body[axis].indices] for body in self.points]
        return self.apertures.covered_volumes(axis) - held

    @property
    def forces(self) -> Array:
        """(bodies, 3): the mean force over the density in the last step, with the last pressure in cut cells."""
        if not self.shapes:
            return np.zeros((0, 3))
        forces = self.drag.removed() + self._uncounted * self._driven
        if self.apertures and self._has_stepped:
            forces += self.apertures.pressure_forces(self._fields["p"])
        return self._grid.ranks.sum(forces)

    def clear_forces(self) -> None:
        self.drag.clear()
        self._driven, self._has_stepped = np.zeros(3), False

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
            self._has_stepped = bool(step)
            self._driven += force * (span / step if step else 0.0)
