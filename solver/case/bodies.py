"""The keys of a body."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from solver.case.values import Flag, Positive, Real
from surrogate_net.errors import InputError
from surrogate_net.schema import Schema
from surrogate_net.symbolic.expr import Expr, variable, variables
from surrogate_net.symbolic.parse import parse_lines

# shape: (the keys that it needs, those that it may have)
_SHAPES = {
    "cylinder": ({"diameter"}, {"centre"}),
    "sphere": ({"diameter"}, {"centre"}),
    "box": ({"size"}, {"centre", "angle"}),
    "naca": ({"digits"}, {"chord", "angle", "position"}),
    "airfoil": ({"file"}, {"chord", "angle", "position"}),
    "stl": ({"file"}, {"scale", "angle", "position"}),
    "formula": ({"inside"}, set()),
}
_OF_ANY_SHAPE = {"shape", "model", "model_height", "roughness"}
Point = Annotated[tuple[Real, ...], Field(min_length=2, max_length=3)]


def inside_formula(text: str) -> Expr:
    """Its variables are the axes. Lines before the last may define names."""
    formula = parse_lines(text.splitlines(), {letter: variable(axis) for axis, letter in enumerate("xyz")})
    if formula.is_constant:
        raise InputError("give a formula in x, y or z that is negative in the solid")
    return formula


class BodyKeys(Schema):
    shape: Literal["cylinder", "sphere", "box", "naca", "airfoil", "stl", "formula"]
    centre: Point | None = None
    position: Point | None = None
    diameter: Positive | None = None
    size: Annotated[tuple[Positive, ...], Field(min_length=2, max_length=3)] | None = None
    chord: Positive | None = None
    scale: Positive | None = None
    angle: Real | None = None
    digits: Annotated[str, Field(pattern=r"^[0-9]{4}$")] | None = None
    file: str | None = None
    inside: Annotated[str, AfterValidator(lambda text: inside_formula(text) and text)] | None = None
    model: Flag | None = None
    model_height: Positive | None = None
    roughness: Positive | None = None

    @property
    def axes(self) -> tuple[int, ...]:
        """Those along which the shape varies."""
        if self.inside:
            return tuple(sorted(variables([inside_formula(self.inside)])))
        return (0, 1, 2) if self.shape in ("sphere", "stl") or len(self.size or ()) == 3 else (0, 1)

    @model_validator(mode="after")
    def _keys_suit_the_shape(self) -> Self:
        (needed, optional), given = _SHAPES[self.shape], set(self.model_dump(exclude_none=True)) - _OF_ANY_SHAPE
        if not needed <= given <= needed | optional:
            others = ", ".join(sorted(optional)) or "no other key of a shape"
            raise InputError(f"a {self.shape} needs {', '.join(needed)}, and may have {others}")
        if (self.model_height or self.roughness) and not self.model:
            raise InputError("`model_height` and `roughness` belong to the wall model, so they need `model = true`")
        return self
