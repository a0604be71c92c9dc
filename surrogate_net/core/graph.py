"""A network as a graph of dense layers and element-wise expressions, for one point at a time.

The values at a point are numbered: first the inputs, and then the results of each step in turn. A slice, a
concatenation or a skip is therefore no step at all, but only a choice of numbers.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from surrogate_net.arrays import Array
from surrogate_net.core.model import Layer, Model, checked_names
from surrogate_net.core.offsets import offsets_of_layer
from surrogate_net.core.steps import Dense, Elementwise, IntegerDense, Step
from surrogate_net.symbolic.expr import variable
from surrogate_net.symbolic.formula import Formula, input_variables

_CHUNK = 512  # rows, so that a layer's values stay in cache
_SCALING = variable(0) * variable(1) + variable(2)


@dataclass(frozen=True, eq=False)
class Graph(Model):
    """`results` holds the numbers of the outputs' values. Make one with a `GraphBuilder`."""

    steps: tuple[Step, ...]
    results: Array
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    input_ranges: Array | None = None  # (low, high) of each input in training, where that is known

    @classmethod
    def of(cls, graph: Graph) -> Self:
        return cls(graph.steps, graph.results, graph.input_names, graph.output_names, graph.input_ranges)

    @property
    def graph(self) -> Graph:
        return self

    @cached_property
    def starts(self) -> list[int]:
        """The number of each step's first result, and then the count of all values."""
        return np.cumsum([self.inputs, *(step.width for step in self.steps)]).tolist()

    @property
    def dense_layers(self) -> list[Layer]:
        steps = (step.unrounded if isinstance(step, IntegerDense) else step for step in self.steps)
        return [step.layer for step in steps if isinstance(step, Dense)]

    @property
    def has_integers(self) -> bool:
        return any(isinstance(step, IntegerDense) for step in self.steps)

    @property
    def size(self) -> int:
        """The number of its weights, with each element-wise result counted as one."""
        others = sum(step.width for step in self.steps if isinstance(step, Elementwise))
        return sum(layer.weights.size for layer in self.dense_layers) + others

    @property
    def cost(self) -> float:
        """The price of one evaluation, in multiply-adds."""
        return sum(step.cost for step in self.steps)

    def __repr__(self) -> str:
        layers = f"{len(self.dense_layers)} layer{'s' * (len(self.dense_layers) != 1)}"
        weights = sum(layer.weights.size for layer in self.dense_layers)
        return f"{self.inputs}-to-{self.outputs} graph network of {layers} and {weights:,} weights"

    @cached_property
    def hash(self) -> str:
        """SHA-256 of the steps and the outputs. Names do not count."""
        digest = hashlib.sha256(f"graph of {self.inputs} to {self.results.tolist()}".encode())
        for step in self.steps:
            if isinstance(step, Elementwise):
                text = str(Formula(len(step.sources) + len(step.constants), (step.expression,)).lines())
                arrays = [step.constants]
            elif isinstance(step, Dense):
                text, arrays = str(step.layer.activation), list(step.layer[:2])
            else:
                text = f"{step.activation} in {step.bits}"
                arrays = [step.gain, step.zero, step.integers, step.scale, step.bias]
            digest.update(f"{step.sources.tolist()}{text}{step.width}".encode())
            digest.update(b"".join(array.astype("<f8").tobytes() for array in arrays))
        return digest.hexdigest()

    def values(self, columns: Array) -> Array:
        """Every value, given the inputs. Both have one column for each example."""
        values = np.empty((self.starts[-1], columns.shape[1]), columns.dtype)
        values[: self.inputs] = columns
        with np.errstate(all="ignore"):  # a branch that `select` does not take may overflow
            for step, start in zip(self.steps, self.starts, strict=False):
                values[start : start + step.width] = step.apply(values[step.sources])
        return values

    def _outputs(self, columns: Array) -> Array:
        return self.values(columns)[self.results]

    def answers(self, x: Array) -> tuple[Array, Array]:
        """The outputs, and for each row whether the inputs of every integer layer are in range."""
        y, in_range = np.empty((len(x), self.outputs), x.dtype), np.ones(len(x), bool)
        for start in range(0, len(x), _CHUNK):
            rows = slice(start, start + _CHUNK)
            values = self.values(x[rows].T)
            y[rows] = values[self.results].T
            for step in self.steps:
                if isinstance(step, IntegerDense):
                    with np.errstate(all="ignore"):
                        in_range[rows] &= step.in_range(values[step.sources])
        return y, in_range

    @cached_property
    def formula(self) -> Formula:
        """The forward pass written out, value by value. Integer layers are written without their rounding."""
        values = input_variables(self.inputs)
        for step in self.steps:
            values += step.expressions(values)
        return Formula(self.inputs, tuple(values[n] for n in self.results))

    @cached_property
    def first_layer(self) -> tuple[Array, Array]:
        """W and b of all the neurons that read inputs alone, with a column of W for each input."""
        weights, biases = [np.zeros((1, self.inputs))], [np.zeros(1)]
        for step in self.steps:
            if not isinstance(step, Elementwise) and step.sources.max() < self.inputs:
                layer = (step.unrounded if isinstance(step, IntegerDense) else step).layer
                weights.append(layer.weights @ np.eye(self.inputs)[step.sources])
                biases.append(layer.bias)
        return np.vstack(weights[1:] or weights), np.concatenate(biases[1:] or biases)

    @cached_property
    def input_offsets(self) -> Array:
        return offsets_of_layer(*self.first_layer, self.input_ranges)

    def shifted(self, offsets: Array) -> Self:
        return self.with_input_scaling(1.0, offsets)

    def with_names(self, inputs: Sequence[str] = (), outputs: Sequence[str] = ()) -> Self:
        return replace(
            self,
            input_names=checked_names(inputs or self.input_names, self.inputs, "input"),
            output_names=checked_names(outputs or self.output_names, self.outputs, "output"),
        )

    def with_input_scaling(self, scale: ArrayLike, offset: ArrayLike) -> Self:
        """The graph x ↦ self(scale · x + offset), with the scaling folded into each layer that reads inputs."""
        count, constants = self.inputs, np.array(np.broadcast_arrays(scale, offset, np.zeros(self.inputs))[:2], float)
        steps: list[Step] = [Elementwise(np.arange(count)[None], _SCALING, constants)]
        for step in self.steps:
            if isinstance(step, Elementwise):
                steps.append(replace(step, sources=step.sources + count))
                continue
            is_input = step.sources < count
            factor, shift = np.where(is_input, constants[:, np.minimum(step.sources, count - 1)], [[1], [0]])
            sources = np.where(is_input, step.sources, step.sources + count)
            if isinstance(step, Dense):
                weights, bias, activation = step.layer
                steps.append(Dense(sources, Layer(weights * factor, bias + weights @ shift, activation)))
            else:
                steps.append(
                    replace(step, sources=sources, gain=step.gain * factor, zero=step.zero + step.gain * shift)
                )
        ranges = None if self.input_ranges is None else ranges_before(scale, offset, self.input_ranges, count)
        return replace(self, steps=tuple(steps), results=self.results + count, input_ranges=ranges).trimmed()

    def with_output_scaling(self, scale: ArrayLike, offset: ArrayLike) -> Self:
        """The graph x ↦ scale · self(x) + offset."""
        constants = np.array(np.broadcast_arrays(scale, offset, self.results)[:2], float)
        last = Elementwise(self.results[None], _SCALING, constants)
        return replace(self, steps=(*self.steps, last), results=self.starts[-1] + np.arange(self.outputs))

    def trimmed(self) -> Self:
        """Without the values on which no output depends."""
        used = np.zeros(self.starts[-1], bool)
        used[: self.inputs] = used[self.results] = True
        steps: list[Step] = []
        for step, start in zip(self.steps[::-1], self.starts[-2::-1], strict=True):
            if (kept := used[start : start + step.width]).any():
                steps.append(step if kept.all() else step.only(kept))
                used[steps[-1].sources] = True
        numbers = np.cumsum(used) - 1
        renumbered = tuple(replace(step, sources=numbers[step.sources]) for step in reversed(steps))
        return replace(self, steps=renumbered, results=numbers[self.results])


def ranges_before(scale: ArrayLike, offset: ArrayLike, limits: ArrayLike, inputs: int) -> Array:
    """(low, high) of the x that scale · x + offset takes to these limits. One that it ignores may have any value."""
    scales, offsets = (np.broadcast_to(values, inputs)[:, None] for values in (scale, offset))
    found = np.sort((limits - offsets) / np.where(scales == 0, 1, scales), axis=1)
    return np.where(scales == 0, (-1e30, 1e30), found)
