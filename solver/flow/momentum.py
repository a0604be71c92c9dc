"""Wray's low-storage third-order Runge–Kutta scheme (Spalart, Moser & Rogers 1991), for the momentum equation.

With R the acceleration without pressure, and P the projection onto divergence-free fields, a step is

    u₁ = P(u₀ + 8/15 Δt R₀),    q = u₀ + 1/4 Δt R₀,    u₂ = P(q + 5/12 Δt R₁),    u₃ = P(q + 3/4 Δt R₂).
"""

from __future__ import annotations

from typing import NamedTuple

from solver.flow.equations import acceleration
from solver.kernels.grid import VELOCITY
from solver.kernels.stencil import VISCOSITY, Argument, Stencils, field
from solver.kernels.sweep import Sweep
from solver.kernels.team import Team
from surrogate_net.arrays import Array
from surrogate_net.symbolic.expr import Expr, variable


class Stage(NamedTuple):
    gain: float  # the weight of R in the new velocity
    carried: float  # its weight in q, which the first stage sets


RK3_STAGES = (Stage(8 / 15, 1 / 4), Stage(5 / 12, 0), Stage(3 / 4, 0))
# How far the scheme's stable region reaches along the imaginary and the negative real axis.
ADVECTION_LIMIT, DIFFUSION_LIMIT = 3**0.5, 2.51


class Momentum:
    def __init__(self, stencils: Stencils, team: Team, eddy_viscosity: Expr, storage: list[Array]) -> None:
        """`storage` is six fields, which hold nothing between steps."""
        self._spare, self._carry = storage[:3], storage[3:]
        base, new, carry = ([f"{u}_{role}" for u in VELOCITY] for role in ("base", "new", "carry"))
        results = {}
        for i in range(3):
            rate = acceleration(stencils, VISCOSITY, eddy_viscosity, i)
            results[new[i]] = field(base[i]) + variable(Argument("gain")) * rate
            results[carry[i]] = field(base[i]) + variable(Argument("carried")) * rate
        arguments = [*VELOCITY, "nu_t", *base, *new, *carry, "gain", "carried"]
        self._sweep = Sweep("momentum", stencils, team, arguments, results, new, dict.fromkeys(carry, "carried"))

    def predict(self, velocity: list[Array], eddy_viscosity: Array, stage: Stage, dt: float) -> None:
        """Replace the fields in `velocity` by those of the next stage, still to be projected."""
        base = velocity if stage.carried else self._carry
        self._sweep(*velocity, eddy_viscosity, *base, *self._spare, *self._carry, stage.gain * dt, stage.carried * dt)
        velocity[:], self._spare = self._spare, velocity[:]

    def acceleration(self, velocity: list[Array], eddy_viscosity: Array) -> list[Array]:
        """R, in fields that the next step overwrites. Call it between steps only."""
        for component in self._carry:
            component.fill(0)
        self._sweep(*velocity, eddy_viscosity, *self._carry, *self._spare, *self._carry, 1.0, 0.0)
        return self._spare
