"""Published curves, in the files that their authors give out, and tables of the user's own."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.interpolate import griddata
from scipy.spatial import QhullError

from solver.studies.plotting.curves import PANELS, Curve, Panel
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import read_text, reading
from surrogate_net.tables import TextTable, column_key, read_table

_MAX_BYTES = 20_000_000


def _mean_velocity(columns: Array) -> Iterator[Curve]:
    yield Curve("u_plus", columns[1], columns[2])


def _stresses(columns: Array) -> Iterator[Curve]:
    yield from (Curve(f"{u}_rms_plus", columns[1], np.sqrt(np.abs(columns[n]))) for n, u in enumerate("uvw", 2))
    yield Curve("uv_plus", columns[1], columns[5])


def _taylor_green(columns: Array) -> Iterator[Curve]:
    yield from (Curve(name, columns[0], columns[n]) for n, name in enumerate(("kinetic_energy", "dissipation"), 1))


def _grid_turbulence(columns: Array) -> Iterator[Curve]:
    """From centimetres to the metres of the shipped case. Its start, the first station, is left out."""
    for energy, station in zip(columns[2:], (98, 171), strict=True):
        known = np.isfinite(energy)
        yield Curve("spectrum", 100 * columns[0, known], 1e-6 * energy[known], part=f"station {station}")


class _Published(NamedTuple):
    reader: Callable[[Array], Iterator[Curve]]
    widths: tuple[int, ...]
    third_columns: tuple[str, ...] = ()  # of a channel's file, whose first two are y and y⁺


# By a pattern for the file's name.
_PUBLISHED = {
    r"\.means\b|mean_prof(?![a-z])": _Published(_mean_velocity, (6, 7), ("umean", "u")),
    r"\.reystress\b|vel_fluc_prof(?![a-z])": _Published(_stresses, (8, 9), ("r_uu", "u'u'")),
    r"\.gdiag\b": _Published(_taylor_green, (4,)),
    r"cbc_table3": _Published(_grid_turbulence, (4,)),
}
_KNOWN = {*PANELS, *(panel.along for panel in PANELS.values())} - {""}
# The usual scales, as in x/h and U/U_b. Values are taken as they are, so the case must have the same scale as its unit.
_SCALE = re.compile(r"(?<=^[xyz])/(h|d|c|l|delta|δ)$|/u_?(b|bulk|0|inf|infty|∞|ref|c)(\^?2|²)?$")
_SYNONYMS = {"c_f": "cf", "c_p": "cp", "tauw": "tau_w", "τ_w": "tau_w", "yplus": "y_plus"}
_SYNONYMS |= {f"{u}{mark}": f"{u}_rms" for u in "uvw" for mark in ("rms", "'")}
_FIELD_STATIONS = 30  # a table with more is a field, in which any station may be interpolated


def reference_curves(path: Path, asked: Mapping[str, Panel] = {}, ours: Sequence[Curve] = ()) -> list[Curve]:
    """For the standard panels, and those `asked` for. A header that names one takes precedence over the file's name."""
    lines = {name: panel for name, panel in (PANELS | dict(asked)).items() if panel.along and not panel.up}
    with reading(path):
        columns = Columns(path, {key for name, p in lines.items() for key in (p.quantity or name, p.along, p.across)})
        if curves := [curve for name, panel in lines.items() for curve in _own(columns, name, panel, ours)]:
            return curves
        pairs = ", ".join(dict.fromkeys(f"{p.along} and {p.quantity or name}" for name, p in reversed(lines.items())))
        way_out = f"its header has none of these pairs: {pairs}. For another quantity, name its --panel"
        for pattern, kind in _PUBLISHED.items():
            if re.search(pattern, path.name.lower()):
                if difference := _unlike(kind, table := columns.table):
                    raise InputError(f"as published, a file of this name has {difference}; and {way_out}")
                return list(kind.reader(table.numbers(range(len(table.columns)), gaps=True).T))
        raise InputError(f"it is not named like a published file, and {way_out}")


