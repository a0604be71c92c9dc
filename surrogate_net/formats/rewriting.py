"""What the passes over a graph share: rebuilding it step by step, and telling a scaling from other steps."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.builder import GraphBuilder
from surrogate_net.core.graph import Graph
from surrogate_net.core.steps import Elementwise, Step
from surrogate_net.symbolic.evaluate import differentiate
from surrogate_net.symbolic.expr import variable, walk

SCALING = variable(0) * variable(1) + variable(2)
# Given the builder, a step that reads the builder's values, and the step's place: its results, or None to keep it.
Rule = Callable[[GraphBuilder, Step, int], Array | None]


def rebuilt(graph: Graph, rule: Rule) -> Graph:
    builder, numbers = GraphBuilder(graph.inputs), np.arange(graph.starts[-1])
    for place, (old, start) in enumerate(zip(graph.steps, graph.starts, strict=False)):
        step = replace(old, sources=numbers[old.sources])
        results = rule(builder, step, place)
        numbers[start : start + step.width] = builder.add(step) if results is None else results
    return replace(graph, steps=tuple(builder.steps), results=numbers[graph.results]).trimmed()


def use_counts(graph: Graph) -> Array:
    """How many times each value is read, by steps and as an output."""
    read = [graph.results, *(step.sources.ravel() for step in graph.steps)]
    return np.bincount(np.concatenate(read), minlength=graph.starts[-1])


def makers(graph: Graph) -> Array:
    """The place of the step that gives each value, and −1 for an input."""
    return np.repeat(np.arange(-1, len(graph.steps)), np.diff([0, *graph.starts]))


def scaling_of(step: Step) -> tuple[Array, Array] | None:
    """The factor and the offset of each value, if the step is factor · x + offset."""
    if not isinstance(step, Elementwise) or len(step.sources) != 1:
        return None
    varying = {variable(0)}
    for node in walk([step.expression]):
        if any(reads := [arg in varying for arg in node.args]):
            is_product = (node.op == "multiply" and not all(reads)) or (node.op == "divide" and not reads[1])
            if not is_product and node.op not in ("add", "subtract", "negate"):
                return None
            varying.add(node)
    operands = [np.zeros(step.width), *step.constants]
    with np.errstate(all="ignore"):
        (factor,) = differentiate(step.expression, operands.__getitem__, [variable(0)])
        offset = step.apply(np.zeros((1, step.width, 1)))
    return np.broadcast_to(factor, step.width), np.broadcast_to(np.ravel(offset), step.width) + 0.0
