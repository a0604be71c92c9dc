"""The routines of exported code, written once for every language: a model's operations, its guard and its fall-backs.

Rows are taken in blocks of `lanes` points. A block is transposed into slots, goes through the operations of a plan,
and is transposed back. The call for one point goes through the same operations, with vectors along the neurons.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from surrogate_net.codegen.schedule import schedule, unrolled
from surrogate_net.core.approximation import Approximation, centred
from surrogate_net.core.graph import Graph
from surrogate_net.core.perceptron import ChainOrGraph
from surrogate_net.core.steps import Dense, Elementwise
from surrogate_net.core.table import Table
from surrogate_net.exporting.code import Writer
from surrogate_net.exporting.kernels import Kernels
from surrogate_net.exporting.language import Language, Lines
from surrogate_net.exporting.operations import Operations
from surrogate_net.exporting.plans import Formulas, Plan, formula_plan
from surrogate_net.symbolic.expr import ZERO, substitute, variable
from surrogate_net.symbolic.formula import Formula
from surrogate_net.symbolic.shifting import minus

_FEW = 6  # rows go one at a time if they fill no more than one lane in so many
# A formula of few inputs and outputs is quick, and needs a long block to hide the time that each read takes.
_LONG_BLOCK, _FEW_COLUMNS = 128, 24
_SCAN = 16  # marks are tested in groups, and only a group with an untrusted point is searched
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
    """The call that works on a block's slots, and how the outputs then get to rows: to y, and perhaps `listed` ones."""

    kernels: Kernels
    call: str
    write: Callable[[str, str], Lines]
    room: int  # the size of the slots


def _ends_in_zero(graph: Graph) -> bool:
    """Whether the last output is the constant 0, and the first step does nothing but give it."""
    first = graph.steps[0]
    return isinstance(first, Elementwise) and first.expression is ZERO and graph.results[-1] == graph.inputs


