"""The errors of a student's outputs, after the network's own last transforms, and the slopes of its loss."""

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.differentiation import Differentiation
from surrogate_net.core.graph import Graph
from surrogate_net.core.steps import Dense, Elementwise
from surrogate_net.simplifier.distillation import kernels
from surrogate_net.simplifier.distillation.kernels import BATCH
from surrogate_net.simplifier.problem import Problem


class Loss:
    """`tail` takes the student's outputs, and then some values of the inputs. Errors are in tolerances."""

    def __init__(self, problem: Problem, tail: Graph) -> None:
        linear, measure = Differentiation(tail), problem.measure
        self._tail = tail = linear.builder.graph(linear.outputs)
        units = problem.tolerance * np.array([problem.least_units, (measure.floors > 0) / measure.weights])
        self._units = np.maximum(units, np.array([[1e-37], [0]])).astype(np.float32)
        self._table, self._slopes = np.zeros((2, tail.starts[-1], BATCH), np.float32)
        self.errors, self.worst = np.zeros((tail.outputs, BATCH), np.float32), np.zeros(BATCH, np.float32)
        self._compiled = {
            step: (
                kernels.elementwise(step.expression, len(step.sources), len(step.constants)),
                (step.sources.flatten(), step.constants.astype(np.float32).ravel()),
                np.zeros((*step.sources.shape, BATCH), np.float32),
            )
            for step in tail.steps
            if isinstance(step, Elementwise)
        }

    def compare(self, outputs: Array, others: Array, exact: Array) -> None:
        """Fill `errors`, and `worst` with each example's largest."""
        table, tail = self._table, self._tail
        table[: len(outputs)], table[len(outputs) : tail.inputs] = outputs, others
        for step, start in zip(tail.steps, tail.starts, strict=False):
            if isinstance(step, Elementwise):
                function, arrays, slopes = self._compiled[step]
                function(table.ravel(), *arrays, start, step.width, slopes.ravel())
            else:
                table[start : start + step.width] = step.apply(table[step.sources])
        kernels.compare(table, tail.results, exact, self._units, self.errors, self.worst)

    def slopes(self, exact: Array, weights: tuple[Array, Array, Array]) -> Array:
        """By each of the tail's inputs, for the last batch. `kernels.add_loss_slopes` defines the loss."""
        table, tail = self._slopes, self._tail
        table[:] = 0
        kernels.add_loss_slopes(table, tail.results, exact, self._units, self.errors, weights)
        for step, start in zip(tail.steps[::-1], tail.starts[-2::-1], strict=True):
            if isinstance(step, Elementwise):
                kernels.pull_back(table, step.sources, start, self._compiled[step][2])
            elif isinstance(step, Dense):
                np.add.at(table, step.sources, step.layer.weights.T @ table[start : start + step.width])
        return table
