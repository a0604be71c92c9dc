"""Ensemble Kalman inversion (Iglesias, Law & Stuart 2013), for residuals that are noisy and have no gradient.

It seeks the θ that minimises |r(θ)|² + |θ / spread|². The members are drawn afresh in each iteration, in opposite
pairs, with twice the covariance C, and the residuals count half. So the ensemble keeps the size of the posterior and
does not collapse into the noise. With G the least-squares slope of r over the members,

    C⁻¹ ← (C⁻¹ + GᵀG + 1/spread²) / 2,    θ ← θ − C (Gᵀ r̄ + θ / spread²) / 2.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from surrogate_net.arrays import Array


class Ensemble(NamedTuple):
    mean: Array
    covariance: Array

    @classmethod
    def prior(cls, size: int, spread: float) -> Ensemble:
        return cls(np.zeros(size), spread**2 / 2 * np.eye(size))

    def members(self, count: int, rng: np.random.Generator) -> Array:
        """With a pair for each parameter or more, they have exactly the mean, and twice the covariance."""
        size = len(self.mean)
        left, _, right = np.linalg.svd(rng.normal(size=(count // 2, size)), full_matrices=False)
        steps = np.sqrt(count) * left @ right @ np.linalg.cholesky(self.covariance).T
        return self.mean + np.vstack([steps, -steps])

    def updated(self, members: Array, residuals: Array, spread: float) -> Ensemble:
        centre, typical = members.mean(axis=0), residuals.mean(axis=0)
        slope = np.linalg.lstsq(members - centre, residuals - typical)[0].T
        precision = np.linalg.inv(self.covariance) + slope.T @ slope + np.eye(len(centre)) / spread**2
        gradient = slope.T @ (typical + slope @ (self.mean - centre)) + self.mean / spread**2
        return Ensemble(self.mean - np.linalg.solve(precision, gradient), 2 * np.linalg.inv(precision))
