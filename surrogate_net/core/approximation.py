"""A cheap approximation of a network, with the guard that says where it holds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.guard import Guard
from surrogate_net.core.offsets import FAR
from surrogate_net.core.perceptron import Perceptron
from surrogate_net.core.table import Table
from surrogate_net.symbolic.formula import Formula


@dataclass(frozen=True)
class Approximation:
    """`body` replaces the network at the points that `guard` trusts."""

    body: Formula | Perceptron
    guard: Guard

    def shifted(self, offsets: Array) -> Approximation:
        """The same function of x − offsets."""
        guard = self.guard.shifted(offsets)
        if isinstance(self.body, Table):
            return Approximation(Table.of(guard.low, guard.high, self.body.nodes), guard)
        return Approximation(self.body.shifted(offsets), guard)


def centred(
    network: Perceptron, approximation: Approximation | None
) -> tuple[list[float], Perceptron, Approximation | None]:
    """The offsets that compiled code subtracts from the inputs first, and the model as a function of x − offsets."""

    def largest_bias(offsets: Array) -> float:
        return float(np.abs(network.shifted(offsets).layers[0].bias).max())

    offsets = network.input_offsets
    # The guard knows the inputs best, unless its offsets would cost the exact network digits outside the guard.
    if approximation and largest_bias(approximation.guard.input_offsets) <= max(FAR, largest_bias(offsets)):
        offsets = approximation.guard.input_offsets
    if offsets.any():
        network, approximation = network.shifted(offsets), approximation and approximation.shifted(offsets)
    return offsets.tolist(), network, approximation
