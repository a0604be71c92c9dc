"""The figures that sum a run up, each with its sampling error."""

import math

import numpy as np
import xarray

from solver.case.case import Case
from solver.grid.grid import AXES
from solver.physics.walls import heights_above
from solver.runs.simulation import Simulation
from solver.runs.statistics.channel import channel_figures
from solver.runs.statistics.monitors import FORCE_COEFFICIENTS, reference_length, reference_speed, stream_axis
from solver.runs.statistics.sampling import Estimate, time_mean
from solver.runs.statistics.scalars import ScalarMonitors
from surrogate_net.arrays import Array

_LEAST_STEPS = 16
_LEAST_PERIODS, _LEAST_LIFT = 3, 1e-3
_BAND = 0.15  # on either side of a peak, over its frequency
_LEAST_SHARE, _CHANCE = 0.4, 1e-3


def _is_a_peak(power: Array, frequencies: Array, peak: float, periods: float) -> bool:
    """Whether a band around it has more of the power than noise would put there, up to twice its frequency.

    A short record has few independent modes, so one of them must stand out further: this is Fisher's test.
    """
    in_band = power[np.abs(frequencies / peak - 1) <= max(_BAND, 1 / periods)].sum()
    needed = max(1 - (_CHANCE / periods) ** (1 / (periods - 1)), _LEAST_SHARE)
    return in_band >= max(needed * power[frequencies <= 2 * peak].sum(), _LEAST_SHARE / 2 * power.sum())


def frequency(time: Array, values: Array) -> Estimate | None:
    """From the times at which the signal, filtered to a band around its strongest frequency, rises through zero.

    It is None if the signal has no distinct frequency.
    """
    even = np.linspace(time[0], time[-1], len(time))
    signal = np.interp(even, time, values)
    signal -= np.polynomial.Polynomial.fit(even, signal, 1)(even)
    modes, frequencies = np.fft.rfft(signal, 4 * len(even)), np.fft.rfftfreq(4 * len(even), even[1] - even[0])
    peak = frequencies[max(int(np.abs(modes).argmax()), 1)]
    band = np.fft.irfft(modes * np.exp(-((frequencies / peak - 1) ** 2) / 0.5))[: len(even)]
    rises = np.flatnonzero((band[:-1] < 0) & (band[1:] >= 0))
    crossings = even[rises] + (even[1] - even[0]) * band[rises] / (band[rises] - band[rises + 1])
    periods = np.diff(crossings[(crossings > even[0] + 0.7 / peak) & (crossings < even[-1] - 0.7 / peak)])
    if len(periods) < _LEAST_PERIODS or signal.std() < _LEAST_LIFT:
        return None
    if not _is_a_peak(np.abs(modes) ** 2, frequencies, peak, peak * np.ptp(time)):
        return None
    period, error = time_mean(periods, np.ones(len(periods)))  # one period's length depends on the last's
    return Estimate(1 / period, error and error / period**2)


def spectrum_misfit(case: Case, statistics: xarray.Dataset) -> list[float]:
    """ln(E / measured), over the measured wavenumbers that the grid holds, at every station."""
    errors, k = [], statistics["k"].to_numpy()
    for station in case.statistics.stations:
        if station.measured and station.time in statistics["station"]:
            shared = (k >= station.measured.wavenumbers[0]) & (k <= station.measured.wavenumbers[-1])
            found = statistics["station_spectrum"].sel(station=station.time).to_numpy()
            errors += np.log(np.maximum(found[shared], 1e-300) / station.measured.at(k[shared])).tolist()
    return errors


def _shedding_axes(simulation: Simulation) -> list[int]:
    """Those across the stream along which the first body has fluid on both sides."""
    shape, grid = simulation.bodies.shapes[0], simulation.grid.whole
    return [
        axis
        for axis in AXES[: shape.dimensions]
        if axis != stream_axis(simulation)
        and grid.centres(axis)[0] < shape.bounds[0, axis]
        and shape.bounds[1, axis] < grid.centres(axis)[-1]
    ]


