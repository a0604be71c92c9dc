"""Levenberg–Marquardt polishing of a candidate's numbers against the exact network."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy.linalg

from surrogate_net.arrays import Array
from surrogate_net.network.network import Network
from surrogate_net.simplifier.problem import Problem
from surrogate_net.symbolic.evaluate import differentiate, evaluate
from surrogate_net.symbolic.expr import as_expr, substitute, variable, walk
from surrogate_net.symbolic.formula import Formula

MAX_PARAMETERS = 700  # the work of a step grows with the square of this
_PATIENCE, _LEAST_GAIN = 10, 0.02  # stop when this many steps lower the squared error by less than this share


def _minimise(
    problem: Problem,
    start: Array,
    predict: Callable[[Array], Array],
    jacobian: Callable[[Array, int], Array],
    steps: int,
) -> Array:
    """`predict(p)` gives the outputs on the fitting rows; `jacobian(p, output)` is shaped (parameters, rows)."""
    weights = np.sqrt(problem.weights)[:, None] / problem.scale

    def residuals(parameters: Array) -> tuple[Array, float]:
        residual = (predict(parameters) - problem.y) * weights
        return residual, float(np.nan_to_num(np.sum(residual**2), nan=np.inf))

    with np.errstate(all="ignore"):
        parameters, damping, curvature = start, 1e-2, np.zeros(len(start))
        residual, loss = residuals(parameters)
        history = [loss]
        for _ in range(steps):
            normal, gradient = np.zeros((len(start), len(start))), np.zeros(len(start))
            for output in range(problem.network.outputs):
                rows = jacobian(parameters, output)
                rows *= weights[:, output].astype(rows.dtype)
                normal += rows @ rows.T
                gradient += rows @ residual[:, output].astype(rows.dtype)
            # Damping by the largest curvature so far keeps a parameter that has gone idle from leaping away.
            curvature = np.maximum(curvature, np.diag(normal))
            while damping < 1e6:
                try:
                    factor = scipy.linalg.cho_factor(normal + damping * np.diag(curvature + 1e-30))
                    trial = parameters - scipy.linalg.cho_solve(factor, gradient)
                except ValueError:  # not positive definite, or not finite
                    trial = parameters
                trial_residual, trial_loss = residuals(trial)
                if trial_loss < loss:
                    parameters, residual, loss, damping = trial, trial_residual, trial_loss, damping / 3
                    break
                damping *= 4
            history.append(loss)
            if damping >= 1e6 or (len(history) > _PATIENCE and loss > (1 - _LEAST_GAIN) * history[-_PATIENCE - 1]):
                break
    return parameters


def polish_formula(formula: Formula, problem: Problem, steps: int = 60) -> Formula:
    """Adjust every number in the formula, but for the limits in min and max, which keep it finite."""
    nodes = walk(formula.expressions)
    limits = {arg for node in nodes if node.op in ("min", "max") for arg in node.args}
    numbers = [node for node in nodes if node.is_constant and node not in limits]
    if not 0 < len(numbers) <= MAX_PARAMETERS:
        return formula
    # The numbers become further inputs, so that the graph is built once.
    slots = [variable(formula.inputs + n) for n in range(len(numbers))]
    expressions = substitute(formula.expressions, dict(zip(numbers, slots, strict=True)))
    columns = list(np.ascontiguousarray(problem.x.T))

    def predict(parameters: Array) -> Array:
        outputs = evaluate(expressions, [*columns, *parameters].__getitem__)
        return np.column_stack([np.broadcast_to(output, len(problem.x)) for output in outputs])

    def jacobian(parameters: Array, output: int) -> Array:
        slopes = differentiate(expressions[output], [*columns, *parameters].__getitem__, slots)
        return np.array([np.broadcast_to(slope, len(problem.x)) for slope in slopes])

    best = _minimise(problem, np.array([number.value for number in numbers]), predict, jacobian, steps)
    fitted = dict(zip(slots, map(as_expr, best), strict=True))
    return Formula(formula.inputs, tuple(substitute(expressions, fitted)))


def polish_network(network: Network, x: Array, problem: Problem, steps: int) -> Network:
    """Adjust every weight of a network whose inputs on the fitting rows are `x`."""
    columns = np.ascontiguousarray(x.T, np.float32)  # ample for a fit to a fraction of a per cent
    rows = np.empty((len(network.parameters), len(x)), np.float32)

    def jacobian(parameters: Array, output: int) -> Array:
        current = network.with_parameters(parameters)
        predicted, caches = current.forward(columns)
        chosen = np.zeros_like(predicted)
        chosen[output] = 1
        start = 0
        for cache, (_, d_z) in zip(caches, current.sensitivities(caches, chosen), strict=True):
            middle = start + cache.weights.size
            np.multiply(d_z[:, None], cache.a, out=rows[start:middle].reshape(*cache.weights.shape, -1))
            start = middle + len(d_z)
            rows[middle:start] = d_z
        return rows

    def predict(parameters: Array) -> Array:
        return network.with_parameters(parameters).forward(columns)[0].T

    return network.with_parameters(_minimise(problem, network.parameters, predict, jacobian, steps))
