"""Where a run went wrong, and the likely reason."""

import numpy as np

from solver.errors import RunError
from solver.grid.grid import AXES, VELOCITY, Grid
from solver.physics.measures import Measures
from solver.physics.scalars import Scalar
from solver.runs.simulation import Simulation
from surrogate_net.arrays import Array

_RUNAWAY = 100


def _is_fed(scalar: Scalar) -> bool:
    """Without a source or a flux, only a flow that has blown up can take it out of its bounds."""
    return scalar.keys.source != "0" or any(one.flux not in (None, "0") for one in scalar.conditions.values())


def _largest(grid: Grid, values: Array) -> tuple[float, list[int]]:
    """The first NaN, or else the value of the largest size, and its cell in the whole grid."""
    cell = np.unravel_index(np.argmax(np.abs(values)), values.shape)
    found = grid.ranks.each((values[cell], [int(n + own.start) for n, own in zip(cell, grid.window, strict=True)]))
    return found[int(np.argmax([abs(value) for value, _ in found]))]


def blow_up(simulation: Simulation, step: int, last: Measures | None) -> RunError:
    """`last` holds the measures from before the step that went wrong, if there was one."""
    grid, time = simulation.grid, simulation.case.time
    scalars = {one.name: _largest(grid, grid.view(one.field)) for one in simulation.scalars if _is_fed(one)}
    # A reaction that runs away shortens the step until the run stops, long before it overflows.
    runs_away = last and last.driving_rate > _RUNAWAY * last.advective_cfl_rate + last.scalar_rate
    largest = {
        name: _largest(grid, grid.view(simulation.state[name])) for name in (*VELOCITY, *simulation.closure.results)
    }
    closure = f"the closure {simulation.closure.closure.name!r}"
    fastest = VELOCITY[np.argmax([abs(largest[name][0]) for name in VELOCITY])]
    what, cell = f"|{fastest}| is {abs(largest[fastest][0]):.3g}", largest[fastest][1]

    if time.dt and last and time.dt > last.stability_limit:
        cause = f"time.dt = {time.dt:g} is past the stable step; lower it, or leave it out for an adaptive step"
    elif broken := [name for name in simulation.closure.results if not np.isfinite(largest[name][0])]:
        what, cell = f"{broken[0]} is {largest[broken[0]][0]}", largest[broken[0]][1]
        cause = f"{closure} divides by zero, overflows, or takes the root or log of a negative number"
    elif broken := [name for name, (value, _) in scalars.items() if runs_away or not np.isfinite(value)]:
        what, cell = f"{broken[0]} is {scalars[broken[0]][0]:.3g}", scalars[broken[0]][1]
        cause = f"scalars.{broken[0]} has a source or a flux that is not finite there, or makes it grow without end"
    elif simulation.case.forcing.force and not (last and last.model_dissipation < 0):
        cause = "forcing.force is not finite there, or speeds the flow up without end, or time.safety is too high"
    elif last and last.model_dissipation < 0:
        cause = f"{closure} feeds energy into the flow; add an eddy viscosity, or raise it"
    else:
        cause = "the flow changed faster than the step could follow; lower time.safety or time.dt"
    place = ", ".join(f"{grid.whole.centres(axis)[cell[axis]]:.4g}" for axis in AXES)
    return RunError(
        f"the run blew up at step {step} (t = {simulation.time:.6g}): {what} in cell "
        f"{cell}, at (x, y, z) = ({place}). Likely cause: {cause}."
    )
