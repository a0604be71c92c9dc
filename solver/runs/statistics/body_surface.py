"""Points on the wetted surface of the bodies: where it crosses the grid lines between a fluid and a solid centre.

Only `contains` is asked of the bodies, so this serves any shape and any union of shapes.
"""

from typing import NamedTuple

import numpy as np

from solver.grid.grid import AXES, Grid
from solver.physics.bodies.crossings import crossing, in_box, normals
from solver.physics.bodies.immersed import Bodies
from surrogate_net.arrays import Array

_BISECTIONS = 16
_CHUNK = 1_000_000  # coordinates at a time, to spare memory


class _Links(NamedTuple):
    """Each joins the centres of a cell and the next along an axis, one of which is solid."""

    cells: Array  # (links, 3), in the whole grid
    axes: Array
    outlines: Array


def coordinates(grid: Grid, cells: Array, component: int | None = None) -> Array:
    """Of a velocity component or the centres, for rows of indices that may go on around a periodic box."""
    lines = zip(grid.positions(component), grid.cells, grid.size, np.moveaxis(cells, -1, 0), strict=True)
    return np.stack([line[index % count] + index // count * size for line, count, size, index in lines], axis=-1)


class BodySurface:
    """Every rank has all the points. If there is a `span`, an axis along which no body varies, they lie in one plane
    across that, in order along each outline. `axes` are the others.

    An outline that is closed, or crosses a periodic face, repeats a point, and the repeat has no area.
    """

    def __init__(self, bodies: Bodies, block: Grid) -> None:
        self._bodies, self.grid = bodies, block.whole
        self.span = max({*AXES} - {axis for shape in bodies.shapes for axis in shape.axes}, default=None)
        self.axes = [axis for axis in AXES if axis != self.span]
        links = self._links_in_space(block) if self.span is None else self._links_in_plane(self.span)
        grid, along = self.grid, np.eye(3, dtype=int)[links.axes]
        low, high = coordinates(grid, links.cells), coordinates(grid, links.cells + along)
        is_low_solid = self.is_solid(low)[:, None]
        fluid, inwards = np.where(is_low_solid, high, low), np.where(is_low_solid, low - high, high - low)
        share = crossing(self.is_solid, fluid, inwards, _BISECTIONS) + 0.5 ** (_BISECTIONS + 1)  # just in the solid
        self.points, self.outlines = fluid + share[:, None] * inwards, links.outlines
        self.cell_sizes = np.column_stack([grid.widths(a)[links.cells[:, a] % grid.cells[a]] for a in AXES])
        self.normals = normals(self.is_solid, self.points, inwards, _BISECTIONS)  # into the fluid
        self.owners = np.argmax([shape.contains(in_box(grid, self.points)) for shape in bodies.shapes], axis=0)
        # Lines along axis a cross a unit of surface |n_a| / A_a times, with A_a a cell's section, and Σ n_a² = 1.
        sections = np.where(along, 1, self.cell_sizes)[:, self.axes].prod(axis=1)
        first = np.unique(np.column_stack([links.cells % grid.cells, links.axes]), axis=0, return_index=True)[1]
        self.areas = np.zeros(len(fluid))
        self.areas[first] = (sections * np.abs(self.normals * along).sum(axis=1))[first]

    def is_solid(self, points: Array) -> Array:
        return self._bodies.contains(in_box(self.grid, points.reshape(-1, 3))).reshape(points.shape[:-1])

    def _solid_centres(self, window: tuple[slice, ...]) -> Array:
        """With one more cell along each of the `axes`, unless the box ends there."""
        grid, lines = self.grid, [np.zeros(1, int)] * 3
        for axis in self.axes:
            is_last = axis in grid.bounded and window[axis].stop == grid.cells[axis]
            lines[axis] = np.arange(window[axis].start, window[axis].stop + (not is_last))
        cells = np.stack(np.meshgrid(0, *lines[1:], indexing="ij"), axis=-1)
        slabs = np.array_split(lines[0], min(len(lines[0]), len(lines[0]) * cells.size // _CHUNK + 1))
        steps = (np.multiply.outer(slab, [1, 0, 0])[:, None, None] for slab in slabs)
        return np.concatenate([self.is_solid(coordinates(grid, cells + step)) for step in steps])

    def _links_in_plane(self, span: int) -> _Links:
        from contourpy import LineType, contour_generator

        solid = self._solid_centres(self.grid.window).squeeze(span)
        lines = contour_generator(z=solid.T.astype(float), line_type=LineType.Separate).lines(0.5)
        middles = np.vstack([np.zeros((0, 2)), *lines]).round(1)  # of the links, in cells
        outlines = np.repeat(np.arange(len(lines)), [len(line) for line in lines])
        middles = np.insert(middles, span, 0, axis=1)
        return _Links(middles.astype(int), (middles % 1).argmax(axis=1), outlines)

    def _links_in_space(self, block: Grid) -> _Links:
        solid, corner = self._solid_centres(block.window), [side.start for side in block.window]
        changes = (np.diff(solid, axis=axis)[tuple(map(slice, block.cells))] for axis in AXES)
        own = [np.insert(np.argwhere(found) + corner, 3, axis, axis=1) for axis, found in enumerate(changes)]
        rows = np.unique(np.vstack(block.ranks.each(np.vstack(own))), axis=0)
        return _Links(rows[:, :3], rows[:, 3], np.zeros(len(rows), int))
