"""Training rows from snapshots of a fine flow: a coarse cell's resolved quantities, and its subgrid dissipation."""

import glob
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray

from solver.case.case import Case
from solver.case.fingerprints import NUMERICS_VERSION, file_hash
from solver.grid.grid import AXIS_NAMES, VELOCITY, Grid
from solver.physics.closures.gradients import GradientForm
from solver.physics.closures.point import columns_of
from solver.physics.initial import resampled
from solver.runs.audit import random_nodes
from solver.runs.simulation import Simulation
from solver.studies.filtering import subgrid_dissipation
from solver.studies.running import run
from solver.studies.scoring.resources import Resources
from solver.studies.scoring.store import key_of, key_of_run
from solver.studies.training.recipe import DataKeys
from surrogate_net.arrays import Array, require_finite
from surrogate_net.errors import InputError, unknown
from surrogate_net.files import reading, replacing

Columns = dict[str, Array]


def _given_files(keys: DataKeys) -> list[Path]:
    if not (files := sorted(map(Path, glob.glob(str(keys.snapshots))))):  # noqa: PTH207, since the pattern is absolute
        raise InputError(f"snapshots: no file matches {keys.snapshots}")
    return files


def check_source(keys: DataKeys) -> None:
    if keys.case:
        key_of_run(keys.cases()[0])  # which reads its closure, and the files that it names
    if keys.snapshots:
        _given_files(keys)


def _component(data: xarray.Dataset, i: int, grid: Grid) -> Array:
    names = {str(name).lower(): name for name in data.data_vars}
    if VELOCITY[i] not in names:
        raise unknown("variable", VELOCITY[i], names)
    u = data[names[VELOCITY[i]]].squeeze(drop=True)
    along = {str(name)[0].lower(): name for name in u.dims if name in u.coords}
    letters = [AXIS_NAMES[axis] for axis in grid.active_axes]
    if sorted(along) != letters or u.ndim != len(letters):
        raise InputError(f"{u.name} has the dimensions {u.dims}; it needs one with coordinates for each of {letters}")
    u = u.sortby(list(u.dims)).transpose(*(along[letter] for letter in letters))
    places = [u[along[x]].to_numpy() if x in along else grid.centres(axis) for axis, x in enumerate(AXIS_NAMES)]
    for axis in grid.active_axes:
        line, (low, high) = places[axis], grid.edges(axis)[[0, -1]]
        margins = np.array([line[0] - low, high - line[-1]]) / np.diff(line)[[0, -1]]
        if not -0.01 < margins.min() <= margins.max() < 1.01:  # in cells
            raise InputError(
                f"its {AXIS_NAMES[axis]} runs from {line[0]:g} to {line[-1]:g}, and the case's from {low:g} to {high:g}"
            )
    require_finite(values := u.to_numpy().reshape([len(line) for line in places]), str(u.name))
    return resampled(lambda kept: values[np.ix_(*kept)], places, grid.positions(i), grid)


def read_velocity(path: Path, grid: Grid) -> list[Array]:
    """u, v and w from a netCDF file, staggered or not, interpolated to the grid's faces."""
    with reading(path), xarray.open_dataset(path, decode_times=False) as data:
        return [_component(data, i, grid) for i in range(len(VELOCITY))]


def _run(keys: DataKeys, case: Case, work: Path, resources: Resources) -> list[Path]:
    assert keys.snapshot_every
    case = case.with_settings({"output": {"snapshot_every": keys.snapshot_every, "report": False}})
    folder = work / f"fine_{key_of_run(case, keys.snapshot_every, NUMERICS_VERSION)}"
    if not (folder / "final.nc").exists():
        keywords: dict[str, Any] = {
            "threads": resources.threads,
            "device": resources.device,
            "progress": resources.bars.shown,
        }
        run(case, out=folder, resume=True, **keywords)
    files = sorted(folder.glob("snapshot_*.nc"))
    return [path for path in files if int(path.stem[-5:]) * keys.snapshot_every >= keys.start * (1 - 1e-9)]


def _filtered(
    case: Case, grids: Sequence[Case], rows: int, files: Sequence[Path], resources: Resources, form: GradientForm
) -> list[Columns]:
    with resources.bars.working("Setting up and compiling"):
        fine = Simulation(case.with_settings({"initial": {}, "closure.mode": "exact"}), resources.threads)
        coarse = [Simulation(grid, 1) for grid in grids]
    parts: list[list[Columns]] = [[] for _ in coarse]
    for number in resources.bars.count(f"Filtering {case.name}", len(files)):
        fine.set_velocity(read_velocity(files[number], fine.grid))
        for target, found, fields in zip(coarse, parts, subgrid_dissipation(fine, coarse), strict=True):
            target.steps = number  # so that each snapshot samples other cells
            nodes = random_nodes(target, rows, stream=5)
            target.context.update_gradient(form)
            known = columns_of(target.context.point(form))
            values = target.stencils.evaluate(list(known.values()), target.state, nodes)
            values += [fields[0][nodes], fields[1][nodes], np.full(len(nodes[0]), number)]
            found.append(dict(zip([*known, "dissipation", "per_viscosity", "snapshot"], values, strict=True)))
    return [{name: np.concatenate([part[name] for part in found]) for name in found[0]} for found in parts]


def filtered_rows(keys: DataKeys, work: Path, resources: Resources, form: GradientForm = "staggered") -> list[Columns]:
    """For each coarse grid. They are kept in `work`, and depend on nothing of the closure but its gradient's form."""
    case, grids = keys.cases()
    given = _given_files(keys) if keys.snapshots else []
    source = key_of_run(case, [*map(file_hash, given)], keys.start, keys.snapshot_every, keys.rows, NUMERICS_VERSION)
    paths = [work / f"rows_{key_of(source, grid.grid.cells, form)}.npz" for grid in grids]
    if not all(path.exists() for path in paths):
        if not (files := given or _run(keys, case, work, resources)):
            raise InputError(f"the run of {case.name} takes no snapshot after start = {keys.start:g}")
        for path, columns in zip(paths, _filtered(case, grids, keys.rows, files, resources, form), strict=True):
            with replacing(path) as scratch:
                np.savez(scratch, allow_pickle=False, **columns)
    found = []
    for path in paths:
        with reading(path), np.load(path) as stored:
            found.append(dict(stored))
    return found
