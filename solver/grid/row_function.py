"""A point function and its network over a table of numbers, for what does not lie at every cell of the grid."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from solver.grid.grid import MAX_LANES
from solver.grid.point_function import PointFunction
from surrogate_net.arrays import Array
from surrogate_net.codegen.compiled import Compiled
from surrogate_net.symbolic.expr import Expr, substitute, variable
from surrogate_net.symbolic.formula import Formula, input_variables

OverColumns = Callable[[Array], Array]


def padded_length(rows: int) -> int:
    return -(-rows // MAX_LANES) * MAX_LANES


def over(columns: Sequence[Hashable], expressions: Sequence[Expr]) -> Formula:
    """The expressions as a formula in their variables, whose keys `columns` lists."""
    numbered = dict(zip(map(variable, columns), input_variables(len(columns)), strict=True))
    return Formula(len(columns), tuple(substitute(expressions, numbered)))


def guarded_outputs(model: Compiled, inputs: Array) -> tuple[Array, int]:
    """What `model.run` gives, by NumPy."""
    outputs = model.network.predict(inputs)
    if model.approximation is None:
        return outputs, 0
    trusted = model.approximation.trusts(inputs)
    outputs[trusted] = model.approximation.body.predict(inputs[trusted])
    return outputs, int(np.count_nonzero(~trusted))


class RowFunction:
    """Tables are float64, indexed [column, row], with a `padded_length`. This one is evaluated by NumPy."""

    def __init__(self, function: PointFunction, columns: Sequence[Hashable], model: Compiled | None) -> None:
        self._model, self._inputs = model, len(function.inputs)
        early = [*function.inputs, *function.parts] if model else list(function.results.values())
        self._first = self._prepared(over(columns, early))
        if model:
            self._last = self._prepared(function.ending)

    def _prepared(self, formula: Formula) -> OverColumns:
        return lambda table: formula.predict(table.T).T

    def _outputs(self, model: Compiled, inputs: Array) -> Array:
        with np.errstate(all="ignore"):
            return guarded_outputs(model, inputs)[0]

    def __call__(self, table: Array) -> Array:
        """A column for each result."""
        found = self._first(table)
        if self._model is None:
            return found
        outputs = self._outputs(self._model, found[: self._inputs].T)
        return self._last(np.vstack([found[self._inputs :], outputs.T]))
