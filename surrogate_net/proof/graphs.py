"""Taylor models of a network's values over many boxes at once."""

from typing import NamedTuple

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.activations import Activation
from surrogate_net.core.graph import Graph
from surrogate_net.core.perceptron import ChainOrGraph
from surrogate_net.core.steps import Dense, Elementwise, IntegerDense
from surrogate_net.proof.operations import enclose
from surrogate_net.proof.taylor import TaylorModel
from surrogate_net.symbolic.formula import Formula


class Enclosure(NamedTuple):
    outputs: TaylorModel
    bending: Array  # for each variable and box, how much of the activations' remainders comes from its range
    falls_back: Array  # for each box, whether all of it is out of an integer layer's range
    seconds: float  # for each box, modelled from the work


def enclosure(model: Formula | ChainOrGraph, x: TaylorModel) -> Enclosure:
    bending, falls_back = np.zeros(x.slopes.shape[1:]), np.zeros(x.centre.shape[1], bool)
    if isinstance(model, Formula):
        outputs = enclose(model.expressions, lambda column: x[column : column + 1], x[:1])
        return Enclosure(
            TaylorModel.stacked(outputs).without_symbols(),
            bending,
            falls_back,
            1e-8 * model.cost * (x.terms.shape[1] + 10),
        )
    graph, values, first_symbol, seconds = model.graph, [x], x.terms.shape[1], 0.0
    for step in graph.steps:
        if isinstance(step, Elementwise):
            operands = [_gathered(graph, values, row) for row in step.sources]
            like = operands[0] if operands else x[np.zeros(step.width, int)]
            operands += [like.constant(row[:, None], x.rounding * np.abs(row[:, None])) for row in step.constants]
            values += enclose([step.expression], operands.__getitem__, like)
            seconds += 1e-8 * step.cost * (like.terms.shape[1] / 2 + 5)
            continue
        inputs = _gathered(graph, values, step.sources)
        if isinstance(step, IntegerDense):
            inputs = inputs.scaled(step.gain[:, None], step.zero[:, None]).widened(0.5)
            middle = (2**step.bits - 1) / 2
            falls_back |= (np.abs(inputs.centre - middle) - inputs.radius > middle).any(axis=0)
        weights, bias, activation = (
            step.layer if isinstance(step, Dense) else (step.scale[:, None] * step.integers, step.bias, step.activation)
        )
        sums = inputs.dense(weights, bias, first_symbol)
        first_symbol = sums.terms.shape[1]
        seconds += (
            step.width * (1e-7 + 6e-9 * activation.cost + 4e-9 * first_symbol)
            + 8e-11 * weights.size * inputs.terms.shape[1]
        )
        values.append(activated(activation, sums))
        if activation.name != "identity":
            shares = np.square(sums.slopes)
            shares *= (np.fmin(values[-1].remainder, 1e30) / (shares.sum(axis=1) + 1e-300))[:, None]
            bending += np.where(shares < np.inf, shares, 0).sum(axis=0)
    return Enclosure(_gathered(graph, values, graph.results).without_symbols(), bending, falls_back, seconds)


def activated(activation: Activation, sums: TaylorModel) -> TaylorModel:
    """The activation is enclosed as a function of its one argument, which is quicker and tighter."""
    if activation.name == "identity":
        return sums
    argument = sums.range_model() if sums.variables else sums
    (model,) = enclose([activation.of_s], lambda _: argument, argument)
    return sums.composed(model) if sums.variables else model


def _gathered(graph: Graph, values: list[TaylorModel], numbers: Array) -> TaylorModel:
    """`values` has a model of the inputs, and then one for each step so far."""
    starts = [0, *graph.starts]
    steps = np.searchsorted(starts, numbers, side="right") - 1
    if np.array_equal(numbers, np.arange(starts[steps[0]], starts[steps[0] + 1])):
        return values[steps[0]]
    runs = np.split(np.arange(len(numbers)), np.flatnonzero(np.diff(steps)) + 1)
    return TaylorModel.stacked([values[steps[run[0]]][numbers[run] - starts[steps[run[0]]]] for run in runs])
