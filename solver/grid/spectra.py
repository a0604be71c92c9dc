"""Energy spectra: over shells of wavenumber in a periodic box, and along single periodic axes elsewhere."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import scipy.fft

from solver.grid.grid import AXES, Grid
from surrogate_net.arrays import Array


def _mirrored(count: int) -> Array:
    """How many modes each one of a real transform stands for."""
    modes = np.arange(count // 2 + 1)
    return np.where((modes == 0) | (2 * modes == count), 1.0, 2.0)


class Shells:
    """E(k) such that Σ E Δk is the energy in the shells, which end where the coarsest axis does.

    Modes lie in blocks as the cells do. Along the columns' axis, which no rank shares, only half of them are kept.
    """

    def __init__(self, grid: Grid) -> None:
        self._grid, fast = grid, grid.order[2]
        self._width = 2 * np.pi / min(grid.size[axis] for axis in grid.active_axes)
        count = max(int(min(np.pi / grid.spacing(axis) for axis in grid.active_axes) / self._width + 1e-9), 1)
        self.wavenumbers = self._width * np.arange(1, count + 1)
        cells = grid.whole.cells
        lines = [(np.fft.rfftfreq if a == fast else np.fft.fftfreq)(cells[a], grid.spacing(a)) for a in AXES]
        self.components = np.ix_(*(2 * np.pi * line[own] for line, own in zip(lines, grid.window, strict=True)))
        across, x = sum(k**2 for k in self.components[1:]), self.components[0]
        shells = (np.rint(np.sqrt(k**2 + across) / self._width).clip(max=count + 1) for k in x.ravel())
        self.numbers = np.vstack([shell.astype(np.min_scalar_type(count + 1)) for shell in shells])
        self._weights = np.broadcast_to(
            grid.along(fast, _mirrored(cells[fast]) / (2 * self._width)), self.numbers.shape
        )

    def _across(self, transform: Callable[..., Array], modes: Array) -> Array:
        for axis in self._grid.order[1::-1]:
            lines = partial(transform, axis=axis, norm="forward", overwrite_x=True)
            modes = self._grid.tiling.along(axis, lines, modes, self._grid.whole.cells)
        return modes

    def modes(self, values: Array) -> Array:
        return self._across(scipy.fft.fft, scipy.fft.rfft(values, axis=self._grid.order[2], norm="forward"))

    def values(self, modes: Array) -> Array:
        """It overwrites the modes."""
        return scipy.fft.irfft(self._across(scipy.fft.ifft, modes), self._grid.shape[2], self._grid.order[2], "forward")

    def of_modes(self, modes: Iterable[Array]) -> Array:
        return self._grid.ranks.sum(np.sum([*map(self._of_component, modes)], axis=0)[1:-1])

    def _of_component(self, modes: Array) -> Array:
        """A slice at a time, since a large grid leaves little memory."""
        slices, count = zip(self.numbers, modes, self._weights, strict=True), len(self.wavenumbers) + 2
        return np.sum([np.bincount(n.ravel(), (np.abs(u) ** 2 * w).ravel(), count) for n, u, w in slices], 0)

    def __call__(self, velocity: Iterable[Array]) -> Array:
        return self.of_modes(map(self.modes, velocity))


def line_wavenumbers(grid: Grid, axis: int) -> Array:
    return 2 * np.pi / grid.size[axis] * np.arange(1, grid.whole.cells[axis] // 2 + 1)


def line_spectrum(grid: Grid, values: Array, axis: int, averaged: Iterable[int]) -> Array:
    """Along one axis, such that Σ E Δk is the variance along it; indexed [x, y, z], with k in that axis's place."""
    cells = grid.whole.cells
    power = grid.tiling.along(axis, lambda u: np.abs(scipy.fft.rfft(u, axis=axis, norm="forward")) ** 2, values, cells)
    power = grid.tiling.joined(grid.mean(power, [other for other in averaged if other != axis]), [axis])
    return np.delete(power * grid.along(axis, _mirrored(cells[axis])), 0, axis) * grid.size[axis] / (2 * np.pi)
