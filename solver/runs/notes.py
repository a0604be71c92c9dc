"""The notes of a run's summary: plain sentences on what a reader of its results should know."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray

from solver.flow.simulation import Simulation
from solver.setup.fingerprints import NUMERICS_VERSION
from surrogate_net.arrays import Array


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


def run_notes(
    simulation: Simulation, summary: Mapping[str, Any], series: Mapping[str, Array], statistics: xarray.Dataset | None
) -> list[str]:
    """For a run that has finished. Every rank calls it."""
    notes = _statistics_not_taken(simulation, statistics)
    if others := [str(version) for version in summary["numerics_versions"] if version != NUMERICS_VERSION]:
        notes.append(
            f"The run was resumed with version {NUMERICS_VERSION} of the numerics after steps with version "
            f"{' and '.join(others)}, so it may differ from an unbroken run."
        )
    if partial := [name for name, values in series.items() if np.isnan(values).any()]:
        notes.append(f"The series has {', '.join(partial)} for only a part of the run, and nan in the other rows.")
    return notes
