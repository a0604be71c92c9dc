"""The published method: replace each activation by a short series fitted over its own range, then simplify."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import sympy

from surrogate_net.arrays import Array
from surrogate_net.codegen.schedule import UNROLLED_WEIGHTS
from surrogate_net.network.network import Network, chain_of
from surrogate_net.network.surrogate import price
from surrogate_net.simplifier.fitting import polish_formula
from surrogate_net.simplifier.methods.collapse import Chain, collapse
from surrogate_net.simplifier.methods.combinations import search
from surrogate_net.simplifier.methods.families import FAMILIES, MAX_DEGREE, Alternative, S, alternatives
from surrogate_net.simplifier.methods.neuron_layers import layered, with_neurons_merged
from surrogate_net.simplifier.pool import CandidatePool
from surrogate_net.simplifier.problem import Problem
from surrogate_net.symbolic.algebra import to_sympy

_ROWS = 2048
_FEW_DEGREES = (0, 3, 5, 8)  # for a wide network, where each degree is a loop of its own
_KEPT_PER_COST = 2  # a second choice at the same price gives errors a chance to cancel
_WITHIN_REACH = 12  # tolerances of error from which polishing may still arrive
_COST_STEP = 1.04  # between candidates worth trying one after the other
_WORTH_TRYING = 1500  # weights; past that, the products cost more than the activations, and other forms win
_MOST_INFLUENCES = 6000  # of a neuron on an output; each is kept on all rows, for every alternative
MAX_WEIGHTS = 100_000


def propose(pool: CandidatePool, families: Sequence[str] | None = None) -> None:
    """With `families`, every neuron must use one of those; without, it may also keep its activation."""
    if pool.is_automatic and not isinstance(pool.problem.network, Network):
        return
    network = chain_of(pool.problem.network, "the per-neuron method")
    weights = sum(np.count_nonzero(layer.weights) for layer in network.layers)
    if weights > (_WORTH_TRYING if pool.is_automatic else MAX_WEIGHTS) or not pool.could_win(weights / 2):
        return
    if sum(len(layer.bias) for layer in network.layers) * network.outputs > _MOST_INFLUENCES:
        return
    if network.graph.size <= UNROLLED_WEIGHTS:
        _propose_formulas(pool, network, families)
        return
    for smaller in with_neurons_merged(network, pool):
        if _propose_layers(pool, smaller, families):
            return


def _combinations(
    problem: Problem, network: Network, families: Sequence[str] | None, degrees: Sequence[int]
) -> Iterator[tuple[list[Alternative], float]]:
    """Each neuron's choice, and the error to expect in tolerances. They rise in cost, to the most accurate of all."""
    options, errors = _options(problem, network, families, degrees)
    costs = [np.array([option.cost for option in neuron]) for neuron in options]
    found = search(errors, costs, problem.seed, problem.budget)
    found.sort(key=lambda choice: sum(cost[c] for cost, c in zip(costs, choice, strict=True)))
    last_cost = -np.inf
    for choice in found:
        cost = network.graph.size + sum(cost[c] for cost, c in zip(costs, choice, strict=True))
        estimate = float(np.linalg.norm(sum(error[c] for error, c in zip(errors, choice, strict=True))))
        if choice is found[-1] or (estimate <= _WITHIN_REACH and cost >= _COST_STEP * last_cost):
            last_cost = cost
            yield [neuron[c] for neuron, c in zip(options, choice, strict=True)], estimate


def _tally(chosen: Sequence[Alternative]) -> str:
    return "neurons: " + ", ".join(f"{n} {family}" for family, n in Counter(fit.family for fit in chosen).most_common())


def _propose_formulas(pool: CandidatePool, network: Network, families: Sequence[str] | None) -> None:
    """A small network is written out, and simplified by sympy."""
    for chosen, _ in _combinations(pool.problem, network, families, range(MAX_DEGREE + 1)):
        formula, _ = collapse(chain(network, chosen))
        if not pool.could_win(formula.cost):
            break
        cost = network.graph.size + sum(fit.cost for fit in chosen)
        pool.enter("neuron", _tally(chosen), polish_formula(formula, pool.problem, 60 if cost < 200 else 15))


