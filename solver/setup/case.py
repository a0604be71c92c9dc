"""A case: everything that decides a run's result. docs/cases.md documents each key."""

from __future__ import annotations

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from solver.setup.files import locate, read_toml, shipped_names
from surrogate_net.errors import InputError
from surrogate_net.files import reading
from surrogate_net.schema import Schema
from surrogate_net.symbolic.expr import Expr, variable
from surrogate_net.symbolic.parse import parse

MAX_CELLS_PER_AXIS = 65_536
POSITION = {name: variable(axis) for axis, name in enumerate("xyz")}


def _number(value: Any) -> Any:
    return parse(value, {}).value if isinstance(value, str) else value


def _text(value: Any) -> Any:
    return repr(value) if type(value) in (int, float) else value


def position_formula(text: str) -> Expr:
    """A formula in x, y and z, whose variables are the axes' numbers."""
    return parse(text, POSITION)


def _checked(text: str) -> str:
    position_formula(text)
    return text


# Wherever a number goes, so does a formula such as "2*pi" or "1/1600".
Positive = Annotated[float, Field(strict=True, gt=0), BeforeValidator(_number)]
NotNegative = Annotated[float, Field(strict=True, ge=0), BeforeValidator(_number)]
Count = Annotated[int, Field(strict=True, ge=1)]
Cells = Annotated[Count, Field(le=MAX_CELLS_PER_AXIS)]
FormulaText = Annotated[str, BeforeValidator(_text)]
Precision = Literal["float64", "float32"]
Mode = Literal["surrogate", "exact", "libm"]


class GridKeys(Schema):
    cells: tuple[Cells, Cells, Cells]
    size: tuple[Positive, Positive, Positive]

    @model_validator(mode="after")
    def _two_dimensions(self) -> Self:
        if self.cells.count(1) > 1:
            raise InputError(f"at most one axis may have a single cell, not as in {list(self.cells)}")
        return self


class FluidKeys(Schema):
    viscosity: NotNegative


class InitialKeys(Schema):
    u: Annotated[FormulaText, AfterValidator(_checked)] = "0"
    v: Annotated[FormulaText, AfterValidator(_checked)] = "0"
    w: Annotated[FormulaText, AfterValidator(_checked)] = "0"
    noise: NotNegative = 0.0


class TimeKeys(Schema):
    end: Positive | None = None
    steps: Annotated[int, Field(strict=True, ge=0)] | None = None
    dt: Positive | None = None
    safety: Annotated[Positive, Field(le=1)] = 0.8

    @model_validator(mode="after")
    def _ends(self) -> Self:
        if self.end is None and self.steps is None:
            raise InputError("give `end` or `steps`, or the run would never stop")
        return self


class ClosureKeys(Schema):
    name: str = "none"
    mode: Mode = "surrogate"
    precision: Precision | None = None
    tolerance: Positive = 0.01
    audit_every: Count = 25
    on_audit_failure: Literal["exact", "fail"] = "exact"


class OutputKeys(Schema):
    snapshot_every: Positive | None = None


class Case(Schema):
    name: str
    precision: Precision = "float64"
    seed: Annotated[int, Field(strict=True, ge=0)] = 0
    grid: GridKeys
    fluid: FluidKeys
    initial: InitialKeys = InitialKeys()
    time: TimeKeys
    closure: ClosureKeys = ClosureKeys()
    output: OutputKeys = OutputKeys()

    def with_settings(self, settings: Mapping[str, Any]) -> Case:
        """A copy with values replaced, by dotted keys such as "grid.cells"."""
        return Case.parse(overridden(self.model_dump(), settings))


def overridden(data: dict[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    for key, value in settings.items():
        *sections, last = key.split(".")
        table = data
        for section in sections:
            table = table.setdefault(section, {})
            if not isinstance(table, dict):
                raise InputError(f"cannot set {key}: {section} is a value, not a section")
        table[last] = value
    return data


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """From KEY=VALUE. A value is read as in TOML, and as text if it is not TOML, so quotes can be left out."""
    settings = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not key:
            raise InputError(f"--set takes KEY=VALUE, such as time.end=5, not {assignment!r}")
        try:
            settings[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key] = text
    return settings


def load_case(
    case: Case | str | Path,
    settings: Mapping[str, Any] | None = None,
    *,
    closure: str | Path | None = None,
    mode: str | None = None,
) -> Case:
    """A shipped case by name, or a file, with `settings` by dotted keys on top."""
    chosen = {"closure.name": closure and str(closure), "closure.mode": mode}
    settings = {**(settings or {}), **{key: value for key, value in chosen.items() if value is not None}}
    if isinstance(case, Case):
        return case.with_settings(settings)
    path = locate("case", case)
    with reading(path):
        data: dict[str, Any] = {"name": path.stem} | read_toml(path)
        section = data.get("closure")
        name = section.get("name") if isinstance(section, dict) else None
        if isinstance(name, str) and name not in shipped_names("closure") and "closure.name" not in settings:
            data["closure"]["name"] = str(locate("closure", name, path.parent).resolve())
        return Case.parse(overridden(data, settings))
