"""Finding a surrogate's trusted region by comparing it with the network at probe points. It is no proof."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.guard import Guard
from surrogate_net.simplifier.regions import region_of

# Errors in tolerances. The promise is 10; the margins cover what lies between probes, and float32 rounding.
PROBE_LIMIT, CLIMB_LIMIT = 7.0, 8.5

_RANDOM_PROBES, _NEAR_PROBES = 600_000, 60_000
_CLIMBERS, _CLIMB_STEPS = 4000, 24

Function = Callable[[Array], Array]


def _worst(x: Array, errors: Array, guard: Guard) -> Array:
    """Starting points for `_climb`: the trusted ones that err most. Only as many are sorted as needed."""
    count = 2 * _CLIMBERS
    while True:
        least = np.partition(errors, -count)[-count] if count < len(x) else -np.inf
        chosen = np.flatnonzero(errors >= least)
        chosen = chosen[guard.trusts(x[chosen])]
        if len(chosen) >= _CLIMBERS or count >= len(x):
            return x[chosen[np.argsort(-errors[chosen], kind="stable")[:_CLIMBERS]]]
        count *= 4


class Prober:
    """Holds the exact network's answers at the probes, which serve every candidate."""

    def __init__(self, exact: Function, samples: Array, seed: int) -> None:
        self._exact, self._samples, self._seed = exact, samples, seed
        self.region = region_of(samples)
        self.widest = self.region.widest

    @cached_property
    def _corners(self) -> tuple[Array, Array]:
        x = self.region.corners()
        return x, self._exact(x)

    @cached_property
    def near(self) -> tuple[Array, Array]:
        """Points on and around the samples, with their answers."""
        samples = self._samples[:_NEAR_PROBES]
        x = np.vstack([self.region.around(samples, _NEAR_PROBES, 0.0, np.random.default_rng(self._seed)), samples])
        return x, self._exact(x)

    @cached_property
    def _anywhere(self) -> tuple[Array, Array]:
        rng = np.random.default_rng(self._seed + 3)
        beside = self.region.around(self._samples[:_NEAR_PROBES], _NEAR_PROBES, 0.6, rng)
        x = np.vstack([self.region.anywhere(_RANDOM_PROBES, rng), beside])
        return x, self._exact(x)

    def guard(self, candidate: Function, unit: Array, hopeless: Callable[[Guard], bool]) -> Guard:
        """Trust only where no probe errs by much, and where no search finds a worse point.

        `unit` is one tolerance of each output. Once the guard is `hopeless`, it is returned unfinished.
        """

        def errors_at(x: Array, exact: Array) -> Array:
            with np.errstate(all="ignore"):
                return np.nan_to_num(np.abs((candidate(x) - exact) / unit).max(axis=1), nan=np.inf)

        # The probes that decide how many samples fall back come first, so that a poor candidate leaves early.
        x, errors = self.near[0], errors_at(*self.near)
        if hopeless(guard := self.region.without(self.widest, x[errors > PROBE_LIMIT])):
            return guard
        if hopeless(guard := self.region.with_corners(guard, errors_at(*self._corners) <= PROBE_LIMIT)):
            return guard
        trusted = guard.trusts(self._anywhere[0])
        more, exact = (part[trusted] for part in self._anywhere)
        x, errors = np.vstack([x, more]), np.concatenate([errors, errors_at(more, exact)])
        failures, rng = x[errors > PROBE_LIMIT], np.random.default_rng(self._seed + 1)
        while not hopeless(guard := self.region.without(guard, failures)):
            failures = self._climb(lambda x: errors_at(x, self._exact(x)), guard, _worst(x, errors, guard), rng)
            if not len(failures):
                break
        if guard.trusted.all() or not guard.trusted.any():
            guard = replace(guard, trusted=np.full((1,) * guard.trusted.ndim, guard.trusted.all()))
        return guard

    def _climb(self, errors_at: Function, guard: Guard, x: Array, rng: np.random.Generator) -> Array:
        """Walk each point uphill in error, and return the trusted points found where that is too large."""
        errors, failures = errors_at(x), []
        for step in np.geomspace(0.5, 0.03, _CLIMB_STEPS):
            trial = self.region.moved(x, step * rng.standard_normal(x.shape))
            trial_errors = np.where(guard.trusts(trial), errors_at(trial), -1)
            failures.append(trial[trial_errors > CLIMB_LIMIT])
            better = (trial_errors > errors) & (trial_errors <= CLIMB_LIMIT)
            x[better], errors[better] = trial[better], trial_errors[better]
        return np.vstack(failures)
