"""A formula's values at a station, from stored variables on the cells' centres."""

from collections.abc import Mapping
from functools import cache

import numpy as np
import xarray

from solver.grid.grid import AXIS_NAMES, VELOCITY, Grid
from solver.physics.closures.point import GRADIENT, point_of_columns
from solver.physics.closures.quantities import at_point
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.symbolic.evaluate import evaluate
from surrogate_net.symbolic.expr import Expr, call, total, variable, variables
from surrogate_net.symbolic.parse import parse

_SLOPES = {name: (VELOCITY[i], AXIS_NAMES[j]) for (i, j), name in GRADIENT.items()}


@cache
def _of_gradient() -> dict[str, Expr]:
    """Those of a closure's quantities that need nothing else."""
    return {name: e for name, e in at_point(point_of_columns(True)).items() if {*variables([e])} <= _SLOPES.keys()}


def known_names(data: xarray.Dataset, numbers: Mapping[str, float]) -> dict[str, Expr]:
    names = {str(name): variable(name) for name in (*numbers, *data.variables)}
    derived = dict[str, Expr]()
    if "u" in data:
        derived |= _of_gradient() | {"speed": call("sqrt", total(names[u] ** 2 for u in VELOCITY))}
    if "uu" in data:
        derived |= {f"{u}_rms": call("sqrt", abs(names[u + u])) for u in VELOCITY}
        derived["tke"] = 0.5 * total(names[u + u] for u in VELOCITY)
    return derived | names


def _around(data: xarray.Dataset, name: str, place: float, grid: Grid) -> xarray.Dataset:
    """The four entries nearest a place, which are enough for slopes there. Others may stay on the disk."""
    line, axis = data[name].to_numpy(), AXIS_NAMES.find(name)
    low, high = line[[0, -1]] if axis < 0 else grid.edges(axis)[[0, -1]]
    if not low - 1e-9 * (high - low) <= place <= high + 1e-9 * (high - low):
        raise InputError(f"{name} = {place:g} is outside the run's {low:g} to {high:g}")
    laps, cells = np.divmod(np.searchsorted(line, place) + np.arange(-2, 2), len(line))
    if axis < 0 or axis in grid.bounded:
        return data.isel({name: cells[laps == 0]})
    return data.isel({name: cells}).assign_coords({name: line[cells] + laps * (high - low)})


def sampled(
    data: xarray.Dataset, formulas: list[str], station: Mapping[str, float], grid: Grid, numbers: Mapping[str, float]
) -> list[xarray.DataArray]:
    """Interpolated to the station. Slopes are central differences, and 0 along an axis that was averaged over."""
    for name, place in station.items():
        data = _around(data, name, place, grid)
    template = next(iter(data.values()))

    def lookup(name: str) -> Array | float:
        if name in data.variables:
            return data[name].broadcast_like(template).transpose(*template.dims).to_numpy().astype(float)
        if name in numbers:
            return np.float64(numbers[name])
        u, x = _SLOPES[name]
        if x not in template.dims:
            return np.float64(0)
        return np.gradient(lookup(u), data[x], axis=template.get_axis_num(x), edge_order=2 if len(data[x]) > 2 else 1)

    known = known_names(data, numbers)
    with np.errstate(all="ignore"):
        values = evaluate([parse(formula, known) for formula in formulas], lookup)
    found = [xarray.DataArray(np.broadcast_to(v, template.shape), template.coords, template.dims) for v in values]
    for name, place in station.items():
        line = data[name].to_numpy()
        shares = np.array([np.interp(place, line, one) for one in np.eye(len(line))])
        used = np.flatnonzero(shares)
        found = [
            (one.isel({name: used}) * xarray.DataArray(shares[used], dims=name)).sum(name, skipna=False)
            for one in found
        ]
    return found
