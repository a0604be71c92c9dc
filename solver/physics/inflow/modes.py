"""Homogeneous random eddies of one size: a sum of Fourier modes, each of which is divergence-free.

    f(x, t) = Σ σ cos(k · (x − U t) + φ),    σ · k = 0

The modes have equal energies, and their wavenumbers are drawn from von Kármán's spectrum up to the grid's cut-off.
Vectors here have their components along a face's rows, its columns and its normal.
"""

import math
from collections.abc import Collection

import numpy as np

from solver.physics.inflow.face import FacePoints
from surrogate_net.arrays import Array
from surrogate_net.codegen.runtime import kernel

CUT_OFF = 2.0  # the largest wavenumber times the cells' width: about three cells to a wave
SHORTEST = 1.5  # the least integral length that this allows, in cells
_DRAWN = 192  # modes, each of which also has three mirror images
_MIRRORS = np.array([[1, 1, 1], [-1, 1, 1], [1, 1, -1], [-1, 1, -1]])
_BEYOND = 8  # integral lengths
_DETUNING = 0.05  # of the images' frequencies, so that they form no standing waves


def _wavenumbers(length: float, cut_off: float, quantiles: Array, is_planar: bool) -> Array:
    """The spectrum's peak is placed so that what is left of it has this integral length."""
    k = cut_off * np.geomspace(min(0.01 / (length * cut_off), 0.01), 1, 400)
    peaks = np.geomspace(0.3, 30, 100)[:, None] / length
    energy = k**5 / (1 + (k / peaks) ** 2) ** (17 / 6)  # in each logarithmic interval
    lengths = (2 if is_planar else 3 * math.pi / 4) * (energy / k).sum(axis=1) / energy.sum(axis=1)
    below = np.cumsum(energy[np.abs(lengths - length).argmin()])
    return np.interp(quantiles * below[-1], below, k)


def _spread_evenly(rng: np.random.Generator) -> Array:
    """Four fractions for each mode, which cover their hypercube far more evenly than random ones."""
    numbers, steps = np.arange(_DRAWN), 1.2207440846 ** -np.arange(1.0, 4)  # the root of x⁴ = x + 1
    sequences = (rng.uniform(size=(3, 1)) + np.outer(steps, numbers)) % 1
    return (np.vstack([numbers, sequences.argsort().argsort()]) + 0.5) / _DRAWN


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _stretching(ratio: float, height: Array, is_planar: bool) -> tuple[float, float]:
    """Of isotropic waves along the normal, and their shrinking, for eddies so many times as long and no wider.

    `height` is k · n / |k|. Stretching moves energy into the normal component, which changes each integral length.
    """
    stretching, shrinking, tangential = ratio, 1.0, 1 - height**2
    for _ in range(12):
        before, after = np.mean(tangential), np.mean(tangential / (tangential + (height / stretching) ** 2))
        shrinking = 1.0 if is_planar else (2 - before) / (2 - after)
        stretching = ratio * shrinking * after / before
    return stretching, shrinking


def _fit_periods(k: Array, points: FacePoints, length: float) -> None:
    """Modes that share a wave along the columns cost less, so those always repeat, if only well beyond the face."""
    grid = points.grid
    is_bounded = np.isin(points.along, list(grid.bounded))
    lowest = 2 * math.pi / (np.take(grid.size, points.along) + _BEYOND * length * is_bounded)
    waves = np.where([is_bounded[0], False], k[:, :2] / lowest, np.round(k[:, :2] / lowest))
    uniform = np.flatnonzero(~waves.any(axis=1))  # which would move the whole face as one
    waves[uniform, (k[uniform, :2] / lowest).argmax(axis=1)] = 1
    k[:, :2] = waves * lowest


class Modes:
    """With mirror images the components are uncorrelated, so that one scale for each gives them any stresses."""

    def __init__(
        self, points: FacePoints, length: float, stretch: float, width: float, stream: Array, rng: np.random.Generator
    ) -> None:
        """Along the normal, eddies are `stretch` times as long. `stream` carries them, through cells of this width."""
        grid, (quantiles, height, azimuth, turn) = points.grid, _spread_evenly(rng)
        if is_planar := grid.is_flat(points.along[1]):
            height, azimuth, turn = np.sin(math.pi / 2 * height), 0 * azimuth, 0 * turn
        across, azimuth = np.sqrt(1 - height**2), math.pi / 2 * azimuth
        stretching, shrinking = _stretching(stretch, height, is_planar)
        k = np.column_stack([across * np.cos(azimuth), across * np.sin(azimuth), height / stretching])
        k *= _wavenumbers(length / shrinking, CUT_OFF / width, quantiles, is_planar)[:, None]
        _fit_periods(k, points, length)
        first, turn = _unit(np.cross(k, [0, 1, 0])), math.pi * turn[:, None]
        directions = np.cos(turn) * first + np.sin(turn) * np.cross(_unit(k), first)
        order = np.argsort(k[:, 1], kind="stable")
        self.wavevectors = k[order]
        self.directions = np.moveaxis(directions[order, None] * _MIRRORS, 2, 0)  # [component, mode, image]
        self._phases = rng.uniform(0, 2 * math.pi, (_DRAWN, len(_MIRRORS)))
        detuning = 1 + _DETUNING * rng.uniform(-1, 1, self._phases.shape)
        self.frequencies = detuning * (self.wavevectors[:, None] * _MIRRORS * stream).sum(axis=2)

    def amplitudes(self, time: float) -> Array:
        return np.exp(1j * (self._phases - self.frequencies * time))


