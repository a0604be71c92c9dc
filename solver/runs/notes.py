"""The notes of a run's summary: plain sentences on what a reader of its results should know."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray

from solver.case.fingerprints import NUMERICS_VERSION
from solver.physics.forcing import fluid_fraction
from solver.physics.scalars import LEAST_STEEPNESS
from solver.runs.simulation import Simulation
from solver.runs.statistics.monitors import stream_axis
from surrogate_net.arrays import Array

_RESOLVED_Y_PLUS, _LOG_Y_PLUS = 3, 30


def _statistics_not_taken(simulation: Simulation, statistics: xarray.Dataset | None) -> list[str]:
    keys, found = simulation.case.statistics, []
    ended, remedy = f"The run ended at t = {simulation.time:.6g}", "Resume it to a later end to get them."
    if keys.start is not None and (statistics is None or not statistics.attrs["samples"]):
        if simulation.time < keys.start:
            cause = f"before statistics.start = {keys.start:g}"
        else:
            cause = f"before its first sample (statistics.start = {keys.start:g}, statistics.every = {keys.every})"
        found.append(f"{ended}, {cause}, so it has no averages. {remedy}")
    if missed := [f"{station.time:g}" for station in keys.stations if station.time > simulation.time]:
        found.append(f"{ended}, so it has no spectra for the stations at t = {', '.join(missed)}. {remedy}")
    return found


def _unsuited_walls(walls: Mapping[str, Mapping[str, float]]) -> list[str]:
    coarse = {name: wall["first_cell_y_plus"] for name, wall in walls.items() if "model_y_plus" not in wall}
    coarse = {name: y_plus for name, y_plus in coarse.items() if y_plus > _RESOLVED_Y_PLUS}
    low = {name: wall["model_y_plus"] for name, wall in walls.items() if wall.get("model_y_plus", 1e9) < _LOG_Y_PLUS}
    found = []
    if coarse:
        found.append(
            f"The first cell at {' and '.join(coarse)} has its centre at y⁺ = {max(coarse.values()):.3g}, too coarse "
            "to resolve the wall's stress. Refine it to y⁺ of about 1, or give a turbulent flow's wall `model = true`."
        )
    if low:
        found.append(
            f"The wall model at {' and '.join(low)} reads the velocity at y⁺ = {min(low.values()):.3g}, below the log "
            "layer. Raise `model_height`, or refine the first cell to y⁺ of about 1, where the wall needs no model."
        )
    return found


def _bulk_volume(simulation: Simulation) -> list[str]:
    keys = simulation.case.forcing
    if not (keys.bulk_velocity and simulation.case.bodies) or keys.bulk_over:
        return []
    fraction = fluid_fraction(simulation.grid, simulation.bodies, stream_axis(simulation))
    return [
        f"forcing.bulk_velocity is the mean over the whole box, bodies included. The fluid's own mean is "
        f'{1 / fraction:.4g} times that; set forcing.bulk_over = "fluid" to hold that one, or "box" to confirm.'
    ]


def _diffuse_scalars(simulation: Simulation) -> list[str]:
    if not (simulation.case.time.dt and simulation.scalars.steepness < 0.9 * LEAST_STEEPNESS):
        return []
    return [
        "time.dt is so long that the scalars are advected only to first order, and may leave their bounds. Lower it "
        f"to {0.8 / simulation.measure().scalar_rate:.3g}, or leave it out for an adaptive step."
    ]


def run_notes(
    simulation: Simulation, summary: Mapping[str, Any], series: Mapping[str, Array], statistics: xarray.Dataset | None
) -> list[str]:
    """For a run that has finished. Every rank calls it."""
    notes = _statistics_not_taken(simulation, statistics)
    notes += _unsuited_walls(summary["walls"]) + _bulk_volume(simulation) + _diffuse_scalars(simulation)
    if others := [str(version) for version in summary["numerics_versions"] if version != NUMERICS_VERSION]:
        notes.append(
            f"The run was resumed with version {NUMERICS_VERSION} of the numerics after steps with version "
            f"{' and '.join(others)}, so it may differ from an unbroken run."
        )
    if partial := [name for name, values in series.items() if np.isnan(values).any()]:
        notes.append(f"The series has {', '.join(partial)} for only a part of the run, and nan in the other rows.")
    return notes
