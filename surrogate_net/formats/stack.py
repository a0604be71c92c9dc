"""A network under construction, from the steps that other frameworks write. Scaling folds into the weights."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from surrogate_net.arrays import Array, require_finite
from surrogate_net.core.activations import Activation
from surrogate_net.core.graph import ranges_before
from surrogate_net.core.model import MAX_WEIGHTS, Layer
from surrogate_net.core.perceptron import SCALED_RANGE
from surrogate_net.errors import InputError
from surrogate_net.network.network import Network

IDENTITY = Activation("identity")


@dataclass(frozen=True)
class Stack:
    """Its values are factor · (the last layer's output) + offset. Each step returns a new stack."""

    width: int
    layers: tuple[Layer, ...] = ()
    factor: Array | float = 1.0
    offset: Array | float = 0.0
    input_ranges: Array | None = None

    def _with_ranges(self, limits: ArrayLike) -> Stack:
        """Note the inputs that the scaling so far takes to these limits."""
        return replace(self, input_ranges=ranges_before(self.factor, self.offset, limits, self.width))

    def _per_value(self, values: ArrayLike) -> Array:
        flat = np.ravel(np.asarray(values, np.float64))
        if len(flat) not in (1, self.width):
            raise InputError(f"{len(flat)} scaling values do not fit the {self.width} values that they scale")
        require_finite(flat, "scaling values")
        return np.broadcast_to(flat, self.width)

    def scale(self, factor: ArrayLike = 1.0, offset: ArrayLike = 0.0) -> Stack:
        a, b = self._per_value(factor), self._per_value(offset)
        return replace(self, factor=a * self.factor, offset=a * self.offset + b)

    def standardise(self, mean: ArrayLike = 0.0, deviation: ArrayLike = 1.0) -> Stack:
        if not self._per_value(deviation).all():
            raise InputError("the scaling divides by zero")
        return self.scale(1.0, -self._per_value(mean)).scale(1 / self._per_value(deviation))

    def batch_norm(self, gain: ArrayLike, bias: ArrayLike, mean: ArrayLike, variance: Array, epsilon: float) -> Stack:
        return self.standardise(mean, np.sqrt(np.asarray(variance, np.float64) + epsilon)).scale(gain, bias)

    def dense(self, weights: ArrayLike, bias: ArrayLike = 0.0) -> Stack:
        """`weights` is shaped (out, in)."""
        w = np.asarray(weights, np.float64)
        if w.ndim != 2 or w.shape[1] != self.width:
            raise InputError(f"weights shaped (out, in) = {w.shape} do not fit the {self.width} values coming in")
        require_finite(w, "weights")
        b = Stack(len(w))._per_value(bias) + w @ self._per_value(self.offset)
        w, layers = w * self.factor, self.layers
        if layers and (last := layers[-1]).activation == IDENTITY:
            merged_size = len(w) * last.weights.shape[1]
            if merged_size <= w.size + last.weights.size:  # a linear bottleneck is cheaper left as it is
                w, b, layers = w @ last.weights, b + w @ last.bias, layers[:-1]
        scales_inputs = not self.layers and self.input_ranges is None and np.any(np.abs(self.factor) != 1)
        ranges = (self._with_ranges(SCALED_RANGE) if scales_inputs else self).input_ranges
        return Stack(len(w), (*layers, Layer(w, b, IDENTITY)), input_ranges=ranges)

    @property
    def _is_scaled(self) -> bool:
        return bool(np.any(self.factor != 1) or np.any(self.offset))

    def settled(self) -> Stack:
        """With a linear last layer, which holds the scaling."""
        if self.width**2 > MAX_WEIGHTS and not (self.layers and self.layers[-1].activation == IDENTITY):
            raise InputError(f"scaling or activating {self.width:,} values by themselves is past the limit on weights")
        if not self.layers or self.layers[-1].activation != IDENTITY:
            return self.dense(np.eye(self.width))
        (weights, bias, _), factor = self.layers[-1], self._per_value(self.factor)
        last = Layer(factor[:, None] * weights, factor * bias + self.offset, IDENTITY)
        return Stack(self.width, (*self.layers[:-1], last), input_ranges=self.input_ranges)

    def activate(self, name: str | Activation) -> Stack:
        activation = Activation.parse(name)
        if activation == IDENTITY:
            return self
        stack = self
        inner = self.layers[-1].activation.limits if self.layers and not self._is_scaled else None
        if inner and (outer := activation.limits):
            activation = Activation.clip(*np.clip(inner, outer[0], outer[1]).tolist())
        else:
            stack = self.settled()
        return replace(stack, layers=(*stack.layers[:-1], stack.layers[-1]._replace(activation=activation)))

    def reorder(self, order: Array) -> Stack:
        """Value n becomes what value order[n] was."""
        if self.width**2 > MAX_WEIGHTS:
            raise InputError(f"reordering {self.width:,} values is past the limit on weights")
        return self.dense(np.eye(self.width)[order])

    def at_least(self, limits: ArrayLike) -> Stack:
        low = self._per_value(limits)
        return self.scale(1.0, -low).activate(Activation.clip(0, math.inf)).scale(1.0, low)

    def then(self, network: Network) -> Stack:
        stack = self if self.layers or network.input_ranges is None else self._with_ranges(network.input_ranges)
        for weights, bias, activation in network.layers:
            stack = stack.dense(weights, bias).activate(activation)
        return stack

    def network(self) -> Network:
        layers = (self.settled() if self._is_scaled or not self.layers else self).layers
        return replace(Network.from_layers(layers), input_ranges=self.input_ranges)
