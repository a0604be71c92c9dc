"""What walls.nc holds: the stress, the pressure and the fluxes along each wall and body, at the end and averaged."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import xarray

from solver.grid.fields import Field
from solver.grid.grid import AXES, AXIS_NAMES
from solver.runs.output import FORMAT_VERSION
from solver.runs.simulation import Simulation
from solver.runs.statistics.monitors import stream_axis
from solver.runs.statistics.separation import WallLine, reversals
from solver.runs.statistics.wall_samples import FLUXES, PRESSURE, STRESS, BodySampler, FaceSampler, Sampler, open_cells
from surrogate_net.arrays import Array

_BODIES = "bodies"
_ROUNDING = 1e-5  # of the largest stress
_LONG_NAMES = {
    "tau_w": "wall stress over the density, along the stream",
    **{f"tau_{x}": f"wall stress over the density, along {x}" for x in AXIS_NAMES},
    "cf": "skin-friction coefficient",
    "cp": "pressure coefficient",
    "y_plus": "y+ of the first centre",
}


class WallOutput:
    """`sums` holds each sampler's sum over time, and the `weight` of that. Every rank has them whole."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._homogeneous = simulation, simulation.context.homogeneous
        self.sums: dict[str, Array] = {}

    @cached_property
    def _samplers(self) -> dict[str, Sampler]:
        simulation, name = self._simulation, self._simulation.case.boundaries.name
        wetted = [face for face in simulation.walls.faces if simulation.ranks.any(open_cells(simulation, *face).any())]
        faces: dict[str, Sampler] = {name(*face): FaceSampler(simulation, *face) for face in wetted}
        return faces | {_BODIES: BodySampler(simulation)} if simulation.case.bodies else faces

    @cached_property
    def _stream(self) -> int:
        return stream_axis(self._simulation)

    @cached_property
    def _far_face(self) -> tuple[Array, Array]:
        """The cells beside the first inflow, or else the lower face across the stream, and their shares of it."""
        simulation, grid = self._simulation, self._simulation.grid
        axis, side = [*simulation.case.boundaries.of_kind("inflow"), (self._stream, 0)][0]
        is_own = grid.tiling.place(axis) == side * (grid.tiling.counts[axis] - 1)
        areas = grid.face_areas(axis) * open_cells(simulation, axis, side) * is_own
        return grid.layer_indices(axis, -side), areas / (grid.ranks.sum(areas.sum()) or 1)

    def _samples(self, pressure: Field, over: Collection[int]) -> dict[str, Array]:
        cells, shares = self._far_face
        far = float(self._simulation.ranks.sum((shares * pressure[cells]).sum()))
        return {name: sampler.sample(pressure, far, over) for name, sampler in self._samplers.items()}

    def add(self, weight: float, pressure: Field) -> None:
        if self._samplers:
            for name, values in (self._samples(pressure, self._homogeneous) | {"weight": np.ones(1)}).items():
                self.sums[name] = self.sums.get(name, 0) + weight * values

    def results(self, speed: float) -> tuple[xarray.Dataset | None, dict[str, Any]]:
        """What walls.nc holds, with coefficients that refer to `speed`, and the summary's points of separation."""
        if not self._samplers:
            return None, {}
        pressure, data = self._simulation.current_pressure(), dict[str, Any]()
        means = {name: self.sums[name] / self.sums["weight"] for name in self._samplers if self.sums}
        for name, values in self._samples(pressure, ()).items():
            data |= self._variables(name, values, speed, is_mean=False)
        for name, values in means.items():
            data |= self._variables(name, values, speed, is_mean=True)
        grid, places = self._simulation.grid.whole, self._body_coordinates()
        used = {dimension for dimensions, *_ in data.values() for dimension in dimensions}
        places |= {x: grid.centres(axis) for axis, x in enumerate(AXIS_NAMES) if x in used}
        names = [wall for name in self._samplers for wall in self._walls_of(name)]
        about = {"walls": " ".join(names), "reference_speed": speed, "stream": AXIS_NAMES[self._stream]}
        about["format_version"] = FORMAT_VERSION
        dataset = xarray.Dataset(data, places | {"time": self._simulation.time}, about)
        if len(self._homogeneous) != 1 or self._stream in self._homogeneous:
            return dataset, {}
        points = self._separation(means or self._samples(pressure, self._homogeneous))
        return dataset, points | {"separation_from": "mean" if means else "end"}

    def _walls_of(self, name: str) -> dict[str, Any]:
        """The walls in a sampler's values, and which of its points each body has."""
        if not isinstance(sampler := self._samplers[name], BodySampler):
            return {name: slice(None)}
        return {f"body_{number}": sampler.surface.owners == number for number in np.unique(sampler.surface.owners)}

    def _tangents(self, normals: Array) -> Array:
        """Along the wall and with the stream or, where the stream meets it head on, with the next axis."""
        second = next((a for a in self._simulation.grid.active_axes if a != self._stream), (self._stream + 1) % 3)
        first, other = (np.eye(3)[a].reshape(3, 1, 1, 1) - normals * normals[a] for a in (self._stream, second))
        tangents = np.where(np.linalg.norm(first, axis=0) > 1e-3, first, other)
        return tangents / np.linalg.norm(tangents, axis=0)

    def _variables(self, name: str, values: Array, speed: float, is_mean: bool) -> dict[str, Any]:
        sampler, stress, grid = self._samplers[name], values[STRESS], self._simulation.grid
        found = {"tau_w": (stress * self._tangents(sampler.normals)).sum(axis=0)}
        found |= {f"tau_{x}": part for x, part in zip(AXIS_NAMES, stress, strict=True)}
        found |= {"cf": 2 * found["tau_w"] / speed**2, "cp": 2 * values[PRESSURE] / speed**2}
        found |= zip((f"{scalar}_flux" for scalar in self._simulation.case.scalars), values[FLUXES], strict=True)
        if viscosity := self._simulation.case.fluid.viscosity:
            found["y_plus"] = sampler.first_heights * np.sqrt(np.linalg.norm(stress, axis=0)) / viscosity
        kept = [a for a in sampler.axes if not (grid.is_flat(a) or (is_mean and a in self._homogeneous))]
        data = {}
        for wall, points in self._walls_of(name).items():
            dimensions, own = {a: AXIS_NAMES[a] for a in reversed(kept)}, [slice(None)] * 3
            if isinstance(sampler, BodySampler):
                dimensions[sampler.along], own[sampler.along] = f"{wall}_point", points
            for quantity, array in found.items():
                array = np.einsum(array[*own], AXES, list(dimensions))  # the axes that it drops have one entry
                about = {"long_name": ("mean " if is_mean else "") + _LONG_NAMES.get(quantity, "flux into the fluid")}
                data[f"{wall}_{quantity}{'_mean' if is_mean else ''}"] = list(dimensions.values()), array, about
        return data

    def _body_coordinates(self) -> dict[str, Any]:
        if not isinstance(sampler := self._samplers.get(_BODIES), BodySampler):
            return {}
        surface = sampler.surface
        columns: dict[str, Array] = {"area": surface.areas}
        for axis, x in ((axis, AXIS_NAMES[axis]) for axis in surface.axes):
            columns |= {x: surface.points[:, axis], f"normal_{x}": surface.normals[:, axis]}
        if surface.span is not None:  # another body may interrupt an outline
            columns["outline"] = np.cumsum(np.diff([surface.outlines, surface.owners], prepend=0).any(axis=0))
        walls = self._walls_of(_BODIES).items()
        return {f"{wall}_{key}": (f"{wall}_point", line[own]) for wall, own in walls for key, line in columns.items()}

    def _lines(self, name: str, values: Array) -> Iterator[tuple[WallLine, list[str]]]:
        """Of a flow that is two-dimensional in the mean, with the wall that each point belongs to."""
        sampler, stream, grid = self._samplers[name], self._stream, self._simulation.grid.whole
        values = values.reshape(len(values), -1)
        if not isinstance(sampler, BodySampler):
            if stream in sampler.axes and self._homogeneous[0] in sampler.axes:
                cells = np.arange(grid.cells[stream] + (stream not in grid.bounded))
                laps, cells = np.divmod(cells, grid.cells[stream])
                places = grid.centres(stream)[cells] + laps * grid.size[stream]
                line = WallLine(places, values[stream, cells], 0 * places, values[PRESSURE, cells], False)
                yield line, [name] * len(cells)
        elif tuple(self._homogeneous) == tuple(sampler.axes):
            surface = sampler.surface
            for own in (surface.outlines == number for number in np.unique(surface.outlines)):
                points, normals = surface.points[own], surface.normals[own]
                tangents = np.cross(normals, np.eye(3)[sampler.axes[0]])
                tangents *= np.sign(np.sum(tangents[1:] * np.diff(points, axis=0)))
                stress, is_closed = (values[STRESS, own].T * tangents).sum(axis=1), (points[0] == points[-1]).all()
                line = WallLine(points[:, stream], stress, normals[:, stream], values[PRESSURE, own], is_closed)
                yield line, [f"body_{number}" for number in surface.owners[own]]

    def _separation(self, samples: Mapping[str, Array]) -> dict[str, Any]:
        grid, stream, found = self._simulation.grid, self._stream, []
        least = _ROUNDING * max(np.nanmax(np.abs(values[STRESS]), initial=0) for values in samples.values())
        for name, values in samples.items():
            for line, walls in self._lines(name, values):
                for kind, place, point in reversals(line, least):
                    if stream not in grid.bounded:
                        place = (place - grid.origin[stream]) % grid.size[stream] + grid.origin[stream]
                    found.append((place, kind, walls[point]))
        kinds, by_wall = ("separation", "reattachment"), dict[str, dict[str, list[float]]]()
        for place, kind, wall in sorted(found):
            by_wall.setdefault(wall, {kind: [] for kind in kinds})[kind].append(place)
        every = {kind: sorted(place for wall in by_wall.values() for place in wall[kind]) for kind in kinds}
        return every | {"separation_by_wall": by_wall}
