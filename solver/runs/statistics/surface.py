"""The mean pressure on the surface of a section."""

import numpy as np
import xarray

from solver.physics.bodies.shapes import Section
from solver.runs.simulation import Simulation
from solver.runs.statistics.monitors import reference_speed

_POINTS, _CELLS_OUT = 200, 1.5


def surface_pressure(simulation: Simulation, pressure: xarray.DataArray) -> xarray.Dataset:
    """C_p around each section, anticlockwise. It is read a little way out, where every cell is fluid.

    The reference is the mean pressure on the lower x face. `pressure` is on the centres, with or without z.
    """
    block, grid = simulation.grid, simulation.grid.whole
    values = block.tiling.joined(block.mean(np.atleast_3d(pressure.to_numpy().T), [2]), [0, 1])
    plane = xarray.DataArray(values[..., 0], {"x": grid.centres(0), "y": grid.centres(1)})
    far, curves = float(np.average(plane.isel(x=0), weights=grid.widths(1))), []
    for shape in (shape for shape in simulation.bodies.shapes if isinstance(shape, Section)):
        x, y = shape.surface(_POINTS).T
        normals = np.array([np.roll(y, -1) - np.roll(y, 1), np.roll(x, 1) - np.roll(x, -1)])
        cell = np.maximum(*(np.interp(line, grid.centres(a), grid.widths(a)) for a, line in enumerate((x, y))))
        out = np.array([x, y]) + _CELLS_OUT * cell * normals / np.hypot(*normals)
        values = plane.interp(x=("point", out[0]), y=("point", out[1])).to_numpy()
        curves.append([x, y, 2 * (values - far) / reference_speed(simulation) ** 2])
    names = ("surface_x", "surface_y", "surface_pressure")
    return xarray.Dataset(
        {name: (("body", "point"), np.array(v)) for name, v in zip(names, zip(*curves, strict=True), strict=False)}
    )
