"""The faces of the box: walls, inflow and outflow, as rules for the halo cells."""

from collections.abc import Callable

import numpy as np

from solver.case.case import Case
from solver.grid.fields import Field
from solver.grid.grid import AXES, VELOCITY
from solver.grid.halo import Halo, next_layer
from solver.physics.prescribed import Component, PrescribedVelocity
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.symbolic.expr import ZERO


class Boundaries:
    """Sets the velocity's values on the faces. Along an outflow or a slip face, it has no slope."""

    def __init__(self, case: Case, velocity: list[Field], prescribed: PrescribedVelocity) -> None:
        self._grid, self._keys, self.prescribed = velocity[0].grid, case.boundaries, prescribed
        self._velocity, self._halos, grid = velocity, [u.boundary for u in velocity], self._grid
        self.walls, self._outflows = self._keys.of_kind("wall"), self._keys.of_kind("outflow")
        self._inflows = self._keys.of_kind("inflow")
        self._areas = {axis: grid.face_areas(axis) for axis, _ in self._inflows + self._outflows}
        self._whole_areas = {axis: float(grid.whole.face_areas(axis).sum()) for axis in self._areas}
        self._widths = [grid.whole.widths(axis) for axis in AXES]
        for axis, side in self.walls:
            if prescribed.formulas[axis, side, axis] is not ZERO:
                raise InputError(f"boundaries.{self._keys.name(axis, side)}: a wall can only move along itself")
        self._steady = {
            key: prescribed.at(key, 0.0)[0] for key in prescribed.formulas if key not in prescribed.unsteady
        }
        self._changing = [
            key for key in prescribed.formulas if key not in self._steady or key[:2] in prescribed.turbulence
        ]
        self._impose(list(prescribed.formulas), 0.0)

    def _total(self, faces: list[tuple[int, int]], part: Callable[[int, int], float]) -> float:
        """Over the faces, and over the blocks that touch them."""
        return float(self._grid.ranks.sum(sum(part(*face) for face in faces if self._grid.has_face(*face))))

    def _flux(self, faces: list[tuple[int, int]], halos: list[Halo]) -> float:
        """Out of the box."""
        return self._total(faces, lambda a, s: (2 * s - 1) * halos[a].integral(a, s, self._areas[a]))

    def _impose(self, keys: list[Component], time: float) -> None:
        fluctuations = {face: own.fluctuations(time) for face, own in self.prescribed.turbulence.items()}
        for key in keys:
            (axis, side, i), values = (
                key,
                self._steady[key] if key in self._steady else self.prescribed.at(key, time)[0],
            )
            if (axis, side) in fluctuations:
                values = values + fluctuations[axis, side][i]
            if not np.all(np.abs(values) < 1e15):
                raise InputError(
                    f"boundaries.{self._keys.name(axis, side)}.{VELOCITY[i]} is not finite at t = {time:g}"
                )
            self._halos[i].set(axis, side, self._grid.own_part(values))
        if keys and self._inflows and not self._outflows:
            gross = self._total(self._inflows, lambda a, s: np.sum(self._areas[a] * np.abs(self._halos[a].get(a, s))))
            if abs(net := self._flux(self._inflows, self._halos)) > 100 * np.finfo(self._grid.precision).eps * gross:
                raise InputError(
                    f"boundaries: a net volume of {-net:.4g} per unit time enters a closed box at t = {time:g}; "
                    "add an outflow face, or balance the inflows"
                )

    def start(self) -> None:
        """Let each outflow begin with the velocity next to it."""
        for axis, side in self._outflows:
            self._halos[axis].set(axis, side, self._velocity[axis].layer(axis, -side))
        self._balance(self._halos)
        self._fill_halos()

    def adopt(self, lower: list[Array], centres: list[Array], time: float) -> None:
        self._impose(self._changing, time)
        for axis, side in self._outflows:
            face, centre = (values[axis].take([-side], axis) for values in (lower, centres))
            self._halos[axis].set(axis, side, 2 * centre - face if side else face)
        self._fill_halos()

    def _fill_halos(self) -> None:
        for u in self._velocity:
            u.fill_halo()

    def _convection_rate(self, axis: int, side: int) -> float:
        """c / Δn. An outflow follows ∂u/∂t + c ∂u/∂n = 0, with c its mean speed."""
        return max(self._flux([(axis, side)], self._halos), 0) / self._whole_areas[axis] / self._widths[axis][-side]

    def advance(self, time: float, span: float) -> None:
        """Set the values for the end of a stage."""
        self._impose(self._changing, time)
        for axis, side in self._outflows:
            self._halos[axis].relax(axis, side, self._velocity[axis], min(span * self._convection_rate(axis, side), 1))
        self._balance(self._halos)

    def accelerations(self, time: float) -> list[Halo]:
        """The halo rules of ∂u/∂t."""
        halos = [halo.with_zeros() for halo in self._halos]
        rates = {key: self.prescribed.rate(key, time) for key in self.prescribed.unsteady}
        for face, turbulence in self.prescribed.turbulence.items():
            rates |= {(*face, i): rates.get((*face, i), 0) + rate for i, rate in enumerate(turbulence.rates(time))}
        for (axis, side, i), rate in rates.items():
            halos[i].set(axis, side, self._grid.own_part(rate))
        for axis, side in self._outflows:
            slope = self._velocity[axis].layer(axis, next_layer(side)) - self._halos[axis].get(axis, side)
            halos[axis].set(axis, side, self._convection_rate(axis, side) * slope)
        self._balance(halos)
        return halos

    def _balance(self, halos: list[Halo]) -> None:
        """As much must leave as enters, or the pressure has no solution."""
        if self._outflows:
            area = sum(self._whole_areas[axis] for axis, _ in self._outflows)
            excess = self._flux(self._inflows + self._outflows, halos) / area
            for axis, side in self._outflows:
                halos[axis].lower(axis, side, (2 * side - 1) * excess)
