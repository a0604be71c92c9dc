"""Profiles across an inflow, of the mean velocity, the Reynolds stresses and the length of the eddies."""

import re
from pathlib import Path

import numpy as np

from solver.case.inflow import StressKeys
from solver.grid.grid import AXIS_NAMES, VELOCITY
from solver.physics.inflow.face import FacePoints
from solver.physics.inflow.resampling import Resampling
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import read_text, reading
from surrogate_net.tables import column_key, read_table

_MAX_BYTES = 20_000_000
_VARIANCES = tuple(u + u for u in VELOCITY)
_COLUMNS = {*AXIS_NAMES, *VELOCITY, *StressKeys.model_fields, *(f"{u}rms" for u in VELOCITY), "k", "length"}


def _key(heading: str) -> str:
    """The name "uv" for "<u'v'> [m²/s²]" or "R_uv". A lone u′ is not the mean, and keeps its prime."""
    key = re.sub(r"^r_|[<>⟨⟩_\s]", "", column_key(heading.strip()))
    return key if len(key) < 3 else re.sub("['′’]", "", key)


def _from_text(path: Path) -> dict[str, Array]:
    table = read_table(read_text(path, _MAX_BYTES), 2, lambda name: _key(name) in _COLUMNS)
    keys = list(map(_key, table.names))
    for name, key in zip(table.names, keys, strict=True):
        if key in _COLUMNS and keys.count(key) > 1:
            raise InputError(f"several columns are called {key!r}")
        if key not in _COLUMNS and (shear := re.search("u[vw]|vw", key)) and shear[0] not in keys:
            raise InputError(f"the column {name!r} looks like a shear stress; call it {shear[0]}, in the case's units")
    return {key: table.numbers([number])[:, 0] for number, key in enumerate(keys) if key in _COLUMNS}


def _from_statistics(path: Path) -> dict[str, Array]:
    from solver.case.field_files import read_netcdf

    data = read_netcdf(path, ["u"])
    if data["u"].ndim != 1:
        raise InputError("it holds no profile, since its run was not averaged along exactly two axes")
    return {str(name): data[name].to_numpy() for name in data.variables if name in _COLUMNS - {"k"}}


class Profiles:
    """From a table of text, or from the statistics of a run."""

    def __init__(self, path: Path, along: list[int], shift: tuple[float, ...]) -> None:
        self._path = path
        with reading(path):
            columns = _from_statistics(path) if path.suffix.lower() == ".nc" else _from_text(path)
            first, second = sorted(AXIS_NAMES[axis] for axis in along)
            varying = [name for name in (first, second) if name in columns and np.ptp(columns[name]) != 0]
            if len(varying) != 1:
                raise InputError(f"its header must name one coordinate that varies, {first} or {second}")
            for u in (u for u in VELOCITY if u + u not in columns):
                if f"{u}rms" not in columns and "k" not in columns:
                    raise InputError(f"it has no column {u + u}, {u}_rms or k")
                columns[u + u] = columns[f"{u}rms"] ** 2 if f"{u}rms" in columns else 2 / 3 * columns["k"]
            if broken := [name for name, values in columns.items() if not np.isfinite(values).all()]:
                raise InputError(f"its column {broken[0]} is not finite")
        self.axis, order = AXIS_NAMES.index(varying[0]), np.argsort(columns[varying[0]])
        self._places = columns[varying[0]][order] + shift[self.axis]
        self._columns = {name: values[order] for name, values in columns.items()}

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def at(self, name: str, points: FacePoints) -> Array:
        """0 if there is no such column, and where the face is not open."""
        column = self._columns.get(name, np.zeros(len(self._places)))
        with reading(self._path):
            resampling = Resampling(self._places, points, self.axis)
        values = resampling(column[:, None] if self.axis == points.along[0] else column[None])
        if name in (*_VARIANCES, "length") and column.min() >= 0:
            values = np.maximum(values, 0)  # where it is extrapolated
        return np.where(points.is_open, values, 0.0)