def _propose_layers(pool: CandidatePool, network: Network, families: Sequence[str] | None) -> bool:
    """A wide one stays in layers, as the exact network does. Whether any candidate passed."""
    problem, last = pool.problem, np.inf
    for chosen, estimate in _combinations(problem, network, families, _FEW_DEGREES):
        if estimate < min(last / 3, 1):  # a guard is slow to find, so each try is much closer than the last
            last, graph = estimate, layered(network, chosen)
            if pool.could_win(price(graph)) and pool.enter("neuron", _tally(chosen), graph).passed:
                return True
    return False


def _options(
    problem: Problem, network: Network, families: Sequence[str] | None, degrees: Sequence[int]
) -> tuple[list[list[Alternative]], list[Array]]:
    """Each neuron's alternatives, and the first-order error of the outputs with each, in tolerances."""
    rows = slice(_ROWS)
    _, caches = network.forward(problem.x.T)
    weights = problem.weights[rows] / problem.weights[rows].sum()
    by_output = [
        network.sensitivities(caches, seed[:, None] / (problem.units(problem.y).T * problem.tolerance))
        for seed in np.eye(network.outputs)
    ]
    options, errors = [], []
    for number, (layer, cache) in enumerate(zip(network.layers, caches, strict=True)):
        fan_out = len(network.layers[number + 1].bias) if number + 1 < len(network.layers) else 0
        for neuron, s in enumerate(cache.z):
            exact = layer.activation(s[rows])
            influence = np.array([found[number][0][neuron, rows] for found in by_output])
            itself = Alternative("exact", layer.activation.formula(S), np.array([0, 1]), layer.activation.cost, exact)
            fits = [] if families and layer.activation.name != "identity" else [itself]
            if layer.activation.name != "identity":
                importance = np.sum(influence**2, axis=0)
                importance = weights * (importance + 0.02 * importance.mean() + 1e-30)
                fits += alternatives(
                    s[rows], exact, importance, (s.min(), s.max()), families or list(FAMILIES), degrees
                )
            # A constant needs none of its neuron's weights, in or out.
            saving = layer.weights.shape[1] + fan_out
            fits = [replace(fit, cost=-saving) if len(fit.coefficients) == 1 else fit for fit in fits]
            effects = np.array([(influence * np.sqrt(weights) * (fit.values - exact)).ravel() for fit in fits])
            kept = _worth_keeping([fit.cost for fit in fits], np.linalg.norm(effects, axis=1))
            options.append([fits[n] for n in kept])
            errors.append(effects[kept].astype(np.float32))
    return options, errors


def _worth_keeping(costs: list[float], errors: Array) -> list[int]:
    """The alternatives that few others beat at the same cost or less, with the most accurate last."""
    price = np.array(costs)
    beaten_by = [np.sum((price <= cost) & (errors < error)) for cost, error in zip(costs, errors, strict=True)]
    return [int(n) for n in np.argsort(-errors) if beaten_by[n] < _KEPT_PER_COST]


def chain(network: Network, chosen: Sequence[Alternative]) -> Chain:
    """The whole network in sympy, with each neuron's replacement in it. Shifts and scales fold into weights."""
    inputs = values = list(sympy.symbols(f"x:{network.inputs}"))
    definitions, fits = [], iter(chosen)
    for weights, bias, _ in network.layers:
        incoming, values = values, []
        for row, b, fit in zip(weights.tolist(), bias.tolist(), fits, strict=False):
            s = sympy.Add(b, *(w * a for w, a in zip(row, incoming, strict=True)))
            base, series = sympy.Dummy("u"), sympy.Dummy("a")
            constant, *rest = fit.coefficients.tolist()
            if not rest:
                values.append(sympy.Float(constant))
                continue
            # The constant and the leading coefficient fold into the next layer's weights and biases.
            monic = sympy.S.One
            for coefficient in rest[-2::-1]:
                monic = monic * base + coefficient / rest[-1]
            definitions += [(base, to_sympy([fit.base], lambda _, s=s: s)[0]), (series, monic * base)]  # type: ignore[misc]
            values.append(constant + rest[-1] * series)
    return Chain(inputs, definitions, values)
