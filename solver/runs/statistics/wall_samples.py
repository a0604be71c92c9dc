"""The stress, the pressure and the scalars' fluxes on a wall of the box, or on the bodies, as the flow is now."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from solver.case.scalars import ScalarKeys
from solver.grid.fields import Field
from solver.grid.grid import AXES
from solver.physics.bodies.crossings import into_box, lattice
from solver.physics.scalar_surfaces import finite_values
from solver.runs.simulation import Simulation
from solver.runs.statistics.body_surface import BodySurface
from solver.runs.statistics.modelled_stress import ModelledStress
from solver.runs.statistics.surface_fit import SurfaceFit
from surrogate_net.arrays import Array

STRESS, PRESSURE, FLUXES = slice(3), 3, slice(4, None)  # among a sample's quantities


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
        for axis in (axis for axis in self.axes if shape[axis] > 1):
            if axis in over:
                shares = grid.along(axis, grid.widths(axis) / grid.size[axis])
                part, shape[axis] = (part * shares).sum(axis + 1, keepdims=True), 1
            else:
                window[axis] = grid.window[axis]
        if not grid.block_of:
            return part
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
    points = lattice(lines)
    return ~simulation.bodies.contains(points.reshape(-1, 3)).reshape(points.shape[:-1])


class FaceSampler(Sampler):
    """The stress and the fluxes are the scheme's own, and the pressure is the first cell's. NaN lies under bodies."""

    def __init__(self, simulation: Simulation, axis: int, side: int) -> None:
        super().__init__(simulation)
        self._face, self.axes = (axis, side), [other for other in AXES if other != axis]
        self.shape = [1 if other == axis else count for other, count in enumerate(self._grid.whole.cells)]
        self.normals = (1 - 2 * side) * np.eye(3)[axis].reshape(3, 1, 1, 1)
        self.first_heights = simulation.walls.first_heights[axis, side]
        self._layer = self._grid.layer_indices(axis, -side)
        self._is_open = open_cells(simulation, axis, side) & self._grid.has_face(axis, side)

    def _own_part(self, pressure: Field, far_pressure: float) -> Array:
        """The last quantity is the share of the wall that is open."""
        simulation, (axis, side) = self._simulation, self._face
        part = np.zeros((FLUXES.start + len(simulation.case.scalars) + 1, *self._is_open.shape))
        if self._grid.has_face(axis, side):
            part[self.axes] = simulation.walls.stress(axis, side)
            for flux, scalar in zip(part[FLUXES], simulation.scalars, strict=False):
                flux[:] = scalar.flux_through(self._face, simulation.time)
            part[PRESSURE], part[-1] = pressure[self._layer] - np.float64(far_pressure), 1
        return part * self._is_open if simulation.case.bodies else part

    def sample(self, pressure: Field, far_pressure: float, over: Collection[int] = ()) -> Array:
        values = super().sample(pressure, far_pressure, over)
        return (
            values[:-1] / np.where(values[-1] > 0, values[-1], np.nan) if self._simulation.case.bodies else values[:-1]
        )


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
        self._slopes = [SurfaceFit(surface, grid, i, "no slip") for i in AXES]
        self._value = SurfaceFit(surface, grid, None, "value")
        self._modelled = ModelledStress(simulation, surface) if simulation.walls.on_bodies else None
        if simulation.case.scalars:
            self._scalar_slope = SurfaceFit(surface, grid, None, "slope")
            self._conditions = [self._given(scalar.keys) for scalar in simulation.scalars]

    def _given(self, keys: ScalarKeys) -> tuple[Array, Array]:
        """Whether each point holds a value, and that or else its flux, as [point, plane]."""
        grid, surface = self._grid, self.surface
        places = [grid.centres(a)[None] if a == surface.span else surface.points[:, [a]] for a in AXES]
        places = list(np.broadcast_arrays(*(into_box(grid, axis, line) for axis, line in enumerate(places))))
        is_value, given = np.zeros((len(surface.points), 1), bool), np.zeros(places[0].shape)
        for number in np.unique(surface.owners):
            condition, own = keys.on_body(number), surface.owners == number
            is_value[own] = condition.is_value
            given[own] = finite_values(condition.formula, [line[own] for line in places], "a scalar's formula")
        return is_value, given

    def _fluxes(self) -> Iterator[Array]:
        gives = not any(self._grid.window[axis].start for axis in self.surface.axes)  # one block for each plane
        for number, scalar in enumerate(self._simulation.scalars):
            is_value, given = self._conditions[number]
            conducted = -scalar.keys.diffusivity * self._scalar_slope(scalar.field, given)
            yield np.where(is_value, conducted, given if gives else 0)

    def _resolved_stress(self) -> Array:
        simulation, normals = self._simulation, self.surface.normals.T[..., None]
        slopes = np.array([fit(u) for fit, u in zip(self._slopes, simulation.velocity, strict=True)])
        return simulation.case.fluid.viscosity * (slopes - normals * (slopes * normals).sum(axis=0))

    def _own_part(self, pressure: Field, far_pressure: float) -> Array:
        if not (modelled := self._modelled):
            stress = self._resolved_stress()
        else:
            stress = (
                modelled() if modelled.covers.all() else np.where(modelled.covers, modelled(), self._resolved_stress())
            )
        part = np.array([*stress, self._value(pressure, far_pressure), *self._fluxes()])[..., None]
        return np.moveaxis(part, (1, 2), (1 + self.along, 1 + [*self.axes, 2][0]))
