"""Building a graph. A tensor is an array of value numbers, so NumPy slices, joins, reshapes and broadcasts it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from surrogate_net.arrays import Array, require_finite
from surrogate_net.core.activations import Activation
from surrogate_net.core.graph import Graph
from surrogate_net.core.model import Layer, checked_names, frozen, require_few_weights
from surrogate_net.core.steps import Dense, Elementwise, Step
from surrogate_net.errors import InputError
from surrogate_net.symbolic.expr import Expr, as_expr, substitute, variable, variables, walk
from surrogate_net.symbolic.parse import parse_lines

MAX_STEPS = 5000


class GraphBuilder:
    """Each method adds a step and returns the tensor of its results. A residual block reads:

    builder = GraphBuilder(3)
    hidden = builder.dense(builder.inputs, w1, b1, "tanh")
    graph = builder.graph(builder.elementwise("a + b", a=builder.inputs, b=builder.dense(hidden, w2, b2)))
    """

    def __init__(self, inputs: int) -> None:
        self.inputs, self.steps = np.arange(inputs), list[Step]()
        self.count, self._size = inputs, 0

    def add(self, step: Step) -> Array:
        self._require_known(step.sources)
        self._size += step.width * (1 if isinstance(step, Elementwise) else len(step.sources))
        require_few_weights(self._size)
        if len(self.steps) == MAX_STEPS:
            raise InputError(f"the network has more than {MAX_STEPS:,} layers and element-wise steps, the limit")
        self.steps.append(replace(step, sources=frozen(step.sources, np.intp)))
        self.count += step.width
        return np.arange(self.count - step.width, self.count)

    def _require_known(self, tensor: Array) -> None:
        if tensor.dtype.kind not in "iu" or np.any((tensor < 0) | (tensor >= self.count)):
            raise InputError(f"a step may read only the {self.count} values before it, by their numbers")

    def dense(
        self, tensor: ArrayLike, weights: ArrayLike, bias: ArrayLike = 0.0, activation: str | Activation = "identity"
    ) -> Array:
        """`weights` is shaped (out, in)."""
        sources = np.ravel(tensor)
        biases = np.full(np.shape(weights)[:1], bias) if np.ndim(bias) == 0 else bias
        return self.add(Dense(sources, Layer.checked(weights, biases, activation, len(sources))))

    def elementwise(self, formula: str, **operands: ArrayLike) -> Array:
        """A formula in the operands' names. NumPy's integers are tensors, and all other numbers are constants."""
        arrays = {
            name: np.asarray(operand, None if isinstance(operand, np.ndarray | np.generic) else float)
            for name, operand in operands.items()
        }
        tensors = [name for name in arrays if arrays[name].dtype.kind != "f"]
        order = tensors + [name for name in arrays if name not in tensors]
        expression = parse_lines(formula.split(";"), {name: variable(n) for n, name in enumerate(order)})
        ordered = [arrays[name] for name in order]
        return self.apply(expression, ordered[: len(tensors)], ordered[len(tensors) :])

    def apply(self, expression: Expr, tensors: Sequence[ArrayLike], constants: Sequence[ArrayLike] = ()) -> Array:
        """The expression's variables 0, 1, … are the tensors and then the constants, which are broadcast together."""
        arrays = np.broadcast_arrays(*map(np.asarray, (*tensors, *constants)))
        shape, used = arrays[0].shape, sorted(variables([expression]))
        numbers = {n: arrays[n].ravel().astype(np.float64) for n in used if n >= len(tensors)}
        for values in numbers.values():
            require_finite(values, "a formula's constants")
        read = [n for n in used if n < len(tensors)]
        varying = [n for n, values in numbers.items() if np.any(values != values[0])]
        changes = {variable(n): as_expr(values[0]) for n, values in numbers.items()}
        changes |= {variable(n): variable(place) for place, n in enumerate(read + varying)}
        (expression,) = substitute([expression], changes)
        sources = np.array([arrays[n] for n in read] or np.zeros(0, np.intp)).reshape(-1, arrays[0].size)
        if read and expression.op == "variable" and expression.value < len(read):
            return sources[expression.value].reshape(shape)
        columns = frozen([numbers[n] for n in varying]).reshape(-1, arrays[0].size)
        return self.add(Elementwise(sources, expression, columns)).reshape(shape)

    def formulas(self, tensor: ArrayLike, expressions: Sequence[Expr]) -> Array:
        """Expressions whose variable n is tensor[n]. Those that differ only in variables and numbers share a step."""
        given, alike = np.ravel(tensor), defaultdict(list)
        for place, expression in enumerate(expressions):
            read = [variable(key) for key in variables([expression])]
            numbers = [node for node in walk([expression]) if node.is_constant]
            (pattern,) = substitute([expression], {leaf: variable(n) for n, leaf in enumerate(read + numbers)})
            alike[pattern, len(read)].append((place, [given[x.value] for x in read], [c.value for c in numbers]))
        results = np.zeros(len(expressions), np.intp)
        for (pattern, _), members in alike.items():
            places, sources, constants = (np.array(part) for part in zip(*members, strict=True))
            results[places] = self.apply(pattern, list(sources.T), list(constants.T))
        return results

    def include(self, graph: Graph, tensor: ArrayLike) -> Array:
        """The outputs of another graph, with this tensor as its inputs."""
        numbers = np.ravel(tensor)
        if len(numbers) != graph.inputs:
            raise InputError(f"a network of {graph.inputs} inputs does not fit the {len(numbers)} values coming in")
        for step in graph.steps:
            numbers = np.append(numbers, self.add(replace(step, sources=numbers[step.sources])))
        return numbers[graph.results]

    def graph(self, outputs: ArrayLike, input_names: Sequence[str] = (), output_names: Sequence[str] = ()) -> Graph:
        """The graph with this tensor, flattened, as its outputs."""
        results = np.ravel(outputs)
        if not len(results) or not len(self.inputs):
            raise InputError("a network needs at least one input and one output")
        self._require_known(results)
        names = (
            checked_names(input_names, len(self.inputs), "input"),
            checked_names(output_names, len(results), "output"),
        )
        return Graph(tuple(self.steps), results, *names).trimmed()
