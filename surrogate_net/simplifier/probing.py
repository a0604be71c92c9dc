"""Finding where a surrogate may be trusted, by asking the exact network. This is evidence, not proof."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.simplifier.guard import Guard

# Errors in tolerances. The promise is 10; the margins cover what lies between probes, and float32 rounding.
PROBE_LIMIT, CLIMB_LIMIT = 7.0, 8.5

_MAX_CORNERS, _MAX_CELLS_PER_AXIS = 600_000, 32
_RANDOM_PROBES = 600_000
_CLIMBERS, _CLIMB_STEPS = 4000, 24
_MARGIN = 0.02  # of the samples' range, added to each side of the box

Function = Callable[[Array], Array]


def open_guard(samples: Array) -> Guard:
    """The box around the samples, in as many cells as can be probed, with all of them trusted."""
    low, high = samples.min(axis=0), samples.max(axis=0)
    margin = _MARGIN * (high - low)
    low = np.nextafter((low - margin).astype(np.float32), np.float32(-np.inf)).astype(np.float64)
    high = np.nextafter((high + margin).astype(np.float32), np.float32(np.inf)).astype(np.float64)
    varies = margin > 1e-30
    per_axis = np.clip(int(_MAX_CORNERS ** (1 / max(varies.sum(), 1))) - 1, 1, _MAX_CELLS_PER_AXIS)
    return Guard(low, high, np.ones(np.where(varies, per_axis, 1), bool))


def points_in_cells(guard: Guard, cells: Array, rng: np.random.Generator, reach: float = 0.0) -> Array:
    """A random point in each of `cells`, widened on all sides by `reach` cells but kept within the box."""
    corner = np.column_stack(np.unravel_index(cells, guard.trusted.shape))
    position = corner + rng.uniform(-reach, 1 + reach, corner.shape)
    return np.clip(guard.low + position * guard.cell_size, guard.low, guard.high)


class Prober:
    """Holds the exact network's answers at the probes, which serve every candidate.

    `exact` and each candidate give outputs; `unit` is the error of one tolerance, for each output.
    """

    def __init__(self, exact: Function, samples: Array, unit: Array, seed: int) -> None:
        self._exact, self._samples, self._unit, self._seed = exact, samples, unit, seed
        self.open = open_guard(samples)

    @cached_property
    def _corners(self) -> tuple[Array, Array] | None:
        """The corners of every cell and the answers there, unless there are too many inputs to list them."""
        guard = self.open
        if np.prod(np.add(guard.trusted.shape, 1.0)) > 4 * _MAX_CORNERS:
            return None
        axes = map(np.linspace, guard.low, guard.high, np.add(guard.trusted.shape, 1))
        x = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(guard.low))
        return x, self._exact(x)

    @cached_property
    def _scattered(self) -> tuple[Array, Array, Array]:
        """Points in every cell, and more on and around the samples, with their answers and their cells."""
        guard, rng = self.open, np.random.default_rng(self._seed)
        everywhere = np.resize(np.arange(guard.trusted.size), max(_RANDOM_PROBES, 2 * guard.trusted.size))
        near = guard.cell_of(self._samples[rng.integers(len(self._samples), size=_RANDOM_PROBES // 6)])
        samples = self._samples[: _RANDOM_PROBES // 6]
        x = np.vstack([points_in_cells(guard, everywhere, rng), points_in_cells(guard, near, rng, 0.5), samples])
        return x, self._exact(x), guard.cell_of(x)

    def _errors(self, candidate: Function, x: Array, exact: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.nan_to_num(np.abs((candidate(x) - exact) / self._unit).max(axis=1), nan=np.inf)

    def guard(self, candidate: Function) -> Guard:
        """Trust the cells in which no probe errs by much, and where no search finds a worse point."""
        trusted = np.ones(self.open.trusted.shape, bool)
        x, exact, cells = self._scattered
        errors = self._errors(candidate, x, exact)
        trusted.ravel()[cells[errors > PROBE_LIMIT]] = False
        if self._corners:
            fine = (self._errors(candidate, *self._corners) <= PROBE_LIMIT).reshape(np.add(trusted.shape, 1))
            for axis in range(trusted.ndim):
                fine = np.delete(fine, 0, axis) & np.delete(fine, -1, axis)
            trusted &= fine

        rng = np.random.default_rng(self._seed + 1)
        while trusted.any():
            starts = np.flatnonzero(trusted.ravel()[cells])
            starts = starts[np.argsort(errors[starts])[-_CLIMBERS:]]
            if not self._climb(candidate, x[starts], errors[starts], trusted.ravel(), rng):
                break
        if trusted.all() or not trusted.any():
            trusted = np.full((1,) * trusted.ndim, trusted.all())
        return Guard(self.open.low, self.open.high, trusted)

    def _climb(self, candidate: Function, x: Array, errors: Array, trusted: Array, rng: np.random.Generator) -> bool:
        """Walk each point uphill in error, distrust the cells where that gets too large, and say if any did."""
        guard, found = self.open, False
        for step in np.geomspace(0.5, 0.03, _CLIMB_STEPS):
            trial = np.clip(x + step * guard.cell_size * rng.standard_normal(x.shape), guard.low, guard.high)
            cells, trial_errors = guard.cell_of(trial), self._errors(candidate, trial, self._exact(trial))
            too_large = trusted[cells] & (trial_errors > CLIMB_LIMIT)
            found |= bool(too_large.any())
            trusted[cells[too_large]] = False
            better = trusted[cells] & (trial_errors > errors)
            x[better], errors[better] = trial[better], trial_errors[better]
        return found
