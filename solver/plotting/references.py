"""Published curves, in the files that their authors give out, and tables of the user's own."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from solver.plotting.curves import PANELS, Curve
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import read_text, reading
from surrogate_net.samples import text_table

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


# A pattern for the file's name: (its reader, the numbers of columns that it may have)
_PUBLISHED: dict[str, tuple[Callable[[Array], Iterator[Curve]], tuple[int, ...]]] = {
    r"\.means|mean_prof": (_mean_velocity, (6, 7)),
    r"\.reystress|vel_fluc_prof": (_stresses, (8, 9)),
    r"\.gdiag": (_taylor_green, (4,)),
    r"cbc_table3": (_grid_turbulence, (4,)),
}


def reference_curves(path: Path) -> list[Curve]:
    with reading(path):
        text = read_text(path, _MAX_BYTES)
        for pattern, (reader, widths) in _PUBLISHED.items():
            if re.search(pattern, path.name.lower()):
                with warnings.catch_warnings(action="ignore"):  # of an empty file, which is refused below
                    columns = np.loadtxt(io.StringIO(text), comments=("#", "%"), ndmin=2).T
                if len(columns) not in widths:
                    raise InputError(
                        f"a file of this name has {widths[-1]} columns as published, and this has {len(columns)}"
                    )
                return list(reader(columns))
        return _own(text)


def _key(heading: str) -> str:
    return "_".join(heading.lower().split())


def _own(text: str) -> list[Curve]:
    def pick(width: int, names: list[str]) -> list[int]:
        return [n for n, name in enumerate(names) if _key(name).removesuffix("_error") in known]

    known = {*PANELS, *(panel.along for panel in PANELS.values())} - {""}
    table, names = text_table(text, 2, pick)
    columns = {_key(name): column for name, column in zip(names, table.T, strict=False)}
    drawn = {name: panel.along for name, panel in PANELS.items() if name in columns and panel.along in columns}
    if not drawn:
        pairs = ", ".join(f"{panel.along} and {name}" for name, panel in PANELS.items() if panel.along)
        raise InputError(f"it is not named like a published file, and its header has none of these pairs: {pairs}")
    return [Curve(name, columns[along], columns[name], columns.get(f"{name}_error")) for name, along in drawn.items()]
