"""The kinds of value that the keys of a case take."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from surrogate_net.symbolic.expr import Expr, variable
from surrogate_net.symbolic.parse import parse


def formula_in(text: str, letters: str) -> Expr:
    """A formula whose variables are the letters' places in `letters`."""
    return parse(text, {letter: variable(place) for place, letter in enumerate(letters)})


def _number(value: Any) -> Any:
    return parse(value, {}).value if isinstance(value, str) else value


def _text(value: Any) -> Any:
    return repr(value) if type(value) in (int, float) else value


def _using(letters: str) -> AfterValidator:
    return AfterValidator(lambda text: formula_in(text, letters) and text)


# Wherever a number goes, so does a formula such as "2*pi" or "1/1600".
Real = Annotated[float, Field(strict=True), BeforeValidator(_number)]
Positive = Annotated[float, Field(strict=True, gt=0), BeforeValidator(_number)]
NotNegative = Annotated[float, Field(strict=True, ge=0), BeforeValidator(_number)]
Count = Annotated[int, Field(strict=True, ge=1)]
Flag = Annotated[bool, Field(strict=True)]
Vector = tuple[Real, Real, Real]
FormulaText = Annotated[str, BeforeValidator(_text)]
OfPlace = Annotated[FormulaText, _using("xyz")]
OfPlaceAndTime = Annotated[FormulaText, _using("xyzt")]
OfFraction = Annotated[FormulaText, _using("s")]
