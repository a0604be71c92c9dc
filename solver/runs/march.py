"""Taking a simulation to the end of its case: the size of each step, the audit, and the watch for blow-up."""

import logging
import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from time import perf_counter
from typing import Any

from solver.errors import RunError
from solver.physics.measures import Measures
from solver.physics.pressure import NotFiniteError
from solver.runs.audit import LARGEST_ERROR, audit, report_failure
from solver.runs.blowup import blow_up
from solver.runs.extrapolation import MOST, extrapolation
from solver.runs.simulation import Simulation
from solver.runs.statistics.monitors import Monitors
from solver.runs.stepping import StepControl, StepHistory
from solver.runs.wall_audit import WallAudit

log = logging.getLogger("eddyfold")

# A run has blown up once the stable step is this many times smaller than a fixed step, or than it first was.
_PAST_FIXED_STEP, _PAST_FIRST_STEP = 30, 1e6

_KEPT = ("seconds", "worst_audit", "exact_from_step", "extrapolation", "_first_step")

Row = dict[str, float]


class March:
    """Iterating gives one row of the time series for the start, and one after each step.

    One that goes on from an earlier march's `progress` leaves the first row out.
    """

    def __init__(self, simulation: Simulation, progress: Mapping[str, Any] | None = None) -> None:
        self.simulation, self._time, self._closure = simulation, simulation.case.time, simulation.case.closure
        self.seconds = 0.0  # in steps, measures and audits; without compilation, or what the caller does
        self.worst_audit: float | None = None
        self.exact_from_step: int | None = None
        self.extrapolation: dict[str, Any] | None = None
        self._first_kernel, self._first_step = simulation.closure, math.inf
        self._monitors, self._resumed = Monitors(simulation), progress is not None
        self._stops = sorted({*(s.time for s in simulation.case.statistics.stations), self._time.end or math.inf})
        self._control, self._before_last_audit = StepControl(simulation), dict[str, Any]()
        self.wall_audit = WallAudit(simulation, progress and progress.get("wall_law"))
        if progress:
            self._control.history = StepHistory(**progress["stepping"])
            vars(self).update({key: progress[key] for key in _KEPT})
            self._first_kernel.counts[:] = progress["nodes"] if simulation.ranks.is_first else 0
            if self.exact_from_step is not None:
                simulation.use_closure(simulation.closure.closure, "exact")

    @property
    def progress(self) -> dict[str, Any]:
        kept = {key: getattr(self, key) for key in _KEPT} | self._before_last_audit
        kept["wall_law"] = self.wall_audit.progress
        return kept | {"nodes": self._first_kernel.totals, "stepping": asdict(self._control.history)}

    @property
    def fraction_done(self) -> float:
        end, steps = self._time.end or math.inf, math.inf if self._time.steps is None else self._time.steps
        return max(self.simulation.time / end, self.simulation.steps / steps if steps else 1.0)

    @property
    def fallback_fraction(self) -> float:
        """Of the cells that the surrogate was asked for, the share that its guard sent to the exact network."""
        return self._first_kernel.fallback_fraction

    def __iter__(self) -> Iterator[Row]:
        simulation, seconds = self.simulation, self.seconds
        if not self._resumed:
            self._audit()
        elif self.fraction_done >= 1:
            self._last_audit()
        measures, self.seconds = self._checked(simulation.measure(), None), seconds
        if not self._resumed:
            yield self._row(measures, 0.0)
        while self.fraction_done < 1:
            kernel, (dt, after) = simulation.closure, self._step(measures)
            if simulation.steps % self._closure.audit_every == 0:
                self._audit()
            elif self.fraction_done >= 1:
                self._last_audit()
            measures = self._checked(after if simulation.closure is kernel else simulation.measure(), measures)
            yield self._row(measures, dt)

    def _row(self, measures: Measures, dt: float) -> Row:
        return {
            "step": self.simulation.steps,
            "time": self.simulation.time,
            "dt": dt,
            "kinetic_energy": measures.kinetic_energy,
            "dissipation": measures.viscous_dissipation + measures.model_dissipation,
            "model_dissipation": measures.model_dissipation,
            "mean_nu_t": measures.mean_eddy_viscosity,
            "courant": dt * measures.advective_cfl_rate,
            **self._monitors(),
        }

    def _step(self, measures: Measures) -> tuple[float, Measures]:
        simulation, start, after = self.simulation, perf_counter(), None
        stop = next(stop for stop in self._stops if stop > simulation.time)
        while after is None:
            dt = self._control.proposed(measures)
            # Rounding in the sum of the steps must not leave a sliver of a step before a stop.
            arrives = math.inf > stop <= simulation.time + dt * (1 + 1e-6)
            if arrives:
                dt = stop - simulation.time
            elif dt == math.inf:
                raise RunError("nothing moves or diffuses, so nothing sets the step: give time.dt or time.end")
            elif not self._time.dt and stop - simulation.time < 2 * dt and "p" in simulation.state:
                dt = (stop - simulation.time) / 2  # a sliver would magnify the error of the pressure carried over
            try:
                after = self._control.advance(dt, measures)
            except NotFiniteError:
                raise blow_up(simulation, simulation.steps + 1, measures) from None
        if arrives:
            simulation.time = stop
        self.seconds += perf_counter() - start
        return dt, after

    def _checked(self, measures: Measures, before: Measures | None) -> Measures:
        if self._first_step == math.inf:  # a flow at rest has no step of its own, so what will drive it counts too
            grid, speed = self.simulation.grid, self.simulation.boundaries.prescribed.peak_speed
            crossing = min(map(grid.spacing, grid.active_axes)) / speed if speed else math.inf
            self._first_step = min(measures.stable_step, crossing)
        floor = self._time.dt / _PAST_FIXED_STEP if self._time.dt else self._first_step / _PAST_FIRST_STEP
        if measures.viscous_dissipation + measures.model_dissipation < 0:  # the closure is feeding the flow
            floor = max(floor, self._first_step / _PAST_FIXED_STEP)
        if not all(map(math.isfinite, measures)) or (before and measures.stability_limit < floor < math.inf):
            raise blow_up(self.simulation, self.simulation.steps, before)
        return measures

    def _check_ranges(self) -> None:
        kernel, start = self.simulation.closure, perf_counter()
        if not (kernel.uses_network and kernel.closure.ranges):
            return
        warned = self.extrapolation and self.extrapolation["far_outside"] > MOST
        self.extrapolation, finding = extrapolation(self.simulation, self.extrapolation)
        self.seconds += perf_counter() - start
        if finding and not self._closure.allow_extrapolation:
            raise RunError(
                f"{finding}. If the network expects other units, give `scales.length` and `scales.velocity` in the "
                "closure file. Otherwise check its `inputs` and `ranges`, or set closure.allow_extrapolation = true"
            )
        if finding and not warned:
            log.warning("%s", finding)

    def _last_audit(self) -> None:
        """A run that is resumed to a later end would not have had it, so its checkpoint leaves out one that passes."""
        before, kernel = {"worst_audit": self.worst_audit, "extrapolation": self.extrapolation}, self.simulation.closure
        self._audit()
        if self.simulation.closure is kernel:
            self._before_last_audit = before

    def _audit(self) -> None:
        self._check_ranges()
        self.wall_audit()
        simulation, start = self.simulation, perf_counter()
        if not simulation.closure.uses_surrogate:
            return
        error = audit(simulation)
        self.seconds += perf_counter() - start
        self.worst_audit = max(self.worst_audit or 0.0, min(error, LARGEST_ERROR))
        if error > self._closure.tolerance:
            report_failure(
                f"at step {simulation.steps} (t = {simulation.time:.6g}) the surrogate's result", error, self._closure
            )
            self.exact_from_step = simulation.steps
            simulation.use_closure(simulation.closure.closure, "exact")
            simulation.closure.update()
