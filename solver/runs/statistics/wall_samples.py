"""The stress and the pressure on a wall of the box, or on the bodies, as the flow is now."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

import numpy as np

from solver.grid.fields import Field
from solver.grid.grid import AXES
from solver.runs.simulation import Simulation
from solver.runs.statistics.body_surface import BodySurface
from solver.runs.statistics.surface_fit import SurfaceFit
from surrogate_net.arrays import Array

STRESS, PRESSURE = slice(3), 3  # among a sample's quantities


class Sampler(ABC):
    """A sample is indexed [quantity, x, y, z]. The surface follows the grid along some axes, and is `shape` in all."""

    axes: Sequence[int]
    shape: list[int]
    normals: Array  # into the fluid, as [component, x, y, z]
    first_heights: Array | float  # of the centre of a cell that rests on the wall

    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._grid = simulation, simulation.grid

    @abstractmethod
    def _own_part(self, pressure: Field, far_pressure: float) -> Array:
        """This block's share of a sample. Those of all the blocks add up."""

    def _gathered(self, part: Array, over: Collection[int]) -> Array:
        grid, shape, window = self._grid, self.shape.copy(), [slice(None)] * 3
        for axis in self.axes:
            if axis in over:
                shares = grid.along(axis, grid.widths(axis) / grid.size[axis])
                part, shape[axis] = (part * shares).sum(axis + 1, keepdims=True), 1
            else:
                window[axis] = grid.window[axis]
        whole = np.zeros((len(part), *shape))
        whole[:, *window] = part
        return grid.ranks.sum(whole)

    def sample(self, pressure: Field, far_pressure: float, over: Collection[int] = ()) -> Array:
        """Averaged `over` some axes. Every rank calls it, and gets the whole."""
        return self._gathered(self._own_part(pressure, far_pressure), over)


def open_cells(simulation: Simulation, axis: int, side: int) -> Array:
    """Whether each of the block's cells beside a face of the box has its centre in the fluid."""
    grid = simulation.grid
    lines = grid.positions(None)
    lines[axis] = grid.whole.centres(axis)[[-side]]
    points = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)
    return ~simulation.bodies.contains(points.reshape(-1, 3)).reshape(points.shape[:-1])


class FaceSampler(Sampler):
    """The stress is the scheme's own flux of momentum, and the pressure is the first cell's. NaN lies under bodies."""

    def __init__(self, simulation: Simulation, axis: int, side: int) -> None:
        super().__init__(simulation)
        self._face, self.axes = (axis, side), [other for other in AXES if other != axis]
        self.shape = [1 if other == axis else count for other, count in enumerate(self._grid.whole.cells)]
        self.normals = (1 - 2 * side) * np.eye(3)[axis].reshape(3, 1, 1, 1)
        self.first_heights = simulation.walls.first_heights[axis, side]
        self._is_open = open_cells(simulation, axis, side) & self._grid.has_face(axis, side)

    def _own_part(self, pressure: Field, far_pressure: float) -> Array:
        """The last quantity is the share of the wall that is open."""
        (axis, side), part = self._face, np.zeros((PRESSURE + 2, *self._is_open.shape))
        if self._grid.has_face(axis, side):
            part[self.axes] = self._simulation.walls.stress(axis, side)
            part[PRESSURE], part[-1] = pressure.layer(axis, -side) - np.float64(far_pressure), 1
        return part * self._is_open

    def sample(self, pressure: Field, far_pressure: float, over: Collection[int] = ()) -> Array:
        values = super().sample(pressure, far_pressure, over)
        return values[:-1] / np.where(values[-1] > 0, values[-1], np.nan)


class BodySampler(Sampler):
    """The points of all the bodies take the place of the axis `along`."""

    def __init__(self, simulation: Simulation) -> None:
        super().__init__(simulation)
        grid = self._grid
        self.surface = surface = BodySurface(simulation.bodies, grid)
        self.axes, self.along = [] if surface.span is None else [surface.span], surface.axes[0]
        self.shape = [count if axis in self.axes else 1 for axis, count in enumerate(grid.whole.cells)]
        self.shape[self.along] = len(surface.points)
        self.normals = np.array([grid.along(self.along, part) for part in surface.normals.T])
        self.first_heights = grid.along(self.along, np.linalg.norm(surface.normals * surface.cell_sizes, axis=1) / 2)
        self._slopes = [SurfaceFit(surface, grid, i, slope=True) for i in AXES]
        self._value = SurfaceFit(surface, grid, None, slope=False)

    def _own_part(self, pressure: Field, far_pressure: float) -> Array:
        simulation, normals = self._simulation, self.surface.normals.T[..., None]
        slopes = np.array([fit(u) for fit, u in zip(self._slopes, simulation.velocity, strict=True)])
        stress = simulation.case.fluid.viscosity * (slopes - normals * (slopes * normals).sum(axis=0))
        part = np.array([*stress, self._value(pressure, far_pressure)])[..., None]
        return np.moveaxis(part, (1, 2), (1 + self.along, 1 + [*self.axes, 2][0]))
