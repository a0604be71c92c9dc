"""`simplify`: try the forms, and keep the cheapest that meets the tolerance."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from surrogate_net.codegen.schedule import unrolled
from surrogate_net.errors import unknown
from surrogate_net.formats.loading import load, network_of
from surrogate_net.network.network import chain_of
from surrogate_net.network.surrogate import Surrogate
from surrogate_net.simplifier.methods import distilling, neuron, polynomial, student, table
from surrogate_net.simplifier.methods.families import FAMILIES
from surrogate_net.simplifier.pool import Accept, CandidatePool
from surrogate_net.simplifier.problem import Problem

# "auto" takes them in this order: an early cheap winner spares the later ones their dearer candidates.
METHODS: dict[str, Callable[[CandidatePool], None]] = {
    "table": table.propose,
    "polynomial": polynomial.propose,
    "rational": partial(polynomial.propose, rational=True),
    "student": student.propose,
    "pruned": distilling.propose_pruned,
    "neuron": neuron.propose,
}
# Layer by layer, a multiply-add is measured to take this share of its time in a formula.
_LAYER_PRICE = 0.55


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
) -> Surrogate:
    """The cheapest guarded surrogate whose RMS error on `samples` is within `tolerance` of each output's spread.

    `network` is anything that `load` takes. "auto" tries every form, and keeps the exact network unless one is
    cheaper. A named method gives its best form even if that is no cheaper. `families` confines the per-neuron fits to
    some of "power", "inverse", "root" and "inverse_root". At most `max_fallback` of the samples may fall back.
    `accept(function)` can turn down a candidate by a measure of your own.
    """
    if method != "auto" and method not in METHODS:
        raise unknown("method", method, ["auto", *METHODS])
    for family in families or ():
        if family not in FAMILIES:
            raise unknown("family", family, FAMILIES)
    network = chain_of(network_of(load(network)), "simplifying")
    methods = METHODS | {"neuron": partial(neuron.propose, families=families)}

    with threadpool_limits(1):  # so that the result does not depend on the number of cores
        problem = Problem(network, samples, tolerance, seed)
        to_beat = network.cost * (_LAYER_PRICE if unrolled(network) is network else 1) if method == "auto" else math.inf
        pool = CandidatePool(problem, to_beat, max_fallback, accept)
        for name in METHODS if method == "auto" else [method]:
            methods[name](pool)

    for winner in pool.ranking():
        if surrogate := pool.surrogate(winner):
            return surrogate
    reason = f"no {'cheaper' if method == 'auto' else method} form met the tolerance of {tolerance:.3g}"
    return Surrogate(network, None, "exact", reason, tolerance, samples=problem.kept_samples, pool=pool)
