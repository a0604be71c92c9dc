"""Expressions, networks and guarded surrogates as source for numba's CUDA target, where a thread takes one point.

A GPU's library `exp` is inlined and runs in all threads at once, so the modes "exact" and "libm" are the same code.
"""

import textwrap
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.codegen.elementary import LIBRARY, limits, written_out
from surrogate_net.codegen.layers import group_sums
from surrogate_net.codegen.python import block
from surrogate_net.codegen.schedule import Gather, Map, Product, grouped_layer, schedule, unrolled
from surrogate_net.core.approximation import Approximation, centred
from surrogate_net.core.graph import Graph
from surrogate_net.core.perceptron import ChainOrGraph
from surrogate_net.core.table import Table
from surrogate_net.symbolic.expr import Column, Expr, walk
from surrogate_net.symbolic.formula import Formula
from surrogate_net.symbolic.printing import Printer

HEADER = """\
from math import cos, erf, exp, floor, log, log1p, pow, sin, sqrt, tanh

from numba import cuda
from numpy import array, float32, float64"""

_SPELLING = {"select": "cuda.selp", "power": "pow"}
_GROUP = 16  # neurons that are summed at once, in registers
_CONSTANT_BYTES = 60_000  # of weights, in the 64 kB of constant memory


class CudaPrinter(Printer):
    """Precision is promoted as on the CPU: a plain number takes the precision of what it meets, and float64 wins."""

    def __init__(self, precision: str) -> None:
        super().__init__()
        self.precision, self._names = precision, (f"t{n}" for n in count(1))

    def function(self, name: str, args: Sequence[str]) -> str:
        if name == "lookup":
            return f"weights[{args[0]} * int({args[1]})]"
        return super().function(_SPELLING.get(name, name), args)

    def column(self, column: Column) -> str:
        """A table's rows lie at the start of `weights`."""
        return f"{column.number} + {column.rows.shape[1]}"

    def _typed(self, roots: Sequence[Expr], precision_of: Callable[[Any], str | None]) -> list[Expr]:
        """With each conversion written out, and each choice made without a branch."""
        typed: dict[Expr, Expr] = {}
        kinds: dict[Expr, str | None] = {}  # None for a plain number, which is held in float64

        def cast(node: Expr, kind: str) -> Expr:
            stays = node.op in ("column", "less", "equal") or (kinds[node] or "float64") == kind
            return typed[node] if stays else Expr(kind, (typed[node],))

        for node in walk(roots):
            if not node.args:
                typed[node], kinds[node] = node, precision_of(node.value) if node.op == "variable" else None
                continue
            met = [kind for arg in node.args if (kind := kinds[arg]) and node.op != "convert"]
            kind = kinds[node] = max(met, default=self.precision)
            args = tuple(cast(arg, kind) for arg in node.args)
            if node.op == "or_nan":
                typed[node] = Expr("select", (Expr("equal", (args[1], args[1])), *args))
            elif node.op in ("max_or_first", "min_or_first"):
                typed[node] = Expr("select", (Expr("less", args[::-1] if "min" in node.op else args), *args[::-1]))
            else:
                typed[node] = args[0] if node.op == "convert" else Expr(node.op, args)
        return [typed[root] if kinds[root] else cast(root, self.precision) for root in roots]

    def values(
        self,
        roots: Sequence[Expr],
        leaf: Callable[[Any], str] = str,
        precision_of: Callable[[Any], str | None] | None = None,
    ) -> tuple[list[str], list[str]]:
        """The lines that must come first, and the text of each root. By default, variables are in `precision`."""
        plain = written_out(written_out(roots, LIBRARY, self.precision), limits(test_first=False), self.precision)
        typed = self._typed(plain, precision_of or (lambda _: self.precision))
        steps, values = self.statements(typed, leaf, self._names)
        return [f"{name} = {value}" for name, value in steps], values