@kernel
def _sum_modes(
    out: Array, amplitudes: Array, directions: Array, starts: Array, row_waves: Array, column_waves: Array, work: Array
) -> None:
    """One component. The modes from each of `starts` share a wave along the columns, and are summed first."""
    real, imaginary = work[0], work[1]
    for r in range(out.shape[0]):
        for n in range(out.shape[1]):
            out[r, n] = 0.0
    for group in range(len(starts) - 1):
        for r in range(len(real)):
            real[r] = imaginary[r] = 0.0
        for m in range(starts[group], starts[group + 1]):
            rising = amplitudes[m, 0] * directions[m, 0] + amplitudes[m, 2] * directions[m, 2]
            falling = amplitudes[m, 1] * directions[m, 1] + amplitudes[m, 3] * directions[m, 3]
            even, odd, cosines, sines = rising + falling, rising - falling, row_waves[m, 0], row_waves[m, 1]
            for r in range(len(real)):
                real[r] += even.real * cosines[r] - odd.imag * sines[r]
                imaginary[r] += even.imag * cosines[r] + odd.real * sines[r]
        for r in range(out.shape[0]):
            a, b = real[r], imaginary[r]
            for n in range(out.shape[1]):
                out[r, n] += a * column_waves[group, 0, n] - b * column_waves[group, 1, n]


def _waves(wavenumbers: Array, line: Array, widths: Array) -> Array:
    """Indexed [mode, cosine or sine, place]. Each fades out where the cells are too wide for it."""
    resolved, phases = np.interp(np.outer(wavenumbers, widths), [CUT_OFF, math.pi], [1, 0]), np.outer(wavenumbers, line)
    return np.stack([resolved * np.cos(phases), resolved * np.sin(phases)], axis=1)


class ModeSum:
    """The modes at the points of a face, times a weight at each. Only rows that have weight are worked out."""

    def __init__(self, modes: Modes, points: FacePoints, weight: Array) -> None:
        k, self._directions = modes.wavevectors, np.ascontiguousarray(modes.directions)
        shared, starts, groups = np.unique(k[:, 1], return_index=True, return_inverse=True)
        self._rows, self._weight = np.flatnonzero(weight.any(axis=1)), weight
        rows = _waves(k[:, 0], points.lines[0][self._rows], points.widths[0][self._rows])
        columns = _waves(shared, points.lines[1], points.widths[1])
        self._arguments = np.append(starts, len(k)), rows, columns, np.empty((2, len(self._rows)))
        self._values = np.empty((len(self._rows), points.shape[1]))
        self._factors: dict[int, Array] = {}
        self._powers = np.sum(rows**2, axis=1), np.sum(columns**2, axis=1)[groups]
        widths = points.widths[0][self._rows], points.widths[1]
        self._half_cell_turns = [np.cos(np.outer(k[:, n], widths[n] / 2)) for n in (0, 1)]

    def covariance(self, component: int, apart: Collection[int] = ()) -> Array:
        """Over time, of a component with itself half a cell away along the rows (0), the columns (1), or neither."""
        rows, columns = (self._powers[n] * (self._half_cell_turns[n] if n in apart else 1) for n in (0, 1))
        found, energies = np.zeros(self._weight.shape), np.sum(self._directions[component] ** 2, axis=1) / 2
        found[self._rows] = np.einsum("mr,mn->rn", energies[:, None] * rows, columns)
        return found * self._weight**2

    def mix(self, factors: Array) -> None:
        """From now on, give the sum of the three components times these factors: [component, row, column]."""
        self._factors = {n: own for n, own in enumerate((factors * self._weight)[:, self._rows]) if own.any()}

    def add_to(self, out: Array, amplitudes: Array) -> None:
        for component, factor in self._factors.items():
            _sum_modes(self._values, amplitudes, self._directions[component], *self._arguments)
            out[self._rows] += factor * self._values
