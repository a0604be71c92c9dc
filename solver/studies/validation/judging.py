"""A run's figures and curves beside those that a check holds them to."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.interpolate import RegularGridInterpolator

from solver.case.case import Case
from solver.case.values import formula_in
from solver.runs.statistics.channel import wall_units
from solver.runs.stored import Result
from solver.studies.plotting.curves import PANELS, Curve, Panel
from solver.studies.plotting.labels import label_of
from solver.studies.plotting.references import Columns, reference_curves
from solver.studies.plotting.selection import Selection, Selector
from solver.studies.validation.checks import Check, Onset
from surrogate_net.arrays import Array
from surrogate_net.symbolic.evaluate import evaluate


class Verdict(NamedTuple):
    case: str
    run: str
    quantity: str  # with the place, if it is the worst point of a curve
    ours: float | None
    sampling_error: float | None
    published: float | None
    tolerance: float | None
    is_skipped: bool = False  # for want of the reference data

    @property
    def passed(self) -> bool:
        if self.ours is None or self.tolerance is None or self.published is None:
            return self.is_skipped or (self.ours is not None and bool(np.isfinite(self.ours)))
        return abs(self.ours - self.published) <= self.tolerance


def _tolerance(check: Check, size: float | None) -> float | None:
    return check.relative * abs(size) if check.relative and size else check.absolute


def _ours_at(ours: Sequence[Curve], theirs: Curve) -> Array:
    """A wall may be in several curves, which need not be in order."""
    x, y = np.hstack([[curve.x, curve.y] for curve in ours if theirs.station in (None, curve.station)])
    order = np.argsort(x := x[known := np.isfinite(x + y)])
    return np.interp(theirs.x, x[order], y[known][order])


class Judge:
    """Of one run among a plan's `results`, which are by label. `data` is the folder of reference data."""

    def __init__(self, plan: str, label: str, results: Mapping[str, Result], data: Path | None) -> None:
        self._names, self._results, self._data, self._result = (plan, label), results, data, results[label]
        self.selector = Selector(self._result)

    def _figure_like(self, name: str) -> float:
        label, _, figure = name.rpartition(".")
        return float(self._results[label].summary[figure])

    def figure(self, check: Check) -> Verdict:
        summary, name = self._result.summary, check.quantity
        ours = (summary.get("separation_by_wall", {}).get(check.wall, {}) if check.wall else summary).get(name)
        if isinstance(ours, list):
            low, high = check.between or (-np.inf, np.inf)
            ours = next(iter([x for x in ours if low <= x <= high][check.entry :]), None)
        published = self._figure_like(check.like) if check.like else next(iter(check.published), None)
        error = summary["sampling_errors"].get(name)
        return Verdict(*self._names, name, ours, error, published, _tolerance(check, published))

    def selection(self, check: Check) -> tuple[str, Selection]:
        """With the name of its panel."""
        if check.panel:
            found = self.selector(check.panel)
            return check.panel, found._replace(panel=found.panel._replace(x_scale="log" if check.log else "linear"))
        result, name, along = self._result, check.quantity, str(check.along)
        case, statistics = Case.parse(result.summary["case"]), result.statistics
        panel = PANELS.get("spectrum" if along == "k" else name, Panel(along, label_of(along), label_of(name)))
        if along == "time":
            x, y = result.series["time"], result.series[name]
        elif along in ("x", "y"):  # the final field on the box's centre line
            values, across = result.fields[name].mean("z"), "yx"[along == "y"]
            middle = self.selector.scene.ends(across).mean()
            line = values.interp({name: middle for name in values.dims if str(name).startswith(across)})
            x, y = line[line.dims[0]].to_numpy(), line.to_numpy()
        elif along == "k":
            assert statistics is not None
            x, y = statistics["k"].to_numpy(), statistics["station_spectrum"][check.station].to_numpy()
            panel = panel._replace(title=(name := f"$t = {case.statistics.stations[check.station].time:g}$"))
        else:
            assert statistics is not None
            profiles = wall_units(case, statistics, result.summary["re_tau"])
            x, y = profiles["y_plus"], profiles[name]
        return name, Selection(panel, [Curve(name, x, y)], [])

    def targets(self, check: Check, name: str, ours: Selection) -> list[Curve]:
        """The curves that ours are held to."""
        low, high = check.between or (-np.inf, np.inf)
        stations = self._result.summary["case"]["statistics"]["stations"]
        station = next((curve.station for curve in ours.curves), None)
        found = [Curve(name, np.array(check.at), np.array(check.published), station=station)] if check.at else []
        if check.along == "k" and (measured := stations[check.station].get("measured")):
            found = [Curve(name, np.array(measured["wavenumbers"]), np.array(measured["energy"]))]
        elif check.file and self._data and ours.curves:
            found = reference_curves(self._data / check.file, {name: ours.panel}, ours.curves)
        for curve in ours.curves if check.formula or check.like else ():
            x = curve.x[np.isfinite(curve.y) & (curve.x >= low) & (curve.x <= high)]
            formula = formula_in(check.formula or repr(self._figure_like(str(check.like))), ours.panel.along[0])
            found.append(Curve(name, x, evaluate([formula], [x].__getitem__)[0] + 0 * x, station=curve.station))
        kept = [(curve, (curve.x >= low) & (curve.x <= high)) for curve in found if curve.panel == name]
        return [curve._replace(x=curve.x[rows], y=curve.y[rows], error=None) for curve, rows in kept]

    def _over_field(self, check: Check, ours: Selection) -> tuple[Array, Array, Array]:
        """At every row of the file: its first coordinate, our value and theirs."""
        assert self._data
        (picture,), quantity = ours.pictures, ours.panel.quantity
        columns = Columns(self._data / str(check.file), [quantity, *picture.lines])
        points = tuple(np.clip(columns[x], line[0], line[-1]) for x, line in picture.lines.items())
        found = RegularGridInterpolator(tuple(picture.lines.values()), picture.values)(points)
        return points[0], found, columns[quantity]

    def curve(self, check: Check, ours: Selection, targets: Sequence[Curve]) -> Verdict:
        name = check.panel or check.quantity
        if check.file and not self._data:
            return Verdict(*self._names, name, None, None, None, None, is_skipped=True)
        if ours.pictures:
            places, found, published = self._over_field(check, ours)
        else:
            columns = [[theirs.x, _ours_at(ours.curves, theirs), theirs.y] for theirs in targets]
            places, found, published = np.hstack([np.zeros((3, 0)), *columns])
        places, found, published = (values[np.isfinite(published)] for values in (places, found, published))
        if not len(places):
            return Verdict(*self._names, name, None, None, None, None)
        if check.norm == "rms":
            gap, size = (float(np.sqrt(np.mean(values**2))) for values in (found - published, published))
            return Verdict(*self._names, f"RMS gap in {name}", gap, None, 0.0, _tolerance(check, size))
        worst = int(np.argmax(np.abs(found - published) / (np.abs(published) if check.relative else 1)))
        name, theirs = f"{name} at {check.along or ours.panel.along} = {places[worst]:.4g}", float(published[worst])
        return Verdict(*self._names, name, float(found[worst]), None, theirs, _tolerance(check, theirs))


def growth_rate(result: Result, column: str) -> float:
    """The slope of its logarithm over the second half of the run."""
    time, values = result.series["time"], result.series[column]
    late = time >= time[-1] / 2
    return float(np.polyfit(time[late], np.log(np.abs(values[late])), 1)[0])


def onset_verdict(plan: str, onset: Onset, rates: Curve) -> Verdict:
    """The runs must lie on both sides of it."""
    changes = np.flatnonzero(rates.y[:-1] * rates.y[1:] <= 0)
    zeros = (rates.x[n] - rates.y[n] * (rates.x[n + 1] - rates.x[n]) / (rates.y[n + 1] - rates.y[n]) for n in changes)
    ours = next(map(float, zeros), None)
    return Verdict(plan, "all", onset.name, ours, None, onset.published, onset.relative * abs(onset.published))
