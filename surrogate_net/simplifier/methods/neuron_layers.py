"""The per-neuron method for a wide network, which keeps its dense layers and so runs in the layer kernels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from surrogate_net.core.builder import GraphBuilder
from surrogate_net.core.graph import Graph
from surrogate_net.network.network import Network
from surrogate_net.simplifier.distillation.surgery import merged
from surrogate_net.simplifier.fitting import polish_network
from surrogate_net.simplifier.methods.families import Alternative, S
from surrogate_net.simplifier.pool import CandidatePool
from surrogate_net.symbolic.evaluate import evaluate
from surrogate_net.symbolic.expr import horner, substitute, variable

_SIZES = (0.25, 0.4, 0.6, 0.8)  # of the network's cost
_WITHIN_REACH, _CLOSE_ENOUGH = 5, 0.6  # errors in tolerances, before polishing and after
_STEPS, _HARDENINGS = 30, 2


def with_neurons_merged(network: Network, pool: CandidatePool) -> Iterator[Network]:
    """Networks without the neurons that others can stand in for, from the smallest that is close enough."""
    problem = pool.problem
    caches, shares = network.forward(problem.x.T)[1], problem.weights / problem.weights.sum()
    values = [np.vstack([cache.a, np.ones(len(shares))]) for cache in caches]
    inputs, pulls = [(a * shares) @ a.T for a in values], [np.zeros((len(cache.z),) * 2) for cache in caches]
    for seed in np.eye(network.outputs):
        found = network.sensitivities(caches, seed[:, None] / (problem.units(problem.y).T * problem.tolerance))
        for moments, (_, slopes) in zip(pulls, found, strict=True):
            moments += (slopes * shares) @ slopes.T
    bargains = np.geomspace(1e-9, 1, 30)
    smaller = [replace(network, layers=tuple(merged(network.layers, inputs, pulls, each))) for each in bargains]
    for size in _SIZES:
        trial, hardened = next((each for each in smaller if each.cost <= size * network.cost), None), problem
        if trial is None or problem.sample_error(trial.predict(problem.x)) > _WITHIN_REACH * problem.tolerance:
            continue
        for _ in range(1 + _HARDENINGS):  # one bad corner costs a whole cell of the guard
            trial = polish_network(trial, hardened, _STEPS)
            error = problem.sample_error(trial.predict(problem.x)) / problem.tolerance
            if error > 2 * _CLOSE_ENOUGH or (harder := hardened.with_hard_rows(trial.predict)) is hardened:
                break
            hardened = harder
        if error < _CLOSE_ENOUGH:
            yield trial
    yield network


def layered(network: Network, chosen: Sequence[Alternative]) -> Graph:
    """The network with each neuron's replacement in it. Shifts, scales and constant neurons fold into weights."""
    builder, fits = GraphBuilder(network.inputs), iter(chosen)
    tensor, scales, shifts = builder.inputs, np.eye(network.inputs), np.zeros(network.inputs)
    for number, layer in enumerate(network.layers, 1):
        weights, bias = layer.weights @ scales, layer.bias + layer.weights @ shifts
        own, is_last = [next(fits) for _ in bias], number == len(network.layers)
        kept = [n for n, fit in enumerate(own) if is_last or fit.coefficients[1:].any()] or [0]
        if not is_last:  # alike neurons share a loop
            kept.sort(key=lambda n: (own[n].family, len(own[n].coefficients)))
        series, scales, shifts = [], np.zeros((len(own), len(kept))), np.array([fit.coefficients[0] for fit in own])
        for place, n in enumerate(kept):
            fit = own[n]
            (base,) = substitute([fit.base], {S: variable(place)})
            if fit.family == "power":
                start, end = evaluate([fit.base], lambda _: np.array([0.0, 1.0]))[0]
                weights[n], bias[n], base = (end - start) * weights[n], (end - start) * bias[n] + start, variable(place)
            scales[n, place] = leading = fit.coefficients[-1] or 1
            series.append(horner(base, fit.coefficients if is_last else [0, *fit.coefficients[1:] / leading]))
        tensor = builder.formulas(builder.dense(tensor, weights[kept], bias[kept]), series)
    return builder.graph(tensor)
