"""The figures of a comparison."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from solver.studies.plotting.panels import new_panel, panels
from solver.studies.reports.findings import Findings
from solver.studies.reports.timing import LABELS, labels
from surrogate_net.insight.latex import lines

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
    figure = Figure((9, 3.9), layout="constrained")
    axes, shown = new_panel(figure), labels(result.summary["runs"])
    runs = [result.summary["runs"][name] for name in shown]
    left = np.zeros(len(runs))
    for part, (label, colour) in _PARTS.items():
        widths = [run["parts"][part] for run in runs]
        axes.barh(list(shown.values()), widths, 0.65, left, color=colour, label=label)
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
    for name in ("neuron", "surrogate"):  # a short formula's error would dwarf theirs
        times, errors = np.array(result.errors[name]).T
        error.plot(times, 100 * errors, label=None if name in result.series else LABELS[name], **_LINES[name])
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


def typeset(pairs: list[tuple[str, str]], names: Mapping[str, str]) -> Figure:
    """Equations, aligned at their equals signs. Mathtext sets them, so no LaTeX need be installed."""
    rows, figure = [], Figure(dpi=72)  # so that a pixel is a point
    for line in lines(pairs, names, width=130):
        sides = (side.replace(r"\frac", r"\dfrac").replace(r"\_", "_") for side in line)
        # Mathtext would shrink the brackets around low letters.
        sides = (side if "frac" in side else side.replace(r"\left", "").replace(r"\right", "") for side in sides)
        rows.append([figure.text(0, 0, side and f"${side}$", size=13, math_fontfamily="stix") for side in sides])
    boxes = [[text.get_window_extent() for text in row] for row in rows]
    middle = max(left.width for left, _ in boxes) + 10
    heights = [max(box.y1 for box in row) - min(box.y0 for box in row) + 10 for row in boxes]
    width, height = max(650, middle + max(right.width for _, right in boxes) + 6), sum(heights) + 4
    for row, (left, right), bottom in zip(rows, boxes, height - np.cumsum(heights), strict=True):
        for text, start in zip(row, (middle - left.width - 4, middle), strict=True):
            text.set_position((start / width, (bottom + 4 - min(left.y0, right.y0)) / height))
    figure.set_size_inches(width / 72, height / 72)
    return figure
