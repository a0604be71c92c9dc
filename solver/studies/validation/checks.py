"""The keys of a validation file: runs of shipped cases, and published figures to compare them with."""

from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from solver.case.values import Flag, Positive, Real
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import reading
from surrogate_net.schema import Schema


class Table(Schema):
    """A full published curve, in the folder of reference data."""

    file: str
    columns: tuple[int, int]
    power: Real = 1.0

    def read(self, folder: Path) -> tuple[Array, Array]:
        with reading(folder / self.file):
            x, y = np.loadtxt(folder / self.file, usecols=self.columns, comments=("#", "%"), unpack=True)
        return x, np.abs(y) ** self.power if self.power != 1 else y


class Check(Schema):
    """A figure of the summary, or a curve. One without a tolerance is only shown."""

    quantity: str = ""
    # Of a figure that is a list, such as `reattachment`: this entry among those on the wall and `between`.
    wall: str | None = None
    entry: int = 0
    # A curve is the quantity `along` a coordinate, or any `panel` of `plot`.
    along: Literal["x", "y", "time", "y_plus", "k"] | None = None
    station: int = 0
    panel: str | None = None
    log: Flag = False  # whether its horizontal axis is logarithmic
    between: tuple[Real, Real] | None = None
    # What it is held to: numbers, a formula in its coordinate, "RUN.FIGURE" of an earlier run, or a headed file.
    at: list[Real] = []
    published: list[Real] = []
    formula: str | None = None
    like: str | None = None
    file: str | None = None  # in the folder of reference data; without that, the check is skipped
    table: Table | None = None  # which is only drawn
    relative: Positive | None = None
    absolute: Positive | None = None
    norm: Literal["max", "rms"] = "max"

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if bool(self.quantity) == bool(self.panel):
            raise InputError("a check needs a `quantity` or a `panel`, and not both")
        targets = sum(map(bool, (self.published, self.formula, self.like, self.file)))
        if targets > 1 or ((self.relative or self.absolute) and not targets):
            raise InputError("a tolerance needs one of `published`, `formula`, `like` and `file`")
        return self


class Run(Schema):
    """In a setting, "{LABEL}" stands for the folder of an earlier run."""

    label: str
    case: str | None = None  # by default, the one that the file is named after
    settings: dict[str, Any] = {}
    parameter: Real | None = None  # for an onset
    checks: list[Check] = []


class Onset(Schema):
    """The runs' `parameter` at which a column of the series neither grows nor decays."""

    name: str
    growth_of: str
    published: Real
    relative: Positive


class Plan(Schema):
    """`checks` apply to every run, and `panels` are drawn for each. A `long` plan runs only when it is asked for."""

    source: str
    long: Flag = False
    runs: list[Run]
    checks: list[Check] = []
    panels: list[str] = []
    onset: Onset | None = None