def _if_few(lang: Language, count: str, by_points: Lines, as_block: Lines) -> Lines:
    return as_block if lang.compiles_on_use else lang.when(f"{_FEW}*{count} <= {lang.lanes}", by_points, as_block)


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

    def _plan(self, body: Formula | Graph, outputs: int, for_point: bool, has_cell: bool) -> Plan:
        if isinstance(body, Formula):
            return formula_plan(body.inputs, body.expressions, outputs, for_point, has_cell)
        plan = schedule(body, has_cell, margin=self._lang.line - 1 if for_point else 0)
        return Plan(plan.operations, plan.slots, plan.outputs, plan.cell, plan.feeding_integers)

    def _model(self, network: ChainOrGraph, approximation: Approximation | None) -> _Function:
        body = unrolled(network)
        exact = body if isinstance(body, Formula) else body.graph
        point, block = self._point("network_point", exact), self._block("network", exact)
        listed = self._listed(point, block)
        if approximation is None:
            return _Function(point, self._exact_rows(block, listed), block.room, counts=False)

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
        own = self._block("surrogate", cheap, approximation, body if isinstance(body, Table) else None)
        return _Function(point, self._guarded_rows(point, own, listed), max(block.room, own.room), counts=True)

    def _is_small(self, body: Formula | Graph) -> bool:
        return isinstance(body, Formula) and self._inputs + self._outputs <= _FEW_COLUMNS

    def _steps(
        self, kernels: Kernels, writer: Writer, body: Formula | Graph, outputs: int, approximation: Approximation | None
    ) -> tuple[Lines, Plan]:
        """From inputs to outputs, in slots. With an approximation, `marks` ends as 1 at each untrusted point."""
        lang, lines = kernels.lang, []
        plan = self._plan(body, outputs, writer.routine.for_point, has_cell=approximation is not None)
        # A cell that is always 0 is not stored, which would hold up the vector that reads a point's last inputs.
        is_zero = bool(approximation) and isinstance(body, Graph) and _ends_in_zero(body)
        plan = plan._replace(operations=[Formulas(0, ()), *plan.operations[1:]]) if is_zero else plan
        operations = Operations(kernels, writer, plan, keep_nan=approximation is None)
        plan = plan._replace(slots=operations.slots)
        if any(self._offsets):
            offset = lang.item(self._code.keep("offsets", np.array(self._offsets)), "c")
            lines = writer.loop(
                "c", self._inputs, writer.vectors([writer.store("c", f"{writer.load('c')} - {offset}")])
            )
        if approximation is None or plan.cell is None:
            return lines + operations.lines, plan

        # The guard's comparisons would catch NaN too, but a compiler may be told that there is none.
        guard, mark = approximation.guard, lang.item("marks", 0 if writer.routine.for_point else "m")
        if self._is_small(body):  # whose inputs stay in their slots
            flags = reduce(lang.either, (lang.not_finite(writer.number(c)) for c in range(self._inputs)))
        else:
            flags, lines = mark, lines + writer.points([lang.assign(mark, "0")])
            if approximation.needs_guard:
                test = lang.assign(mark, lang.either(mark, lang.not_finite(writer.number("c"))))
                lines += writer.loop("c", self._inputs, writer.points([test]))
        writer.routine.scalars["cell"] = "int32"
        cell = lang.assign("cell", "0" if is_zero else lang.held(writer.number(plan.cell), guard.trusted.size))
        place = lang.choose(f"({flags}) == 0", "cell", str(guard.trusted.size))
        lines += operations.lines + writer.points([cell, lang.assign(mark, place)])
        if guard.has_cells:
            bits = np.packbits(np.pad(guard.table, (0, -len(guard.table) % 32)), bitorder="little").view("<i4")
            lines += writer.points(
                [lang.assign("cell", mark), lang.assign(mark, lang.bit(self._code.keep("untrusted", bits), "cell"))]
            )
        return lines, plan

    def _point(
        self, stem: str, body: Formula | Graph, approximation: Approximation | None = None, fall_back: str = ""
    ) -> str:
        lang = self._lang
        writer = Writer(lang, "x", "y", *(["fallen"] if approximation else []), for_point=True)
        steps, plan = self._steps(self._kernels, writer, body, self._outputs, approximation)
        writer.routine.arrays["a"], first = ("real", plan.slots + lang.line), plan.outputs
        as_vectors = isinstance(body, Graph) and any(not isinstance(step, Dense) for step in body.steps[:1])
        lines = self._kernels.read_point(writer, self._inputs, as_vectors) + steps
        results = writer.loop("c", self._outputs, [lang.assign(lang.item("y", "c"), writer.load(f"{first} + c"))])
        if approximation:
            writer.routine.arrays["marks"] = "int32", 1
            exact = [lang.call(fall_back, "x", "y"), lang.assign(self._fallen, f"{self._fallen} + 1")]
            results = lang.when(f"{lang.item('marks', 0)} == 0", results, exact)
        return self._code.define(stem, writer, lines + results)

    def _block(
        self, stem: str, body: Formula | Graph, approximation: Approximation | None = None, table: Table | None = None
    ) -> _Block:
        kernels = self._kernels.with_lanes(_LONG_BLOCK) if approximation and self._is_small(body) else self._kernels
        writer, outputs = Writer(kernels.lang, "a", *(["marks"] if approximation else [])), self._outputs
        if table and (last := table.last_row) and isinstance(body, Formula):
            body = Formula(self._inputs, (last.number, *last.factors[1:], body.expressions[-1]))
            lines, plan = self._steps(kernels, writer, body, 0, approximation)
            write: Callable[[str, str], Lines] = partial(kernels.last_rows, table, plan.extras[:-1])
        else:
            lines, plan = self._steps(kernels, writer, body, outputs, approximation)

            def write(y: str, listed: str) -> Lines:
                return kernels.move(False, y, outputs, outputs, kernels.slots(plan.outputs, False), listed)

        call = self._lang.call(self._code.define(stem, writer, lines), *writer.routine.arguments)
        return _Block(kernels, call, write, plan.slots * kernels.lang.most_lanes)

    def _through(self, block: _Block, x: str, y: str, listed: str = "") -> Lines:
        reading = block.kernels.move(True, x, self._inputs, self._inputs, "a", listed)
        return [*reading, block.call, *block.write(y, listed)]

    def _row(self, number: str) -> tuple[str, str]:
        return self._lang.tail("x", f"{self._inputs}*{number}"), self._lang.tail("y", f"{self._outputs}*{number}")

    def _listed(self, point: str, block: _Block) -> str:
        """The exact network at the n rows whose numbers are in `places`. The last is repeated to fill a block."""
        lang, writer = self._lang, Writer(self._lang, "n", "x", "y", "a", "places")
        place = lang.item("places", "m")
        few = writer.loop("m", "n", [lang.call(point, *self._row(place))], first="first")
        many = writer.loop("m", f"first + {lang.lanes}", [lang.assign(place, lang.item("places", "n - 1"))], first="n")
        many += self._through(block, "x", "y", lang.tail("places", "first"))
        each = _if_few(lang, "(n - first)", few, many)
        return self._code.define("listed", writer, writer.loop("first", "n", each, lang.lanes))

    def _blocks(self, writer: Writer, whole: Lines, last: Lines, after: Sequence[str] = (), rows: str = "n") -> Lines:
        """A loop over blocks of `count` rows from row `first` on. If the `last` is not full, `spots` lists its rows."""
        lang = writer.lang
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
        lang, here = block.kernels.lang, self._row("first")
        writer = Writer(lang, "n", "x", "y", "a", "fallen")
        writer.routine.arrays |= {"marks": ("int32", lang.most_lanes), "places": ("index", 2 * lang.most_lanes)}
        writer.routine.scalars["flagged"], mark = "int32", lang.item("marks", "m")
        few = writer.loop("m", "count", [lang.call(point, *self._row("(first + m)"), "fallen")])
        few += writer.points([lang.assign(mark, "0")])
        last = _if_few(lang, "count", few, self._through(block, *here, "spots"))

        def redo(start: str) -> Lines:
            return [
                writer.index("count", f"waiting - {start}"),
                writer.index("waiting", "waiting - count"),
                lang.call(listed, "count", "x", "y", "a", lang.tail("places", "waiting")),
                lang.assign(self._fallen, f"{self._fallen} + count"),
            ]

        def if_marked(first: str | int, end: str | int, lines: Lines) -> Lines:
            search = writer.loop("m", end, [lang.assign("flagged", lang.either("flagged", mark))], first=first)
            return [lang.assign("flagged", "0"), *search, *lang.when("flagged > 0", lines)]

        note = [lang.assign(lang.item("places", "waiting"), "first + m"), writer.index("waiting", f"waiting + {mark}")]
        if lang.lanes == _LONG_BLOCK:
            group = writer.loop("m", lang.least(f"left + {_SCAN}", "count"), note, first="left")
            found = writer.loop("left", "count", if_marked("left", f"left + {_SCAN}", group), _SCAN)
        else:
            found = writer.loop("m", "count", note)
        found += lang.when(f"waiting >= {lang.lanes}", redo(f"(waiting - {lang.lanes})"))
        blocks = self._blocks(writer, self._through(block, *here), last, if_marked(0, lang.lanes, found))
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
        writer.routine.arrays["room"] = "real", function.room + lang.line
        skip = writer.index("skip", lang.gap("room"))
        self._code.define(
            "all_rows",
            writer,
            [start, skip, lang.call(function.rows, "n", "x", "y", lang.tail("room", "skip"), *tally)],
        )
