"""The formula with the fewest numbers that is within a loose tolerance. It is for reading, and has no guard."""

import math
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from surrogate_net.arrays import Array
from surrogate_net.network.network import AnyNetwork
from surrogate_net.simplifier.bodies import Body
from surrogate_net.simplifier.methods import polynomial, student
from surrogate_net.simplifier.pool import Candidate, CandidatePool, Score
from surrogate_net.simplifier.problem import Problem, Rows
from surrogate_net.symbolic.expr import walk
from surrogate_net.symbolic.formula import Formula

_MOST_NUMBERS = 80


class Short(NamedTuple):
    formula: Formula
    description: str
    numbers: int
    error: float  # on rows that neither fitting nor selection saw


def count_numbers(formula: Formula) -> int:
    return sum(node.is_constant and node.value != 1 for node in walk(formula.expressions))


class _ByLength(CandidatePool):
    """Ranks by length, and probes nothing."""

    def could_win(self, body_cost: float) -> bool:
        return body_cost < 4 * self.best_cost and self.problem.budget.left > 0

    def error(self, body: Body, rows: Rows) -> float:
        return float(np.sqrt(np.mean(self._errors(body, rows)[0] ** 2, axis=0)).max())

    def enter(self, method: str, description: str, body: Body, suspects: Array | None = None) -> Candidate:
        assert isinstance(body, Formula)
        score = Score(self.error(body, self.problem.selection), math.nan, 0.0)
        passed = score.error <= 0.95 * self.problem.tolerance
        self.candidates.append(Candidate(method, description, body, None, score, count_numbers(body), passed))
        return self.candidates[-1]


def shortest(network: AnyNetwork, samples: Array, tolerance: float) -> Short | None:
    """If none is within the tolerance, the closest that is short enough to read."""
    if network.outputs >= _MOST_NUMBERS:
        return None
    with threadpool_limits(1):
        pool = _ByLength(Problem(network, samples, tolerance, 0), _MOST_NUMBERS, 0.0, None)
        polynomial.propose(pool)
        polynomial.propose(pool, rational=True)
        if pool.could_win(60):
            student.propose_sparse(pool, student.SHAPES[:1])
    readable = sorted((c for c in pool.candidates if c.cost < _MOST_NUMBERS), key=lambda c: c.score.error)
    for best in pool.ranking() or readable:
        assert isinstance(best.body, Formula)
        return Short(best.body, best.description, int(best.cost), pool.error(best.body, pool.problem.test))
    return None
