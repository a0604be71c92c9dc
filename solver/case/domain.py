"""The keys of a case that say where the flow is: its grid, its boundaries and its bodies."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from solver.case.values import Count, Flag, OfFraction, OfPlaceAndTime, Positive, Real, Vector
from surrogate_net.errors import InputError
from surrogate_net.schema import Schema

MAX_CELLS_PER_AXIS = 65_536
Cells = Annotated[Count, Field(le=MAX_CELLS_PER_AXIS)]


class Stretch(Schema):
    """Faces placed by a formula, or a uniform stretch `fine` with `share` of the cells and growing ones around it."""

    formula: OfFraction | None = None
    fine: tuple[Real, Real] | None = None
    share: Annotated[Positive, Field(lt=1)] | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.formula is None) == (self.fine is None) or (self.fine is None) != (self.share is None):
            raise InputError("give a formula in s, or both `fine` and `share`")
        return self


StretchKey = Annotated[Stretch | None, BeforeValidator(lambda key: {"formula": key} if isinstance(key, str) else key)]


class StretchKeys(Schema):
    x: StretchKey = None
    y: StretchKey = None
    z: StretchKey = None


class GridKeys(Schema):
    cells: tuple[Cells, Cells, Cells]
    size: tuple[Positive, Positive, Positive]
    origin: Vector = (0.0, 0.0, 0.0)
    stretch: StretchKeys = StretchKeys()

    @model_validator(mode="after")
    def _two_dimensions(self) -> Self:
        if self.cells.count(1) > 1:
            raise InputError(f"at most one axis may have a single cell, not as in {list(self.cells)}")
        return self


class Face(Schema):
    kind: Literal["periodic", "wall", "slip", "inflow", "outflow"] = "periodic"
    u: OfPlaceAndTime = "0"
    v: OfPlaceAndTime = "0"
    w: OfPlaceAndTime = "0"
    model: Flag = False
    model_height: Positive | None = None

    @property
    def velocity(self) -> tuple[str, str, str]:
        return self.u, self.v, self.w

    @model_validator(mode="after")
    def _keys_suit_the_kind(self) -> Self:
        if self.kind not in ("wall", "inflow") and self.velocity != ("0",) * 3:
            raise InputError(f"a face of kind {self.kind!r} takes no velocity; use a wall or an inflow")
        if (self.model and self.kind != "wall") or (self.model_height and not self.model):
            raise InputError("`model` is for a wall, and `model_height` needs it")
        return self


def _face(key: Any) -> Any:
    return {"kind": key} if isinstance(key, str) else key


FaceKey = Annotated[Face | None, BeforeValidator(_face)]


class BoundaryKeys(Schema):
    x: FaceKey = None
    y: FaceKey = None
    z: FaceKey = None
    x_low: FaceKey = None
    x_high: FaceKey = None
    y_low: FaceKey = None
    y_high: FaceKey = None
    z_low: FaceKey = None
    z_high: FaceKey = None

    def face(self, axis: int, side: int) -> Face:
        return getattr(self, self.name(axis, side)) or getattr(self, "xyz"[axis]) or Face()

    @staticmethod
    def name(axis: int, side: int) -> str:
        return f"{'xyz'[axis]}_{('low', 'high')[side]}"

    @property
    def bounded_faces(self) -> dict[tuple[int, int], str]:
        """The kind of each, by its axis and side."""
        return {face: self.face(*face).kind for face in self.of_kind("wall", "slip", "inflow", "outflow")}

    def of_kind(self, *kinds: str) -> list[tuple[int, int]]:
        """(axis, side) of each such face."""
        return [(axis, side) for axis in range(3) for side in (0, 1) if self.face(axis, side).kind in kinds]

    @model_validator(mode="after")
    def _no_conflict(self) -> Self:
        for axis, letter in enumerate("xyz"):
            low, high = (self.face(axis, side).kind for side in (0, 1))
            if getattr(self, letter) and any(getattr(self, self.name(axis, side)) for side in (0, 1)):
                raise InputError(f"`{letter}` sets both faces, and conflicts with {letter}_low or {letter}_high")
            if (low == "periodic") != (high == "periodic"):
                raise InputError(f"{letter}_low is {low} and {letter}_high is {high}; only both can be periodic")
        return self


# shape: (the keys that it needs, those that it may have)
_SHAPES = {
    "cylinder": ({"diameter"}, {"centre"}),
    "sphere": ({"diameter"}, {"centre"}),
    "box": ({"size"}, {"centre", "angle"}),
    "naca": ({"digits"}, {"chord", "angle", "position"}),
    "airfoil": ({"file"}, {"chord", "angle", "position"}),
    "stl": ({"file"}, {"scale", "angle", "position"}),
}
Point = Annotated[tuple[Real, ...], Field(min_length=2, max_length=3)]


class BodyKeys(Schema):
    shape: Literal["cylinder", "sphere", "box", "naca", "airfoil", "stl"]
    centre: Point | None = None
    position: Point | None = None
    diameter: Positive | None = None
    size: Annotated[tuple[Positive, ...], Field(min_length=2, max_length=3)] | None = None
    chord: Positive | None = None
    scale: Positive | None = None
    angle: Real | None = None
    digits: Annotated[str, Field(pattern=r"^[0-9]{4}$")] | None = None
    file: str | None = None

    @model_validator(mode="after")
    def _keys_suit_the_shape(self) -> Self:
        (needed, optional), given = _SHAPES[self.shape], set(self.model_dump(exclude_none=True)) - {"shape"}
        if not needed <= given <= needed | optional:
            raise InputError(f"a {self.shape} needs {', '.join(needed)}, and may have {', '.join(sorted(optional))}")
        return self
