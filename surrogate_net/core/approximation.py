"""A cheap approximation of a network, with the guard that says where it holds."""

from dataclasses import dataclass, field, replace

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.builder import GraphBuilder
from surrogate_net.core.graph import Graph
from surrogate_net.core.guard import Guard
from surrogate_net.core.offsets import FAR
from surrogate_net.core.perceptron import ChainOrGraph
from surrogate_net.core.steps import IntegerDense
from surrogate_net.core.table import Table
from surrogate_net.symbolic.expr import ZERO, call
from surrogate_net.symbolic.formula import Formula, input_variables

_LIMIT_COST = 8


def within(limits: Array | None, y: Array) -> Array:
    """For each row of outputs, whether none is past its limits."""
    return np.ones(len(y), bool) if limits is None else ~((y < limits[0]) | (y > limits[1])).any(axis=1)


@dataclass(frozen=True)
class Approximation:
    """`body` replaces the network at the points that `guard` trusts.

    A body with integer layers may have `limits`: rows of the lowest and highest outputs at which it is trusted.
    """

    body: Formula | ChainOrGraph
    guard: Guard
    limits: Array | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if isinstance(self.body, Table):
            object.__setattr__(self, "guard", self.body.narrowed(self.guard))

    def trusts(self, x: Array) -> Array:
        """For each row, whether the guard trusts it and it is in the range of any integer layers and limits."""
        trusted = self.guard.trusts(x)
        if isinstance(self.body, Graph) and self.body.has_integers:
            y, in_range = self.body.answers(x)
            trusted &= in_range & within(self.limits, y)
        return trusted

    @property
    def needs_guard(self) -> bool:
        """False if the guard is a plain box, and the range of the body's integer layers lies within it."""
        guard, bounded = self.guard, np.zeros(len(self.guard.low), bool)
        for step in self.body.steps if isinstance(self.body, Graph) and guard.is_box else ():
            if isinstance(step, IntegerDense) and step.sources.max() < len(bounded):
                low, high = step.limits
                bounded[step.sources] |= (guard.low[step.sources] <= low) & (high <= guard.high[step.sources])
        return not bounded.all()

    @property
    def _limited(self) -> Array:
        """The numbers of the outputs that have limits."""
        return np.flatnonzero([] if self.limits is None else np.isfinite(self.limits[0]))

    @property
    def cost(self) -> float:
        return self.body.cost + (self.guard.cost if self.needs_guard else 0) + _LIMIT_COST * len(self._limited)

    def graph(self, integers: bool) -> Graph:
        """A body that is a network, with the guard's cell as one more output.

        Without `integers`, each integer layer is written as steps in floating point, and the cell shows its range too.
        """
        assert not isinstance(self.body, Formula)
        builder, body, outside = GraphBuilder(self.body.inputs), self.body.graph, []
        numbers = builder.inputs
        cell = builder.include(self.guard.graph, numbers) if self.needs_guard else builder.apply(ZERO, [], [[0.0]])
        for step in body.steps:
            sources = numbers[step.sources]
            if isinstance(step, IntegerDense) and not integers:
                x, gain, zero = input_variables(3)
                held = call("min_or_first", call("max_or_first", 0, gain * x + zero), 2**step.bits - 1)
                flag = call("select", call("less", abs(gain * x + zero - held), 0.5), 0, 1)
                outside += builder.apply(flag, [sources], [step.gain, step.zero]).tolist()
                levels = builder.apply(call("floor", held + 0.5), [sources], [step.gain, step.zero])
                results = builder.dense(levels, step.scale[:, None] * step.integers, step.bias, step.activation)
            else:
                results = builder.add(replace(step, sources=sources))
            numbers = np.append(numbers, results)
        if self.limits is not None:
            y, low, high = input_variables(3)
            flag = call("select", call("less", y, low), 1, call("select", call("less", high, y), 1, 0))
            limited = numbers[body.results[self._limited]]
            outside += builder.apply(flag, [limited], list(self.limits[:, self._limited])).tolist()
        if outside:
            count = builder.dense(outside, np.ones((1, len(outside))))
            cell = builder.elementwise(f"select(count < 0.5, cell, {self.guard.trusted.size})", count=count, cell=cell)
        return builder.graph(np.append(numbers[body.results], cell))

    def shifted(self, offsets: Array) -> Approximation:
        """The same function of x − offsets."""
        return replace(self, body=self.body.shifted(offsets), guard=self.guard.shifted(offsets))


def centred(
    network: ChainOrGraph, approximation: Approximation | None
) -> tuple[list[float], ChainOrGraph, Approximation | None]:
    """The offsets that compiled code subtracts from the inputs first, and the model as a function of x − offsets."""

    def largest_bias(offsets: Array) -> float:
        return float(np.abs(network.shifted(offsets).graph.first_layer[1]).max())

    offsets = network.input_offsets
    # The guard knows the inputs best, unless its offsets would cost the exact network digits outside the guard.
    if approximation and largest_bias(approximation.guard.input_offsets) <= max(FAR, largest_bias(offsets)):
        offsets = approximation.guard.input_offsets
    if offsets.any():
        network, approximation = network.shifted(offsets), approximation and approximation.shifted(offsets)
    return offsets.tolist(), network, approximation
