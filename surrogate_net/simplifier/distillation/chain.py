"""A chain of dense layers in training: float32, changed in place, with one column of values for each example."""

from collections.abc import Sequence

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.activations import Activation
from surrogate_net.core.model import Layer
from surrogate_net.simplifier.distillation.kernels import BATCH, elementwise
from surrogate_net.simplifier.distillation.split import IDENTITY
from surrogate_net.symbolic.expr import variable

_NO_CONSTANTS = np.zeros(0, np.float32)


class Chain:
    """Each matrix has the biases as its last column, and each layer's `values` end with a row of ones."""

    def __init__(self, matrices: Sequence[Array], activations: Sequence[Activation]) -> None:
        self.matrices, self.activations = [np.array(m, np.float32, order="C") for m in matrices], list(activations)
        self.widths = [matrices[0].shape[1] - 1, *map(len, matrices)]
        self.values = [np.ones((width + 1, BATCH), np.float32) for width in self.widths]
        self._slopes = [np.ones((width, BATCH), np.float32) for width in self.widths[1:]]
        self._functions = [None if f == IDENTITY else elementwise(f.formula(variable(0)), 1, 0) for f in activations]
        self._rows = np.arange(max(self.widths))

    @classmethod
    def of(cls, layers: Sequence[Layer]) -> Chain:
        return cls([np.column_stack(layer[:2]) for layer in layers], [layer.activation for layer in layers])

    @property
    def layers(self) -> list[Layer]:
        matrices = (matrix.astype(np.float64) for matrix in self.matrices)
        return [Layer(m[:, :-1], m[:, -1], f) for m, f in zip(matrices, self.activations, strict=True)]

    def forward(self, features: Array) -> Array:
        """The last layer's values for a batch. The next call overwrites them."""
        self.values[0][:-1] = features
        for n, (matrix, activate) in enumerate(zip(self.matrices, self._functions, strict=True)):
            np.dot(matrix, self.values[n], out=self.values[n + 1][:-1])
            if activate:
                activate(self.values[n + 1].ravel(), self._rows, _NO_CONSTANTS, 0, len(matrix), self._slopes[n].ravel())
        return self.values[-1][:-1]

    def backward(self, slopes: Array) -> list[Array]:
        """A loss's slopes by each layer's sums, given those by the last layer's."""
        found = [slopes]
        for n in range(len(self.matrices) - 1, 0, -1):
            found.append(self.matrices[n][:, :-1].T @ found[-1])
            found[-1] *= self._slopes[n - 1]
        return found[::-1]
