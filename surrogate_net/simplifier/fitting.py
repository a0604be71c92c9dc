"""Levenberg–Marquardt fits of a candidate's numbers to the exact network."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import scipy.linalg

from surrogate_net.arrays import Array
from surrogate_net.network.network import Network
from surrogate_net.simplifier.budget import PRODUCT_SECONDS
from surrogate_net.simplifier.problem import Problem
from surrogate_net.symbolic.evaluate import differentiate, evaluate
from surrogate_net.symbolic.expr import as_expr, substitute, variable, walk
from surrogate_net.symbolic.formula import Formula

MAX_PARAMETERS = 800  # the work of a step grows with the square of this
_PATIENCE, _LEAST_GAIN = 10, 0.02  # stop when this many steps lower the squared error by less than this share


class Fit(NamedTuple):
    parameters: Array
    curvature: Array  # the squared error rises by dᵀ · curvature · d when the parameters move by d
    damping: float


def step_seconds(problem: Problem, parameters: int) -> float:
    """The modelled time of one step of `minimise`."""
    return 5e-4 + problem.y.size * parameters * (1e-9 + PRODUCT_SECONDS * parameters / 2)


def minimise(
    problem: Problem,
    start: Array,
    predict: Callable[[Array], Array],
    jacobians: Callable[[Array], Iterable[Array]],
    steps: int,
    damping: float = 1e-2,
    ridge: float = 0.0,
) -> Fit:
    """`predict(p)` gives the outputs on the fitting rows, and `jacobians(p)` a (parameters, rows) for each.

    A `ridge` says that the parameters are all of order 1, and penalises their squares.
    """
    weights, diagonal = np.sqrt(problem.weights)[:, None] / problem.units(problem.y), np.diag_indices(len(start))

    def residuals(parameters: Array) -> tuple[Array, float]:
        residual = (predict(parameters) - problem.y) * weights
        return residual, float(np.nan_to_num(np.sum(residual**2) + ridge * parameters @ parameters, nan=np.inf))

    with np.errstate(all="ignore"):
        parameters, stiffness = start, np.full(len(start), 1.0 if ridge else 1e-30)
        residual, loss = residuals(parameters)
        history = [loss]
        for _ in range(steps):
            problem.budget.spend(step_seconds(problem, len(start)))
            normal, gradient = ridge * np.eye(len(start)), ridge * parameters
            for output, rows in enumerate(jacobians(parameters)):
                rows *= weights[:, output].astype(rows.dtype)
                normal += rows @ rows.T
                gradient += rows @ residual[:, output].astype(rows.dtype)
            if not ridge:  # damping by the largest curvature so far keeps an idle parameter from leaping away
                stiffness = np.maximum(stiffness, normal[diagonal])
            while damping < 1e6:
                damped = normal.copy()
                damped[diagonal] += damping * stiffness
                try:
                    trial = parameters - scipy.linalg.cho_solve(scipy.linalg.cho_factor(damped), gradient)
                except ValueError:  # not positive definite, or not finite
                    trial = parameters
                trial_residual, trial_loss = residuals(trial)
                if trial_loss < loss:
                    parameters, residual, loss, damping = trial, trial_residual, trial_loss, max(damping / 3, 1e-12)
                    break
                damping *= 4
            history.append(loss)
            if damping >= 1e6 or (len(history) > _PATIENCE and loss > (1 - _LEAST_GAIN) * history[-_PATIENCE - 1]):
                break
    return Fit(parameters, normal, damping)


def polish_formula(formula: Formula, problem: Problem, steps: int = 60) -> Formula:
    """Adjust every number in the formula, but for the limits in min and max, which keep it finite."""
    nodes = walk(formula.expressions)
    limits = {arg for node in nodes if node.op in ("min", "max") for arg in node.args}
    numbers = [node for node in nodes if node.is_constant and node not in limits]
    if not 0 < len(numbers) <= MAX_PARAMETERS or steps * step_seconds(problem, len(numbers)) > problem.budget.left:
        return formula
    # The numbers become further inputs, so that the graph is built once.
    slots = [variable(formula.inputs + n) for n in range(len(numbers))]
    expressions = substitute(formula.expressions, dict(zip(numbers, slots, strict=True)))
    columns = list(np.ascontiguousarray(problem.x.T))

    def predict(parameters: Array) -> Array:
        outputs = evaluate(expressions, [*columns, *parameters].__getitem__)
        return np.column_stack([np.broadcast_to(output, len(problem.x)) for output in outputs])

    def jacobians(parameters: Array) -> Iterable[Array]:
        for expression in expressions:
            slopes = differentiate(expression, [*columns, *parameters].__getitem__, slots)
            yield np.array([np.broadcast_to(slope, len(problem.x)) for slope in slopes])

    best = minimise(problem, np.array([number.value for number in numbers]), predict, jacobians, steps).parameters
    fitted = dict(zip(slots, map(as_expr, best), strict=True))
    return Formula(formula.inputs, tuple(substitute(expressions, fitted)))


def polish_network(network: Network, problem: Problem, steps: int) -> Network:
    """Adjust every weight and bias."""
    start, x = network.parameters, np.ascontiguousarray(problem.x.T)
    if len(start) > MAX_PARAMETERS or steps * step_seconds(problem, len(start)) > problem.budget.left:
        return network

    def predict(parameters: Array) -> Array:
        return network.with_parameters(parameters).predict(problem.x)

    def jacobians(parameters: Array) -> Iterable[Array]:
        caches = (current := network.with_parameters(parameters)).forward(x)[1]
        for seed in np.eye(network.outputs):
            rows = []
            for cache, (_, d_z) in zip(caches, current.sensitivities(caches, seed[:, None]), strict=True):
                slopes, inputs = d_z.astype(np.float32), cache.a.astype(np.float32)
                rows += [*(slope * inputs for slope in slopes), slopes]
            yield np.vstack(rows)

    return network.with_parameters(minimise(problem, start, predict, jacobians, steps, 1e-4).parameters)
