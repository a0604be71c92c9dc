"""The file series.csv, with a row for the start and for each step."""

import csv
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from solver.runs.march import Row
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import naming, replacing

NAME = "series.csv"


def columns(rows: Sequence[Row]) -> dict[str, Array]:
    """Rows from before a checkpoint may lack columns that later ones have. Those values are NaN."""
    return {name: np.array([row.get(name, math.nan) for row in rows]) for name in rows[-1]}


def _write(path: Path, names: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    with replacing(path) as scratch, scratch.open("w", newline="") as file:
        writer = csv.DictWriter(file, names, restval="nan", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def _read(path: Path, last_step: int) -> list[dict[str, str]]:
    rows = []
    with naming(path), path.open(newline="") as file:
        for row in csv.DictReader(line for line in file if line.endswith("\n")):  # a kill may cut the last line short
            rows.append(row)
            if row.get("step") == str(last_step):
                return rows
        raise InputError("shorter than it was at the checkpoint, so the series cannot be continued")


def _refer_to(speed: float, row: Row, unrecorded_speed: float | None) -> None:
    """A later end may change the mean speed of the inflow, to which the coefficients refer."""
    if earlier := row.get("reference_speed", unrecorded_speed):
        row |= {name: value * (earlier / speed) ** 2 for name, value in row.items() if "_coefficient" in name}
        row["reference_speed"] = speed


def rewind(folder: Path, step: int, unrecorded_speed: float | None, speed: float) -> list[Row]:
    """Take the file back to the step of its checkpoint, and return the rows up to there.

    Force coefficients are referred to `speed`. A file of version 1 does not record the one that they referred to.
    """
    texts = _read(path := folder / NAME, step)
    with naming(path):
        rows = [{name: (int if name == "step" else float)(text) for name, text in row.items()} for row in texts]
    for row in rows:
        _refer_to(speed, row, unrecorded_speed)
    _write(path, list(rows[0]), rows)
    return rows


def prepare(folder: Path, first: Row, earlier: Sequence[Row]) -> list[str]:
    """Give the file a column for each value of the `first` new row, and return the names of all its columns."""
    if not earlier:
        _write(folder / NAME, list(first), [])
        return list(first)
    if first.keys() <= earlier[0].keys():
        return list(earlier[0])
    _write(folder / NAME, names := list(first | earlier[0]), _read(folder / NAME, int(earlier[-1]["step"])))
    return names


def has_no_step(folder: Path) -> bool:
    """Whether the file is missing, or is that of a run which stopped at its start."""
    if not (path := folder / NAME).exists():
        return True
    with naming(path), path.open("rb") as file:
        header, _, first_step = (file.readline() for _ in range(3))
    return b"step,time,".startswith(header[:10]) and not first_step
