"""Automatic differentiation of a graph, forwards and in reverse. The derivatives are further steps of the graph."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.activations import Activation
from surrogate_net.core.builder import GraphBuilder
from surrogate_net.core.graph import Graph
from surrogate_net.core.steps import Dense, Elementwise
from surrogate_net.symbolic.evaluate import derivative, differentiate
from surrogate_net.symbolic.expr import ONE, ZERO, substitute, total, variable

_FEW_TERMS = 4  # a longer sum is a dense layer


def adjoints(graph: Graph, values: Array, targets: Array) -> Array:
    """For each column of `values`, the derivative of its target by every value. The dense layers must be linear."""
    found = np.zeros_like(values)
    found[targets, np.arange(values.shape[1])] = 1
    for step, start in zip(graph.steps[::-1], graph.starts[-2::-1], strict=True):
        own = found[start : start + step.width]
        if isinstance(step, Dense):
            parts = [(step.sources, step.layer.weights.T @ own)]
        else:
            assert isinstance(step, Elementwise)
            operands = [*values[step.sources], *step.constants[:, :, None]]
            slopes = differentiate(step.expression, operands.__getitem__, list(map(variable, range(len(step.sources)))))
            parts = [(row, np.where(own == 0, 0, own * slope)) for row, slope in zip(step.sources, slopes, strict=True)]
        for sources, part in parts:
            for source, row in zip(sources, part, strict=True):
                found[source] += row
    return found


class Differentiation:
    """`builder` holds the graph with each activation as a step of its own, so that every dense layer is linear."""

    def __init__(self, graph: Graph) -> None:
        self.builder = builder = GraphBuilder(graph.inputs)
        self._zero, self._one = (int(builder.apply(number, [], [0.0])) for number in (ZERO, ONE))
        numbers = builder.inputs
        for step in graph.steps:
            if isinstance(step, Dense):
                linear = builder.add(
                    Dense(numbers[step.sources], step.layer._replace(activation=Activation("identity")))
                )
                results = builder.apply(step.layer.activation.formula(variable(0)), [linear])
            else:
                results = builder.add(replace(step, sources=numbers[step.sources]))
            numbers = np.append(numbers, results)
        self.outputs = numbers[graph.results]
        self._partials: dict[tuple[Elementwise, int], Array] = {}
        self._tangents: dict[int, dict[int, int]] = {}

    def _steps_behind(self, tensor: Array) -> list[tuple[Dense | Elementwise, Array]]:
        """The steps that the tensor depends on, in order, with their results."""
        needed, found, end = set(tensor.ravel().tolist()), [], self.builder.count
        for step in reversed(self.builder.steps):
            results, end = np.arange(end - step.width, end), end - step.width
            if isinstance(step, Dense | Elementwise) and needed.intersection(results.tolist()):
                needed.update(step.sources.ravel().tolist())
                found.append((step, results))
        return found[::-1]

    def _partial(self, step: Elementwise, results: Array, operand: int) -> Array:
        """The derivative of each result by this operand. It uses the result, as 1 − y² does for tanh."""
        if (step, operand) not in self._partials:
            count = len(step.sources) + len(step.constants)
            changes = {variable(n): variable(n + 1) for n in range(count)} | {step.expression: variable(0)}
            (expression,) = substitute([derivative(step.expression, variable(operand))], changes)
            if expression in (ZERO, ONE):
                self._partials[step, operand] = np.full(step.width, self._one if expression is ONE else self._zero)
            else:
                self._partials[step, operand] = self.builder.apply(
                    expression, [results, *step.sources], list(step.constants)
                )
        return self._partials[step, operand]

    def _sum_of_products(self, pairs: Array) -> Array:
        """Σ pairs[k, 0] · pairs[k, 1]. Products with a known zero are left out: 0 · ∞ would be NaN."""
        kinds = np.select([(pairs == self._zero).any(axis=1, keepdims=True), pairs == self._one], [0, 1], 2)
        found, (patterns, which) = np.zeros(pairs.shape[2], np.intp), np.unique(kinds, axis=2, return_inverse=True)
        for n in range(patterns.shape[2]):
            factors = [(ZERO, ONE, variable(place))[kind] for place, kind in enumerate(patterns[..., n].ravel())]
            expression, chosen = total(a * b for a, b in zip(factors[::2], factors[1::2], strict=True)), which == n
            if expression in (ZERO, ONE):
                found[chosen] = self._one if expression is ONE else self._zero
            else:
                found[chosen] = self.builder.apply(expression, list(pairs.reshape(len(factors), -1)[:, chosen]))
        return found

    def _product(self, weights: Array, tensor: Array) -> Array:
        if not (used := tensor != self._zero).any():
            return np.full(len(weights), self._zero)
        return self.builder.dense(tensor[used], weights[:, used])

    def slopes(self, tensor: Array, by: int) -> Array:
        """The derivative of each value of the tensor by one input, in forward mode."""
        known = self._tangents.setdefault(by, dict.fromkeys(self.builder.inputs.tolist(), self._zero) | {by: self._one})
        tangents = np.vectorize(known.__getitem__, [np.intp])
        for step, results in self._steps_behind(tensor):
            if results[0] in known:
                continue
            if isinstance(step, Dense):
                found = self._product(step.layer.weights, tangents(step.sources))
            else:
                rows = [(n, row) for n, row in enumerate(tangents(step.sources)) if np.any(row != self._zero)]
                pairs = np.array([(self._partial(step, results, n), row) for n, row in rows])
                found = self._sum_of_products(pairs) if rows else np.full(step.width, self._zero)
            known.update(zip(results.tolist(), found.tolist(), strict=True))
        return tangents(tensor)

    def gradient(self, value: int) -> Array:
        """The derivative of one value by each input, in reverse mode."""
        terms: dict[int, list[int]] = defaultdict(list, {value: [self._one]})
        for step, results in reversed(self._steps_behind(np.array(value))):
            adjoints = self._summed([terms[n] for n in results.tolist()])
            if isinstance(step, Dense):
                found = [self._product(step.layer.weights.T, adjoints)]
            else:
                partials = [self._partial(step, results, n) for n in range(len(step.sources))]
                found = [self._sum_of_products(np.array([(partial, adjoints)])) for partial in partials]
            for source, term in zip(step.sources.ravel().tolist(), np.ravel(found).tolist(), strict=True):
                if term != self._zero:
                    terms[source].append(term)
        return self._summed([terms[n] for n in self.builder.inputs.tolist()])

    def _summed(self, terms: list[list[int]]) -> Array:
        longest = max(1, *map(len, terms))
        if longest > _FEW_TERMS:
            return self.builder.dense(
                np.concatenate(terms).astype(np.intp), np.repeat(np.eye(len(terms)), list(map(len, terms)), 1)
            )
        padded = np.array([own + [self._zero] * (longest - len(own)) for own in terms]).T
        return self._sum_of_products(np.stack([padded, np.full_like(padded, self._one)], axis=1))
