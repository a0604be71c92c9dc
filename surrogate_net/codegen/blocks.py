"""The loops that take a network or a guarded surrogate over a block of points.

Every generated module has `evaluate(x, y, n, weights, words, table, scratch, marks)`, which fills the outputs of
a block of n points and returns how many of them fell back to the exact network. It works on whole vectors, so
`x` and `y` must have room for n rounded up to MAX_LANES. `table` flags the guard's untrusted cells, and `marks`
receives each point's cell and then the numbers of the points that fall back.
"""

from types import ModuleType

import numpy as np

from surrogate_net.arrays import Array, aligned_zeros
from surrogate_net.codegen import simd_layers
from surrogate_net.codegen.cache import load_module
from surrogate_net.codegen.layers import LayerLoop
from surrogate_net.codegen.module import MAX_LANES, ROW_BLOCK, NetworkModule
from surrogate_net.codegen.python import block, define
from surrogate_net.codegen.schedule import unrolled
from surrogate_net.codegen.tables import table_loops
from surrogate_net.core.approximation import Approximation, centred
from surrogate_net.core.perceptron import ChainOrGraph
from surrogate_net.core.table import Table
from surrogate_net.symbolic.formula import Formula

WORKSPACE = ("weights", "words", "table", "scratch", "marks")
_ARGUMENTS = ("x", "y", "n", *WORKSPACE)
_IMPORT = f"from {simd_layers.__name__} import add_products, as_real, level, store_rows, transpose, with_bits"
_SCAN = 16  # flags are tested in groups, and only a group with an untrusted point is searched


