"""The length of each step: within the stability limit, and short enough to be accurate.

The error of a step is estimated from its own stages. With u₀ to u₃ the velocity at its start and after each stage,

    u₃ − 9/4 u₂ + 15/16 u₁ + 5/16 u₀

is the difference from a second-order scheme embedded in Wray's. It is taken at a fixed sample of the cells.
"""

import math
from dataclasses import dataclass

import numpy as np

from solver.grid.at_cells import AtCells
from solver.physics.measures import Measures
from solver.physics.momentum import DIFFUSION_LIMIT, RK3_STAGES
from solver.physics.pressure import NotFiniteError
from solver.physics.step import implicit_axis
from solver.runs.simulation import Simulation
from surrogate_net.arrays import Array

_STAGE_WEIGHTS = np.array([5 / 16, 15 / 16, -9 / 4, 1])
_SAMPLED_CELLS = 2048
_STEPS_BETWEEN_ESTIMATES = 32  # once the flow has settled, and its error is well within the tolerance
_SETTLED = 1.25  # the factor within which the step and its limit then stay
_SETTLED_BOUNDARIES = 0.05  # of the RMS speed: the most that their values then change in a step
_TOO_LONG = 1.25  # times the stability limit of the flow that the step ends with
_TOO_LARGE = 2  # times the tolerance
_GROWTH, _SHRINKING = 2, 0.2  # the most that one estimate changes the step
_BODY_STEP = 6  # times the tolerance and the time of diffusion into a body
_LEAST_SPREAD = 1e-4  # of a scalar's mean, below which rounding may be all that varies
_ABRUPT = 5  # times the last step
_SHORTEST = 0.05  # of the stable step with all diffusion explicit, below which every mode is resolved in time
_LARGEST_COPIED = 2**20  # cells. A larger flow is copied only if something can speed it up.


@dataclass
class StepHistory:
    """What the choice of the next step depends on, apart from the flow."""

    tolerance: float
    accurate_step: float = math.inf
    settled_step: float = 0.0  # the last one whose error was estimated, or 0 if the flow was changing fast
    next_estimate: int = 0
    peak_speed: float = 0.0
    last_step: float = math.inf


def _body_diffusion_time(simulation: Simulation) -> float:
    """Δ L / ν, for a body of length L and the width Δ of the cells at its surface along an implicit axis.

    That solve lets momentum into the body before it is removed. The wall is then out of place by a share of L that goes
    with Δt over this time, and the stages do not show it.
    """
    grid, viscosity = simulation.grid.whole, simulation.case.fluid.viscosity
    if (axis := implicit_axis(simulation.case, grid)) is None or not viscosity:
        return math.inf
    centres, times = grid.centres(axis), []
    for shape in (shape for shape in simulation.bodies.shapes if axis < shape.dimensions):
        ends = [end for end in shape.bounds[:, axis] if centres[0] < end < centres[-1]]
        times += [float(np.interp(end, centres, grid.widths(axis))) * shape.length / viscosity for end in ends]
    return min(times, default=math.inf)


