"""The momentum equation in the cells that the surface of a body with a wall model cuts.

To a fast stream, a staircase of whole cells is a rough wall with several times the true friction. So each velocity
point has an aperture α, the share of its face that is open, and stores u = α û, with û the fluid's velocity. The plain
divergence then balances the true volume fluxes, and those carry û:

    ∂û/∂t = (the divergence of the fluxes) + α (f − ∇p).

The left side has a whole cell's inertia, which keeps a sliver from setting the step and leaves a steady flow as it is.
Some fluid crosses the control volume of a closed point. It carries one velocity both in and out, the mean of the open
neighbours', so it loses no momentum there. No viscous or modelled flux goes to a closed point: the wall model acts.
"""

from itertools import permutations

from solver.grid.backend import Assignments
from solver.grid.grid import AXES, VELOCITY
from solver.grid.stencil import Cell, Stencils, field
from solver.physics import equations
from solver.physics.equations import U
from solver.physics.fields import CARRIED, INVERSE_APERTURES
from surrogate_net.symbolic.expr import Expr, call, rewrite, substitute, total, variable

_IS_OPEN = [call("min", field(name), 1) for name in INVERSE_APERTURES]


def carried_velocity(s: Stencils) -> Assignments:
    """û at the open points, and the mean of its neighbours at the closed ones. `fluxes` reads it."""

    def around(value: Expr) -> Expr:
        return total(s.shift(value, axis, step) for axis in s.grid.active_axes for step in (-1, 1))

    def carried(i: int) -> Expr:
        own = U[i] * field(INVERSE_APERTURES[i])
        return own + (1 - _IS_OPEN[i]) * around(own) / call("max", around(_IS_OPEN[i]), 1)

    return Assignments("carried", {CARRIED[i]: carried(i) for i in AXES})


def _of_carried(node: Expr) -> Expr | None:
    if isinstance(key := node.value, Cell) and key.field in VELOCITY:
        return variable(Cell(CARRIED[VELOCITY.index(key.field)], key.offset))
    return None


def _advective_flux(s: Stencils, i: int, j: int) -> Expr:
    """Between two open points it carries their mean, and beside a closed one that one's value."""
    step, own = 1 if i == j else -1, field(CARRIED[i])
    other, bias = s.shift(own, j, step), s.shift(_IS_OPEN[i], j, step) - _IS_OPEN[i]
    carried = 0.5 * (own + other + bias * (own - other))
    if i == j:
        return s.to_centre(U[i], i) * carried
    return substitute([equations.advective_flux(s, i, j)], dict.fromkeys((U[i], s.shift(U[i], j, step)), carried))[0]


def _all_open(s: Stencils, i: int, j: int) -> Expr:
    """1 if the points beside flux ij are, and else 0."""
    if i == j:
        return _IS_OPEN[i] * s.shift(_IS_OPEN[i], i, 1)
    first, second = (_IS_OPEN[a] * s.shift(_IS_OPEN[a], b, -1) for a, b in permutations(sorted((i, j))))
    return first * second


def fluxes(s: Stencils, viscosity: Expr, eddy_viscosity: Expr, i: int, has_stress: bool) -> list[Expr]:
    """In place of `equations.fluxes`."""

    def flux(j: int) -> Expr:
        (deformation,) = rewrite([equations.deformation(s, i, j)], _of_carried)
        stress = (viscosity + equations.to_edge(s, eddy_viscosity, i, j)) * deformation
        if has_stress:
            stress -= equations.given_stress(s, i, j)
        value = _all_open(s, i, j) * stress - _advective_flux(s, i, j)
        return s.shift(value, j, -1) if i == j else value

    return [flux(j) for j in AXES]


def weights(i: int) -> tuple[Expr, Expr]:
    """α and α², which scale the fluxes and the forces. At a closed point both are 1, and the body takes all."""
    aperture = 1 / call("max", field(INVERSE_APERTURES[i]), 1)
    return aperture, aperture**2
