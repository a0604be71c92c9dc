"""A small network with a cheap activation, fitted to the large one. It follows kinks that polynomials miss."""

from __future__ import annotations

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.network.network import Network
from surrogate_net.simplifier.contest import Contest
from surrogate_net.simplifier.fitting import polish_network
from surrogate_net.simplifier.methods.ending import Ending, endings

_WIDTHS = (2, 3, 4, 5, 6, 8, 10, 12, 15, 18, 22, 27, 32)
_ACTIVATION = "smooth_clip"
_STEPS = 120


def propose(contest: Contest) -> None:
    problem = contest.problem
    scale, offset = problem.standardisation
    x = problem.x * scale + offset
    for ending in endings(problem):
        rng = np.random.default_rng(problem.seed)
        student = None
        for width in _WIDTHS:
            student = _widened(student, width, x, ending, rng)
            if not contest.could_win(student.cost):
                break
            student = polish_network(student, x, problem, _STEPS)
            body = student.with_input_scaling(scale, offset)
            contest.enter("student", f"student of {width} neurons{ending}", body)


def _widened(student: Network | None, width: int, x: Array, ending: Ending, rng: np.random.Generator) -> Network:
    """Add neurons that each bend at some sample, and fit the output weights to the ending's input."""
    old_weights, old_bias = student.layers[0][:2] if student else (np.zeros((0, x.shape[1])), np.zeros(0))
    new = rng.normal(0, 0.5 / x.shape[1] ** 0.5, (width - len(old_bias), x.shape[1]))
    weights = np.vstack([old_weights, new])
    bias = np.concatenate([old_bias, -np.sum(new * x[rng.integers(len(x), size=len(new))], axis=1)])
    hidden = Network.from_layers([(weights, bias, _ACTIVATION)])
    features = np.column_stack([hidden.predict(x), np.ones(len(x))])
    root = np.sqrt(ending.influence.mean(axis=1, keepdims=True))
    last = np.linalg.lstsq(features * root, ending.z * root, rcond=1e-4)[0].T
    return ending.finish(Network.from_layers([*hidden.layers, (last[:, :-1], last[:, -1], ending.activation)]))
