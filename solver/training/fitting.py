"""Fitting a network to the mean subgrid dissipation, given its inputs.

The dissipation Π at a node is mostly noise, and a least-squares fit of the stress dissipates too little.
With K the closure's dissipation per unit of output c, the loss Σ K (c − Π/K)² is least when, among the nodes
with any given inputs, Σ K c = Σ Π: the closure then removes the right energy on average.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from solver.training.data import Table
from solver.training.recipe import Recipe
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.network.network import Network
from surrogate_net.network.training import train

_AS_GOOD = 0.002


class Trial(NamedTuple):
    network: Network
    validation_loss: float  # the best constant output scores −1, and lower is better


def _loss(table: Table, outputs: Array | float) -> float:
    """Σ K (c − Π/K)², without the term that does not depend on c."""
    return float(np.sum(outputs * (table.capacity * outputs - 2 * table.dissipation)))


def split(table: Table, hold_out_every: int) -> tuple[Table, Table]:
    """Whole snapshots are held out, since neighbouring nodes of one snapshot are alike."""
    held = table.snapshot % hold_out_every == hold_out_every - 1
    counts = table.capacity > 1e-9 * table.capacity.mean()
    fitting, validation = (Table(*(column[rows & counts] for column in table)) for rows in (~held, held))
    if not len(fitting.inputs) or not len(validation.inputs):
        raise InputError(
            "no rows to fit or to validate on: the run gives fewer snapshots than data.hold_out_every, "
            "or closure.viscosity is zero throughout"
        )
    return fitting, validation


def fit(recipe: Recipe, hidden: Sequence[int], fitting: Table, validation: Table) -> Trial:
    mean, deviation = fitting.inputs.mean(axis=0), fitting.inputs.std(axis=0)
    scale = np.divide(1, deviation, out=np.zeros_like(mean), where=deviation > 1e-12 * np.abs(mean))
    network = train(
        Network.random([len(mean), *hidden, 1], seed=recipe.seed),
        ((fitting.inputs - mean) * scale).astype(np.float32),
        (fitting.dissipation / fitting.capacity)[:, None].astype(np.float32),
        weights=fitting.capacity / fitting.capacity.mean(),
        steps=recipe.fit.steps,
        batch=recipe.fit.batch,
        decay=recipe.fit.decay,
        seed=recipe.seed,
    )
    network = network.with_input_scaling(scale, -mean * scale)
    network = network.with_names(list(recipe.closure.inputs), recipe.closure.outputs)
    constant = _loss(validation, validation.dissipation.sum() / validation.capacity.sum())
    return Trial(network, _loss(validation, network.predict(validation.inputs)[:, 0]) / abs(constant))


def choose(trials: Sequence[Trial]) -> Network:
    """The cheapest network whose validation loss is as good as the best."""
    best = min(trial.validation_loss for trial in trials)
    good = [trial.network for trial in trials if trial.validation_loss <= best + _AS_GOOD * abs(best)]
    return min(good, key=lambda network: network.cost)
