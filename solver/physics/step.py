"""The state of a flow, and the step that advances it. docs/numerics.md derives the scheme."""

import math
from collections.abc import Iterable
from functools import cache, partial

import numpy as np

from solver.case.case import Case
from solver.grid.backend import Backend
from solver.grid.fields import Field
from solver.grid.grid import AXES, VELOCITY, Grid
from solver.grid.stencil import Setting, field
from solver.physics.bodies.immersed import Bodies
from solver.physics.boundaries import Boundaries
from solver.physics.closures.context import ClosureContext
from solver.physics.closures.definition import Closure
from solver.physics.closures.model import ClosureModel
from solver.physics.fields import CARRIED, INVERSE_APERTURES, PREDICTED, RATES, UNCOVERED
from solver.physics.forcing import Forcing
from solver.physics.measures import Measures, measuring, parted
from solver.physics.momentum import ADVECTION_LIMIT, RK3_STAGES, Momentum, Stage, Terms
from solver.physics.prescribed import PrescribedVelocity
from solver.physics.pressure import Pressure
from solver.physics.scalars import EULER_STEPS, Scalars, scalar_fields
from solver.physics.source_limits import SourceLimits
from solver.physics.sources import Sources
from solver.physics.transport import EddyDiffusivity
from solver.physics.wall_transfer import WallTransfer
from solver.physics.walls import Walls
from surrogate_net.arrays import Array
from surrogate_net.symbolic.expr import ZERO, Expr, call, variable

_PROJECTIONS_AROUND_BODIES = 10  # at the start, since each puts a little flow back into them


def implicit_axis(case: Case, grid: Grid) -> int | None:
    """The one across which diffusion is Crank–Nicolson: the planes' axis, if it is stretched and has a wall."""
    if any(body.model for body in case.bodies):  # the solve knows nothing of cut cells
        return None
    axis = grid.order[0]
    return axis if case.time.implicit_diffusion and axis in grid.walled and axis in grid.stretched else None


def needed_fields(case: Case, grid: Grid, closure: Closure) -> list[str]:
    names = ["phi", "nu_t", *VELOCITY, *PREDICTED, *RATES, *closure.fields(case.closure.update), *scalar_fields(case)]
    if case.bodies or implicit_axis(case, grid) is not None:
        names.append("p")
    if any(body.model for body in case.bodies):
        names += [*INVERSE_APERTURES, *CARRIED]
    if case.bodies and (case.forcing.force or any(any(keys.buoyancy) for keys in case.scalars.values())):
        names += UNCOVERED
    return names


