"""A stack of dense layers, with its forward and backward passes.

Layer l computes Z = W·A + b and A = f(Z), with W shaped (n_l, n_{l−1}) and one column of A per example.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from surrogate_net.arrays import Array, as_rows, require_finite
from surrogate_net.core.activations import Activation
from surrogate_net.core.offsets import offsets_of_layer, offsets_of_ranges
from surrogate_net.errors import InputError
from surrogate_net.symbolic.expr import total
from surrogate_net.symbolic.formula import Formula, input_variables

MAX_WEIGHTS, MAX_BYTES = 5_000_000, 200_000_000  # of a network, and of a file that holds one
SCALED_RANGE = (-3.0, 3.0)  # where a network's scaled inputs are taken to have lain in training
_CHUNK = 2048  # rows at a time, so that a layer's values stay in cache


class Layer(NamedTuple):
    weights: Array
    bias: Array
    activation: Activation


class Cache(NamedTuple):
    """What one layer's forward pass keeps for backpropagation: its input A, its W and b, and its Z."""

    a: Array
    weights: Array
    bias: Array
    z: Array


@dataclass(frozen=True, eq=False)
class Perceptron:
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
                checked.append(_layer(weights, bias, activation, len(checked[-1].bias) if checked else None))
            except (TypeError, ValueError) as error:
                raise InputError(f"layer {number}: {error}") from None
        if not checked:
            raise InputError("a network needs at least one layer")
        if (size := sum(layer.weights.size for layer in checked)) > MAX_WEIGHTS:
            raise InputError(f"the network has {size:,} weights, past the limit of {MAX_WEIGHTS:,}")
        return cls(
            tuple(checked),
            _names(input_names, checked[0].weights.shape[1], "input", "x"),
            _names(output_names, len(checked[-1].bias), "output", "y"),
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

    @property
    def inputs(self) -> int:
        return len(self.input_names)

    @property
    def outputs(self) -> int:
        return len(self.output_names)

    @property
    def has_input_names(self) -> bool:
        return self.input_names != _names((), self.inputs, "input", "x")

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
        for weights, bias, activation in self.layers:
            z = weights.astype(a.dtype, copy=False) @ a + bias.astype(a.dtype, copy=False)[:, None]
            caches.append(Cache(a, weights, bias, z))
            a = activation(z)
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

    def predict(self, x: ArrayLike) -> Array:
        """The NumPy forward pass over rows: (n, inputs) → (n, outputs), in the precision of `x`."""
        rows, network = as_rows(x, self.inputs), self
        if self.input_offsets.any():
            rows, network = rows - self.input_offsets.astype(rows.dtype), self.shifted(self.input_offsets)
        y = np.empty((len(rows), self.outputs), rows.dtype)
        for start in range(0, len(rows), _CHUNK):
            y[start : start + _CHUNK] = network.forward(rows[start : start + _CHUNK].T)[0].T
        return y

    @cached_property
    def input_offsets(self) -> Array:
        """What is subtracted from the inputs first: 0, but for those that vary little about a large value."""
        return offsets_of_layer(*self.layers[0][:2], self.input_ranges)

    def shifted(self, offsets: Array) -> Self:
        """The same function of x − offsets."""
        first = self.layers[0]._replace(bias=_frozen(self.layers[0].bias + self.layers[0].weights @ offsets))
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
            layers.append(Layer(_frozen(new_weights), _frozen(parameters[middle:end]), activation))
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
    def formula(self) -> Formula:
        """The forward pass written out, neuron by neuron."""
        values = input_variables(self.inputs)
        for weights, bias, activation in self.layers:
            values = [
                activation.formula(total([b, *(w * a for w, a in zip(row, values, strict=True))]))
                for row, b in zip(weights.tolist(), bias.tolist(), strict=True)
            ]
        return Formula(self.inputs, tuple(values))

    @property
    def cost(self) -> float:
        """The price of one evaluation, in multiply-adds."""
        return sum(w.size + len(b) * activation.cost for w, b, activation in self.layers)


def ranges_before(scale: ArrayLike, offset: ArrayLike, limits: ArrayLike, inputs: int) -> Array:
    """(low, high) of the x that scale · x + offset takes to these limits. One that it ignores may have any value."""
    scales, offsets = (np.broadcast_to(values, inputs)[:, None] for values in (scale, offset))
    found = np.sort((limits - offsets) / np.where(scales == 0, 1, scales), axis=1)
    return np.where(scales == 0, (-1e30, 1e30), found)


def _frozen(values: ArrayLike) -> Array:
    """A read-only float64 copy, so that compiled code and the hash cannot fall behind the weights."""
    array = np.array(values, dtype=np.float64, order="C")
    array.setflags(write=False)
    return array


def _layer(weights: ArrayLike, bias: ArrayLike, activation: str | Activation, inputs: int | None) -> Layer:
    w, b = _frozen(weights), _frozen(np.ravel(bias))
    if w.ndim != 2 or w.size == 0:
        raise InputError(f"the weights must be a matrix shaped (out, in), not {w.shape}")
    if inputs is not None and w.shape[1] != inputs:
        raise InputError(f"weights shaped (out, in) = {w.shape} do not fit the {inputs} values coming in")
    if len(b) != len(w):
        raise InputError(f"weights shaped (out, in) = {w.shape} need {len(w)} biases, not {len(b)}")
    require_finite(w, "weights")
    require_finite(b, "biases")
    return Layer(w, b, Activation.parse(activation))


def _names(names: Sequence[str], count: int, kind: str, letter: str) -> tuple[str, ...]:
    if len(names) and (len(names) != count or len(set(names)) != count):
        raise InputError(f"the network needs {count} different {kind} names, not {list(names)}")
    return tuple(map(str, names)) or tuple(f"{letter}{n}" for n in range(count))
