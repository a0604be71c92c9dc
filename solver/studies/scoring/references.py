"""The kinetic energy of a fine run, filtered to coarse grids: the reference for closures on those grids."""

from collections.abc import Sequence

import numpy as np
from scipy.interpolate import CubicSpline

from solver.case.case import Case
from solver.runs.march import March
from solver.runs.simulation import Simulation
from solver.studies.filtering import filter_velocity
from solver.studies.scoring.resources import Resources
from surrogate_net.arrays import Array

INTERVALS = 40


def at_intervals(time: Array, energy: Array) -> Array:
    """The energy, interpolated to equally spaced times from the start to the end."""
    return CubicSpline(time, energy)(np.linspace(0, time[-1], INTERVALS + 1))


def filtered_energy(case: Case, grids: Sequence[Case], resources: Resources) -> list[dict[str, list[float]]]:
    """For each coarse case, the energy of `case` at the intervals: as it is, and filtered to that grid."""
    with resources.bars.working("Setting up and compiling"):
        fine, coarse = (
            Simulation(case, resources.threads, device=resources.device),
            [Simulation(grid, 1) for grid in grids],
        )
    march, rows, taken = March(fine), [], -1
    for row in resources.bars.follow(f"Reference for {case.name}", march):
        if (due := int(march.fraction_done * INTERVALS)) > taken:
            filter_velocity(fine, coarse)
            rows.append([row["time"], row["kinetic_energy"], *(target.measure().kinetic_energy for target in coarse)])
            taken = due
    time, *energies = np.transpose(rows)
    whole, *filtered = (at_intervals(time, energy).tolist() for energy in energies)
    return [{"whole": whole, "filtered": energy} for energy in filtered]
