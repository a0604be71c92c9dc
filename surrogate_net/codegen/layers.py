"""The loop that takes a vector of points through all the operations of a schedule."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from surrogate_net.codegen.elementary import IN_LAYERS, without_nan_test, written_out
from surrogate_net.codegen.module import NetworkModule
from surrogate_net.codegen.python import block
from surrogate_net.codegen.schedule import (
    Gather,
    IntegerProduct,
    Map,
    Product,
    grouped,
    packed,
    schedule,
)
from surrogate_net.codegen.simd_layers import has_byte_products
from surrogate_net.core.graph import Graph
from surrogate_net.core.steps import IntegerDense
from surrogate_net.symbolic.expr import Expr, variable

# A layer sums up to six neurons at once: with the inputs, that fills the 16 registers of AVX2 or the 32 of AVX-512.
_GROUP = 6
_INLINED = 24  # with more operations, they are called, so that compiling takes no longer


def group_sums(group: int, inputs: int | str, bias: str, weight: str, read: str) -> tuple[list[str], list[Expr]]:
    """Lines that sum a group of neurons in registers, from `grouped` weights that start at index w; and the sums.

    `bias` and `weight` are the target's text for those of neuron {g}, and `read` is its text for input c.
    """
    sums = [f"s{g}" for g in range(group)]
    products = [f"{s} = {s} + {weight.format(g=g)} * value" for g, s in enumerate(sums)]
    loop = block(f"for c in range({inputs})", [f"w += {group}", f"value = {read}", *products])
    return [*(f"{s} = {bias.format(g=g)}" for g, s in enumerate(sums)), *loop], list(map(variable, sums))


def _groups(neurons: int, multiple: int, largest: bool) -> list[tuple[int, int, int]]:
    """(first, count, group) for a run of whole groups and any that is left. Each group is a `multiple` of neurons.

    Unless the `largest` is wanted, a size that leaves none is preferred, since it needs half the code.
    """
    neurons += -neurons % multiple
    sizes = [size for size in range(_GROUP, 3, -1) if size % multiple == 0]
    group = min(neurons, next((size for size in sizes if largest or neurons % size == 0), sizes[0]))
    left = neurons % group
    return [(0, neurons - left, group), (neurons - left, left, left)][: 1 + bool(left)]


def _per_word(layer: IntegerDense) -> int:
    return 4 if layer.fits_bytes and has_byte_products() else 2


class LayerLoop:
    """`lines` fill y. With `untrusted`, the graph's last output is the guard's cell, and goes to `marks`.

    A point that is out of an integer layer's range gets the cell `untrusted`.
    """

    def __init__(self, module: NetworkModule, graph: Graph, untrusted: int | None = None) -> None:
        self._module, self._lanes = module, (lanes := module.lanes())
        plan = schedule(graph, has_cell=untrusted is not None)
        self._decorator = "point" if len(plan.operations) <= _INLINED else "loop"
        self.lines, steps = [module.reserve("slots", lanes * plan.slots)], module.read_into("slots", lanes)
        # An integer layer reads packed levels from one half of `levels`, and may write the next layer's in the other.
        self._half = max([0, *((len(step.sources) + 3) // 2 for step in graph.steps if isinstance(step, IntegerDense))])
        self._packed = 0
        if graph.has_integers:
            self.lines.append(module.reserve("levels", 2 * lanes * self._half, "marks"))
            steps.append(f"excess = broadcast(int32(0), {lanes})")
        for number, operation in enumerate(plan.operations):
            match operation:
                case Product() | IntegerProduct():
                    if isinstance(operation, IntegerProduct) and number - 1 not in plan.feeding_integers:
                        steps.append(self._rounding(operation))
                    following = plan.operations[number + 1] if number in plan.feeding_integers else None
                    steps += self._layer(operation, following.layer if isinstance(following, IntegerProduct) else None)
                case Map():
                    steps.append(self._map(operation))
                case Gather():
                    steps.append(self._gather(operation))
        steps += module.write_from("slots", plan.outputs, lanes)
        if plan.cell is not None:
            cell, zero = self._slot(str(plan.cell)), f"{module.precision}(0)"
            cell = f"select(as_real(excess, {zero}) == 0, {cell}, {untrusted})" if graph.has_integers else cell
            steps.append(f"store(marks, i, {cell})")
        self.lines += block(f"for i in range(0, n, {lanes})", steps)

    def _slot(self, number: str) -> str:
        return f"load(slots, {self._lanes} * ({number}), {self._lanes})"

    def _vectors(self, roots: Sequence[Expr], leaf: Callable[[Any], str] = str) -> tuple[list[str], list[str]]:
        printer = self._module.printer
        return printer.vectors(
            written_out(roots, {} if printer.libm else IN_LAYERS, printer.precision), leaf, self._lanes
        )

    def _call(self, stem: str, body: list[str], arrays: str, **numbers: int) -> str:
        name = self._module.function(self._decorator, stem, [*arrays.split(", "), *numbers], body)
        return f"{name}({', '.join([arrays, *map(str, numbers.values())])})"

    def _stores(self, results: Sequence[Expr]) -> list[str]:
        """Lines that put these in the slots from target + j on. A variable's key is its text."""
        steps, values = self._vectors(results)
        return steps + [f"store(slots, {self._lanes} * (target + j + {g}), {value})" for g, value in enumerate(values)]

    def _packing(self, values: Sequence[Expr], per_word: int) -> list[str]:
        """Lines that round these, note their bits in `seen`, and pack them in words from target + j / per_word on."""
        lines, texts = self._vectors(values)
        for n, text in enumerate(texts):
            lines += [f"whole = level({text})", "seen = with_bits(seen, whole, 0)"]
            lines.append(
                f"word = with_bits(word, whole, {32 // per_word * (n % per_word)})" if n % per_word else "word = whole"
            )
            if (n + 1) % per_word == 0:
                lines.append(f"store(levels, {self._lanes} * (target + j // {per_word} + {n // per_word}), word)")
        return lines

    def _checked(self, stem: str, loop: list[str], arrays: str, bits: int, **numbers: int) -> str:
        """A call of a loop that packs levels, which adds to `excess` those that have more than so many bits."""
        seen = self._call(stem, [f"seen = broadcast(int32(0), {self._lanes})", *loop, "return seen"], arrays, **numbers)
        return f"excess = with_bits(excess, {seen}, {-bits})"

    def _rounding(self, operation: IntegerProduct) -> str:
        """The last input is repeated to fill the last word."""
        (_, source, layer), per_word = operation, _per_word(operation.layer)
        values = [
            variable(
                f"weights[at(start + 2 * k{n})] * {self._slot(f'source + k{n}')} + weights[at(start + 2 * k{n} + 1)]"
            )
            for n in range(per_word)
        ]
        lines = [f"k{n} = min(j + {n}, inputs - 1)" for n in range(per_word)] + self._packing(values, per_word)
        numbers = {"source": source, "inputs": len(layer.sources), "target": self._packed}
        start = self._module.keep(np.column_stack([layer.gain, layer.zero]))
        loop = block(f"for j in range(0, inputs, {per_word})", lines)
        return self._checked("rounding", loop, "weights, slots, levels", layer.bits, start=start, **numbers)

    def _integer_sums(self, group: int, per_word: int) -> tuple[list[str], list[Expr]]:
        """As `group_sums`, from `words`. The scales and then the biases of the group start at weights[w]."""
        lanes, sums = self._lanes, [f"s{g}" for g in range(group)]
        products = [f"{s} = add_products({s}, value, words[at(k + {g})], {per_word})" for g, s in enumerate(sums)]
        loop = [f"value = load(levels, {lanes} * (source + c), {lanes})", *products, f"k += {group}"]
        lines = ["k = first + j * inputs", f"{' = '.join(sums)} = broadcast(int32(0), {lanes})"]
        lines += block("for c in range(inputs)", loop)
        for g, s in enumerate(sums):
            lines.append(f"z{g} = weights[at(w + {g})] * as_real({s}, weights[0]) + weights[at(w + {group + g})]")
        return [*lines, f"w += {group}"], [variable(f"z{g}") for g in range(group)]

    def _layer(self, operation: Product | IntegerProduct, following: IntegerDense | None) -> list[str]:
        """The calls that sum a layer in groups of neurons. For a `following` layer, they store packed levels."""
        (target, source, layer), module, weight = operation, self._module, "weights[at(w + {g})]"
        activation, per_word = layer.activation, _per_word(following) if following else 1
        if isinstance(layer, IntegerDense):
            table, words = np.column_stack([layer.scale, layer.bias]), packed(layer.integers, _per_word(layer))
            arrays, source, inputs = "weights, words, slots, levels", self._packed, words.shape[1]
        else:
            table, inputs = np.column_stack([layer.bias, layer.weights]), layer.weights.shape[1]
            arrays = "weights, slots, levels" if following else "weights, slots"
        is_scaled = False
        if following:
            target = self._packed = self._half - self._packed
            is_scaled = bool(following.zero.any() or following.gain.min() <= 0) or activation.name != "relu"
            table = (
                np.column_stack([table, following.gain, following.zero])
                if is_scaled
                else table * following.gain[:, None]
            )
        calls = []
        for first, count, group in _groups(
            len(table), per_word, isinstance(layer, IntegerDense) and not has_byte_products()
        ):
            rows = np.minimum(np.arange(first, first + count), len(table) - 1)  # the last neuron fills the last word
            numbers = {"start": module.keep(grouped(table[rows], group)), "source": source, "inputs": inputs}
            numbers |= {"target": target + first // per_word, "neurons": count}
            if isinstance(layer, IntegerDense):
                numbers["first"] = module.keep(grouped(words[rows], group), "words")
                lines, sums = self._integer_sums(group, _per_word(layer))
                width = str(table.shape[1])
            else:
                lines, sums = group_sums(
                    group, "inputs", f"broadcast({weight}, {self._lanes})", weight, self._slot("source + c")
                )
                width = f"(inputs + {table.shape[1] - inputs})"
            results = [without_nan_test(activation.formula(z)) for z in sums]
            if is_scaled:
                gains, zeros = ([variable(weight.format(g=k * group + g)) for g in range(group)] for k in (1, 2))
                results = [gain * result + zero for gain, result, zero in zip(gains, results, zeros, strict=True)]
            lines += self._packing(results, per_word) if following else self._stores(results)
            loop, stem = (
                block(f"for j in range(0, neurons, {group})", [f"w = start + j * {width}", *lines]),
                f"{activation.name}_layer",
            )
            calls.append(
                self._checked(stem, loop, arrays, following.bits, **numbers)
                if following
                else self._call(stem, loop, arrays, **numbers)
            )
        return calls

    def _map(self, operation: Map) -> str:
        target, width, expression, operands, constants = operation
        values = [self._slot(f"first{n} + {stride} * j") for n, (_, stride) in enumerate(operands)]
        values += [f"broadcast(weights[at(start + {n} * width + j)], {self._lanes})" for n in range(len(constants))]
        steps, (value,) = self._vectors([expression], values.__getitem__)
        body = block("for j in range(width)", [*steps, f"store(slots, {self._lanes} * (target + j), {value})"])
        firsts = {f"first{n}": first for n, (first, _) in enumerate(operands)}
        start = self._module.keep(constants)
        return self._call("elementwise", body, "weights, slots", start=start, target=target, width=width, **firsts)

    def _gather(self, operation: Gather) -> str:
        body = block("for j in range(width)", self._stores([variable(self._slot("words[at(first + j)]"))]))
        first = self._module.keep(operation.slots.astype(np.int32), "words")
        return self._call(
            "gather", body, "words, slots", first=first, target=operation.target, width=len(operation.slots)
        )
