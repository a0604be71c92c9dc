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
from typing import NamedTuple

from solver.case.scalars import Condition
from solver.grid.stencil import Stencils, argument
from solver.physics.equations import U
from surrogate_net.symbolic.expr import ONE, ZERO, Expr, call, total

STEEPNESS = argument("steepness")  # θ: second order from ½, and Koren's own limiter at 1


def _minmod(a: Expr, b: Expr, c: Expr) -> Expr:
    """The one nearest to 0 if all have the same sign, and else 0."""
    least, most = (call(op, call(op, a, b), c) for op in ("min_or_first", "max_or_first"))
    return call("max_or_first", least, call("min_or_first", most, ZERO))


class EddyDiffusivity(NamedTuple):
    """κ_t = factor · values, which lie at the centres and are not negative."""

    values: Expr
    factor: Expr = ONE


@dataclass(frozen=True)
class Transport:
    """Fluxes are through each cell's lower face, and along the axis. Those that a case gives are not among them."""

    s: Stencils
    c: Expr
    diffusivity: Expr
    eddy: EddyDiffusivity
    on_modelled_walls: Mapping[int, Expr]  # by their axes: a field that has their diffusivity on them, and is else 0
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

    def _conductance(self, axis: int, molecular: Expr) -> Expr:
        """(molecular + κ_t) / gap. No eddy reaches a wall, and nothing diffuses through a face of a solid cell."""
        s, (values, factor), over_gap = self.s, self.eddy, 1 / self.s.gap(axis)
        walls = [side for side in (0, 1) if self.kinds.get((axis, side)) == "wall"]
        weight = 0.5 * factor * over_gap * (1 - self._on(axis, walls))
        found = molecular * over_gap + weight * (values + s.shift(values, axis, -1))
        if modelled := self.on_modelled_walls.get(axis):
            found += s.to_face(modelled, axis) * over_gap
        return found * (self.fluid * s.shift(self.fluid, axis, -1))

    def conductance(self, axis: int) -> Expr:
        """Of the diffusion that is explicit."""
        return self._conductance(axis, ZERO if axis == self.implicit_axis else self.diffusivity)

    def _jump(self, axis: int) -> Expr:
        return self.c - self.s.shift(self.c, axis, -1)

    def _flux(self, axis: int, conductance: Expr) -> Expr:
        """u c on the face − conductance · jump."""
        s, u, jump = self.s, U[axis], self._jump(axis)
        forwards, speed = call("less", ZERO, u), abs(u)
        upwind = call("select", forwards, s.shift(self.c, axis, -1), self.c)
        behind, ahead = speed * call("select", forwards, s.shift(jump, axis, -1), s.shift(jump, axis, 1)), speed * jump
        # The jump into a halo that holds a value is twice that to the value itself.
        steepness = STEEPNESS * (1 - 0.5 * call("min", self._on(axis, self._sides(axis, True), inwards=1), ONE))
        correction = _minmod(ahead / 3 + behind / 6, ahead, steepness * behind + self.conductance(axis) * jump)
        if open_sides := self._sides(axis, True, "inflow", "outflow"):  # what enters there has the given value
            inwards = total((1 - 2 * side) * self._on(axis, [side]) for side in open_sides)
            correction = call("select", call("less", ZERO, inwards * u), 0.5 * ahead, correction)
        # A flux that is given for an inflow is all that enters there.
        is_open = 1 - self._on(axis, self._sides(axis, False, "inflow"))
        return (u * upwind - conductance * jump + correction) * is_open

    def advective_flux(self, axis: int) -> Expr:
        return U[axis] * self.c if self.s.grid.is_flat(axis) else self._flux(axis, ZERO)

    def eddy_flux(self, axis: int) -> Expr:
        return -self._conductance(axis, ZERO) * self._jump(axis)

    def diffusive_flux(self, axis: int) -> Expr:
        """Molecular and modelled."""
        return -self._conductance(axis, self.diffusivity) * self._jump(axis)

    def explicit_flux(self, axis: int) -> Expr:
        return self._flux(axis, self.conductance(axis))

    def diffusion_rate(self) -> Expr:
        """The share of a cell's own value that explicit diffusion replaces in unit time."""
        s, found = self.s, ZERO
        for axis in s.grid.active_axes:
            weight = 1 + self._on(axis, self._sides(axis, True)) - self._on(axis, self._sides(axis, False))
            lower = self.conductance(axis) * weight
            found += (lower + s.shift(lower, axis, 1)) * (1 / s.width(axis))
        return found
