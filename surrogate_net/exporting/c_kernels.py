"""The kernels of C, which call those in `templates` and then apply a layer's activation while it is in registers."""

import numpy as np

from surrogate_net.codegen.schedule import IntegerProduct, Product, packed
from surrogate_net.core.activations import Activation
from surrogate_net.core.steps import IntegerDense
from surrogate_net.exporting.code import Code, Writer
from surrogate_net.exporting.kernels import GROUP, Kernels, even_groups, in_groups
from surrogate_net.exporting.language import Lines

_UNROLLED_COLUMNS = 24  # a table's wider rows are read in a loop
_SPARSE_WIDTH = 40  # in a narrower layer, finding the zeros costs more than it saves
_UNROLLED_COST = 20  # a dearer activation is not written out for each neuron of a group


class CKernels(Kernels):
    """A block's packed levels lie in slots too: in those of the values that they stand for, or else in spare ones."""

    def __init__(self, code: Code) -> None:
        super().__init__(code)
        self._name, self._lanes = self.lang.name, self.lang.lanes

    def move(self, reads: bool, rows: str, stride: int, width: int, slots: str, listed: str) -> Lines:
        name = f"{self._name}_{'read' if reads else 'write'}"
        return [self.lang.call(name, str(self.lang.lanes), rows, str(stride), str(width), listed or "NULL", slots)]

    def read_point(self, writer: Writer, inputs: int, as_vectors: bool) -> Lines:
        return (
            [f"{self._name}_read_point(x, {inputs}, a);"] if as_vectors else super().read_point(writer, inputs, False)
        )

    def columns(self, table: str, width: int, starts: str) -> list[str]:
        count = width if width <= _UNROLLED_COLUMNS else 0
        return [f"{self._name}_column({table}, {width}, {c}, {starts} + m)" for c in range(count)]

    def _point_layer(
        self, writer: Writer, neurons: int, inputs: int, stride: int, activation: Activation, after_relu: bool
    ) -> Lines:
        sums = f"{self._name}_real_layer({neurons}, w, {stride}, {inputs}, x, y);"
        if after_relu and min(inputs, neurons) >= _SPARSE_WIDTH:
            writer.routine.arrays["order"] = "int32", inputs
            sums = f"{self._name}_sparse_layer({neurons}, w, {stride}, {inputs}, x, y, order);"
        return [sums, *self._activate(writer, neurons, activation)]

    def _per_word(self, layer: IntegerDense) -> str:
        return f"{self._name}_MOST_PER_WORD" if layer.fits_bytes else "2"

    def _words(self, layer: IntegerDense) -> tuple[str, int, str]:
        """The packed weights, the length of their rows, and the number of those."""
        tables = [self.by_neuron(packed(layer.integers, n).T) for n in ((4, 2) if layer.fits_bytes else (2,))]
        names, per_word = [self.code.keep("integers", table) for table in tables], self._per_word(layer)
        chosen = f"{per_word} == 4 ? {names[0]} : {names[1]}" if layer.fits_bytes else names[0]
        count = f"({len(layer.sources)} + {per_word} - 1)/{per_word}" if layer.fits_bytes else str(len(tables[0]))
        return chosen, tables[0].shape[1], count

    def layer(
        self,
        operation: Product | IntegerProduct,
        is_fed: bool,
        after_relu: bool,
        following: IntegerDense | None,
        spare: int,
        for_point: bool,
    ) -> Lines:
        if for_point:
            return (
                self.product(operation, True, after_relu)
                if isinstance(operation, Product)
                else self._point_integers(operation)
            )
        if isinstance(operation, Product) or is_fed:
            return self._block(operation, following)
        return self._rounding(operation, spare) + self._block(operation._replace(source=spare), following)

    def _point_integers(self, operation: IntegerProduct) -> Lines:
        (target, source, layer), name, vectors = operation, self._name, self.lang.vectors
        writer, inputs = Writer(self.lang, "w", "w1", "words", "x", "y", "marks"), len(layer.sources)
        (words, stride, count), per_word = self._words(layer), self._per_word(layer)
        writer.routine.arrays |= {"levels": ("int32", inputs // 2 + 9), "sums": ("int32", stride + 8)}
        total = f"{vectors.load('w1', 'j')}*{name}_as_real(sums + j) + {vectors.load('w1', f'{stride} + j')}"
        steps, value = self.activated(writer, layer.activation, total)
        body = [
            f"{name}_point_levels(w, w + {inputs}, {inputs}, {layer.bits}, {per_word}, x, levels, marks);",
            f"{name}_integer_layer({layer.width}, words, {stride}, {count}, levels, sums, {per_word});",
            *writer.loop("j", layer.width, [*steps, vectors.store("y", "j", value)], vectors.step),
        ]
        tables = np.append(layer.gain, layer.zero), self.by_neuron(np.vstack([layer.scale, layer.bias]))
        arrays = *(self.code.keep("scaling", table) for table in tables), words, self.slots(source, True)
        return [
            self.lang.call(self.code.define("point_layer", writer, body), *arrays, self.slots(target, True), "marks")
        ]

    def _each(self, writer: Writer, size: int | str, body: Lines, unrolled: bool = True) -> Lines:
        """A loop over the neurons g of a group. Each line is done for every vector r of a block before the next.

        gcc keeps that order, in which the long chains of an activation overlap.
        """
        writer.routine.scalars["r"] = "index"
        loop = writer.loop("g", size, [f"{self._name}_EACH(r) {line}" for line in body])
        return [f"{self._name}_UNROLL", *loop] if unrolled else loop

    def _packing(self, layer: IntegerDense, value: str) -> str:
        """The line that packs input j + g of this layer."""
        return f"{self._name}_pack({value}, j, g, r, {self._per_word(layer)}, &packer, y);"

    def _checked(self, layer: IntegerDense, body: Lines) -> Lines:
        name = self._name
        return [
            f"{name}_packer packer;",
            f"{name}_start(&packer);",
            *body,
            f"{name}_mark(&packer, {layer.bits}, marks);",
        ]

    def _rounding(self, operation: IntegerProduct, target: int) -> Lines:
        """The last input is repeated to fill the last word."""
        (_, source, layer), name = operation, self._name
        writer, inputs, per_word = Writer(self.lang, "w", "x", "y", "marks"), len(layer.sources), self._per_word(layer)
        c = self.lang.least("j + g", inputs - 1) if inputs % 4 else "(j + g)"
        value = f"w[{c}]*{name}_load(x + {self._lanes}*{c} + {name}_WIDTH*r) + w[{inputs} + {c}]"
        lines = [self._packing(layer, value)]
        body = self._checked(layer, writer.loop("j", inputs, self._each(writer, per_word, lines), per_word))
        arrays = self.code.keep("scaling", np.append(layer.gain, layer.zero)), self.slots(source, False)
        return [self.lang.call(self.code.define("rounding", writer, body), *arrays, self.slots(target, False), "marks")]

    def _block(self, operation: Product | IntegerProduct, following: IntegerDense | None) -> Lines:
        """The results go to slots, or as packed levels to a `following` layer."""
        (target, source, layer), name, activation = operation, self._name, operation.layer.activation
        is_whole = isinstance(layer, IntegerDense)
        rows = np.vstack(
            [layer.scale, layer.bias] if isinstance(layer, IntegerDense) else [layer.weights.T, layer.bias]
        )
        (count, neurons), scaling = rows.shape, "{}"
        stride = self.by_neuron(rows).shape[1]
        arrays, runs = {}, even_groups(neurons, GROUP, (4 if following.fits_bytes else 2) if following else 1)
        if following and activation.name == "relu" and following.gain.min() > 0 and not following.zero.any():
            rows = rows * following.gain
        elif following:
            arrays["w1"] = self.code.keep("scaling", self.by_neuron(np.vstack([following.gain, following.zero])))
            scaling = f"w1[j + g]*({{}}) + w1[{stride} + j + g]"
        if isinstance(layer, IntegerDense):
            arrays["w"] = self.code.keep("scaling", self.by_neuron(rows))
            arrays["words"], _, words = self._words(layer)
            sums = f"{name}_integer_sums({{}}, words + j, {stride}, {words}, (const int32_t *)x, sums, "
            sums += f"{self._per_word(layer)});"
            total = f"w[j + g]*{name}_sum_as_real(sums, g, r) + w[{stride} + j + g]"
        else:
            arrays["w"] = self.code.keep("weights", in_groups(rows, runs))
            sums = f"{name}_real_sums({{0}}, w + {count}*j, {{0}}, {count - 1}, x, sums);"
            total = f"sums[{name}_REGISTERS*g + r]"
        arrays |= {"x": self.slots(source, False), "y": self.slots(target, False)}
        arrays |= {"marks": "marks"} if following else {}

        writer = Writer(self.lang, *arrays)
        steps, value = self.activated(writer, activation, total, f"{name}_REGISTERS")
        if following:
            steps.append(self._packing(following, scaling.format(value if steps else self.lang.vectors.splat(value))))
        else:
            steps.append(self.lang.vectors.store("y", f"{self._lanes}*(j + g) + {name}_WIDTH*r", value))
        body = []
        for first, end, size in runs:
            each = self._each(writer, size, steps, activation.cost <= _UNROLLED_COST)
            body += writer.loop("j", end, [sums.format(size), *each], size, first)
        body = self._checked(following, body) if following else body
        body.insert(0, f"{name}_{'words' if is_whole else 'vector'} sums[{GROUP}*{name}_REGISTERS];")
        return [self.lang.call(self.code.define("layer", writer, body), *arrays.values())]