class Flow:
    def __init__(self, case: Case, backend: Backend, closure: Closure) -> None:
        self.case, self.backend, self.grid, self.stencils = case, backend, backend.grid, backend.stencils
        self.time, self.steps = 0.0, 0
        self.state = backend.fields  # by the names that expressions use
        self.state.allocate(needed_fields(case, self.grid, closure))
        self.velocity, self.eddy_viscosity = self.state.each(VELOCITY), self.state["nu_t"]

        self.bodies = Bodies(case, backend)
        self.boundaries = Boundaries(case, self.velocity, PrescribedVelocity(case, self.grid, self.bodies.contains))
        self.walls = Walls(case, backend, self.bodies)
        self.forcing = Forcing(case.forcing, backend, self.bodies)
        self.context = ClosureContext(case, backend, self.bodies, self.boundaries.prescribed)
        self.use_closure(closure, case.closure.mode)
        self.nu_t = ZERO if self.closure.is_absent else field("nu_t")
        self.sources, implicit = Sources(case, self.stencils), implicit_axis(case, self.grid)
        self.scalars = Scalars(case, backend, self.sources, self.bodies, self._eddy_diffusivity(), implicit)
        self._wall_transfers = [
            WallTransfer(scalar, self.walls, case.fluid.viscosity) for scalar in self.scalars if scalar.modelled
        ]
        self.limits = None
        if self.scalars or case.forcing.force:
            self.limits = SourceLimits(self.stencils, self.sources, self.scalars, self.boundaries.prescribed.duration)
        has_cut_cells = self.bodies.apertures is not None
        terms = Terms(self.nu_t, self.forcing, implicit, "p" in self.state, list(map(self._force, AXES)), has_cut_cells)
        self.momentum, self.pressure = Momentum(backend, terms), Pressure(backend, self.forcing)
        self._measuring = cache(
            partial(measuring, backend, terms, *(self.limits.expressions if self.limits else ([], [])))
        )

    def _force(self, i: int) -> Expr:
        """It acts on the fluid alone, or it would count among the forces on a body."""
        force = self.sources.force(i, self.scalars.in_force)
        if force is ZERO or not self.case.bodies:
            return force
        is_cut = self.bodies.apertures is not None and self.grid.view(self.state[INVERSE_APERTURES[i]]) > 1
        self.state[UNCOVERED[i]].put(~self.bodies.solid(i) | is_cut)
        return force * field(UNCOVERED[i])

    def _eddy_diffusivity(self) -> EddyDiffusivity:
        formulas = self.closure.closure.formulas
        if formulas.diffusivity is not None:
            return EddyDiffusivity(field("kappa_t"))
        values = call("max_or_first", self.nu_t, ZERO) if formulas.backscatter else self.nu_t
        return EddyDiffusivity(values, 1 / variable(Setting("prandtl", formulas.prandtl)))

    def advance(self, dt: float) -> Measures:
        """One RK3 step."""
        for stage in RK3_STAGES:
            self.take_stage(stage, dt)
        return self.measure()

    def take_stage(self, stage: Stage, dt: float) -> None:
        """Afterwards the velocity is divergence-free, and the closure's fields belong to it."""
        span, time = stage.fraction * dt, self.time
        self.boundaries.advance(self.time + stage.end * dt, span)
        if self.limits and stage.is_first:
            self.scalars.steepness = self.limits.steepness(dt)
        if self.scalars and not stage.is_last:
            self.scalars.take(EULER_STEPS[RK3_STAGES.index(stage)], time, dt)
        self.momentum.predict(stage, dt, self.closure.has_stress, **self._for_force(stage.start, dt))
        self.bodies.hold(span, dt, restart=stage.is_first, force=self.forcing.force)
        self.pressure.project(span)
        if stage.is_last:
            self.time, self.steps = self.time + dt, self.steps + 1
            self.update_slow_models()
            self.closure.update()
            if self.scalars:
                self.scalars.take(EULER_STEPS[-1], time, dt)
        else:
            self.closure.update_within_step()

    def _for_force(self, start: float | None = None, dt: float = 0.0) -> dict[str, Field | float]:
        """What a force takes for the stage that starts at that share of a step, or else between steps."""
        if not self.sources.has_force:
            return {}
        return self.scalars.for_force(start) | self.sources.at(self.time + (start or 0) * dt)

    def update_slow_models(self) -> None:
        """The wall model and the dynamic coefficient change slowly enough to be worked out once a step."""
        self.walls.model()
        for transfer in self._wall_transfers:
            transfer.update(self.time)
        self.context.move_walls(self.time)
        self.closure.prepare()

    def use_closure(self, closure: Closure, mode: str) -> None:
        """Take effect from the next stage. A flow that was set up without eddy viscosity cannot gain one."""
        self.closure = ClosureModel(closure, mode, self.case.closure.precision or self.case.precision, self.context)

    def measure(self) -> Measures:
        reduction, prescribed = self._measuring(self.closure.has_stress), self.boundaries.prescribed
        reduction.start(**self.sources.at(self.time))
        measures, more = parted(reduction.results(), len(self.scalars), self.limits.maxima if self.limits else 0)
        self.forcing.speed = math.sqrt(2 * measures.kinetic_energy)
        cfl_rate = max(measures.advective_cfl_rate, prescribed.cfl_rate(self.time))
        measures = measures._replace(advective_cfl_rate=cfl_rate, driving_rate=self.forcing.rate)
        if self.limits:
            measures = self.limits.added_to(measures, more)
            if not self.case.time.dt:
                measures = self.limits.following(measures, self.time)
        if prescribed.unsteady and not self.case.time.dt and measures.stable_step > 0:
            step = prescribed.longest_step(self.time, measures.stable_step, ADVECTION_LIMIT)
            return measures._replace(driving_rate=1 / step)
        return measures

    def set_velocity(self, components: Iterable[Array]) -> None:
        """Take the part of u, v and w, each indexed [x, y, z], that is divergence-free and fits the boundaries."""
        for target, values in zip(self.velocity, components, strict=True):
            target.put(values)
        self.boundaries.start()
        self.restart_pressure()

    def set_scalars(self, values: Iterable[Array]) -> None:
        """In the order of their names, each indexed [x, y, z]."""
        for scalar, cells in zip(self.scalars, values, strict=True):
            scalar.put(cells, self.time)

    def restart_pressure(self) -> None:
        """Project the velocity, and forget the pressure that is carried from stage to stage."""
        for _ in range(_PROJECTIONS_AROUND_BODIES if self.case.bodies else 1):
            self.bodies.hold(0.0)
            self.pressure.project(0.0)
        self.update_slow_models()
        self.closure.update()
        if "p" in self.state:
            start = 0 if self.case.bodies else np.asarray(self._solved_pressure())
            with self.state["p"].editing() as pressure:
                pressure[:] = start

    def adopt(self, lower: list[Array], centres: list[Array], time: float) -> None:
        """Take a stored velocity as it is: on each cell's lower faces, and at the centres, which give the outflows."""
        for target, values in zip(self.velocity, lower, strict=True):
            target.put(values)
        self.time = time
        self.boundaries.adopt(lower, centres, time)
        self.update_slow_models()
        self.closure.update()

    def acceleration(self) -> list[Field]:
        """∂u/∂t without the pressure gradient, in fields that the next step overwrites."""
        halos = self.boundaries.accelerations(self.time)
        return self.momentum.acceleration(halos, self.closure.has_stress, **self._for_force())

    def _solved_pressure(self) -> Field:
        return self.pressure.solve(self.acceleration())

    def current_pressure(self) -> Field:
        """Up to a constant, in a field that the next step overwrites: the last stage's if that is kept."""
        if "p" not in self.state or (self.boundaries.prescribed.unsteady and not self.case.bodies):
            return self._solved_pressure()
        return self.state["p"]
