"""Proving a candidate's bound, and checking that of a stored surrogate."""

import decimal
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from surrogate_net.arrays import Array
from surrogate_net.core.approximation import Approximation
from surrogate_net.core.guard import Guard
from surrogate_net.errors import InputError
from surrogate_net.formats.loading import load
from surrogate_net.network.measure import Measure
from surrogate_net.network.surrogate import PROMISE, Surrogate
from surrogate_net.proof.prover import Prover, Units
from surrogate_net.simplifier.budget import Budget
from surrogate_net.simplifier.problem import Problem

PROOF_SECONDS = 200.0
_FIRST_SHARE = 0.95  # of the budget that is left, so that some remains for the next candidate
_TRIAL_SHARE = 0.1  # of the budget that is left, where a proof is not needed
_PEAK_SHARE, _LOST_AT_A_PEAK = 0.0125, 0.005  # of the whole budget, and of the samples
_AROUND_A_PEAK = (0.15, 0.04)  # of each input's range: the wider is tried first


class Outcome(NamedTuple):
    """`bound` is None if the proof failed. `approximation` lacks the parts that were given up."""

    bound: float | None
    approximation: Approximation
    counterexamples: Array


def proof_of(problem: Problem, approximation: Approximation, budget: Budget, max_fallback: float) -> Outcome:
    """Where a whole proof is not needed, the guard is still cut down to what can be proved around each narrow peak."""
    limit, units = PROMISE * problem.tolerance, Units(problem.least_units, problem.measure.relative_units)
    widest, samples = problem.prober.widest, problem.selection.x

    def with_guard(change: Callable[[Guard], Guard]) -> Approximation:
        return replace(approximation, guard=change(Guard.of(approximation.guard)))

    approximation = with_guard(lambda it: replace(it, trusted=np.broadcast_to(it.trusted, widest.trusted.shape)))
    for peak in problem.peaks if widest.trusted.size > 1 else ():
        for share in _AROUND_A_PEAK:
            only = peak + share * np.outer([-1, 1], np.ptp(widest.input_limits(), axis=0))
            prover = Prover(problem.network, approximation, units, limit, only)
            budget.allow(_PEAK_SHARE)
            is_proved = prover.run(budget, samples, _LOST_AT_A_PEAK)
            if not is_proved and len(prover.counterexamples):  # the peak is real, and worth any loss
                budget.allow(_PEAK_SHARE)
                is_proved = prover.run(budget, samples, max_fallback)
            if is_proved:
                approximation = prover.approximation
                break

    budget.allow((_FIRST_SHARE if problem.needs_proof else _TRIAL_SHARE) * (1 - budget.spent / budget.seconds))
    prover, bound = Prover(problem.network, approximation, units, limit), None
    if prover.run(budget, samples if problem.needs_proof else None, max_fallback):
        rounded_up = decimal.Context(3, decimal.ROUND_CEILING).create_decimal(prover.bound + 1e-9 * limit)
        approximation, bound = prover.approximation, min(float(rounded_up), limit)
    return Outcome(bound, with_guard(lambda it: it.merged), prover.counterexamples)


@dataclass(frozen=True)
class Verdict:
    """If the bound is false, `counterexample` is a trusted input at which it fails."""

    proven: bool
    bound: float
    boxes: int
    counterexample: Array | None = None

    def __bool__(self) -> bool:
        return self.proven

    def __str__(self) -> str:
        bound = f"{100 * self.bound:.3g}%"
        if self.proven:
            return f"Proved, in {self.boxes:,} boxes: the error is at most {bound} at any input."
        if self.counterexample is not None:
            return f"False: the error passes {bound} at the inputs {self.counterexample.tolist()}. Simplify again."
        return f"Not proved: {self.boxes:,} boxes neither showed that the error is at most {bound}, nor refuted it."


def prove(surrogate: Any, budget: float = 5 * PROOF_SECONDS) -> Verdict:
    """Prove `surrogate.bound` afresh, from the weights and the guard alone, within `budget` modelled seconds.

    `surrogate` may be its file. It need not have been `proven` when it was made.
    """
    if not isinstance(surrogate := load(surrogate), Surrogate):
        raise InputError("this is a plain network, with no surrogate to prove; `simplify` makes one")
    if surrogate.approximation is None:
        return Verdict(True, 0.0, 0)
    network, least = surrogate.network, surrogate.units
    measure = surrogate.measure or Measure(np.ones(network.outputs), np.zeros(network.outputs))
    if least is None:
        if surrogate.samples is None:
            raise InputError("the surrogate keeps neither its outputs' spread nor any samples; simplify again")
        least = measure.least_units(network.predict(surrogate.samples.astype(np.float64)))
    with threadpool_limits(1):
        prover = Prover(network, surrogate.approximation, Units(least, measure.relative_units), surrogate.bound)
        proven = prover.run(Budget(budget))
    return Verdict(proven, surrogate.bound, prover.boxes, next(iter(prover.counterexamples), None))
