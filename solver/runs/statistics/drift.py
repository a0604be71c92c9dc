"""The sampling error of a bulk velocity that no force holds, which its own history does not show.

Such a velocity keeps what the seed's noise gave it: for ever or, between walls, as a random walk that is often slower
than the run.
"""

import math

from solver.grid.grid import VELOCITY
from solver.runs.simulation import Simulation


def bulk_drift(simulation: Simulation, axis: int, bulk: float) -> float:
    """The scatter between seeds of `bulk`, the mean over time and volume of the velocity along `axis`."""
    case, start, faces = simulation.case, simulation.case.initial, simulation.case.boundaries
    dragged = any(faces.face(*face).velocity[axis] != "0" for face in faces.of_kind("wall", "inflow"))
    if axis in simulation.grid.bounded or axis in simulation.forcing.axes or dragged:
        return 0.0
    # If nothing in the case gives the flow a mean along the axis, then all that it has is chance.
    chance = abs(bulk) if start.run or getattr(start, VELOCITY[axis]) == "0" else 0.0
    if faces.of_kind("wall", "inflow") or case.bodies:
        return chance
    # Momentum is conserved, so only the noise can make seeds differ.
    if start.run or not start.noise:
        return 0.0
    if start.noise_scale or isinstance(start.noise, str):
        return chance
    return start.noise / math.sqrt(simulation.grid.whole.count)
