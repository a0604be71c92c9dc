"""Pictures of one plane of a flow, with its bodies drawn in."""

from pathlib import Path

import numpy as np
import xarray
from matplotlib.figure import Figure

from solver.case.field_files import fields_on_disk
from solver.grid.grid import AXES, AXIS_NAMES, VELOCITY
from solver.runs.simulation import Simulation
from solver.studies.plotting.panels import settled
from solver.studies.plotting.pictures import Picture, colour_limits, draw_picture, to_the_edges
from solver.studies.plotting.scene import Scene
from surrogate_net.arrays import Array
from surrogate_net.files import replacing

_MAX_FRAMES = 240
Limits = tuple[float, float]


def pictures_figure(pictures: list[tuple[Picture, Limits | None]]) -> Figure:
    """Side by side or, if they are wide, in two columns or one."""
    aspect = pictures[0][0].aspect
    columns = min(len(pictures), 1 if aspect < 0.25 else 3 if aspect > 0.7 and len(pictures) != 4 else 2)
    rows, width = -(-len(pictures) // columns), min(11, 4.5 * columns) if aspect > 0.7 else 11
    figure = Figure((width, rows * (0.9 + (width / columns - 1.6) * aspect)), layout="constrained")
    for number, (picture, limits) in enumerate(pictures, 1):
        draw_picture(figure.add_subplot(rows, columns, number), picture, limits or colour_limits([picture]))
    return settled(figure)


class Plane:
    """The scene's usual one."""

    def __init__(self, simulation: Simulation) -> None:
        self._grid = simulation.grid.whole
        self.scene = Scene(self._grid, simulation.bodies.shapes)
        self.normal, self.index = self.scene.usual_plane
        self._axes = [axis for axis in AXES if axis != self.normal]

    def cut(self, values: Array) -> Array:
        """From values indexed [x, y, z]."""
        return np.moveaxis(values, self.normal, 0)[self.index]

    def vorticity(self, fields: xarray.Dataset) -> Array:
        """Across the plane, from fields that may still be on the disk."""
        (a, b), centres, place = self._axes, self._grid.centres, {AXIS_NAMES[self.normal]: self.index}
        first, second = (fields[f"{VELOCITY[axis]}_centre"].isel(place).to_numpy().T for axis in (a, b))
        return np.gradient(second, centres(a), axis=0) - np.gradient(first, centres(b), axis=1)

    def picture(self, values: Array, title: str) -> Picture:
        lines = {AXIS_NAMES[axis]: self._grid.centres(axis) for axis in self._axes}
        fixed = {AXIS_NAMES[self.normal]: self._grid.centres(self.normal)[self.index]}
        return Picture(lines, {x: self.scene.view(x) for x in lines}, values, title, self.scene, fixed)

    def figure(self, panels: list[tuple[Array, str, bool, float]]) -> Figure:
        """Each has its values, its title, whether they have both signs, and their largest size."""
        limits = [(-top if signed else 0, top) if top else None for _, _, signed, top in panels]
        return pictures_figure([(self.picture(*panel[:2]), ends) for panel, ends in zip(panels, limits, strict=True)])


def write_animation(plane: Plane, snapshots: list[Path], final: xarray.Dataset, path: Path) -> None:
    from matplotlib.animation import PillowWriter

    picture = plane.picture(plane.vorticity(final), "")
    figure, writer = Figure((7, 1 + 6.2 * picture.aspect), layout="constrained"), PillowWriter(fps=10)
    top = max(map(abs, colour_limits([picture])))
    image = draw_picture(axes := figure.subplots(), picture, (-top, top), has_bar=False)
    with replacing(path) as scratch, writer.saving(figure, scratch, dpi=90):
        for snapshot in snapshots[:: -(-len(snapshots) // _MAX_FRAMES)]:
            with fields_on_disk(snapshot) as fields:
                image.set_array(to_the_edges(plane.vorticity(fields)))
                axes.set_title(f"Vorticity at t = {float(fields['time']):.4g}")
            writer.grab_frame()
