"""The loop that takes a vector of points through all the operations of a schedule."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from surrogate_net.codegen.module import NetworkModule
from surrogate_net.codegen.python import block
from surrogate_net.codegen.schedule import (
    Gather,
    IntegerProduct,
    Map,
    Product,
    grouped,
    grouped_layer,
    packed,
    schedule,
)
from surrogate_net.codegen.simd_layers import has_byte_products
from surrogate_net.core.graph import Graph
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


def _group(neurons: int) -> int:
    return min(range(min(neurons, 4), _GROUP + 1), key=lambda g: (-neurons % g, -g))


class LayerLoop:
    """`lines` fill y. With `untrusted`, the graph's last output is the guard's cell, and goes to `marks`.

    A point that is out of an integer layer's range gets the cell `untrusted`.
    """

    def __init__(self, module: NetworkModule, graph: Graph, untrusted: int | None = None) -> None:
        self._module, self._lanes = module, (lanes := module.lanes())
        plan = schedule(graph, has_cell=untrusted is not None, margin=_GROUP - 1)
        self._decorator = "point" if len(plan.operations) <= _INLINED else "loop"
        self.lines, steps = [module.reserve("slots", lanes * plan.slots)], module.read_into("slots", lanes)
        if graph.has_integers:
            self.lines.append(module.reserve("levels", lanes * (plan.slots // 2 + 1), "marks"))
            steps.append(f"excess = broadcast(int32(0), {lanes})")
        for operation in plan.operations:
            match operation:
                case Product():
                    steps.append(self._product(operation))
                case IntegerProduct():
                    steps += self._integer_product(operation)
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

    def _call(self, stem: str, body: list[str], arrays: str, **numbers: int) -> str:
        name = self._module.function(self._decorator, stem, [*arrays.split(", "), *numbers], body)
        return f"{name}({', '.join([arrays, *map(str, numbers.values())])})"

    def _stores(self, results: Sequence[Expr]) -> list[str]:
        """Lines that put these in the slots from target + j on. A variable's key is its text."""
        steps, values = self._module.printer.vectors(results, str, self._lanes)
        return steps + [f"store(slots, {self._lanes} * (target + j + {g}), {value})" for g, value in enumerate(values)]

    def _product(self, operation: Product) -> str:
        target, source, layer = operation
        (neurons, inputs), group, weight = layer.weights.shape, _group(len(layer.bias)), "weights[at(w + {g})]"
        bias = f"broadcast({weight}, {self._lanes})"
        lines, sums = group_sums(group, "inputs", bias, weight, self._slot("source + c"))
        lines = ["w = start + j * (inputs + 1)", *lines, *self._stores(list(map(layer.activation.formula, sums)))]
        start = self._module.keep(grouped_layer(layer, group))
        return self._call(
            f"{layer.activation.name}_layer",
            block(f"for j in range(0, neurons, {group})", lines),
            "weights, slots",
            **{"start": start, "source": source, "inputs": inputs, "target": target, "neurons": neurons},
        )

    def _integer_product(self, operation: IntegerProduct) -> list[str]:
        (target, source, layer), module, lanes = operation, self._module, self._lanes
        per_word, group = 4 if layer.fits_bytes and has_byte_products() else 2, _group(layer.width)
        words = packed(layer.integers, per_word)
        count, last = words.shape[1], len(layer.sources) - 1

        # The last input is repeated to fill the last word.
        rounding = []
        for n in range(per_word):
            scaled = f"weights[at(start + 2 * k)] * {self._slot('source + k')} + weights[at(start + 2 * k + 1)]"
            rounding += [f"k = min({per_word} * c + {n}, last)", f"whole = level({scaled})"]
            rounding += [f"word = with_bits(word, whole, {32 // per_word * n})" if n else "word = whole"]
            rounding += ["seen = with_bits(seen, whole, 0)"]
        rounding = block("for c in range(count)", [*rounding, f"store(levels, {lanes} * c, word)"])
        rounding = [f"seen = broadcast(int32(0), {lanes})", *rounding, "return seen"]
        start = module.keep(np.column_stack([layer.gain, layer.zero]))
        seen = self._call(
            "rounding", rounding, "weights, slots, levels", start=start, source=source, count=count, last=last
        )

        sums = [f"s{g}" for g in range(group)]
        products = [f"{s} = add_products({s}, value, words[at(w + {g})], {per_word})" for g, s in enumerate(sums)]
        lines = ["w = first + j * count", f"{' = '.join(sums)} = broadcast(int32(0), {lanes})"]
        lines += block(
            "for c in range(count)", [f"value = load(levels, {lanes} * c, {lanes})", *products, f"w += {group}"]
        )
        for g, s in enumerate(sums):
            scale, bias = (f"weights[at(start + 2 * j + {n})]" for n in (g, group + g))
            lines.append(f"z{g} = {scale} * as_real({s}, {module.precision}(0)) + {bias}")
        lines += self._stores([layer.activation.formula(variable(f"z{g}")) for g in range(group)])
        start = module.keep(grouped(np.column_stack([layer.scale, layer.bias]), group))
        first = module.keep(grouped(words, group), "words")
        product = self._call(
            f"{layer.activation.name}_integer_layer",
            block(f"for j in range(0, neurons, {group})", lines),
            "weights, words, slots, levels",
            **{"start": start, "first": first, "count": count, "target": target, "neurons": layer.width},
        )
        return [f"excess = with_bits(excess, {seen}, {-layer.bits})", product]

    def _map(self, operation: Map) -> str:
        target, width, expression, operands, constants = operation
        values = [self._slot(f"first{n} + {stride} * j") for n, (_, stride) in enumerate(operands)]
        values += [f"broadcast(weights[at(start + {n} * width + j)], {self._lanes})" for n in range(len(constants))]
        steps, (value,) = self._module.printer.vectors([expression], values.__getitem__, self._lanes)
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
