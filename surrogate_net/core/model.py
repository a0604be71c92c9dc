"""What a chain of layers and a graph have in common: dense layers, names, and the NumPy pass over rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from surrogate_net.arrays import Array, as_rows, require_finite
from surrogate_net.core.activations import Activation
from surrogate_net.errors import InputError

MAX_WEIGHTS, MAX_BYTES = 5_000_000, 200_000_000  # of a network, and of a file that holds one
_CHUNK = 2048  # rows at a time, so that a layer's values stay in cache


class Layer(NamedTuple):
    weights: Array
    bias: Array
    activation: Activation

    @classmethod
    def checked(cls, weights: ArrayLike, bias: ArrayLike, activation: str | Activation, inputs: int | None) -> Layer:
        w, b = frozen(weights), frozen(np.ravel(bias))
        if w.ndim != 2 or w.size == 0:
            raise InputError(f"the weights must be a matrix shaped (out, in), not {w.shape}")
        if inputs is not None and w.shape[1] != inputs:
            raise InputError(f"weights shaped (out, in) = {w.shape} do not fit the {inputs} values coming in")
        if len(b) != len(w):
            raise InputError(f"weights shaped (out, in) = {w.shape} need {len(w)} biases, not {len(b)}")
        require_finite(w, "weights")
        require_finite(b, "biases")
        return cls(w, b, Activation.parse(activation))

    def sums(self, a: Array) -> Array:
        """Z = W·A + b, with one column for each example, in the precision of A."""
        return self.weights.astype(a.dtype, copy=False) @ a + self.bias.astype(a.dtype, copy=False)[:, None]

    @property
    def cost(self) -> float:
        return self.weights.size + len(self.bias) * self.activation.cost


class Model(ABC):
    """An immutable function from the inputs at one point to the outputs there."""

    input_names: tuple[str, ...]
    output_names: tuple[str, ...]

    @property
    def inputs(self) -> int:
        return len(self.input_names)

    @property
    def outputs(self) -> int:
        return len(self.output_names)

    @property
    def has_input_names(self) -> bool:
        return self.input_names != checked_names((), self.inputs, "input")

    @property
    @abstractmethod
    def input_offsets(self) -> Array:
        """What is subtracted from the inputs first: 0, but for those that vary little about a large value."""

    @abstractmethod
    def shifted(self, offsets: Array) -> Self:
        """The same function of x − offsets."""

    @abstractmethod
    def _outputs(self, columns: Array) -> Array:
        """With one column for each example."""

    def predict(self, x: ArrayLike) -> Array:
        """The NumPy forward pass over rows: (n, inputs) → (n, outputs), in the precision of `x`."""
        rows, model = as_rows(x, self.inputs), self
        if self.input_offsets.any():
            rows, model = rows - self.input_offsets.astype(rows.dtype), self.shifted(self.input_offsets)
        y = np.empty((len(rows), self.outputs), rows.dtype)
        for start in range(0, len(rows), _CHUNK):
            y[start : start + _CHUNK] = model._outputs(rows[start : start + _CHUNK].T).T
        return y


def frozen(values: ArrayLike, kind: type = np.float64) -> Array:
    """A read-only copy, so that compiled code and the hash cannot fall behind the weights."""
    array: Array = np.array(values, dtype=kind, order="C")
    array.setflags(write=False)
    return array


def checked_names(names: Sequence[str], count: int, kind: str) -> tuple[str, ...]:
    """`kind` is "input" or "output". Without names, those are x0, x1, … and y0, y1, …."""
    if len(names) and (len(names) != count or len(set(names)) != count):
        raise InputError(f"the network needs {count} different {kind} names, not {list(names)}")
    return tuple(map(str, names)) or tuple(f"{'x' if kind == 'input' else 'y'}{n}" for n in range(count))


def require_few_weights(count: int) -> None:
    if count > MAX_WEIGHTS:
        raise InputError(f"the network has {count:,} weights, past the limit of {MAX_WEIGHTS:,}")
