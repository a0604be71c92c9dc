"""A network in which each neuron may draw on the inputs and on every earlier layer, and only kept links cost.

Nodes are numbered: 0 is the constant 1, then come the standardised inputs, the layers and the outputs.
"""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.activations import Activation
from surrogate_net.simplifier.fitting import minimise
from surrogate_net.simplifier.methods.output_map import OutputMap
from surrogate_net.simplifier.problem import Problem
from surrogate_net.symbolic.expr import ONE, total
from surrogate_net.symbolic.formula import Formula, input_variables

_RIDGE = 3e-4  # times the square of the tolerance


@dataclass(frozen=True, eq=False)
class SparseNetwork:
    """Link e adds weights[e] times node sources[e] to the input of node targets[e]."""

    problem: Problem
    starts: tuple[int, ...]  # the first node of each layer, and then the number of nodes
    activations: tuple[Activation, ...]  # of the hidden layers
    output_map: OutputMap
    targets: Array
    sources: Array
    weights: Array

    @classmethod
    def of_matrix(
        cls, problem: Problem, widths: Sequence[int], hidden: Sequence[Activation], output_map: OutputMap, matrix: Array
    ) -> SparseNetwork:
        """The links are the entries of matrix[target, source] that are not NaN."""
        starts = np.cumsum([1 + problem.network.inputs, *widths, problem.network.outputs]).tolist()
        targets, sources = np.nonzero(~np.isnan(matrix))
        return cls(problem, tuple(starts), tuple(hidden), output_map, targets, sources, matrix[targets, sources])

    @property
    def hidden(self) -> dict[int, Activation]:
        """The hidden neurons that are still in use."""
        layers = zip(pairwise(self.starts), self.activations, strict=False)
        used = set(self.sources.tolist())
        return {node: f for (first, last), f in layers for node in range(first, last) if node in used}

    def _layers(self) -> Iterator[tuple[int, int, Activation]]:
        activations = *self.activations, self.output_map.activation
        return ((first, last, f) for (first, last), f in zip(pairwise(self.starts), activations, strict=True))

    def _matrix(self, weights: Array, precision: str) -> Array:
        """The weights by target and source, with the outputs' standardisation undone."""
        matrix = np.zeros((self.starts[-1],) * 2, precision)
        matrix[self.targets, self.sources] = weights
        matrix[self.starts[-2] :] *= self.output_map.spread[:, None]
        matrix[self.starts[-2] :, 0] += self.output_map.centre
        return matrix

    def forward(self, weights: Array) -> tuple[Array, Array, Array]:
        """The matrix of links, and each node's input and value on the fitting rows. float32 is ample here."""
        matrix = self._matrix(weights, "float32")
        sums, values = np.empty((2, self.starts[-1], len(self.problem.x)), np.float32)
        values[0], values[1 : self.starts[0]] = 1, self.problem.standardised
        for first, last, activation in self._layers():
            np.matmul(matrix[first:last, :first], values[:first], out=sums[first:last])
            values[first:last] = activation(sums[first:last])
        return matrix, sums, values

    def _predict(self, weights: Array) -> Array:
        return self.output_map.offset + self.output_map.scale * self.forward(weights)[2][self.starts[-2] :].T

    def _jacobians(self, weights: Array) -> Iterator[Array]:
        """Yield each output's Jacobian by the weights. They share one array, so each overwrites the one before."""
        matrix, sums, values = self.forward(weights)
        layers = [(first, last, f.slope(sums[first:last])) for first, last, f in self._layers()]
        bounds = np.searchsorted(self.targets, np.arange(self.starts[-1] + 1))
        slopes, rows = np.empty_like(sums), np.empty((len(weights), sums.shape[1]), sums.dtype)
        for output in np.eye(self.problem.network.outputs):
            for first, last, slope in reversed(layers):
                if last == self.starts[-1]:
                    incoming = (self.output_map.scale * output)[:, None]
                else:
                    incoming = matrix[last:, first:last].T @ slopes[last:]
                np.multiply(slope, incoming, out=slopes[first:last])
            slopes[self.starts[-2] :] *= self.output_map.spread[:, None]
            for node, (first, last) in enumerate(pairwise(bounds)):
                np.multiply(values[self.sources[first:last]], slopes[node], out=rows[first:last])
            yield rows

    def fitted(self, steps: int, damping: float) -> tuple[SparseNetwork, Array, float]:
        """The network after a Levenberg–Marquardt fit, with the curvature of its squared error and the last damping."""
        ridge = _RIDGE * self.problem.tolerance**2
        fit = minimise(self.problem, self.weights, self._predict, self._jacobians, steps, damping, ridge)
        return replace(self, weights=fit.parameters), fit.curvature, fit.damping

    @cached_property
    def error(self) -> float:
        return self.problem.fit_error(self._predict(self.weights))

    @property
    def cost(self) -> float:
        last = self.output_map.activation.cost * self.problem.network.outputs
        return np.count_nonzero(self.sources) + (sum(f.cost for f in self.hidden.values()) + last)

    def formula(self) -> Formula:
        """The network as a formula of the user's inputs, whose standardisation is folded into the weights."""
        inputs, (scale, offset) = self.problem.network.inputs, self.problem.standardisation
        matrix = self._matrix(self.weights, "float64")
        matrix[:, 0] += matrix[:, 1 : 1 + inputs] @ offset
        matrix[:, 1 : 1 + inputs] *= scale
        values = [ONE, *input_variables(inputs)]
        for first, last, activation in self._layers():
            sums = [total(map(operator.mul, row, values, strict=False)) for row in matrix[first:last, :first].tolist()]
            if last < self.starts[-1]:
                values += map(activation.formula, sums)
        return Formula(inputs, tuple(self.output_map.formula(z, n) for n, z in enumerate(sums)))
