"""A closure as a function of one row of numbers: the gradient, the cell's sizes, ν, and whatever else it uses."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from solver.grid.grid import AXIS_NAMES, VELOCITY
from solver.grid.point_function import PointFunction
from solver.physics.closures.definition import Closure
from solver.physics.closures.point import GRADIENT, SIZES, point_of_columns
from solver.physics.wall_law import QUANTITIES, WallLaw
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.exporting.routines import Wrapping
from surrogate_net.formats.loading import network_of
from surrogate_net.network.network import AnyNetwork
from surrogate_net.network.surrogate import Surrogate
from surrogate_net.symbolic.expr import substitute, variable, variables
from surrogate_net.symbolic.formula import Formula

_ALWAYS = (*GRADIENT.values(), *SIZES, "nu")
_IF_USED = ("delta", "wall_distance", *VELOCITY, *AXIS_NAMES, "dynamic_coefficient")
_CHECKS = 200


@dataclass(frozen=True)
class Pointwise:
    columns: list[str]
    results: list[str]
    wrapping: Wrapping

    @classmethod
    def of(cls, closure: Closure, own_delta: bool = False) -> Pointwise:
        """With `own_delta`, the caller gives Δ, and only the columns that are used."""
        if closure.formulas.smoothing:
            raise InputError(
                f"the closure {closure.name!r} smooths its outputs over neighbouring cells, which a function of one "
                "point cannot do; take `smoothing` out of its file to export the rest"
            )
        expressions = closure.formulas.expressions(point_of_columns(own_delta))
        return cls._taking(closure.name, expressions, (*_ALWAYS, *_IF_USED), () if own_delta else _ALWAYS)

    @classmethod
    def _taking(cls, name: str, expressions: PointFunction, known: Iterable[str], always: Collection[str]) -> Self:
        used = variables(early := [*expressions.inputs, *expressions.parts])
        if not used:
            raise InputError(f"the closure {name!r} is a constant, so there is nothing to export")
        columns = [name for name in known if name in used or name in always]
        before = substitute(early, {variable(name): variable(c) for c, name in enumerate(columns)})
        return cls(
            columns, list(expressions.results), Wrapping(Formula(len(columns), tuple(before)), expressions.ending)
        )

    def notes(self, closure: Any) -> list[str]:
        """What a caller must know of the columns."""
        notes = [
            "dudy is the derivative of u along y. Velocities are relative to the nearest wall where y_plus is used."
        ]
        notes += ["The whole subgrid stress is tau - 2 nu_t S."] * bool(closure.formulas.stress)
        if (gradient := closure.formulas.gradient) != "staggered":
            notes += [f"It was made for the {gradient} gradient, which eddyfold's docs/closures.md defines."]
        return notes

    def predict(self, model: AnyNetwork | Surrogate | None, rows: Array) -> Array:
        inputs, parts = np.hsplit(self.wrapping.before.predict(rows), [network_of(model).inputs if model else 0])
        return self.wrapping.after.predict(np.hstack([parts, model(inputs)]) if model else parts)

    def check_rows(self) -> Array:
        """Fluid at rest, pure shear, and then random gradients without divergence, on cells of many shapes."""
        rng = np.random.default_rng(0)
        gradient = rng.normal(size=(_CHECKS, 3, 3))
        gradient -= np.linalg.trace(gradient)[:, None, None] * np.eye(3) / 3
        gradient[:2] = 0
        gradient[1, 0, 1] = 1
        values = {name: rng.uniform(0.02, 0.2, _CHECKS) for name in self.columns}
        values |= {name: gradient[:, i, j] for (i, j), name in GRADIENT.items()}
        values["nu"] = 10 ** rng.uniform(-5, -3, _CHECKS)
        return self._rows(values)

    def _rows(self, values: dict[str, Array]) -> Array:
        return np.column_stack([values[name] for name in self.columns]).astype(np.float32).astype(np.float64)


class PointwiseWallLaw(Pointwise):
    """From the speed, its height, ν and whatever else the law uses, to the friction velocity."""

    @classmethod
    def of_law(cls, law: WallLaw) -> Self:
        return cls._taking(law.name, law.of_quantities, QUANTITIES, ("speed", "height", "nu"))

    def notes(self, closure: Any) -> list[str]:
        return [
            "speed is that along the wall and relative to it, at the distance height from it.",
            "The wall's stress over the density is the square of friction_velocity, in the direction of that speed.",
        ]

    def check_rows(self) -> Array:
        """Fluid at rest, and then speeds from the viscous sublayer to the log layer. Every other wall is smooth."""
        rng = np.random.default_rng(0)
        values = {name: rng.uniform(0.02, 0.2, _CHECKS) for name in self.columns}
        values["speed"] = np.append(0, rng.uniform(0.1, 2, _CHECKS - 1))
        values["nu"] = 10 ** rng.uniform(-7, -2, _CHECKS)
        values["roughness"] = 10 ** rng.uniform(-6, -3, _CHECKS) * (np.arange(_CHECKS) % 2)
        return self._rows(values)
