"""What a closure may need beyond the velocity: the walls and bodies, and fields that are made when first asked for."""

from collections.abc import Iterable
from functools import cached_property

from solver.case.case import Case
from solver.grid.backend import Assignments, Backend, Kernel
from solver.grid.grid import AXES
from solver.grid.stencil import Cell, field
from solver.physics.bodies.immersed import Bodies
from solver.physics.closures.dynamic import DynamicCoefficient
from solver.physics.closures.gradients import GradientForm, gradient
from solver.physics.closures.point import Point, Walls, point_on
from solver.physics.fields import DIAGONAL, WALL_VELOCITY
from solver.physics.homogeneity import homogeneous_axes
from solver.physics.prescribed import Component, PrescribedVelocity
from surrogate_net.symbolic.expr import Expr, call, variables


class ClosureContext:
    def __init__(self, case: Case, backend: Backend, bodies: Bodies, prescribed: PrescribedVelocity) -> None:
        self.backend, self._bodies, self._prescribed = backend, bodies, prescribed
        self.homogeneous, self._time = homogeneous_axes(case), 0.0
        self.holds_outputs = case.closure.update == "step"
        walls = case.boundaries.of_kind("wall")
        speeds = {wall: [self._wall_speed((*wall, i)) for i in AXES] for wall in walls}
        self.walls = Walls(speeds, bool(case.bodies))
        self.has_wall_model = any(case.boundaries.face(*wall).model for wall in walls)

    def _wall_speed(self, key: Component) -> Expr:
        formula = self._prescribed.formulas[key]
        return formula if formula.is_constant else call("convert", field(WALL_VELOCITY[key]))

    def _store_wall_speed(self, key: Component) -> None:
        """Each cell holds that of the wall where the line through it meets the wall."""
        values = self._prescribed.at(key, self._time)[0]
        self.backend.fields[WALL_VELOCITY[key]].put(self.backend.grid.own_part(values))

    def move_walls(self, time: float) -> None:
        self._time = time
        for key in self._prescribed.unsteady:
            if WALL_VELOCITY[key] in self.backend.fields:
                self._store_wall_speed(key)

    def point(self, form: GradientForm) -> Point:
        """Its gradient is valid once `update_gradient` has been called for the same form."""
        return point_on(self.backend.stencils, self.walls, form)

    def update_gradient(self, form: GradientForm) -> None:
        if form != "staggered":
            self._store_diagonal()

    @cached_property
    def _store_diagonal(self) -> Kernel:
        results = {name: gradient(self.backend.stencils, i, i) for i, name in enumerate(DIAGONAL)}
        return self.backend.kernel(Assignments("diagonal", results))

    @cached_property
    def dynamic(self) -> DynamicCoefficient:
        return DynamicCoefficient(self.backend, self.homogeneous)

    def provide(self, expressions: Iterable[Expr]) -> None:
        """Work out the distance to bodies and the velocity of walls, if the expressions are the first to use them."""
        missing = {key.field for key in variables(expressions) if isinstance(key, Cell)} - set(self.backend.fields)
        if "body_distance" in missing:
            self.backend.fields["body_distance"].put(self._bodies.distance())
        for key in (key for key, name in WALL_VELOCITY.items() if name in missing):
            self._store_wall_speed(key)
