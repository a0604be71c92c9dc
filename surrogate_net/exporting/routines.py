"""The loops of exported code, written once for every language, in shapes that compilers vectorise unaided."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.codegen.blocks import unrolled, with_buffers
from surrogate_net.codegen.elementary import VECTOR, limits, written_out
from surrogate_net.core.approximation import Approximation, centred
from surrogate_net.core.perceptron import Layer, Perceptron
from surrogate_net.core.table import Table
from surrogate_net.exporting.language import Language, Lines, Routine
from surrogate_net.symbolic.expr import Expr, variable, variables
from surrogate_net.symbolic.formula import Formula, input_variables
from surrogate_net.symbolic.shifting import minus

_BLOCK = 256
_LANE_BYTES = 256  # eight AVX2 registers of sums hide the latency of a multiply-add
_FEW = 6  # so few rows go one at a time


class Wrapping(NamedTuple):
    """Formulas around a model. `before` gives its inputs and extra values; `after` takes the extras and its outputs."""

    before: Formula
    after: Formula

    @classmethod
    def plain(cls, network: Perceptron) -> Wrapping:
        return cls(*(Formula(size, tuple(input_variables(size))) for size in (network.inputs, network.outputs)))

    def shifted(self, offsets: Sequence[float]) -> Wrapping:
        """For a model that takes its inputs less these offsets."""
        values = [minus(*pair) for pair in zip(self.before.expressions, offsets, strict=False)]
        return Wrapping(Formula(self.before.inputs, (*values, *self.before.expressions[len(values) :])), self.after)


class Routines:
    def __init__(
        self,
        language: Language,
        network: Perceptron | None,
        approximation: Approximation | None,
        wrapping: Wrapping | None,
    ) -> None:
        self._lang, (self._inputs, self._outputs) = language, (network.inputs, network.outputs) if network else (0, 0)
        self.data: dict[str, Array] = {}
        self.routines: list[Routine] = []
        if network:
            offsets, network, approximation = centred(network, approximation)
            if any(offsets):
                wrapping = (wrapping or Wrapping.plain(network)).shifted(offsets)
            self._network("network", network)
        if approximation:
            self._surrogate(approximation)
        if wrapping:
            self._wrap(*wrapping)

    def _start(self, name: str, *arguments: str) -> Routine:
        self.routines.append(Routine(f"{self._lang.name}_{name}", arguments))
        return self.routines[-1]

    def _loop(self, routine: Routine, index: str, count: str | int, body: Lines, step: int = 1) -> Lines:
        routine.scalars[index] = "index"
        return self._lang.loop(index, count, body, step)

    def _compute(
        self, routine: Routine, roots: Sequence[Expr], leaf: Callable[[Any], str], keep_nan: bool = True
    ) -> tuple[Lines, list[str]]:
        """exp, tanh and the like are written out, since a compiler vectorises no call. A guard needs no `keep_nan`."""
        test_first = keep_nan and (routine.is_finite or not self._lang.keeps_first_nan)
        plain = written_out(roots, VECTOR, self._lang.precision)
        plain = written_out(plain, limits(test_first, test_second=keep_nan), self._lang.precision)
        steps, values = self._lang.statements(plain, leaf)
        routine.scalars |= {name: "real" for name, _ in steps}
        return [self._lang.assign(name, value) for name, value in steps], values

    def _copy(self, routine: Routine, rows: str | int, columns: int, target: str, source: str) -> Lines:
        return self._loop(routine, "m", rows, self._loop(routine, "c", columns, [self._lang.assign(target, source)]))

    def _network(self, name: str, network: Perceptron) -> None:
        lang, inputs, outputs = self._lang, self._inputs, self._outputs
        for number, (weights, bias, _) in enumerate(network.layers, 1):
            self.data[f"{lang.name}_{name}_layer{number}"] = np.vstack([bias, weights.T]).ravel()
        widest = max(inputs, *(len(layer.bias) for layer in network.layers))
        lanes = _LANE_BYTES // lang.info.dtype.itemsize

        def layers(routine: Routine, layer_lines: Callable[..., Lines], size: int) -> tuple[Lines, str]:
            routine.arrays |= {"a": ("real", size), "b": ("real", size)}
            lines: Lines = []
            for number, (layer, source, target) in enumerate(with_buffers(network), 1):
                lines += layer_lines(routine, layer, f"{lang.name}_{name}_layer{number}", source, target)
            return lines, target

        point = self._start(f"{name}_point", "x", "y")
        steps, last = layers(point, self._layer_of_point, widest)
        point.body += self._loop(point, "c", inputs, [lang.assign(lang.item("a", "c"), lang.item("x", "c"))]) + steps
        point.body += self._loop(point, "c", outputs, [lang.assign(lang.item("y", "c"), lang.item(last, "c"))])

        rows = self._start(f"{name}_rows", "n", "x", "y")
        rows.scalars |= {"count": "index"}
        rows.arrays["sums"] = "real", lanes
        steps, last = layers(rows, self._layer_of_lanes, widest * lanes)
        # The last row is repeated to fill the lanes.
        source = lang.item("x", f"{inputs}*(first + row) + c")
        rows.scalars["row"] = "index"
        read = self._loop(rows, "c", inputs, [lang.assign(lang.item("a", f"{lanes}*c + m"), source)])
        many = self._loop(rows, "m", lanes, [lang.assign("row", lang.least("m", "count - 1")), *read]) + steps
        target = lang.item("y", f"{outputs}*(first + m) + c")
        many += self._copy(rows, "count", outputs, target, lang.item(last, f"{lanes}*c + m"))
        each = lang.call(point.name, lang.tail("x", f"{inputs}*(first + m)"), lang.tail("y", f"{outputs}*(first + m)"))
        body = [
            lang.assign("count", lang.least("n - first", lanes)),
            *lang.when(f"count <= {_FEW}", self._loop(rows, "m", "count", [each])),
            *lang.when(f"count > {_FEW}", many),
        ]
        rows.body = self._loop(rows, "first", "n", body, lanes)

    def _activate(self, routine: Routine, layer: Layer, source: str, target: str) -> Lines:
        lines, (value,) = self._compute(routine, [layer.activation.formula(variable(source))], str)
        return [*lines, self._lang.assign(target, value)]

    def _layer_of_point(self, routine: Routine, layer: Layer, weights: str, a: str, b: str) -> Lines:
        """`weights` holds the biases, and then the weights of each input in turn."""
        lang, (neurons, inputs) = self._lang, layer.weights.shape
        total = lang.item(b, "j")
        product = f"{total} + {lang.item(weights, f'{neurons}*(c + 1) + j')}*{lang.item(a, 'c')}"
        lines = self._loop(routine, "j", neurons, [lang.assign(total, lang.item(weights, "j"))])
        lines += self._loop(routine, "c", inputs, self._loop(routine, "j", neurons, [lang.assign(total, product)]))
        if layer.activation.name != "identity":
            lines += self._loop(routine, "j", neurons, self._activate(routine, layer, total, total))
        return lines

    def _layer_of_lanes(self, routine: Routine, layer: Layer, weights: str, a: str, b: str) -> Lines:
        lang, (neurons, inputs), lanes = self._lang, layer.weights.shape, routine.arrays["sums"][1]
        total = lang.item("sums", "m")
        product = f"{total} + {lang.item(weights, f'{neurons}*(c + 1) + j')}*{lang.item(a, f'{lanes}*c + m')}"
        neuron = self._loop(routine, "m", lanes, [lang.assign(total, lang.item(weights, "j"))])
        neuron += self._loop(routine, "c", inputs, self._loop(routine, "m", lanes, [lang.assign(total, product)]))
        neuron += self._loop(routine, "m", lanes, self._activate(routine, layer, total, lang.item(b, f"{lanes}*j + m")))
        return self._loop(routine, "j", neurons, neuron)

    def _surrogate(self, approximation: Approximation) -> None:
        lang, guard, inputs, outputs = self._lang, approximation.guard, self._inputs, self._outputs
        body = unrolled(approximation.body)
        formula = body if isinstance(body, Formula) else None
        if isinstance(body, Table):
            self.data[f"{lang.name}_table"] = body.rows.ravel()
        elif isinstance(body, Perceptron):
            self._network("student", body)
        if guard.has_cells:
            bits = np.packbits(np.pad(guard.table, (0, -len(guard.table) % 32)), bitorder="little")
            self.data[f"{lang.name}_untrusted"] = bits.view("<i4")

        def untrusted(index: str) -> str:
            return lang.bit(f"{lang.name}_untrusted", index) if guard.has_cells else index

        def locate(routine: Routine, x_at: str, clipped_at: Callable[[int], str], mark: str) -> Lines:
            """Lines that clip a point and find its cell, without a branch. Input c is at the index `x_at` + c."""
            routine.scalars |= {f"x{c}": "real" for c in range(inputs)}
            lines, (*clipped, cell, outside) = self._compute(
                routine,
                [*guard.clipped_inputs()[: inputs * bool(formula)], *guard.expressions()],
                "x{}".format,
                keep_nan=False,
            )
            return [
                *(lang.assign(f"x{c}", lang.item("x", f"{x_at}{c}")) for c in range(inputs)),
                *lines,
                *(lang.assign(clipped_at(c), value) for c, value in enumerate(clipped)),
                lang.assign(mark, lang.cell_or(cell, outside, guard.trusted.size)),
            ]

        def evaluate(routine: Routine, clipped_at: Callable[[int], str], y_at: str) -> Lines:
            assert formula is not None
            routine.scalars |= {f"x{c}": "real" for c in range(inputs)}
            lines, values = self._compute(routine, formula.expressions, "x{}".format, keep_nan=False)
            read = [lang.assign(f"x{c}", clipped_at(c)) for c in range(inputs)]
            return read + lines + [lang.assign(lang.item("y", f"{y_at}{c}"), value) for c, value in enumerate(values)]

        if formula:
            block = self._start("formula", "n", "x", "y")
            block.is_finite = True
            each = evaluate(block, lambda c: lang.item("x", f"{_BLOCK * c} + i"), f"{outputs}*i + ")
            block.body = self._loop(block, "i", "n", each)

        # Only whole numbers decide what becomes of NaN here, so a compiler may assume that there is none.
        block = self._start("locate", "n", "x", *(["y"] if formula else []), "cells")
        block.is_finite, block.scalars["width"], mark = True, "index", lang.item("cells", "i")
        every = locate(block, "width*i + ", lambda c: lang.item("y", f"{_BLOCK * c} + i"), mark)
        block.body = [lang.assign("width", f"{lang.name}_width"), *self._loop(block, "i", "n", every)]

        fallen = lang.item("fallen", 0)
        point = self._start("guarded_point", "x", "y", "fallen")
        point.scalars["cell"] = "int32"
        point.arrays |= {"clipped": ("real", inputs)} if formula else {}
        own = partial(lang.item, "clipped")
        point.body = [*locate(point, "", own, "cell"), lang.assign(fallen, untrusted("cell"))]
        point.body += evaluate(point, own, "") if formula else [lang.call(f"{lang.name}_student_point", "x", "y")]
        point.body += lang.when(f"{fallen} > 0", [lang.call(f"{lang.name}_network_point", "x", "y")])

        # Untrusted rows wait in `places` until there are enough to fill the exact network's lanes.
        rows = self._start("guarded_rows", "n", "x", "y", "fallen")
        rows.scalars |= {"count": "index", "packed": "index", "flagged": "int32", "cell": "int32"}
        rows.arrays |= {"cells": ("int32", _BLOCK), "places": ("index", 2 * _BLOCK)}
        rows.arrays |= {"packed_x": ("real", 2 * _BLOCK * inputs), "packed_y": ("real", 2 * _BLOCK * outputs)}
        rows.arrays |= {"clipped": ("real", _BLOCK * inputs)} if formula else {}
        place, here = lang.item("places", "m"), lang.tail("x", f"{inputs}*first")
        shortened, source = ("formula", "clipped") if formula else ("student_rows", here)
        note = [lang.assign(lang.item("places", "packed"), "first + i"), lang.assign("packed", "packed + 1")]
        gather = self._loop(
            rows, "i", "count", [lang.assign("cell", mark), *lang.when(f"{untrusted('cell')} > 0", note)]
        )
        packed_x, packed_y = lang.item("packed_x", f"{inputs}*m + c"), lang.item("packed_y", f"{outputs}*m + c")
        redo = [
            *self._copy(rows, "packed", inputs, packed_x, lang.item("x", f"{inputs}*{place} + c")),
            lang.call(f"{lang.name}_network_rows", "packed", "packed_x", "packed_y"),
            *self._copy(rows, "packed", outputs, lang.item("y", f"{outputs}*{place} + c"), packed_y),
            lang.assign(fallen, f"{fallen} + packed"),
            lang.assign("packed", "0"),
        ]
        steps = [
            lang.assign("count", lang.least("n - first", _BLOCK)),
            lang.call(block.name, "count", here, *(["clipped"] if formula else []), "cells"),
            lang.call(f"{lang.name}_{shortened}", "count", source, lang.tail("y", f"{outputs}*first")),
            lang.assign("flagged", str(int(guard.has_cells))),
            *self._loop(rows, "i", "count", [lang.assign("flagged", f"flagged + {mark}")]) * (not guard.has_cells),
            *lang.when("flagged > 0", gather),
            *lang.when(f"packed >= {lang.least('n - first - count', _BLOCK)}", redo),
        ]
        rows.body = [
            lang.assign(fallen, "0"),
            lang.assign("packed", "0"),
            *self._loop(rows, "first", "n", steps, _BLOCK),
        ]

    def _wrap(self, before: Formula, after: Formula) -> None:
        """The array `a` holds the model's rows of inputs, then the other values by column, then its rows of outputs."""
        lang, inputs, outputs, inner = self._lang, self._inputs, self._outputs, self.routines[-2:]
        results, columns, fallen = len(after.expressions), len(before.expressions) + outputs, lang.item("fallen", 0)

        def in_block(c: int) -> str:
            if inputs <= c < columns - outputs:
                return f"{_BLOCK * c} + i"
            return f"{inputs}*i + {c}" if c < inputs else f"{outputs}*i + {(_BLOCK - 1) * (columns - outputs) + c}"

        def apply(routine: Routine, formula: Formula, sources: list[str], targets: list[str]) -> Lines:
            used = variables(formula.expressions)
            routine.scalars |= {f"x{c}": "real" for c in used}
            lines, values = self._compute(routine, formula.expressions, "x{}".format)
            return [*(lang.assign(f"x{c}", sources[c]) for c in used), *lines, *map(lang.assign, targets, values)]

        def items(array: str, place: Callable[[int], str], *bounds: int) -> list[str]:
            return [lang.item(array, place(c)) for c in range(*bounds)]

        def model(routine: Routine, size: int, *count: str) -> Lines:
            if not inner:
                return []
            callee, answers = inner[len(count)], lang.tail("a", str(size * (columns - outputs)))
            if "fallen" not in callee.arguments:
                return [lang.call(callee.name, *count, "a", answers)]
            routine.arrays["tally"] = "index", 1
            total = lang.assign(fallen, f"{fallen} + {lang.item('tally', 0)}")
            return [lang.call(callee.name, *count, "a", answers, "tally"), total]

        first = self._start("inputs", "n", "x", "y")
        first.is_finite, first.scalars["width"] = True, "index"
        given = items("x", "width*i + {}".format, before.inputs)
        first.body = [lang.assign("width", f"{lang.name}_width {before.inputs - inputs:+}")]
        first.body += self._loop(first, "i", "n", apply(first, before, given, items("y", in_block, columns)))
        last = self._start("results", "n", "x", "y")
        each = apply(
            last, after, items("x", in_block, inputs, columns), items("y", f"{results}*i + {{}}".format, results)
        )
        last.is_finite, last.body = True, self._loop(last, "i", "n", each)

        point = self._start("whole_point", "x", "y", "fallen")
        point.arrays["a"] = "real", columns
        point.body = [
            lang.assign(fallen, "0"),
            *apply(point, before, items("x", str, before.inputs), items("a", str, columns)),
            *model(point, 1),
            *apply(point, after, items("a", str, inputs, columns), items("y", str, results)),
        ]
        rows = self._start("whole_rows", "n", "x", "y", "fallen")
        rows.scalars["count"], rows.arrays["a"] = "index", ("real", _BLOCK * columns)
        body = [
            lang.assign("count", lang.least("n - first", _BLOCK)),
            lang.call(first.name, "count", lang.tail("x", f"{before.inputs}*first"), "a"),
            *model(rows, _BLOCK, "count"),
            lang.call(last.name, "count", "a", lang.tail("y", f"{results}*first")),
        ]
        rows.body = [lang.assign(fallen, "0"), *self._loop(rows, "first", "n", body, _BLOCK)]