def _body_figures(simulation: Simulation, late: dict[str, Array]) -> dict[str, Estimate]:
    found = {}
    for name in (name for name in FORCE_COEFFICIENTS[1:] if name in late):
        variance = time_mean((late[name] - time_mean(late[name], late["dt"]).value) ** 2, late["dt"])
        rms = math.sqrt(variance.value)
        found[name.replace("coefficient", "rms")] = Estimate(rms, rms and (variance.error or 0) / (2 * rms))
    # The first body's own force, since bodies side by side may shed in opposite phase.
    names = (FORCE_COEFFICIENTS[axis] + "_0" * (len(simulation.case.bodies) > 1) for axis in _shedding_axes(simulation))
    signals = sorted((late[name] for name in names if name in late), key=lambda values: -values.std())
    if shedding := next(filter(None, (frequency(late["time"], signal) for signal in signals)), None):
        unit = reference_length(simulation) / reference_speed(simulation)
        found["strouhal"] = Estimate(shedding.value * unit, (shedding.error or 0) * unit)
    return found


def wall_resolution(simulation: Simulation) -> dict[str, dict[str, float]]:
    """For each wall at the end of the run, y⁺ of the first centre and of the place where any wall model reads."""
    case, walls, found = simulation.case, simulation.walls, {}
    if walls.faces and case.fluid.viscosity:
        for wall, u_tau in walls.friction_velocities().items():
            heights = heights_above(simulation.grid, *wall)
            y_plus = heights * u_tau / case.fluid.viscosity
            found[name := case.boundaries.name(*wall)] = {"first_cell_y_plus": float(y_plus[0])}
            if (layer := walls.layers.get(wall)) is not None:
                found[name] |= {"model_height": float(heights[layer]), "model_y_plus": float(y_plus[layer])}
    return found


def wall_speed(simulation: Simulation, figures: dict[str, Estimate]) -> float:
    """That of C_f and C_p along the walls. It agrees with a channel's friction coefficient, and a body's drag."""
    case = simulation.case
    if not case.reference.speed and "friction_coefficient" in figures:
        return math.sqrt(2 * figures["wall_shear"].value / figures["friction_coefficient"].value)
    if case.reference.speed or case.bodies or case.forcing.bulk_velocity or case.boundaries.of_kind("inflow"):
        return reference_speed(simulation)
    return simulation.boundaries.prescribed.peak_speed or 1.0


def headline(
    simulation: Simulation, series: dict[str, Array], statistics: xarray.Dataset | None
) -> dict[str, Estimate]:
    """Over the time from statistics.start, or else over the second half of the run."""
    case, found = simulation.case, dict[str, Estimate]()
    if statistics is not None and "station" in statistics.coords and (errors := spectrum_misfit(case, statistics)):
        found["spectrum_error"] = Estimate(float(np.sqrt(np.mean(np.square(errors)))), None)
    if walls := wall_resolution(simulation):
        found["first_cell_y_plus"] = Estimate(max(wall["first_cell_y_plus"] for wall in walls.values()), None)
    start = simulation.time / 2 if case.statistics.start is None else case.statistics.start
    late = {name: values[series["time"] > start] for name, values in series.items()}
    if len(late["time"]) < _LEAST_STEPS:
        return found
    means = ["wall_shear", *FORCE_COEFFICIENTS, *ScalarMonitors(simulation).figures]
    found |= {name: time_mean(late[name], late["dt"]) for name in means if name in late}
    if case.forcing.power and "dissipation" in late:
        found["kinetic_energy"] = time_mean(late["kinetic_energy"], late["dt"])
        found["dissipation"] = time_mean(late["dissipation"], late["dt"], late["kinetic_energy"])
    if "wall_shear" in found:
        found |= channel_figures(simulation, found["wall_shear"], statistics)
    if case.bodies:
        found |= _body_figures(simulation, late)
    return found
