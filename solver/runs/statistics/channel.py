"""A plane channel's friction and its profiles in wall units. Velocities are relative to each wall."""

import math

import numpy as np
import xarray

from solver.case.case import Case
from solver.grid.grid import AXES, AXIS_NAMES, VELOCITY
from solver.grid.meshing import grid_of
from solver.physics.prescribed import PrescribedVelocity
from solver.physics.walls import channel_axis, depth
from solver.runs.simulation import Simulation
from solver.runs.statistics.sampling import Estimate
from surrogate_net.arrays import Array


def _has_profiles(statistics: xarray.Dataset | None, normal: int) -> bool:
    return statistics is not None and "u" in statistics and statistics["u"].dims == (AXIS_NAMES[normal],)


def _wall_velocities(case: Case) -> dict[int, Array]:
    """The mean of each wall, by its side."""
    prescribed = PrescribedVelocity(case, grid_of(case))
    return {side: prescribed.mean_velocity(axis, side) for axis, side in case.boundaries.of_kind("wall")}


def wall_units(case: Case, statistics: xarray.Dataset, re_tau: float, re_tau_error: float = 0) -> dict[str, Array]:
    """A channel's profiles from the wall to its depth, averaged over the walls. u is along the mean flow, and v across.

    NAME_error is a profile's sampling error, where the run was long enough. The halves do not count as independent.
    """
    normal = channel_axis(case)
    assert normal is not None
    walls, places = _wall_velocities(case), statistics[AXIS_NAMES[normal]].to_numpy() - case.grid.origin[normal]
    distances = [places, case.grid.size[normal] - places]
    deepest, first = depth(case, normal, min(walls)), np.sort(distances[min(walls)])
    heights, u_tau = first[first <= deepest], re_tau * case.fluid.viscosity / deepest

    def profiles(name: str) -> Array:
        """A row for each wall."""
        values = statistics[name].to_numpy()
        return np.array(
            [np.interp(heights, distances[side][:: 1 - 2 * side], values[:: 1 - 2 * side]) for side in walls]
        )

    slips = {i: profiles(VELOCITY[i]) - [[wall[i]] for wall in walls.values()] for i in AXES if i != normal}
    stream = max(slips, key=lambda i: float(np.abs(slips[i]).sum()))
    u, v, w = (VELOCITY[i] for i in (stream, normal, 3 - stream - normal))
    downstream = np.sign(slips[stream].sum(axis=1, keepdims=True))
    shear, shear_signs = "".join(sorted(u + v)), downstream * [[1 - 2 * side] for side in walls]

    found = {"y_plus": heights * re_tau / deepest, "u_plus": (downstream * slips[stream]).mean(axis=0) / u_tau}
    for ours, own in zip("uvw", (u, v, w), strict=True):
        found[f"{ours}_rms_plus"] = np.sqrt(np.abs(profiles(own + own).mean(axis=0))) / u_tau
    for part in ("", "_model"):
        found[f"uv{part}_plus"] = (shear_signs * profiles(shear + part)).mean(axis=0) / u_tau**2
    if "u_error" in statistics:
        errors = {"u_plus": profiles(f"{u}_error") / u_tau, "uv_plus": profiles(f"{shear}_error") / u_tau**2}
        for ours, letter in zip(("u_rms_plus", "v_rms_plus", "w_rms_plus"), (u, v, w), strict=True):
            errors[ours] = profiles(f"{letter * 2}_error") / np.maximum(2 * found[ours] * u_tau**2, 1e-300)
        for name, error in errors.items():
            of_u_tau = (1 + (name == "uv_plus")) * found[name] * re_tau_error / re_tau
            found[f"{name}_error"] = np.hypot(error.mean(axis=0), of_u_tau)
    return found


def _bulk_velocity(simulation: Simulation, statistics: xarray.Dataset | None) -> Array:
    """From the mean profiles, or else at the end."""
    grid, normal = simulation.grid, channel_axis(simulation.case)
    if normal is not None and statistics is not None and _has_profiles(statistics, normal):
        return np.array([grid.whole.mean(grid.along(normal, statistics[u].to_numpy())).item() for u in VELOCITY])
    return np.array([grid.mean(grid.view(u)).item() for u in simulation.velocity])


def channel_figures(simulation: Simulation, shear: Estimate, statistics: xarray.Dataset | None) -> dict[str, Estimate]:
    """`shear` is the mean stress on the walls."""
    case, normal = simulation.case, channel_axis(simulation.case)
    if normal is None or not case.fluid.viscosity or shear.value <= 0:
        return {}
    walls, relative = _wall_velocities(case), (shear.error or 0) / shear.value
    is_driven = simulation.forcing.axes or case.forcing.force or np.any(list(walls.values()))
    if not is_driven and any(keys.buoyancy[normal] for keys in case.scalars.values()):
        return {}  # a convecting layer has no mean flow, and what stress it has is chance
    re_tau = math.sqrt(shear.value) * depth(case, normal, min(walls)) / case.fluid.viscosity
    found = {"re_tau": Estimate(re_tau, re_tau * relative / 2)}
    bulk = _bulk_velocity(simulation, statistics)
    if speed := float(np.mean([np.linalg.norm(bulk - wall) for wall in walls.values()])):
        found["friction_coefficient"] = Estimate(2 * shear.value / speed**2, 2 * shear.value * relative / speed**2)
    if statistics is not None and _has_profiles(statistics, normal):
        profiles = wall_units(case, statistics, re_tau, re_tau * relative / 2)
        peak, errors = profiles["u_rms_plus"].argmax(), profiles.get("u_rms_plus_error")
        error = None if errors is None else float(errors[peak])
        found["peak_u_rms_plus"] = Estimate(float(profiles["u_rms_plus"][peak]), error)
    return found
