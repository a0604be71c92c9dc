"""What a run reports of its scalars: averages, the columns of its series, and Nusselt numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from solver.case.case import Case
from solver.grid.grid import AXES, AXIS_NAMES, VELOCITY
from solver.physics.scalars import Face, Scalar
from solver.runs.simulation import Simulation
from surrogate_net.arrays import Array
from surrogate_net.symbolic.expr import Expr


def scalar_expressions(simulation: Simulation) -> dict[str, Expr]:
    """The fluxes are the scheme's own, moved to the centres, so that a budget closes."""
    s, found = simulation.stencils, dict[str, Expr]()
    for scalar in simulation.scalars:
        name, transport = scalar.name, scalar.transport
        found |= {name: transport.c, f"{name}_variance": (transport.c - scalar.keys.reference) ** 2}
        for axis, letter in enumerate(AXIS_NAMES):
            found[f"{name}_flux_{letter}"] = s.to_centre(transport.advective_flux(axis), axis)
            found[f"{name}_flux_{letter}_model"] = s.to_centre(transport.eddy_flux(axis), axis)
    return found


def about_the_means(case: Case, means: Mapping[str, Array]) -> dict[str, Array]:
    """The variances and resolved fluxes, from the means of `scalar_expressions` and of the velocity."""
    found = {}
    for name, keys in case.scalars.items():
        found[f"{name}_variance"] = means[f"{name}_variance"] - (means[name] - keys.reference) ** 2
        for letter, u in zip(AXIS_NAMES, VELOCITY, strict=True):
            found[f"{name}_flux_{letter}"] = means[f"{name}_flux_{letter}"] - means[name] * means[u]
    return found


def scalar_size(profiles: Mapping[Any, Any], name: str, speed: float) -> float | None:
    """What the rounding errors of a scalar's profile are in proportion to; None for another profile."""
    scalar = name.removesuffix("_variance").partition("_flux_")[0]
    if f"{scalar}_variance" not in profiles:
        return None
    size = float(np.sqrt(profiles[scalar] ** 2 + abs(profiles[f"{scalar}_variance"])).max())
    return size if name == scalar else size * (size if name.endswith("_variance") else speed)


def _held_walls(case: Case, scalar: Scalar) -> list[Face]:
    return [face for face in case.boundaries.of_kind("wall", "slip") if scalar.conditions[face].is_value]


def _conduction(case: Case, scalar: Scalar) -> tuple[int, float] | None:
    """The axis across which two walls hold it at different numbers, and the flux of conduction alone from the first."""
    for axis in AXES:
        if all((axis, side) in _held_walls(case, scalar) for side in (0, 1)):
            low, high = (scalar.conditions[axis, side].formula for side in (0, 1))
            if low.is_constant and high.is_constant and low is not high and scalar.keys.diffusivity:
                return axis, scalar.keys.diffusivity * (low.value - high.value) / case.grid.size[axis]
    return None


class ScalarMonitors:
    """`figures` are the columns whose means over time sum a run up."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation, case = simulation, simulation.case
        self._walls = {
            f"{scalar.name}_flux_{case.boundaries.name(*face)}": (scalar, face)
            for scalar in simulation.scalars
            for face in _held_walls(case, scalar)
        }
        grid = simulation.grid
        self._areas = [grid.face_areas(axis) / grid.whole.face_areas(axis).sum() for axis in AXES if self._walls]
        self._bodies = {
            scalar: [f"{scalar.name}_flux_body_{number}" for number in range(len(case.bodies))]
            for scalar in simulation.scalars
            if scalar.exchanges
        }
        # If several scalars have one, `nusselt` is that of the first with buoyancy.
        able = [scalar for scalar in simulation.scalars if _conduction(case, scalar)]
        able.sort(key=lambda scalar: not any(scalar.keys.buoyancy))
        self._nusselt = {f"nusselt_{scalar.name}" if n else "nusselt": scalar for n, scalar in enumerate(able)}
        self.figures = [*self._nusselt, *self._walls, *(name for names in self._bodies.values() for name in names)]

    def __call__(self) -> dict[str, float]:
        simulation, case = self._simulation, self._simulation.case
        if not (simulation.scalars and simulation.limits):
            return {}
        own = {
            name: np.sum(scalar.flux_through(face, simulation.time) * self._areas[face[0]])
            if simulation.grid.has_face(*face)
            else 0.0
            for name, (scalar, face) in self._walls.items()
        }
        for scalar, names in self._bodies.items():
            own |= zip(names, scalar.from_bodies(simulation.scalars.steepness), strict=True)
        row = {f"{name}_mean": mean for name, mean in simulation.limits.means.items()}
        row |= zip(own, simulation.ranks.sum(list(own.values())).tolist() if own else (), strict=True)
        for name, scalar in self._nusselt.items():
            axis, conducted = _conduction(case, scalar) or (0, 0.0)
            low, high = (row[f"{scalar.name}_flux_{case.boundaries.name(axis, side)}"] for side in (0, 1))
            row[name] = (low - high) / (2 * conducted)
        return row
