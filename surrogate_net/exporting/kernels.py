"""The kernels that any language can have: plain loops, in shapes that compilers vectorise unaided.

A kernel works on the slots `a`. Those of a block hold a value at each of `lanes` points; those of one point hold one.
"""

from collections.abc import Sequence
from copy import copy
from itertools import starmap
from typing import Self

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.codegen.elementary import without_nan_test
from surrogate_net.codegen.schedule import IntegerProduct, Product, grouped
from surrogate_net.core.activations import Activation
from surrogate_net.core.model import Layer
from surrogate_net.core.steps import IntegerDense
from surrogate_net.core.table import READ, Table
from surrogate_net.exporting.code import Code, Writer
from surrogate_net.exporting.language import Lines
from surrogate_net.symbolic.expr import call, variable
from surrogate_net.symbolic.formula import input_variables

# A pass over a block adds the products of so many inputs to so many neurons, with those weights in registers.
_INPUTS, _NEURONS = 4, 3
_POINT_INPUTS = 8
GROUP = 6  # neurons whose sums over a block, with the inputs, fill the 16 registers of AVX2 or the 32 of AVX-512


def even_groups(count: int, most: int, multiple: int = 1) -> list[tuple[int, int, int]]:
    """(first, end, size) of one or two runs of groups that cover `count` items. Each size is a `multiple`."""
    units = -(-count // multiple)
    groups = -(-units // (most // multiple))
    size, larger = divmod(units, groups)
    middle = larger * (size + 1) * multiple
    runs = [(0, middle, (size + 1) * multiple), (middle, units * multiple, size * multiple)]
    return [run for run in runs if run[0] < run[1]]


def in_groups(rows: Array, runs: list[tuple[int, int, int]]) -> Array:
    """A table with a column for each neuron, as its groups read it. Neuron j's group starts at len(rows) · j."""
    columns = np.pad(rows, ((0, 0), (0, runs[-1][1] - rows.shape[1])), "edge").T
    return np.concatenate([grouped(columns[first:end], size) for first, end, size in runs])


class Kernels:
    def __init__(self, code: Code) -> None:
        self.code, self.lang = code, code.lang

    def with_lanes(self, lanes: int) -> Self:
        """For formulas in blocks of so many points."""
        other = copy(self)
        other.lang = self.lang.with_lanes(lanes)
        return other

    def slots(self, first: int, for_point: bool) -> str:
        """The slots from this one on, as an argument."""
        lanes = 1 if for_point else self.lang.lanes
        return self.lang.tail("a", first and (lanes * first if isinstance(lanes, int) else f"{lanes}*{first}"))

    def by_neuron(self, rows: Array) -> Array:
        """A table with a column for each neuron. The last is repeated to fill the widest vector."""
        return np.pad(rows, ((0, 0), (0, -rows.shape[1] % self.lang.line)), "edge")

    def move(self, reads: bool, rows: str, stride: int, width: int, slots: str, listed: str) -> Lines:
        """Transpose `width` columns of a block's rows into slots, or back. An array may have `listed` their numbers."""
        lang, lanes = self.lang, self.lang.lanes
        writer = Writer(lang, "x", "y", *(["places"] if listed else []))
        row, (array, block) = lang.item("places", "m") if listed else "m", "xy" if reads else "yx"

        def copy(of_rows: str, of_slots: str) -> str:
            return lang.assign(*((of_slots, of_rows) if reads else (of_rows, of_slots)))

        if width < 4 or (stride in (4, 8) and stride == width and not listed):
            pairs = ((f"{stride}*{row} + {c}", f"{lanes}*{c} + m") for c in range(width))
            body = writer.loop("m", lanes, [copy(lang.item(array, i), lang.item(block, k)) for i, k in pairs])
        else:  # Compilers shuffle only such narrow rows well, so pieces of the rows go through a tile.
            piece = 4
            writer.routine.arrays["tile"] = "real", piece * lang.most_lanes
            tile = [lang.item("tile", f"{piece}*m + {k}") for k in range(piece)]
            outer = [copy(lang.item(array, f"{stride}*{row} + c + {k}"), tile[k]) for k in range(piece)]
            inner = [copy(tile[k], lang.item(block, f"{lanes}*(c + {k}) + m")) for k in range(piece)]
            first, second = (writer.loop("m", lanes, lines) for lines in ((outer, inner) if reads else (inner, outer)))
            body = writer.loop(
                "left", width, [writer.index("c", lang.least("left", width - piece)), *first, *second], piece
            )
        name = self.code.define("read" if reads else "write", writer, body)
        return [lang.call(name, *((rows, slots) if reads else (slots, rows)), *([listed] if listed else []))]

    def read_point(self, writer: Writer, inputs: int, as_vectors: bool) -> Lines:
        """Copy one point's inputs to the first slots, from which they may be read `as_vectors`."""
        return writer.loop("c", inputs, [writer.store("c", self.lang.item("x", "c"))])

    def columns(self, table: str, width: int, starts: str) -> list[str]:
        """Vectors of a table's columns, in the rows at `starts` from point m on; none, to use slots."""
        return []

    def last_rows(self, table: Table, slots: Sequence[int], y: str, listed: str) -> Lines:
        """Write a block's outputs from `table.last_row`, whose number and factors are in these slots.

        One point's outputs fill a vector, so nothing is transposed. Spare lanes are overwritten by the next point.
        """
        assert table.last_row
        lang, outputs, width = self.lang, len(table.expressions), table.last_row.width
        writer = Writer(lang, "a", "y", *(["places"] if listed else []))
        writer.routine.arrays["starts"] = "int32", lang.most_lanes
        factors = {f"u{t}": writer.number(slot) for t, slot in enumerate(slots) if t}
        writer.routine.scalars |= dict.fromkeys(factors, "real")
        first, *others = (lang.item(f"{lang.name}_table", f"start + {outputs * t} + c") for t in range(len(slots)))
        value = " + ".join([first, *(f"{u}*{term}" for u, term in zip(factors, others, strict=True))])
        store = lang.assign(lang.item("y", f"{outputs}*{lang.item('places', 'm') if listed else 'm'} + c"), value)
        point = [writer.index("start", lang.item("starts", "m")), *starmap(lang.assign, factors.items())]
        number = lang.held(writer.number(slots[0]), (table.rows.size - READ) // width - 1)
        body = writer.points([lang.assign(lang.item("starts", "m"), f"{width}*{number}")])
        padded = outputs + -outputs % READ
        exact, whole = ([*point, *lang.vectorise_first, *writer.loop("c", n, [store])] for n in (outputs, padded))
        if listed or not outputs < padded <= 2 * outputs:
            body += writer.points(exact)
        else:
            body += [*writer.loop("m", f"{lang.lanes} - 1", whole), writer.index("m", f"{lang.lanes} - 1"), *exact]
        return [lang.call(self.code.define("pieces", writer, body), "a", y, *([listed] if listed else []))]

    def activated(self, writer: Writer, activation: Activation, total: str, at_once: str = "") -> tuple[Lines, str]:
        result = without_nan_test(activation.formula(variable(0)))
        lines, (value,) = writer.compute(self.lang.vectors, [result], lambda _: total, in_layers=True, at_once=at_once)
        return lines, value

    def product(self, operation: Product, for_point: bool, after_relu: bool = False) -> Lines:
        target, source, (weights, bias, activation) = operation
        (neurons, inputs), rows = weights.shape, np.vstack([weights.T, bias])
        writer = Writer(self.lang, "w", "x", "y", for_point=for_point)
        if for_point:
            table = self.by_neuron(rows)
            body = self._point_layer(writer, neurons, inputs, table.shape[1], activation, after_relu)
        else:
            table, body = self._block_layer(writer, rows, activation)
        name = self.code.define("point_layer" if for_point else "layer", writer, body)
        arrays = self.code.keep("weights", table), self.slots(source, for_point), self.slots(target, for_point)
        return [self.lang.call(name, *arrays)]

    def _block_layer(self, writer: Writer, rows: Array, activation: Activation) -> tuple[Array, Lines]:
        """The weights, and the lines that use them. Each pass holds a few of them in registers."""
        lang, lanes, table = self.lang, self.lang.lanes, self.by_neuron(rows)
        inputs, neurons, stride = len(rows) - 1, rows.shape[1], table.shape[1]

        def add(size: int, first: str | int, count: int, starts: bool) -> Lines:
            """One pass: `count` inputs from `first` on."""
            named = {f"b{g}": f"{stride * inputs} + j + {g}" for g in range(size) if starts}
            named |= {f"w{g}{k}": f"{stride}*({first} + {k}) + j + {g}" for g in range(size) for k in range(count)}
            values = [(f"x{k}", lang.item("x", f"{lanes}*({first} + {k}) + m")) for k in range(count)]
            writer.routine.scalars |= dict.fromkeys([*named, *dict(values)], "real")
            for g in range(size):
                total = lang.item("y", f"{lanes}*(j + {g}) + m")
                values.append(
                    (total, " + ".join([f"b{g}" if starts else total, *(f"w{g}{k}*x{k}" for k in range(count))]))
                )
            hoisted = [lang.assign(name, lang.item("w", index)) for name, index in named.items()]
            return hoisted + writer.loop("m", lanes, [lang.assign(*pair) for pair in values])

        body, leading = [], (inputs - 1) % _INPUTS + 1
        for first, end, size in even_groups(neurons, _NEURONS):
            lines = add(size, 0, leading, starts=True)
            if inputs > leading:
                lines += writer.loop("c", inputs, add(size, "c", _INPUTS, starts=False), _INPUTS, leading)
            body += writer.loop("j", end, lines, size, first)
        return table, body + self._activate(writer, f"{lanes}*{neurons}", activation)

    def _point_layer(
        self, writer: Writer, neurons: int, inputs: int, stride: int, activation: Activation, after_relu: bool
    ) -> Lines:
        """The loops run over neurons. Each pass sums its products apart from the total, so that passes overlap."""
        lang, total = self.lang, self.lang.item("y", "j")

        def add(start: str, first: str | int, count: int) -> Lines:
            terms = (f"{lang.item('w', f'{stride}*({first} + {k}) + j')}*x{k}" for k in range(count))
            writer.routine.scalars |= {f"x{k}": "real" for k in range(count)}
            hoisted = [lang.assign(f"x{k}", lang.item("x", f"{first} + {k}")) for k in range(count)]
            return hoisted + writer.loop("j", stride, [lang.assign(total, f"{start} + ({' + '.join(terms)})")])

        leading = (inputs - 1) % _POINT_INPUTS + 1
        body = add(lang.item("w", f"{stride * inputs} + j"), 0, leading)
        if inputs > leading:
            body += writer.loop("c", inputs, add(total, "c", _POINT_INPUTS), _POINT_INPUTS, leading)
        return body + self._activate(writer, stride, activation)

    def _activate(self, writer: Writer, count: int | str, activation: Activation) -> Lines:
        if activation.name == "identity":
            return []
        vectors = self.lang.vectors
        steps, value = self.activated(writer, activation, vectors.load("y", "j"))
        return writer.loop("j", count, [*steps, vectors.store("y", "j", value)], vectors.step)

    def layer(
        self,
        operation: Product | IntegerProduct,
        is_fed: bool,
        after_relu: bool,
        following: IntegerDense | None,
        spare: int,
        for_point: bool,
    ) -> Lines:
        """`following` is any integer layer that alone reads the results, and `is_fed` says that this is such a one.

        `after_relu` says that about half of the inputs are 0. The slots from `spare` on are for levels.
        No compiler makes the integer instructions of a plain loop, so the levels are multiplied as real numbers.
        """
        if isinstance(operation, Product):
            return self.product(operation, for_point)
        (target, source, layer), lang = operation, self.lang
        writer, inputs = Writer(lang, "w", "x", "y", "marks", for_point=for_point), len(layer.sources)
        place, mark = ("c", lang.item("marks", 0)) if for_point else (f"{lang.lanes}*c + m", lang.item("marks", "m"))
        x, gain, zero = input_variables(3)
        held = call("min_or_first", call("max_or_first", 0, gain * x + zero), 2**layer.bits + 1)
        sources = [lang.item("x", place), lang.item("w", "c"), lang.item("w", f"{inputs} + c")]
        lines, (value,) = writer.compute(lang, [held], sources.__getitem__)
        writer.routine.scalars["level"] = "int32"
        lines += [
            lang.assign("level", f"{lang.spell('whole', [value])} - 1"),
            lang.assign(mark, lang.either(mark, lang.high_bits("level", layer.bits))),
            lang.assign(lang.item("y", place), lang.spell("real", ["level"])),
        ]
        body = writer.loop("c", inputs, lines if for_point else writer.loop("m", lang.lanes, lines))
        scaling = self.code.keep("scaling", np.append(layer.gain, layer.zero + 1.5))
        arrays = scaling, self.slots(source, for_point), self.slots(spare, for_point), "marks"
        real = Layer(layer.scale[:, None] * layer.integers, layer.bias, layer.activation)
        rounding = lang.call(self.code.define("rounding", writer, body), *arrays)
        return [rounding, *self.product(Product(target, spare, real), for_point)]
