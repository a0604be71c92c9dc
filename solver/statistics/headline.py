"""The figures that sum a run up, each with its sampling error: one standard error, from eight batches of time."""

from __future__ import annotations

import math

import numpy as np
import xarray

from solver.flow.simulation import Simulation
from solver.kernels.grid import AXES, AXIS_NAMES, VELOCITY
from solver.setup.case import Case
from solver.statistics.monitors import reference_length, reference_speed
from solver.statistics.sampling import Estimate, time_mean
from surrogate_net.arrays import Array

_LEAST_STEPS = 16
_LEAST_PERIODS, _LEAST_LIFT = 3, 1e-3


def frequency(time: Array, values: Array) -> Estimate | None:
    """From the times at which the signal, filtered to a band around its strongest frequency, rises through zero."""
    even = np.linspace(time[0], time[-1], len(time))
    signal = np.interp(even, time, values)
    signal -= signal.mean()
    modes, frequencies = np.fft.rfft(signal, 4 * len(even)), np.fft.rfftfreq(4 * len(even), even[1] - even[0])
    peak = frequencies[max(int(np.abs(modes).argmax()), 1)]
    band = np.fft.irfft(modes * np.exp(-((frequencies / peak - 1) ** 2) / 0.5))[: len(even)]
    rises = np.flatnonzero((band[:-1] < 0) & (band[1:] >= 0))
    crossings = even[rises] + (even[1] - even[0]) * band[rises] / (band[rises] - band[rises + 1])
    periods = np.diff(crossings[(crossings > even[0] + 0.7 / peak) & (crossings < even[-1] - 0.7 / peak)])
    if len(periods) < _LEAST_PERIODS or signal.std() < _LEAST_LIFT:
        return None
    return Estimate(
        float(1 / periods.mean()), float(periods.std(ddof=1) / math.sqrt(len(periods)) / periods.mean() ** 2)
    )


def channel_axis(case: Case) -> int | None:
    """The axis across a plane channel: walls on both of its faces, the others periodic, and no bodies."""
    walls, periodic = case.boundaries.of_kind("wall"), case.boundaries.of_kind("periodic")
    return walls[0][0] if len(walls) == 2 and len(periodic) == 4 and not case.bodies else None


def wall_units(case: Case, statistics: xarray.Dataset, re_tau: float, re_tau_error: float = 0) -> dict[str, Array]:
    """A channel's profiles from wall to centre, with its halves averaged. u is along the mean flow, and v across.

    NAME_error is a profile's sampling error, where the run was long enough. The halves do not count as independent.
    """
    normal = channel_axis(case)
    assert normal is not None
    stream = max((i for i in AXES if i != normal), key=lambda i: float(np.abs(statistics[VELOCITY[i]]).sum()))
    u, v, w = (VELOCITY[i] for i in (stream, normal, 3 - stream - normal))
    half, places = case.grid.size[normal] / 2, statistics[AXIS_NAMES[normal]].to_numpy() - case.grid.origin[normal]
    heights, u_tau = places[places <= half], re_tau * case.fluid.viscosity / half

    def folded(name: str, sign: int = 1) -> Array:
        values = statistics[name].to_numpy()
        return (values[: len(heights)] + sign * np.interp(2 * half - heights, places, values)) / 2

    shear = "".join(sorted(u + v))
    found = {"y_plus": heights * re_tau / half, "u_plus": folded(u) / u_tau}
    found |= {
        f"{ours}_rms_plus": np.sqrt(np.abs(folded(own + own))) / u_tau
        for ours, own in zip("uvw", (u, v, w), strict=True)
    }
    found |= {f"uv{part}_plus": folded(shear + part, -1) / u_tau**2 for part in ("", "_model")}
    if "u_error" in statistics:
        own = {"u_plus": folded(f"{u}_error") / u_tau, "uv_plus": folded(f"{shear}_error") / u_tau**2}
        for ours, letter in zip(("u_rms_plus", "v_rms_plus", "w_rms_plus"), (u, v, w), strict=True):
            own[ours] = folded(f"{letter * 2}_error") / np.maximum(2 * found[ours] * u_tau**2, 1e-300)
        for name, error in own.items():
            found[f"{name}_error"] = np.hypot(error, (1 + (name == "uv_plus")) * found[name] * re_tau_error / re_tau)
    return found


