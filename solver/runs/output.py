"""The folder that a run writes. docs/files.md describes each file."""

import json
import math
import platform
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xarray
from llvmlite.binding import get_host_cpu_name
from xarray.backends import H5NetCDFStore

from solver.grid.grid import AXES, AXIS_NAMES, VELOCITY, Grid
from solver.grid.parts import Part
from solver.physics.fields import FIELDS, WRITTEN
from solver.runs.netcdf import new_netcdf
from solver.runs.simulation import Simulation
from solver.version import __version__
from surrogate_net.errors import InputError
from surrogate_net.files import write_text

FORMAT_VERSION = 1  # of each format that has no number of its own
FIELDS_VERSION = STATISTICS_VERSION = SUMMARY_VERSION = 2
_LONG_NAMES = {name: FIELDS[name].long_name for name in WRITTEN}
# Viewers such as ParaView show only variables that share one set of coordinates.
_LONG_NAMES |= {f"{name}_centre": f"{name} at the centres" for name in VELOCITY}


def aligned(rows: list[list[str]]) -> str:
    """A table as text. An empty row leaves an empty line."""
    widths = [max(map(len, column)) for column in zip(*filter(None, rows), strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in rows)


def snapshot_interval(time: float, every: float | None) -> int:
    """How many whole intervals between snapshots have passed, or −1 for a run that takes none."""
    return math.floor(time / every + 1e-9) if every else -1


def _coordinates(grid: Grid) -> dict[str, Any]:
    centres = {AXIS_NAMES[axis]: grid.centres(axis) for axis in AXES}
    return centres | {f"{AXIS_NAMES[axis]}_face": grid.faces(axis) for axis in AXES}


def _dimensions(on_faces: int | None) -> list[str]:
    return [f"{AXIS_NAMES[axis]}_face" if axis == on_faces else AXIS_NAMES[axis] for axis in reversed(AXES)]


def dataset(simulation: Simulation, file_hashes: Mapping[str, str] | None = None) -> xarray.Dataset:
    """The fields now, each on its own staggered coordinates, indexed [z, y, x]. The next step changes them."""
    fields = {
        name: (
            _dimensions(FIELDS[name].on_faces if name in WRITTEN else None),
            values.T,
            {"long_name": _LONG_NAMES.get(name, name)},
        )
        for name, values in simulation.borrow_fields().items()
    }
    attributes = {
        "format_version": FIELDS_VERSION,
        "step": simulation.steps,
        "case": simulation.case.model_dump_json(exclude_none=True),
        "closure_hash": simulation.closure.closure.hash,
        "file_hashes": json.dumps(file_hashes or {}),
    }
    return xarray.Dataset(fields, _coordinates(simulation.grid) | {"time": simulation.time}, attributes)


def write_fields(fields: xarray.Dataset, path: Path, grid: Grid | None = None) -> None:
    """On several ranks, the coordinates are those of each one's block of the `grid`, or whole along all axes."""
    if not (grid and grid.block_of):
        with new_netcdf(path) as file:
            fields.dump_to_store(H5NetCDFStore(file))
        return
    whole = {name: line for name, line in _coordinates(grid.whole).items() if name in fields.coords}
    cut = {name: AXIS_NAMES.index(name[0]) for name, line in whole.items() if len(line) > fields.sizes[name]}
    parts = {
        name: Part.of(grid, values.to_numpy(), [cut.get(str(dimension)) for dimension in values.dims])
        for name, values in fields.items()
        if cut.keys() & values.dims
    }
    if not grid.ranks.is_first:
        for part in parts.values():
            part.send(grid.ranks)
        return
    with new_netcdf(path) as file:
        fields.drop_vars([*parts, *cut]).assign_coords(whole).dump_to_store(H5NetCDFStore(file))
        for name, part in parts.items():
            variable = file.create_variable(name, fields[name].dims, part.values.dtype)
            variable.attrs.update(fields[name].attrs)
            for window, piece in part.pieces(grid.ranks):
                variable[window] = piece


def require_known_format(data: Mapping[str, Any], newest: int) -> None:
    if data["format_version"] > newest:
        raise InputError("written by a newer eddyfold; upgrade to read it")


def write_json(data: Mapping[str, Any], path: Path, format_version: int = FORMAT_VERSION) -> None:
    write_text(path, json.dumps({"format_version": format_version, **data}, indent=2, allow_nan=False) + "\n")


def hardware(simulation: Simulation) -> dict[str, Any]:
    cores = {
        "threads": simulation.backend.threads,
        "ranks": simulation.ranks.size,
        "blocks": [*simulation.grid.tiling.counts],
    }
    return cores | {"device": simulation.device.name, "gpu": simulation.device.gpu}


@cache
def provenance() -> dict[str, Any]:
    libraries = {name: version(name) for name in ("numba", "numpy")}
    return {
        "versions": {"eddyfold": __version__, "python": platform.python_version(), **libraries},
        "cpu": f"{platform.machine()} {get_host_cpu_name()}",
    }
