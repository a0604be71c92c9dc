"""A sparse polynomial in the inputs, or a ratio of two, for the whole network: no layers and no activations."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement

import numpy as np
import scipy.linalg

from surrogate_net.arrays import Array
from surrogate_net.simplifier.budget import PRODUCT_SECONDS
from surrogate_net.simplifier.fitting import polish_formula
from surrogate_net.simplifier.methods.output_map import OutputMap, output_maps
from surrogate_net.simplifier.pool import CandidatePool
from surrogate_net.symbolic.expr import Expr, Powers, call, nested
from surrogate_net.symbolic.formula import Formula, input_variables

_MAX_DEGREE, _MAX_BASIS, _MAX_TERMS = 10, 1100, 200
_DENOMINATOR_DEGREE, _LEAST_DENOMINATOR = 4, 1 / 64
_MANY_OUTPUTS = 16
_SIZE_STEP = 1.15
_MOST_PRODUCTS = 1.2e7  # of two terms, over all the outputs
_TERM_SECONDS = 6e-5  # to write a term into a formula, and evaluate it on the fitting rows
_WITHIN_REACH = 1.5  # tolerances of error from which polishing may still arrive


def propose(pool: CandidatePool, rational: bool = False) -> None:
    """A ratio P/Q = z is fitted as P − z (Q − 1) = z, which is linear in both, and then polished."""
    problem, method = pool.problem, "rational" if rational else "polynomial"
    scale, offset = problem.standardisation
    inputs = [a * x + b for a, x, b in zip(scale, input_variables(len(scale)), offset, strict=True)]
    most = min(_MAX_BASIS, math.isqrt(int(_MOST_PRODUCTS / problem.network.outputs))) // (1 + rational)
    if len(scale) > most:
        return
    basis = monomials(len(scale), most)
    below = [powers for powers in basis[1:] if sum(powers) <= _DENOMINATOR_DEGREE] * rational
    columns, degrees = monomial_values(problem.standardised.T, basis), np.sum(basis + below, axis=1)
    closeness = (problem.scale / problem.units(problem.y)) ** 2  # 1, unless an output is relative

    def fits(output_map: OutputMap, output: int) -> Iterator[tuple[Expr, int]]:
        z = (output_map.z[:, output] - output_map.centre[output]) / output_map.spread[output]
        problem.budget.spend(len(z) * len(degrees) * (5e-9 + PRODUCT_SECONDS * len(degrees)))
        weights = problem.weights * output_map.influence[:, output] * closeness[:, output]
        equations = _normal_equations(np.vstack([columns, -z * columns[1 : 1 + len(below)]]), z, weights)
        for chosen in _growing_fits(*equations, degrees):
            above = {basis[n]: c * output_map.spread[output] for n, c in chosen.items() if n < len(basis)}
            under = {below[n - len(basis)]: c for n, c in chosen.items() if n >= len(basis)}
            # Q is 1 at the samples' mean. Its floor rules out a pole, for any input.
            value = nested(above, inputs) / call("max", nested({basis[0]: 1.0} | under, inputs), _LEAST_DENOMINATOR)
            yield output_map.formula(output_map.centre[output] + value, output), len(chosen)

    def is_out_of_reach(output_map: OutputMap, output: int) -> bool:
        *_, (longest, _) = fits(output_map, output)
        predicted = problem.y.copy()
        predicted[:, output] = Formula(len(inputs), (longest,)).predict(problem.x)[:, 0]
        return problem.fit_error(predicted) > 2 * _WITHIN_REACH * (1 + rational) * problem.tolerance

    # Among many outputs, a few tell whether it is worth fitting them all.
    is_wide = pool.is_automatic and problem.network.outputs > _MANY_OUTPUTS
    trials = range(0, problem.network.outputs, problem.network.outputs // 8) if is_wide else ()
    for output_map in output_maps(problem):
        if any(is_out_of_reach(output_map, n) for n in trials):
            continue
        for found in zip(*(fits(output_map, n) for n in range(problem.network.outputs)), strict=False):
            formula = Formula(len(inputs), tuple(expression for expression, _ in found))
            problem.budget.spend(_TERM_SECONDS * sum(size for _, size in found))
            if not pool.could_win(formula.cost):
                break
            near = problem.fit_error(formula.predict(problem.x)) < _WITHIN_REACH * (1 + rational) * problem.tolerance
            if near and (rational or output_map.activation.name != "identity"):
                formula = polish_formula(formula, problem, steps=8)
            kind = "ratio of polynomials" if rational else "polynomial"
            pool.enter(method, f"{kind} of {sum(size for _, size in found)} terms{output_map}", formula)


def monomials(inputs: int, most: int) -> list[Powers]:
    """The exponents of all monomials, lowest degree first, up to the degree at which they become too many."""
    degree = max(d for d in range(1, _MAX_DEGREE + 1) if d == 1 or math.comb(inputs + d, d) <= most)
    picks = (pick for d in range(degree + 1) for pick in combinations_with_replacement(range(inputs), d))
    return [tuple(map(pick.count, range(inputs))) for pick in picks]


def monomial_values(x: Array, basis: Sequence[Powers]) -> Array:
    """One row for each monomial, built from a lower one."""
    values, position = np.ones((len(basis), len(x))), {powers: n for n, powers in enumerate(basis)}
    for n, powers in enumerate(basis[1:], 1):
        axis = int(np.flatnonzero(powers)[0])
        values[n] = values[position[tuple(p - (a == axis) for a, p in enumerate(powers))]] * x[:, axis]
    return values


def _normal_equations(columns: Array, target: Array, weights: Array) -> tuple[Array, Array, Array]:
    """The normalised terms' products with each other and with the target, and their norms."""
    root = np.sqrt(weights)
    terms = columns * root
    norms = np.linalg.norm(terms, axis=1) + 1e-300
    terms /= norms[:, None]
    return terms @ terms.T, terms @ (root * target), norms


def _growing_fits(gram: Array, moments: Array, norms: Array, degrees: Array) -> Iterator[dict[int, float]]:
    """Add the term that lowers the error most, again and again (orthogonal least squares)."""
    # High powers take more products, and stray faster between the samples.
    handicap = 1 + 0.1 * degrees

    chosen: list[int] = []
    basis = np.zeros((0, len(gram)))  # the orthogonalised chosen terms' products with every term
    left, remaining, next_size = np.diag(gram).copy(), moments.copy(), 1.0
    while len(chosen) < _MAX_TERMS and (left > 1e-9).any():
        gains = np.where(left > 1e-9, remaining**2 / np.maximum(left, 1e-9) / handicap, -1)
        best = int(np.argmax(gains)) if chosen else 0
        row = (gram[best] - basis[:, best] @ basis) / math.sqrt(left[best])
        remaining -= row * remaining[best] / math.sqrt(left[best])
        left -= row**2
        chosen.append(best)
        basis = np.vstack([basis, row])
        if len(chosen) >= next_size or not (left > 1e-9).any():
            next_size = _SIZE_STEP * len(chosen)
            coefficients = scipy.linalg.cho_solve((basis[:, chosen], False), moments[chosen]) / norms[chosen]
            yield dict(zip(chosen, coefficients.tolist(), strict=True))
