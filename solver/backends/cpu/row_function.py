"""A function over a table, as a loop over SIMD vectors."""

import numpy as np

from solver.grid.row_function import OverColumns, RowFunction
from surrogate_net.arrays import Array
from surrogate_net.codegen.cache import load_module
from surrogate_net.codegen.compiled import Compiled
from surrogate_net.codegen.python import NumbaPrinter, block, define
from surrogate_net.codegen.runtime import register_lanes
from surrogate_net.symbolic.formula import Formula


class CompiledRowFunction(RowFunction):
    def _prepared(self, formula: Formula) -> OverColumns:
        printer, lanes = NumbaPrinter("float64"), 2 * register_lanes("float64")
        lines, values = printer.vectors(formula.expressions, lambda c: f"load(x, {c} * n + i, {lanes})", lanes)
        lines += [f"store(y, {c} * n + i, {value})" for c, value in enumerate(values)]
        loop = define("kernel", "over_rows", ["x", "y", "n"], block(f"for i in range(0, n, {lanes})", lines))
        kernel = load_module("rows", printer.module("A formula at each row of a table.", [loop])).over_rows

        def evaluate(table: Array) -> Array:
            results = np.empty((len(values), table.shape[1]))
            kernel(table.ravel(), results.ravel(), table.shape[1])
            return results

        return evaluate

    def _outputs(self, model: Compiled, inputs: Array) -> Array:
        return model(inputs)
