"""The three kinds of step in a graph. Each reads earlier values by their numbers, and gives `width` new ones.

`apply` takes the values that `sources` names, with a last axis for the examples.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.activations import Activation
from surrogate_net.core.model import Layer
from surrogate_net.symbolic.evaluate import cost, evaluate
from surrogate_net.symbolic.expr import Expr, as_expr, substitute, total, variable

MAX_BITS = 15  # of an integer layer's inputs, which signed 16-bit numbers must hold
_MOVE_COST = 0.5  # in multiply-adds, to load or store a value


def rounding_cost(inputs: int, neurons: int) -> float:
    """What an integer layer pays to round, test and pack its inputs, and to scale its sums."""
    return 3 * inputs + neurons


@dataclass(frozen=True, eq=False)
class Dense:
    sources: Array
    layer: Layer

    @property
    def width(self) -> int:
        return len(self.layer.bias)

    @property
    def cost(self) -> float:
        return self.layer.cost

    def apply(self, values: Array) -> Array:
        return self.layer.activation(self.layer.sums(values))

    def expressions(self, values: Sequence[Expr]) -> list[Expr]:
        """Its results written out, given all the earlier values."""
        weights, bias, activation = self.layer
        return [
            activation.formula(total([b, *(w * values[n] for w, n in zip(row, self.sources, strict=True))]))
            for row, b in zip(weights.tolist(), bias.tolist(), strict=True)
        ]

    def only(self, kept: Array) -> Self:
        """With just the results that the mask keeps."""
        return replace(self, layer=Layer(self.layer.weights[kept], self.layer.bias[kept], self.layer.activation))


@dataclass(frozen=True, eq=False)
class IntegerDense:
    """A dense layer whose products are of whole numbers: activation(scale · (integers @ levels) + bias).

    The levels are the whole numbers nearest to gain · input + zero. A point is in range if each lies from 0 to
    2**bits − 1. The results at other points mean nothing, so only a guarded surrogate may hold such a layer.
    """

    sources: Array
    bits: int
    gain: Array
    zero: Array
    integers: Array
    scale: Array
    bias: Array
    activation: Activation

    @property
    def width(self) -> int:
        return len(self.bias)

    @property
    def fits_bytes(self) -> bool:
        """Whether levels and integers fit in 8 bits. The results are the same if they are held in 16."""
        return self.bits <= 8 and int(np.abs(self.integers).max()) <= 127

    @property
    def cannot_overflow(self) -> bool:
        """Whether int32 holds every partial sum at every point in range."""
        largest = max(int(np.maximum(sign * self.integers.astype(np.int64), 0).sum(axis=1).max()) for sign in (1, -1))
        return largest * (2**self.bits - 1) < 2**31

    @property
    def cost(self) -> float:
        products = self.integers.size / (4 if self.fits_bytes else 2)
        return products + rounding_cost(len(self.sources), self.width) + self.width * self.activation.cost

    def levels(self, values: Array) -> Array:
        return np.rint(self.gain.astype(values.dtype)[:, None] * values + self.zero.astype(values.dtype)[:, None])

    @property
    def limits(self) -> Array:
        """The lowest and the highest value of each input that can be in range."""
        return np.sort((np.array([[-1], [2**self.bits]]) - self.zero) / self.gain, axis=0)

    def in_range(self, values: Array) -> Array:
        levels = self.levels(values)
        return ((levels >= 0) & (levels < 2**self.bits)).all(axis=0)

    def apply(self, values: Array) -> Array:
        sums = self.integers.astype(np.float64) @ self.levels(values)  # which float64 holds exactly
        return self.activation((self.scale[:, None] * sums + self.bias[:, None]).astype(values.dtype))

    @property
    def unrounded(self) -> Dense:
        """The layer with these weights, and with inputs that are not rounded."""
        weights = self.scale[:, None] * self.integers
        return Dense(self.sources, Layer(weights * self.gain, self.bias + weights @ self.zero, self.activation))

    def expressions(self, values: Sequence[Expr]) -> list[Expr]:
        return self.unrounded.expressions(values)

    def only(self, kept: Array) -> Self:
        return replace(self, integers=self.integers[kept], scale=self.scale[kept], bias=self.bias[kept])


@dataclass(frozen=True, eq=False)
class Elementwise:
    """One expression for each column of `sources` and `constants`.

    Its variables 0, 1, … are the rows of `sources`, and then the rows of `constants`.
    """

    sources: Array
    expression: Expr
    constants: Array

    @property
    def width(self) -> int:
        return self.sources.shape[1]

    @property
    def cost(self) -> float:
        return self.width * (cost([self.expression]) + _MOVE_COST * (len(self.sources) + 1))

    def apply(self, values: Array) -> Array:
        operands = [*values, *self.constants.astype(values.dtype)[:, :, None]]
        return evaluate([self.expression], operands.__getitem__)[0]

    def expressions(self, values: Sequence[Expr]) -> list[Expr]:
        found = []
        for sources, constants in zip(self.sources.T, self.constants.T, strict=True):
            operands = [*(values[n] for n in sources), *map(as_expr, constants)]
            found += substitute([self.expression], {variable(n): operand for n, operand in enumerate(operands)})
        return found

    def only(self, kept: Array) -> Self:
        return replace(self, sources=self.sources[:, kept], constants=self.constants[:, kept])


Step = Dense | IntegerDense | Elementwise
