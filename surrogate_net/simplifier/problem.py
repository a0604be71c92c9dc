"""The samples, split three ways: to fit candidates, to choose among them, and to report on the winner."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from surrogate_net.arrays import Array, as_rows, require_finite
from surrogate_net.errors import InputError
from surrogate_net.network.network import Network
from surrogate_net.simplifier.probing import PROBE_LIMIT, Prober

MIN_SAMPLES = 100
MAX_INPUTS = 32
_LARGEST_INPUT = 1e30
_FIT_ROWS, _COVER_ROWS, _HELD_OUT_ROWS = 6000, 3000, 100_000
_COVER_WEIGHT = 0.1
_HARD_ROWS, _HARD_WEIGHT = 1000, 0.03
_MANY_ROWS, _KEPT_ROWS = 300_000, 1500


class Rows(NamedTuple):
    x: Array
    y: Array


class Problem:
    def __init__(self, network: Network, samples: ArrayLike, tolerance: float, seed: int) -> None:
        if not 0 < tolerance < 1:
            raise InputError(f"the tolerance is a fraction between 0 and 1, such as 0.01, not {tolerance}")
        if network.inputs > MAX_INPUTS:
            raise InputError(f"a network of {network.inputs} inputs is past the simplifier's limit of {MAX_INPUTS}")
        x = as_rows(samples, network.inputs, "samples").astype(np.float64)
        require_finite(x, "samples")
        if len(x) < MIN_SAMPLES:
            raise InputError(f"simplifying needs at least {MIN_SAMPLES} samples, not {len(x)}")
        if np.abs(x).max() > _LARGEST_INPUT:
            raise InputError(f"samples must be smaller than {_LARGEST_INPUT:g}, to fit in float32")
        self.network, self.tolerance, self.seed = network, tolerance, seed

        rng = np.random.default_rng(seed)
        x = rng.permutation(x)
        held = min(len(x) // 4, _HELD_OUT_ROWS)
        self.test, self.selection = (Rows(part, network(part)) for part in (x[:held], x[held : 2 * held]))
        self.samples = fit = x[2 * held :]
        y = network(x[: 4 * _HELD_OUT_ROWS])
        require_finite(y, "the network's outputs")
        # The floor gives a constant output a scale, at the level of float32 rounding.
        self.scale = np.maximum(y.std(axis=0), 1e-6 * np.abs(y).max(axis=0) + 1e-30)
        self.prober = Prober(network, x[held:], seed)

        # A region is trusted only if the fit holds all over it, so points that cover it join the samples.
        fit, cover = fit[:_FIT_ROWS], self.prober.region.around(fit, _COVER_ROWS, 0.05, rng)
        shares = np.repeat([(1 - _COVER_WEIGHT) / len(fit), _COVER_WEIGHT / len(cover)], [len(fit), len(cover)])
        order = rng.permutation(len(shares))  # so that any leading part is a fair subset
        self.x, self.weights = np.vstack([fit, cover])[order], shares[order]
        self.y = network(self.x)

    @property
    def kept_samples(self) -> Array:
        return self.samples[:_KEPT_ROWS].astype(np.float32)

    def with_tolerance(self, tolerance: float) -> Problem:
        """The problem at another tolerance, with the same rows and probes."""
        problem = copy.copy(self)
        problem.tolerance = tolerance
        return problem

    def with_hard_rows(self, predict: Callable[[Array], Array]) -> Problem:
        """With fitting rows added near the samples, where `predict` errs nearly enough to be distrusted."""
        x, y = self.prober.near
        errors = np.nan_to_num(np.abs((predict(x) - y) / self.scale).max(axis=1), nan=np.inf)
        hard = np.flatnonzero(errors > 0.7 * PROBE_LIMIT * self.tolerance)[:_HARD_ROWS]
        if len(hard) < 10:
            return self
        problem, weight = copy.copy(self), _HARD_WEIGHT / max(len(hard), _HARD_ROWS / 4)
        problem.x, problem.y = np.vstack([self.x, x[hard]]), np.vstack([self.y, y[hard]])
        problem.weights = np.append(self.weights, np.full(len(hard), weight))
        problem.standardisation = self.standardisation
        vars(problem).pop("standardised", None)
        return problem

    @cached_property
    def many_rows(self) -> tuple[Array, Array, Array]:
        """Far more rows, for fits with thousands of weights: standardised inputs, exact outputs, and weights."""
        rng, region = np.random.default_rng(self.seed + 2), self.prober.region
        near = rng.choice(self.samples, _MANY_ROWS)
        jitter = 0.05 if len(self.samples) < _MANY_ROWS / 4 else 0
        near += jitter * self.samples.std(axis=0) * rng.standard_normal(near.shape)
        x = np.vstack([near, region.around(self.samples, _MANY_ROWS, 0.1, rng)])
        weights = np.repeat([2 - 4 * _COVER_WEIGHT, 4 * _COVER_WEIGHT], _MANY_ROWS)
        scale, offset = self.standardisation
        return (x * scale + offset).astype(np.float32), self.network(x), weights

    @cached_property
    def standardisation(self) -> tuple[Array, Array]:
        """(scale, offset) such that scale · x + offset has mean 0 and deviation 1, or is 0 if x is constant."""
        varies = np.ptp(self.selection.x, axis=0) > 0
        scale = np.divide(1, self.x.std(axis=0), out=np.zeros(self.network.inputs), where=varies)
        return scale, -scale * self.x.mean(axis=0)

    @cached_property
    def standardised(self) -> Array:
        """The fitting rows' inputs after that standardisation, with one column for each row."""
        scale, offset = self.standardisation
        return np.ascontiguousarray((self.x * scale + offset).T)

    def fit_error(self, predicted: Array) -> float:
        """The weighted error of the worst output on the fitting rows."""
        with np.errstate(all="ignore"):
            error = np.sqrt(self.weights @ ((predicted - self.y) / self.scale) ** 2).max()
        return float(np.nan_to_num(error, nan=np.inf))
