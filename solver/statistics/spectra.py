"""Energy spectra: over shells of wavenumber in a periodic box, and along single periodic axes elsewhere."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import scipy.fft

from solver.kernels.grid import AXES, Grid
from surrogate_net.arrays import Array


def _mirrored(count: int) -> Array:
    """How many modes each one of a real transform stands for."""
    modes = np.arange(count // 2 + 1)
    return np.where((modes == 0) | (2 * modes == count), 1.0, 2.0)


class Shells:
    """E(k) such that Σ E Δk is the energy in the shells, which end where the coarsest axis does."""

    def __init__(self, grid: Grid) -> None:
        self._width = 2 * np.pi / min(grid.size[axis] for axis in grid.moving)
        count = max(int(min(np.pi / grid.spacing(axis) for axis in grid.moving) / self._width + 1e-9), 1)
        self.wavenumbers = self._width * np.arange(1, count + 1)
        lines = [(np.fft.rfftfreq if a == 2 else np.fft.fftfreq)(grid.cells[a], grid.spacing(a)) for a in AXES]
        self.components = np.ix_(*(2 * np.pi * line for line in lines))
        across, x = sum(k**2 for k in self.components[1:]), self.components[0]
        shells = (np.rint(np.sqrt(k**2 + across) / self._width).clip(max=count + 1) for k in x.ravel())
        self.numbers = np.vstack([shell.astype(np.min_scalar_type(count + 1)) for shell in shells])
        self._weights = _mirrored(grid.cells[2]) / (2 * self._width)

    def of_modes(self, modes: Iterable[Array]) -> Array:
        return np.sum([*map(self._of_component, modes)], axis=0)[1:-1]

    def _of_component(self, modes: Array) -> Array:
        """A slice at a time, since a large grid leaves little memory."""
        slices, count = zip(self.numbers, modes, strict=True), len(self.wavenumbers) + 2
        return np.sum([np.bincount(n.ravel(), (np.abs(u) ** 2 * self._weights).ravel(), count) for n, u in slices], 0)

    def __call__(self, velocity: Iterable[Array]) -> Array:
        return self.of_modes(scipy.fft.rfftn(u, norm="forward") for u in velocity)


def line_wavenumbers(grid: Grid, axis: int) -> Array:
    return 2 * np.pi / grid.size[axis] * np.arange(1, grid.cells[axis] // 2 + 1)


def line_spectrum(grid: Grid, values: Array, axis: int, averaged: Iterable[int]) -> Array:
    """Along one axis, such that Σ E Δk is the variance along it; indexed [x, y, z], with k in that axis's place."""
    power = np.abs(scipy.fft.rfft(values, axis=axis, norm="forward")) ** 2
    power = grid.mean(power, [other for other in averaged if other != axis])
    return np.delete(power * grid.along(axis, _mirrored(grid.cells[axis])), 0, axis) * grid.size[axis] / (2 * np.pi)
