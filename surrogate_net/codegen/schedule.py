"""A graph as operations on one buffer of slots. The CPU, CUDA and the exporters all print this.

A slot holds one value, at one point or at a vector of points. The inputs are in the first slots. Each operation
writes consecutive slots from `target`, none of which it reads. Slots are used again, so that they stay in cache.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.graph import Graph
from surrogate_net.core.model import Layer
from surrogate_net.core.perceptron import ChainOrGraph
from surrogate_net.core.steps import Dense, Elementwise, IntegerDense
from surrogate_net.symbolic.expr import Expr
from surrogate_net.symbolic.formula import Formula

# A network with more weights runs layer by layer, which is faster there and compiles in constant time.
UNROLLED_WEIGHTS = 60


def unrolled(body: Formula | ChainOrGraph) -> Formula | ChainOrGraph:
    """A small network as straight-line code. A larger one stays as it is, to be scheduled."""
    if isinstance(body, Formula) or body.graph.size > UNROLLED_WEIGHTS or body.graph.has_integers:
        return body
    return body.formula


class Product(NamedTuple):
    """A dense layer of the consecutive slots from `source`."""

    target: int
    source: int
    layer: Layer


class IntegerProduct(NamedTuple):
    """The same in integers. A point that is out of its range must be marked as untrusted."""

    target: int
    source: int
    layer: IntegerDense


class Map(NamedTuple):
    """For j below `width`, the expression of slot first + j · stride of each operand, and then of constants[:, j]."""

    target: int
    width: int
    expression: Expr
    operands: list[tuple[int, int]]
    constants: Array


class Gather(NamedTuple):
    """A copy of these slots."""

    target: int
    slots: Array


Operation = Product | IntegerProduct | Map | Gather


class Schedule(NamedTuple):
    operations: list[Operation]
    slots: int
    outputs: int  # the first of their consecutive slots
    cell: int | None  # the slot of the guard's cell
    # The operations whose results only the next one reads, which is an IntegerProduct of just those. They may give it
    # packed levels, and never store the real values.
    feeding_integers: frozenset[int] = frozenset()


class _Slots:
    """Gives each run of values the first gap that holds it."""

    def __init__(self) -> None:
        self.count, self._taken = 0, list[tuple[int, int, int]]()

    def take(self, size: int, now: int, until: int) -> int:
        self._taken, first = sorted(run for run in self._taken if run[2] >= now), 0
        for start, end, _ in self._taken:
            if start - first >= size:
                break
            first = end
        self._taken.append((first, first + size, until))
        self.count = max(self.count, first + size)
        return first


def schedule(graph: Graph, has_cell: bool = False, margin: int = 0) -> Schedule:
    """With `has_cell`, the last output is the guard's cell. A product may write `margin` slots past its last neuron."""
    last_use = np.zeros(graph.starts[-1], int)
    for now, step in enumerate(graph.steps):
        last_use[step.sources] = now
    last_use[graph.results] = len(graph.steps)
    free, slot_of, operations = _Slots(), np.arange(graph.starts[-1]), list[Operation]()
    free.take(graph.inputs, 0, last_use[: graph.inputs].max())

    def strided(values: Array, now: int, stride: int | None = None) -> tuple[int, int]:
        """The first slot and the stride of these values, which are copied if they lie unevenly."""
        slots = slot_of[values]
        stride = stride or (int(slots[1] - slots[0]) if len(slots) > 1 else 0)
        if stride >= 0 and np.all(np.diff(slots) == stride):
            return int(slots[0]), stride
        operations.append(Gather(free.take(len(slots), now, now), slots))
        return operations[-1].target, 1

    feeding = set()
    for now, (step, start) in enumerate(zip(graph.steps, graph.starts, strict=False)):
        results = slice(start, start + step.width)
        until = max(now, last_use[results].max())
        if isinstance(step, Elementwise):
            operands = [strided(row, now) for row in step.sources]
            target = free.take(step.width, now, until)
            operations.append(Map(target, step.width, step.expression, operands, step.constants))
        else:
            step = _in_order(step, np.argsort(slot_of[step.sources], kind="stable"))
            source, target = strided(step.sources, now, 1)[0], free.take(step.width + margin, now, until)
            operations.append(
                Product(target, source, step.layer) if isinstance(step, Dense) else IntegerProduct(target, source, step)
            )
            following = graph.steps[until] if until == now + 1 < len(graph.steps) else None
            if isinstance(following, IntegerDense) and np.array_equal(following.sources, start + np.arange(step.width)):
                feeding.add(len(operations) - 1)
        slot_of[results] = target + np.arange(step.width)
    first = strided(graph.results[: graph.outputs - has_cell], len(graph.steps), 1)[0]
    return Schedule(
        operations, free.count, first, int(slot_of[graph.results[-1]]) if has_cell else None, frozenset(feeding)
    )


def _in_order(step: Dense | IntegerDense, order: Array) -> Dense | IntegerDense:
    """The layer with its inputs in another order, which may spare a copy."""
    sources = step.sources[order]
    if isinstance(step, Dense):
        return Dense(sources, step.layer._replace(weights=step.layer.weights[:, order]))
    return replace(
        step, sources=sources, gain=step.gain[order], zero=step.zero[order], integers=step.integers[:, order]
    )


def grouped(columns: Array, group: int) -> Array:
    """A table with a row for each neuron, as each group of neurons reads it: column by column. Zeros fill the last."""
    padded = np.pad(columns, ((0, -len(columns) % group), (0, 0)))
    return padded.reshape(-1, group, padded.shape[1]).transpose(0, 2, 1).ravel()


def grouped_layer(layer: Layer, group: int) -> Array:
    """For each group of neurons, the biases and then the weights, input by input."""
    return grouped(np.column_stack([layer.bias, layer.weights]), group)


def packed(integers: Array, per_word: int) -> Array:
    """Each row's integers in int32 words, two of 16 bits or four of 8 to a word, with the first in the lowest bits."""
    padded = np.pad(integers, ((0, 0), (0, -integers.shape[1] % per_word)))
    return np.ascontiguousarray(padded, f"<i{4 // per_word}").view("<i4")
