"""The pool of candidate surrogates: each that a method proposes is guarded, scored and ranked here."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numba
import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.approximation import Approximation, centred
from surrogate_net.core.guard import Guard
from surrogate_net.core.perceptron import ChainOrGraph
from surrogate_net.network.network import Network
from surrogate_net.network.surrogate import Surrogate, fallback_cost
from surrogate_net.simplifier.probing import PROBE_LIMIT
from surrogate_net.simplifier.problem import Problem, Rows
from surrogate_net.symbolic.formula import Formula

# A further test of a candidate, which it is given as a function of rows.
Accept = Callable[[Callable[[Array], Array]], bool]
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class Score(NamedTuple):
    """The worst output's errors, in units of its standard deviation. Rows that fall back count as exact."""

    error: float
    max_error: float
    fallback: float


@dataclass(frozen=True, eq=False)
class Candidate:
    method: str
    description: str
    body: Formula | Network
    guard: Guard | None  # None if the body was too far off to be worth probing
    score: Score
    cost: float  # in multiply-adds, with guard and fall-back
    passed: bool

    @property
    def approximation(self) -> Approximation:
        assert self.guard is not None
        return Approximation(self.body, self.guard)


class CandidatePool:
    def __init__(self, problem: Problem, cost_to_beat: float, max_fallback: float, accept: Accept | None) -> None:
        self.problem, self._cost_to_beat, self._max_fallback = problem, cost_to_beat, max_fallback
        self._accept = accept
        self.candidates: list[Candidate] = []
        whole = problem.prober.widest
        self._least_guard_cost = Guard(whole.low, whole.high, np.ones((1,) * len(whole.low), bool)).cost

    @staticmethod
    def in_parallel(function: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
        with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as threads:
            return list(threads.map(function, items))

    @property
    def is_automatic(self) -> bool:
        """Whether the method is "auto", in which a candidate must cost less than the exact network."""
        return self._cost_to_beat < math.inf

    def could_win(self, body_cost: float) -> bool:
        return body_cost + self._least_guard_cost < min([self._cost_to_beat, *(c.cost for c in self.ranking())])

    def ranking(self) -> list[Candidate]:
        """The candidates that met the tolerance and are worth having, cheapest first."""
        return sorted((c for c in self.candidates if c.passed and c.cost < self._cost_to_beat), key=lambda c: c.cost)

    def enter(self, method: str, description: str, body: Formula | Network) -> Candidate:
        problem, guard = self.problem, None
        errors = self._errors(body, problem.selection)
        # The best that any guard could do is to turn away exactly the rows that err too much.
        hopeful = errors.max(axis=1) <= PROBE_LIMIT * problem.tolerance
        passed = self._meets_tolerance(errors, hopeful) and self._survives_float32(body)
        if passed and self._accept:
            passed = self._accept(partial(self._guarded, Approximation(body, problem.prober.widest)))
        trusted = np.ones(len(errors), bool)
        if passed:
            hopeless = partial(self._is_hopeless, body.cost)
            guard = problem.prober.guard(body.predict, problem.tolerance * problem.scale, hopeless)
            trusted = guard.trusts(problem.selection.x)
            passed = self._meets_tolerance(errors, trusted) and not hopeless(guard)
        score = _score(errors, trusted)
        guard_cost = guard.cost if guard else self._least_guard_cost
        cost = body.cost + guard_cost + fallback_cost(problem.network, score.fallback)
        self.candidates.append(Candidate(method, description, body, guard, score, cost, passed))
        return self.candidates[-1]

    def _is_hopeless(self, body_cost: float, guard: Guard) -> bool:
        share = 1 - float(guard.trusts(self.problem.selection.x).mean())
        return share > self._max_fallback or not self.could_win(body_cost + fallback_cost(self.problem.network, share))

    def _guarded(self, approximation: Approximation, x: Array) -> Array:
        return np.where(approximation.guard.trusts(x)[:, None], approximation.body.predict(x), self.problem.network(x))

    def surrogate(self, candidate: Candidate) -> Surrogate | None:
        """The candidate with its scores on the rows that neither fitting nor selection saw, if they hold up."""
        problem, approximation = self.problem, candidate.approximation
        score = _score(self._errors(candidate.body, problem.test), approximation.guard.trusts(problem.test.x))
        if score.error > problem.tolerance or score.max_error > 10 * problem.tolerance:
            return None
        about = candidate.method, candidate.description, problem.tolerance, *score
        return Surrogate(problem.network, approximation, *about, problem.kept_samples, self)

    def admit(self, candidate: Candidate) -> Surrogate | None:
        """Any candidate as a surrogate, at this tolerance or else at a looser one that it meets."""
        if candidate.passed and (surrogate := self.surrogate(candidate)):
            return surrogate
        for slack in (1.1, 1.6, 2.5):
            tolerance = float(f"{slack * max(candidate.score.error, self.problem.tolerance / 1.1):.2g}")
            if tolerance >= 1:
                break
            alone = CandidatePool(self.problem.with_tolerance(tolerance), math.inf, self._max_fallback, None)
            again = alone.enter(candidate.method, candidate.description, candidate.body)
            if again.passed and (surrogate := alone.surrogate(again)):
                return surrogate
        return None

    def _errors(self, body: Formula | Network, rows: Rows) -> Array:
        with np.errstate(all="ignore"):
            errors = np.abs(body.predict(rows.x) - rows.y) / self.problem.scale
        return np.minimum(np.nan_to_num(errors, nan=np.inf), 1e30)

    def _meets_tolerance(self, errors: Array, trusted: Array) -> bool:
        """With three standard errors to spare, so that the verdict holds on fresh samples too."""
        squares = np.where(trusted[:, None], errors, 0) ** 2
        bound = squares.mean(axis=0) + 3 * squares.std(axis=0) / math.sqrt(len(squares))
        return bool(bound.max() <= self.problem.tolerance**2 and 1 - trusted.mean() <= self._max_fallback)

    def _survives_float32(self, body: Formula | Network) -> bool:
        """Large terms that cancel may round badly: allow a tenth of the tolerance, or what the network loses."""
        problem = self.problem
        offsets, network, approximation = centred(problem.network, Approximation(body, problem.prober.widest))
        assert approximation is not None
        x = (problem.selection.x[:2000] - offsets).astype(np.float32)

        def rounding(model: Formula | ChainOrGraph) -> float:
            with np.errstate(all="ignore"):
                loss = (model.predict(x) - model.predict(x.astype(np.float64))) / problem.scale
                return float(np.sqrt(np.mean(loss**2)))

        return rounding(approximation.body) <= max(0.1 * problem.tolerance, 4 * rounding(network))


def _score(errors: Array, trusted: Array) -> Score:
    kept = np.where(trusted[:, None], errors, 0)
    return Score(float(np.sqrt(np.mean(kept**2, axis=0)).max()), float(kept.max()), float(1 - trusted.mean()))
