"""Wray's low-storage third-order Runge–Kutta scheme (Spalart, Moser & Rogers 1991), for the momentum equation.

With N the acceleration without pressure, and τ = (γ + ζ) Δt the time that a stage spans, it predicts

    u* = u + Δt (γ N + ζ N_old) + τ (f − ∇p),

and the projection then removes the divergence. Across a stretched axis between walls, the viscous term L is taken
out of N, and τ/2 (L u + L u*) added instead: that is Crank–Nicolson. The last stage's pressure p is used only
where the projection does not commute with the rest, which is with that term, and with bodies.
"""

from __future__ import annotations

from functools import cache, partial
from typing import NamedTuple

from solver.backends.cpu.diffusion import ImplicitDiffusion
from solver.backends.cpu.kernels import Sweep
from solver.backends.cpu.thread_pool import ThreadPool
from solver.grid.grid import AXES, VELOCITY
from solver.grid.halo import Halo
from solver.grid.stencil import VISCOSITY, Stencils, argument, field
from solver.physics.equations import STRESS, U, acceleration, diffusion_along, fluxes
from solver.physics.forcing import Forcing
from surrogate_net.arrays import Array
from surrogate_net.symbolic.expr import Expr


class Stage(NamedTuple):
    gain: float  # γ
    memory: float  # ζ
    end: float  # the share of the step that is done after it

    @property
    def fraction(self) -> float:
        return self.gain + self.memory


RK3_STAGES = (Stage(8 / 15, 0, 8 / 15), Stage(5 / 12, -17 / 60, 2 / 3), Stage(3 / 4, -5 / 12, 1))
# How far the scheme's stable region reaches along the imaginary and the negative real axis.
ADVECTION_LIMIT, DIFFUSION_LIMIT = 3**0.5, 2.51
_WEIGHTS = ("own", "gain", "memory", "viscous", "span", "remember", "growth", "force_u", "force_v", "force_w")


class Terms(NamedTuple):
    """What differs from one flow's equation to another's."""

    eddy_viscosity: Expr
    driver: Forcing
    implicit_axis: int | None
    pressure: Array | None  # the last stage's, if it is used


def _stage(s: Stencils, pool: ThreadPool, terms: Terms, has_stress: bool) -> Sweep:
    old, new, kept = ([f"{u}_{role}" for u in VELOCITY] for role in ("old", "new", "kept"))
    own, gain, memory, viscous, span, _, growth, *force = map(argument, _WEIGHTS)
    results: dict[str, Expr] = {}
    lower = [fluxes(s, VISCOSITY, terms.eddy_viscosity, i, has_stress) for i in AXES]
    for i in AXES:
        rate = acceleration(s, lower[i], i) + growth * U[i] * terms.forcing.amplifies
        change = memory * field(old[i]) + force[i] * (i in terms.forcing.axes)
        if terms.implicit_axis is not None:
            implicit = diffusion_along(s, i, terms.implicit_axis)
            rate, change = rate - implicit, change + viscous * implicit
        if terms.pressure is not None:
            change -= span * s.slope_at_face(field("p"), i)
        # The terms are summed first, so that the velocity is rounded only once.
        results |= {new[i]: own * U[i] + (change + gain * rate), kept[i]: rate}
    arguments = [*VELOCITY, "nu_t", *list(STRESS.values()) * has_stress, "p", *old, *new, *kept, *_WEIGHTS]
    only_if, shared = dict.fromkeys(kept, "remember"), [flux for own in lower for flux in own]
    return s.grid.device.build(Sweep, "momentum", s, pool, arguments, results, new, only_if, shared)


class Momentum:
    """`modelled` is what a closure writes: ν_t, and then the six components of τ if it gives them."""

    def __init__(self, s: Stencils, pool: ThreadPool, terms: Terms, halos: list[Halo], storage: list[Array]) -> None:
        """`storage` is six fields, which hold nothing between steps."""
        self._spare, self._old, self._halos, self._terms = storage[:3], storage[3:], halos, terms
        self._sweep = cache(partial(_stage, s, pool, terms))
        self._implicit = None if terms.implicit_axis is None else s.grid.device.build(ImplicitDiffusion, s, pool, halos)

    @property
    def unused(self) -> list[Array]:
        """Six fields that are free between steps."""
        return self._old + self._spare

    @property
    def previous(self) -> list[Array]:
        """The velocity that the last stage started from."""
        return self._spare

    def warm_up(self, spare: list[Array]) -> None:
        """Compile the implicit solve, on fields that are not needed."""
        if self._implicit:
            self._implicit.solve(spare, 0.0)

    def _apply(
        self, velocity: list[Array], modelled: list[Array], old: list[Array], halos: list[Halo], *weights: float
    ) -> None:
        pressure = modelled[0] if self._terms.pressure is None else self._terms.pressure
        self._sweep(len(modelled) > 1)(
            *velocity, *modelled, pressure, *old, *self._spare, *self._old, *weights, halos=halos
        )

    def predict(self, velocity: list[Array], modelled: list[Array], stage: Stage, dt: float) -> None:
        """Replace the fields in `velocity` by those of the next stage, still to be projected."""
        span, driver = stage.fraction * dt, self._terms.forcing
        weights = 1.0, stage.gain * dt, stage.memory * dt, span / 2, span, float(stage.end < 1), driver.growth
        old = self._old if stage.memory else velocity  # which is in cache
        self._apply(velocity, modelled, old, self._halos, *weights, *driver.impulse(span))
        velocity[:], self._spare = self._spare, velocity[:]
        if self._implicit:
            self._implicit.solve(velocity, span / 2)

    def acceleration(
        self, velocity: list[Array], modelled: list[Array], halos: list[Halo] | None = None
    ) -> list[Array]:
        """∂u/∂t without pressure, in fields that the next step overwrites. Call it between steps only."""
        driver, halos = self._terms.forcing, halos or [halo.with_zeros() for halo in self._halos]
        weights = 0.0, 1.0, 0.0, 1.0, 0.0, 0.0, driver.growth, *driver.force.tolist()
        self._apply(velocity, modelled, velocity, halos, *weights)
        return self._spare
