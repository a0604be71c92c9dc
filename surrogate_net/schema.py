"""The base of every file's schema: no unknown keys, no NaN, and one plain message on failure."""

from __future__ import annotations

from typing import Any, Self

import pydantic

from surrogate_net.errors import InputError, unknown


class Schema(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise unknown("key", key, cls.model_fields)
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
