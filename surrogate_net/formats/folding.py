"""A graph as a reader builds it, with a step for each operator, becomes a network that is quick to run.

`Stack` does the arithmetic on weights. The passes here find the places in a graph where it applies.
"""

from dataclasses import replace

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.builder import GraphBuilder
from surrogate_net.core.graph import Graph, ranges_before
from surrogate_net.core.model import MAX_WEIGHTS, Layer, frozen
from surrogate_net.core.perceptron import SCALED_RANGE
from surrogate_net.core.steps import Dense, Elementwise, Step
from surrogate_net.formats.curves import activation_of, with_named_activations
from surrogate_net.formats.fusing import fused, with_siblings_merged, without_repeats
from surrogate_net.formats.rewriting import makers, rebuilt, scaling_of, use_counts
from surrogate_net.formats.stack import IDENTITY, Stack
from surrogate_net.network.network import AnyNetwork, GraphNetwork, Network
from surrogate_net.symbolic.expr import call, variable

# A chain needs a diagonal layer for a scaling or an activation that has no layer to join. With these activations it
# always gets one, since stored surrogates are tied to the hash of that form. With others it must cost little.
_ALWAYS_CHAINED = {"identity", "sigmoid", "tanh", "relu", "leaky_relu", "elu", "softplus", "silu", "gelu", "gelu_tanh"}
_ALWAYS_CHAINED |= {"clip"}
_CHAIN_ALLOWANCE = 1.03
_WORTH_SPLITTING = 16  # neurons, which leave their layer to take an activation that the others do not have
_X, _LIMIT = variable(0), variable(1)


def network_of_graph(graph: Graph) -> AnyNetwork:
    """The same function in few steps, with the same names. It is a chain of layers if it can be."""
    graph = with_named_activations(without_repeats(graph.trimmed()))
    chain = _chain(graph)
    if chain and all(layer.activation.name in _ALWAYS_CHAINED for layer in chain.layers):
        return chain
    graph = replace(graph, input_ranges=_input_ranges(graph))
    for fuse in (False, True):  # scalings go first, or they would be fused into the steps beside them
        before = None
        while before != (before := (len(graph.steps), graph.starts[-1])):
            graph = _folded_into_makers(_folded_into_readers(graph))
            graph = with_siblings_merged(without_repeats(fused(graph)) if fuse else graph)
    chain = _chain(graph)
    if chain and chain.cost <= _CHAIN_ALLOWANCE * graph.cost:
        return chain
    steps = (
        Dense(step.sources, Layer.checked(*step.layer, None)) if isinstance(step, Dense) else step
        for step in graph.steps
    )
    return GraphNetwork.of(replace(graph, steps=tuple(steps), results=frozen(graph.results, np.intp)))


def _chain(graph: Graph) -> Network | None:
    """None unless each step reads just the one before, and is a layer, a scaling, limits or an activation."""
    stack, start = Stack(graph.inputs), 0
    for step in (*graph.steps, None):
        read = graph.results if step is None else step.sources
        if read.size == 0 or read.size != read.shape[-1] or read.min() < start:
            return None
        order, start, is_linear = read.ravel() - start, start + stack.width, _ends_linear(stack)
        if not np.array_equal(order, np.arange(stack.width)):
            if not (isinstance(step, Dense) or is_linear) or stack.width**2 > MAX_WEIGHTS:
                return None
            stack = stack.reorder(order)
        if not isinstance(step, Dense | None) and not is_linear and stack.width**2 > MAX_WEIGHTS:
            return None
        if isinstance(step, Dense):
            stack = stack.dense(*step.layer[:2]).activate(step.layer.activation)
        elif isinstance(step, Elementwise) and (scaling := scaling_of(step)):
            stack = stack.scale(*scaling)
        elif isinstance(step, Elementwise) and not len(step.constants):
            stack = stack.activate(activation_of(step.expression))
        elif isinstance(step, Elementwise) and (sign := _limit_sign(step)):
            stack = stack.scale(sign).at_least(sign * step.constants[0]).scale(sign)
        elif step is not None:
            return None
    network = stack.network().with_names(graph.input_names, graph.output_names)
    return network if graph.input_ranges is None else replace(network, input_ranges=graph.input_ranges)


def _ends_linear(stack: Stack) -> bool:
    return bool(stack.layers) and stack.layers[-1].activation == IDENTITY


def _limit_sign(step: Elementwise) -> float:
    """1 if the step gives each value a lower limit, −1 if an upper one, and else 0."""
    for name, sign in (("max", 1.0), ("min", -1.0)):
        is_limit = step.expression in (call(name, _X, _LIMIT), call(name, _LIMIT, _X))
        if is_limit and np.abs(step.constants).max() < 1e30:  # a limit that stands for none would swamp the value
            return sign
    return 0.0


