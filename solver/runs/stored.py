"""A run's results, in memory or read back from its folder."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray

from solver.case.fingerprints import fields_file
from solver.runs.output import SUMMARY_VERSION, require_known_format
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import naming, reading
from surrogate_net.notebook import Shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIELDS = ("u", "v", "w", "p", "nu_t")


@dataclass(frozen=True)
class Record(Shown):
    """What series.csv, summary.json and statistics.nc hold, and the folder that they are in, if any."""

    series: dict[str, Array] = field(repr=False)
    summary: dict[str, Any] = field(repr=False)
    statistics: xarray.Dataset | None = field(repr=False)
    folder: Path | None

    def figures_in_words(self) -> list[tuple[str, str]]:
        """Each headline figure's name, and its value with any sampling error."""
        summary, errors = self.summary, self.summary["sampling_errors"].items()
        found = [(name, f"{summary[name]:.4g}" + (f" ± {error:.2g}" if error else "")) for name, error in errors]
        if beyond := summary.get("extrapolation"):
            text = "{outside:.1%} of nodes at worst, and {far_outside:.1%} far outside".format(**beyond)
            found.append(("outside_training_range", text))
        return found

    def __str__(self) -> str:
        summary, place = self.summary, f" Results are in {self.folder}" if self.folder else ""
        speed = f", {summary['ns_per_cell_step']:.4g} ns per cell per step" if summary["steps"] else ""
        lines = [f"{name} = {text}" for name, text in self.figures_in_words()] + summary["notes"]
        return "\n".join([*lines, f"{summary['steps']} steps to t = {summary['time']:.6g}{speed}.{place}"])

    def figure(self) -> Figure:
        """The curves that suit the flow."""
        from solver.studies.plotting.curves import PANELS, run_curves
        from solver.studies.plotting.plot import plot

        held = dict.fromkeys(curve.panel for curve in run_curves(self))
        return plot([self], panels=[name for name in held if PANELS[name].along])


@dataclass(frozen=True)
class Result(Record):
    """With what final.nc holds or, on several ranks, this one's block of it."""

    fields: xarray.Dataset


Run = Record | Path | str
Fields = Result | xarray.Dataset | Path | str


def _netcdf(path: Path, required: Iterable[str] = (), load: bool = True) -> xarray.Dataset:
    with reading(path):
        path.stat()
        try:
            data = (xarray.load_dataset if load else xarray.open_dataset)(path, engine="h5netcdf")
        except OSError:
            raise InputError("not a whole netCDF-4 file") from None
        if missing := [name for name in required if name not in data.variables]:
            raise InputError(f"not the fields of a run: it has no {missing[0]!r}")
    return data


def open_fields(source: Fields) -> xarray.Dataset:
    """The fields in a run's folder, or in one netCDF file."""
    if isinstance(source, Result | xarray.Dataset):
        return source.fields if isinstance(source, Result) else source
    return _fields(Path(source), load=True)


def fields_on_disk(source: Path) -> xarray.Dataset:
    """The same, but each value is read only when it is indexed. The caller closes it."""
    return _fields(source, load=False)


def _fields(source: Path, load: bool) -> xarray.Dataset:
    return _netcdf(fields_file(source), (*FIELDS, "time"), load)


def read_summary(folder: Path) -> dict[str, Any]:
    with naming(path := folder / "summary.json"):
        summary = json.loads(path.read_bytes())
        if not isinstance(summary, dict) or not {"case", "format_version"} <= set(summary):
            raise InputError("not the summary of a run")
        require_known_format(summary, SUMMARY_VERSION)
    return {"sampling_errors": {}, "notes": []} | summary


def open_run(source: Run) -> Record:
    """A run that has ended, in whatever way."""
    if isinstance(source, Record):
        return source
    if not (folder := Path(source)).is_dir():
        raise InputError(f"{folder}: not the folder of a run")
    summary = read_summary(folder)
    with reading(path := folder / "series.csv"), path.open() as file:
        names = file.readline().strip().split(",")
        series = dict(zip(names, np.loadtxt(file, delimiter=",", ndmin=2).T, strict=True))
    # An earlier part of a run that was extended leaves its statistics behind.
    finished = summary.get("status") == "finished" and (folder / "statistics.nc").exists()
    statistics = _netcdf(folder / "statistics.nc") if finished else None
    return Record(series, summary, statistics, folder)
