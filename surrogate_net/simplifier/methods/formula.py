"""A short formula for each output, by symbolic regression."""

from functools import partial

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.simplifier.pool import CandidatePool
from surrogate_net.simplifier.problem import Problem
from surrogate_net.simplifier.regression.fitter import Fitter
from surrogate_net.simplifier.regression.front import MOST_NUMBERS, front_of
from surrogate_net.simplifier.regression.structure import structure_of
from surrogate_net.simplifier.regression.trees import Sum, as_expression, measures
from surrogate_net.symbolic.formula import Formula

_MOST_OUTPUTS = 16
# "auto" tries it only for so few inputs and outputs, and if a formula of this cost for each output could win.
_AUTO_INPUTS, _AUTO_OUTPUTS, _USUAL_COST = 8, 2, 40
_SHARE = 0.2  # of the budget, for each search when the method is named
_AIMS = (2, 0.95, 0.7, 0.5, 0.3, 0)  # errors, over the tolerance


def _output(problem: Problem, column: int, x: Array) -> Array:
    return problem.exact(x)[:, column]


def _front(problem: Problem, column: int, seconds: float, fast: bool) -> list[tuple[Sum, float]]:
    oracle, weights = partial(_output, problem, column), np.sqrt(problem.weights) / problem.units(problem.y)[:, column]
    rows = Fitter(problem.x, problem.y[:, column], weights, problem.budget)
    found = front_of(oracle, rows, structure_of(oracle, problem.samples), seconds, MOST_NUMBERS, fast, problem.seed)
    return [(terms, rows.error(terms)) for terms in found]


def propose(pool: CandidatePool) -> None:
    """First with operations that vectorise. If the method is named and that fails, then with any."""
    problem, network = pool.problem, pool.problem.network
    is_worth_trying = network.inputs <= _AUTO_INPUTS and network.outputs <= _AUTO_OUTPUTS
    if network.outputs > _MOST_OUTPUTS or (pool.is_automatic and not is_worth_trying):
        return
    for fast in (True,) if pool.is_automatic else (True, False):
        if not pool.could_win(_USUAL_COST * network.outputs) or (pool.ranking() and not pool.is_automatic):
            return
        seconds = problem.budget.left if pool.is_automatic else _SHARE * problem.budget.seconds
        fronts = [_front(problem, column, seconds / network.outputs, fast) for column in range(network.outputs)]
        choices = (
            tuple(
                next((terms for terms, error in front if error <= aim * problem.tolerance), front[-1][0])
                for front in fronts
            )
            for aim in _AIMS
        )
        for chosen in dict.fromkeys(choices) if all(fronts) else ():
            description = f"formula of {sum(measures(terms)[0] for terms in chosen)} numbers"
            pool.enter("formula", description, Formula(network.inputs, tuple(map(as_expression, chosen))))
