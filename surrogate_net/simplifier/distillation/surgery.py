"""Changes to a chain's shape. After each, least squares makes up for as much of the change as it can."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.activations import Activation
from surrogate_net.core.model import Layer
from surrogate_net.core.steps import rounding_cost
from surrogate_net.simplifier.distillation.chain import Chain
from surrogate_net.simplifier.distillation.kernels import BATCH
from surrogate_net.simplifier.distillation.split import IDENTITY
from surrogate_net.simplifier.distillation.trainer import Trainer

_BATCHES = 16
_WORTH_FACTORING = 0.97
_FIRST_SPREAD = 0.5  # of an untrained neuron's sum


def widths_of(layers: Sequence[Layer]) -> list[int]:
    return [layers[0].weights.shape[1], *(len(layer.bias) for layer in layers)]


def cost_of(layers: Sequence[Layer], widths: Sequence[int] = ()) -> float:
    """With each layer in float32 or in 16 bits, whichever costs less; and with other `widths`, if they are given."""
    return sum(
        min(inputs * neurons, inputs * neurons / 2 + rounding_cost(inputs, neurons)) + neurons * layer.activation.cost
        for layer, (inputs, neurons) in zip(layers, pairwise(widths or widths_of(layers)), strict=True)
    )


def untrained(trainer: Trainer, hidden: Sequence[int], activation: Activation) -> list[Layer]:
    features = values = trainer.features(4)
    layers, rng = [], trainer.rng
    for width in hidden:
        weights = rng.standard_normal((width, len(values)))
        weights *= _FIRST_SPREAD / ((weights @ values).std(axis=1, keepdims=True) + 1e-9)
        layers.append(
            Layer(weights, _FIRST_SPREAD * rng.uniform(-1, 1, width) - weights @ values.mean(axis=1), activation)
        )
        values = activation(layers[-1].sums(values))
    # The last layer starts as a ridge regression, so that no output starts where a clamp hides its slope.
    targets, centred = trainer.targets(features), values - values.mean(axis=1, keepdims=True)
    covariance = centred @ centred.T
    weights = np.linalg.solve(covariance + np.diag(0.1 * np.diag(covariance) + 1e-9), centred @ targets.T).T
    return [*layers, Layer(weights, targets.mean(axis=1) - weights @ values.mean(axis=1), IDENTITY)]


def widened(trainer: Trainer, layers: Sequence[Layer], factor: float) -> list[Layer]:
    """The same function, with more neurons in each hidden layer. Each is near an old one, and feeds nothing yet."""
    changed, rng = list(layers), trainer.rng
    for n in range(len(layers) - 1):
        (weights, bias, activation), after = changed[n], changed[n + 1]
        added = max(round((factor - 1) * len(bias)), 0)
        mixing = 0.7 * np.eye(len(bias))[rng.integers(len(bias), size=added)]
        mixing += 0.5 * rng.standard_normal(mixing.shape) / len(bias) ** 0.5
        changed[n] = Layer(np.vstack([weights, mixing @ weights]), np.append(bias, mixing @ bias), activation)
        changed[n + 1] = after._replace(weights=np.pad(after.weights, ((0, 0), (0, added))))
    return changed


def _moments(
    trainer: Trainer, layers: Sequence[Layer], probes: Sequence[Array] = ()
) -> tuple[list[Array], list[Array]]:
    """For each layer, the mean products of its inputs and a 1, and those of the errors' slopes by its sums."""
    chain = Chain.of(layers)
    trainer.problem.budget.spend((1.5 * _BATCHES + len(probes) / 2) * trainer.step_seconds(chain.widths))
    inputs, pulls = [np.zeros((n + 1, n + 1)) for n in chain.widths[:-1]], [np.zeros((n, n)) for n in chain.widths[1:]]

    def add_inputs() -> None:
        for moments, values in zip(inputs, (values.astype(np.float64) for values in chain.values), strict=False):
            moments += values @ values.T

    with np.errstate(all="ignore"):
        for _ in range(_BATCHES):
            for moments, slopes in zip(pulls, trainer.slopes(chain, at_random=True), strict=True):
                moments += slopes @ slopes.T / (_BATCHES * BATCH)
            add_inputs()
        for features in probes:
            chain.forward(features)
            add_inputs()
    return [moments / moments[-1, -1] for moments in inputs], pulls


def sensitivity(trainer: Trainer, layers: Sequence[Layer]) -> float:
    """The outputs' RMS error, in tolerances, for each unit of random change in all the weights."""
    squares = sum(np.trace(inputs) * np.trace(pulls) for inputs, pulls in zip(*_moments(trainer, layers), strict=True))
    return float(squares / trainer.problem.network.outputs) ** 0.5 + 1e-30


