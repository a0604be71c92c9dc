"""A case's box and bodies, as pictures need them."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from solver.case.case import Case
from solver.grid.grid import AXES, AXIS_NAMES, Grid
from solver.grid.meshing import grid_of
from solver.physics.bodies.base import Shape
from solver.physics.bodies.placing import placed
from solver.physics.bodies.shapes import Section
from solver.physics.bodies.union import BodyUnion
from surrogate_net.arrays import Array

_SOLID = "#8a939b"
_SAMPLES = 500  # along each side of a picture, to find a body's outline


class Scene:
    """Places are given by the letters of the axes."""

    def __init__(self, grid: Grid, shapes: list[Shape]) -> None:
        self.grid, self._bodies = grid, BodyUnion(grid)
        self._bodies.shapes = shapes

    @classmethod
    def of(cls, case: Case) -> Scene:
        grid = grid_of(case)
        return cls(grid, [placed(keys, grid) for keys in case.bodies])

    def ends(self, letter: str) -> Array:
        return self.grid.edges(AXIS_NAMES.index(letter))[[0, -1]]

    @property
    def usual_plane(self) -> tuple[int, int]:
        """Its normal, and its cell along that: through the first body, or else off the planes of symmetry.

        It is normal to the flat axis, or to the one along which bodies do not vary, or to z unless the walls are there.
        """
        grid, shapes = self.grid, self._bodies.shapes
        varying = {axis for shape in shapes for axis in shape.axes} or set(grid.walled)
        normal = grid.cells.index(1) if 1 in grid.cells else max({*AXES} - varying, default=2)
        if shapes and normal in shapes[0].axes:
            return normal, int(np.abs(grid.centres(normal) - shapes[0].bounds[:, normal].mean()).argmin())
        return normal, 3 * grid.cells[normal] // 8

    def view(self, letter: str) -> Array:
        """The ends of the box or, along x and y, of the part that holds the bodies and their wake."""
        if not (shapes := self._bodies.shapes) or letter == "z":
            return self.ends(letter)
        corners = np.vstack([shape.bounds[:, :2] for shape in shapes])
        margins = np.ptp(corners, axis=0).max() * np.array([-1, 7] if letter == "x" else [-2, 2])
        along = corners[:, AXIS_NAMES.index(letter)]
        near = np.clip(margins + np.array([along.min(), along.max()]), *self.ends(letter))
        return near if np.ptp(near) < 0.7 * np.ptp(self.ends(letter)) else self.ends(letter)

    def is_solid(self, places: Mapping[str, Array | float]) -> Array:
        """At places that broadcast together. A body that varies along an axis which is left out does not count."""
        lines = np.broadcast_arrays(*(places.get(x, self.ends(x).mean()) for x in AXIS_NAMES))
        some = BodyUnion(self.grid)
        some.shapes = [shape for shape in self._bodies.shapes if all(AXIS_NAMES[a] in places for a in shape.axes)]
        return some.contains(np.stack(lines, axis=-1).reshape(-1, 3)).reshape(lines[0].shape)

    def draw_bodies(self, axes: Axes, views: Mapping[str, Array], fixed: Mapping[str, float]) -> None:
        """`views` holds the ends of the horizontal axis, and then of the vertical one."""
        sections = [shape for shape in self._bodies.shapes if isinstance(shape, Section) and list(views) == ["x", "y"]]
        for section in sections:
            axes.fill(*section.outline.T, color=_SOLID, linewidth=0, zorder=3)
        if others := [shape for shape in self._bodies.shapes if shape not in sections]:
            lines = [np.linspace(low, high, _SAMPLES) for low, high in views.values()]
            places = dict(zip(views, np.meshgrid(*lines), strict=True))
            solid = Scene(self.grid, others).is_solid({**fixed, **places})
            axes.contourf(*lines, solid.astype(float), [0.5, 1.5], colors=_SOLID, zorder=3)
