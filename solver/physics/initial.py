"""The velocity that a case starts from: formulas, noise, a spectrum and an earlier run, added together."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from solver.case.case import Case, InitialKeys, SpectrumKeys
from solver.case.values import formula_in
from solver.grid.grid import AXES, AXIS_NAMES, VELOCITY, Grid
from solver.grid.spectra import Shells
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import reading
from surrogate_net.symbolic.evaluate import evaluate

if TYPE_CHECKING:
    import xarray

Reader = Callable[[Sequence[Array]], Array]  # gives the values at some rising indices along x, y and z


def resampled(read: Reader, given: list[Array], wanted: list[Array], grid: Grid) -> Array:
    """Linear interpolation along each axis in turn, from the `given` coordinates. It reads only what it needs."""
    needed, pairs, shares = [], [], []
    for axis in AXES:
        period = None if axis in grid.bounded else grid.size[axis]
        places = np.arange(len(given[axis]) + bool(period))
        known = np.append(given[axis], given[axis][0] + period) if period else given[axis]
        place = np.interp(known[0] + (wanted[axis] - known[0]) % period if period else wanted[axis], known, places)
        indices, pair = np.unique((place.astype(int) + np.array([[0], [1]])) % len(given[axis]), return_inverse=True)
        needed.append(indices)
        pairs.append(pair.reshape(2, -1))
        shares.append(grid.along(axis, place % 1))
    values = read(needed)
    for axis, ((below, above), share) in enumerate(zip(pairs, shares, strict=True)):
        values = (1 - share) * values.take(below, axis) + share * values.take(above, axis)
    return values


def _normal(rng: np.random.Generator, counts: Sequence[int], kept: Sequence[Array]) -> Array:
    """Some of so many random numbers. Each rank draws them all, a layer at a time, so that all draw the same."""
    values, places = np.empty(list(map(len, kept))), {index: n for n, index in enumerate(kept[0].tolist())}
    for index in range(counts[0]):
        layer = rng.normal(size=counts[1:])
        if index in places:
            values[places[index]] = layer[np.ix_(*kept[1:])]
    return values


def _white_noise(rng: np.random.Generator, grid: Grid) -> Array:
    return _normal(rng, grid.whole.cells, [np.arange(side.start, side.stop) for side in grid.window])


def _noise(case: Case, grid: Grid, component: int) -> Array:
    rng, scale = np.random.default_rng([case.seed, component]), case.initial.noise_scale
    if scale is None:
        return _white_noise(rng, grid)
    counts = [min(max(round(grid.size[a] / scale), 2), grid.whole.cells[a]) for a in AXES]
    lattice = [grid.origin[a] + (np.arange(n) + rng.uniform()) * grid.size[a] / n for a, n in enumerate(counts)]
    values = resampled(partial(_normal, rng, counts), lattice, grid.positions(component), grid)
    values -= grid.ranks.sum(values.sum()) / grid.whole.count
    return values / np.sqrt(grid.ranks.sum(np.sum(values**2)) / grid.whole.count)


def _from_spectrum(table: SpectrumKeys, grid: Grid, seed: int) -> list[Array]:
    """Random phases, divergence-free on the staggered grid, with each shell's energy as in the table."""
    shells, rng = Shells(grid), np.random.default_rng([seed, 7])
    modes = np.array([shells.modes(_white_noise(rng, grid)) for _ in AXES])
    slopes = [np.expm1(1j * k * grid.spacing(axis)) / grid.spacing(axis) for axis, k in enumerate(shells.components)]
    potential = sum(slope * u for slope, u in zip(slopes, modes, strict=True)) / (
        sum(abs(s) ** 2 for s in slopes) + 1e-300
    )
    for slope, u in zip(slopes, modes, strict=True):
        u -= slope.conj() * potential
    factors = np.sqrt(table.at(shells.wavenumbers) / shells.of_modes(modes))
    modes *= np.concatenate([[0], factors, [0]])[shells.numbers]
    return list(map(shells.values, modes))


def _stored(u: xarray.DataArray, kept: Sequence[Array]) -> Array:
    """From a variable on disk, indexed [z, y, x], a run of rows at a time."""
    runs = [slice(run[0], run[-1] + 1) for run in np.split(kept[1], np.flatnonzero(np.diff(kept[1]) > 1) + 1)]
    return np.array([np.vstack([u.variable[k, run].to_numpy()[:, kept[0]] for run in runs]) for k in kept[2]]).T


def stored_velocity(path: str, grid: Grid) -> list[Array]:
    from solver.case.field_files import fields_on_disk

    found = []
    with fields_on_disk(Path(path)) as fields:
        for i, u in enumerate(fields[name] for name in VELOCITY):
            faces, centres = (fields[AXIS_NAMES[i] + ending].to_numpy() for ending in ("_face", ""))
            ends, own = np.array([faces[0], 2 * centres[-1] - faces[-1]]), grid.whole.edges(i)[[0, -1]]
            if len(faces) > 1 and not grid.is_flat(i) and np.abs(ends - own).max() > 1e-6 * grid.size[i]:
                raise InputError(f"{path} has another box: its {AXIS_NAMES[i]} runs from {ends[0]:g} to {ends[1]:g}")
            given = [u[name].to_numpy() for name in reversed(u.dims)]
            found.append(resampled(partial(_stored, u), given, grid.positions(i), grid))
    return found


def _on_faces(formula: str, grid: Grid, component: int) -> Array:
    with np.errstate(all="ignore"):
        return evaluate([formula_in(formula, "xyz")], np.ix_(*grid.positions(component)).__getitem__)[0]


def noise_amplitude(keys: InitialKeys, grid: Grid, component: int) -> Array:
    return _on_faces(str(keys.noise), grid, component)


def formula_velocity(keys: InitialKeys, grid: Grid) -> list[Array]:
    """Values that broadcast over [x, y, z]."""
    return [_on_faces(getattr(keys, name), grid, i) for i, name in enumerate(VELOCITY)]


def initial_velocity(case: Case, grid: Grid) -> list[Array]:
    """Each component on its own faces, indexed [x, y, z]. An earlier run takes the place of all else."""
    keys = case.initial
    if keys.run:
        with reading("initial.run"):
            velocity = stored_velocity(keys.run, grid)
    else:
        velocity = formula_velocity(keys, grid)
        for i in AXES if keys.noise else ():
            if not np.isfinite(amplitude := noise_amplitude(keys, grid, i)).all():
                raise InputError("initial.noise is not finite somewhere on the grid")
            velocity[i] = velocity[i] + amplitude * _noise(case, grid, i)
    if keys.spectrum and not keys.run:
        velocity = [u + more for u, more in zip(velocity, _from_spectrum(keys.spectrum, grid, case.seed), strict=True)]
    for name, values in zip(VELOCITY, velocity, strict=True):
        if not np.all(np.abs(values) < 1e15):  # so that squares fit in float32
            raise InputError(f"initial.{name} is not finite, or exceeds 1e15, somewhere on the grid")
    return [np.broadcast_to(values, grid.cells) for values in velocity]
