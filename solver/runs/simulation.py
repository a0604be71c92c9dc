"""The state of a flow, and the step that advances it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial

import numpy as np

from solver.backends.cpu.thread_pool import ThreadPool
from solver.backends.mpi.splitting import block_of
from solver.case.case import Case
from solver.grid.backend import Device, open_device
from solver.grid.grid import AXES, VELOCITY
from solver.grid.meshing import grid_of
from solver.grid.parts import Part
from solver.grid.ranks import ALONE, Ranks
from solver.grid.stencil import Stencils, field
from solver.physics.bodies.immersed import Bodies
from solver.physics.boundaries import Boundaries
from solver.physics.closures.context import ClosureContext
from solver.physics.closures.definition import Closure, load_closure
from solver.physics.closures.model import ClosureKernel
from solver.physics.forcing import Forcing
from solver.physics.homogeneity import with_axes
from solver.physics.initial import initial_velocity
from solver.physics.measures import Measures, measuring
from solver.physics.momentum import ADVECTION_LIMIT, RK3_STAGES, Momentum, Terms
from solver.physics.prescribed import PrescribedVelocity
from solver.physics.pressure import Pressure
from solver.physics.walls import Walls
from solver.runs.memory import FIELDS, require_memory
from surrogate_net.arrays import Array
from surrogate_net.files import reading
from surrogate_net.symbolic.expr import ZERO


class Simulation:
    """A case's flow at its start, or in a `saved` one. `closure` stands in for the one that the case names.

    On the `device` "cuda" the stored fields stay on the GPU. `grid.view` and all the methods give NumPy arrays.
    On several `ranks`, the grid and the fields are those of this one's block, and all must make the same calls.
    """

    def __init__(
        self,
        case: Case,
        threads: int | None = None,
        closure: Closure | None = None,
        saved: Mapping[str, Array] | None = None,
        device: str | Device = "cpu",
        ranks: Ranks = ALONE,
    ) -> None:
        self.device, self.ranks = open_device(device), ranks
        self.case, closure = case, closure or load_closure(case.closure.name)
        with reading(case.name):  # all that can be refused comes before any compilation
            whole = grid_of(case, self.device)
            self.case = case = with_axes(case)
            thin = (slow := whole.order[0]) in whole.walled and slow in whole.stretched
            implicit = slow if thin and case.time.implicit_diffusion else None
            self.grid = grid = block_of(whole, ranks, implicit is not None)
            require_memory(case, grid, closure)
            self.boundaries = Boundaries(case, grid)
            halos = self.boundaries.velocity
            self.bodies = self.device.build(Bodies, case, grid, halos)
            self.boundaries.prescribe(PrescribedVelocity(case, grid, self.bodies.contains))
            self.walls = Walls(case, grid, halos, self.boundaries.eddy_viscosity, self.bodies.contains)
            start = [np.zeros(1)] * 3 if saved else initial_velocity(case, grid)
        self.stencils = s = Stencils(grid, case.fluid.viscosity)
        self.pool = ThreadPool(1 if self.device.gpu else threads, grid.count, grid.batch, ranks.on_cores)
        self.context = ClosureContext(case, s, self.pool, self.boundaries, self.bodies)
        self.use_closure(closure, case.closure.mode)
        self.time, self.steps = 0.0, 0

        potential, self.eddy_viscosity, *storage = grid.zeros(FIELDS)
        self.velocity = storage[:3]
        self.forcing = Forcing(case.forcing, s, self.pool, self.bodies)
        total = grid.zeros(1)[0] if implicit is not None or case.bodies else None
        self.nu_t = ZERO if self.closure.is_absent else field("nu_t")
        terms = Terms(self.nu_t, self.forcing, implicit, total)
        self.momentum = Momentum(s, self.pool, terms, halos, storage[3:])
        self.pressure = Pressure(s, self.pool, halos, potential, total, self.forcing.held)
        self._measuring = cache(partial(measuring, s, self.pool, terms))

        self.set_velocity(start.pop(0) for _ in VELOCITY)  # each is let go before more memory is touched
        if saved:
            self._resume(saved)
        # Each kernel compiles on its first call, which must not fall in a timed step.
        self.momentum.warm_up(self.acceleration())
        self.measure()
        self.closure.counts.fill(0)

    def use_closure(self, closure: Closure, mode: str) -> None:
        """Take effect from the next stage. A flow that was set up without eddy viscosity cannot gain one."""
        precision = self.case.closure.precision or self.case.precision
        self.closure = ClosureKernel(closure, mode, precision, self.context)

    def update_closure(self) -> None:
        self.closure.update(self.velocity, out=self.eddy_viscosity)

    @property
    def modelled(self) -> list[Array]:
        """ν_t, and then the six components of the closure's stress if it gives one."""
        return [self.eddy_viscosity, *self.closure.stress.values()]

    def set_velocity(self, components: Iterable[Array]) -> None:
        """Take the part of u, v and w, each indexed [x, y, z], that is divergence-free and fits the boundaries."""
        for target, values in zip(self.velocity, components, strict=True):
            self.grid.put(target, values)
        self.boundaries.start(self.velocity)
        for target, halo in zip(self.velocity, self.boundaries.velocity, strict=True):
            halo.fill(target)
        self.restart_pressure()

    def restart_pressure(self) -> None:
        """Project the velocity, and forget the pressure that is carried from stage to stage."""
        for _ in range(10 if self.case.bodies else 1):  # a projection puts a little flow back into the bodies
            self.bodies.hold(self.velocity, 0.0)
            self.pressure.project(self.velocity, 0.0, self.forcing.adjusting(self.velocity, 0.0))
        self._settle()
        self.update_closure()
        if (total := self.pressure.total) is not None:
            total[:] = 0 if self.case.bodies else self._solved_pressure()

    def adopt(self, lower: list[Array], centres: list[Array], time: float) -> None:
        """Take a stored velocity as it is: on each cell's lower faces, and at the centres, which give the outflows."""
        for target, values in zip(self.velocity, lower, strict=True):
            self.grid.put(target, values)
        self.time = time
        self.boundaries.adopt(lower, centres, time)
        for target, halo in zip(self.velocity, self.boundaries.velocity, strict=True):
            halo.fill(target)
        self._settle()
        self.update_closure()

    def _settle(self) -> None:
        """What changes slowly enough to be worked out once a step."""
        if self.boundaries.modelled:
            self.pool.finish()
            self.walls.model(self.velocity)
        self.closure.prepare(self.velocity)

    def advance(self, dt: float, after: Callable[[str], object] = lambda part: None) -> Measures:
        """One RK3 step. After each stage the velocity is divergence-free, and ν_t belongs to it.

        `after` is called with the name of each part of a stage, once that has been asked for.
        """
        self.bodies.clear_forces()
        with self.pool.chaining():
            for stage in RK3_STAGES:
                span = stage.fraction * dt
                if self.boundaries.change:
                    self.pool.finish()
                    self.boundaries.advance(self.velocity, self.time + stage.end * dt, span)
                self.momentum.predict(self.velocity, self.modelled, stage, dt)
                if self.case.bodies:
                    self.pool.finish()
                    self.bodies.hold(self.velocity, span, dt)
                after("momentum")
                self.pressure.project(self.velocity, span, self.forcing.adjusting(self.velocity, span))
                after("pressure")
                if stage.end == 1:
                    self._settle()
                self.update_closure()
                after("closure")
            self.time += dt
            self.steps += 1
            return self.measure()

    def measure(self) -> Measures:
        measures = Measures(*self._measuring(bool(self.closure.stress))(*self.velocity, *self.modelled))
        self.forcing.speed, prescribed = math.sqrt(2 * measures.kinetic_energy), self.boundaries.prescribed
        advective_cfl_rate = max(measures.advective_cfl_rate, prescribed.cfl_rate(np.array([self.time])))
        measures = measures._replace(advective_cfl_rate=advective_cfl_rate, driving_rate=self.forcing.rate)
        if prescribed.unsteady and not self.case.time.dt and measures.stable_step > 0:
            step = prescribed.longest_step(self.time, measures.stable_step, ADVECTION_LIMIT)
            return measures._replace(driving_rate=1 / step)
        return measures

    @property
    def state(self) -> dict[str, Array]:
        """The stored fields, by the names that point functions use."""
        fields = dict(zip(VELOCITY, self.velocity, strict=True)) | {"nu_t": self.eddy_viscosity}
        return fields | self.context.fields

    @property
    def _changing(self) -> dict[str, Array]:
        fields = {name: values for name, values in self.state.items() if name != "body_distance"}
        return fields | ({} if self.pressure.total is None else {"p": self.pressure.total})

    def parts(self) -> dict[str, Part]:
        """All that the coming steps depend on, in a form that fits any device and ranks. The next step changes it."""
        grid, numbers = self.grid, {"time": np.array([self.time]), "steps": np.array([self.steps])}
        parts = {name: Part.of(grid, values) for name, values in (numbers | self.forcing.state).items()}
        for name, values in self._changing.items():
            parts[name] = Part.of(grid, grid.padded(np.asarray(values)).transpose(grid.order), grid.order)
        for name, halo in self.boundaries.halos.items():
            for axis, side in halo.fixed:
                along = [None if other == axis else other for other in AXES]
                parts[f"{name}_face_{axis}_{side}"] = Part.of(grid, halo.get(axis, side), along, (axis, side))
        return parts

    def _resume(self, saved: Mapping[str, Array]) -> None:
        self.restore({name: part.taken_from(saved, name) for name, part in self.parts().items()})

    def copy_state(self) -> dict[str, Array]:
        return {name: part.values.copy() for name, part in self.parts().items()}

    def restore(self, state: Mapping[str, Array]) -> None:
        for name, target in self._changing.items():
            values = target if isinstance(target, np.ndarray) else target.copy()
            self.grid.padded(values).transpose(self.grid.order)[:] = state[name]
            target[:] = values
        for name, halo in self.boundaries.halos.items():
            for axis, side in halo.fixed:
                halo.set(axis, side, state[f"{name}_face_{axis}_{side}"])
        for name, values in self.forcing.state.items():
            values[:] = state[name]
        self.time, self.steps = state["time"].item(), state["steps"].item()
        self.bodies.clear_forces()

    def max_divergence(self) -> float:
        values = self.grid.view(self.pressure.divergence(self.velocity))
        return float(self.ranks.max(max(values.max(), -values.min())))

    def acceleration(self) -> list[Array]:
        """∂u/∂t without the pressure gradient, in fields that the next step overwrites."""
        halos = self.boundaries.accelerations(self.velocity, self.time)
        return self.momentum.acceleration(self.velocity, self.modelled, halos)

    def _solved_pressure(self) -> Array:
        return self.pressure.solve(self.acceleration())

    def current_pressure(self) -> Array:
        """Up to a constant, in a field that the next step overwrites: the last stage's if that is kept."""
        if self.pressure.total is None or (self.boundaries.prescribed.unsteady and not self.case.bodies):
            return self._solved_pressure()
        return self.pressure.total

    def borrow_fields(self) -> dict[str, Array]:
        """u, v, w, p, ν_t, any stress, and the velocity at the centres, in arrays that the next step changes.

        They are indexed [x, y, z]. The pressure has mean 0.
        """
        view, pressure = self.grid.view, self.grid.view(self.current_pressure())
        room = [np.empty_like(pressure) if self.device.gpu else view(spare) for spare in self.momentum.unused[:4]]
        fields = {name: view(self.state[name]) for name in (*VELOCITY, "nu_t", *self.closure.stress)}
        fields["p"] = np.subtract(pressure, self.grid.mean(pressure).astype(pressure.dtype), room[3])
        for i, name in enumerate(VELOCITY):
            fields[f"{name}_centre"] = np.add(fields[name], view(self.velocity[i], self.grid.step(i)), room[i])
            room[i] /= 2
        return fields

    def fields(self) -> dict[str, Array]:
        """Copies of u, v, w, p, ν_t and any stress."""
        return {name: values.copy("K") for name, values in self.borrow_fields().items() if "_centre" not in name}
