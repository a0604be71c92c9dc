"""A sparse polynomial in the inputs, for the whole network: no matrix products and no activations."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement

import numpy as np
import scipy.linalg

from surrogate_net.arrays import Array
from surrogate_net.simplifier.contest import Contest
from surrogate_net.simplifier.fitting import polish_formula
from surrogate_net.simplifier.methods.ending import Ending, endings
from surrogate_net.simplifier.problem import Problem
from surrogate_net.symbolic.expr import Powers, nested
from surrogate_net.symbolic.formula import Formula, input_variables

_MAX_DEGREE, _MAX_POOL, _MAX_TERMS = 10, 1100, 200
_SIZE_STEP = 1.15
_WITHIN_REACH = 1.5  # tolerances of error from which polishing may still arrive


def propose(contest: Contest) -> None:
    problem = contest.problem
    scale, offset = problem.standardisation
    inputs = [a * x + b for a, x, b in zip(scale, input_variables(len(scale)), offset, strict=True)]
    pool = monomials(len(scale))
    columns = monomial_values(problem.standardised.T, pool)
    for ending in endings(problem):
        outputs = range(problem.network.outputs)
        for fits in zip(*(_growing_fits(problem, ending, n, pool, columns) for n in outputs), strict=False):
            expressions = (ending.formula(nested(terms, inputs), n) for n, terms in enumerate(fits))
            formula = Formula(len(inputs), tuple(expressions))
            if not contest.could_win(formula.cost):
                break
            near = problem.fit_error(formula.predict(problem.x)) < _WITHIN_REACH * problem.tolerance
            if near and ending.activation.name != "identity":
                formula = polish_formula(formula, problem, steps=5)
            contest.enter("polynomial", f"polynomial of {sum(map(len, fits))} terms{ending}", formula)


def monomials(inputs: int) -> list[Powers]:
    """All of them, lowest degree first, up to the degree at which they get too many to choose from."""
    degree = max(d for d in range(1, _MAX_DEGREE + 1) if d == 1 or math.comb(inputs + d, d) <= _MAX_POOL)
    picks = (pick for d in range(degree + 1) for pick in combinations_with_replacement(range(inputs), d))
    return [tuple(map(pick.count, range(inputs))) for pick in picks]


def monomial_values(x: Array, pool: Sequence[Powers]) -> Array:
    """One row for each monomial, built from a lower one."""
    values, position = np.ones((len(pool), len(x))), {powers: n for n, powers in enumerate(pool)}
    for n, powers in enumerate(pool[1:], 1):
        axis = int(np.flatnonzero(powers)[0])
        values[n] = values[position[tuple(p - (a == axis) for a, p in enumerate(powers))]] * x[:, axis]
    return values


def _growing_fits(
    problem: Problem, ending: Ending, output: int, pool: Sequence[Powers], columns: Array
) -> Iterator[dict[Powers, float]]:
    """Add the term that lowers the error most, again and again (orthogonal least squares)."""
    root = np.sqrt(problem.weights * ending.influence[:, output])
    terms = columns * root
    norms = np.linalg.norm(terms, axis=1) + 1e-300
    terms /= norms[:, None]
    gram, moments = terms @ terms.T, terms @ (root * ending.z[:, output])
    # High powers take more products, and stray faster between the samples.
    handicap = 1 + 0.1 * np.sum(pool, axis=1)

    chosen: list[int] = []
    basis = np.zeros((0, len(pool)))  # the orthogonalised chosen terms' products with every term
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
            yield dict(zip((pool[n] for n in chosen), coefficients.tolist(), strict=True))
