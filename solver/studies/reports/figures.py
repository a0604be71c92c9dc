"""The figures of a comparison."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from solver.studies.plotting.panels import new_panel, panels
from solver.studies.reports.findings import Findings
from solver.studies.reports.timing import LABELS

_PARTS = {
    "pressure": ("Pressure", "#9aa5b1"),
    "stencils": ("Other stencils", "#4c78a8"),
    "network": ("Network", "#e4572e"),
}
_LINES: dict[str, dict[str, Any]] = {
    "exact": {"color": "#222222", "linewidth": 2.6},
    "surrogate": {"color": "#e4572e", "linestyle": "--", "linewidth": 1.6},
    "neuron": {"color": "#54a24b", "linewidth": 1.4},
    "smagorinsky": {"color": "#4c78a8", "linewidth": 1.4},
}


def runtime(result: Findings) -> Figure:
    figure = Figure((9, 3.6), layout="constrained")
    axes, runs = new_panel(figure), [result.summary["runs"][name] for name in LABELS]
    left = np.zeros(len(runs))
    for part, (label, colour) in _PARTS.items():
        widths = [run["parts"][part] for run in runs]
        axes.barh(list(LABELS.values()), widths, 0.65, left, color=colour, label=label)
        left = left + widths
    low, high = (np.array([run["quartiles"][end] for run in runs]) for end in ("low", "high"))
    axes.hlines(range(len(runs)), low, high, color="black")
    for row, run in enumerate(runs):
        text = f"{run['ns_per_cell_step']:.4g}"
        axes.annotate(text, (high[row], row), (5, 0), textcoords="offset points", va="center")
    axes.set(xlabel="ns per cell per step (median; the line spans the quartiles)", xlim=(0, 1.09 * high.max()))
    axes.invert_yaxis()
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    return figure


def history(result: Findings) -> Figure:
    titles = ("Kinetic energy", "Dissipation, viscous and modelled", "Error in $\\nu_t$ on the same flow (%)")
    figure = panels(*titles, xlabel="time")
    energy, dissipation, error = figure.axes
    for name, series in result.series.items():
        energy.plot(series["time"], series["kinetic_energy"], label=LABELS[name], **_LINES[name])
        dissipation.plot(series["time"], series["dissipation"], **_LINES[name])
    for name, points in result.errors.items():
        times, errors = np.array(points).T
        error.plot(times, 100 * errors, label=LABELS[name] * (name == "neuron"), **_LINES[name])
    error.axhline(100 * result.case.closure.tolerance, color="grey", linestyle=":", label="Tolerance")
    for axes in figure.axes:
        axes.set_ylim(bottom=min(0, axes.dataLim.y0))
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    return figure


def viscosity(result: Findings) -> Figure:
    plane = result.plane
    exact, surrogate = (plane.cut(result.viscosity[name]) for name in ("exact", "surrogate"))
    top, gap = float(np.abs(exact).max()), float(np.abs(surrogate - exact).max())
    symbol, signed = "$\\nu_t$" if result.shown == "nu_t" else "$\\tau_{xy}$", bool(exact.min() < 0)
    shown = [(exact, f"{symbol}, exact", signed, top), (surrogate, f"{symbol}, best surrogate", signed, top)]
    return plane.figure([*shown, (surrogate - exact, "Surrogate − exact", True, gap)])
