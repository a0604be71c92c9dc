"""Planes of velocity that another run recorded, on this run's grid and at its times."""

import math
import weakref
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from solver.grid.grid import AXIS_NAMES, VELOCITY
from solver.physics.inflow.face import FacePoints
from solver.physics.inflow.resampling import Resampling
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import reading

if TYPE_CHECKING:
    import xarray

_VALUES_AT_ONCE = 2**17  # of a component
_STENCIL = 4  # planes, for a cubic in time
_OVERLAP = 0.05  # of a recording that repeats, over which its end fades into its start


def open_planes(path: Path) -> xarray.Dataset:
    """Each value is read only when it is indexed. The caller closes it."""
    import xarray

    path.stat()  # which names the cause if it is missing
    try:
        planes = xarray.open_dataset(path, cache=False, decode_times=False, decode_timedelta=False)
    except OSError, ValueError, IndexError:
        raise InputError("not a whole netCDF file") from None
    if missing := [name for name in (*VELOCITY, "time") if name not in planes.variables]:
        planes.close()
        raise InputError(f"not recorded planes: it has no {missing[0]!r}")
    return planes


class _Component:
    """One component's fluctuations about its mean over the whole recording."""

    def __init__(self, stored: xarray.DataArray, points: FacePoints, shift: tuple[float, ...], weights: Array) -> None:
        letters = {str(name)[0]: name for name in stored.dims if name != "time" and name in stored.coords}
        wanted = [AXIS_NAMES[axis] for axis in points.along]
        if stored.ndim != 3 or "time" not in stored.dims or letters.keys() != set(wanted):
            raise InputError(
                f"{stored.name} lies along {', '.join(map(str, stored.dims))}, and this face needs planes across "
                f"{AXIS_NAMES[points.axis]}, with coordinates time, {' and '.join(sorted(wanted))}"
            )
        self._stored, self._dimensions = stored.variable, ("time", *(letters[letter] for letter in wanted))
        self._is_open, lines = points.is_open, [stored[name] for name in self._dimensions[1:]]
        self._resamplings = [
            Resampling(line.to_numpy().astype(float) + shift[axis], points, axis, line.attrs.get("period"))
            for axis, line in zip(points.along, lines, strict=True)
        ]
        self._count = max(_VALUES_AT_ONCE // max(stored[0].size, self._is_open.size), 1)
        sums = np.zeros((2, len(lines[0]), len(lines[1])))
        for number in range(math.ceil(len(weights) / self._count)):
            if not np.isfinite(planes := self._read(number)).all():
                raise InputError(f"its {stored.name} is not finite")
            sums += np.einsum("t,ptij->pij", weights[number * self._count :][: len(planes)], [planes, planes**2])
        self.mean = self._on_face(sums[0])
        self.rms = np.sqrt(np.maximum(self._on_face(sums[1] - sums[0] ** 2), 0))
        self._block = lru_cache(2 * _STENCIL)(lambda number: self._on_face(self._read(number)) - self.mean)

    def _read(self, block: int) -> Array:
        planes = self._stored.isel(time=slice(block * self._count, (block + 1) * self._count))
        return planes.load().transpose(*self._dimensions).to_numpy().astype(np.float64)

    def _on_face(self, values: Array) -> Array:
        rows, columns = self._resamplings
        return np.where(self._is_open, rows(columns(values)), 0.0)

    def __getitem__(self, index: int) -> Array:
        return self._block(index // self._count)[index % self._count]


class Recording:
    """Its first plane is that of t = 0."""

    def __init__(self, path: Path, points: list[FacePoints], shift: tuple[float, ...], repeats: bool) -> None:
        self._path, self._repeats = path, repeats
        with reading(path):
            planes = open_planes(path)
            weakref.finalize(self, planes.close)
            times = np.ravel(planes["time"]).astype(np.float64)
            if len(times) < _STENCIL or not np.all(np.diff(times) > 0):
                raise InputError(f"it must hold at least {_STENCIL} planes, at rising times")
            self._times = times - times[0]
            weights = np.convolve(np.diff(times), [0.5, 0.5]) / self._times[-1]
            self._components = [
                _Component(planes[name], own, shift, weights) for name, own in zip(VELOCITY, points, strict=True)
            ]
        self.mean, self.normal_rms = [u.mean for u in self._components], self._components[points[0].axis].rms
        self.time_scale = float(np.median(np.diff(times)))

    def require_until(self, time: float) -> None:
        if not self._repeats and time > self._times[-1] + 0.01 * self.time_scale:
            raise InputError(
                f"{self._path}: it lasts {self._times[-1]:g}, and the run goes on to t = {time:g}; "
                "record for longer, or set `repeat = true`"
            )

    def _terms(self, time: float, factor: float = 1.0) -> list[tuple[int, float]]:
        """Each plane's number and weight in Lagrange's interpolation."""
        first = min(max(int(np.searchsorted(self._times, time)) - _STENCIL // 2, 0), len(self._times) - _STENCIL)
        near = self._times[first : first + _STENCIL].tolist()
        weights = (math.prod((time - other) / (own - other) for other in near if other != own) for own in near)
        return [(index, factor * weight) for index, weight in enumerate(weights, first)]

    def __call__(self, time: float) -> list[Array]:
        """Two parts of a recording are uncorrelated, so a fade by sine and cosine keeps the stresses."""
        self.require_until(time)
        overlap = _OVERLAP * self._times[-1]
        period = self._times[-1] - overlap
        time, has_repeated = (time % period, True) if self._repeats and time >= period else (time, False)
        if has_repeated and time < overlap:
            angle = math.pi / 2 * time / overlap
            terms = self._terms(time, math.sin(angle)) + self._terms(period + time, math.cos(angle))
        else:
            terms = self._terms(time)
        return [sum((weight * u[index] for index, weight in terms), np.zeros(())) for u in self._components]
