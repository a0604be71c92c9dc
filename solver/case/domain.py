"""The keys of the grid."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from solver.case.values import Count, OfFraction, Positive, Real, Vector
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
