"""Finding a surrogate's trusted region by comparing it with the network at probe points. It is no proof."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.guard import Guard
from surrogate_net.simplifier.regions import Cells, Region

# Errors in tolerances. The promise is 10; the margins cover what lies between probes, and float32 rounding.
PROBE_LIMIT, CLIMB_LIMIT = 7.0, 8.5

RANDOM_PROBES, _NEAR_PROBES = 600_000, 60_000
_CLIMBERS, _CLIMB_STEPS, _MOST_CLIMBS = 4000, 24, 12
_CLIMBING_WORK = 2e10  # multiply-adds of the network
_CHUNK = 30_000  # probes between two looks at whether a guard is hopeless

Function = Callable[[Array], Array]
Probes = tuple[Array, Array]  # points, and the exact network's answers


def _worst(x: Array, errors: Array, guard: Guard, wanted: int) -> Array:
    """Starting points for `_climb`: the trusted ones that err most. Only as many are sorted as needed."""
    count = 2 * wanted
    while True:
        least = np.partition(errors, -count)[-count] if count < len(x) else -np.inf
        chosen = np.flatnonzero(errors >= least)
        chosen = chosen[guard.trusts(x[chosen])]
        if len(chosen) >= wanted or count >= len(x):
            return x[chosen[np.argsort(-errors[chosen], kind="stable")[:wanted]]]
        count *= 4


class Prober:
    """Holds the exact network's answers at the probes, which serve every candidate.

    `share` is that of the full number of probes, and `cost` the network's. `steered` gives further probes for a region.
    A region that holds a `tighter` one takes its near probes from that.
    """

    def __init__(
        self,
        exact: Function,
        region: Region,
        samples: Array,
        seed: int,
        share: float,
        cost: float,
        steered: Callable[[Region], Array],
        tighter: Prober | None = None,
    ) -> None:
        self._exact, self._samples, self._seed, self._tighter = exact, samples, seed, tighter
        self.region, self.widest, self._steered = region, region.widest, steered
        self._random, self._near = round(share * RANDOM_PROBES), round(min(2 * share, 1) * _NEAR_PROBES)
        self._climbers = round(share * _CLIMBERS)
        # Each climb takes out only the cells in which it fails, so scattered errors could keep it going for minutes.
        self._most_cell_climbs = max(int(_CLIMBING_WORK / ((cost + 1) * _CLIMBERS * _CLIMB_STEPS)), _MOST_CLIMBS)

    @property
    def count(self) -> int:
        """About how many points a candidate that passes is evaluated at."""
        return self._random + 3 * self._near + 2 * self._climbers * _CLIMB_STEPS

    @cached_property
    def _corners(self) -> Probes:
        x = self.region.corners()
        return x, self._exact(x)

    @cached_property
    def near(self) -> Probes:
        """Points on and around the samples."""
        if self._tighter:
            return self._tighter.near
        samples = self._samples[: self._near]
        x = np.vstack([self.region.around(samples, self._near, 0.0, np.random.default_rng(self._seed)), samples])
        return x, self._exact(x)

    @cached_property
    def anywhere(self) -> Probes:
        rng = np.random.default_rng(self._seed + 3)
        beside = (self._tighter or self).region.around(self._samples[: self._near], self._near, 0.6, rng)
        x = np.vstack([self._steered(self.region), self.region.anywhere(self._random, rng), beside])
        return x, self._exact(x)

    def guard(
        self,
        errors_at: Callable[[Array, Array], Array],
        hopeless: Callable[[Guard], bool],
        suspects: Array | None = None,
    ) -> Guard:
        """Trust only where no probe errs by much, and where no search finds a worse point.

        `errors_at(x, exact)` gives each row's error in tolerances. A `hopeless` guard is returned unfinished.
        """
        # The probes that decide how many samples fall back come first, so that a poor candidate leaves early.
        near = self.near
        if suspects is not None and len(suspects):
            near = np.vstack([near[0], suspects]), np.vstack([near[1], self._exact(suspects)])
        points, errors = [near[0]], [errors_at(*near)]
        if hopeless(guard := self.region.without(self.widest, points[0][errors[0] > PROBE_LIMIT])):
            return guard
        if hopeless(guard := self.region.with_corners(guard, errors_at(*self._corners) <= PROBE_LIMIT)):
            return guard
        has_cells, (x, exact) = isinstance(self.region, Cells), self.anywhere
        for rows in np.array_split(np.arange(len(x)), 1 if has_cells else len(x) // _CHUNK + 1):
            rows = rows[guard.trusts(x[rows])]
            points.append(x[rows])
            errors.append(errors_at(points[-1], exact[rows]))
            failures = points[-1][errors[-1] > PROBE_LIMIT]
            if len(failures) and hopeless(guard := self.region.without(guard, failures)):
                return guard
        probed, rng, climbs = (np.vstack(points), np.concatenate(errors)), np.random.default_rng(self._seed + 1), 0
        while len(failures := self._climb(errors_at, guard, _worst(*probed, guard, self._climbers), rng)):
            guard, climbs = self.region.without(guard, failures), climbs + 1
            if has_cells and climbs == self._most_cell_climbs // 12:  # give up the cells that no sample needs
                guard = replace(guard, trusted=guard.trusted & self.region.holding(self._samples, 1).trusted)
            if climbs == (self._most_cell_climbs if has_cells else _MOST_CLIMBS):
                guard = replace(guard, trusted=guard.trusted & False)
            if hopeless(guard):
                break
        return guard.merged

    def _climb(
        self, errors_at: Callable[[Array, Array], Array], guard: Guard, x: Array, rng: np.random.Generator
    ) -> Array:
        """Walk each point uphill in error, and return the trusted points found where that is too large."""
        errors, failures = errors_at(x, self._exact(x)), []
        for step in np.geomspace(0.5, 0.03, _CLIMB_STEPS):
            trial = self.region.moved(x, step * rng.standard_normal(x.shape))
            trial_errors = np.where(guard.trusts(trial), errors_at(trial, self._exact(trial)), -1)
            failures.append(trial[trial_errors > CLIMB_LIMIT])
            better = (trial_errors > errors) & (trial_errors <= CLIMB_LIMIT)
            x[better], errors[better] = trial[better], trial_errors[better]
        return np.vstack(failures)
