"""A network's last activation, such as a sigmoid or a clamp, which a whole-network form may keep as it is.

The form then fits the smooth value that goes in, and the output keeps its bounds whatever the fit does.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.activations import Activation
from surrogate_net.network.network import Network
from surrogate_net.simplifier.problem import Problem
from surrogate_net.symbolic.expr import Expr


@dataclass(frozen=True, eq=False)
class OutputMap:
    """Each output is scale · activation(z) + offset. `z` holds the values to fit, on the fitting rows."""

    activation: Activation
    scale: Array
    offset: Array
    z: Array

    def __str__(self) -> str:
        return "" if self.activation.name == "identity" else f", inside {self.activation}"

    def formula(self, z: Expr, output: int) -> Expr:
        return self.offset[output] + self.scale[output] * self.activation.formula(z)

    @cached_property
    def centre(self) -> Array:
        return self.z.mean(axis=0)

    @cached_property
    def spread(self) -> Array:
        return self.z.std(axis=0) + 1e-9 * np.abs(self.centre) + 1e-30

    @property
    def influence(self) -> Array:
        """How much an error in z counts on each row, with a floor so that a flat stretch is not left free."""
        square = (self.scale * self.activation.slope(self.z)) ** 2
        return square + 0.01 * square.mean(axis=0) + 1e-30


def output_maps(problem: Problem) -> list[OutputMap]:
    """The identity, and then the network's own last activation if it has one."""
    ones = np.ones(problem.network.outputs)
    found = [OutputMap(Activation("identity"), ones, 0 * ones, problem.y)]
    if not isinstance(problem.network, Network):
        return found
    layers = problem.network.layers
    weights, bias, activation = layers[-1]
    last, scale, offset = -1, ones, 0 * ones
    rescales = weights.shape == (len(ones),) * 2 and np.array_equal(weights, np.diag(np.diag(weights)))
    if activation.name == "identity" and len(layers) > 1 and rescales and np.diag(weights).all():
        last, scale, offset = -2, np.diag(weights), bias
    if layers[last].activation.name != "identity":
        found.append(
            OutputMap(layers[last].activation, scale, offset, problem.network.forward(problem.x.T)[1][last].z.T)
        )
    return found
