"""The keys of a body."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from solver.case.values import Positive, Real
from surrogate_net.errors import InputError
from surrogate_net.schema import Schema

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
