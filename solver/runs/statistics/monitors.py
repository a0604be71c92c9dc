"""The columns of the time series that depend on the kind of flow: wall stress, forces on bodies, and probes."""

import numpy as np

from solver.grid.grid import AXIS_NAMES, VELOCITY, Grid
from solver.runs.simulation import Simulation
from solver.runs.statistics.scalars import ScalarMonitors
from surrogate_net.arrays import Array

FORCE_COEFFICIENTS = ("drag_coefficient", "lift_coefficient", "side_force_coefficient")  # along x, y and z


def stream_axis(simulation: Simulation) -> int:
    """The axis along which the forcing or the inflows chiefly drive the flow, or else the walls, or else x."""
    keys, prescribed = simulation.case.forcing, simulation.boundaries.prescribed

    def speeds(kind: str) -> Array:
        faces = simulation.case.boundaries.of_kind(kind)
        return sum((np.abs(prescribed.mean_velocity(*face)) for face in faces), np.zeros(3))

    drive = speeds("inflow") + np.abs(keys.bulk_velocity or keys.pressure_gradient or 0)
    return int((drive if drive.any() else speeds("wall")).argmax())


def reference_speed(simulation: Simulation) -> float:
    case = simulation.case
    bulk = float(np.linalg.norm(case.forcing.bulk_velocity or 0))
    return case.reference.speed or bulk or simulation.boundaries.prescribed.inflow_speed or 1.0


def reference_length(simulation: Simulation) -> float:
    return simulation.case.reference.length or simulation.bodies.shapes[0].length


def _around(grid: Grid, point: tuple[float, ...], component: int | None) -> tuple[Array, Array]:
    """The indices and weights that interpolate a component, or a centred field, at a point, with the halo's help.

    There are none in all blocks but one.
    """
    indices, weights = np.array([grid.layout[5]]), np.ones(1)
    for axis, own in enumerate(grid.window):
        edges, widths = grid.whole.edges(axis), grid.whole.widths(axis, halo=True)
        line = edges if axis == component else np.append(edges[0] - widths[0], edges) + widths / 2
        place = np.interp(point[axis], line, np.arange(len(line)))
        below = min(int(place), len(line) - 2)
        if not own.start <= max(first := below - (axis != component), 0) < own.stop:
            return indices[:0], weights[:0]
        indices = np.add.outer(indices, (first - own.start + np.arange(2)) * grid.strides[axis]).ravel()
        weights = np.outer(weights, [below + 1 - place, place - below]).ravel()
    return indices, weights


class Monitors:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation, case, bodies = simulation, simulation.case, simulation.bodies
        self._scalars = ScalarMonitors(simulation)
        self._probes = {
            f"probe_{number}_{name}": (simulation.velocity[i], *_around(simulation.grid, point, i))
            for number, point in enumerate(case.statistics.probes)
            for i, name in enumerate(VELOCITY)
        }
        self._probes |= {
            f"probe_{number}_{scalar.name}": (scalar.field, *_around(simulation.grid, point, None))
            for number, point in enumerate(case.statistics.probes)
            for scalar in simulation.scalars
        }
        if bodies.shapes:
            self._speed = reference_speed(simulation)
            self._force_unit = (case.reference.area or bodies.area) * self._speed**2 / 2

    def __call__(self) -> dict[str, float]:
        simulation, forces = self._simulation, self._simulation.bodies.forces
        row = {f"force_{AXIS_NAMES[i]}": float(simulation.forcing.force[i]) for i in simulation.forcing.axes}
        if simulation.boundaries.walls:
            row["wall_shear"] = simulation.walls.shear()
        parts = {"": forces.sum(axis=0)} | ({f"_{n}": f for n, f in enumerate(forces)} if len(forces) > 1 else {})
        for suffix, force in parts.items() if len(forces) else ():
            row |= zip((name + suffix for name in FORCE_COEFFICIENTS), (force / self._force_unit).tolist(), strict=True)
        if len(forces):
            row["reference_speed"] = self._speed
        if self._probes:
            speeds = [field[indices] @ weights for field, indices, weights in self._probes.values()]
            row |= zip(self._probes, simulation.ranks.sum(speeds).tolist(), strict=True)
        return row | self._scalars()