class InlinedNetwork:
    """`lines` go from the variables x0, x1, … to y0, y1, …, and run `on_fallback` where the guard refuses a point.

    They read the arrays in `tables`, and `constants` must stand at the top of their module.
    """

    def __init__(
        self,
        printer: CudaPrinter,
        network: ChainOrGraph,
        approximation: Approximation | None,
        on_fallback: Iterable[str],
    ) -> None:
        self._printer, self._layers, self._slots = printer, np.zeros(1), 0
        offsets, network, approximation = centred(network, approximation)
        self.tables: dict[str, Array] = {}
        lines = self._body(network)
        if approximation:
            lines = self._guarded(approximation, [*lines, *on_fallback])
        centring = [f"x{c} -= {printer.precision}({offset})" for c, offset in enumerate(offsets) if offset]
        self.constants, self.lines = self._storage(centring + lines)

    def _guarded(self, approximation: Approximation, exact: list[str]) -> list[str]:
        guard, body = approximation.guard, unrolled(approximation.body)
        self.tables["untrusted"] = guard.table
        if not isinstance(body, Formula):
            lines = self._scheduled(approximation.graph(integers=False))
            return [*lines, *block(f"if untrusted[int(y{body.outputs})]", exact)]
        if isinstance(body, Table):
            self.tables["weights"] = body.rows.ravel().astype(self._printer.precision)
        locating, (cell,) = self._printer.values(guard.index.expressions, "x{}".format)
        return [*locating, *block(f"if untrusted[int({cell})]", exact), *block("else", self._body(body))]

    def _storage(self, lines: list[str]) -> tuple[list[str], list[str]]:
        """All threads read the same weight at once, which is what constant memory is for."""
        if not self._slots:
            return [], lines
        precision = self._printer.precision
        layers = self._layers.astype(precision)
        lines = [f"slots = cuda.local.array({self._slots}, {precision})", *lines]
        if layers.nbytes > _CONSTANT_BYTES:
            self.tables["layers"] = layers
            return [], lines
        numbers = textwrap.indent(textwrap.fill(", ".join(map(str, layers)), 110, break_on_hyphens=False), "    ")
        return [f"LAYERS = array([\n{numbers}\n], {precision})"], ["layers = cuda.const.array_like(LAYERS)", *lines]

    def _body(self, body: Formula | ChainOrGraph) -> list[str]:
        if not isinstance(body := unrolled(body), Formula):
            return self._scheduled(body.graph)
        lines, values = self._printer.values(body.expressions, "x{}".format)
        return lines + [f"y{c} = {value}" for c, value in enumerate(values)]

    def _keep(self, values: Array) -> int:
        self._layers = np.append(self._layers, values)
        return len(self._layers) - values.size

    def _scheduled(self, graph: Graph) -> list[str]:
        plan = schedule(graph, margin=_GROUP - 1)
        self._slots = max(self._slots, plan.slots)
        lines = [f"slots[{c}] = x{c}" for c in range(graph.inputs)]
        for operation in plan.operations:
            match operation:
                case Product():
                    lines += self._product(operation)
                case Map():
                    lines += self._map(operation)
                case Gather(target, slots):
                    lines += [f"slots[{target + j}] = slots[{slot}]" for j, slot in enumerate(slots)]
        return lines + [f"y{c} = slots[{plan.outputs + c}]" for c in range(graph.outputs)]

    def _product(self, operation: Product) -> list[str]:
        (target, source, layer), weight = operation, "layers[w + {g}]"
        neurons, inputs = layer.weights.shape
        group = -(-neurons // -(-neurons // _GROUP))
        lines, sums = group_sums(group, inputs, weight, weight, f"slots[{source} + c]")
        steps, values = self._printer.values(list(map(layer.activation.formula, sums)))
        steps += [f"slots[first + {target + g}] = {value}" for g, value in enumerate(values)]
        head = [f"first = {group} * number", f"w = {inputs + 1} * first + {self._keep(grouped_layer(layer, group))}"]
        return block(f"for number in range({-(-neurons // group)})", head + lines + steps)

    def _map(self, operation: Map) -> list[str]:
        target, width, expression, operands, constants = operation
        values = [f"slots[{first} + {stride} * number]" for first, stride in operands]
        values += [f"layers[{self._keep(row)} + number]" for row in constants]
        steps, (value,) = self._printer.values([expression], values.__getitem__)
        return block(f"for number in range({width})", [*steps, f"slots[{target} + number] = {value}"])
