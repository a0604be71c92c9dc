"""The routines of exported code, written once for every language: a model's operations, its guard and its fall-backs.

Rows are taken in blocks of `lanes` points. A block is transposed into slots, goes through the operations of a plan,
and is transposed back. The call for one point goes through the same operations, with vectors along the neurons.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from surrogate_net.codegen.schedule import schedule, unrolled
from surrogate_net.core.approximation import Approximation, centred
from surrogate_net.core.graph import Graph
from surrogate_net.core.perceptron import ChainOrGraph
from surrogate_net.core.table import Table
from surrogate_net.exporting.code import Writer
from surrogate_net.exporting.kernels import Kernels
from surrogate_net.exporting.language import Lines
from surrogate_net.exporting.operations import Operations
from surrogate_net.exporting.plans import Formulas, Plan, formula_plan
from surrogate_net.symbolic.expr import substitute, variable
from surrogate_net.symbolic.formula import Formula
from surrogate_net.symbolic.shifting import minus

_FEW = 6  # rows go one at a time if they fill no more than one lane in so many
_WRAPPED_ROWS = 512  # at a time, so that a wrapped surrogate has enough fall-backs to fill a block


class Wrapping(NamedTuple):
    """Formulas around a model. `before` gives its inputs and extra values; `after` takes the extras and its outputs."""

    before: Formula
    after: Formula

    def shifted(self, offsets: Sequence[float]) -> Wrapping:
        """For a model that takes its inputs less these offsets."""
        values = [minus(*pair) for pair in zip(self.before.expressions, offsets, strict=False)]
        return Wrapping(Formula(self.before.inputs, (*values, *self.before.expressions[len(values) :])), self.after)


class _Function(NamedTuple):
    """The routines point(x, y, fallen) and rows(n, x, y, a, fallen), and the size of `a`."""

    point: str
    rows: str
    room: int
    counts: bool  # whether they take `fallen`, and add to it


class _Block(NamedTuple):
    call: str
    outputs: str  # their slots


class Routines:
    """Writes them in the code of `kernels`. The last two do a point, and rows."""

    def __init__(
        self,
        kernels: Kernels,
        network: ChainOrGraph | None,
        approximation: Approximation | None,
        wrapping: Wrapping | None,
    ) -> None:
        self._kernels, self._code, self._lang = kernels, kernels.code, kernels.lang
        self._inputs, self._outputs = (network.inputs, network.outputs) if network else (0, 0)
        self._fallen, function = self._lang.item("fallen", 0), None
        if network:
            self._offsets, network, approximation = centred(network, approximation)
            if wrapping:
                wrapping, self._offsets = wrapping.shifted(self._offsets), []
            function = self._model(network, approximation)
        if wrapping:
            function = self._wrapped(function, *wrapping)
        assert function
        self._entries(function)

    def _plan(self, body: Formula | Graph, for_point: bool, has_cell: bool = False) -> Plan:
        if isinstance(body, Formula):
            return formula_plan(body.inputs, body.expressions, for_point, has_cell)
        plan = schedule(body, has_cell, margin=self._lang.line - 1 if for_point else 0)
        return Plan(plan.operations, plan.slots, plan.outputs, plan.cell, plan.feeding_integers)

    def _model(self, network: ChainOrGraph, approximation: Approximation | None) -> _Function:
        body = unrolled(network)
        exact = body if isinstance(body, Formula) else body.graph
        point, (block, room) = self._point("network_point", exact), self._block("network", exact)
        listed = self._listed(point, block)
        if approximation is None:
            return _Function(point, self._exact_rows(block, listed), room, counts=False)

        guard, body = approximation.guard, unrolled(approximation.body)
        cheap: Formula | Graph
        if isinstance(body, Table):  # which holds its inputs within its own box
            self._code.data[f"{self._lang.name}_table"], outputs = body.rows.ravel(), list(body.expressions)
        elif isinstance(body, Formula):
            outputs = substitute(body.expressions, {variable(c): x for c, x in enumerate(guard.clipped_inputs())})
        if isinstance(body, Formula):
            cheap = Formula(self._inputs, (*outputs, *guard.index.expressions))
        else:
            cheap = approximation.graph(integers=True)
        point = self._point("guarded_point", cheap, approximation, fall_back=point)
        block, own_room = self._block("surrogate", cheap, approximation)
        return _Function(point, self._guarded_rows(point, block, listed), max(room, own_room), counts=True)

    def _steps(
        self, writer: Writer, body: Formula | Graph, approximation: Approximation | None
    ) -> tuple[Lines, int, int]:
        """From inputs to outputs, in slots. With an approximation, `marks` ends as 1 at each untrusted point.

        Returns the lines, the first slot of the outputs, and the number of slots.
        """
        lang, lines = self._lang, []
        plan = self._plan(body, writer.routine.for_point, has_cell=approximation is not None)
        operations = Operations(self._kernels, writer, plan, keep_nan=approximation is None)
        if any(self._offsets):
            offset = lang.item(self._code.keep("offsets", np.array(self._offsets)), "c")
            lines = writer.loop(
                "c", self._inputs, writer.vectors([writer.store("c", f"{writer.load('c')} - {offset}")])
            )
        if approximation is None or plan.cell is None:
            return lines + operations.lines, plan.outputs, operations.slots

        # The guard's comparisons would catch NaN too, but a compiler may be told that there is none.
        guard, mark = approximation.guard, lang.item("marks", 0 if writer.routine.for_point else "m")
        lines += writer.points([lang.assign(mark, "0")])
        if approximation.needs_guard:
            test = lang.assign(mark, lang.either(mark, lang.not_finite(writer.number("c"))))
            lines += writer.loop("c", self._inputs, writer.points([test]))
        lines += operations.lines
        cell = lang.held(writer.number(plan.cell), guard.trusted.size)
        writer.routine.scalars["cell"] = "int32"
        lines += writer.points(
            [lang.assign("cell", cell), lang.assign(mark, lang.choose(f"{mark} == 0", "cell", str(guard.trusted.size)))]
        )
        if guard.has_cells:
            bits = np.packbits(np.pad(guard.table, (0, -len(guard.table) % 32)), bitorder="little").view("<i4")
            lines += writer.points(
                [lang.assign("cell", mark), lang.assign(mark, lang.bit(self._code.keep("untrusted", bits), "cell"))]
            )
        return lines, plan.outputs, operations.slots

    def _point(
        self, stem: str, body: Formula | Graph, approximation: Approximation | None = None, fall_back: str = ""
    ) -> str:
        lang = self._lang
        writer = Writer(lang, "x", "y", *(["fallen"] if approximation else []), for_point=True)
        steps, first, slots = self._steps(writer, body, approximation)
        writer.routine.arrays["a"] = "real", slots + lang.line
        lines = writer.loop("c", self._inputs, [writer.store("c", lang.item("x", "c"))]) + steps
        results = writer.loop("c", self._outputs, [lang.assign(lang.item("y", "c"), writer.load(f"{first} + c"))])
        if approximation:
            writer.routine.arrays["marks"] = "int32", 1
            exact = [lang.call(fall_back, "x", "y"), lang.assign(self._fallen, f"{self._fallen} + 1")]
            results = lang.when(f"{lang.item('marks', 0)} == 0", results, exact)
        return self._code.define(stem, writer, lines + results)

    def _block(
        self, stem: str, body: Formula | Graph, approximation: Approximation | None = None
    ) -> tuple[_Block, int]:
        """The routine for one block, and the size of its slots."""
        writer = Writer(self._lang, "a", *(["marks"] if approximation else []))
        lines, first, slots = self._steps(writer, body, approximation)
        call = self._lang.call(self._code.define(stem, writer, lines), *writer.routine.arguments)
        return _Block(call, self._kernels.slots(first, False)), slots * self._lang.most_lanes

    def _through(self, block: _Block, x: str, y: str, listed: str = "") -> Lines:
        move, inputs, outputs = self._kernels.move, self._inputs, self._outputs
        return [
            *move(True, x, inputs, inputs, "a", listed),
            block.call,
            *move(False, y, outputs, outputs, block.outputs, listed),
        ]

    def _row(self, number: str) -> tuple[str, str]:
        return self._lang.tail("x", f"{self._inputs}*{number}"), self._lang.tail("y", f"{self._outputs}*{number}")

    def _if_few(self, count: str, lines: Lines, otherwise: Lines) -> Lines:
        return self._lang.when(f"{_FEW}*{count} <= {self._lang.lanes}", lines, otherwise)

    def _listed(self, point: str, block: _Block) -> str:
        """The exact network at the n rows whose numbers are in `places`. The last is repeated to fill the block."""
        lang, writer = self._lang, Writer(self._lang, "n", "x", "y", "a", "places")
        place = lang.item("places", "m")
        few = writer.loop("m", "n", [lang.call(point, *self._row(place))])
        many = writer.loop("m", lang.lanes, [lang.assign(place, lang.item("places", "n - 1"))], first="n")
        return self._code.define(
            "listed", writer, self._if_few("n", few, many + self._through(block, "x", "y", "places"))
        )

    def _blocks(self, writer: Writer, whole: Lines, last: Lines, after: Sequence[str] = (), rows: str = "n") -> Lines:
        """A loop over blocks of `count` rows from row `first` on. If the `last` is not full, `spots` lists its rows."""
        lang = self._lang
        writer.routine.arrays["spots"] = "index", lang.most_lanes
        spots = writer.points([lang.assign(lang.item("spots", "m"), lang.least("m", "count - 1"))])
        count = writer.index("count", lang.least(f"{rows} - first", lang.lanes))
        return writer.loop(
            "first", rows, [count, *lang.when(f"count == {lang.lanes}", whole, spots + last), *after], lang.lanes
        )

    def _exact_rows(self, block: _Block, listed: str) -> str:
        writer, here = Writer(self._lang, "n", "x", "y", "a"), self._row("first")
        last = self._lang.call(listed, "count", *here, "a", "spots")
        return self._code.define("rows", writer, self._blocks(writer, self._through(block, *here), [last]))

    def _guarded_rows(self, point: str, block: _Block, listed: str) -> str:
        """Untrusted rows wait in `places` until there are enough to fill a block of the exact network."""
        lang, writer, here = self._lang, Writer(self._lang, "n", "x", "y", "a", "fallen"), self._row("first")
        writer.routine.arrays |= {"marks": ("int32", lang.most_lanes), "places": ("index", 2 * lang.most_lanes)}
        writer.routine.scalars["flagged"], mark = "int32", lang.item("marks", "m")
        few = writer.loop("m", "count", [lang.call(point, *self._row("(first + m)"), "fallen")])
        last = self._if_few(
            "count", few + writer.points([lang.assign(mark, "0")]), self._through(block, *here, "spots")
        )

        def redo(start: str) -> Lines:
            return [
                writer.index("count", f"waiting - {start}"),
                writer.index("waiting", "waiting - count"),
                lang.call(listed, "count", "x", "y", "a", lang.tail("places", "waiting")),
                lang.assign(self._fallen, f"{self._fallen} + count"),
            ]

        note = [lang.assign(lang.item("places", "waiting"), "first + m"), writer.index("waiting", f"waiting + {mark}")]
        found = writer.loop("m", "count", note) + lang.when(
            f"waiting >= {lang.lanes}", redo(f"(waiting - {lang.lanes})")
        )
        after = [lang.assign("flagged", "0"), *writer.points([lang.assign("flagged", lang.either("flagged", mark))])]
        blocks = self._blocks(writer, self._through(block, *here), last, after + lang.when("flagged > 0", found))
        body = [writer.index("waiting", "0"), *blocks, *lang.when("waiting > 0", redo("0"))]
        return self._code.define("rows", writer, body)

    def _wrapped(self, inner: _Function | None, before: Formula, after: Formula) -> _Function:
        """`a` holds the slots of several blocks, the model's rows of inputs and of outputs, and then its own slots."""
        lang, inputs, outputs, move = self._lang, self._inputs, self._outputs, self._kernels.move
        extras, results = len(before.expressions) - inputs, len(after.expressions)
        tally = ["fallen"] if inner and inner.counts else []

        writer = Writer(lang, "x", "y", *tally, for_point=True)
        writer.routine.arrays["a"] = "real", inputs + extras + outputs
        lines, values = writer.compute(lang, before.expressions, lambda c: lang.item("x", c))
        lines += [writer.store(c, value) for c, value in enumerate(values)]
        lines += [lang.call(inner.point, "a", lang.tail("a", inputs + extras), *tally)] if inner else []
        steps, values = writer.compute(lang, after.expressions, lambda c: writer.load(inputs + c))
        lines += steps + [lang.assign(lang.item("y", c), value) for c, value in enumerate(values)]
        point = self._code.define("whole_point", writer, lines)

        # A block's slots hold its columns of x, the model's inputs, the extras, the model's outputs and the results.
        starts = np.cumsum([before.inputs, inputs, extras, outputs, results]).tolist()
        moved = substitute(after.expressions, {variable(c): variable(starts[1] + c) for c in range(after.inputs)})
        size = starts[-1] * _WRAPPED_ROWS

        def stage(stem: str, formulas: Formulas, reads: tuple[int, int], writes: tuple[int, int]) -> str:
            """Read rows of some width into slots, apply the formulas, and write rows from other slots."""
            inside = Writer(lang, "a")
            steps = Operations(self._kernels, inside, Plan([formulas], starts[-1], 0), keep_nan=True).lines
            name = self._code.define(stem, inside, steps)
            pairs = [(array, *pair) for array, pair in zip("xy", (reads, writes), strict=True) if pair[0]]
            writer = Writer(lang, "n", *(pair[0] for pair in pairs), "a")

            def lines(listed: str) -> Lines:
                moves = {
                    array: move(
                        array == "x",
                        lang.tail(array, f"{width}*first"),
                        width,
                        width,
                        lang.tail("a", f"{starts[-1]}*first + {lang.lanes}*{slot}"),
                        listed,
                    )
                    for array, width, slot in pairs
                }
                return [
                    *moves.get("x", []),
                    lang.call(name, lang.tail("a", f"{starts[-1]}*first")),
                    *moves.get("y", []),
                ]

            return self._code.define(f"{stem}_rows", writer, self._blocks(writer, lines(""), lines("spots")))

        first = stage("before", Formulas(starts[0], before.expressions), (before.inputs, 0), (inputs, starts[0]))
        last = stage("after", Formulas(starts[3], moved), (outputs, starts[2]), (results, starts[3]))
        given, answers, rest = (lang.tail("a", size + _WRAPPED_ROWS * n) for n in (0, inputs, inputs + outputs))
        writer = Writer(lang, "n", "x", "y", "a", *tally)
        lines = [
            writer.index("count", lang.least("n - first", _WRAPPED_ROWS)),
            lang.call(first, "count", lang.tail("x", f"{before.inputs}*first"), *([given] if inner else []), "a"),
            *([lang.call(inner.rows, "count", given, answers, rest, *tally)] if inner else []),
            lang.call(last, "count", *([answers] if inner else []), lang.tail("y", f"{results}*first"), "a"),
        ]
        rows = self._code.define("whole_rows", writer, writer.loop("first", "n", lines, _WRAPPED_ROWS))
        room = size + _WRAPPED_ROWS * (inputs + outputs) + (inner.room if inner else 0)
        return _Function(point, rows, room, bool(tally))

    def _entries(self, function: _Function) -> None:
        """The slots start on a line of the cache, since a vector that lies across two is twice as slow to read."""
        lang, start = self._lang, self._lang.assign(self._fallen, "0")
        tally = ["fallen"] if function.counts else []
        writer = Writer(lang, "x", "y", "fallen", for_point=True)
        self._code.define("one_row", writer, [start, lang.call(function.point, "x", "y", *tally)])
        writer = Writer(lang, "n", "x", "y", "fallen")
        writer.routine.room = function.room + lang.line
        skip = writer.index("skip", lang.gap("room"))
        self._code.define(
            "all_rows",
            writer,
            [start, skip, lang.call(function.rows, "n", "x", "y", lang.tail("room", "skip"), *tally)],
        )
