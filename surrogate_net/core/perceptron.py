"""A stack of dense layers, with its forward and backward passes.

Layer l computes Z = W·A + b and A = f(Z), with W shaped (n_l, n_{l−1}) and one column of A per example.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from surrogate_net.arrays import Array
from surrogate_net.core.activations import Activation
from surrogate_net.core.graph import Graph, ranges_before
from surrogate_net.core.model import Layer, Model, checked_names, frozen, require_few_weights
from surrogate_net.core.offsets import offsets_of_layer, offsets_of_ranges
from surrogate_net.core.steps import Dense
from surrogate_net.errors import InputError
from surrogate_net.symbolic.formula import Formula

SCALED_RANGE = (-3.0, 3.0)  # where a network's scaled inputs are taken to have lain in training


class Cache(NamedTuple):
    """What one layer's forward pass keeps for backpropagation: its input A, its W and b, and its Z."""

    a: Array
    weights: Array
    bias: Array
    z: Array


@dataclass(frozen=True, eq=False)
class Perceptron(Model):
    """An immutable multilayer perceptron in NumPy. Its subclass `Network` also compiles and saves itself."""

    layers: tuple[Layer, ...]
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    input_ranges: Array | None = None  # (low, high) of each input in training, as far as its scaling tells

    @classmethod
    def from_layers(
        cls,
        layers: Iterable[tuple[ArrayLike, ArrayLike, str | Activation]],
        input_names: Sequence[str] = (),
        output_names: Sequence[str] = (),
    ) -> Self:
        """A network from (W, b, activation) for each layer, with W shaped (out, in)."""
        checked: list[Layer] = []
        for number, (weights, bias, activation) in enumerate(layers, 1):
            try:
                checked.append(Layer.checked(weights, bias, activation, len(checked[-1].bias) if checked else None))
            except (TypeError, ValueError) as error:
                raise InputError(f"layer {number}: {error}") from None
        if not checked:
            raise InputError("a network needs at least one layer")
        require_few_weights(sum(layer.weights.size for layer in checked))
        return cls(
            tuple(checked),
            checked_names(input_names, checked[0].weights.shape[1], "input"),
            checked_names(output_names, len(checked[-1].bias), "output"),
        )

    @classmethod
    def random(cls, widths: Sequence[int], hidden: str = "sigmoid", output: str = "sigmoid", seed: int = 0) -> Self:
        """An untrained network. `widths` runs from the number of inputs to the number of outputs."""
        rng = np.random.default_rng(seed)
        activations = [hidden] * (len(widths) - 2) + [output]
        return cls.from_layers(
            (rng.normal(0, (2 / n_in) ** 0.5, (n_out, n_in)), np.zeros(n_out), activation)
            for (n_in, n_out), activation in zip(pairwise(widths), activations, strict=True)
        )

    def __repr__(self) -> str:
        widths = "-".join(str(n) for n in (self.inputs, *(len(layer.bias) for layer in self.layers)))
        return f"{widths} {'/'.join(dict.fromkeys(str(layer.activation) for layer in self.layers))} network"

    @cached_property
    def hash(self) -> str:
        """SHA-256 of the shapes, weights and activations. Names do not count."""
        digest = hashlib.sha256()
        for weights, bias, activation in self.layers:
            digest.update(f"{weights.shape}{activation}".encode())
            digest.update(weights.astype("<f8").tobytes() + bias.astype("<f8").tobytes())
        return digest.hexdigest()

    def forward(self, a: Array) -> tuple[Array, list[Cache]]:
        """The outputs for inputs `a`, one column per example, and each layer's cache."""
        caches = []
        for layer in self.layers:
            caches.append(Cache(a, layer.weights, layer.bias, layer.sums(a)))
            a = layer.activation(caches[-1].z)
        return a, caches

    def sensitivities(self, caches: Sequence[Cache], d_output: Array) -> list[tuple[Array, Array]]:
        """(∂L/∂A, ∂L/∂Z) of each layer's own values for each example, given ∂L/∂A of the last layer."""
        found: list[tuple[Array, Array]] = []
        d_a = d_output
        for layer, cache in zip(reversed(self.layers), reversed(caches), strict=True):
            d_z = d_a * layer.activation.slope(cache.z)
            found.append((d_a, d_z))
            d_a = cache.weights.T.astype(d_z.dtype, copy=False) @ d_z
        return found[::-1]

    def backward(self, caches: Sequence[Cache], d_output: Array) -> list[tuple[Array, Array]]:
        """(∂L/∂W, ∂L/∂b) of each layer, summed over the examples, given ∂L/∂A of the last layer."""
        return [
            (d_z @ cache.a.T, d_z.sum(axis=1))
            for cache, (_, d_z) in zip(caches, self.sensitivities(caches, d_output), strict=True)
        ]

    def _outputs(self, columns: Array) -> Array:
        return self.forward(columns)[0]

    @cached_property
    def input_offsets(self) -> Array:
        return offsets_of_layer(*self.layers[0][:2], self.input_ranges)

    def shifted(self, offsets: Array) -> Self:
        first = self.layers[0]._replace(bias=frozen(self.layers[0].bias + self.layers[0].weights @ offsets))
        ranges = None if self.input_ranges is None else self.input_ranges - offsets[:, None]
        return replace(self, layers=(first, *self.layers[1:]), input_ranges=ranges)

    @property
    def parameters(self) -> Array:
        """Every weight and bias in one vector: W then b, layer by layer."""
        return np.concatenate([part.ravel() for layer in self.layers for part in layer[:2]])

    def with_parameters(self, parameters: Array) -> Self:
        layers, start = [], 0
        for weights, bias, activation in self.layers:
            middle, end = start + weights.size, start + weights.size + bias.size
            new_weights = parameters[start:middle].reshape(weights.shape)
            layers.append(Layer(frozen(new_weights), frozen(parameters[middle:end]), activation))
            start = end
        return replace(self, layers=tuple(layers))

    def with_names(self, inputs: Sequence[str] = (), outputs: Sequence[str] = ()) -> Self:
        named = self.from_layers(self.layers, inputs or self.input_names, outputs or self.output_names)
        return replace(named, input_ranges=self.input_ranges)

    def with_input_scaling(self, scale: ArrayLike, offset: ArrayLike) -> Self:
        """The network x ↦ self(scale · x + offset), with the scaling folded into the first layer."""
        weights, bias, activation = self.layers[0]
        first = (
            weights * np.asarray(scale),
            bias + weights @ np.broadcast_to(offset, self.inputs),
            activation,
        )
        scaled = self.from_layers([first, *self.layers[1:]], self.input_names, self.output_names)
        # A first layer with fewer neurons than inputs does not show the inputs' offsets, so their ranges are kept.
        ranges = ranges_before(
            scale, offset, SCALED_RANGE if self.input_ranges is None else self.input_ranges, self.inputs
        )
        return replace(scaled, input_ranges=ranges) if offsets_of_ranges(*ranges.T).any() else scaled

    def with_output_scaling(self, scale: ArrayLike, offset: ArrayLike) -> Self:
        """The network x ↦ scale · self(x) + offset. It gains a layer unless the last one is linear."""
        layers = list(self.layers)
        if layers[-1].activation.name != "identity":
            layers.append(Layer(np.eye(self.outputs), np.zeros(self.outputs), Activation("identity")))
        weights, bias, activation = layers.pop()
        scales = np.broadcast_to(scale, self.outputs)
        last = (scales[:, None] * weights, scales * bias + np.asarray(offset), activation)
        scaled = self.from_layers([*layers, last], self.input_names, self.output_names)
        return replace(scaled, input_ranges=self.input_ranges)

    @cached_property
    def graph(self) -> Graph:
        ends = np.cumsum([0, self.inputs, *(len(layer.bias) for layer in self.layers)])
        *tensors, results = (np.arange(*pair) for pair in pairwise(ends))
        steps = tuple(map(Dense, tensors, self.layers, strict=True))
        return Graph(steps, results, self.input_names, self.output_names, self.input_ranges)

    @property
    def formula(self) -> Formula:
        """The forward pass written out, neuron by neuron."""
        return self.graph.formula

    @property
    def cost(self) -> float:
        """The price of one evaluation, in multiply-adds."""
        return sum(layer.cost for layer in self.layers)


# Both have `graph`, `formula`, `cost`, `hash`, `input_ranges`, and the methods that rename and scale.
ChainOrGraph = Perceptron | Graph
