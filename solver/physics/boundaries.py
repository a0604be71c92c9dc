"""The faces of the box: walls, inflow and outflow, as rules for the halo cells."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from solver.case.case import Case
from solver.grid.grid import AXES, VELOCITY, Grid
from solver.grid.halo import Halo, next_layer
from solver.physics.prescribed import Component, PrescribedVelocity
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.symbolic.expr import ZERO


class Boundaries:
    """`velocity` and `eddy_viscosity` hold the rules. Along an outflow or a slip face, velocity has no slope."""

    prescribed: PrescribedVelocity

    def __init__(self, case: Case, grid: Grid) -> None:
        self._grid, self._keys = grid, case.boundaries
        *self.velocity, self.eddy_viscosity = (grid.device.build(Halo, grid) for _ in range(4))
        self.walls, self._outflows = self._keys.of_kind("wall"), self._keys.of_kind("outflow")
        self._inflows = self._keys.of_kind("inflow")
        self.modelled = [wall for wall in self.walls if self._keys.face(*wall).model]
        for axis, side in self._keys.of_kind("wall", "slip", "inflow", "outflow"):
            for i in AXES:
                if i == axis or (axis, side) in self.walls + self._inflows:
                    self.velocity[i].fix(axis, side, on_face=i == axis)
        for axis, side in self.walls:
            self.eddy_viscosity.fix(axis, side, on_face=False)
        self._areas = {axis: grid.face_areas(axis) for axis, _ in self._inflows + self._outflows}
        self._whole_areas = {axis: float(grid.whole.face_areas(axis).sum()) for axis in self._areas}
        self._widths = [grid.whole.widths(axis) for axis in AXES]

    def prescribe(self, velocity: PrescribedVelocity) -> None:
        """Take the values of the walls and inflows, as they are at the start."""
        self.prescribed = velocity
        for axis, side in self.walls:
            if velocity.formulas[axis, side, axis] is not ZERO:
                raise InputError(f"boundaries.{self._keys.name(axis, side)}: a wall can only move along itself")
        self._impose(list(velocity.formulas), 0.0)

    @property
    def halos(self) -> dict[str, Halo]:
        return dict(zip((*VELOCITY, "nu_t"), (*self.velocity, self.eddy_viscosity), strict=True))

    @property
    def change(self) -> bool:
        """Whether `advance` does anything."""
        return bool(self.prescribed.unsteady or self._outflows)

    def _total(self, faces: list[tuple[int, int]], part: Callable[[int, int], float]) -> float:
        """Over the faces, and over the blocks that touch them."""
        return float(self._grid.ranks.sum(sum(part(*face) for face in faces if self._grid.has_face(*face))))

    def _flux(self, faces: list[tuple[int, int]], halos: list[Halo]) -> float:
        """Out of the box."""
        return self._total(faces, lambda a, s: (2 * s - 1) * halos[a].integral(a, s, self._areas[a]))

    def _own(self, values: Array) -> Array:
        """The block's part of values on a whole face."""
        return values[
            tuple(own if n > 1 else slice(None) for own, n in zip(self._grid.window, values.shape, strict=True))
        ]

    def _impose(self, keys: list[Component], time: float) -> None:
        for axis, side, i in keys:
            (values,) = self.prescribed.at((axis, side, i), time)
            if not np.all(np.abs(values) < 1e15):
                raise InputError(
                    f"boundaries.{self._keys.name(axis, side)}.{VELOCITY[i]} is not finite at t = {time:g}"
                )
            self.velocity[i].set(axis, side, self._own(values))
        if keys and self._inflows and not self._outflows:
            gross = self._total(self._inflows, lambda a, s: np.sum(self._areas[a] * np.abs(self.velocity[a].get(a, s))))
            if abs(net := self._flux(self._inflows, self.velocity)) > 100 * np.finfo(self._grid.precision).eps * gross:
                raise InputError(
                    f"boundaries: a net volume of {-net:.4g} per unit time enters a closed box at t = {time:g}; "
                    "add an outflow face, or balance the inflows"
                )

    def start(self, velocity: list[Array]) -> None:
        """Let each outflow begin with the velocity next to it."""
        for axis, side in self._outflows:
            self.velocity[axis].set(axis, side, self._grid.layer(velocity[axis], axis, -side))
        self._balance(self.velocity)

    def adopt(self, lower: list[Array], centres: list[Array], time: float) -> None:
        self._impose(self.prescribed.unsteady, time)
        for axis, side in self._outflows:
            face, centre = (values[axis].take([-side], axis) for values in (lower, centres))
            self.velocity[axis].set(axis, side, 2 * centre - face if side else face)

    def _convection_rate(self, axis: int, side: int) -> float:
        """c / Δn. An outflow follows ∂u/∂t + c ∂u/∂n = 0, with c its mean speed."""
        return max(self._flux([(axis, side)], self.velocity), 0) / self._whole_areas[axis] / self._widths[axis][-side]

    def advance(self, velocity: list[Array], time: float, span: float) -> None:
        """Set the values for the end of a stage."""
        self._impose(self.prescribed.unsteady, time)
        for axis, side in self._outflows:
            self.velocity[axis].relax(axis, side, velocity[axis], min(span * self._convection_rate(axis, side), 1))
        self._balance(self.velocity)

    def accelerations(self, velocity: list[Array], time: float) -> list[Halo]:
        """The halo rules of ∂u/∂t."""
        halos = [halo.with_zeros() for halo in self.velocity]
        for axis, side, i in self.prescribed.unsteady:
            halos[i].set(axis, side, self._own(self.prescribed.rate((axis, side, i), time)))
        for axis, side in self._outflows:
            slope = self._grid.layer(velocity[axis], axis, next_layer(side)) - self.velocity[axis].get(axis, side)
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
