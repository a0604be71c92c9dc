"""A network split into the transforms of its inputs, its layers, and the transforms of its outputs.

A student replaces the layers alone. The transforms cost little, and logarithms, clamps and products are hard to learn.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.activations import Activation
from surrogate_net.core.builder import GraphBuilder
from surrogate_net.core.graph import Graph
from surrogate_net.core.model import Layer
from surrogate_net.core.steps import Dense, Step
from surrogate_net.symbolic.expr import variable

IDENTITY = Activation("identity")


def _mixes(step: Step) -> bool:
    """Whether it is a trained layer, and no mere scaling or sum."""
    if not isinstance(step, Dense):
        return False
    weights = step.layer.weights
    return bool(np.count_nonzero(weights, axis=1).max() > 1 and np.ptp(weights) > 0) or step.width > len(step.sources)


def _with_linear_ends(graph: Graph) -> tuple[Graph, list[bool]]:
    """The graph with the activations of its last layers as steps of their own; and which steps lead to a layer."""
    leads, needed = [], np.zeros(graph.starts[-1], bool)
    for step, start in zip(graph.steps[::-1], graph.starts[-2::-1], strict=True):
        is_last = not needed[start : start + step.width].any()
        leads.append((_mixes(step) or not is_last, _mixes(step) and is_last))
        needed[step.sources] |= leads[-1][0]
    builder, flags = GraphBuilder(graph.inputs), []
    numbers = builder.inputs
    for step, (leads_on, is_last) in zip(graph.steps, reversed(leads), strict=True):
        flags.append(leads_on)
        if is_last and isinstance(step, Dense):
            sums = builder.add(Dense(numbers[step.sources], step.layer._replace(activation=IDENTITY)))
            results = builder.apply(step.layer.activation.formula(variable(0)), [sums])
            flags += [False] * (len(builder.steps) - len(flags))
        else:
            results = builder.add(replace(step, sources=numbers[step.sources]))
        numbers = np.append(numbers, results)
    return replace(graph, steps=tuple(builder.steps), results=numbers[graph.results]), flags


def _between(graph: Graph, given: Array, wanted: Array) -> Graph:
    """The part of the graph that leads from these values to those."""
    builder, numbers = GraphBuilder(len(given)), np.full(graph.starts[-1], -1)
    numbers[given] = builder.inputs
    for step, start in zip(graph.steps, graph.starts, strict=False):
        results = np.arange(start, start + step.width)
        known = (numbers[step.sources] >= 0).all(axis=0)
        if (kept := (numbers[results] < 0) & known).any():
            step = step if kept.all() else step.only(kept)
            numbers[results[kept]] = builder.add(replace(step, sources=numbers[step.sources]))
    return builder.graph(numbers[wanted])


class Split:
    """`head` gives the `features` values that the layers read, and then any others that `tail` reads.

    `core` takes the features to the `targets` values that a student must give. `tail` takes those, and then all of the
    head's, to the outputs.
    """

    def __init__(self, network: Graph) -> None:
        graph, leads = _with_linear_ends(network)
        is_late = np.zeros(graph.starts[-1], bool)  # whether a value comes after some layer
        by_core, by_tail = is_late.copy(), is_late.copy()
        is_core = is_late.copy()
        by_tail[graph.results] = True
        for step, start, leads_on in zip(graph.steps, graph.starts, leads, strict=False):
            results = slice(start, start + step.width)
            is_late[results] = _mixes(step) or is_late[step.sources].any()
            is_core[results] = is_late[start] and leads_on
            if is_late[start]:
                (by_core if leads_on else by_tail)[step.sources] = True
        features, targets = np.flatnonzero(by_core & ~is_late), np.flatnonzero(by_tail & is_core)
        early = np.append(features, np.flatnonzero(by_tail & ~by_core & ~is_late))
        self.features, self.targets = len(features), len(targets)
        self.head = _between(graph, np.arange(graph.inputs), early)
        self.core = _between(graph, features, targets)
        self.tail = _between(graph, np.append(targets, early), graph.results)

    @staticmethod
    def suits(network: Graph) -> bool:
        return any(_mixes(step) and step.sources.size for step in network.steps)

    @cached_property
    def layers(self) -> list[Layer] | None:
        """The core as a chain, if it has only dense layers, and each reads just the ones of the depth before."""
        core, depths = self.core, np.zeros(self.core.starts[-1], int)
        steps = [step for step in core.steps if isinstance(step, Dense)]
        if len(steps) < len(core.steps):
            return None
        for step, start in zip(steps, core.starts, strict=False):
            if np.ptp(depths[step.sources]):
                return None
            depths[start : start + step.width] = depths[step.sources[0]] + 1
        tensors = [*(np.flatnonzero(depths == depth) for depth in range(depths.max())), core.results]
        if set(core.results) != set(np.flatnonzero(depths == depths.max())):
            return None
        layers = []
        for before, after in pairwise(tensors):
            weights, bias, kinds = np.zeros((len(after), len(before))), np.zeros(len(after)), set()
            for step, start in zip(steps, core.starts, strict=False):
                if start in after:  # heads side by side become one layer
                    rows = np.searchsorted(after, start + np.arange(step.width))
                    np.add.at(weights, np.ix_(rows, np.searchsorted(before, step.sources)), step.layer.weights)
                    bias[rows] = step.layer.bias
                    kinds.add(step.layer.activation)
            if len(kinds) > 1:
                return None
            layers.append(Layer(weights, bias, kinds.pop()))
        return layers

    def joined(self, layers: Sequence[Layer]) -> Graph:
        """The network with these layers as its core."""
        builder = GraphBuilder(self.head.inputs)
        early = builder.include(self.head, builder.inputs)
        tensor = early[: self.features]
        for layer in layers:
            tensor = builder.dense(tensor, *layer)
        return builder.graph(builder.include(self.tail, np.append(tensor, early)))
