"""Fitting a network to the mean subgrid dissipation, given its inputs.

The dissipation Π at a cell is mostly noise, and a least-squares fit of the stress dissipates too little.
With K the closure's dissipation per unit of output c, the loss Σ K (c − Π/K)² is least when, among the cells
with any given inputs, Σ K c = Σ Π: the closure then removes the right energy on average.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from solver.studies.training.data import Table
from solver.studies.training.recipe import Recipe
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.network.network import Network
from surrogate_net.network.training import train

_LOSS_TOLERANCE = 0.002  # relative: a validation loss this close to the best counts as equal
_TYPICAL_ROWS = 400_000


class Trial(NamedTuple):
    network: Network
    validation_loss: float  # the best constant output scores −1, and lower is better


def _loss(table: Table, outputs: Array | float) -> float:
    """Σ K (c − Π/K)², without the term that does not depend on c."""
    return float(np.sum(outputs * (table.capacity * outputs - 2 * table.dissipation)))


def split(table: Table) -> tuple[Table, Table]:
    fitting, validation = (Table(*(column[rows] for column in table)) for rows in (~table.held_out, table.held_out))
    if not len(fitting.inputs) or not len(validation.inputs):
        raise InputError(
            "no rows to fit or to validate on: the data have fewer snapshots than hold_out_every, "
            "or closure.viscosity is zero throughout"
        )
    return fitting, validation


def typical_rows(table: Table, seed: int) -> Array:
    """A sample of the inputs: half drawn uniformly, and half in proportion to the dissipation per unit of output."""
    chances = 0.5 / len(table.capacity) + 0.5 * table.capacity / table.capacity.sum()
    return np.random.default_rng(seed).choice(table.inputs, min(_TYPICAL_ROWS, 4 * len(chances)), p=chances)


def _standardising(inputs: Array) -> tuple[Array, Array]:
    """The scale and the offset. An input that never changes gets no weight."""
    mean, deviation = inputs.mean(axis=0), inputs.std(axis=0)
    scale = np.divide(1, deviation, out=np.zeros_like(mean), where=deviation > 1e-12 * np.abs(mean))
    return scale, -mean * scale


def fit(recipe: Recipe, hidden: Sequence[int], fitting: Table, validation: Table) -> Trial:
    scale, offset = _standardising(fitting.inputs)
    network = train(
        Network.random([len(scale), *hidden, 1], seed=recipe.seed),
        (fitting.inputs * scale + offset).astype(np.float32),
        (fitting.dissipation / fitting.capacity)[:, None].astype(np.float32),
        weights=fitting.capacity / fitting.capacity.mean(),
        steps=recipe.fit.steps,
        batch=recipe.fit.batch,
        decay=recipe.fit.decay,
        seed=recipe.seed,
    )
    network = network.with_input_scaling(scale, offset).with_names(list(recipe.closure.inputs), recipe.closure.outputs)
    constant = _loss(validation, validation.dissipation.sum() / validation.capacity.sum())
    return Trial(network, _loss(validation, network.predict(validation.inputs)[:, 0]) / abs(constant))


def choose(trials: Sequence[Trial]) -> Network:
    """The cheapest network whose validation loss is as good as the best."""
    best = min(trial.validation_loss for trial in trials)
    good = [trial.network for trial in trials if trial.validation_loss <= best + _LOSS_TOLERANCE * abs(best)]
    return min(good, key=lambda network: network.cost)


def refit(recipe: Recipe, network: Network, rows: Array, wanted: Array) -> tuple[Network, float]:
    """The network trained further, to give `wanted` on these rows, and its RMS error over their RMS."""
    scale, offset = _standardising(rows)
    back = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
    network = train(
        network.with_input_scaling(back, rows.mean(axis=0)),
        (rows * scale + offset).astype(np.float32),
        wanted.astype(np.float32),
        steps=2 * recipe.fit.steps,
        batch=max(recipe.fit.batch // 4, 1),
        seed=recipe.seed,
    ).with_input_scaling(scale, offset)
    return network, float(np.linalg.norm(network.predict(rows) - wanted) / np.linalg.norm(wanted))
