"""A scalar's fluxes as point functions, and the step within which they keep it bounded.

    ∂c/∂t = −∂(u_j c)/∂x_j + ∂[(κ + κ_t) ∂c/∂x_j]/∂x_j + S

The scalar lies at the centres. Along the flow, with `behind` and `ahead` the jumps of c across the two faces of the
upwind cell, the value on the face is Koren's (1993): that cell's, plus

    minmod(ahead / 3 + behind / 6,   ahead,   θ · behind + ahead / Pe),

where Pe is the cell's Péclet number. Its term lets diffusion pay for what it can, so a resolved extremum is not
clipped. A forward Euler step h makes each cell a convex combination of its neighbours as long as

    h Σ_axes [(1 + θ) |u| + (conductances of the two faces)] / width ≤ 1.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from solver.case.scalars import Condition
from solver.grid.stencil import Stencils, argument
from solver.physics.equations import U
from surrogate_net.symbolic.expr import ONE, ZERO, Expr, call, total

STEEPNESS = argument("steepness")  # θ: second order from ½, and Koren's own limiter at 1


def _minmod(a: Expr, b: Expr, c: Expr) -> Expr:
    """The one nearest to 0 if all have the same sign, and else 0."""
    least, most = (call(op, call(op, a, b), c) for op in ("min_or_first", "max_or_first"))
    return call("max_or_first", least, call("min_or_first", most, ZERO))


@dataclass(frozen=True)
class Transport:
    """Fluxes are through each cell's lower face, and along the axis. Those that a case gives are not among them."""

    s: Stencils
    c: Expr
    diffusivity: Expr
    eddy_diffusivity: Expr  # at the centres
    fluid: Expr  # 0 in a body, and else 1
    held: Mapping[tuple[int, int], Condition]  # the faces on which the halo holds the scalar at a value
    kinds: Mapping[tuple[int, int], str]  # of all the bounded faces
    implicit_axis: int | None

    def _on(self, axis: int, sides: list[int], inwards: int = 0) -> Expr:
        """1 on those faces of the box, or so many cells within them, and else 0."""
        last = self.s.grid.whole.cells[axis]
        return total(self.s.is_layer(axis, last - inwards if side else inwards) for side in sides)

    def _sides(self, axis: int, is_held: bool, *kinds: str) -> list[int]:
        faces = [(side, self.kinds[axis, side]) for side in (0, 1) if (axis, side) in self.kinds]
        return [side for side, kind in faces if ((axis, side) in self.held) == is_held and (kind in kinds or not kinds)]

    def _over_gap(self, diffusivity: Expr, axis: int) -> Expr:
        """Nothing diffuses through a face of a solid cell."""
        return diffusivity * (1 / self.s.gap(axis)) * (self.fluid * self.s.shift(self.fluid, axis, -1))

    def _eddy_on_face(self, axis: int) -> Expr:
        return call("max_or_first", self.s.to_face(self.eddy_diffusivity, axis), ZERO)

    def conductance(self, axis: int) -> Expr:
        """Of the diffusion that is explicit."""
        molecular = ZERO if axis == self.implicit_axis else self.diffusivity
        return self._over_gap(molecular + self._eddy_on_face(axis), axis)

    def _jump(self, axis: int) -> Expr:
        return self.c - self.s.shift(self.c, axis, -1)

    def advective_flux(self, axis: int) -> Expr:
        s, u, jump = self.s, U[axis], self._jump(axis)
        if s.grid.is_flat(axis):
            return u * self.c
        forwards, speed = call("less", ZERO, u), abs(u)
        upwind = call("select", forwards, s.shift(self.c, axis, -1), self.c)
        behind, ahead = speed * call("select", forwards, s.shift(jump, axis, -1), s.shift(jump, axis, 1)), speed * jump
        # The jump into a halo that holds a value is twice that to the value itself.
        steepness = STEEPNESS * (1 - 0.5 * call("min", self._on(axis, self._sides(axis, True), inwards=1), ONE))
        limit = steepness * behind + self.conductance(axis) * jump
        correction = _minmod(ahead / 3 + behind / 6, ahead, limit)
        if open_sides := self._sides(axis, True, "inflow", "outflow"):  # what enters there has the given value
            inwards = total((1 - 2 * side) * self._on(axis, [side]) for side in open_sides)
            correction = call("select", call("less", ZERO, inwards * u), 0.5 * ahead, correction)
        # A flux that is given for an inflow is all that enters there.
        return (u * upwind + correction) * (1 - self._on(axis, self._sides(axis, False, "inflow")))

    def eddy_flux(self, axis: int) -> Expr:
        return -self._over_gap(self._eddy_on_face(axis), axis) * self._jump(axis)

    def molecular_flux(self, axis: int) -> Expr:
        return -self._over_gap(self.diffusivity, axis) * self._jump(axis)

    def explicit_flux(self, axis: int) -> Expr:
        return self.advective_flux(axis) - self.conductance(axis) * self._jump(axis)

    def diffusion_rate(self) -> Expr:
        """The share of a cell's own value that explicit diffusion replaces in unit time."""
        s, found = self.s, ZERO
        for axis in s.grid.active_axes:
            weight = 1 + self._on(axis, self._sides(axis, True)) - self._on(axis, self._sides(axis, False))
            lower = self.conductance(axis) * weight
            found += (lower + s.shift(lower, axis, 1)) * (1 / s.width(axis))
        return found
