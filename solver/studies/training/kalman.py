"""Ensemble Kalman inversion (Iglesias, Law & Stuart 2013), for residuals that are noisy and have no gradient.

It seeks the θ that minimises |r(θ)|² + |θ / spread|². With G the least-squares slope of r over the members, and r̄ their
mean, the covariance C and θ move by

    C⁻¹ ← (C⁻¹ + GᵀG + 1/spread²) / 2,    θ ← θ − C (Gᵀ r̄ + θ / spread²) / 2.

So C tends to the posterior's, and does not collapse. Members are drawn afresh in each iteration, in antithetic pairs.
A wide ensemble's mean residual is biased where r is curved, so later ensembles are narrower, and G is fitted to the
earlier ones too.
"""

from typing import NamedTuple

import numpy as np

from surrogate_net.arrays import Array

_NARROWING, _NARROWEST = 0.6, 0.25
_MEMORY = 0.7  # the weight that the slope's data keep from one iteration to the next


class Ensemble(NamedTuple):
    mean: Array
    covariance: Array
    past: tuple[tuple[Array, Array], ...] = ()  # each iteration's members and residuals, less their means

    @classmethod
    def prior(cls, size: int, spread: float) -> Ensemble:
        return cls(np.zeros(size), spread**2 / 2 * np.eye(size))

    def members(self, count: int, rng: np.random.Generator) -> Array:
        """Draw parameters. In the first iterations their sample covariance is exactly 2 C, given a pair for each."""
        width = np.clip(_NARROWING ** (len(self.past) - 1), _NARROWEST, 1)
        left, _, right = np.linalg.svd(rng.normal(size=(count // 2, len(self.mean))), full_matrices=False)
        steps = width * np.sqrt(count) * left @ right @ np.linalg.cholesky(self.covariance).T
        return self.mean + np.vstack([steps, -steps])

    def updated(self, members: Array, residuals: Array, spread: float) -> Ensemble:
        centre, typical = members.mean(axis=0), residuals.mean(axis=0)
        past = *((_MEMORY * x, _MEMORY * r) for x, r in self.past), (members - centre, residuals - typical)
        steps, changes = (np.vstack(part) for part in zip(*past, strict=True))
        slope = np.linalg.lstsq(steps, changes)[0].T
        precision = np.linalg.inv(self.covariance) + slope.T @ slope + np.eye(len(centre)) / spread**2
        gradient = slope.T @ (typical + slope @ (self.mean - centre)) + self.mean / spread**2
        return Ensemble(self.mean - np.linalg.solve(precision, gradient), 2 * np.linalg.inv(precision), past)
