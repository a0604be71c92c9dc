"""A case: everything that decides a run's result. docs/cases.md documents each key."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from solver.case.bodies import BodyKeys
from solver.case.domain import GridKeys
from solver.case.faces import BoundaryKeys
from solver.case.files import anchored, locate, read_toml
from solver.case.inflow import Amplitude, PlaneKeys, file_entries
from solver.case.scalars import ScalarKeys, check_names, formula_of_flow
from solver.case.values import Count, Flag, FormulaText, NotNegative, OfPlace, Positive, Vector
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import lower_keys, reading
from surrogate_net.schema import Schema

Precision = Literal["float64", "float32"]
Mode = Literal["surrogate", "exact", "libm"]


class FluidKeys(Schema):
    viscosity: NotNegative


class SpectrumKeys(Schema):
    wavenumbers: tuple[Positive, ...] = Field(min_length=2)
    energy: tuple[Positive, ...]

    @model_validator(mode="after")
    def _a_table(self) -> Self:
        if len(self.energy) != len(self.wavenumbers) or np.any(np.diff(self.wavenumbers) <= 0):
            raise InputError("`wavenumbers` must rise, and `energy` have a value for each")
        return self

    def at(self, wavenumbers: Array) -> Array:
        """Straight between the points on logarithmic axes; as k⁴ below them, and 0 above."""
        logarithm = np.interp(np.log(wavenumbers), np.log(self.wavenumbers), np.log(self.energy), right=-np.inf)
        return np.exp(logarithm) * np.minimum(wavenumbers / self.wavenumbers[0], 1) ** 4


class InitialKeys(Schema):
    u: OfPlace = "0"
    v: OfPlace = "0"
    w: OfPlace = "0"
    noise: Amplitude = 0.0
    noise_scale: Positive | None = None
    spectrum: SpectrumKeys | None = None
    run: str | None = None


class ForcingKeys(Schema):
    pressure_gradient: Vector | None = None
    bulk_velocity: Vector | None = None
    bulk_over: Literal["box", "fluid"] | None = None
    power: Positive | None = None
    force: tuple[FormulaText, FormulaText, FormulaText] | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.bulk_over and not self.bulk_velocity:
            raise InputError("`bulk_over` says what `bulk_velocity` is the mean of, and needs it")
        if len(self.model_dump(exclude_none=True, exclude={"bulk_over", "force"})) > 1:
            raise InputError("give only one of `pressure_gradient`, `bulk_velocity` and `power`")
        return self


class ReferenceKeys(Schema):
    speed: Positive | None = None
    length: Positive | None = None
    area: Positive | None = None


class Station(Schema):
    time: Positive
    measured: SpectrumKeys | None = None


class StatisticsKeys(Schema):
    start: NotNegative | None = None
    every: Count = 10
    axes: tuple[Literal["x", "y", "z"], ...] | None = None
    probes: tuple[Vector, ...] = ()
    stations: tuple[Station, ...] = ()
    history_every: Positive | None = None


class TimeKeys(Schema):
    end: Positive | None = None
    steps: Annotated[int, Field(strict=True, ge=0)] | None = None
    dt: Positive | None = None
    safety: Annotated[Positive, Field(le=1)] = 0.8
    tolerance: Positive = 0.003
    implicit_diffusion: Flag = True

    @model_validator(mode="after")
    def _ends(self) -> Self:
        if self.end is None and self.steps is None:
            raise InputError("give `end` or `steps`, or the run would never stop")
        return self


class ClosureKeys(Schema):
    name: str = "none"
    mode: Mode = "surrogate"
    update: Literal["stage", "step"] = "stage"
    precision: Precision | None = None
    tolerance: Positive = 0.01
    audit_every: Count = 25
    on_audit_failure: Literal["exact", "fail"] = "exact"
    allow_extrapolation: Flag = False
    wall_law: str | None = None


class OutputKeys(Schema):
    snapshot_every: Positive | None = None
    quantities: tuple[str, ...] | None = None
    checkpoint_minutes: Positive = 5.0
    checkpoint_steps: Count | None = None
    report: Flag = True
    animation: Flag = False
    planes: tuple[PlaneKeys, ...] | None = None

    @model_validator(mode="after")
    def _frames(self) -> Self:
        if self.animation and not self.snapshot_every:
            raise InputError("`animation` is made from the snapshots, so it needs `snapshot_every`")
        return self


class Case(Schema):
    version: Literal[1] = 1
    name: str
    precision: Precision = "float64"
    seed: Annotated[int, Field(strict=True, ge=0)] = 0
    grid: GridKeys
    fluid: FluidKeys
    boundaries: BoundaryKeys = BoundaryKeys()
    bodies: tuple[BodyKeys, ...] = ()
    reference: ReferenceKeys = ReferenceKeys()
    forcing: ForcingKeys = ForcingKeys()
    scalars: dict[str, ScalarKeys] = Field({})
    initial: InitialKeys = InitialKeys()
    time: TimeKeys
    closure: ClosureKeys = ClosureKeys()
    statistics: StatisticsKeys = StatisticsKeys()
    output: OutputKeys = OutputKeys()

    @property
    def is_plain_box(self) -> bool:
        """Periodic and uniform along every axis."""
        return len(self.boundaries.of_kind("periodic")) == 6 and not self.grid.stretch.model_dump(exclude_none=True)

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        grid, faces = self.grid, self.boundaries
        for axis, side in faces.of_kind("wall", "slip", "inflow", "outflow"):
            name = f"boundaries.{faces.name(axis, side)}"
            if grid.cells[axis] == 1:
                raise InputError(f"{name}: an axis of one cell must be periodic")
            if self.forcing.power or (self.forcing.bulk_velocity or (0, 0, 0))[axis]:
                raise InputError(f"{name} conflicts with the forcing, which needs that axis to be periodic")
            if faces.face(axis, side).model and not (self.fluid.viscosity or faces.face(axis, side).roughness):
                raise InputError(f"{name}: a wall model needs a viscosity above 0, or a `roughness`")
        if (self.initial.spectrum or self.statistics.stations) and not self.is_plain_box:
            raise InputError("initial.spectrum and statistics.stations need a periodic, uniform grid")
        for letter in self.statistics.axes or ():
            if faces.face("xyz".index(letter), 0).kind != "periodic":
                raise InputError(f"statistics.axes: {letter} is not periodic, so the flow is not homogeneous along it")
        for probe in self.statistics.probes:
            if not all(0 <= x - low <= size for x, low, size in zip(probe, grid.origin, grid.size, strict=True)):
                raise InputError(f"statistics.probes: {list(probe)} is outside the domain")
        for axis, place in (plane.place for plane in self.output.planes or ()):
            if grid.cells[axis] == 1 or not 0 <= place - grid.origin[axis] <= grid.size[axis]:
                raise InputError(f"output.planes: {'xyz'[axis]} = {place:g} is outside the domain, or on a flat axis")
        return self

    @field_validator("scalars")
    @classmethod
    def _by_name(cls, scalars: dict[str, ScalarKeys]) -> dict[str, ScalarKeys]:
        """Their fields are numbered, so the order in a file must not matter to a checkpoint."""
        check_names(scalars)
        return dict(sorted(scalars.items()))

    @model_validator(mode="after")
    def _scalars_agree(self) -> Self:
        for name, keys in self.scalars.items():
            with reading(f"scalars.{name}"):
                keys.check(self.boundaries, self.bodies)
            with reading(f"scalars.{name}.source"):
                formula_of_flow(keys.source, self.scalars)
        for text in self.forcing.force or ():
            with reading("forcing.force"):
                formula_of_flow(text, self.scalars)
        return self

    def with_settings(self, settings: Mapping[str, Any]) -> Case:
        """A copy with values replaced, by dotted keys such as "grid.cells"."""
        return Case.parse(overridden(self.model_dump(mode="json", exclude_none=True), _lowered(settings)))


def _lowered(value: Any, are_names: bool = False) -> Any:
    """With all keys in lower case, but for the names of scalars, which are the user's. A key may be dotted."""
    if not isinstance(value, Mapping):
        return list(map(_lowered, value)) if isinstance(value, list) else value
    if not are_names:
        lower_keys(value)  # which refuses a key that is given twice
    found = {}
    for key, part in value.items():
        words = key.lower().split(".")
        if (place := 0 if are_names else 1 if words[0] == "scalars" else len(words)) < len(words):
            words[place] = key.split(".")[place]
        found[".".join(words)] = _lowered(part, words == ["scalars"] and not are_names)
    return found