def merged(layers: Sequence[Layer], inputs: list[Array], pulls: list[Array], bargain: float) -> list[Layer]:
    """With neurons merged into the others. The next to go is the one that does least harm for the work that it saves.

    That harm is the part of its values that the others cannot give, times the errors' slope by them.
    """
    matrices, widths = [np.column_stack(layer[:2]) for layer in layers], widths_of(layers)
    kept = [np.ones(width + 1, bool) for width in widths]
    inverses = [np.linalg.inv(moments + np.diag(1e-9 * np.diag(moments) + 1e-9)) for moments in inputs]

    def harms(n: int) -> Array:
        slopes = np.sum(matrices[n] * (pulls[n] @ matrices[n]), axis=0)
        return np.where(kept[n] & (widths[n] > 1), slopes / np.maximum(np.diag(inverses[n]), 1e-300), np.inf)[:-1]

    def saving(n: int) -> float:
        return cost_of(layers, widths) - cost_of(layers, [width - (m == n) for m, width in enumerate(widths)])

    by_layer = {n: harms(n) for n in range(1, len(layers))}
    while by_layer:
        n = min(by_layer, key=lambda n: by_layer[n].min() / saving(n))
        neuron = int(by_layer[n].argmin())
        if not by_layer[n][neuron] < bargain * saving(n):
            break
        others = inverses[n][neuron] / inverses[n][neuron, neuron]
        matrices[n] -= np.outer(matrices[n][:, neuron], others)
        inverses[n] -= np.outer(inverses[n][:, neuron], others)
        kept[n][neuron] = False
        widths[n] -= 1
        by_layer[n] = harms(n)
    matrices = [
        matrix[np.ix_(rows[:-1], columns)] for matrix, (columns, rows) in zip(matrices, pairwise(kept), strict=True)
    ]
    return [Layer(m[:, :-1], m[:, -1], layer.activation) for m, layer in zip(matrices, layers, strict=True)]


def _factored(layer: Layer, inputs: Array, pulls: Array, bargain: float) -> list[Layer]:
    """The layer as two of a lower rank, if some rank is worth its harm."""
    mean = inputs[-1, :-1]
    covariance = inputs[:-1, :-1] - np.outer(mean, mean)
    root = np.linalg.cholesky(pulls + (1e-4 * np.trace(pulls) / len(pulls) + 1e-30) * np.eye(len(pulls))).T
    weighted = root @ layer.weights
    harms, axes = (part[..., ::-1] for part in np.linalg.eigh(weighted @ covariance @ weighted.T))
    sizes = np.sqrt(np.maximum(harms, 1e-30))
    first, second = axes.T @ weighted / sizes[:, None], np.linalg.solve(root, axes) * sizes

    def pair(rank: int) -> list[Layer]:
        return [
            Layer(first[:rank], -first[:rank] @ mean, IDENTITY),
            Layer(second[:, :rank], layer.bias + layer.weights @ mean, layer.activation),
        ]

    def loss(rank: int) -> float:
        return harms[rank:].sum() + bargain * cost_of(pair(rank))

    rank = min(range(1, len(harms) + 1), key=loss)
    return pair(rank) if loss(rank) < bargain * _WORTH_FACTORING * cost_of([layer]) else [layer]


def cut(trainer: Trainer, layers: Sequence[Layer], bargain: float) -> list[Layer]:
    """With lower ranks and fewer neurons, where the squared errors rise by under `bargain` a unit of cost saved."""
    inputs, pulls = _moments(trainer, layers)
    is_narrow = [False, *(layer.activation == IDENTITY for layer in layers[:-1]), False]
    changed: list[Layer] = []
    for n, layer in enumerate(layers):
        changed += [layer] if is_narrow[n] or is_narrow[n + 1] else _factored(layer, inputs[n], pulls[n], bargain)
    if len(changed) > len(layers):
        inputs, pulls = _moments(trainer, changed)
    return multiplied_out(merged(changed, inputs, pulls, bargain))


def trimmed(trainer: Trainer, layers: Sequence[Layer], bargain: float) -> list[Layer]:
    """With fewer neurons, as `cut` gives, but judged at the guard's probes: a ReLU may be on for very few rows."""
    return merged(layers, *_moments(trainer, layers, trainer.probes()), bargain)


def multiplied_out(layers: Sequence[Layer]) -> list[Layer]:
    """With each linear layer folded into the next, where that costs less."""
    changed = [layers[0]]
    for weights, bias, activation in layers[1:]:
        before, layer = changed[-1], Layer(weights, bias, activation)
        both = Layer(weights @ before.weights, weights @ before.bias + bias, activation)
        if before.activation == IDENTITY and cost_of([both]) <= cost_of([before, layer]):
            changed[-1] = both
        else:
            changed.append(layer)
    return changed
