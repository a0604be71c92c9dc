"""The state of a flow, and the step that advances it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from time import perf_counter
from typing import NamedTuple

import numpy as np
import psutil

from solver.closures.definition import Closure, load_closure
from solver.closures.kernel import EddyViscosity
from solver.flow import equations
from solver.flow.initial import initial_component
from solver.flow.momentum import ADVECTION_LIMIT, DIFFUSION_LIMIT, RK3_STAGES, Momentum
from solver.flow.pressure import Pressure
from solver.kernels import halo
from solver.kernels.grid import AXES, VELOCITY, Grid
from solver.kernels.stencil import VISCOSITY, Stencils, field
from solver.kernels.sweep import Reduction
from solver.kernels.team import Team
from solver.setup.case import Case
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.symbolic.expr import ZERO

_FIELDS = 11  # three sets of velocity, ν_t and the pressure
_OUTPUT_FIELDS = 6  # the copies that writing a snapshot makes


class Measures(NamedTuple):
    """Means over the box, and the largest rates in it."""

    kinetic_energy: float
    viscous_dissipation: float
    model_dissipation: float
    mean_eddy_viscosity: float
    crossing_rate: float
    diffusion_rate: float

    @property
    def stable_step(self) -> float:
        rate = self.crossing_rate / ADVECTION_LIMIT + self.diffusion_rate / DIFFUSION_LIMIT
        return 1 / rate if rate else math.inf


class Simulation:
    """A case's flow at its start. `closure` stands in for the one that the case names."""

    def __init__(self, case: Case, threads: int | None = None, closure: Closure | None = None) -> None:
        self.case, self.grid = case, Grid(case.grid.cells, case.grid.size, case.precision)
        needed, free = (_FIELDS + _OUTPUT_FIELDS) * self.grid.field_bytes, psutil.virtual_memory().available
        if needed > free:
            raise InputError(
                f"{case.name}: grid.cells = {list(case.grid.cells)} needs {needed / 1e9:,.1f} GB of memory, "
                f"and {free / 1e9:.1f} GB is free"
            )
        self.stencils, self.team = Stencils(self.grid, case.fluid.viscosity), Team(threads, self.grid.count)
        self.use_closure(closure or load_closure(case.closure.name), case.closure.mode)
        self.time, self.steps = 0.0, 0
        self.seconds: dict[str, float] = defaultdict(float)  # spent in each part of the step

        potential, self.eddy_viscosity, *storage = self.grid.zeros(_FIELDS)
        self.velocity = storage[:3]
        nu_t, s = ZERO if self.closure.is_absent else field("nu_t"), self.stencils
        self.momentum = Momentum(s, self.team, nu_t, storage[3:])
        self.pressure = Pressure(s, self.team, potential)
        means = [
            equations.kinetic_energy(),
            equations.dissipation(s, VISCOSITY),
            equations.dissipation(s, nu_t),
            nu_t,
        ]
        maxima = [equations.crossing_rate(s), equations.diffusion_rate(s, VISCOSITY + nu_t)]
        self._measures = Reduction("measures", s, self.team, [*VELOCITY, "nu_t"], means, maxima)
        self.set_velocity(initial_component(case, self.grid, axis) for axis in AXES)
        # Each kernel compiles on its first call, which must not fall in a timed step.
        self.momentum.acceleration(self.velocity, self.eddy_viscosity)

    def use_closure(self, closure: Closure, mode: str) -> None:
        """Take effect from the next stage. A flow that was set up without eddy viscosity cannot gain one."""
        precision = self.case.closure.precision or self.case.precision
        self.closure = EddyViscosity(closure, mode, precision, self.stencils, self.team)

    def set_velocity(self, components: Iterable[Array]) -> None:
        """Take the divergence-free part of u, v and w, each indexed [x, y, z]."""
        for target, values in zip(self.velocity, components, strict=True):
            self.grid.view(target)[:] = values
            halo.fill(target, 0, self.grid.shape[0], self.grid.layout)
        self.pressure.project(self.velocity)
        self.closure.update(self.velocity, out=self.eddy_viscosity)

    def advance(self, dt: float) -> None:
        """One RK3 step. After each stage the velocity is divergence-free, and ν_t belongs to it."""
        self._clock = perf_counter()
        for stage in RK3_STAGES:
            self.momentum.predict(self.velocity, self.eddy_viscosity, stage, dt)
            self._lap("momentum")
            self.pressure.project(self.velocity)
            self._lap("pressure")
            self.closure.update(self.velocity, out=self.eddy_viscosity)
            self._lap("closure")
        self.time += dt
        self.steps += 1

    def _lap(self, part: str) -> None:
        start, self._clock = self._clock, perf_counter()
        self.seconds[part] += self._clock - start

    def measure(self) -> Measures:
        return Measures(*self._measures(*self.velocity, self.eddy_viscosity))

    @property
    def state(self) -> dict[str, Array]:
        """The stored fields, by the names that point functions use."""
        return dict(zip(VELOCITY, self.velocity, strict=True)) | {"nu_t": self.eddy_viscosity}

    def max_divergence(self) -> float:
        return float(np.abs(self.grid.view(self.pressure.divergence(self.velocity))).max())

    def fields(self) -> dict[str, Array]:
        """Copies of u, v, w, p and ν_t, indexed [x, y, z]. The pressure is that of this instant, with mean 0."""
        fields = {name: self.grid.view(values).copy("K") for name, values in self.state.items()}
        pressure = self.grid.view(self.pressure.solve(self.momentum.acceleration(self.velocity, self.eddy_viscosity)))
        return fields | {"p": pressure - pressure.mean(dtype=np.float64).astype(pressure.dtype)}
