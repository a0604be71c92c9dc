"""Published curves, in the files that their authors give out, and tables of the user's own."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from solver.studies.plotting.curves import PANELS, Curve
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


def reference_curves(path: Path) -> list[Curve]:
    """Read a reference file. A header that names a panel takes precedence over the file's name."""
    with reading(path):
        table = read_table(read_text(path, _MAX_BYTES), 2, lambda name: _key(name).removesuffix("_error") in _KNOWN)
        if curves := list(_own(table)):
            return curves
        pairs = ", ".join(f"{panel.along} and {name}" for name, panel in PANELS.items() if panel.along)
        way_out = f"its header has none of these pairs: {pairs}"
        for pattern, kind in _PUBLISHED.items():
            if re.search(pattern, path.name.lower()):
                if difference := _unlike(kind, table):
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
    is_headed_otherwise = table.names and _key(table.names[2]) not in kind.third_columns
    if is_headed_otherwise or not np.allclose(y_plus * y[-1], y * y_plus[-1], rtol=1e-3, atol=0):
        return f"y, y+ and {kind.third_columns[0]} in its first columns"
    return None


def _key(heading: str) -> str:
    """As panels are named: "U^+" gives "u_plus", and "Kinetic energy [J]" gives "kinetic_energy"."""
    return "_".join(re.sub(r"\^?\+", " plus", column_key(heading)).split())


def _own(table: TextTable) -> Iterator[Curve]:
    keys = list(map(_key, table.names))

    def column(key: str) -> Array:
        if keys.count(key) > 1:
            raise InputError(f"several columns are called {key!r}")
        return table.numbers([keys.index(key)], gaps=True)[:, 0]

    for name, panel in PANELS.items():
        if name in keys and panel.along in keys:
            error = column(f"{name}_error") if f"{name}_error" in keys else None
            yield Curve(name, column(panel.along), column(name), error)
