"""A small network with a cheap activation, fitted to the large one. It follows kinks that polynomials miss.

A student that starts too large and is pruned ends far closer, for its cost, than one that starts small.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from surrogate_net.core.activations import Activation
from surrogate_net.simplifier.distillation.split import Split
from surrogate_net.simplifier.fitting import MAX_PARAMETERS, step_seconds
from surrogate_net.simplifier.methods.distilling import Distillation
from surrogate_net.simplifier.methods.output_map import OutputMap, output_maps
from surrogate_net.simplifier.methods.pruning import enter_best, shrinking
from surrogate_net.simplifier.methods.sparse import SparseNetwork
from surrogate_net.simplifier.pool import CandidatePool
from surrogate_net.simplifier.problem import Problem

# The widths to start from. The last takes as long as all else, and is tried only if nothing has passed.
SHAPES = ((7, 5, 5), (10, 8, 7), (14, 11, 9))
# activation: the spread of a neuron's input at the start
_ACTIVATIONS = {"bell": 0.7, "hyperbola": 1.0, "smooth_clip": 0.5}
_FIRST_STEPS = 150
_SMALL, _LARGE = 800, 4000  # a network's cost
_SPARSE_REACH = 2  # the pilot's error, in tolerances
_SPARSE_SHARE = 0.5  # of the budget that is left, for one shape
# If that is too little for all the kinds, a few steps choose one. Its error must then be within so many tolerances.
_TRIAL_STEPS, _TRIAL_REACH = 25, 2
_ALL_STEPS = 300  # fitting and pruning a student take as long as so many steps at its first size


def propose(pool: CandidatePool) -> None:
    """Sparse students, and dense ones if none passes. For a large network, a dense pilot may rule out the first."""
    network = pool.problem.network
    dense = Distillation(pool, "student") if network.cost > _SMALL and Split.suits(network.graph) else None
    is_large = network.cost > _LARGE and pool.could_win(_SMALL)
    if not (dense and is_large) or dense.pilot.error < _SPARSE_REACH:
        propose_sparse(pool)
    if dense and pool.could_win(_SMALL / 2) and not any(c.method == "student" for c in pool.ranking()):
        dense.students()


def propose_sparse(pool: CandidatePool, shapes: Sequence[Sequence[int]] = SHAPES) -> None:
    problem, rng = pool.problem, np.random.default_rng(pool.problem.seed)
    kinds = list(product(_ACTIVATIONS, output_maps(problem)))
    for widths in shapes:
        sizes = np.array([1 + problem.network.inputs, *widths, problem.network.outputs])
        links = int(np.cumsum(sizes)[:-1] @ sizes[1:])
        seconds = _ALL_STEPS * step_seconds(problem, links)
        if seconds * (1 if widths == shapes[0] else len(kinds)) > _SPARSE_SHARE * problem.budget.left:
            return
        starts = [_untrained(problem, widths, activation, output_map, rng) for activation, output_map in kinds]
        if widths == shapes[0] and len(kinds) * seconds > _SPARSE_SHARE * problem.budget.left:
            trials = problem.budget.in_parallel(lambda start: start.fitted(_TRIAL_STEPS, 1e-2)[0], starts)
            best = int(np.argmin([trial.error for trial in trials]))
            if pool.is_automatic and trials[best].error > _TRIAL_REACH * problem.tolerance:
                return
            kinds, starts = [kinds[best]], [trials[best]]
        too_large = len(starts[0].weights) > MAX_PARAMETERS or starts[0].cost > problem.network.cost / 2
        if (too_large and widths != shapes[0]) or (widths == SHAPES[-1] and pool.ranking()):
            return
        families = problem.budget.in_parallel(lambda start: list(shrinking(start, _FIRST_STEPS)), starts)
        enter_best(pool, "student", (student for family in families for student in family))
        if not pool.could_win(0.7 * starts[0].cost):
            return
        # Only the two kinds that came closest go on.
        closest = [min((student.error for student in family), default=np.inf) for family in families]
        kinds = [kinds[n] for n in np.argsort(closest, kind="stable")[:2]]


def _untrained(
    problem: Problem, widths: Sequence[int], activation: str, output_map: OutputMap, rng: np.random.Generator
) -> SparseNetwork:
    """A fully linked student. Each neuron is centred on a random sample, and the outputs start at their means."""
    layer = np.repeat(np.arange(len(widths) + 2), [1 + problem.network.inputs, *widths, problem.network.outputs])
    links = np.where(layer[:, None] > layer, 0.0, np.nan)
    student = SparseNetwork.of_matrix(problem, widths, [Activation(activation)] * len(widths), output_map, links)
    for first, last in pairwise(student.starts[:-1]):
        values = student.forward(student.weights)[2][1:first]
        weights = rng.normal(size=(last - first, first - 1)) / np.maximum(values.std(axis=1), 0.1)
        weights *= _ACTIVATIONS[activation] / np.maximum((weights @ values).std(axis=1, keepdims=True), 0.1)
        bias = -np.sum(weights * values.T[rng.integers(values.shape[1], size=last - first)], axis=1)
        links[first:last, :first] = np.column_stack([bias, weights])
        student = replace(student, weights=links[student.targets, student.sources])
    return student