class Program(NetworkModule):
    """The generated module for one network, precision and layout of points."""

    def __init__(
        self, network: ChainOrGraph, approximation: Approximation | None, precision: str, *, libm: bool, columns: bool
    ) -> None:
        offsets, network, approximation = centred(network, approximation)
        super().__init__(offsets, network.outputs, precision, libm=libm, columns=columns)
        self._table = np.zeros(0, np.uint8)
        if approximation is None:
            self._define("loop", "evaluate", [*self._exact(network), "return 0"])
        else:
            if isinstance(approximation.body, Table):
                self.keep(approximation.body.rows)
            self._define("loop", "exact", self._exact(network))
            self._define("loop", "fall_back", self._fall_back())
            self._define("loop", "evaluate", self._guarded(approximation))
        if not columns:
            self._define("kernel", "evaluate_rows", self._all_rows())
        title = f"{'Surrogate of a ' if approximation else ''}{network!r}, in {precision}."
        self.source = self.printer.module(title, self.functions.values(), [_IMPORT])
        self._weights = aligned_zeros(sum(map(len, self.constants["weights"])), precision)
        np.concatenate(self.constants["weights"], out=self._weights)
        self._words = np.concatenate(self.constants["words"])

    def load(self) -> ModuleType:
        return load_module("network", self.source, simd_layers)

    def workspace(self) -> tuple[Array, ...]:
        """The arguments named in WORKSPACE. Each thread needs its own."""
        scratch = aligned_zeros(self.sizes["scratch"], self.precision)
        return self._weights, self._words, self._table, scratch, aligned_zeros(self.sizes["marks"], "int32")

    def _define(self, decorator: str, name: str, body: list[str]) -> None:
        self.functions[name] = define(decorator, name, _ARGUMENTS, body)

    def _vector_loop(self, name: str, formula: Formula) -> list[str]:
        """A loop over a point function whose results are the outputs, and then perhaps the guard's cell."""
        lanes, names = self.lanes(), [f"x{n}" for n in range(self.inputs)]
        self.functions[name] = self.printer.point_function(
            name, ["weights", *names], formula.expressions, lanes, names.__getitem__
        )
        results, cell = [f"y{n}" for n in range(self.outputs)], ["cell"][: len(formula.expressions) - self.outputs]
        lines, arguments = self.read(lanes)
        lines.append(f"{', '.join(results + cell)} = {name}(weights, {', '.join(arguments)})")
        lines += self.write(results, lanes) + (["store(marks, i, cell)"] if cell else [])
        return block(f"for i in range(0, n, {lanes})", lines)

    def _exact(self, network: ChainOrGraph) -> list[str]:
        body = unrolled(network)
        return self._vector_loop("network", body) if isinstance(body, Formula) else LayerLoop(self, body.graph).lines

    def _guarded(self, approximation: Approximation) -> list[str]:
        """One pass without branches computes every point and marks it; the few untrusted ones are redone."""
        guard, body = approximation.guard, unrolled(approximation.body)
        self._table = guard.table
        if isinstance(body, Table) and body.rows.shape[0] > 1:
            lines = table_loops(self, body, guard.index.expressions[0])
        elif isinstance(body, Formula):
            lines = self._vector_loop("surrogate", Formula(self.inputs, body.expressions + guard.index.expressions))
        else:
            lines = LayerLoop(self, approximation.graph(integers=True), untrusted=guard.trusted.size).lines
        flag = "table[at(marks[i])]" if guard.has_cells else "marks[i]"
        gather = [f"untrusted = {flag}", "marks[at(count)] = i", "count += untrusted"]
        either = f"untrusted = int32(untrusted | {flag})"
        group = [
            "untrusted = int32(0)",
            *block(f"for i in range(first, first + {_SCAN})", [either]),
            *block("if untrusted", block(f"for i in range(first, min(first + {_SCAN}, n))", gather)),
        ]
        all_trusted = [group[0], *block("for i in range(n)", [either]), *block("if not untrusted", ["return 0"])]
        return [
            *lines,
            *block(f"for i in range(n, n + -n % {_SCAN})", ["marks[at(i)] = marks[at(n - 1)]"]),
            *([] if guard.has_cells else all_trusted),
            "count = 0",
            *block(f"for first in range(0, n, {_SCAN})", group),
            f"return fall_back(x, y, count, {', '.join(WORKSPACE)}) if count else 0",
        ]

    def _fall_back(self) -> list[str]:
        """Gather the n points whose numbers are in `marks`, run the exact network on them, and scatter its outputs."""
        inputs, outputs = self.inputs, self.outputs
        gather = f"{self.entry('packed_x', 'm', 'c', inputs)} = {self.entry('x', 'marks[m]', 'c', inputs)}"
        scatter = f"{self.entry('y', 'marks[m]', 'c', outputs)} = {self.entry('packed_y', 'm', 'c', outputs)}"
        return [
            self.reserve("packed_x", self.room * inputs),
            self.reserve("packed_y", self.room * outputs),
            *_copy_loop(inputs, "n", gather),
            f"exact(packed_x, packed_y, n, {', '.join(WORKSPACE)})",
            *_copy_loop(outputs, "n", scatter),
            "return n",
        ]

    def _all_rows(self) -> list[str]:
        """The rows that do not fill a vector go through a copy, which has room for the overshoot."""
        inputs, outputs, workspace = self.inputs, self.outputs, ", ".join(WORKSPACE)
        rows = f"x[{inputs} * first :], y[{outputs} * first :], min({ROW_BLOCK}, whole - first)"
        return [
            self.reserve("last_x", MAX_LANES * inputs),
            self.reserve("last_y", MAX_LANES * outputs),
            f"fallen, left = 0, n % {MAX_LANES}",
            "whole = n - left",
            *block(f"for first in range(0, whole, {ROW_BLOCK})", [f"fallen += evaluate({rows}, {workspace})"]),
            *block(f"for i in range({inputs} * left)", [f"last_x[i] = x[{inputs} * whole + i]"]),
            f"fallen += evaluate(last_x, last_y, left, {workspace})",
            *block(f"for i in range({outputs} * left)", [f"y[{outputs} * whole + i] = last_y[i]"]),
            "return fallen",
        ]


def _copy_loop(columns: int, points: int | str, copy: str) -> list[str]:
    return block(f"for c in range({columns})", block(f"for m in range({points})", [copy]))
