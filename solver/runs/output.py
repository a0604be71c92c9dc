"""The folder that a run writes. docs/files.md describes each file."""

from __future__ import annotations

import json
import platform
import re
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5netcdf
import xarray
from llvmlite.binding import get_host_cpu_name

from solver import __version__
from solver.flow.equations import STRESS
from solver.flow.simulation import Simulation
from solver.kernels.grid import AXES, AXIS_NAMES, VELOCITY, Grid
from solver.ranks.parts import Part
from surrogate_net.errors import InputError
from surrogate_net.files import leftovers, reading, replacing, write_text

FORMAT_VERSION = 1
_LONG_NAMES = {"p": "kinematic pressure", "nu_t": "eddy viscosity"}
_LONG_NAMES |= {name: f"subgrid stress {name[-2:]}, apart from the eddy viscosity's" for name in STRESS.values()}
_LONG_NAMES |= {name: f"velocity along {axis}" for name, axis in zip(VELOCITY, AXIS_NAMES, strict=True)}
# Viewers such as ParaView show only variables that share one set of coordinates.
_LONG_NAMES |= {f"{name}_centre": f"{name} at the centres" for name in VELOCITY}
RUN_FILES = (
    r"final\.nc|series\.csv|summary\.json|snapshot_\d+\.nc|statistics\.nc|checkpoint\.npz|report\.html|animation\.gif"
)


def safe_name(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name)


def aligned(rows: list[list[str]]) -> str:
    """A table as text. An empty row leaves an empty line."""
    widths = [max(map(len, column)) for column in zip(*filter(None, rows), strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def default_folder(name: str, latest: bool = False) -> Path:
    """The next of runs/NAME, runs/NAME_2, …, or the `latest` that is there."""
    matches = (re.fullmatch(rf"{safe_name(name)}(?:_(\d+))?", path.name) for path in Path("runs").glob("*"))
    number = max((int(match[1] or 1) for match in matches if match), default=0) + (not latest)
    return Path("runs", safe_name(name) + f"_{number}" * (number > 1))


def earlier_results(folder: Path, pattern: str, overwrite: bool) -> list[Path]:
    """The files in `folder` that new results would replace. It is an error to find any without `overwrite`."""
    with reading(folder):
        found = sorted(p for p in folder.iterdir() if re.fullmatch(pattern, p.name)) if folder.exists() else []
        if found and not overwrite:
            raise InputError(f"holds earlier results ({found[0].name}); choose another folder, or add --overwrite")
    return found


def start_folder(folder: Path, earlier: list[Path]) -> None:
    with reading(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for path in earlier + leftovers(folder):
            path.unlink()


def _coordinates(grid: Grid) -> dict[str, Any]:
    centres = {AXIS_NAMES[axis]: grid.centres(axis) for axis in AXES}
    return centres | {f"{AXIS_NAMES[axis]}_face": grid.faces(axis) for axis in AXES}


def dataset(simulation: Simulation) -> xarray.Dataset:
    """The fields now, each on its own staggered coordinates, indexed [z, y, x]. The next step changes them."""
    fields = {
        name: (
            [AXIS_NAMES[axis] + "_face" * (name == VELOCITY[axis]) for axis in reversed(AXES)],
            values.T,
            {"long_name": _LONG_NAMES[name]},
        )
        for name, values in simulation.borrow_fields().items()
    }
    attributes = {
        "format_version": FORMAT_VERSION,
        "step": simulation.steps,
        "case": simulation.case.model_dump_json(exclude_none=True),
        "closure_hash": simulation.closure.closure.hash,
    }
    return xarray.Dataset(fields, _coordinates(simulation.grid) | {"time": simulation.time}, attributes)


def write_fields(fields: xarray.Dataset, path: Path, grid: Grid | None = None) -> None:
    """On several ranks, the coordinates are those of each one's block of the `grid`, or whole along all axes."""
    if not (grid and grid.block_of):
        with replacing(path) as scratch:
            fields.to_netcdf(scratch, engine="h5netcdf")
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
    with replacing(path) as scratch:
        fields.drop_vars([*parts, *cut]).assign_coords(whole).to_netcdf(scratch, engine="h5netcdf")
        with h5netcdf.File(scratch, "a") as file:
            for name, part in parts.items():
                variable = file.create_variable(name, fields[name].dims, part.values.dtype)
                variable.attrs.update(fields[name].attrs)
                for window, piece in part.pieces(grid.ranks):
                    variable[window] = piece


def require_known_format(data: Mapping[str, Any]) -> None:
    if data["format_version"] > FORMAT_VERSION:
        raise InputError("written by a newer eddyfold; upgrade to read it")


def write_json(data: Mapping[str, Any], path: Path) -> None:
    write_text(path, json.dumps({"format_version": FORMAT_VERSION, **data}, indent=2, allow_nan=False) + "\n")


def hardware(simulation: Simulation) -> dict[str, Any]:
    cores = {
        "threads": simulation.team.size,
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
