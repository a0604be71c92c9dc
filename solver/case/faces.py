"""The keys of the boundary conditions on the faces of the box."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from solver.case.inflow import TurbulenceKeys
from solver.case.values import Flag, OfPlaceAndTime, Positive
from surrogate_net.errors import InputError
from surrogate_net.schema import Schema


class Face(Schema):
    kind: Literal["periodic", "wall", "slip", "inflow", "outflow"] = "periodic"
    u: OfPlaceAndTime = "0"
    v: OfPlaceAndTime = "0"
    w: OfPlaceAndTime = "0"
    model: Flag = False
    model_height: Positive | None = None
    roughness: Positive | None = None
    turbulence: TurbulenceKeys | None = None

    @property
    def velocity(self) -> tuple[str, str, str]:
        return self.u, self.v, self.w

    @model_validator(mode="after")
    def _keys_suit_the_kind(self) -> Self:
        if self.kind not in ("wall", "inflow") and self.velocity != ("0",) * 3:
            raise InputError(f"a face of kind {self.kind!r} takes no velocity; use a wall or an inflow")
        if (self.model and self.kind != "wall") or (self.model_height and not self.model):
            raise InputError("`model` is for a wall, and `model_height` needs it")
        if self.roughness and not self.model:
            raise InputError("`roughness` acts through the wall model, so it needs `model = true`")
        if self.turbulence and self.kind != "inflow":
            raise InputError("`turbulence` is for an inflow")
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

    @property
    def files(self) -> dict[str, Path]:
        """Those that the inflows read, by their dotted keys."""
        named = ((name, face.turbulence.file) for name, face in self if face and face.turbulence)
        return {f"boundaries.{name}.turbulence.{file[0]}": file[1] for name, file in named if file}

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
