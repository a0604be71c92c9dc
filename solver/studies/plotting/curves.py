"""The standard panels of `plot`, and the curves that a run has for them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from solver.case.case import Case
from solver.runs.statistics.channel import wall_units
from solver.runs.stored import Record
from surrogate_net.arrays import Array


class Panel(NamedTuple):
    along: str
    x_label: str
    y_label: str
    x_scale: str = "linear"
    y_scale: str = "linear"
    quantity: str = ""  # its column in a reference file, if that is not the panel's name
    title: str = ""
    up: str = ""  # a picture's vertical axis
    across: str = ""  # the coordinate of its stations
    stations: Sequence[float] = ()
    views: Mapping[str, Sequence[float]] = {}  # the ends that are shown, by coordinate


_WALL, _TIME = ("y_plus", "$y^+$"), ("time", "$t$")
PANELS = {
    "u_plus": Panel(*_WALL, "$U^+$", "log"),
    **{f"{u}_rms_plus": Panel(*_WALL, f"${u}_\\mathrm{{rms}}^+$") for u in "uvw"},
    "uv_plus": Panel(*_WALL, "$\\langle u'v' \\rangle^+$"),
    "spectrum": Panel("k", "$k$", "$E(k)$", "log", "log"),
    **{f"spectrum_{x}": Panel("k", f"$k_{x}$", "$E_{uu}$, a tenth of the way across", "log", "log") for x in "xyz"},
    "kinetic_energy": Panel(*_TIME, "kinetic energy $E$"),
    "dissipation": Panel(*_TIME, r"dissipation $\varepsilon$"),
    "wall_shear": Panel(*_TIME, r"mean wall stress $\bar{\tau}_w$"),
    "drag_coefficient": Panel(*_TIME, "$C_d$"),
    "lift_coefficient": Panel(*_TIME, "$C_l$"),
    "ns_per_cell_step": Panel("", "", "ns per cell per step"),
}


class Curve(NamedTuple):
    panel: str
    x: Array
    y: Array
    error: Array | None = None  # one standard error
    part: str = ""  # tells a source's curves in one panel apart
    station: float | None = None


def run_curves(run: Record) -> Iterator[Curve]:
    summary, statistics, time = run.summary, run.statistics, run.series["time"]
    case = Case.parse(summary["case"])
    if statistics is not None:
        if "peak_u_rms_plus" in summary:
            found = wall_units(case, statistics, summary["re_tau"], summary["sampling_errors"]["re_tau"] or 0)
            for name in (name for name in PANELS if name in found):
                yield Curve(name, found["y_plus"], found[name], found.get(f"{name}_error"))
            for name in (name for name in PANELS if name.startswith("spectrum_") and name in statistics):
                line = statistics[name].sel(component="u")
                (across,) = set(line.dims) - {f"k_{name[-1]}"}
                line = line.sel({across: np.interp(0.1, [0, 1], line[across][[0, -1]])}, method="nearest")
                yield Curve(name, line[f"k_{name[-1]}"].to_numpy(), line.to_numpy())
        if "spectrum" in statistics:
            yield Curve("spectrum", statistics["k"].to_numpy(), statistics["spectrum"].to_numpy())
        for line in statistics.get("station_spectrum", ()):
            yield Curve("spectrum", line["k"].to_numpy(), line.to_numpy(), part=f"t = {float(line['station']):g}")
    for name, panel in PANELS.items():
        if panel.along == "time" and name in run.series:
            yield Curve(name, time, run.series[name])
    if summary["ns_per_cell_step"]:
        yield Curve("ns_per_cell_step", np.zeros(1), np.array([summary["ns_per_cell_step"]]))
