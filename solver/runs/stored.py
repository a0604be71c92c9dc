"""A run's results, in memory or read back from its folder."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xarray

from solver.case.field_files import read_fields, read_netcdf
from solver.runs.output import SUMMARY_VERSION, require_known_format
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import naming, reading
from surrogate_net.notebook import Shown


@dataclass(frozen=True)
class Record(Shown):
    """What series.csv, summary.json, statistics.nc, walls.nc and history.nc hold, and their folder, if any."""

    series: dict[str, Array] = field(repr=False)
    summary: dict[str, Any] = field(repr=False)
    statistics: xarray.Dataset | None = field(repr=False)
    folder: Path | None
    walls: xarray.Dataset | None = field(default=None, repr=False, kw_only=True)
    history: xarray.Dataset | None = field(default=None, repr=False, kw_only=True)

    def figures_in_words(self) -> list[tuple[str, str]]:
        """Each headline figure's name, and its value with any sampling error."""
        summary, errors = self.summary, self.summary["sampling_errors"].items()
        found = [(name, f"{summary[name]:.4g}" + (f" ± {error:.2g}" if error else "")) for name, error in errors]
        for name in filter(summary.get, ("separation", "reattachment")):
            when = "" if summary["separation_from"] == "mean" else " (at the end, not averaged)"
            found.append((name, ", ".join(dict.fromkeys(f"{x:.4g}" for x in summary[name])) + when))
        if beyond := summary.get("extrapolation"):
            text = "{outside:.1%} of cells at worst, and {far_outside:.1%} far outside".format(**beyond)
            found.append(("outside_training_range", text))
        return found

    def __str__(self) -> str:
        summary, place = self.summary, f" Results are in {self.folder}" if self.folder else ""
        speed = f", {summary['ns_per_cell_step']:.4g} ns per cell per step" if summary["steps"] else ""
        lines = [f"{name} = {text}" for name, text in self.figures_in_words()] + summary["notes"]
        return "\n".join([*lines, f"{summary['steps']} steps to t = {summary['time']:.6g}{speed}.{place}"])


@dataclass(frozen=True)
class Result(Record):
    """With what final.nc holds or, on several ranks, this one's block of it."""

    fields: xarray.Dataset


Run = Record | Path | str
Fields = Result | xarray.Dataset | Path | str


def open_fields(source: Fields) -> xarray.Dataset:
    """The fields in a run's folder, or in one netCDF file."""
    if isinstance(source, Result | xarray.Dataset):
        return source.fields if isinstance(source, Result) else source
    return read_fields(Path(source))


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
    statistics, walls, history = (
        read_netcdf(path) if summary.get("status") == "finished" and path.exists() else None
        for path in (folder / "statistics.nc", folder / "walls.nc", folder / "history.nc")
    )
    return Record(series, summary, statistics, folder, walls=walls, history=history)
