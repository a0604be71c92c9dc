"""What a closure may need beyond the velocity: the walls and bodies, and fields that are made when first asked for."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

from solver.backends.cpu.kernels import Sweep
from solver.backends.cpu.thread_pool import ThreadPool
from solver.case.case import Case
from solver.case.values import formula_in
from solver.grid.grid import VELOCITY
from solver.grid.halo import Halo
from solver.grid.stencil import Stencils
from solver.physics.bodies.immersed import Bodies
from solver.physics.boundaries import Boundaries
from solver.physics.closures.dynamic import DynamicCoefficient
from solver.physics.closures.gradients import DIAGONAL, GradientForm, gradient
from solver.physics.closures.point import Point, Walls, point_on
from solver.physics.equations import PAIRS, STRESS
from solver.physics.homogeneity import homogeneous_axes
from surrogate_net.arrays import Array
from surrogate_net.symbolic.expr import ZERO


class ClosureContext:
    def __init__(
        self, case: Case, stencils: Stencils, pool: ThreadPool, boundaries: Boundaries, bodies: Bodies
    ) -> None:
        self.stencils, self.pool, self.boundaries, self._bodies = stencils, pool, boundaries, bodies
        self.fields: dict[str, Array] = {}
        self.dynamic: DynamicCoefficient | None = None
        formulas = {wall: case.boundaries.face(*wall).velocity for wall in boundaries.walls}
        speeds = {wall: [formula_in(text, "xyzt") for text in texts] for wall, texts in formulas.items()}
        steady = {wall: [u if u.is_constant else ZERO for u in found] for wall, found in speeds.items()}
        self.walls, self._solid = Walls(steady, bool(case.bodies)), case.boundaries.of_kind("wall", "slip")
        self.homogeneous = homogeneous_axes(case)

    def point(self, form: GradientForm) -> Point:
        """Its gradient is valid once `update_gradient` has been called for the same form."""
        return point_on(self.stencils, self.walls, form)

    def update_gradient(self, form: GradientForm, velocity: list[Array]) -> None:
        if form != "staggered":
            self._store_diagonal(velocity)

    @cached_property
    def _store_diagonal(self) -> Callable[[list[Array]], None]:
        s, fields, halos = self.stencils, list(map(self.field, DIAGONAL)), list(map(self.halo, DIAGONAL))
        results = {name: gradient(s, i, i) for i, name in enumerate(DIAGONAL)}
        sweep = s.grid.device.build(Sweep, "diagonal", s, self.pool, [*VELOCITY, *DIAGONAL], results, DIAGONAL)
        return lambda velocity: sweep(*velocity, *fields, halos=halos)

    def halo(self, name: str) -> Halo:
        """For a field that a closure writes. No wall or slip face carries a modelled shear stress."""
        if name == "nu_t":
            return self.boundaries.eddy_viscosity
        halo = self.stencils.grid.device.build(Halo, self.stencils.grid)
        for axis, side in self._solid:
            if name in (STRESS[pair] for pair in PAIRS if axis in pair):
                halo.fix(axis, side, on_face=False)
        for axis, side in self.boundaries.walls if name in DIAGONAL else ():  # no fluid is stretched on a wall
            halo.fix(axis, side, on_face=False)
        return halo

    def field(self, name: str) -> Array:
        grid = self.stencils.grid
        if name not in self.fields:
            (self.fields[name],) = grid.zeros(1)
            if name == "body_distance":
                grid.put(self.fields[name], self._bodies.distance())
            elif name == "dynamic_coefficient":
                self.dynamic = DynamicCoefficient(self.stencils, self.pool, self.homogeneous, self.fields[name])
        return self.fields[name]
