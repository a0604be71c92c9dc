"""What scalars and a force given by formulas add to the measures after a step: their means, and limits on the next."""

import math

import numpy as np

from solver.grid.grid import AXES
from solver.grid.stencil import Stencils
from solver.physics import equations
from solver.physics.measures import Measures
from solver.physics.scalars import EULER_STEPS, LEAST_STEEPNESS, Scalars
from solver.physics.sources import Sources, largest
from solver.physics.unsteady import Unsteady, changing_parts
from surrogate_net.arrays import Array

_LONGEST = max(step.length for step in EULER_STEPS)
_USED = 0.98  # of the bound on an Euler step, which leaves a little for a flow that speeds up unforeseen
_ADAPTIVE = 0.96 / 0.8  # times that bound: the stable step, of which the default safety factor takes 0.8
_REACTION_IN_A_STEP = 0.5


class SourceLimits:
    def __init__(self, s: Stencils, sources: Sources, scalars: Scalars, duration: float) -> None:
        """`duration` is that of the run."""
        self._scalars = scalars
        means = [one.transport.fluid * one.transport.c for one in scalars]
        advection, reaction = equations.advective_cfl_rate(s), sources.reaction_rate()
        bound = (1 + LEAST_STEEPNESS) * advection + largest([one.transport.diffusion_rate() for one in scalars])
        rates = {"force": sources.force_rate(), "reaction": reaction, "driving": sources.squared_driving_rate()}
        if scalars:
            rates["bound"] = bound + reaction
        self._rates = {name: rate for name, rate in rates.items() if not rate.is_constant}
        self._constants = {name: rate.value for name, rate in rates.items() if rate.is_constant}
        self.expressions, self.maxima = (means, list(self._rates.values())), len(self._rates)
        formulas = [*sources.given_force, *sources.of_scalars, *(one for scalar in scalars for one in scalar.on_faces)]
        self._unsteady = Unsteady(parts, s.grid, duration) if (parts := changing_parts(formulas)) else None
        self._driving, self._smallest_cell = 0.0, min(float(s.grid.whole.widths(axis).min()) for axis in AXES)
        # The rates of advection and of the bound now, that of advection a step ago, and that step.
        self._history, self.means = np.zeros(4), dict[str, float]()

    @property
    def state(self) -> dict[str, Array]:
        return {"scalar_rates": self._history} if self._scalars else {}

    def added_to(self, measures: Measures, results: list[float]) -> Measures:
        """`results` are the means and the maxima of the `expressions`."""
        count = len(self._scalars)
        means = [mean / self._scalars.fluid_fraction for mean in results[:count]]
        self.means = dict(zip((scalar.name for scalar in self._scalars), means, strict=True))
        rates = {"bound": 0.0} | self._constants | dict(zip(self._rates, results[count:], strict=True))
        self._driving = rates["driving"]
        self._history[:2] = measures.advective_cfl_rate, rates["bound"]
        return measures._replace(
            force_rate=rates["force"],
            scalar_rate=rates["bound"] * _LONGEST / _ADAPTIVE if all(map(math.isfinite, means)) else math.nan,
            driving_rate=max(
                measures.driving_rate, math.sqrt(rates["driving"]), rates["reaction"] / _REACTION_IN_A_STEP
            ),
        )

    def driven_speed(self, dt: float) -> float:
        """About what the force and buoyancy could give to the smallest cell in a step, if no pressure opposed them."""
        return dt * self._driving * self._smallest_cell

    def following(self, measures: Measures, time: float) -> Measures:
        """With a step that follows the formulas in t."""
        if not (self._unsteady and measures.stable_step > 0):
            return measures
        return measures._replace(driving_rate=1 / self._unsteady.longest_step(time, measures.stable_step))

    def steepness(self, dt: float) -> float:
        """The largest θ with which the coming step keeps the scalars bounded, if the flow speeds up as it just has."""
        advection, bound, earlier, last_step = self._history.tolist()
        self._history[2:] = advection, dt
        gain = max(advection - earlier, 0) * min(dt / last_step, 2) if last_step else 0.0
        spare = _USED - _LONGEST * dt * (bound + (1 + LEAST_STEEPNESS) * gain)
        courant = _LONGEST * dt * (advection + gain)
        return min(max(LEAST_STEEPNESS + spare / courant, 0.0), 1.0) if courant else 1.0
