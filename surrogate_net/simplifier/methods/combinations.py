"""The search over which alternative each neuron takes.

To first order, the output's error is the sum of each neuron's error times the output's sensitivity to it.
Errors of different neurons can cancel, so the choices are searched together, by simulated annealing.
"""

import numba
import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.codegen.numba_internals import cached
from surrogate_net.simplifier.budget import Budget

_SWEEPS = 24


@cached
@numba.njit(nogil=True, fastmath=True)
def _anneal(errors: Array, costs: Array, starts: Array, price: float, noise: Array) -> Array:
    """Minimise cost + price · |Σ errors|². Rows starts[n] to starts[n + 1] are neuron n's alternatives."""
    choice = starts[1:] - 1
    residual = np.zeros(errors.shape[1], errors.dtype)
    for row in choice:
        residual += errors[row]
    for sweep in range(len(noise)):
        temperature = max(0.0, 1 - 1.25 * sweep / len(noise))
        for neuron in range(len(choice)):
            residual -= errors[choice[neuron]]
            least = np.inf
            for row in range(starts[neuron], starts[neuron + 1]):
                square = np.float32(0)
                for i in range(len(residual)):
                    square += (residual[i] + errors[row, i]) ** 2
                objective = costs[row] + price * square - temperature * noise[sweep, row]
                if objective < least:
                    least, choice[neuron] = objective, row
            residual += errors[choice[neuron]]
    return choice - starts[:-1]


def search(errors: list[Array], costs: list[Array], seed: int, budget: Budget) -> list[tuple[int, ...]]:
    """Good combinations, from cheap and rough to dear and close. Errors are in tolerances, a row for each."""
    all_errors, all_costs = np.vstack(errors).astype(np.float32), np.concatenate(costs).astype(np.float64)
    starts = np.cumsum([0, *map(len, costs)])
    noise = np.random.default_rng(seed).gumbel(size=(_SWEEPS, len(all_costs)))
    prices = len(costs) * np.geomspace(1e-3, 1e3, 40)
    found = budget.in_parallel(lambda price: _anneal(all_errors, all_costs, starts, price, noise), prices)
    return list(dict.fromkeys(tuple(choice.tolist()) for choice in found))
