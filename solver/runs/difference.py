"""`diff`: how far the fields of two runs are apart."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import xarray

from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import reading

FIELDS = ("u", "v", "w", "p", "nu_t")
# A velocity component that should be zero holds only rounding errors, which have no size of their own.
_LEAST_SHARE_OF_SPEED = 1e-3

Source = xarray.Dataset | Path | str


@dataclass(frozen=True)
class Difference:
    """`fields` holds each field's largest difference over its RMS. `problem` says why there are none."""

    tolerance: float
    fields: dict[str, float] = field(default_factory=dict)
    problem: str | None = None

    @property
    def passed(self) -> bool:
        return self.problem is None and all(value <= self.tolerance for value in self.fields.values())

    def __str__(self) -> str:
        if self.problem:
            return f"FAILED: {self.problem}"
        lines = [
            f"{name:<5}{size:10.3e}{'  too large' * (size > self.tolerance)}" for name, size in self.fields.items()
        ]
        verdict = "OK: all within" if self.passed else "FAILED: past"
        return "\n".join([*lines, f"{verdict} the tolerance of {self.tolerance:g} (largest difference over RMS)"])


def open_fields(source: Source) -> xarray.Dataset:
    """The fields in a run's folder, or in one netCDF file."""
    if isinstance(source, xarray.Dataset):
        return source
    path = Path(source, "final.nc") if Path(source).is_dir() else Path(source)
    with reading(path):
        path.stat()
        try:
            fields = xarray.load_dataset(path, engine="h5netcdf")
        except OSError:
            raise InputError("not a whole netCDF-4 file") from None
        if missing := [name for name in (*FIELDS, "time") if name not in fields.variables]:
            raise InputError(f"not the fields of a run: it has no {missing[0]!r}")
    return fields


def diff(a: Source, b: Source, tolerance: float = 1e-9) -> Difference:
    """Compare two runs field by field. The RMS is the larger of the two runs', and the mean pressure is ignored."""
    if not tolerance >= 0:
        raise InputError(f"the tolerance must be 0 or more, not {tolerance}")
    runs = open_fields(a), open_fields(b)
    if problem := _mismatch(*runs):
        return Difference(tolerance, problem=problem)
    pairs = {name: [run[name].to_numpy().astype(np.float64) for run in runs] for name in FIELDS}
    pairs["p"] = [p - p.mean() for p in pairs["p"]]
    sizes = {name: max(map(_rms, pair)) for name, pair in pairs.items()}
    speed = max(sizes[name] for name in "uvw")
    floors = dict.fromkeys("uvw", _LEAST_SHARE_OF_SPEED * speed) | {"p": _LEAST_SHARE_OF_SPEED * speed**2}
    largest = {name: float(np.abs(first - second).max()) for name, (first, second) in pairs.items()}
    return Difference(tolerance, {n: d and d / max(sizes[n], floors.get(n, 0)) for n, d in largest.items()})


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _mismatch(a: xarray.Dataset, b: xarray.Dataset) -> str | None:
    for name in FIELDS:
        if a[name].shape != b[name].shape:
            return f"the grids differ: {list(a[name].shape[::-1])} and {list(b[name].shape[::-1])} cells"
        for axis in a[name].dims:
            if axis not in b[name].dims or not np.allclose(a[axis], b[axis], rtol=1e-9, atol=0):
                return f"the grids differ: their {axis} coordinates are not the same"
        for which, run in (("first", a), ("second", b)):
            if not np.isfinite(run[name]).all():
                return f"{name} holds NaN or infinity in the {which} run"
    if not np.isclose(a["time"], b["time"], rtol=1e-9, atol=0):
        return f"the times differ: {float(a['time']):.12g} and {float(b['time']):.12g}; fix time.end or time.dt"
    return None
