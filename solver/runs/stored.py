"""A run's results, in memory or read back from its folder."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xarray

from solver.runs.output import require_known_format
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import reading

FIELDS = ("u", "v", "w", "p", "nu_t")


@dataclass(frozen=True)
class Record:
    """What series.csv, summary.json and statistics.nc hold, and the folder that they are in, if any."""

    series: dict[str, Array] = field(repr=False)
    summary: dict[str, Any] = field(repr=False)
    statistics: xarray.Dataset | None = field(repr=False)
    folder: Path | None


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
    return _netcdf(source / "final.nc" if source.is_dir() else source, (*FIELDS, "time"), load)


def open_run(source: Run) -> Record:
    """A run that has ended, in whatever way."""
    if isinstance(source, Record):
        return source
    if not (folder := Path(source)).is_dir():
        raise InputError(f"{folder}: not the folder of a run")
    with reading(path := folder / "summary.json"):
        summary = json.loads(path.read_bytes())
        if not isinstance(summary, dict) or not {"case", "format_version"} <= set(summary):
            raise InputError("not the summary of a run")
        require_known_format(summary)
    with reading(path := folder / "series.csv"), path.open() as file:
        names = file.readline().strip().split(",")
        series = dict(zip(names, np.loadtxt(file, delimiter=",", ndmin=2).T, strict=True))
    # An earlier part of a run that was extended leaves its statistics behind.
    finished = summary.get("status") == "finished" and (folder / "statistics.nc").exists()
    return Record(
        series, {"sampling_errors": {}} | summary, _netcdf(folder / "statistics.nc") if finished else None, folder
    )
