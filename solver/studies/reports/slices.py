"""Pictures of one plane of a flow, with its bodies drawn in."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from solver.case.field_files import fields_on_disk
from solver.grid.grid import AXES, AXIS_NAMES, VELOCITY
from solver.physics.bodies.shapes import Section
from solver.runs.simulation import Simulation
from surrogate_net.arrays import Array
from surrogate_net.files import replacing

_MAX_FRAMES = 240


class Plane:
    """Normal to the flat axis, or else to z unless the walls are there; through the first body, or the middle."""

    def __init__(self, simulation: Simulation) -> None:
        self._grid, self._shapes = simulation.grid.whole, simulation.bodies.shapes
        grid = self._grid
        self._normal = grid.cells.index(1) if 1 in grid.cells else 1 if list(grid.walled) == [2] else 2
        self._axes = [axis for axis in AXES if axis != self._normal]
        self._limits = [grid.edges(axis)[[0, -1]] for axis in self._axes]
        self.index = 3 * grid.cells[self._normal] // 8  # off the planes of symmetry
        if self._shapes and self._normal == 2:
            corners = np.vstack([shape.bounds[:, :2] for shape in self._shapes])
            low, high = corners.min(axis=0), corners.max(axis=0)
            size = max(high - low)
            near = [(low[0] - size, high[0] + 7 * size), (low[1] - 2 * size, high[1] + 2 * size)]
            self._limits = [np.clip(part, ends[0], ends[1]) for part, ends in zip(near, self._limits, strict=True)]
            if (shape := self._shapes[0]).dimensions == 3:
                self.index = int(np.abs(grid.centres(2) - shape.bounds[:, 2].mean()).argmin())

    @property
    def aspect(self) -> float:
        return float(np.clip(np.ptp(self._limits[1]) / np.ptp(self._limits[0]), 0.2, 1.2))

    def cut(self, values: Array) -> Array:
        """From values indexed [x, y, z]."""
        return np.moveaxis(values, self._normal, 0)[self.index]

    def of(self, fields: xarray.Dataset, name: str) -> Array:
        """From a variable at the centres, which may still be on the disk."""
        return fields[name].isel({AXIS_NAMES[self._normal]: self.index}).to_numpy().T

    def speed(self, fields: xarray.Dataset) -> Array:
        return np.sqrt(sum(self.of(fields, f"{name}_centre") ** 2 for name in VELOCITY))

    def vorticity(self, fields: xarray.Dataset) -> Array:
        (a, b), centres = self._axes, self._grid.centres
        first, second = (self.of(fields, f"{VELOCITY[axis]}_centre") for axis in (a, b))
        return np.gradient(second, centres(a), axis=0) - np.gradient(first, centres(b), axis=1)

    def draw(self, axes: Axes, values: Array, title: str, signed: bool, top: float | None = None) -> Any:
        top = top or float(np.quantile(np.abs(values), 0.97 if signed else 0.999)) or float(np.abs(values).max()) or 1.0
        limits = (-top, top) if signed else (min(0, values.min()), top)
        edges = map(self._grid.edges, self._axes)
        image = axes.pcolormesh(*edges, values.T, cmap="RdBu_r" if signed else "magma", clim=limits, rasterized=True)
        for shape in self._shapes if self._normal == 2 else ():
            if isinstance(shape, Section):
                axes.fill(*shape.outline.T, color="#6b7680", linewidth=0)
            else:
                points = shape.surface()
                near = np.abs(points[:, 2] - self._grid.centres(2)[self.index]) < 0.01 * np.ptp(points[:, 2])
                axes.plot(*points[near, :2].T, ",", color="#6b7680")
        names = [AXIS_NAMES[axis] for axis in self._axes]
        axes.set(title=title, xlabel=names[0], ylabel=names[1], xlim=self._limits[0], ylim=self._limits[1])
        axes.set_box_aspect(self.aspect)
        return image

    def figure(self, panels: list[tuple[Array, str, bool, float | None]]) -> Figure:
        """Side by side, or in two columns if the plane is wide."""
        columns = min(len(panels), 3 if self.aspect > 0.7 else 2)
        rows = -(-len(panels) // columns)
        figure = Figure((11, rows * (0.9 + (11 / columns - 1.3) * self.aspect)), layout="constrained")
        for number, panel in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, number)
            bar = figure.colorbar(self.draw(axes, *panel), cax=axes.inset_axes((1.03, 0, 0.03, 1)))
            bar.formatter.set_powerlimits((-2, 3))  # type: ignore[attr-defined]
        return figure


def write_animation(plane: Plane, snapshots: list[Path], final: xarray.Dataset, path: Path) -> None:
    from matplotlib.animation import PillowWriter

    figure, writer = Figure((7, 1 + 6.2 * plane.aspect), layout="constrained"), PillowWriter(fps=10)
    axes = figure.subplots()
    image = plane.draw(axes, plane.vorticity(final), "", signed=True)
    with replacing(path) as scratch, writer.saving(figure, scratch, dpi=90):
        for snapshot in snapshots[:: -(-len(snapshots) // _MAX_FRAMES)]:
            with fields_on_disk(snapshot) as fields:
                image.set_array(plane.vorticity(fields).T)
                axes.set_title(f"Vorticity at t = {float(fields['time']):.4g}")
            writer.grab_frame()
