"""Where a run went wrong, and the likely reason."""

from __future__ import annotations

import numpy as np

from solver.errors import RunError
from solver.flow.measures import Measures
from solver.flow.simulation import Simulation
from solver.kernels.grid import AXES, VELOCITY


def blow_up(simulation: Simulation, step: int, last: Measures | None) -> RunError:
    """`last` holds the measures from before the step that went wrong, if there was one."""
    grid, time = simulation.grid, simulation.case.time
    modelled = {name: grid.view(simulation.state[name]) for name in simulation.closure.results}
    speeds = np.array([np.abs(grid.view(u)) for u in simulation.velocity])
    closure = f"the closure {simulation.closure.closure.name!r}"
    # argmax finds the first NaN, if there is one.
    component, *cell = np.unravel_index(np.argmax(speeds), speeds.shape)
    what = f"|{VELOCITY[component]}| is {speeds.max():.3g}"

    if time.dt and last and time.dt > last.stable_step:
        cause = f"time.dt = {time.dt:g} is past the stable step; lower it, or leave it out for an adaptive step"
    elif broken := [name for name, values in modelled.items() if not np.isfinite(values).all()]:
        cell = list(np.unravel_index(np.argmax(np.abs(modelled[broken[0]])), grid.cells))
        what = f"{broken[0]} is {modelled[broken[0]][tuple(cell)]}"
        cause = f"{closure} divides by zero, overflows, or takes the root or log of a negative number"
    elif last and last.model_dissipation < 0:
        cause = f"{closure} feeds energy into the flow; add an eddy viscosity, or raise it"
    else:
        cause = "the flow changed faster than the step could follow; lower time.safety or time.dt"
    place = ", ".join(f"{grid.centres(axis)[cell[axis]]:.4g}" for axis in AXES)
    return RunError(
        f"the run blew up at step {step} (t = {simulation.time:.6g}): {what} in cell "
        f"{[int(n) for n in cell]}, at (x, y, z) = ({place}). Likely cause: {cause}."
    )