class StepControl:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._keys = simulation, simulation.case.time
        self.history = StepHistory(self._keys.tolerance)
        grid, case = simulation.grid, simulation.case
        cells = np.random.default_rng(0).choice(grid.whole.count, min(_SAMPLED_CELLS, grid.whole.count), replace=False)
        own = grid.own_nodes(np.unravel_index(cells, grid.whole.cells))[1]
        self._indices = np.sort(grid.indices(own))
        self._implicit_scalars = [
            AtCells(simulation.stencils, roots, simulation.state, own)
            for scalar in simulation.scalars
            if (roots := scalar.implicit_error())
        ]
        self._count, self._prescribed = len(cells), simulation.boundaries.prescribed
        diffusivity = max([case.fluid.viscosity, *(keys.diffusivity for keys in case.scalars.values())])
        rate = diffusivity * sum(4 / grid.whole.widths(axis).min() ** 2 for axis in grid.active_axes)
        self._explicit_step = DIFFUSION_LIMIT / rate if rate else math.inf
        self._body_time = _body_diffusion_time(simulation)
        driven = grid.bounded or case.bodies or simulation.forcing.axes or simulation.limits
        self._can_retake = bool(driven) or grid.whole.count <= _LARGEST_COPIED

    def _shortest(self, measures: Measures) -> float:
        return _SHORTEST * min(measures.stable_step, self._explicit_step)

    def proposed(self, measures: Measures) -> float:
        accurate = min(self.history.accurate_step, _BODY_STEP * self.history.tolerance * self._body_time)
        accurate = max(accurate, self._shortest(measures))
        return self._keys.dt or min(self._keys.safety * measures.stable_step, accurate)

    def advance(self, dt: float, before: Measures) -> Measures | None:
        """Take the step. If it turns out too long, put the flow back, shorten the proposal, and return None."""
        simulation, history, tolerance = self._simulation, self.history, self.history.tolerance
        if self._keys.dt or tolerance == math.inf:
            return simulation.advance(dt)
        speed = math.sqrt(2 * before.kinetic_energy)
        if dt > _ABRUPT * history.last_step and "p" in simulation.state:
            simulation.restart_pressure()  # that of a sudden change would act for far longer than the change took
        settled = dt <= _SETTLED * history.settled_step
        settled &= self._prescribed.change(simulation.time, dt) <= _SETTLED_BOUNDARIES * speed
        if settled and simulation.steps < history.next_estimate:
            return self._noted(dt, before, simulation.advance(dt))
        can_shorten = dt > _SETTLED * self._shortest(before)
        start = simulation.copy_state() if self._can_retake and can_shorten and not settled else None
        try:
            after, error = self._estimating(dt)
        except NotFiniteError:
            if start is None:
                raise
            after, error = before, math.inf
        factor = 0.9 * (tolerance / error) ** (1 / 3) if error else math.inf
        accurate = dt * min(max(factor, _SHRINKING), _GROWTH)
        if start is not None and (error > _TOO_LARGE * tolerance or dt > _TOO_LONG * after.stability_limit):
            history.accurate_step = min(accurate, dt / 2)
            simulation.restore(start)
            simulation.forcing.speed = speed
            return None
        history.peak_speed = max(history.peak_speed, speed)
        # A step that was cut short to land on a time says little about a longer one.
        history.accurate_step = max(accurate, history.accurate_step) if factor > _GROWTH else accurate
        history.settled_step = dt if error <= tolerance else 0.0
        has_margin = error < 0.75 * tolerance and history.accurate_step > self._keys.safety * after.stable_step
        history.next_estimate = simulation.steps + (_STEPS_BETWEEN_ESTIMATES if has_margin else 0)
        return self._noted(dt, before, after)

    def _noted(self, dt: float, before: Measures, after: Measures) -> Measures:
        self.history.last_step = dt
        if _SETTLED * after.stability_limit < before.stability_limit:
            self.history.settled_step = 0.0
        return after

    def _sampled(self) -> list[Array]:
        return [u[self._indices] for u in self._simulation.velocity]

    def _estimating(self, dt: float) -> tuple[Measures, float]:
        """The measures after a step, and its RMS error over the RMS speed."""
        simulation, history, stages = self._simulation, self.history, []
        for stage in RK3_STAGES:
            stages.append(self._sampled())
            simulation.take_stage(stage, dt)
        after = simulation.measure()
        if not all(map(math.isfinite, after)):
            return after, math.inf
        values = np.array([*stages, self._sampled()], np.float64)
        squares = [np.sum(np.einsum("s,sin->in", _STAGE_WEIGHTS, values) ** 2), np.sum(values[-1] ** 2)]
        error, speed = np.sqrt(simulation.ranks.sum(squares) / self._count).tolist()
        # A flow that is nearly at rest is measured against what drives it, or what it once was.
        driving = 0.01 * max(self._prescribed.peak_speed, dt * float(np.abs(simulation.forcing.force).max()))
        if simulation.limits:
            driving = max(driving, 0.01 * simulation.limits.driven_speed(dt))
        error = error and error / max(speed, driving, 1e-3 * history.peak_speed)
        return after, max(error, self._scalar_error(dt))

    def _scalar_error(self, dt: float) -> float:
        """That of implicit diffusion, over the scalar's spread; scaled to go as Δt³ near the tolerance."""
        ranks, worst, tolerance = self._simulation.ranks, 0.0, self.history.tolerance
        for at_cells in self._implicit_scalars:
            values, change, errors = at_cells(dt=dt)
            # The thinnest cells are in balance, and no error there is larger than their change.
            squares = ranks.sum([np.sum(np.minimum(errors**2, change**2)), np.sum(change**2), np.sum(values)])
            error, change, mean = squares / self._count
            spread = max(float(ranks.sum(np.sum((values - mean) ** 2))) / self._count, (_LEAST_SPREAD * mean) ** 2)
            worst = max(worst, error and math.sqrt(error / max(spread, change)))
        return tolerance * (worst / tolerance) ** 1.5
