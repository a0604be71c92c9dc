"""Wray's low-storage third-order Runge–Kutta scheme (Spalart, Moser & Rogers 1991), for the momentum equation.

With N the acceleration without pressure, and τ = (γ + ζ) Δt the time that a stage spans, it predicts

    u* = u + Δt (γ N + ζ N_old) + τ (f − ∇p),

and the projection then removes the divergence. Across a stretched axis between walls, the viscous term L is taken
out of N, and τ/2 (L u + L u*) added instead: that is Crank–Nicolson. The last stage's pressure p is used only
where the projection does not commute with the rest, which is with that term, and with bodies.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from solver.grid.backend import Assignments, Backend
from solver.grid.fields import Field
from solver.grid.grid import AXES, VELOCITY
from solver.grid.halo import Halo
from solver.grid.stencil import VISCOSITY, Stencils, argument, field
from solver.physics import cut_cells
from solver.physics.equations import U, acceleration, diffusion_along, fluxes
from solver.physics.fields import PREDICTED, RATES
from solver.physics.forcing import Forcing
from surrogate_net.symbolic.expr import ONE, Expr


class Stage(NamedTuple):
    gain: float  # γ
    memory: float  # ζ
    end: float  # the share of the step that is done after it

    @property
    def fraction(self) -> float:
        return self.gain + self.memory

    @property
    def start(self) -> float:
        """The share of the step that is done before it."""
        return self.end - self.fraction

    @property
    def is_first(self) -> bool:
        return not self.memory

    @property
    def is_last(self) -> bool:
        return self.end == 1


RK3_STAGES = (Stage(8 / 15, 0, 8 / 15), Stage(5 / 12, -17 / 60, 2 / 3), Stage(3 / 4, -5 / 12, 1))
# How far the scheme's stable region reaches along the imaginary and the negative real axis.
ADVECTION_LIMIT, DIFFUSION_LIMIT = 3**0.5, 2.51
_FORCES = tuple(f"force_{u}" for u in VELOCITY)
_OLD_RATES = tuple(f"{u}_old_rate" for u in VELOCITY)


class Terms(NamedTuple):
    """What differs from one flow's equation to another's."""

    eddy_viscosity: Expr
    forcing: Forcing
    implicit_axis: int | None
    has_pressure: bool  # whether the last stage's is used
    force: Sequence[Expr]  # that formulas and buoyancy give, where each component is stored
    has_cut_cells: bool


def _stage(s: Stencils, terms: Terms, has_stress: bool) -> Assignments:
    own, gain, memory, viscous, span, growth = map(argument, ("own", "gain", "memory", "viscous", "span", "growth"))
    fluxes_of = cut_cells.fluxes if terms.has_cut_cells else fluxes
    lower = [fluxes_of(s, VISCOSITY, terms.eddy_viscosity, i, has_stress) for i in AXES]
    results: dict[str, Expr] = {}
    for i in AXES:
        on_fluxes, on_forces = cut_cells.weights(i) if terms.has_cut_cells else (ONE, ONE)
        rate, change = (
            on_fluxes * acceleration(s, lower[i], i) + on_forces * terms.force[i],
            memory * field(_OLD_RATES[i]),
        )
        if terms.forcing.amplifies:
            rate += growth * U[i]
        if i in terms.forcing.axes:
            change += on_forces * argument(_FORCES[i])
        if terms.implicit_axis is not None:
            implicit = diffusion_along(s, i, terms.implicit_axis)
            rate, change = rate - implicit, change + viscous * implicit
        if terms.has_pressure:
            change -= on_forces * span * s.slope_at_face(field("p"), i)
        # The terms are summed first, so that the velocity is rounded only once.
        results |= {PREDICTED[i]: own * U[i] + (change + gain * rate), RATES[i]: rate}
    shared = [flux for component in lower for flux in component]
    return Assignments("momentum", results, dict.fromkeys(RATES, "remember"), shared)


class Momentum:
    def __init__(self, backend: Backend, terms: Terms) -> None:
        self._velocity, self._predicted, self._rates = map(backend.fields.each, (VELOCITY, PREDICTED, RATES))
        self._forcing = terms.forcing
        self._kernel = cache(lambda has_stress: backend.kernel(_stage(backend.stencils, terms, has_stress)))
        self._carry = backend.kernel(cut_cells.carried_velocity(backend.stencils)) if terms.has_cut_cells else None
        self.implicit_solve = None
        if terms.implicit_axis is not None:
            self.implicit_solve = backend.implicit_diffusion(self._velocity, backend.stencils.settings["viscosity"])

    def predict(self, stage: Stage, dt: float, has_stress: bool, **for_force: Field | float) -> None:
        """Replace the velocity by that of the next stage, still to be projected."""
        span = stage.fraction * dt
        # The first stage has no old rates. Any finite field serves for them, and the velocity is in cache.
        given: dict[str, Field | float] = dict(
            zip(_OLD_RATES, self._velocity if stage.is_first else self._rates, strict=True)
        )
        given |= zip(_FORCES, self._forcing.impulse(span), strict=True)
        given |= {"gain": stage.gain * dt, "memory": stage.memory * dt, "remember": float(not stage.is_last)}
        if self._carry:
            self._carry()
        self._kernel(has_stress)(own=1.0, viscous=span / 2, span=span, growth=self._forcing.growth, **given | for_force)
        for u, predicted in zip(self._velocity, self._predicted, strict=True):
            u.swap(predicted)
        if self.implicit_solve:
            self.implicit_solve(self._velocity, span / 2)

    def acceleration(self, halos: list[Halo], has_stress: bool, **for_force: Field | float) -> list[Field]:
        """∂u/∂t without pressure, under these boundary conditions. Call it between steps only."""
        found = [predicted.with_halo(halo) for predicted, halo in zip(self._predicted, halos, strict=True)]
        given: dict[str, Field | float] = dict(zip((*_OLD_RATES, *PREDICTED), self._velocity + found, strict=True))
        given |= zip(_FORCES, self._forcing.force.tolist(), strict=True)
        given |= {"gain": 1.0, "memory": 0.0, "remember": 0.0}
        if self._carry:
            self._carry()
        self._kernel(has_stress)(own=0.0, viscous=1.0, span=0.0, growth=self._forcing.growth, **given | for_force)
        return found
