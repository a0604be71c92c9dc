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

import cpuinfo
import xarray

from solver import __version__
from solver.flow.equations import STRESS
from solver.flow.simulation import Simulation
from solver.kernels.grid import AXES, AXIS_NAMES, VELOCITY
from surrogate_net.errors import InputError
from surrogate_net.files import reading, replacing, write_text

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
        for path in earlier:
            path.unlink()


def dataset(simulation: Simulation) -> xarray.Dataset:
    """The fields now, each on its own staggered coordinates, indexed [z, y, x]. The next step changes them."""
    grid = simulation.grid
    coordinates: dict[str, Any] = {AXIS_NAMES[axis]: grid.centres(axis) for axis in AXES}
    coordinates |= {f"{AXIS_NAMES[axis]}_face": grid.faces(axis) for axis in AXES}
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
    return xarray.Dataset(fields, coordinates | {"time": simulation.time}, attributes)


def write_fields(fields: xarray.Dataset, path: Path) -> None:
    with replacing(path) as scratch:
        fields.to_netcdf(scratch, engine="h5netcdf")


def require_known_format(data: Mapping[str, Any]) -> None:
    if data["format_version"] > FORMAT_VERSION:
        raise InputError("written by a newer eddyfold; upgrade to read it")


def write_json(data: Mapping[str, Any], path: Path) -> None:
    write_text(path, json.dumps({"format_version": FORMAT_VERSION, **data}, indent=2, allow_nan=False) + "\n")


def hardware(simulation: Simulation) -> dict[str, Any]:
    return {"threads": simulation.team.size, "device": simulation.device.name, "gpu": simulation.device.gpu}


@cache
def provenance() -> dict[str, Any]:
    libraries = {name: version(name) for name in ("numba", "numpy")}
    return {
        "versions": {"eddyfold": __version__, "python": platform.python_version(), **libraries},
        "cpu": cpuinfo.get_cpu_info().get("brand_raw", platform.machine()),
    }
