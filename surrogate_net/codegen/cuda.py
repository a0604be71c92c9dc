"""Expressions, networks and guarded surrogates as source for numba's CUDA target, where a thread takes one point.

A GPU's library `exp` is inlined and runs in all threads at once, so the modes "exact" and "libm" are the same code.
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.codegen.blocks import grouped, unrolled
from surrogate_net.codegen.elementary import LIBRARY, written_out
from surrogate_net.codegen.python import block
from surrogate_net.core.perceptron import Layer, Perceptron
from surrogate_net.core.shortcut import Shortcut, centred
from surrogate_net.core.table import Table
from surrogate_net.symbolic.expr import Column, Expr, variable, walk
from surrogate_net.symbolic.formula import Formula
from surrogate_net.symbolic.printing import Printer

HEADER = """\
from math import cos, erf, exp, floor, log, log1p, pow, sin, sqrt, tanh

from numba import cuda
from numpy import array, float32, float64"""

_SPELLING = {"select": "cuda.selp", "power": "pow"}
_GROUP = 16  # neurons that are summed at once, in registers
_CONSTANT_BYTES = 60_000  # of weights, in the 64 kB of constant memory


def _choice(op: str, a: Expr, b: Expr) -> Expr:
    """One of the forms of min and max, without a branch."""
    return Expr("select", (Expr("less", (a, b) if op.startswith("max") else (b, a)), b, a))


class ThreadPrinter(Printer):
    """It follows the rules of vectors: a plain number takes the precision of what it meets, and float64 wins."""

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
            if node.op in ("max", "min") and not node.args[1].is_constant:
                typed[node] = Expr("select", (Expr("equal", (args[1], args[1])), _choice(node.op, *args), args[1]))
            elif node.op in ("max", "min", "max_or_first", "min_or_first"):
                typed[node] = _choice(node.op, *args)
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
        typed = self._typed(written_out(roots, LIBRARY, self.precision), precision_of or (lambda _: self.precision))
        steps, values = self.statements(typed, leaf, self._names)
        return [f"{name} = {value}" for name, value in steps], values


class Inlined:
    """`lines` go from the variables x0, x1, … to y0, y1, …, and run `on_fallback` where the guard refuses a point.

    They read the arrays in `tables`, and `constants` must stand at the top of their module.
    """

    def __init__(
        self, printer: ThreadPrinter, network: Perceptron, shortcut: Shortcut | None, on_fallback: Iterable[str]
    ) -> None:
        self._printer, self._layers, self._widest = printer, np.zeros(0), 0
        offsets, network, shortcut = centred(network, shortcut)
        body, lines = shortcut and shortcut.body, self._body(network)
        self.tables: dict[str, Array] = {}
        if isinstance(body, Table):
            self.tables["weights"] = body.rows.ravel().astype(printer.precision)
        if shortcut:
            self.tables["untrusted"] = shortcut.guard.table
            locating, (cell,) = printer.values(shortcut.guard.index.expressions, "x{}".format)
            exact = block(f"if untrusted[int({cell})]", [*lines, *on_fallback])
            lines = [*locating, *exact, *block("else", self._body(shortcut.body))]
        centring = [f"x{c} -= {printer.precision}({offset})" for c, offset in enumerate(offsets) if offset]
        self.constants, self.lines = self._storage(centring + lines)

    def _storage(self, lines: list[str]) -> tuple[list[str], list[str]]:
        """All threads read the same weight at once, which is what constant memory is for."""
        if not self._widest:
            return [], lines
        precision = self._printer.precision
        layers = self._layers.astype(precision)
        lines = [f"{name} = cuda.local.array({self._widest}, {precision})" for name in ("even", "odd")] + lines
        if layers.nbytes > _CONSTANT_BYTES:
            self.tables["layers"] = layers
            return [], lines
        numbers = textwrap.indent(textwrap.fill(", ".join(map(str, layers)), 110, break_on_hyphens=False), "    ")
        return [f"LAYERS = array([\n{numbers}\n], {precision})"], ["layers = cuda.const.array_like(LAYERS)", *lines]

    def _body(self, body: Formula | Perceptron) -> list[str]:
        if formula := unrolled(body):
            lines, values = self._printer.values(formula.expressions, "x{}".format)
        else:
            assert isinstance(body, Perceptron)
            lines, source, target = [f"even[{c}] = x{c}" for c in range(body.inputs)], "even", "odd"
            for layer in body.layers:
                lines += self._layer(layer, source, target)
                source, target = target, source
            values = [f"{source}[{c}]" for c in range(body.outputs)]
        return lines + [f"y{c} = {value}" for c, value in enumerate(values)]

    def _layer(self, layer: Layer, source: str, target: str) -> list[str]:
        (neurons, inputs), start = layer.weights.shape, len(self._layers)
        group = -(-neurons // -(-neurons // _GROUP))
        weights, sums = grouped(layer, group), [f"s{g}" for g in range(group)]
        self._layers, padded = np.append(self._layers, weights), len(weights) // (inputs + 1)
        self._widest = max(self._widest, inputs, padded)
        steps, values = self._printer.values([layer.activation.formula(variable(s)) for s in sums])
        products = [f"{s} += layers[w + {g}] * value" for g, s in enumerate(sums)]
        lines = [
            *(f"{s} = layers[{inputs + 1} * first + {start + g}]" for g, s in enumerate(sums)),
            *block(
                f"for c in range({inputs})",
                [f"w, value = {inputs + 1} * first + {group} * c + {start + group}, {source}[c]", *products],
            ),
            *steps,
            *(f"{target}[first + {g}] = {value}" for g, value in enumerate(values)),
        ]
        return block(f"for number in range({padded // group})", [f"first = {group} * number", *lines])
