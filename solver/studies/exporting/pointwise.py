"""A closure as a function of one row of numbers: the gradient, the cell's sizes, ν, and whatever else it uses."""

from dataclasses import dataclass

import numpy as np

from solver.grid.grid import AXIS_NAMES, VELOCITY
from solver.physics.closures.definition import Closure
from solver.physics.closures.point import GRADIENT, SIZES, point_of_columns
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
        used = variables(early := [*expressions.inputs, *expressions.parts])
        if not used:
            raise InputError(f"the closure {closure.name!r} is a constant, so there is nothing to export")
        columns = [name for name in (*_ALWAYS, *_IF_USED) if name in used or (name in _ALWAYS and not own_delta)]
        before = substitute(early, {variable(name): variable(c) for c, name in enumerate(columns)})
        return cls(
            columns, list(expressions.results), Wrapping(Formula(len(columns), tuple(before)), expressions.ending)
        )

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
        return np.column_stack([values[name] for name in self.columns]).astype(np.float32).astype(np.float64)
