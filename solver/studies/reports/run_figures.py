"""The figures of one run. Each function gives None where its figure does not suit the kind of flow."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from solver.grid.grid import AXES, AXIS_NAMES, VELOCITY
from solver.physics.wall_law import speed_in_wall_units
from solver.physics.walls import channel_axis
from solver.runs.simulation import Simulation
from solver.runs.statistics.channel import wall_units
from solver.studies.plotting.panels import START_UP, panels, tidy_ticks
from surrogate_net.arrays import Array

if TYPE_CHECKING:
    from solver.runs.stored import Result


def history(result: Result, simulation: Simulation) -> Figure:
    """Time series"""
    series = result.series
    groups = {
        "Kinetic energy": ["kinetic_energy"],
        "Dissipation": ["dissipation", "model_dissipation"],
        "Mean wall stress": ["wall_shear"] * ("wall_shear" in series),
        "Force coefficients": [name for name in series if name.endswith("_coefficient")],
        "Nusselt number": [name for name in series if name.startswith("nusselt")],
        "Probes": [name for name in series if name.startswith("probe_")][:6],
    }
    groups = {title: names for title, names in groups.items() if names}
    figure = panels(*groups, xlabel="time")
    shown = series["time"] >= START_UP * simulation.time * bool(simulation.grid.bounded or simulation.case.bodies)
    for axes, names in zip(figure.axes, groups.values(), strict=True):
        for name in names:
            axes.plot(series["time"][shown], series[name][shown], linewidth=1, label=name.replace("_", " "))
        if len(names) > 1:
            axes.legend(fontsize=8, framealpha=0.9)
    return figure


def profiles(result: Result, simulation: Simulation) -> Figure | None:
    """Mean profiles in wall units"""
    if result.statistics is None or "peak_u_rms_plus" not in result.summary:
        return None
    found = wall_units(simulation.case, result.statistics, result.summary["re_tau"])
    figure, y = panels("Mean velocity", "RMS of the resolved velocity", "Shear stress", xlabel="$y^+$"), found["y_plus"]
    mean, rms, shear = figure.axes
    mean.semilogx(y, found["u_plus"], ".-", label="$U^+$")
    mean.semilogx(y, speed_in_wall_units(y), ":", color="grey", label="Reichardt's law")
    for name in VELOCITY:
        rms.plot(y, found[f"{name}_rms_plus"], label=f"${name}^+$")
    parts = {"resolved": -found["uv_plus"], "modelled": -found["uv_model_plus"]}
    parts["viscous"] = np.gradient(np.append(0, found["u_plus"]), np.append(0, y))[1:]
    for label, values in (parts | {"total": sum(parts.values())}).items():
        shear.plot(y, values, label=label)
    for axes in figure.axes:
        axes.legend(fontsize=9, frameon=False)
        tidy_ticks(axes)
    return figure


def centre_lines(result: Result, simulation: Simulation) -> Figure | None:
    """Instantaneous velocity along the centre lines, at the end"""
    grid = simulation.grid.whole
    if not grid.walled or "peak_u_rms_plus" in result.summary:
        return None
    crossed = [axis for axis in AXES if axis in grid.walled]
    figure = panels(*(f"Along {AXIS_NAMES[axis]}" for axis in crossed))
    for axes, axis in zip(figure.axes, crossed, strict=True):
        middle = {AXIS_NAMES[a]: grid.edges(a)[[0, -1]].mean() for a in AXES if a != axis}
        for name in VELOCITY:
            axes.plot(grid.centres(axis), result.fields[f"{name}_centre"].sel(middle, method="nearest"), label=name)
        axes.set_xlabel(AXIS_NAMES[axis])
        axes.legend(frameon=False)
    return figure


def spectra(result: Result, simulation: Simulation) -> Figure | None:
    """Energy spectra"""
    grid, statistics, normal = simulation.grid, result.statistics, channel_axis(simulation.case)
    if (
        normal is None
        or statistics is None
        or not (names := [str(n) for n in statistics if str(n).startswith("spectrum_")])
    ):
        return None
    figure = panels(*(f"Along {name[-1]}, a tenth of the way across" for name in names), xlabel="k", ylabel="E")
    place = {AXIS_NAMES[normal]: grid.origin[normal] + grid.size[normal] / 10}
    for axes, name in zip(figure.axes, names, strict=True):
        lines = statistics[name].sel(place, method="nearest")
        lines = lines.mean([letter for letter in AXIS_NAMES if letter in lines.dims])
        axes.loglog(lines[f"k_{name[-1]}"], np.maximum(lines.to_numpy().T, 1e-30), label=list(VELOCITY))
        tidy_ticks(axes)
        axes.legend(frameon=False)
    return figure


def shell_spectra(result: Result, simulation: Simulation, k: Array, final: Array) -> Figure:
    """Spectra over shells of wavenumber, for a periodic, uniform box."""
    case, statistics = simulation.case, result.statistics
    figure = panels("Over shells of wavenumber", xlabel="k", ylabel="E(k)")
    (axes,) = figure.axes
    curves = {f"t = {simulation.time:.4g}": final}
    if statistics is not None and "station" in statistics.coords:
        curves = {
            f"t = {float(line['station']):.4g}": line.to_numpy() for line in statistics["station_spectrum"]
        } | curves
    if statistics is not None and "spectrum" in statistics:
        curves["mean"] = statistics["spectrum"].to_numpy()
    for label, values in curves.items():
        axes.loglog(k, np.maximum(values, 1e-12 * values.max() + 1e-300), label=label)
    tables = [table for table in (case.initial.spectrum, *(s.measured for s in case.statistics.stations)) if table]
    for number, table in enumerate(tables):
        near = np.less(table.wavenumbers, 2 * k[-1])
        axes.loglog(
            *np.array([table.wavenumbers, table.energy])[:, near], "ko", ms=3, label=None if number else "given"
        )
    axes.legend(frameon=False)
    tidy_ticks(axes)
    return figure


FIGURES = (profiles, centre_lines, spectra)