def _channel(simulation: Simulation, shear: Estimate, statistics: xarray.Dataset | None) -> dict[str, Estimate]:
    case, grid, axis = simulation.case, simulation.grid, channel_axis(simulation.case)
    if axis is None or not case.fluid.viscosity or shear.value <= 0:
        return {}
    re_tau = math.sqrt(shear.value) * grid.size[axis] / 2 / case.fluid.viscosity
    relative = (shear.error or 0) / shear.value
    found = {"re_tau": Estimate(re_tau, re_tau * relative / 2)}
    averaged = statistics is not None and "u" in statistics
    means = (
        [grid.along(axis, statistics[name].to_numpy()) for name in VELOCITY]
        if statistics is not None and averaged
        else map(grid.view, simulation.velocity)
    )
    if bulk := math.hypot(*((grid.whole if averaged else grid).mean(u).item() for u in means)):
        found["friction_coefficient"] = Estimate(2 * shear.value / bulk**2, 2 * shear.value * relative / bulk**2)
    if statistics is not None and averaged:
        profiles = wall_units(case, statistics, re_tau, re_tau * relative / 2)
        peak, errors = profiles["u_rms_plus"].argmax(), profiles.get("u_rms_plus_error")
        found["peak_u_rms_plus"] = Estimate(
            float(profiles["u_rms_plus"][peak]), None if errors is None else float(errors[peak])
        )
    return found


def spectrum_misfit(case: Case, statistics: xarray.Dataset) -> list[float]:
    """ln(E / measured), over the measured wavenumbers that the grid holds, at every station."""
    errors, k = [], statistics["k"].to_numpy()
    for station in case.statistics.stations:
        if station.measured and station.time in statistics["station"]:
            shared = (k >= station.measured.wavenumbers[0]) & (k <= station.measured.wavenumbers[-1])
            found = statistics["station_spectrum"].sel(station=station.time).to_numpy()
            errors += np.log(np.maximum(found[shared], 1e-300) / station.measured.at(k[shared])).tolist()
    return errors


def headline(
    simulation: Simulation, series: dict[str, Array], statistics: xarray.Dataset | None
) -> dict[str, Estimate]:
    """Over the time from statistics.start, or else over the second half of the run."""
    case, found = simulation.case, dict[str, Estimate]()
    if statistics is not None and "station" in statistics.coords and (errors := spectrum_misfit(case, statistics)):
        found["spectrum_error"] = Estimate(float(np.sqrt(np.mean(np.square(errors)))), None)
    start = simulation.time / 2 if case.statistics.start is None else case.statistics.start
    late = {name: values[series["time"] > start] for name, values in series.items()}
    if len(late["time"]) < _LEAST_STEPS:
        return found
    means = ["wall_shear", "drag_coefficient", "lift_coefficient"] + ["kinetic_energy", "dissipation"] * bool(
        case.forcing.power
    )
    found |= {name: time_mean(late[name], late["dt"]) for name in means if name in late}
    if "wall_shear" in found:
        found |= _channel(simulation, found["wall_shear"], statistics)
    if case.bodies:
        variance = time_mean((late["lift_coefficient"] - found["lift_coefficient"].value) ** 2, late["dt"])
        rms = math.sqrt(variance.value)
        found["lift_rms"] = Estimate(rms, rms and (variance.error or 0) / (2 * rms))
        if shedding := frequency(late["time"], late["lift_coefficient"]):
            unit = reference_length(simulation) / reference_speed(simulation)
            found["strouhal"] = Estimate(shedding.value * unit, (shedding.error or 0) * unit)
    return found
