"""What a closure may need beyond the velocity: the walls and bodies, and fields that are made when first asked for."""

from __future__ import annotations

from solver.bodies.immersed import Bodies
from solver.closures.dynamic import DynamicCoefficient
from solver.closures.point import Walls
from solver.flow.boundaries import Boundaries
from solver.flow.equations import PAIRS, STRESS
from solver.flow.homogeneity import homogeneous_axes
from solver.kernels.halo import Halo
from solver.kernels.stencil import Stencils
from solver.kernels.team import Team
from solver.setup.case import Case
from solver.setup.values import formula_in
from surrogate_net.arrays import Array
from surrogate_net.symbolic.expr import ZERO


class Surroundings:
    def __init__(self, case: Case, stencils: Stencils, team: Team, boundaries: Boundaries, bodies: Bodies) -> None:
        self.stencils, self.team, self.boundaries, self._bodies = stencils, team, boundaries, bodies
        self.fields: dict[str, Array] = {}
        self.dynamic: DynamicCoefficient | None = None
        formulas = {wall: case.boundaries.face(*wall).velocity for wall in boundaries.walls}
        speeds = {wall: [formula_in(text, "xyzt") for text in texts] for wall, texts in formulas.items()}
        steady = {wall: [u if u.is_constant else ZERO for u in found] for wall, found in speeds.items()}
        self.walls, self._solid = Walls(steady, bool(case.bodies)), case.boundaries.of_kind("wall", "slip")
        self.homogeneous = homogeneous_axes(case)

    def halo(self, name: str) -> Halo:
        """For a field that a closure writes. No wall or slip face carries a modelled shear stress."""
        if name == "nu_t":
            return self.boundaries.eddy_viscosity
        halo = self.stencils.grid.device.build(Halo, self.stencils.grid)
        for axis, side in self._solid:
            if name in (STRESS[pair] for pair in PAIRS if axis in pair):
                halo.fix(axis, side, on_face=False)
        return halo

    def field(self, name: str) -> Array:
        grid = self.stencils.grid
        if name not in self.fields:
            (self.fields[name],) = grid.zeros(1)
            if name == "body_distance":
                grid.put(self.fields[name], self._bodies.distance())
            elif name == "dynamic_coefficient":
                self.dynamic = DynamicCoefficient(self.stencils, self.team, self.homogeneous, self.fields[name])
        return self.fields[name]
