"""The loops of exported code, written once for every language, in shapes that compilers vectorise unaided."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.codegen.elementary import VECTOR, limits, written_out
from surrogate_net.codegen.schedule import Gather, Map, Operation, Product, grouped_layer, schedule, unrolled
from surrogate_net.core.approximation import Approximation, centred
from surrogate_net.core.graph import Graph
from surrogate_net.core.perceptron import ChainOrGraph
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

    def shifted(self, offsets: Sequence[float]) -> Wrapping:
        """For a model that takes its inputs less these offsets."""
        values = [minus(*pair) for pair in zip(self.before.expressions, offsets, strict=False)]
        return Wrapping(Formula(self.before.inputs, (*values, *self.before.expressions[len(values) :])), self.after)


class Routines:
    def __init__(
        self,
        lang: Language,
        network: ChainOrGraph | None,
        approximation: Approximation | None,
        wrapping: Wrapping | None,
    ) -> None:
        self._lang, (self._inputs, self._outputs) = lang, (network.inputs, network.outputs) if network else (0, 0)
        self.data: dict[str, Array] = {}
        self.routines: list[Routine] = []
        if network:
            offsets, network, approximation = centred(network, approximation)
            if any(offsets):
                identities = (Formula(n, tuple(input_variables(n))) for n in (network.inputs, network.outputs))
                wrapping = (wrapping or Wrapping(*identities)).shifted(offsets)
            self._network("network", network.graph)
        if approximation:
            self._surrogate(approximation)
        if wrapping:
            self._wrap(*wrapping)

    def _start(self, name: str, *arguments: str, is_finite: bool = False) -> Routine:
        self.routines.append(Routine(f"{self._lang.name}_{name}", arguments, is_finite=is_finite))
        return self.routines[-1]

    def _loop(self, routine: Routine, index: str, count: str | int, body: Lines, step: int = 1) -> Lines:
        routine.scalars[index] = "index"
        return self._lang.loop(index, count, body, step)

    def _blocks(self, routine: Routine, size: int, body: Lines) -> Lines:
        """A loop over n rows in blocks, each of `count` rows from row `first`."""
        routine.scalars["count"] = "index"
        count = self._lang.assign("count", self._lang.least("n - first", size))
        return self._loop(routine, "first", "n", [count, *body], size)

    def _compute(
        self, routine: Routine, roots: Sequence[Expr], sources: Lines, targets: Lines, keep_nan: bool = True
    ) -> Lines:
        """Assign `roots` to `targets`, with `sources` for their variables. A guard needs no `keep_nan`."""
        lang, test_first = self._lang, keep_nan and (routine.is_finite or not self._lang.keeps_first_nan)
        plain = written_out(roots, VECTOR, lang.precision)  # since a compiler vectorises no call of exp or tanh
        plain = written_out(plain, limits(test_first, test_second=keep_nan), lang.precision)
        steps, values = lang.statements(plain, "x{}".format)
        steps = [(f"x{c}", sources[c]) for c in variables(plain)] + steps
        routine.scalars |= {name: "real" for name, _ in steps}
        return [lang.assign(*step) for step in (*steps, *zip(targets, values, strict=True))]

    def _items(self, array: str, index: Callable[[int], str], *bounds: int) -> list[str]:
        return [self._lang.item(array, index(c)) for c in range(*bounds)]

    def _copy(self, routine: Routine, rows: str | int, columns: int, target: str, source: str) -> Lines:
        return self._loop(routine, "m", rows, self._loop(routine, "c", columns, [self._lang.assign(target, source)]))

    def _network(self, name: str, graph: Graph, has_cell: bool = False) -> None:
        lang, inputs, outputs, plan = self._lang, self._inputs, self._outputs, schedule(graph, has_cell)
        lanes, cells = _LANE_BYTES // lang.info.dtype.itemsize, ["cells"] if has_cell else []

        def operations(routine: Routine, size: int) -> Lines:
            routine.arrays["a"] = "real", size * plan.slots
            found = enumerate(plan.operations, 1)
            return [line for n, op in found for line in self._operation(routine, op, f"{lang.name}_{name}{n}", size)]

        point = self._start(f"{name}_point", "x", "y", *cells)
        point.body += self._loop(point, "c", inputs, [lang.assign(lang.item("a", "c"), lang.item("x", "c"))])
        point.body += operations(point, 1)
        result = lang.item("a", f"{plan.outputs} + c")
        point.body += self._loop(point, "c", outputs, [lang.assign(lang.item("y", "c"), result)])

        rows = self._start(f"{name}_rows", "n", "x", "y", *cells)
        # The last row is repeated to fill the lanes.
        source = lang.item("x", f"{inputs}*(first + row) + c")
        rows.scalars["row"] = "index"
        read = self._loop(rows, "c", inputs, [lang.assign(lang.item("a", f"{lanes}*c + m"), source)])
        many = self._loop(rows, "m", lanes, [lang.assign("row", lang.least("m", "count - 1")), *read])
        many += operations(rows, lanes)
        target = lang.item("y", f"{outputs}*(first + m) + c")
        many += self._copy(rows, "count", outputs, target, lang.item("a", f"{lanes}*({plan.outputs} + c) + m"))
        if plan.cell is not None:
            point.body.append(lang.assign(lang.item("cells", 0), lang.whole(lang.item("a", plan.cell))))
            cell = lang.whole(lang.item("a", f"{lanes * plan.cell} + m"))
            many += self._loop(rows, "m", "count", [lang.assign(lang.item("cells", "first + m"), cell)])
        tails = [
            lang.tail(array, f"{size}*(first + m)")
            for array, size in zip(point.arguments, (inputs, outputs, 1), strict=False)
        ]
        few = lang.when(f"count <= {_FEW}", self._loop(rows, "m", "count", [lang.call(point.name, *tails)]))
        rows.body = self._blocks(rows, lanes, few + lang.when(f"count > {_FEW}", many))

    def _operation(self, routine: Routine, operation: Operation, data: str, lanes: int) -> Lines:
        lang = self._lang

        def slot(number: str) -> str:
            return lang.item("a", f"{lanes}*({number}) + m" if lanes > 1 else number)

        def each(body: Lines) -> Lines:
            return self._loop(routine, "m", lanes, body) if lanes > 1 else body

        target = slot(f"{operation.target} + j")
        if isinstance(operation, Gather):
            self.data[data] = operation.slots.astype(np.int32)
            return self._loop(
                routine, "j", len(operation.slots), each([lang.assign(target, slot(lang.item(data, "j")))])
            )
        if isinstance(operation, Map):
            if operation.constants.size:
                self.data[data] = operation.constants.ravel()
            values = [slot(f"{first} + {stride}*j") for first, stride in operation.operands]
            values += [lang.item(data, f"{n * operation.width} + j") for n in range(len(operation.constants))]
            lines = self._compute(routine, [operation.expression], values, [target])
            return self._loop(routine, "j", operation.width, each(lines))
        assert isinstance(operation, Product)
        layer, (neurons, inputs) = operation.layer, operation.layer.weights.shape
        self.data[data], total = grouped_layer(layer, neurons), lang.item("sums", "m") if lanes > 1 else target
        start = [lang.assign(total, lang.item(data, "j"))]
        add = [
            lang.assign(
                total, f"{total} + {lang.item(data, f'{neurons}*(c + 1) + j')}*{slot(f'{operation.source} + c')}"
            )
        ]
        end = self._compute(routine, [layer.activation.formula(variable(0))], [total], [target])
        if lanes > 1:
            routine.arrays["sums"] = "real", lanes
            return self._loop(
                routine, "j", neurons, each(start) + self._loop(routine, "c", inputs, each(add)) + each(end)
            )
        start, add, end = (self._loop(routine, "j", neurons, lines) for lines in (start, add, end))
        return start + self._loop(routine, "c", inputs, add) + end

    def _surrogate(self, approximation: Approximation) -> None:
        lang, guard, inputs, outputs = self._lang, approximation.guard, self._inputs, self._outputs
        body = unrolled(approximation.body)
        formula = body if isinstance(body, Formula) else None
        if isinstance(body, Table):
            self.data[f"{lang.name}_table"] = body.rows.ravel()
        elif not isinstance(body, Formula):
            self._network("student", approximation.graph(integers=False), has_cell=True)
        if guard.has_cells:
            bits = np.packbits(np.pad(guard.table, (0, -len(guard.table) % 32)), bitorder="little")
            self.data[f"{lang.name}_untrusted"] = bits.view("<i4")

        def untrusted(index: str) -> str:
            return lang.bit(f"{lang.name}_untrusted", index) if guard.has_cells else index

        def locate(routine: Routine, x: Lines, clipped: Lines, mark: str) -> Lines:
            """Lines that find a point's cell and, for a formula, clip its inputs. They take no branch."""
            routine.scalars |= {"place": "real", "outside": "real"}
            roots, targets = (guard.clipped_inputs(), clipped) if formula else ([], [])
            lines = self._compute(routine, [*roots, *guard.expressions()], x, [*targets, "place", "outside"], False)
            return [*lines, lang.assign(mark, lang.cell_or("place", "outside", guard.trusted.size))]

        def by_column(array: str) -> Lines:
            return self._items(array, lambda c: f"{_BLOCK * c} + i", inputs)

        mark = lang.item("cells", "i")
        if formula:
            block = self._start("formula", "n", "x", "y", is_finite=True)
            y = self._items("y", lambda c: f"{outputs}*i + {c}", outputs)
            block.body = self._loop(
                block, "i", "n", self._compute(block, formula.expressions, by_column("x"), y, False)
            )

            # Only whole numbers decide what becomes of NaN here, so a compiler may assume that there is none.
            block = self._start("locate", "n", "x", "y", "cells", is_finite=True)
            block.scalars["width"] = "index"
            every = locate(block, self._items("x", "width*i + {}".format, inputs), by_column("y"), mark)
            block.body = [lang.assign("width", f"{lang.name}_width"), *self._loop(block, "i", "n", every)]

        fallen, clipped = lang.item("fallen", 0), self._items("clipped", str, inputs)
        point = self._start("guarded_point", "x", "y", "fallen")
        point.scalars["cell"] = "int32"
        if formula:
            point.body = locate(point, self._items("x", str, inputs), clipped, "cell")
            point.arrays["clipped"] = "real", inputs
            point.body += self._compute(point, formula.expressions, clipped, self._items("y", str, outputs), False)
        else:
            point.arrays["cells"] = "int32", 1
            point.body.append(lang.call(f"{lang.name}_student_point", "x", "y", "cells"))
            point.body.append(lang.assign("cell", lang.item("cells", 0)))
        point.body.append(lang.assign(fallen, untrusted("cell")))
        point.body += lang.when(f"{fallen} > 0", [lang.call(f"{lang.name}_network_point", "x", "y")])

        # Untrusted rows wait in `places` until there are enough to fill the exact network's lanes.
        rows = self._start("guarded_rows", "n", "x", "y", "fallen")
        rows.scalars |= {"packed": "index", "cell": "int32"}
        rows.arrays |= {"cells": ("int32", _BLOCK), "places": ("index", 2 * _BLOCK)}
        rows.arrays |= {"packed_x": ("real", 2 * _BLOCK * inputs), "packed_y": ("real", 2 * _BLOCK * outputs)}
        rows.arrays |= {"clipped": ("real", _BLOCK * inputs)} if formula else {}
        place, here = lang.item("places", "m"), lang.tail("x", f"{inputs}*first")
        results = lang.tail("y", f"{outputs}*first")
        calls = [("locate", here, "clipped", "cells"), ("formula", "clipped", results)]
        calls = calls if formula else [("student_rows", here, results, "cells")]
        note = [lang.assign(lang.item("places", "packed"), "first + i"), lang.assign("packed", "packed + 1")]
        test = [lang.assign("cell", mark), *lang.when(f"{untrusted('cell')} > 0", note)]
        gather = self._loop(rows, "i", "count", test)
        if not guard.has_cells:  # the marks are then flags, and their sum spares most blocks the search
            rows.scalars["flagged"] = "int32"
            summed = self._loop(rows, "i", "count", [lang.assign("flagged", f"flagged + {mark}")])
            gather = [lang.assign("flagged", "0"), *summed, *lang.when("flagged > 0", gather)]
        packed_x, packed_y = lang.item("packed_x", f"{inputs}*m + c"), lang.item("packed_y", f"{outputs}*m + c")
        redo = [
            *self._copy(rows, "packed", inputs, packed_x, lang.item("x", f"{inputs}*{place} + c")),
            lang.call(f"{lang.name}_network_rows", "packed", "packed_x", "packed_y"),
            *self._copy(rows, "packed", outputs, lang.item("y", f"{outputs}*{place} + c"), packed_y),
            lang.assign(fallen, f"{fallen} + packed"),
            lang.assign("packed", "0"),
        ]
        steps = [
            *(lang.call(f"{lang.name}_{name}", "count", *arrays) for name, *arrays in calls),
            *gather,
            *lang.when(f"packed >= {lang.least('n - first - count', _BLOCK)}", redo),
        ]
        rows.body = [lang.assign(fallen, "0"), lang.assign("packed", "0"), *self._blocks(rows, _BLOCK, steps)]

    def _wrap(self, before: Formula, after: Formula) -> None:
        """The array `a` holds the model's rows of inputs, then the other values by column, then its rows of outputs."""
        lang, inputs, outputs, items, inner = self._lang, self._inputs, self._outputs, self._items, self.routines[-2:]
        results, columns, fallen = len(after.expressions), len(before.expressions) + outputs, lang.item("fallen", 0)

        def in_block(c: int) -> str:
            if inputs <= c < columns - outputs:
                return f"{_BLOCK * c} + i"
            return f"{inputs}*i + {c}" if c < inputs else f"{outputs}*i + {(_BLOCK - 1) * (columns - outputs) + c}"

        def model(routine: Routine, size: int, *count: str) -> Lines:
            if not inner:
                return []
            callee, answers = inner[len(count)], lang.tail("a", str(size * (columns - outputs)))
            if "fallen" not in callee.arguments:
                return [lang.call(callee.name, *count, "a", answers)]
            routine.arrays["tally"] = "index", 1
            total = lang.assign(fallen, f"{fallen} + {lang.item('tally', 0)}")
            return [lang.call(callee.name, *count, "a", answers, "tally"), total]

        first = self._start("inputs", "n", "x", "y", is_finite=True)
        first.scalars["width"] = "index"
        x, y = items("x", "width*i + {}".format, before.inputs), items("y", in_block, len(before.expressions))
        first.body = [lang.assign("width", f"{lang.name}_width {before.inputs - inputs:+}")]
        first.body += self._loop(first, "i", "n", self._compute(first, before.expressions, x, y))
        last = self._start("results", "n", "x", "y", is_finite=True)
        x, y = items("x", in_block, inputs, columns), items("y", lambda c: f"{results}*i + {c}", results)
        last.body = self._loop(last, "i", "n", self._compute(last, after.expressions, x, y))

        point = self._start("whole_point", "x", "y", "fallen")
        point.arrays["a"], a = ("real", columns), items("a", str, columns)
        point.body = [
            lang.assign(fallen, "0"),
            *self._compute(point, before.expressions, items("x", str, before.inputs), a[: columns - outputs]),
            *model(point, 1),
            *self._compute(point, after.expressions, a[inputs:], items("y", str, results)),
        ]
        rows = self._start("whole_rows", "n", "x", "y", "fallen")
        rows.arrays["a"] = "real", _BLOCK * columns
        body = [
            lang.call(first.name, "count", lang.tail("x", f"{before.inputs}*first"), "a"),
            *model(rows, _BLOCK, "count"),
            lang.call(last.name, "count", "a", lang.tail("y", f"{results}*first")),
        ]
        rows.body = [lang.assign(fallen, "0"), *self._blocks(rows, _BLOCK, body)]
