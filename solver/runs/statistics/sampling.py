"""Means over time, with their sampling errors.

The variance of a mean is the spectrum at zero frequency (the integral of the autocorrelation) over the window's length.
A window of a few correlation times cannot settle the spectrum's shape, so each shape in a family gives an estimate, and
these are averaged by their posterior probabilities. Their spread gives the error's degrees of freedom.

Frequencies count half periods in the window. The cosine coefficients of a series at frequencies 1, 2, ... do not depend
on its mean, and are nearly independent of each other, with the spectrum as their variance (Whittle's approximation).
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.fft import dct
from scipy.special import softmax

from surrogate_net.arrays import Array

_BATCHES = 64
_SLOPES, _NOISE_FLOORS, _QUALITY_FACTORS = (2, 3, 4), (0, 1e-3, 1e-2, 0.1), (1, 2, 5, 20)
_DIP_DEPTHS, _DIP_WIDTHS = (0.1, 0.3), (1, 3, 30)
_TINY = 1e-300


class Estimate(NamedTuple):
    value: float
    error: float | None


class SamplingError(NamedTuple):
    """One standard error for each point, and the degrees of freedom of Student's t that goes with them."""

    error: Array
    degrees_of_freedom: float


@cache
def _spectra(count: int) -> tuple[Array, Array]:
    """The shapes at frequencies 1 to `count`, each over its value at 0, and their prior probabilities.

    They are white noise; a plateau that ends in a power law, as in turbulence; a damped oscillator, as in shedding;
    and a dip towards 0, as in a Reynolds stress that the balance of momentum constrains.
    """
    f = np.arange(count + 1.0)
    corners = 2 ** np.arange(0, np.log2(count + 1), 1 / 3)
    plateaus = [1 / (1 + (f / c) ** slope) + floor for c, slope, floor in product(corners, _SLOPES, _NOISE_FLOORS)]
    peaks = [1 / ((1 - (f / c) ** 2) ** 2 + (f / c / q) ** 2) for c, q in product(f[3:], _QUALITY_FACTORS)]
    dips = [
        (depth + (f / c) ** 2) / (1 + (f / c) ** 2) / (1 + (f / (width * c)) ** 2)
        for c, depth, width in product(2 ** np.arange(1, np.log2(count + 1), 1 / 2), _DIP_DEPTHS, _DIP_WIDTHS)
    ]
    families = (0.24, [np.ones_like(f)]), (0.48, plateaus), (0.08, peaks), (0.2, dips)
    shapes = np.array([shape for _, family in families for shape in family])
    return shapes[:, 1:] / shapes[:, :1], np.array([share / len(family) for share, family in families for _ in family])


def _independent_points(coefficients: Array) -> float:
    """With n independent points, the correlation of two frequencies' coefficients has a mean square of 1 / n."""
    unit = coefficients
    for axis in (0, 1):
        unit = unit / (np.linalg.norm(unit, axis=axis, keepdims=True) + _TINY)
    correlations = (unit @ unit.T)[np.triu_indices(len(unit), 1)]
    return min(len(correlations) / (correlations @ correlations + _TINY), unit.shape[1]) or 1.0


def sampling_error(batches: Array) -> SamplingError:
    """Of the mean of two or more equal batches of time, along the first axis. All points share the spectrum's shape."""
    coefficients = dct((batches - batches[0]).reshape(len(batches), -1), axis=0, norm="ortho")[1:]
    powers, (shapes, prior) = coefficients**2, _spectra(len(coefficients))
    if not (varying := powers.sum(axis=0) > _TINY).any():
        return SamplingError(np.zeros(batches.shape[1:]), float(len(powers)))
    # The likelihood of each shape, with its level integrated out.
    misfit = np.log(shapes).sum(axis=1) + len(powers) * np.log((1 / shapes) @ powers[:, varying]).mean(axis=1)
    posterior = softmax(np.log(prior) - _independent_points(coefficients[:, varying]) * misfit / 2)
    # Real spectra follow no shape exactly, so the level is read where the shape is close to its value at 0.
    weights = np.minimum(shapes, 1 / shapes) ** 2
    weights /= weights.sum(axis=1, keepdims=True)
    variances = (weights / shapes) @ powers / len(batches)
    logarithms = np.log(variances.mean(axis=1) + _TINY)
    # The logarithm of a variance with n degrees of freedom has a variance of about 2 / (n - 1).
    spread = posterior @ ((logarithms - posterior @ logarithms) ** 2 + 2 * (weights**2).sum(axis=1))
    return SamplingError((posterior @ np.sqrt(variances)).reshape(batches.shape[1:]), float(1 + 2 / spread))


def series_error(values: Array, steps: Array, energy: Array | None = None) -> SamplingError:
    """Of the mean of two or more values, each of which lasts for its step.

    Give the kinetic `energy` if the values follow the dissipation at a fixed power. The part that goes with dE/dt then
    sums to the change of E over the window, however long that is, and the spectrum alone would overstate its error.
    """
    times = np.cumsum(np.append(0, steps))
    if energy is not None:
        rate = np.gradient(energy, times[1:])
        (_, covariance), (_, variance) = np.cov(values, rate, aweights=steps, ddof=0)
        slope = covariance / (variance + _TINY)
        own, rest = series_error(energy, steps), series_error(values - slope * rate, steps)
        change = np.sqrt(2 * (np.cov(energy, aweights=steps, ddof=0) + own.error**2))
        freedom = min(own.degrees_of_freedom, rest.degrees_of_freedom)
        return SamplingError(np.hypot(rest.error, slope * change / times[-1]), freedom)
    totals = np.cumsum(np.append(0, (values - values[0]) * steps))
    edges = np.linspace(0, times[-1], min(len(values), _BATCHES) + 1)
    return sampling_error(np.diff(np.interp(edges, times, totals)) / edges[1])


def time_mean(values: Array, steps: Array, energy: Array | None = None) -> Estimate:
    error = float(series_error(values, steps, energy).error) if len(values) > 1 else None
    return Estimate(float(values @ steps / steps.sum()), error)
