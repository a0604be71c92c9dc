"""The velocity that a case prescribes on its walls and inflows, as a function of place and time."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from solver.case.case import Case
from solver.case.values import formula_in
from solver.grid.grid import AXES, Grid
from solver.physics.bodies.crossings import Contains
from solver.physics.inflow.turbulence import inflow_turbulence
from solver.physics.sources import TIME
from surrogate_net.arrays import Array
from surrogate_net.symbolic.evaluate import evaluate
from surrogate_net.symbolic.expr import ZERO, variables

Component = tuple[int, int, int]  # the axis and side of a face, and the component of its velocity

_TIMES_IN_A_RUN, _TIMES_IN_A_STEP, _TIMES_FOR_A_MEAN = 10_000, 9, 1000
_VALUES_AT_ONCE = 2**20
_CURVATURE = 0.003  # how far a value may leave the straight line across a step, over the largest prescribed speed
_LEAST_STEP = 1e-7  # of the run, with which a jump is passed


class PrescribedVelocity:
    """Values cover the whole of a face on every rank. They are zero where a body covers the face.

    They are the mean of a turbulent inflow, whose fluctuations are in `turbulence`.
    """

    def __init__(self, case: Case, grid: Grid, in_solid: Contains | None = None) -> None:
        self._case, self._grid, faces = case, grid.whole, case.boundaries
        self.formulas = {
            (axis, side, i): formula_in(faces.face(axis, side).velocity[i], "xyzt")
            for axis, side in faces.of_kind("wall", "inflow")
            for i in AXES
        }
        self.unsteady = [key for key, formula in self.formulas.items() if TIME in variables([formula])]
        self._places = {key: np.ix_(*self._grid.face_positions(*key)) for key in self.formulas}
        self._widths = {key: self._widths_crossed(*key) for key in self.formulas}
        self.turbulence = inflow_turbulence(case, self._grid, in_solid)
        self._from_files = {(*face, i): u for face, own in self.turbulence.items() for i, u in own.means.items()}
        self._covered: dict[Component, Array] = {}
        for key, places in self._places.items():
            if in_solid and self.formulas[key] is not ZERO:
                points = np.stack(np.broadcast_arrays(*places), axis=-1)
                if (covered := in_solid(points.reshape(-1, 3))).any():
                    self._covered[key] = covered.reshape(points.shape[:-1])

    def _widths_crossed(self, axis: int, side: int, component: int) -> Array:
        widths = self._grid.widths(component) * (math.inf if self._grid.is_flat(component) else 1)
        return self._grid.along(component, widths[[-side]] if component == axis else widths)

    def at(self, key: Component, times: Array | float) -> Array:
        """Indexed [time, x, y, z], with one entry along each axis on which the value does not depend."""
        if key in self._from_files:
            return self._from_files[key][None]
        arguments = [*self._places[key], np.reshape(np.float64(times), (-1, 1, 1, 1))]
        with np.errstate(all="ignore"):
            values = np.array(evaluate([self.formulas[key]], arguments.__getitem__)[0], ndmin=4)
        return np.where(self._covered[key], 0.0, values) if key in self._covered else values

    def rate(self, key: Component, time: float) -> Array:
        """∂/∂t just before `time`, or just after the start, to second order."""
        step = 1e-7 * max(time, self.duration) * (-1 if time else 1)
        now, near, far = self.at(key, time + step * np.arange(3))
        return (4 * (near - now) - (far - now)) / (2 * step)

    def _finite(self, key: Component, times: Array) -> Array:
        """What is not finite counts as 0 here. The run refuses it when it gets there."""
        return np.nan_to_num(self.at(key, times), posinf=0, neginf=0)

    def _batches(self, key: Component, times: Array) -> Iterator[Array]:
        """The times, a few at once, or only the first for a value that is steady."""
        count = max(_VALUES_AT_ONCE * self._grid.cells[key[0]] // self._grid.count, 1)
        return (
            (times[n : n + count] for n in range(0, len(times), count)) if key in self.unsteady else iter([times[:1]])
        )

    def _largest(self, key: Component, times: Array) -> Array:
        return np.max([np.abs(self._finite(key, batch)).max(axis=0) for batch in self._batches(key, times)], axis=0)

    def cfl_rate(self, time: float) -> float:
        """The largest Courant number of a unit step on the faces. It counts before the fluid has begun to move."""
        rates = (float(np.max(self._largest(key, np.array([time])) / self._widths[key])) for key in self.unsteady)
        return max([self._steady_cfl_rate, *rates])

    @cached_property
    def _steady_cfl_rate(self) -> float:
        steady = (key for key in self.formulas if key not in self.unsteady)
        return max((float(np.max(np.abs(self.at(key, 0.0)) / self._widths[key])) for key in steady), default=0.0)

    @cached_property
    def duration(self) -> float:
        """Of the run. If only a count of adaptive steps ends it, each is taken to cross a cell."""
        keys = self._case.time
        if keys.end:
            return keys.end
        speed = max((float(np.abs(self._finite(key, np.zeros(1))).max()) for key in self.formulas), default=0.0)
        return (keys.steps or 1) * (keys.dt or min(map(self._grid.spacing, self._grid.active_axes)) / (speed or 1))

    @cached_property
    def peak_speed(self) -> float:
        """The largest component on any face, in the whole run."""
        times = np.linspace(0, self.duration, _TIMES_FOR_A_MEAN + 1)
        return max((float(self._largest(key, times).max()) for key in self.formulas), default=0.0)

    def change(self, time: float, dt: float) -> float:
        """The most that any value differs at the end of a step from its start."""
        ends = np.array([time, time + dt])
        return max((float(np.ptp(self._finite(key, ends), axis=0).max()) for key in self.unsteady), default=0.0)

    def longest_step(self, time: float, dt: float, courant: float) -> float:
        """At most `dt`: a step in which the values are nearly linear in time, and keep within that Courant number."""
        dt = min(dt, self.duration)
        while dt > _LEAST_STEP * self.duration and not self._resolves(time, dt, courant):
            dt *= 0.7
        return dt

    def _resolves(self, time: float, dt: float, courant: float) -> bool:
        times = np.linspace(time, time + dt, max(math.ceil(_TIMES_IN_A_RUN * dt / self.duration), _TIMES_IN_A_STEP))
        for key in self.unsteady:
            first, last = self._finite(key, times[[0, -1]])
            for batch in self._batches(key, times):
                values, line = self._finite(key, batch), first + np.multiply.outer((batch - time) / dt, last - first)
                sizes = np.abs(values).max(axis=0)
                if np.abs(values - line).max() > _CURVATURE * max(self.peak_speed, sizes.max()):
                    return False
                if dt * np.max(sizes / self._widths[key]) > courant:
                    return False
        return True

    def _history(self, axis: int, side: int, areas: Array) -> Array:
        """A face's mean velocity over the `areas`, through the time that averages cover: [component, time]."""
        start = self.duration / 2 if self._case.statistics.start is None else self._case.statistics.start
        times = np.linspace(min(start, self.duration), self.duration, 2 * _TIMES_FOR_A_MEAN + 1)[1::2]
        found = np.zeros((3, len(times)))
        for i, key in enumerate((axis, side, i) for i in AXES):
            sums = [(self._finite(key, batch) * areas).sum(axis=(1, 2, 3)) for batch in self._batches(key, times)]
            found[i] = np.concatenate(sums) / areas.sum()
        return found

    def mean_velocity(self, axis: int, side: int) -> Array:
        """Over a face, and over the time that averages cover."""
        return self._history(axis, side, self._grid.face_areas(axis)).mean(axis=1)

    @cached_property
    def inflow_speed(self) -> float:
        """The mean speed where fluid enters, over the time that averages cover; the peak, if the flow reverses.

        An inflow that is still by then, such as a gust that has passed, counts with its largest value.
        """
        speeds, weights = [], []
        for axis, side in self._case.boundaries.of_kind("inflow"):
            largest = self._largest((axis, side, axis), np.linspace(0, self.duration, _TIMES_FOR_A_MEAN + 1))
            if not (areas := self._grid.face_areas(axis) * (largest > 1e-9 * self.peak_speed)).any():
                continue
            history = self._history(axis, side, areas)
            inwards, peak = (1 - 2 * side) * history[axis], float((largest * areas).sum() / areas.sum())
            if np.abs(history).max() < 1e-3 * peak:
                speeds.append(peak)
            elif inwards.min() < 0 < inwards.max():
                speeds.append(float(np.linalg.norm(history, axis=0).max()))
            else:
                speeds.append(float(np.linalg.norm(history.mean(axis=1))))
            weights.append(areas.sum())
        return float(np.average(speeds, weights=weights)) if speeds else 0.0
