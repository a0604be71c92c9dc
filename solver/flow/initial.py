"""The velocity that a case starts from: formulas, noise, a spectrum and an earlier run, added together."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import scipy.fft

from solver.kernels.grid import AXES, AXIS_NAMES, VELOCITY, Grid
from solver.setup.case import Case, SpectrumKeys
from solver.setup.values import formula_in
from solver.statistics.spectra import Shells
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import reading
from surrogate_net.symbolic.evaluate import evaluate


def resampled(values: Array, given: list[Array], wanted: list[Array], grid: Grid) -> Array:
    """Linear interpolation along each axis in turn, from the `given` coordinates."""
    for axis in AXES:
        period = None if axis in grid.bounded else grid.size[axis]
        places = np.arange(len(given[axis]) + bool(period))
        known = np.append(given[axis], given[axis][0] + period) if period else given[axis]
        place = np.interp(known[0] + (wanted[axis] - known[0]) % period if period else wanted[axis], known, places)
        below, share = place.astype(int), grid.along(axis, place % 1)
        values = (1 - share) * values.take(below, axis, mode="wrap") + share * values.take(below + 1, axis, mode="wrap")
    return values


def _noise(case: Case, grid: Grid, component: int) -> Array:
    rng, scale = np.random.default_rng([case.seed, component]), case.initial.noise_scale
    if scale is None:
        return rng.normal(size=grid.cells)
    counts = [min(max(round(grid.size[a] / scale), 2), grid.cells[a]) for a in AXES]
    lattice = [grid.origin[a] + (np.arange(n) + rng.uniform()) * grid.size[a] / n for a, n in enumerate(counts)]
    values = resampled(rng.normal(size=counts), lattice, grid.positions(component), grid)
    return (values - values.mean()) / values.std()


def _from_spectrum(table: SpectrumKeys, grid: Grid, seed: int) -> list[Array]:
    """Random phases, divergence-free on the staggered grid, with each shell's energy as in the table."""
    shells, rng = Shells(grid), np.random.default_rng([seed, 7])
    modes = np.array([scipy.fft.rfftn(rng.normal(size=grid.cells), norm="forward") for _ in AXES])
    slopes = [np.expm1(1j * k * grid.spacing(axis)) / grid.spacing(axis) for axis, k in enumerate(shells.components)]
    potential = sum(slope * u for slope, u in zip(slopes, modes, strict=True)) / (
        sum(abs(s) ** 2 for s in slopes) + 1e-300
    )
    for slope, u in zip(slopes, modes, strict=True):
        u -= slope.conj() * potential
    factors = np.sqrt(table.at(shells.wavenumbers) / shells.of_modes(modes))
    modes *= np.concatenate([[0], factors, [0]])[shells.numbers]
    return [scipy.fft.irfftn(u, grid.cells, norm="forward") for u in modes]


def _from_run(path: str, grid: Grid) -> list[Array]:
    from solver.runs.stored import open_fields

    fields, found = open_fields(Path(path)), []
    for i in AXES:
        u = fields[VELOCITY[i]].transpose()
        found.append(resampled(u.to_numpy(), [u[name].to_numpy() for name in u.dims], grid.positions(i), grid))
        faces, centres = (fields[AXIS_NAMES[i] + ending].to_numpy() for ending in ("_face", ""))
        ends = np.array([faces[0], 2 * centres[-1] - faces[-1]])
        if len(faces) > 1 and not grid.is_flat(i) and np.abs(ends - grid.edges(i)[[0, -1]]).max() > 1e-6 * grid.size[i]:
            raise InputError(f"{path} has another box: its {AXIS_NAMES[i]} runs from {ends[0]:g} to {ends[1]:g}")
    return found


def initial_velocity(case: Case, grid: Grid) -> list[Array]:
    """Each component on its own faces, indexed [x, y, z]. An earlier run takes the place of all else."""
    keys, velocity = case.initial, []
    if keys.run:
        with reading("initial.run"):
            velocity = _from_run(keys.run, grid)
    for i in AXES[len(velocity) :]:
        with np.errstate(all="ignore"):
            formula = formula_in(getattr(keys, VELOCITY[i]), "xyz")
            (values,) = evaluate([formula], np.ix_(*grid.positions(i)).__getitem__)
        velocity.append(values + keys.noise * _noise(case, grid, i) if keys.noise else values)
    if keys.spectrum and not keys.run:
        velocity = [u + more for u, more in zip(velocity, _from_spectrum(keys.spectrum, grid, case.seed), strict=True)]
    for name, values in zip(VELOCITY, velocity, strict=True):
        if not np.all(np.abs(values) < 1e15):  # so that squares fit in float32
            raise InputError(f"initial.{name} is not finite, or exceeds 1e15, somewhere on the grid")
    return [np.broadcast_to(values, grid.cells) for values in velocity]
