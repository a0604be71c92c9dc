"""The keys of a validation file: runs of a shipped case, and published figures to compare them with."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from solver.case.case import Case
from solver.case.values import Positive, Real
from solver.runs.statistics.channel import wall_units
from solver.runs.stored import Result
from surrogate_net.arrays import Array
from surrogate_net.files import reading
from surrogate_net.schema import Schema


class Table(Schema):
    """A full published curve, in the folder of reference data."""

    file: str
    columns: tuple[int, int]
    power: Real = 1.0

    def read(self, folder: Path) -> tuple[Array, Array]:
        with reading(folder / self.file):
            x, y = np.loadtxt(folder / self.file, usecols=self.columns, comments=("#", "%"), unpack=True)
        return x, np.abs(y) ** self.power if self.power != 1 else y


class Check(Schema):
    """A figure of the summary or, with `along`, a curve. One without a tolerance is only shown."""

    quantity: str
    along: Literal["x", "y", "time", "y_plus", "k"] | None = None
    station: int = 0
    at: list[Real] = []
    published: list[Real] = []
    relative: Positive | None = None
    absolute: Positive | None = None
    table: Table | None = None

    def points(self, case: Case) -> tuple[Array, Array]:
        if self.along == "k" and (measured := case.statistics.stations[self.station].measured):
            return np.array(measured.wavenumbers), np.array(measured.energy)
        return np.array(self.at), np.array(self.published)

    def curve(self, case: Case, result: Result) -> tuple[Array, Array]:
        """Along x or y, it is the final field on the box's centre line."""
        if self.along == "time":
            return result.series["time"], result.series[self.quantity]
        if self.along in ("x", "y"):
            values, across = result.fields[self.quantity].mean("z"), "yx"[self.along == "y"]
            middle = case.grid.origin["xy".index(across)] + case.grid.size["xy".index(across)] / 2
            line = values.interp({name: middle for name in values.dims if str(name).startswith(across)})
            return line[line.dims[0]].to_numpy(), line.to_numpy()
        assert result.statistics is not None
        if self.along == "k":
            return result.statistics["k"].to_numpy(), result.statistics["station_spectrum"][self.station].to_numpy()
        profiles = wall_units(case, result.statistics, result.summary["re_tau"])
        return profiles["y_plus"], profiles[self.quantity]


class Run(Schema):
    label: str
    settings: dict[str, Any] = {}
    checks: list[Check] = []


class Plan(Schema):
    """`checks` apply to every run."""

    source: str
    runs: list[Run]
    checks: list[Check] = []


class Verdict(NamedTuple):
    case: str
    run: str
    quantity: str  # with the place, if it is the worst point of a curve
    ours: float | None
    sampling_error: float | None
    published: float | None
    tolerance: float | None

    @property
    def passed(self) -> bool:
        if self.ours is None or self.tolerance is None or self.published is None:
            return self.ours is not None and bool(np.isfinite(self.ours))
        return abs(self.ours - self.published) <= self.tolerance


def judge(check: Check, case: Case, label: str, result: Result) -> Verdict:
    name, ours, published = check.quantity, result.summary.get(check.quantity), next(iter(check.published), None)
    if check.along:
        found = np.interp(check.at, *check.curve(case, result))
        worst = int(np.argmax(np.abs(found - check.published) / (np.abs(check.published) if check.relative else 1)))
        name = f"{name} at {check.along} = {check.at[worst]:g}"
        ours, published = float(found[worst]), check.published[worst]
    tolerance = check.relative * abs(published) if check.relative and published else check.absolute
    return Verdict(case.name, label, name, ours, result.summary["sampling_errors"].get(name), published, tolerance)
