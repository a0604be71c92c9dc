"""`simplify`: try the forms, and keep the cheapest that meets the tolerance."""

import logging
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from numpy.typing import ArrayLike
from rich.console import Console
from rich.progress import Progress
from threadpoolctl import threadpool_limits

from surrogate_net.errors import unknown
from surrogate_net.formats.loading import load, network_of
from surrogate_net.network.measure import Relative, Weights
from surrogate_net.network.surrogate import Surrogate, price
from surrogate_net.simplifier.budget import DEFAULT_SECONDS, Budget
from surrogate_net.simplifier.methods import (
    distilling,
    formula,
    neuron,
    piecewise,
    polynomial,
    quantising,
    student,
    table,
)
from surrogate_net.simplifier.methods.families import FAMILIES
from surrogate_net.simplifier.pool import Accept, CandidatePool
from surrogate_net.simplifier.problem import Problem
from surrogate_net.simplifier.proving import PROOF_SECONDS

# "auto" takes them in this order: an early cheap winner spares the later ones their dearer candidates.
METHODS: dict[str, Callable[[CandidatePool], None]] = {
    "piecewise": piecewise.propose,
    "table": table.propose,
    "integer": quantising.propose,
    "polynomial": polynomial.propose,
    "rational": partial(polynomial.propose, rational=True),
    "formula": formula.propose,
    "student": student.propose,
    "pruned": distilling.propose_pruned,
    "neuron": neuron.propose,
}
# The most that these may take of the budget in "auto", which leaves the rest to the others.
_SHARES = {"piecewise": 0.25, "table": 0.3, "polynomial": 0.1, "rational": 0.1, "formula": 0.03}
_CLEAR_GAIN = 1.2  # a smaller modelled gain over the exact network may be a loss when it is timed


def simplify(
    network: Any,
    samples: ArrayLike,
    tolerance: float = 0.01,
    method: str = "auto",
    *,
    families: Sequence[str] | None = None,
    max_fallback: float = 1 / 3,
    accept: Accept | None = None,
    seed: int = 0,
    budget: float = DEFAULT_SECONDS,
    weights: Weights = None,
    relative: Relative = False,
    interactive: bool = True,
    prove: bool | None = None,
    proof_budget: float = PROOF_SECONDS,
) -> Surrogate:
    """The cheapest guarded surrogate whose RMS error on `samples` is within `tolerance` of each output's spread.

    `network` is anything that `load` takes. "auto" tries every form, and keeps the exact network unless one is
    cheaper. A named method gives its best form even if that is no cheaper. `families` confines the per-neuron fits to
    some of "power", "inverse", "root" and "inverse_root". At most `max_fallback` of the samples may fall back.
    `accept(function)` can turn down a candidate by a measure of your own.

    `budget` bounds the search, in modelled seconds. `weights` multiply the outputs' errors, by name or in order.
    `relative` names the outputs whose error is measured against their own size, or maps them to floors that are added
    to it; True means all. If `interactive`, a terminal shows a progress bar, and Ctrl-C gives the best so far.

    With `prove`, the surrogate is trusted only where its bound is proved, within `proof_budget` modelled seconds. That
    is the default for up to four inputs. With five to eight a short proof is tried, unless `prove` is False.
    """
    if method != "auto" and method not in METHODS:
        raise unknown("method", method, ["auto", *METHODS])
    for family in families or ():
        if family not in FAMILIES:
            raise unknown("family", family, FAMILIES)
    network = network_of(load(network))
    methods = METHODS | {"neuron": partial(neuron.propose, families=families)}

    console = Console(stderr=True)
    bar = Progress(
        console=console, transient=True, refresh_per_second=3, disable=not interactive or not console.is_terminal
    )
    task = bar.add_task("Sampling the network", total=1)
    work = Budget(budget, lambda share: bar.update(task, completed=share))
    proving = Budget(proof_budget, work.report)
    with threadpool_limits(1), bar:  # one thread, so that the result does not depend on the number of cores
        problem = Problem(network, samples, tolerance, seed, work, weights, relative, prove)
        cost_to_beat = price(network) / _CLEAR_GAIN if method == "auto" else math.inf
        pool = CandidatePool(problem, cost_to_beat, max_fallback, accept)
        pool.proof_budget = proving
        try:
            for name in METHODS if method == "auto" else [method]:
                bar.update(task, description=f"Trying {name} forms")
                work.allow(_SHARES.get(name, 1) if method == "auto" else 1)
                methods[name](pool)
        except KeyboardInterrupt:
            if not interactive:
                raise
            logging.getLogger("eddyfold").warning("the search was interrupted, and gives its best so far")
        bar.update(task, description="Proving the bound", completed=0)
        try:
            surrogate = pool.best()
        except KeyboardInterrupt:
            if not interactive:
                raise
            logging.getLogger("eddyfold").warning("the proof was interrupted, so the surrogate may not be proved")
            problem.needs_proof = problem.tries_proof = False
            surrogate = pool.best()
    if surrogate:
        return surrogate

    reason = f"no {'cheaper' if method == 'auto' else method} form met the tolerance of {tolerance:.3g}"
    if any(candidate.proof and not candidate.passed for candidate in pool.candidates):
        reason += " where its bound could be proved; raise the proof's budget, or do without a proof"
    return Surrogate(network, None, "exact", reason, tolerance, samples=problem.kept_samples, pool=pool)
