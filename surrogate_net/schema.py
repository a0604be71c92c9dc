"""The base of every file's schema: no unknown keys, no NaN, and one plain message on failure."""

from typing import Any, Literal, Self, get_args, get_origin

import pydantic

from surrogate_net.errors import InputError, unknown
from surrogate_net.files import lower_keys


def _choices(kind: Any) -> list[Any]:
    """The values of the Literal types within a type."""
    parts = get_args(kind)
    return list(parts) if get_origin(kind) is Literal else [value for part in parts for value in _choices(part)]


class Schema(pydantic.BaseModel):
    """Keys, and values that are one of a few words, may be in any letter case."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        data, fields = lower_keys(data), cls.model_fields
        if (
            "version" in fields
            and type(data.get("version")) is int
            and data["version"] > max(_choices(fields["version"].annotation))
        ):
            raise InputError(f"written in format version {data['version']} by a newer eddyfold; upgrade to read it")
        for key, value in data.items():
            if key not in fields:
                raise unknown("key", key, fields)
            if isinstance(value, str) and value.lower() in _choices(fields[key].annotation):
                data[key] = value.lower()
        return data

    @classmethod
    def parse(cls, data: Any) -> Self:
        try:
            return cls.model_validate(data)
        except pydantic.ValidationError as failure:
            error = failure.errors()[0]
            place = ".".join(str(part) for part in error["loc"])
            if error["type"] == "value_error":
                cause = str(error["ctx"]["error"])
            elif error["type"] == "missing":
                cause = "is missing"
            else:
                cause = f"{error['msg'].removeprefix('Input ')}, not {repr(error['input'])[:60]}"
            raise InputError(f"{place}: {cause}" if place else cause) from None