def _scalings(graph: Graph) -> tuple[Array, Array, Array]:
    """Each value as factor · origin + offset, where the origin is the nearest value that no scaling gives."""
    origin, factor, offset = np.arange(graph.starts[-1]), np.ones(graph.starts[-1]), np.zeros(graph.starts[-1])
    for step, start in zip(graph.steps, graph.starts, strict=False):
        results = slice(start, start + step.width)
        if scaling := scaling_of(step):
            read = step.sources[0]
            scaled = Stack(step.width, factor=factor[read], offset=offset[read]).scale(*scaling)
            origin[results], factor[results], offset[results] = origin[read], scaled.factor, scaled.offset
        elif isinstance(step, Elementwise) and not len(step.sources):
            origin[results], factor[results], offset[results] = -1, 0, np.ravel(step.apply(np.zeros((0, 1, 1))))
    return origin, factor, offset


def _input_ranges(graph: Graph) -> Array | None:
    """Where the inputs are taken to have lain in training, if layers read them all through a scaling."""
    origin, factor, offset = _scalings(graph)
    read = np.concatenate([[0], *(step.sources for step in graph.steps if isinstance(step, Dense))])[1:]
    inputs, first = np.unique(origin[read], return_index=True)
    read = read[first[(inputs >= 0) & (inputs < graph.inputs)]]
    if graph.input_ranges is not None or len(read) < graph.inputs or np.all(np.abs(factor[read]) == 1):
        return graph.input_ranges
    return ranges_before(factor[read], offset[read], SCALED_RANGE, graph.inputs)


def _folded_into_readers(graph: Graph) -> Graph:
    """Each layer takes in the scalings and the constants that it reads. One without weights becomes constants."""
    origin, factor, offset = _scalings(graph)
    steps = list(graph.steps)
    for place, step in enumerate(steps):
        if not isinstance(step, Dense):
            continue
        read, (weights, bias, activation) = step.sources, step.layer
        if np.any(origin[read] != read):
            weights, bias, _ = Stack(len(read)).scale(factor[read], offset[read]).dense(weights, bias).layers[0]
            varies = origin[read] >= 0
            steps[place] = Dense(origin[read][varies], Layer(weights[:, varies], bias, activation))
        if not weights.any():
            steps[place] = Elementwise(np.zeros((0, step.width), np.intp), _X, frozen([activation(bias)]))
    return replace(graph, steps=tuple(steps)).trimmed()


def _folded_into_makers(graph: Graph) -> Graph:
    """Each layer takes in a scaling, an activation or a layer that is the only reader of its results."""
    uses, maker = use_counts(graph), makers(graph)
    layers: dict[int, Dense] = {}  # what the results of each step so far are, if they are those of one layer

    def rule(builder: GraphBuilder, step: Step, place: int) -> Array:
        read, folded = graph.steps[place].sources.ravel(), []
        for source in np.unique(maker[read]) if isinstance(step, Dense) or len(step.sources) == 1 else ():
            mask = maker[read] == source
            if source in layers and np.all(uses[read[mask]] == 1):
                first = layers[source].only(read[mask] - graph.starts[source])
                if layer := _followed_by(first, step, mask, first.width == layers[source].width):
                    folded.append((mask, layer))
        if len(folded) == 1 and folded[0][0].all():
            step = folded.pop()[1]
        if isinstance(step, Dense):
            layers[place] = step
        results, left = np.zeros(step.width, np.intp), np.ones(step.width, bool)
        for mask, layer in folded:
            results[mask], left[mask] = builder.add(layer), False
        if left.any():
            results[left] = builder.add(step.only(left) if folded else step)
        return results

    return rebuilt(graph, rule)


def _followed_by(first: Dense, step: Step, mask: Array, is_whole: bool) -> Dense | None:
    """One layer for `first` and then the step, which reads its results where the mask says. None if there is none."""
    stack = Stack(first.width, (first.layer,))
    if isinstance(step, Dense) and mask.all():
        stack = stack.dense(*step.layer[:2]).activate(step.layer.activation)
    elif isinstance(step, Elementwise) and _ends_linear(stack) and (scaling := scaling_of(step)):
        stack = stack.scale(scaling[0][mask], scaling[1][mask]).settled()
    elif isinstance(step, Elementwise) and not len(step.constants) and (is_whole or first.width >= _WORTH_SPLITTING):
        if not _ends_linear(stack):
            return None
        stack = stack.activate(activation_of(step.expression))
    else:
        return None
    return Dense(first.sources, stack.layers[0]) if len(stack.layers) == 1 else None
