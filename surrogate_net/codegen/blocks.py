"""The loops that take a network or a guarded surrogate over a block of points.

Every generated module has `evaluate(x, y, n, weights, table, scratch, marks)`, which fills the outputs of
a block of n points and returns how many of them fell back to the exact network. It works on whole vectors, so
`x` and `y` must have room for n rounded up to MAX_LANES. `table` flags the guard's untrusted cells, and `marks`
receives each point's cell and then the numbers of the points that fall back.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from itertools import cycle
from types import ModuleType

import numpy as np

from surrogate_net.arrays import Array, aligned_zeros
from surrogate_net.codegen.cache import load_module
from surrogate_net.codegen.python import NumbaPrinter, block, define
from surrogate_net.codegen.runtime import register_lanes
from surrogate_net.core.activations import Activation
from surrogate_net.core.approximation import Approximation, centred
from surrogate_net.core.perceptron import Layer, Perceptron
from surrogate_net.core.table import Table
from surrogate_net.symbolic.expr import Expr, parts_before, substitute, variable, walk
from surrogate_net.symbolic.formula import Formula

BLOCK = 512  # small enough for a block's buffers to stay in the first cache
MAX_LANES = 64
STRIDE = BLOCK + MAX_LANES  # between the columns of a block; the margin lets a writer overshoot
_ROW_BLOCK = 4096  # rows need no buffers, and a longer block gathers more fall-backs into one vector
WORKSPACE = ("weights", "table", "scratch", "marks")
_ARGUMENTS = ("x", "y", "n", *WORKSPACE)

# A network with more weights runs layer by layer, which is faster there and compiles in constant time.
UNROLLED_WEIGHTS = 60
# A vector is several registers wide, so that long chains of arithmetic overlap. A layer sums up to six neurons at
# once: with the inputs, that fills the 16 registers of AVX2 or the 32 of AVX-512.
_GROUP, _REGISTERS = 6, 4 if register_lanes("float32") == 16 else 2
_SCAN = 16  # flags are tested in groups, and only a group with an untrusted point is searched
_SHUFFLED_COLUMNS = 12  # wider tables are transposed by plain loops


def unrolled(body: Formula | Perceptron) -> Formula | Perceptron:
    """A small network as straight-line code. A larger one stays as it is, to be run layer by layer."""
    if isinstance(body, Perceptron) and sum(layer.weights.size for layer in body.layers) <= UNROLLED_WEIGHTS:
        return body.formula
    return body


def with_buffers(network: Perceptron) -> Iterator[tuple[Layer, str, str]]:
    """Each layer, with the names of the buffers that it reads and writes. They alternate, from `a` to `b` first."""
    return zip(network.layers, cycle("ab"), cycle("ba"))


def group_sums(group: int, inputs: int | str, bias: str, weight: str, read: str) -> tuple[list[str], list[Expr]]:
    """Lines that sum a group of neurons in registers, from `grouped` weights that start at index w; and the sums.

    `bias` and `weight` are the target's text for those of neuron {g}, and `read` is its text for input c.
    """
    sums = [f"s{g}" for g in range(group)]
    products = [f"{s} = {s} + {weight.format(g=g)} * value" for g, s in enumerate(sums)]
    loop = block(f"for c in range({inputs})", [f"w += {group}", f"value = {read}", *products])
    return [*(f"{s} = {bias.format(g=g)}" for g, s in enumerate(sums)), *loop], list(map(variable, sums))


def grouped(layer: Layer, group: int) -> Array:
    """For each group of neurons, the biases and then the weights, input by input. Zeros fill the last group."""
    padded = np.pad(np.column_stack([layer.bias, layer.weights]), ((0, -len(layer.bias) % group), (0, 0)))
    return padded.reshape(-1, group, padded.shape[1]).transpose(0, 2, 1).ravel()


class Program:
    """The generated module for one network, precision and layout of points.

    With `columns`, input c of point i is x[c * STRIDE + i]; without, points are rows of a table.
    """

    def __init__(
        self, network: Perceptron, approximation: Approximation | None, precision: str, *, libm: bool, columns: bool
    ) -> None:
        self._offsets, network, approximation = centred(network, approximation)
        self._inputs, self._outputs = network.inputs, network.outputs
        self._precision, self._columns = precision, columns
        self._printer = NumbaPrinter(precision, libm)
        self._functions: dict[str, str] = {}
        self._weights: list[Array] = [np.zeros(0)]
        self._table = np.zeros(0, np.uint8)
        self._scratch, self._room = 0, STRIDE if columns else _ROW_BLOCK
        if approximation is None:
            self._define("loop", "evaluate", [*self._unguarded("network", network), "return 0"])
        else:
            if isinstance(approximation.body, Table):
                self._weights.append(approximation.body.rows.ravel())
            self._define("loop", "exact", self._unguarded("network", network))
            self._define("loop", "fall_back", self._fall_back())
            self._define("loop", "evaluate", self._guarded(approximation))
        if not columns:
            self._define("kernel", "evaluate_rows", self._all_rows())
        title = f"{'Surrogate of a ' if approximation else ''}{network!r}, in {precision}."
        self.source = self._printer.module(title, self._functions.values())
        self._packed_weights = aligned_zeros(sum(map(len, self._weights)), precision)
        np.concatenate(self._weights, out=self._packed_weights)

    def load(self) -> ModuleType:
        return load_module("network", self.source)

    def workspace(self) -> tuple[Array, ...]:
        """The arguments named in WORKSPACE. Each thread needs its own."""
        scratch = aligned_zeros(self._scratch, self._precision)
        return self._packed_weights, self._table, scratch, aligned_zeros(2 * self._room, "int32")

    def _define(self, decorator: str, name: str, body: list[str]) -> None:
        self._functions[name] = define(decorator, name, _ARGUMENTS, body)

    def _lanes(self, registers: int) -> int:
        """A library call spills every register, so a wider vector would only slow it."""
        return register_lanes(self._precision) * (1 if self._printer.libm else registers)

    def _reserve(self, name: str, size: int) -> str:
        """The line that names a new stretch of the scratch array."""
        self._scratch += size
        return f"{name} = scratch[{self._scratch - size}:]"

    def _entry(self, array: str, point: str, column: str, width: int) -> str:
        index = f"{STRIDE} * {column} + {point}" if self._columns else f"{width} * {point} + {column}"
        return f"{array}[at({index})]"

    def _read(self, lanes: int) -> tuple[list[str], list[str]]:
        """Lines that prepare the inputs of the vector at point i, and the text of each input less its offset."""
        lines, columns = list[str](), range(self._inputs)
        if self._columns:
            loads = [f"load(x, {STRIDE * c} + i, {lanes})" for c in columns]
        elif self._inputs <= _SHUFFLED_COLUMNS:
            loads = [f"load_column(x, i, {lanes}, {c}, {self._inputs})" for c in columns]
        else:
            lines = [self._reserve("transposed", lanes * self._inputs), *self._transpose_inputs("transposed", lanes)]
            loads = [f"load(transposed, {lanes * c}, {lanes})" for c in columns]
        return lines, [
            f"{load} - {offset}" if offset else load for load, offset in zip(loads, self._offsets, strict=True)
        ]

    def _transpose_inputs(self, target: str, lanes: int) -> list[str]:
        copy = f"{target}[at({lanes} * c + m)] = {self._entry('x', '(i + m)', 'c', self._inputs)}"
        return _copy_loop(self._inputs, lanes, copy)

    def _transpose_outputs(self, source: str, lanes: int) -> list[str]:
        copy = f"{self._entry('y', '(i + m)', 'c', self._outputs)} = {source}[at({lanes} * c + m)]"
        return _copy_loop(self._outputs, lanes, copy)

    def _write(self, values: list[str], lanes: int) -> list[str]:
        if self._columns or self._outputs == 1:
            return [f"store(y, {STRIDE * c} + i, {value})" for c, value in enumerate(values)]
        return [
            self._reserve("results", lanes * self._outputs),
            *(f"store(results, {lanes * c}, {value})" for c, value in enumerate(values)),
            *self._transpose_outputs("results", lanes),
        ]

    def _vector_loop(self, name: str, formula: Formula, outputs: bool, cell: bool) -> list[str]:
        """A loop over a point function whose results are the outputs, the guard's cell, or both."""
        lanes = self._lanes(_REGISTERS)
        names = [f"x{n}" for n in range(self._inputs)]
        self._functions[name] = self._printer.point_function(
            name, ["weights", *names], formula.expressions, lanes, names.__getitem__
        )
        results = [f"y{n}" for n in range(self._outputs)] if outputs else []
        lines, arguments = self._read(lanes)
        lines.append(f"{', '.join(results + (['cell'] if cell else []))} = {name}(weights, {', '.join(arguments)})")
        lines += self._write(results, lanes) if outputs else []
        return block(f"for i in range(0, n, {lanes})", lines + (["store(marks, i, cell)"] if cell else []))

    def _table_loops(self, table: Table, cell: Expr) -> list[str]:
        """One loop finds the rows, and another reads them. A single loop would have too few reads under way."""
        lanes = self._lanes(1)
        _, arguments = self._read(lanes)  # a table has too few inputs to need any preparing
        row = next(node.args[1] for node in walk(table.expressions) if node.op == "lookup")
        parts = parts_before(table.expressions, lambda node: node.op == "column")
        lines = [self._reserve(f"part{n}", self._room) for n, part in enumerate(parts) if part is not row]
        places = {part: f"marks, {self._room} + i" if part is row else f"part{n}, i" for n, part in enumerate(parts)}
        steps, values = self._printer.vectors([*places, cell], lambda c: f"({arguments[c]})", lanes)
        steps += [
            f"store({place}, {value})" for place, value in zip([*places.values(), "marks, i"], values, strict=True)
        ]
        kept = {part: variable(f"load({place}, {lanes})") for part, place in places.items()}
        reading, values = self._printer.vectors(substitute(table.expressions, kept), str, lanes)
        each = f"for i in range(0, n, {lanes})"
        return lines + block(each, steps) + block(each, reading + self._write(values, lanes))

    def _unguarded(self, name: str, body: Formula | Perceptron) -> list[str]:
        if isinstance(body := unrolled(body), Formula):
            return self._vector_loop(name, body, outputs=True, cell=False)
        return self._layers(body)

    def _layers(self, network: Perceptron) -> list[str]:
        """Take a vector of points through all the layers, from one buffer to the other and back."""
        lanes = self._lanes(_REGISTERS)
        size = lanes * (max(network.inputs, *(len(layer.bias) for layer in network.layers)) + _GROUP)
        if self._inputs > _SHUFFLED_COLUMNS:
            steps = self._transpose_inputs("a", lanes)
            for c, offset in enumerate(self._offsets):
                if offset:
                    steps.append(f"store(a, {lanes * c}, load(a, {lanes * c}, {lanes}) - {offset})")
        else:
            steps = [f"store(a, {lanes * c}, {value})" for c, value in enumerate(self._read(lanes)[1])]
        for layer, source, target in with_buffers(network):
            neurons, inputs = layer.weights.shape
            group = min(range(min(neurons, 4), _GROUP + 1), key=lambda g: (-neurons % g, -g))
            start = sum(map(len, self._weights))
            self._weights.append(grouped(layer, group))
            name = self._layer_function(layer.activation, group, lanes)
            steps.append(f"{name}(weights[{start}:], {source}, {inputs}, {target}, {neurons + -neurons % group})")
        buffers = [self._reserve("a", size), self._reserve("b", size)]
        return [*buffers, *block(f"for i in range(0, n, {lanes})", steps + self._transpose_outputs(target, lanes))]

    def _layer_function(self, activation: Activation, group: int, lanes: int) -> str:
        """Define a layer that sums `group` neurons at a time in registers, and return its name."""
        weight, read = "weights[at(w + {g})]", f"load(a, {lanes} * c, {lanes})"
        lines, sums = group_sums(group, "inputs", f"broadcast({weight}, {lanes})", weight, read)
        steps, values = self._printer.vectors(list(map(activation.formula, sums)), str, lanes)
        steps += [f"store(b, {lanes} * (first + {g}), {value})" for g, value in enumerate(values)]
        body = block(f"for first in range(0, neurons, {group})", ["w = first * (inputs + 1)", *lines, *steps])
        name = f"{activation.name}_layer_{zlib.crc32(str(body).encode()):08x}"
        self._functions[name] = define("point", name, ["weights", "a", "inputs", "b", "neurons"], body)
        return name

    def _guarded(self, approximation: Approximation) -> list[str]:
        """One pass without branches computes every point and marks it; the few untrusted ones are redone."""
        (cell,) = approximation.guard.index.expressions
        self._table = approximation.guard.table
        if isinstance(approximation.body, Table) and approximation.body.rows.shape[0] > 1:
            lines = self._table_loops(approximation.body, cell)
        elif isinstance(formula := unrolled(approximation.body), Formula):
            both = Formula(self._inputs, (*formula.expressions, cell))
            lines = self._vector_loop("surrogate", both, outputs=True, cell=True)
        else:
            lines = self._unguarded("surrogate", approximation.body)
            lines += self._vector_loop("guard", Formula(self._inputs, (cell,)), outputs=False, cell=True)
        flag = "table[at(marks[i])]" if approximation.guard.has_cells else "marks[i]"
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
            *([] if approximation.guard.has_cells else all_trusted),
            "count = 0",
            *block(f"for first in range(0, n, {_SCAN})", group),
            f"return fall_back(x, y, count, {', '.join(WORKSPACE)}) if count else 0",
        ]

    def _fall_back(self) -> list[str]:
        """Gather the n points whose numbers are in `marks`, run the exact network on them, and scatter its outputs."""
        inputs, outputs = self._inputs, self._outputs
        gather = f"{self._entry('packed_x', 'm', 'c', inputs)} = {self._entry('x', 'marks[m]', 'c', inputs)}"
        scatter = f"{self._entry('y', 'marks[m]', 'c', outputs)} = {self._entry('packed_y', 'm', 'c', outputs)}"
        return [
            self._reserve("packed_x", self._room * inputs),
            self._reserve("packed_y", self._room * outputs),
            *_copy_loop(inputs, "n", gather),
            f"exact(packed_x, packed_y, n, {', '.join(WORKSPACE)})",
            *_copy_loop(outputs, "n", scatter),
            "return n",
        ]

    def _all_rows(self) -> list[str]:
        """The rows that do not fill a vector go through a copy, which has room for the overshoot."""
        inputs, outputs, workspace = self._inputs, self._outputs, ", ".join(WORKSPACE)
        rows = f"x[{inputs} * first :], y[{outputs} * first :], min({_ROW_BLOCK}, whole - first)"
        return [
            self._reserve("last_x", MAX_LANES * inputs),
            self._reserve("last_y", MAX_LANES * outputs),
            f"fallen, left = 0, n % {MAX_LANES}",
            "whole = n - left",
            *block(f"for first in range(0, whole, {_ROW_BLOCK})", [f"fallen += evaluate({rows}, {workspace})"]),
            *block(f"for i in range({inputs} * left)", [f"last_x[i] = x[{inputs} * whole + i]"]),
            f"fallen += evaluate(last_x, last_y, left, {workspace})",
            *block(f"for i in range({outputs} * left)", [f"y[{outputs} * whole + i] = last_y[i]"]),
            "return fallen",
        ]


def _copy_loop(columns: int, points: int | str, copy: str) -> list[str]:
    return block(f"for c in range({columns})", block(f"for m in range({points})", [copy]))
