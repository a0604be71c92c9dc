"""Cutting a sparse network down, by optimal brain surgery (Hassibi & Stork 1993).

Each cut takes the link or neuron that adds least error for the work it saves, and moves the other weights to
make up for it. A neuron that others can stand in for is thereby merged into them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.simplifier.methods.sparse import SparseNetwork
from surrogate_net.simplifier.pool import CandidatePool

_SHARE_PER_CUT, _STEPS_PER_CUT = 0.05, 12
_HARDENINGS, _STEPS_PER_HARDENING = 3, 20
_HOPELESS = 0.25  # an error past which smaller forms interest nobody


def shrinking(network: SparseNetwork, first_steps: int) -> Iterator[SparseNetwork]:
    """Yield the fitted network, and then ever smaller pruned versions of it."""
    problem = network.problem
    network, curvature, damping = network.fitted(first_steps, 1e-2)
    # One bad corner costs a whole cell of the guard, so the fit is drawn towards the probes where it errs most.
    for _ in range(_HARDENINGS if network.error < 2 * problem.tolerance else 0):
        if (harder := network.problem.with_hard_rows(network.formula().predict)) is not network.problem:
            network, curvature, damping = replace(network, problem=harder).fitted(_STEPS_PER_HARDENING, 1e-3)
    while (plain := replace(network, problem=problem)).error < _HOPELESS:
        yield plain
        if np.count_nonzero(network.sources) <= 1:
            return
        damping = min(damping, 1e-3)
        # The damping keeps a cut from leaning on directions in which the quadratic model does not hold.
        inverse = np.linalg.inv(curvature + (damping + 1e-6) * np.eye(len(curvature)))
        network, curvature, damping = _cut(network, inverse).fitted(_STEPS_PER_CUT, damping)


def _cut(network: SparseNetwork, inverse: Array) -> SparseNetwork:
    weights, sources, targets = network.weights.copy(), network.sources, network.targets
    kept, hidden, saved = np.ones(len(weights), bool), network.hidden, 0.0
    while saved < _SHARE_PER_CUT * network.cost and (links := np.flatnonzero(kept & (sources > 0))).size > 1:
        harms = weights[links] ** 2 / np.maximum(inverse[links, links], 1e-30)
        choices = [(harms.min(), 1.0, links[[harms.argmin()]])]
        for node, activation in hidden.items():
            if (out := links[sources[links] == node]).size:
                saving = out.size + np.count_nonzero(targets[links] == node) + activation.cost
                harm = weights[out] @ np.linalg.solve(inverse[np.ix_(out, out)], weights[out])
                choices.append((harm / saving, saving, out))
        _, saving, chosen = min(choices, key=lambda choice: choice[0])
        saved += saving
        for link in chosen:
            column = inverse[:, link] / inverse[link, link]
            weights -= weights[link] * column
            inverse -= np.outer(column, inverse[link])
            kept[link] = False
        for node in reversed(hidden):
            if not np.any(kept & (sources == node)):
                kept[targets == node] = False
    return replace(network, targets=targets[kept], sources=sources[kept], weights=weights[kept])


def enter_best(pool: CandidatePool, method: str, networks: Iterable[SparseNetwork]) -> None:
    """Enter each network that is more accurate than all cheaper ones, or that may meet the tolerance."""
    closest, last_cost = np.inf, 0.0
    for network in sorted(networks, key=lambda network: network.cost):
        if not pool.could_win(network.cost):
            break
        hopeful = network.error < 1.2 * pool.problem.tolerance and network.cost > 1.06 * last_cost
        if network.error < 0.9 * closest or hopeful:
            closest, last_cost = min(closest, network.error), network.cost
            kinds = "/".join(dict.fromkeys(map(str, network.hidden.values())))
            size = f"{len(network.hidden)} {kinds} neurons and {np.count_nonzero(network.sources)} weights"
            pool.enter(method, f"{method} network of {' '.join(size.split())}{network.output_map}", network.formula())
