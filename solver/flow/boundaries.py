"""The faces of the box: walls, inflow and outflow, as rules for the halo cells."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from solver.flow.wall_law import wall_viscosity
from solver.kernels.grid import AXES, VELOCITY, Grid
from solver.kernels.halo import Halo
from solver.setup.case import Case
from solver.setup.values import formula_in
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.symbolic.evaluate import evaluate
from surrogate_net.symbolic.expr import ZERO, variables

_TIME = 3  # its place among a formula's variables


class Boundaries:
    """`velocity` and `eddy_viscosity` hold the rules. Along an outflow or a slip face, velocity has no slope."""

    def __init__(self, case: Case, grid: Grid) -> None:
        self._grid, self._keys, self._viscosity = grid, case.boundaries, case.fluid.viscosity
        *self.velocity, self.eddy_viscosity = (grid.device.build(Halo, grid) for _ in range(4))
        self.walls, self._outflows = self._keys.of_kind("wall"), self._keys.of_kind("outflow")
        self._inflows = self._keys.of_kind("inflow")
        self.modelled = [wall for wall in self.walls if self._keys.face(*wall).model]
        self._given = {
            (axis, side, i): formula_in(self._keys.face(axis, side).velocity[i], "xyzt")
            for axis, side in self.walls + self._inflows
            for i in AXES
        }
        self._changing = [key for key, formula in self._given.items() if _TIME in variables([formula])]
        for axis, side in self._keys.of_kind("wall", "slip", "inflow", "outflow"):
            for i in AXES:
                if i == axis or (axis, side, i) in self._given:
                    self.velocity[i].fix(axis, side, on_face=i == axis)
        for axis, side in self.walls:
            self.eddy_viscosity.fix(axis, side, on_face=False)
            if self._given[axis, side, axis] is not ZERO:
                raise InputError(f"boundaries.{self._keys.name(axis, side)}: a wall can only move along itself")
        self._areas = {axis: grid.face_areas(axis) for axis, _ in self._inflows + self._outflows + self.walls}
        self._whole_areas = {axis: float(grid.whole.face_areas(axis).sum()) for axis in self._areas}
        self._layer, self._widths = cache(grid.layer_indices), [grid.whole.widths(axis) for axis in AXES]
        self._matched = {wall: self._matching(*wall) for wall in self.modelled}
        self._fastest: dict[tuple[int, int, int], float] = {}
        self._impose(list(self._given), 0.0)

    @property
    def halos(self) -> dict[str, Halo]:
        return dict(zip((*VELOCITY, "nu_t"), (*self.velocity, self.eddy_viscosity), strict=True))

    @property
    def change(self) -> bool:
        """Whether `advance` does anything."""
        return bool(self._changing or self._outflows)

    @property
    def crossing_rate(self) -> float:
        """The Courant number of a unit step on the faces, which counts before the fluid has begun to move."""
        return max(self._fastest.values(), default=0.0)

    @property
    def inflow_speed(self) -> float:
        return -self._flux(self._inflows) / self._area(self._inflows) if self._inflows else 0

    def _area(self, faces: list[tuple[int, int]]) -> float:
        return sum(self._whole_areas[axis] for axis, _ in faces)

    def _total(self, faces: list[tuple[int, int]], part: Callable[[int, int], float]) -> float:
        """Over the faces, and over the blocks that touch them."""
        return float(self._grid.ranks.sum(sum(part(*face) for face in faces if self._grid.has_face(*face))))

    def _flux(self, faces: list[tuple[int, int]]) -> float:
        """Out of the box."""
        return self._total(faces, lambda a, s: (2 * s - 1) * self.velocity[a].integral(a, s, self._areas[a]))

    def _impose(self, keys: list[tuple[int, int, int]], time: float) -> None:
        grid = self._grid
        for axis, side, i in keys:
            lines = grid.positions(i)
            lines[axis] = grid.whole.edges(axis)[[-side]]
            with np.errstate(all="ignore"):
                (values,) = evaluate([self._given[axis, side, i]], [*np.ix_(*lines), np.float64(time)].__getitem__)
            if not np.all(np.abs(values) < 1e15):
                raise InputError(
                    f"boundaries.{self._keys.name(axis, side)}.{VELOCITY[i]} is not finite at t = {time:g}"
                )
            self.velocity[i].set(axis, side, values)
            if not time and not grid.is_flat(i):
                widths = self._widths[i] if i == axis else grid.widths(i)
                self._fastest[axis, side, i] = float(grid.ranks.max(np.max(np.abs(values) / grid.along(i, widths))))
        if keys and self._inflows and not self._outflows:
            gross = self._total(self._inflows, lambda a, s: np.sum(self._areas[a] * np.abs(self.velocity[a].get(a, s))))
            if abs(net := self._flux(self._inflows)) > 100 * np.finfo(grid.precision).eps * gross:
                raise InputError(
                    f"boundaries: a net volume of {-net:.4g} per unit time enters a closed box at t = {time:g}; "
                    "add an outflow face, or balance the inflows"
                )

    def start(self, velocity: list[Array]) -> None:
        """Let each outflow begin with the velocity next to it."""
        for axis, side in self._outflows:
            self.velocity[axis].set(axis, side, self._grid.layer(velocity[axis], axis, -side))
        self._balance()

    def adopt(self, lower: list[Array], centres: list[Array], time: float) -> None:
        self._impose(self._changing, time)
        for axis, side in self._outflows:
            face, centre = (values[axis].take([-side], axis) for values in (lower, centres))
            self.velocity[axis].set(axis, side, 2 * centre - face if side else face)

    def advance(self, velocity: list[Array], time: float, span: float) -> None:
        """Set the values for the end of a stage. An outflow follows ∂u/∂t + c ∂u/∂n = 0, with c its mean speed."""
        self._impose(self._changing, time)
        for axis, side in self._outflows:
            speed = max(self._flux([(axis, side)]), 0) / self._whole_areas[axis]
            courant = min(speed * span / self._widths[axis][-side], 1)
            self.velocity[axis].relax(axis, side, velocity[axis], courant)
        self._balance()

    def _balance(self) -> None:
        """As much must leave as enters, or the pressure has no solution."""
        if self._outflows:
            excess = self._flux(self._inflows + self._outflows) / self._area(self._outflows)
            for axis, side in self._outflows:
                self.velocity[axis].lower(axis, side, (2 * side - 1) * excess)

    def _sliding(self, velocity: list[Array], axis: int, side: int, cells: int) -> list[Array]:
        """The two components along a wall and relative to it, at the centres so many cells from the first."""
        places, found = self._layer(axis, cells if side == 0 else -1 - cells), []
        for i in (i for i in AXES if i != axis):
            centred = (velocity[i][places] + velocity[i][places + self._grid.strides[i]]) / 2
            found.append(centred - self.velocity[i].get(axis, side))
        return found

    def _matching(self, axis: int, side: int) -> tuple[int, float, float]:
        """How many cells from the first the wall model reads the speed, and the heights of the two."""
        whole, count = self._grid.whole, self._grid.tiling.counts[axis]
        heights = np.abs(whole.centres(axis) - whole.edges(axis)[-side])[:: 1 - 2 * side]
        cells = int(np.argmin(np.abs(heights - (self._keys.face(axis, side).model_height or 0))))
        if cells >= whole.cells[axis] // count:
            raise InputError(
                f"boundaries.{self._keys.name(axis, side)}.model_height lies beyond the ranks at that wall; "
                "use a split with fewer blocks across it"
            )
        return cells, heights[0], heights[cells]

    def model_walls(self, velocity: list[Array]) -> None:
        """Give each modelled wall the eddy viscosity with which it carries the stress of the law of the wall."""
        for (axis, side), (cells, first_height, height) in self._matched.items():
            first, matched = (np.hypot(*self._sliding(velocity, axis, side, n)) for n in (0, cells))
            values = wall_viscosity(first, first_height, matched, height, self._viscosity)
            self.eddy_viscosity.set(axis, side, values)

    def wall_shear(self, velocity: list[Array]) -> float:
        """The size of each wall's mean stress, over the density; averaged over the walls."""
        stresses = np.zeros((len(self.walls), 2))
        for stress, (axis, side) in zip(stresses, self.walls, strict=True):
            if self._grid.has_face(axis, side):
                weights = (self._viscosity + self.eddy_viscosity.get(axis, side)) * self._areas[axis]
                stress[:] = [(weights * u).sum() for u in self._sliding(velocity, axis, side, 0)]
                stress *= 2 / (self._widths[axis][-side] * self._whole_areas[axis])
        return float(np.hypot(*self._grid.ranks.sum(stresses).T).mean())
