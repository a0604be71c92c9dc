"""The pool of candidate surrogates: each that a method proposes is guarded, scored and ranked here."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.approximation import Approximation, centred, within
from surrogate_net.core.guard import Guard
from surrogate_net.network.surrogate import PROMISE, Surrogate, fallback_cost, price
from surrogate_net.simplifier.bodies import Body, answers, has_integers, seconds_per_row
from surrogate_net.simplifier.budget import Budget
from surrogate_net.simplifier.probing import PROBE_LIMIT
from surrogate_net.simplifier.problem import Problem, Rows
from surrogate_net.simplifier.proving import PROOF_SECONDS, Outcome, proof_of

# A further test of a candidate, which it is given as a function of rows.
Accept = Callable[[Callable[[Array], Array]], bool]
# Enters a better candidate, given points at which one errs too much.
Mend = Callable[[Array], object]
_WORTH_MENDING = 1.05  # times its cost before the proof
_FIRST_ROWS, _FAR_OFF = 2000, 3  # a body that errs by so many tolerances on so many rows is looked at no further
_KEPT_FAILURES = 512
_WORTH_PROBING = 0.02  # the share of a candidate's cost that another shape of guard must be able to save


class Score(NamedTuple):
    """The worst output's errors, in the problem's measure. Rows that fall back count as exact."""

    error: float
    max_error: float
    fallback: float


@dataclass(frozen=True, eq=False)
class Candidate:
    method: str
    description: str
    body: Body
    guard: Guard | None  # None if the body was too far off to be worth probing
    score: Score
    cost: float  # in a formula's multiply-adds, with guard and fall-back
    passed: bool
    suspects: Array | None = None
    limits: Array | None = None  # on the outputs
    failures: Array | None = None  # some of the probes at which it erred too much
    proof: Outcome | None = None
    mend: Mend | None = None

    @property
    def approximation(self) -> Approximation:
        assert self.guard is not None
        return Approximation(self.body, self.guard, self.limits)


class CandidatePool:
    def __init__(self, problem: Problem, cost_to_beat: float, max_fallback: float, accept: Accept | None) -> None:
        self.problem, self._cost_to_beat, self.max_fallback = problem, cost_to_beat, max_fallback
        self._accept = accept
        self.candidates: list[Candidate] = []
        self.proof_budget = Budget(PROOF_SECONDS)
        whole = problem.probers[0].widest
        self._least_guard = Guard(whole.low, whole.high, np.ones((1,) * whole.trusted.ndim, bool))
        # An integer layer can test a wide box by the way.
        self._least_guard_cost = self._least_guard.cost if len(problem.probers) == 1 else 0

    @property
    def is_automatic(self) -> bool:
        """Whether the method is "auto", in which a candidate must cost less than the exact network."""
        return self._cost_to_beat < math.inf

    @property
    def best_cost(self) -> float:
        return min([self._cost_to_beat, *(candidate.cost for candidate in self.ranking())])

    def could_win(self, body_cost: float) -> bool:
        """Whether a body of this `price` is worth making. None is once the method has spent its allowance."""
        return body_cost + self._least_guard_cost < self.best_cost and self.problem.budget.left > 0

    def ranking(self) -> list[Candidate]:
        """The candidates that met the tolerance and are worth having, cheapest first."""
        return sorted((c for c in self.candidates if c.passed and c.cost < self._cost_to_beat), key=lambda c: c.cost)

    def enter(
        self, method: str, description: str, body: Body, suspects: Array | None = None, mend: Mend | None = None
    ) -> Candidate:
        """`suspects` are points at which the fit saw large errors. They join the guard's probes."""
        problem, limits = self.problem, self._limits(body)
        failures = [problem.x[:0]]
        errors, in_range = self._errors(body, Rows(*(part[:_FIRST_ROWS] for part in problem.selection)))
        if np.median(errors, axis=0).max() < _FAR_OFF * problem.tolerance:
            errors, in_range = self._errors(body, problem.selection)

        def price_with(guard: Guard) -> float:
            return price(Approximation(body, guard, limits))

        def guarded(guard: Guard | None) -> Candidate:
            trusted = in_range & guard.trusts(problem.selection.x) if guard else in_range
            score = _score(errors, trusted)
            cost = price_with(guard or self._least_guard) + fallback_cost(problem.network, score.fallback)
            passed = guard is not None and cost < self.best_cost and self._meets_tolerance(errors, trusted)
            return Candidate(
                method, description, body, guard, score, cost, passed, suspects, limits, np.vstack(failures), mend=mend
            )

        def errors_at(x: Array, exact: Array) -> Array:
            worst = self._errors(body, Rows(x, exact))[0].max(axis=1) / problem.tolerance
            if sum(map(len, failures)) < _KEPT_FAILURES:
                failures.append(x[np.flatnonzero(worst > PROBE_LIMIT)[: _KEPT_FAILURES // 4]])
            return worst

        def is_hopeless(guard: Guard) -> bool:
            share = 1 - float(np.mean(in_range & guard.trusts(problem.selection.x)))
            cost = price_with(guard) + fallback_cost(problem.network, share)
            return share > self.max_fallback or cost >= min(self.best_cost, best.cost if best.passed else math.inf)

        best = guarded(None)
        # The best that any guard could do is to turn away exactly the rows that err too much.
        hopeful = in_range & (errors.max(axis=1) <= PROBE_LIMIT * problem.tolerance)
        if self._meets_tolerance(errors, hopeful) and self._survives_float32(body) and self._is_accepted(body):
            dearest = price_with(problem.prober.widest)
            for prober in problem.probers:
                saves = price_with(prober.widest) < (1 - _WORTH_PROBING) * dearest
                if (saves or prober is problem.prober) and not is_hopeless(prober.widest):
                    del failures[1:]
                    found = guarded(prober.guard(errors_at, is_hopeless, suspects))
                    best = found if not best.passed or (found.passed and found.cost < best.cost) else best
        self.candidates.append(best)
        return best

    def _limits(self, body: Body) -> Array | None:
        return self.problem.limits if has_integers(body) else None

    def _is_accepted(self, body: Body) -> bool:
        def guarded(x: Array) -> Array:
            y, in_range = answers(body, x)
            in_range &= within(self._limits(body), y)
            return np.where((in_range & self.problem.prober.widest.trusts(x))[:, None], y, self.problem.network(x))

        return self._accept is None or self._accept(guarded)

    def best(self) -> Surrogate | None:
        """The cheapest candidate that holds up after any proof, which may shrink its guard and so raise its cost."""
        for candidate in self.ranking():
            if candidate.proof is None and (self.problem.needs_proof or self.problem.tries_proof):
                self._prove(candidate)
                return self.best()
            if surrogate := self.surrogate(candidate):
                return surrogate
        return None

    def _prove(self, candidate: Candidate) -> None:
        """Put the candidate back with the outcome, and with the guard that the proof leaves."""
        problem, place = self.problem, self.candidates.index(candidate)
        start = self.proof_budget.spent
        outcome = proof_of(problem, candidate.approximation, self.proof_budget, self.max_fallback)
        if outcome.bound is None and problem.needs_proof:
            self.candidates[place] = replace(candidate, passed=False, proof=outcome)
        elif outcome.bound is None and len(outcome.counterexamples):
            self.candidates[place] = replace(candidate, passed=False)
            suspects = [outcome.counterexamples, *([] if candidate.suspects is None else [candidate.suspects])]
            self.enter(candidate.method, candidate.description, candidate.body, np.vstack(suspects))
            self.candidates[place] = self.candidates.pop()
        else:
            kept = outcome.approximation
            errors, in_range = self._errors(kept.body, problem.selection)
            trusted = in_range & kept.guard.trusts(problem.selection.x)
            score = _score(errors, trusted)
            self.candidates[place] = replace(
                candidate,
                body=kept.body,
                guard=Guard.of(kept.guard),
                score=score,
                cost=price(kept) + fallback_cost(problem.network, score.fallback),
                passed=self._meets_tolerance(errors, trusted),
                proof=outcome,
            )
            is_dear = self.candidates[place].cost > _WORTH_MENDING * candidate.cost
            has_time = self.proof_budget.left > 1.2 * (self.proof_budget.spent - start)
            if candidate.mend and len(outcome.counterexamples) and is_dear and has_time:
                candidate.mend(outcome.counterexamples)

    def surrogate(self, candidate: Candidate) -> Surrogate | None:
        """The candidate with its scores on the rows that neither fitting nor selection saw, if they hold up."""
        problem, approximation = self.problem, candidate.approximation
        errors, in_range = self._errors(candidate.body, problem.test)
        score = _score(errors, in_range & approximation.guard.trusts(problem.test.x))
        if score.error > problem.tolerance or score.max_error > PROMISE * problem.tolerance:
            return None
        about = candidate.method, candidate.description, problem.tolerance, *score
        measure = None if problem.measure.is_plain else problem.measure
        bound = candidate.proof.bound if candidate.proof else None
        return Surrogate(
            problem.network, approximation, *about, problem.kept_samples, self, measure, bound, problem.least_units
        )

    def admit(self, candidate: Candidate, prove: bool = False) -> Surrogate | None:
        """Any candidate as a surrogate, at this tolerance or else at a looser one that it meets."""

        def surrogate(problem: Problem, entry: Candidate | None) -> Surrogate | None:
            alone = CandidatePool(problem, math.inf, self.max_fallback, None)
            alone.proof_budget = Budget(self.proof_budget.seconds)
            if entry:
                alone.candidates.append(entry)
            else:
                entry = alone.enter(candidate.method, candidate.description, candidate.body, candidate.suspects)
            found = alone.best() if prove else alone.surrogate(entry) if entry.passed else None
            return found and replace(found, pool=self if problem is self.problem else alone)

        if candidate.passed and (found := surrogate(self.problem, candidate)):
            return found
        for slack in (1.1, 1.6, 2.5):
            tolerance = float(f"{slack * max(candidate.score.error, self.problem.tolerance / 1.1):.2g}")
            if tolerance < 1 and (found := surrogate(self.problem.with_tolerance(tolerance), None)):
                return found
        return None

    def _errors(self, body: Body, rows: Rows) -> tuple[Array, Array]:
        """Each row's errors, which are 0 if it is out of an integer body's ranges, and whether it is in them."""
        self.problem.budget.spend(len(rows.x) * (seconds_per_row(body) + 3e-9 * sum(part.shape[1] for part in rows)))
        predicted, in_range = answers(body, rows.x)
        in_range &= within(self._limits(body), predicted)
        errors = self.problem.errors(predicted, rows.y)
        errors[~in_range] = 0
        return errors, in_range

    def _meets_tolerance(self, errors: Array, trusted: Array) -> bool:
        """With three standard errors to spare, so that the verdict holds on fresh samples too."""
        squares = np.where(trusted[:, None], errors, 0) ** 2
        bound = squares.mean(axis=0) + 3 * squares.std(axis=0) / math.sqrt(len(squares))
        return bool(bound.max() <= self.problem.tolerance**2 and 1 - trusted.mean() <= self.max_fallback)

    def _survives_float32(self, body: Body) -> bool:
        """Large terms that cancel may round badly: allow a tenth of the tolerance, or what the network loses."""
        problem = self.problem
        offsets, network, approximation = centred(problem.network, Approximation(body, problem.prober.widest))
        assert approximation is not None
        x = (problem.selection.x[:_FIRST_ROWS] - offsets).astype(np.float32)

        def rounding(model: Body) -> float:
            (single, in_range), (double, _) = answers(model, x), answers(model, x.astype(np.float64))
            return float(np.sqrt(np.mean((problem.errors(single, double) * in_range[:, None]) ** 2)))

        # In an integer layer it moves a few inputs by one level, which is no worse than the layer's own rounding.
        return rounding(approximation.body) <= max(
            (0.5 if has_integers(body) else 0.1) * problem.tolerance, 4 * rounding(network)
        )


def _score(errors: Array, trusted: Array) -> Score:
    kept = np.where(trusted[:, None], errors, 0)
    return Score(float(np.sqrt(np.mean(kept**2, axis=0)).max()), float(kept.max()), float(1 - trusted.mean()))