def overridden(data: dict[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    for key, value in settings.items():
        *sections, last = key.split(".")
        table: Any = data
        for section in sections:
            if isinstance(table, list) and section in map(str, range(len(table))):
                table = table[int(section)]
            elif isinstance(table, dict):
                table = table.setdefault(section, {})
        if not isinstance(table, dict):
            raise InputError(f"cannot set {key}: a part of that is a value, not a section")
        table[last] = value
    return data


def dotted(tables: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads `grid.cells = …` as nested tables; settings name it by one key."""
    flat: dict[str, Any] = {}
    for key, value in tables.items():
        flat |= dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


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
    settings = {**_lowered(settings or {}), **{key: value for key, value in chosen.items() if value is not None}}
    if isinstance(case, Case):
        return case.with_settings(settings)
    path = locate("case", case)
    with reading(path):
        data: dict[str, Any] = {"name": path.stem} | _lowered(read_toml(path))
        section = data.get("closure")
        for key, kind in (("name", "closure"), ("wall_law", "wall law")):
            name = section.get(key) if isinstance(section, dict) else None
            if isinstance(name, str) and f"closure.{key}" not in settings:
                data["closure"][key] = anchored(kind, name, path.parent)
        bodies = data["bodies"] if isinstance(data.get("bodies"), list) else []
        files = [(data.get("initial"), "run"), *file_entries(data.get("boundaries"))]
        for table, key in [*files, *((body, "file") for body in bodies)]:
            if isinstance(table, dict) and isinstance(table.get(key), str):
                table[key] = str((path.parent / table[key]).resolve())
        return Case.parse(overridden(data, settings))