def _unlike(kind: _Published, table: TextTable) -> str | None:
    """What the published file has and this table lacks."""
    if len(table.columns) not in kind.widths:
        return f"{kind.widths[-1]} columns, and this has {len(table.columns)}"
    if not kind.third_columns:
        return None
    y, y_plus = table.numbers([0, 1]).T
    is_headed_otherwise = table.names and column_key(table.names[2]) not in kind.third_columns
    if is_headed_otherwise or not np.allclose(y_plus * y[-1], y * y_plus[-1], rtol=1e-3, atol=0):
        return f"y, y+ and {kind.third_columns[0]} in its first columns"
    return None


def _key(heading: str) -> str:
    """As panels are named: "U^+" gives "u_plus", "Kinetic energy [J]" "kinetic_energy", and "<u'v'>/U_b^2" "uv"."""
    key = _SCALE.sub("", re.sub(r"[$\\{}<>⟨⟩]", "", re.sub(r"\s*/\s*", "/", column_key(heading))))
    key = "_".join(re.sub(r"\^?[+⁺]", " plus", re.sub(r"(\w)'(\w)'", r"\1\2", key.replace("’", "'"))).split())
    return _SYNONYMS.get(key, key)


class Columns:
    """A table's columns, by the names of quantities."""

    def __init__(self, path: Path, wanted: Collection[str]) -> None:
        known = {*_KNOWN, *map(_key, wanted)} - {""}
        self.table = read_table(read_text(path, _MAX_BYTES), 2, lambda name: _key(name).removesuffix("_error") in known)
        self._keys = list(map(_key, self.table.names))

    def __contains__(self, name: str) -> bool:
        return _key(name) in self._keys

    def __getitem__(self, name: str) -> Array:
        if (count := self._keys.count(key := _key(name))) != 1:
            raise InputError(f"{'several columns are' if count else 'no column is'} called {key!r}")
        return self.table.numbers([self._keys.index(key)], gaps=True)[:, 0]


def _own(columns: Columns, name: str, panel: Panel, ours: Sequence[Curve]) -> Iterator[Curve]:
    if (quantity := panel.quantity or name) not in columns or panel.along not in columns:
        return
    error = columns[f"{quantity}_error"] if f"{quantity}_error" in columns else None
    whole = Curve(name, columns[panel.along], columns[quantity], error)
    if not panel.stations or (len(panel.stations) == 1 and panel.across not in columns):
        yield whole
        return
    if panel.across not in columns:
        raise InputError(f"it needs a column {panel.across}, to tell the stations of {name!r} apart")
    across = columns[panel.across]
    if (lacking := np.flatnonzero(np.isnan(across) & np.isfinite(whole.x + whole.y))).size:
        raise InputError(f"line {columns.table.line_numbers[lacking[0]]} has no {panel.across}; give it on every row")
    held = np.unique(across[np.isfinite(across)])
    found = [curve for station in panel.stations for curve in _at_station(whole, across, held, station, ours)]
    if not found:
        raise InputError(f"it has none of the stations of {name!r}, but {', '.join(f'{x:g}' for x in held[:12])}")
    yield from (curve._replace(part=f"{panel.across} = {curve.station:g}") for curve in found)


def _at_station(whole: Curve, across: Array, held: Array, station: float, ours: Sequence[Curve]) -> Iterator[Curve]:
    """Its own rows or, from a field, values at the points of our own profile."""
    rows = np.isclose(across, station, rtol=1e-4, atol=1e-9 * np.abs(held).max(initial=0))
    if len(held) <= _FIELD_STATIONS or rows.sum() >= len(across) / len(held) > 2:
        if rows.any():
            error = None if whole.error is None else whole.error[rows]
            yield Curve(whole.panel, whole.x[rows], whole.y[rows], error, station=station)
    elif own := next((curve for curve in ours if (curve.panel, curve.station) == (whole.panel, station)), None):
        known, line = np.isfinite(across + whole.x + whole.y), own.x[np.isfinite(own.y)]
        with suppress(QhullError):  # the points lie along one line
            values = griddata((across[known], whole.x[known]), whole.y[known], (station + 0 * line, line))
            yield Curve(whole.panel, line, values, station=station)
