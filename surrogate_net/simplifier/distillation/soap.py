"""SOAP (Vyas et al. 2024, arXiv 2409.11321): Adam in the eigenvectors of each layer's Shampoo factors.

On small regression problems it reaches errors several times lower than Adam does in the same time.
"""

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.codegen.runtime import kernel

_MEMORY = 0.95, 0.99  # of the mean gradient, and of its square
_SAMPLED, _REFRESHED = 2, 32  # steps between updates of the factors, and of their eigenvectors
_FACTOR_MEMORY = 0.98


@kernel
def _adam(gradient: Array, mean: Array, square: Array, size: float) -> None:
    """Update the moments, and leave the step in `gradient`."""
    first, second, length, tiny = (
        np.float32(1 - _MEMORY[0]),
        np.float32(1 - _MEMORY[1]),
        np.float32(size),
        np.float32(1e-24),
    )
    for i in range(len(gradient)):
        mean[i] += first * (gradient[i] + tiny - mean[i])  # `tiny` keeps the moments from slow subnormal numbers
        square[i] += second * (gradient[i] * gradient[i] + tiny - square[i])
        gradient[i] = length * mean[i] / np.sqrt(square[i])


class Soap:
    """The state for one float32 matrix of weights."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._factors = [np.zeros((size, size), np.float32) for size in shape]
        self._bases = [np.eye(size, dtype=np.float32) for size in shape]
        self._mean, self._square, self._steps = np.zeros(shape, np.float32), np.zeros(shape, np.float32), 0

    def step(self, gradient: Array, rate: float) -> Array:
        """What to subtract from the weights."""
        if self._steps % _SAMPLED == 0:
            for factor, product in zip(self._factors, (gradient @ gradient.T, gradient.T @ gradient), strict=True):
                factor *= _FACTOR_MEMORY
                factor += product
        if self._steps % _REFRESHED == 0 or self._steps in (4, 12):
            self._refresh()
        self._steps += 1
        left, right = self._bases
        rotated = left.T @ gradient @ right
        size = rate * (1 - _MEMORY[1] ** self._steps) ** 0.5 / (1 - _MEMORY[0] ** self._steps)
        _adam(rotated.ravel(), self._mean.ravel(), self._square.ravel(), size)
        return left @ rotated @ right.T

    def _refresh(self) -> None:
        """One step of orthogonal iteration, after which the moments are turned into the new bases."""
        turns = []
        for side, (factor, old) in enumerate(zip(self._factors, self._bases, strict=True)):
            if self._steps < _REFRESHED:
                new = np.linalg.eigh(factor)[1]
            else:
                image = factor @ old
                new = np.linalg.qr(image[:, np.argsort(-np.sum(old * image, axis=0), kind="stable")])[0]
            self._bases[side] = new
            turns.append(old.T @ new)
        self._mean = turns[0].T @ self._mean @ turns[1]
        self._square = (turns[0] ** 2).T @ self._square @ turns[1] ** 2
