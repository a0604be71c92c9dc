"""The keys of the scalars that a flow carries. docs/scalars.md documents each."""

import keyword
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from pydantic import model_validator

from solver.case.bodies import BodyKeys
from solver.case.faces import BoundaryKeys
from solver.case.values import FormulaText, NotNegative, OfPlace, OfPlaceAndTime, Real, Vector, formula_in
from surrogate_net.errors import InputError
from surrogate_net.schema import Schema
from surrogate_net.symbolic.expr import Expr, variable, variables
from surrogate_net.symbolic.operations import FUNCTIONS
from surrogate_net.symbolic.parse import parse

# A force or a source has these variables, in this order, and then the scalars.
PLACE_TIME_AND_VELOCITY = "xyztuvw"
# What formulas and the files of a run use already, and the endings that those add to a name.
_TAKEN = {*PLACE_TIME_AND_VELOCITY, *FUNCTIONS, "select", "power", "pi", "p", "k", "nu_t", "kappa_t", "time", "default"}
_TAKEN |= {"uu", "vv", "ww", "uv", "uw", "vw", "component", "station", "spectrum", "vorticity", "speed"}
_TAKEN_FORMS = re.compile(
    r"(tau|spectrum|k|vorticity|station|surface)_.*|.*_(face|centre|lower|model|error|variance|mean|flux(_.*)?)"
)


class Condition(Schema):
    """A scalar's value on a surface, or its flux into the fluid."""

    value: OfPlaceAndTime | None = None
    flux: OfPlaceAndTime | None = None

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if (self.value is None) == (self.flux is None):
            raise InputError("give either `value` or `flux`")
        return self

    @property
    def is_value(self) -> bool:
        return self.value is not None

    @property
    def formula(self) -> Expr:
        """In x, y, z and t."""
        return formula_in(self.value or self.flux or "0", "xyzt")


INSULATED = Condition(flux="0")


class FaceConditions(Schema):
    x: Condition | None = None
    y: Condition | None = None
    z: Condition | None = None
    x_low: Condition | None = None
    x_high: Condition | None = None
    y_low: Condition | None = None
    y_high: Condition | None = None
    z_low: Condition | None = None
    z_high: Condition | None = None

    def given(self, axis: int, side: int) -> Condition | None:
        return getattr(self, BoundaryKeys.name(axis, side)) or getattr(self, "xyz"[axis])

    @model_validator(mode="after")
    def _no_conflict(self) -> Self:
        for letter in "xyz":
            if getattr(self, letter) and (getattr(self, f"{letter}_low") or getattr(self, f"{letter}_high")):
                raise InputError(f"`{letter}` sets both faces, and conflicts with {letter}_low or {letter}_high")
        return self


class ScalarKeys(Schema):
    diffusivity: NotNegative
    initial: OfPlace = "0"
    source: FormulaText = "0"
    buoyancy: Vector = (0.0, 0.0, 0.0)
    reference: Real = 0.0
    boundaries: FaceConditions = FaceConditions()
    bodies: tuple[Condition, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _one_for_all_bodies(cls, data: object) -> object:
        if isinstance(data, dict) and isinstance(data.get("bodies"), dict):
            return data | {"bodies": [data["bodies"]]}
        return data

    def on_faces(self, faces: BoundaryKeys) -> dict[tuple[int, int], Condition]:
        """Of each bounded face. By default an inflow brings the initial value, and nothing diffuses through others."""
        return {
            face: self.boundaries.given(*face) or (Condition(value=self.initial) if kind == "inflow" else INSULATED)
            for face, kind in faces.bounded_faces.items()
        }

    def on_body(self, number: int) -> Condition:
        return self.bodies[number if len(self.bodies) > 1 else 0] if self.bodies else INSULATED

    def check(self, faces: BoundaryKeys, bodies: Sequence[BodyKeys]) -> None:
        """Against the rest of the case."""
        for face in faces.of_kind("periodic"):
            if self.boundaries.given(*face):
                raise InputError(f"boundaries: {faces.name(*face)} is periodic, and takes no value or flux")
        if len(self.bodies) not in (0, min(len(bodies), 1), len(bodies)):
            raise InputError(
                f"bodies: the case has {len(bodies)}; give one condition for all of them, or a list with one for each"
            )
        for number, body in enumerate(bodies):
            if body.model and self.on_body(number).is_value:
                raise InputError(
                    f"bodies: body {number} has a wall model, which sets a scalar's flux only on the faces of the box; "
                    "give it a flux, or resolve its wall"
                )
        if any(PLACE_TIME_AND_VELOCITY.index("t") in variables([one.formula]) for one in self.bodies):
            raise InputError("bodies: a value or a flux on a body may depend on x, y and z, but not on t")


def check_names(names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name) or keyword.iskeyword(name):
            raise InputError(f"{name!r} cannot be used in a formula; use a letter, then letters, digits and _")
        # As in formulas, a single capital is another name than its small letter, unless that is a coordinate.
        folded = name.lower() if len(name) > 1 or name in "XYZ" else name
        if folded in _TAKEN or folded in seen or _TAKEN_FORMS.fullmatch(folded):
            raise InputError(f"the name {name!r} is taken already; choose another")
        seen.add(folded)


def formula_of_flow(text: str, scalars: Mapping[str, ScalarKeys]) -> Expr:
    """A force or a source. Each variable is its place among x, y, z, t, u, v, w and the scalars."""
    names = {name: variable(place) for place, name in enumerate([*PLACE_TIME_AND_VELOCITY, *scalars])}
    return parse(text, {name.lower(): value for name, value in names.items() if len(name) > 1} | names)
