"""Dense networks of thousands of weights, trained to mimic a deep one where no short formula fits it."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy.linalg

from surrogate_net.core.model import Layer
from surrogate_net.network.network import Network, chain_of
from surrogate_net.network.surrogate import price
from surrogate_net.network.training import train
from surrogate_net.simplifier.pool import CandidatePool
from surrogate_net.simplifier.problem import Problem

_SHAPES = ((16, 16), (20, 20, 20), (28, 28, 28), (40, 40, 40), (56, 56, 56))
_SHARES = (0.25, 0.4, 0.6, 0.8)  # of each layer's neurons
_BATCH = 512
_HEADROOM = 1.3  # training is slow, so it must promise a clear gain


def _trained(problem: Problem, start: Network, steps: int, rate: float) -> Network:
    """Train `start`, which has standardised inputs and outputs, and return it in the user's units."""
    x, y, weights = problem.many_rows
    problem.budget.spend(steps * (3e-4 + 1e-10 * _BATCH * start.cost))
    centre = problem.y.mean(axis=0)
    targets = ((y - centre) / problem.scale).astype(np.float32)
    network = train(start, x, targets, weights=weights, steps=steps, batch=_BATCH, rate=rate, seed=problem.seed)
    return network.with_input_scaling(*problem.standardisation).with_output_scaling(problem.scale, centre)


def _enter(pool: CandidatePool, method: str, starts: Sequence[Network], steps: int, rate: float) -> None:
    """Train the networks two at a time, cheapest first, and enter them in the pool."""
    for first in range(0, len(starts), 2):
        pair = [start for start in starts[first : first + 2] if pool.could_win(_HEADROOM * price(start))]
        for network in pool.problem.budget.in_parallel(lambda start: _trained(pool.problem, start, steps, rate), pair):
            if pool.could_win(price(network)):
                pool.enter(method, f"{method} {network!r}", network)


def propose_students(pool: CandidatePool) -> None:
    """Propose dense students, unless a sparse one has come close: these would then do no better."""
    if any(candidate.method != "integer" for candidate in pool.ranking()):
        return
    teacher, seed = pool.problem.network, pool.problem.seed
    activation = "relu" if teacher.graph.dense_layers[0].activation.name.endswith("relu") else "smooth_clip"
    shapes = ([teacher.inputs, *hidden, teacher.outputs] for hidden in _SHAPES)
    starts = [Network.random(widths, activation, "identity", seed) for widths in shapes]
    _enter(pool, "student", [start for start in starts if start.cost < teacher.cost / 3], 16_000, 0.01)


def propose_pruned(pool: CandidatePool) -> None:
    problem = pool.problem
    if not isinstance(problem.network, Network):
        return
    scale, _ = problem.standardisation
    inverse = np.divide(1, scale, out=np.zeros_like(scale), where=scale != 0)
    starts = [
        network.with_input_scaling(inverse, problem.x.mean(axis=0)).with_output_scaling(
            1 / problem.scale, -problem.y.mean(axis=0) / problem.scale
        )
        for network in _merged(problem)
    ]
    _enter(pool, "pruned", starts, 4000, 0.002)


def _merged(problem: Problem) -> Iterator[Network]:
    """The network with fewer neurons in each layer. Those that stay stand in for the others, by least squares."""
    network = chain_of(problem.network, "pruning")
    predicted, caches = network.forward(problem.x.T)
    pulls = network.sensitivities(caches, np.broadcast_to(1 / problem.scale[:, None], predicted.shape))
    rankings = []
    for (pull, _), cache in zip(pulls, caches[1:], strict=False):
        values = (cache.a - cache.a.mean(axis=1, keepdims=True)) * np.sqrt(np.mean(pull**2, axis=1, keepdims=True))
        rankings.append(scipy.linalg.qr(values @ values.T, mode="r", pivoting=True)[1])
    for share in _SHARES if rankings else ():
        layers, values = [], caches[0].a
        for number, (layer, cache) in enumerate(zip(network.layers, caches, strict=True)):
            size = max(round(share * len(layer.bias)), min(len(layer.bias), network.outputs))
            kept = rankings[number][:size] if number < len(rankings) else slice(None)
            weights, bias = layer.weights[kept], layer.bias[kept]
            if number:
                fit = np.linalg.lstsq(np.vstack([values, np.ones(values.shape[1])]).T, cache.z[kept].T, rcond=1e-4)[0]
                weights, bias = fit[:-1].T, fit[-1]
            layers.append(Layer(weights, bias, layer.activation))
            values = layer.activation(weights @ values + bias[:, None])
        yield Network.from_layers(layers)
