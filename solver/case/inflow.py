"""The keys of a turbulent inflow, of the planes that a run records for one, and of the initial noise."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import TypeAdapter, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from solver.case.values import Count, Flag, NotNegative, OfPlace, Positive, Real, Vector, formula_in
from surrogate_net.errors import InputError
from surrogate_net.schema import Schema
from surrogate_net.symbolic.expr import variables

_FILE_KEYS = {"profiles": "statistics.nc", "recorded": "plane_0.nc"}  # with the file that a run's folder stands for
_NOT_NEGATIVE: TypeAdapter[float] = TypeAdapter(NotNegative)


def _amplitude(value: Any, _: ValidatorFunctionWrapHandler) -> float | str:
    varies = isinstance(value, str) and variables([formula_in(value, "xyz")])
    return value if varies else _NOT_NEGATIVE.validate_python(value)


Amplitude = Annotated[float | str, WrapValidator(_amplitude)]  # a number that is not negative, or a formula of place


class StressKeys(Schema):
    uu: OfPlace
    vv: OfPlace
    ww: OfPlace
    uv: OfPlace = "0"
    uw: OfPlace = "0"
    vw: OfPlace = "0"


class TurbulenceKeys(Schema):
    intensity: Amplitude | None = None
    stresses: StressKeys | None = None
    profiles: str | None = None
    recorded: str | None = None
    length: Amplitude | None = None
    streamwise_length: Positive | None = None
    speed: Positive | None = None
    shift: Vector = (0, 0, 0)
    repeat: Flag = False

    @property
    def file(self) -> tuple[str, Path] | None:
        """The key that names one, and the file."""
        for key, name in _FILE_KEYS.items():
            if text := getattr(self, key):
                return key, Path(text, name) if Path(text).is_dir() else Path(text)
        return None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        given = set(self.model_dump(exclude_defaults=True))
        if len(given & {"intensity", "stresses", *_FILE_KEYS}) != 1 or "" in (self.profiles, self.recorded):
            raise InputError("give one of `intensity`, `stresses`, `profiles` and `recorded`")
        if unused := sorted(given & {"length", "streamwise_length", "speed"} if self.recorded else given & {"repeat"}):
            raise InputError(f"`{unused[0]}` is for {'synthetic turbulence' if self.recorded else '`recorded` planes'}")
        if not (self.profiles or self.recorded):
            if any(self.shift):
                raise InputError("`shift` moves what a file holds, so it needs `profiles` or `recorded`")
            if self.length is None:
                raise InputError("give `length`, the integral length scale of the eddies")
        if isinstance(self.intensity, float) and self.intensity >= 1:
            share = self.intensity
            raise InputError(f"`intensity` is a fraction of the mean speed: write {share / 100:g} for {share:g}%")
        return self


class PlaneKeys(Schema):
    x: Real | None = None
    y: Real | None = None
    z: Real | None = None
    start: NotNegative = 0.0
    every: Count = 1

    @property
    def place(self) -> tuple[int, float]:
        """The axis across it, and its coordinate."""
        return next((axis, value) for axis, value in enumerate((self.x, self.y, self.z)) if value is not None)

    @model_validator(mode="after")
    def _one_axis(self) -> Self:
        if (self.x, self.y, self.z).count(None) != 2:
            raise InputError("give one of `x`, `y` and `z`")
        return self


def file_entries(boundaries: Any) -> Iterator[tuple[Any, str]]:
    """In the `boundaries` of a case file, not yet checked: each table that may name a file, and the key."""
    for face in boundaries.values() if isinstance(boundaries, dict) else ():
        yield from ((face.get("turbulence"), key) for key in _FILE_KEYS if isinstance(face, dict))
