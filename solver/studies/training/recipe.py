"""A recipe: how to make a closure from fine-grid flows. docs/training.md documents each key."""

import glob
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from solver.case.case import Case, dotted, load_case, overridden
from solver.case.domain import Cells
from solver.case.files import anchored, locate, read_toml
from solver.case.values import Count, FormulaText, NotNegative, Positive
from solver.physics.closures.formulas import ViscosityFormulas
from surrogate_net.errors import InputError
from surrogate_net.files import reading
from surrogate_net.schema import Schema

_LEAST_CELLS = 4


class DataKeys(Schema):
    """One source of rows: a fine run, stored snapshots of one, or a table."""

    case: str | None = None
    settings: dict[str, Any] = {}
    snapshots: str | None = None
    table: str | None = None
    ratios: list[Annotated[Count, Field(ge=2)]] = []
    grids: list[tuple[Cells, Cells, Cells]] = []
    start: NotNegative = 0.0
    snapshot_every: Positive | None = None
    rows: Count = 32_768
    hold_out_every: Annotated[Count, Field(ge=2)] = 4
    weight: Positive = 1.0

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.table:
            if extra := self.model_dump(exclude_defaults=True).keys() - {"table", "hold_out_every", "weight"}:
                raise InputError(f"a `table` is filtered already, and takes no `{min(extra)}`")
        elif not self.case or not (self.ratios or self.grids):
            raise InputError("give a `case` with `ratios` or `grids`, or else a `table`")
        elif (self.snapshots is None) == (self.snapshot_every is None):
            raise InputError("give either `snapshot_every`, to run the case, or the `snapshots` of a run")
        return self

    def cases(self) -> tuple[Case, list[Case]]:
        """The fine case, and each coarse one."""
        fine = load_case(str(self.case), {"closure.name": "none"} | dotted(self.settings))
        cells = fine.grid.cells
        if fine.bodies or fine.boundaries.of_kind("inflow", "outflow"):
            raise InputError("case: filtering needs a flow without bodies, inflow or outflow")
        for ratio in self.ratios:
            if any(n > 1 and (n % ratio or n < _LEAST_CELLS * ratio) for n in cells):
                raise InputError(f"ratios: {ratio} must divide {list(cells)} into {_LEAST_CELLS} cells or more")
        for grid in self.grids:
            if grid == cells or not all(min(n, _LEAST_CELLS) <= m <= n for m, n in zip(grid, cells, strict=True)):
                raise InputError(f"grids: {list(grid)} must be coarser than {list(cells)}, with {_LEAST_CELLS} or more")
        grids = [[-(-n // ratio) for n in cells] for ratio in self.ratios] + list(map(list, self.grids))
        return fine, [fine.with_settings({"grid.cells": grid, "closure.name": "none", "initial": {}}) for grid in grids]


class FitKeys(Schema):
    hidden: list[list[Annotated[Count, Field(le=1024)]]] = Field(min_length=1)
    steps: Count = 10_000
    batch: Count = 4096
    decay: NotNegative = 0.0


class CalibrationCase(Schema):
    scale: Positive
    settings: dict[str, Any] = {}


class CalibrationKeys(Schema):
    board: str = "standard"
    cases: dict[str, CalibrationCase] = Field(min_length=1)
    terms: list[FormulaText] = []
    constants: list[str] = []
    spread: Positive = 0.5
    members: Annotated[Count, Field(ge=2, le=1000, multiple_of=2)] = 16
    iterations: Count = 6

    @model_validator(mode="after")
    def _enough_members(self) -> Self:
        if not (count := len(self.terms) + len(self.constants)):
            raise InputError('give the `terms` or the `constants` to calibrate, such as terms = ["1"]')
        if self.members < 2 * count:
            raise InputError(f"`members`: {count} terms and constants need {2 * count} or more")
        return self


class SurrogateKeys(Schema):
    tolerance: Annotated[Positive, Field(lt=1)] = 0.01
    runs: list[dict[str, Any]] = Field(default=[{}], min_length=1)


class FormulaKeys(Schema):
    numbers: Annotated[Count, Field(le=60)] = 15
    budget: Positive = 60.0


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


class Recipe(Schema):
    version: Literal[1] = 1
    name: str
    description: str = ""
    meanings: dict[str, str] = {}
    seed: Annotated[int, Field(strict=True, ge=0)] = 0
    data: Annotated[list[DataKeys], BeforeValidator(_listed), Field(min_length=1)]
    closure: ViscosityFormulas
    fit: FitKeys
    calibration: Annotated[list[CalibrationKeys], BeforeValidator(_listed)] = []
    surrogate: SurrogateKeys = SurrogateKeys()
    formula: FormulaKeys | None = None

    @model_validator(mode="after")
    def _trainable(self) -> Self:
        if len(self.closure.outputs) != 1 or not self.closure.inputs or not self.closure.viscosity:
            raise InputError("closure: training needs a viscosity, at least one input, and exactly one output")
        return self

    def surrogate_cases(self) -> list[Case]:
        first, found = next((data.case for data in self.data if data.case), None), []
        for settings in map(dotted, self.surrogate.runs):
            if not (case := settings.pop("case", first)):
                raise InputError("surrogate.runs: with tables alone for data, each run needs a `case`")
            found.append(load_case(str(case), settings, closure="none", mode="exact"))
        return found


def load_recipe(recipe: str | Path, settings: Mapping[str, Any] | None = None) -> tuple[Recipe, Recipe]:
    """As it is written, and with its paths as they can be used from anywhere."""
    path = locate("recipe", recipe)
    with reading(path):
        written = Recipe.parse(overridden({"name": path.stem} | read_toml(path), settings or {}))
        data, folder = written.model_dump(exclude_none=True), path.parent.resolve()
        for table in (*data["data"], *data["surrogate"]["runs"], *data["calibration"]):
            for key, kind in (("case", "case"), ("board", "scoreboard")):
                table |= {key: anchored(kind, str(table[key]), folder)} if key in table else {}
        for table in data["data"]:
            for key, start in (("table", folder), ("snapshots", Path(glob.escape(str(folder))))):
                table |= {key: str(start / table[key])} if key in table else {}
        return written, Recipe.parse(data)
