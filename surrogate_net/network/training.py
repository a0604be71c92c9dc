"""Weighted least-squares training of a network by backpropagation and Adam (Kingma & Ba 2015)."""

import math

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from surrogate_net.arrays import Array, as_rows, require_finite
from surrogate_net.errors import InputError
from surrogate_net.network.network import Network


def loss_and_gradient(network: Network, x: Array, y: Array, weights: Array) -> tuple[float, Array]:
    """The mean over rows of weight · |network(x) − y|², and its gradient by `network.parameters`."""
    predicted, caches = network.forward(x.T)
    residual = predicted - y.T
    gradients = network.backward(caches, 2 / len(x) * weights * residual)
    loss = float(np.sum(weights * residual**2)) / len(x)
    return loss, np.concatenate([part.ravel() for pair in gradients for part in pair])


def train(
    network: Network,
    x: ArrayLike,
    y: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    steps: int = 10_000,
    batch: int = 256,
    rate: float = 0.02,
    decay: float = 0.0,
    seed: int = 0,
) -> Network:
    """A copy of `network` trained on rows `x` → `y`. The learning rate falls from `rate` to 0 on a cosine.

    `decay` shrinks the parameters at each step, in proportion to the rate, which keeps the function smooth.
    """
    inputs, targets = as_rows(x, network.inputs), as_rows(y, network.outputs, "targets")
    row_weights = np.ones(len(inputs), inputs.dtype) if weights is None else np.asarray(weights, inputs.dtype)
    if not len(inputs) or len(targets) != len(inputs) or row_weights.shape != (len(inputs),):
        raise InputError("training needs at least one row, and one target and one weight for each")
    for values, what in ((inputs, "inputs"), (targets, "targets"), (row_weights, "weights")):
        require_finite(values, what)

    rng = np.random.default_rng(seed)
    parameters = network.parameters
    mean, square = np.zeros_like(parameters), np.zeros_like(parameters)
    with threadpool_limits(1):  # the products are too small to share, and one thread keeps results repeatable
        for step in range(1, steps + 1):
            rows = rng.integers(len(inputs), size=batch)
            _, gradient = loss_and_gradient(network, inputs[rows], targets[rows], row_weights[rows])
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            direction = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-12)
            parameters -= rate * (1 + math.cos(math.pi * step / steps)) / 2 * (direction + decay * parameters)
            network = network.with_parameters(parameters)
    return network
